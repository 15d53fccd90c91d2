"""Fit a grid of models, which may be a single one. Groups of ranks share out the pattern speeds."""

from collections.abc import Callable

import numpy as np

from hpcgal.app.job import Job
from hpcgal.errors import InputError
from hpcgal.io.results import Result
from hpcgal.m2m.data import mock_truth, read_fields
from hpcgal.m2m.density import density_target
from hpcgal.m2m.fields import Fields
from hpcgal.m2m.model import Fit, FittedParticles, fit_models
from hpcgal.m2m.observables import Constraints
from hpcgal.m2m.report import ScanOutcome, particle_arrays, summarise
from hpcgal.m2m.settings import Settings
from hpcgal.nbody.maps import EDGE_ON, FACE_ON, project
from hpcgal.nbody.resample import resample
from hpcgal.nbody.starting import prepare
from hpcgal.orbits.stepping import RotatingFrame
from hpcgal.runtime.memory import require_memory
from hpcgal.runtime.ranks import Ranks

BYTES_PER_PARTICLE, BYTES_PER_WEIGHT = 110, 24


def choose_groups(ranks: int, speeds: int) -> int:
    """The number of groups that finishes soonest; of equals the most, since small groups wait less."""
    return min(range(min(ranks, speeds), 0, -1), key=lambda groups: -(-speeds // groups) / (ranks // groups))


class Group:
    """Some ranks, which hold all of the particles between them. Every group starts from the same ones."""

    def __init__(self, settings: Settings, fields: Fields, ranks: Ranks, job: Job) -> None:
        self._settings, self._ranks, self._device = settings, ranks, job.device
        start = prepare(settings.particles, settings.halo, settings.mesh, ranks, job.device, job.reporter)
        self.snapshot, self._field = start.report, start.field
        x, y, z = start.xv[:3]
        self.maps = {
            "maps/start_face_on": project(ranks, x, y, start.shares, FACE_ON),
            "maps/start_edge_on": project(ranks, x, z, start.shares, EDGE_ON),
        }
        density, count = density_target(start, ranks, job.device), settings.particles.count
        self.constraints = Constraints(fields, density, settings.density.error, settings.weights, count)
        self._xv, self._ids = resample(start, count, settings.seed, ranks, job.device)

    def fit(self, speed: float, advance: Callable[[], None]) -> tuple[Fit, FittedParticles]:
        frame = RotatingFrame(self._device, self._field, speed)
        return fit_models(self._settings, self.constraints, frame, self._xv, self._ids, self._ranks, advance)


def scan(settings: Settings, job: Job) -> Result:
    world, reporter = job.ranks, job.reporter
    with job.timed("read"):
        fields, lines, warnings = world.on_root(lambda: read_fields(settings))
        truth = world.on_root(lambda: mock_truth(settings))
    for line in lines:
        reporter.say(line)
    for warning in warnings:
        reporter.warn(warning)

    groups = _count_groups(settings, world)
    number, ranks = world.split(groups)
    per_particle = BYTES_PER_PARTICLE + BYTES_PER_WEIGHT * len(settings.scan.bar_angle)
    require_memory(world, len(ranks.share(settings.particles.count)) * per_particle, "particles.count")
    with job.timed("setup"):
        group = Group(settings, fields, ranks, job)
    speeds = settings.scan.pattern_speed or [group.snapshot["pattern_speed"]]

    fits: dict[int, Fit] = {}
    kept: dict[int, FittedParticles] = {}
    mine = range(number, len(speeds), groups)
    title = "Fitting" if groups == 1 else f"Fitting (first of {groups} groups)"
    with job.timed("evolve"):
        with reporter.progress(title, len(mine) * settings.evolution.updates) as advance:
            for index in mine:
                fits[index], kept[index] = group.fit(speeds[index], advance)
                leader = min(kept, key=lambda k: fits[k].least_chi2)
                kept = {leader: kept[leader]}
        parts = world.gather(fits if ranks.is_root else {})
    fits = world.broadcast({index: fit for part in parts for index, fit in part.items()})
    outcome = ScanOutcome(settings.scan.bar_angle, speeds, [fits[k] for k in range(len(speeds))], group.constraints)

    angle, speed = outcome.best
    particles = FittedParticles(
        np.empty((6, 0), np.float32), np.empty(0, np.int32), np.empty((angle + 1, 0), np.float32)
    )
    if speed in mine:
        # Leaving out the fields that some model never visits can, rarely, change which model is best.
        particles = kept[speed] if speed in kept else group.fit(speeds[speed], lambda: None)[1]
    ranks.free()
    arrays, snapshot = group.maps, group.snapshot
    del group, kept
    arrays |= particle_arrays(world, particles, angle, settings)
    return summarise(settings, outcome, snapshot, truth, arrays, reporter)


def _count_groups(settings: Settings, world: Ranks) -> int:
    speeds, groups = len(settings.scan.pattern_speed or [0]), settings.scan.groups
    if groups and groups > min(world.size, speeds):
        raise InputError(f"scan.groups: {groups} is more than the {world.size} ranks or the {speeds} pattern speeds")
    return groups or choose_groups(world.size, speeds)
