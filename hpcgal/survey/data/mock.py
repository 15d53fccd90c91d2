"""Mock catalogues: independent stars from the settings' potential, distribution function and selection."""

import itertools
from pathlib import Path

import numpy as np
from astropy.table import Table
from scipy.special import ndtri

from hpcgal.app.job import Job
from hpcgal.errors import InputError
from hpcgal.io.storage import partial_name, publish, writing
from hpcgal.io.tables import MemoryTable
from hpcgal.observations import Sun
from hpcgal.observations.frames import dot, motion_axes, to_icrs
from hpcgal.observations.gaia import MEASURED
from hpcgal.runtime.memory import require_card_memory, require_memory
from hpcgal.runtime.random import uniform
from hpcgal.survey.data.observer import survey_in
from hpcgal.survey.model.distribution import distribution_function
from hpcgal.survey.model.samples import bytes_for
from hpcgal.survey.model.sightlines import HALVES
from hpcgal.survey.model.trial_potential import TrialPotential
from hpcgal.survey.model.volume import DIMENSIONS, SurveyVolume, VolumePoints
from hpcgal.survey.settings import Settings
from hpcgal.units import KMS_PER_KPC_MASYR

BLOCK, PILOT_BLOCKS = 2**14, 4
HEADROOM = 1.3  # above the pilot's largest weight, so that the ceiling of the rejection sampling is rarely exceeded
MAX_CANDIDATES = 2e10
BYTES_PER_ROW = 500  # on the root


def mock_to_fit(settings: Settings, job: Job) -> Path | MemoryTable:
    """Collective. A run keeps its mock in a file, since another device might draw other stars on resuming."""
    file, ranks, data, sampling = job.folder and job.folder / "mock.fits", job.ranks, settings.data, settings.sampling
    if file and ranks.on_root(file.exists):
        return file
    # `SamplePoints` would refuse too, but only after the drawing, which takes long.
    each = sampling.incomplete_points if data.ignore else HALVES if data.exact else sampling.star_points
    own, on_root = len(ranks.share(settings.mock.count)), BYTES_PER_ROW * settings.mock.count
    require_memory(ranks, max(bytes_for(own, own * each), on_root * ranks.is_root), "mock.count")
    require_card_memory(ranks, job.device, bytes_for(own, own * each), "mock.count")

    def save(file: Path) -> None:
        with writing(file):
            table.write(partial_name(file), format="fits", overwrite=True)
            publish(file)

    with job.timed("mock"):
        table = mock_table(settings, job)
        if file:
            ranks.on_root(lambda: save(file))
    return file or MemoryTable(table)


def mock_table(settings: Settings, job: Job) -> Table:
    """Collective. The root gets the table, with Gaia's columns and the true values; other ranks get no rows."""
    ranks, device, reporter = job.ranks, job.device, job.reporter
    potential = settings.potential.build()
    survey = survey_in(potential, settings)
    df, volume = distribution_function(settings.df, survey.sun.radius), SurveyVolume(survey)
    trial, truth = TrialPotential(potential, df, survey.sun, device), np.array([p.start for p in df.parameters])

    def candidates(purpose: str, block: int) -> tuple[VolumePoints, np.ndarray, np.ndarray]:
        *u, chance = uniform(settings.seed, purpose, range(block * BLOCK, (block + 1) * BLOCK), DIMENSIONS + 1)
        points = volume.draw(np.array(u))
        return points, trial.counts(points, truth), chance

    pilot = np.hstack([candidates("mock pilot", block)[1] for block in range(PILOT_BLOCKS)])
    ceiling, count = HEADROOM * pilot.max(), settings.mock.count
    if not count * ceiling < MAX_CANDIDATES * pilot.mean():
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


def _observed(points: VolumePoints, kept: np.ndarray, sun: Sun) -> np.ndarray:
    l, b, distance = points.l[kept], points.b[kept], points.distance[kept]
    velocity = points.xv[3:, kept] - np.array(sun.velocity)[:, None]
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
