"""Fit a grid of models, which may be a single one. Groups of ranks share out the pattern speeds."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from hpcgal.app.checkpoints import Failure
from hpcgal.app.job import Job
from hpcgal.app.progress import Advance, Reporter
from hpcgal.errors import InputError
from hpcgal.io.results import Result
from hpcgal.m2m.data import mock_truth, read_fields
from hpcgal.m2m.density import density_target
from hpcgal.m2m.fields import Fields
from hpcgal.m2m.model import Fit, FittedParticles, Models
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
        self._settings, self.ranks, self._job = settings, ranks, job
        start = prepare(settings.particles, settings.halo, settings.mesh, ranks, job.device, job.reporter)
        self.snapshot, self._field, self._start = start.report, start.field, start
        self.speeds = settings.scan.pattern_speed or [self.snapshot["pattern_speed"]]
        x, y, z = start.xv[:3]
        self.maps = {
            "maps/start_face_on": project(ranks, x, y, start.shares, FACE_ON),
            "maps/start_edge_on": project(ranks, x, z, start.shares, EDGE_ON),
        }
        density, count = density_target(start, ranks, job.device), settings.particles.count
        self.constraints = Constraints(fields, density, settings.density.error, settings.weights, count)

    @cached_property
    def particles(self) -> tuple[np.ndarray, np.ndarray]:
        """Drawn on first use, since a resumed model has its own."""
        settings, start = self._settings, self._start
        del self._start
        return resample(start, settings.particles.count, settings.seed, self.ranks, self._job.device)

    def frame(self, number: int) -> RotatingFrame:
        return RotatingFrame(self._job.device, self._field, self.speeds[number])

    def fit(self, number: int, advance: Advance = lambda skipped=None: None) -> tuple[Fit, FittedParticles]:
        """The models of one of the pattern speeds, from their last checkpoint if they have one."""
        checkpoints, name, updates = self._job.checkpoints, _series(number), self._settings.evolution.updates
        done, stored = checkpoints.latest(name, self.ranks)
        models = Models(
            self._settings, self.constraints, self.frame(number), self.ranks, lambda: self.particles, stored
        )
        del stored
        advance(skipped=done)
        for update in range(done + 1, updates + 1):
            models.update()
            advance()
            checkpoints.after_step(name, self.ranks, update, models.state, last=update == updates)
        return models.outcome()

    def fit_all(self, numbers: range, title: str) -> tuple[dict[int, Fit | Failure], dict[int, FittedParticles]]:
        """The outcome at each of these speeds, and the particles of the best so far."""
        outcomes: dict[int, Fit | Failure] = {}
        kept: dict[int, FittedParticles] = {}
        least = np.inf
        with self._job.reporter.progress(title, len(numbers) * self._settings.evolution.updates) as advance:
            for number in numbers:
                work = partial(self.fit, number, advance)
                alone = len(self.speeds) == 1  # then a failure leaves nothing to go on with
                outcome = work() if alone else self._job.checkpoints.attempt(_series(number), self.ranks, work)
                outcomes[number] = outcome if isinstance(outcome, Failure) else outcome[0]
                if not isinstance(outcome, Failure) and outcome[0].least_chi2 < least:
                    least, kept = outcome[0].least_chi2, {number: outcome[1]}
                del outcome
        return outcomes, kept


def _series(number: int) -> str:
    return f"speed_{number + 1}"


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
    mine = settings.scan.speed_numbers[number::groups]
    with job.timed("evolve"), job.checkpoints.in_groups(world):
        own, kept = group.fit_all(mine, "Fitting" if groups == 1 else f"Fitting (first of {groups} groups)")
    outcomes = {k: outcome for root in world.roots(groups) for k, outcome in world.broadcast(own, root).items()}
    failures = {group.speeds[k]: outcome for k, outcome in sorted(outcomes.items()) if isinstance(outcome, Failure)}
    fits = {k: outcome for k, outcome in sorted(outcomes.items()) if isinstance(outcome, Fit)}
    if not fits:
        if not settings.scan.parts:
            job.checkpoints.forget_failures(world)
        raise InputError(f"no pattern speed could be fitted: {next(iter(failures.values())).reason}")
    _report_gaps(settings, failures, reporter)
    speeds = [group.speeds[k] for k in fits]
    outcome = ScanOutcome(settings.scan.bar_angle, speeds, list(fits.values()), group.constraints)

    angle, best = outcome.best[0], list(fits)[outcome.best[1]]
    particles = FittedParticles(
        np.empty((6, 0), np.float32), np.empty(0, np.int32), np.empty((angle + 1, 0), np.float32)
    )
    with job.checkpoints.in_groups(world):
        if best in mine:
            # Leaving out the fields that some model never visits can, rarely, change which model is best.
            particles = kept[best] if best in kept else group.fit(best)[1]
    ranks.free()
    arrays, snapshot = group.maps, group.snapshot
    del group, kept
    arrays |= particle_arrays(world, particles, angle, settings)
    result = summarise(settings, outcome, snapshot, truth, arrays, reporter)
    failed = [{"pattern_speed": speed, "reason": failure.reason} for speed, failure in failures.items()]
    return replace(result, diagnostics=result.diagnostics | {"failed_points": failed})


def _report_gaps(settings: Settings, failures: dict[float, Failure], reporter: Reporter) -> None:
    for speed, failure in failures.items():
        reporter.warn(
            f"left out the pattern speed {speed:g}, which failed ({failure.reason.splitlines()[-1]}); "
            "to try it again, add --resume --set checkpoint.retry_failed=true"
        )
    if (settings.scan.parts or 1) > 1:
        reporter.warn(f"this is only part {settings.scan.part} of {settings.scan.parts}; join the parts with --merge")


def _count_groups(settings: Settings, world: Ranks) -> int:
    speeds, groups = len(settings.scan.speed_numbers), settings.scan.groups
    if groups and groups > min(world.size, speeds):
        raise InputError(f"scan.groups: {groups} is more than the {world.size} ranks or the {speeds} pattern speeds")
    return groups or choose_groups(world.size, speeds)
