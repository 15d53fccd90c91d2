"""Mock catalogues: independent stars from the settings' potential, distribution function and selection."""

import itertools
from pathlib import Path

import numpy as np
from astropy.table import Table
from scipy.special import ndtri

from hpcgal.app.job import Job
from hpcgal.app.progress import Reporter
from hpcgal.errors import InputError
from hpcgal.io.storage import partial_name, publish, writing
from hpcgal.observations.frames import dot, motion_axes, to_icrs
from hpcgal.runtime.devices import Device
from hpcgal.runtime.memory import require_card_memory, require_memory
from hpcgal.runtime.random import uniform
from hpcgal.runtime.ranks import Ranks
from hpcgal.survey.catalogue import MEASURED
from hpcgal.survey.distribution import distribution_function
from hpcgal.survey.galaxy import Galaxy, survey_in
from hpcgal.survey.samples import bytes_for
from hpcgal.survey.settings import Settings
from hpcgal.survey.sightlines import HALVES
from hpcgal.survey.sky import Observer
from hpcgal.survey.volume import DIMENSIONS, Volume, VolumePoints
from hpcgal.units import KMS_PER_KPC_MASYR

BLOCK, PILOT_BLOCKS = 2**14, 4
HEADROOM = 1.3  # above the pilot's largest weight, so that next to none is cut short
MOST_CANDIDATES = 2e10
BYTES_PER_ROW = 500  # on the root


def saved_mock(settings: Settings, job: Job) -> Path:
    """Collective. A resumed run keeps its mock, since another device might round its way to other stars."""
    file, ranks, data, sampling = job.folder / "mock.fits", job.ranks, settings.data, settings.sampling
    if ranks.on_root(file.exists):
        return file
    # `Samples` would refuse too, but only after the drawing, which takes long.
    each = sampling.incomplete_points if data.ignore else HALVES if data.exact else sampling.star_points
    own, on_root = len(ranks.share(settings.mock.count)), BYTES_PER_ROW * settings.mock.count
    require_memory(ranks, max(bytes_for(own, own * each), on_root * ranks.is_root), "mock.count")
    require_card_memory(ranks, job.device, bytes_for(own, own * each), "mock.count")

    def save() -> None:
        with writing(file):
            table.write(partial_name(file), format="fits", overwrite=True)
            publish(file)

    with job.timed("mock"):
        table = draw_mock(settings, ranks, job.device, job.reporter)
        ranks.on_root(save)
    return file


def draw_mock(settings: Settings, ranks: Ranks, device: Device, reporter: Reporter) -> Table:
    """Collective. The root gets the table, with Gaia's columns and the true values; other ranks get no rows."""
    potential = settings.potential.build()
    survey = survey_in(potential, settings)
    df, volume = distribution_function(settings.df, survey.sun.radius), Volume(survey)
    galaxy, truth = Galaxy(potential, df, survey.sun, device), np.array([p.start for p in df.parameters])

    def candidates(purpose: str, block: int) -> tuple[VolumePoints, np.ndarray, np.ndarray]:
        *u, chance = uniform(settings.seed, purpose, range(block * BLOCK, (block + 1) * BLOCK), DIMENSIONS + 1)
        points = volume.draw(np.array(u))
        return points, galaxy.counts(points, truth), chance

    pilot = np.hstack([candidates("mock pilot", block)[1] for block in range(PILOT_BLOCKS)])
    ceiling, count = HEADROOM * pilot.max(), settings.mock.count
    if not count * ceiling < MOST_CANDIDATES * pilot.mean():
        raise InputError("mock.count: too few trial stars pass df and selection to draw so many")
    blocks, found = [np.empty((7, 0))], 0
    with reporter.progress("Drawing a mock", 100) as advance:
        for block in itertools.count(ranks.rank, ranks.size):
            points, weight, chance = candidates("mock stars", block)
            kept = _observed(points, chance * ceiling < weight, survey.sun)
            blocks += ranks.gather(kept)
            before, found = found, min(found + ranks.count(kept.shape[1]), count)
            for _ in range(100 * before // count, 100 * found // count):
                advance()
            if found == count:
                break
    return _table(np.hstack(blocks)[:, :count], settings)


def _observed(points: VolumePoints, kept: np.ndarray, sun: Observer) -> np.ndarray:
    l, b, distance = points.l[kept], points.b[kept], points.distance[kept]
    velocity = points.xv[3:, kept] - sun.velocity[:, None]
    east, north, away = (dot(sun.level(axis), velocity) for axis in motion_axes(l, b))
    per_speed = 1 / (KMS_PER_KPC_MASYR * distance)
    return np.array([*to_icrs(l, b), points.mag[kept], 1 / distance, east * per_speed, north * per_speed, away])


def _table(columns: np.ndarray, settings: Settings) -> Table:
    mock, count = settings.mock, columns.shape[1]
    errors = np.array([mock.parallax_error, *[mock.proper_motion_error] * 2, mock.radial_velocity_error])
    errors *= not settings.data.exact
    noise = ndtri(uniform(settings.seed, "mock errors", range(count), len(MEASURED)))
    table = Table(list(columns[:3]), names=("ra", "dec", "mag"), units=("deg", "deg", "mag"))
    for (name, unit), true, error, deviate in zip(MEASURED.items(), columns[3:], errors, noise, strict=True):
        parts = {name: true + error * deviate, f"{name}_error": np.full(count, error), f"true_{name}": true}
        for heading, values in parts.items():
            table[heading] = Table.Column(values, unit=unit)
    return table
