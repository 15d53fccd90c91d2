"""Share out plans among groups of ranks, and fit them."""

from collections.abc import Mapping
from functools import cached_property, partial

import numpy as np

from hpcgal.app.checkpoints import Failure
from hpcgal.app.job import Job
from hpcgal.app.progress import Advance
from hpcgal.errors import InputError
from hpcgal.m2m.data.tables import BulgeData
from hpcgal.m2m.fitting.evolution import ModelEvolution, ModelParticles, ModelSetup, PlanOutcome
from hpcgal.m2m.fitting.stage import Stage
from hpcgal.m2m.model.observables.choice import observables
from hpcgal.m2m.model.observables.constraints import Constraints
from hpcgal.m2m.model.observables.density import Rings, density_target
from hpcgal.m2m.model.plan import Plan
from hpcgal.m2m.settings import Settings
from hpcgal.nbody.model.resample import resample
from hpcgal.nbody.model.starting import BAR_REACH, prepare
from hpcgal.nbody.output.maps import EDGE_ON, FACE_ON, project
from hpcgal.orbits.stepping import RotatingFrame
from hpcgal.runtime.ranks import Ranks


def choose_groups(ranks: int, plans: int) -> int:
    """The number of groups that finishes soonest; of equals the most, since small groups wait less."""
    return min(range(min(ranks, plans), 0, -1), key=lambda groups: -(-plans // groups) / (ranks // groups))


def count_groups(settings: Settings, world: Ranks, plans: int) -> int:
    return min(settings.scan.groups, plans) if settings.scan.groups else choose_groups(world.size, plans)


class RankGroup:
    """Some ranks, which hold all of the particles between them. Every group starts from the same ones."""

    def __init__(self, settings: Settings, data: BulgeData, ranks: Ranks, job: Job) -> None:
        self._settings, self.ranks, self._job = settings, ranks, job
        own = observables(settings, data)
        start = prepare(settings.particles, settings.rigid, settings.mesh, ranks, job.device, job.reporter)
        self.snapshot, self._start = start.report, [start.xv, start.shares]
        x, y, z = start.xv[:3]
        self.maps = {
            "maps/start_face_on": project(ranks, x, y, start.shares, FACE_ON),
            "maps/start_edge_on": project(ranks, x, z, start.shares, EDGE_ON),
        }
        target = density_target(start, ranks, job.device) * (1 if settings.has_prior else np.nan)
        rings = Rings(target, settings.density.error, settings.weights.lambda_density)
        self.constraints = Constraints({"density": rings} | own, job.device, ranks, settings.particles.count)
        frame = RotatingFrame(job.device, start.field, start.pattern_speed)
        self.setup = ModelSetup(self.constraints, start.gravity, frame, BAR_REACH * start.report["half_mass_radius"])

    @cached_property
    def particles(self) -> ModelParticles:
        """Drawn on first use, since a resumed model has its own."""
        xv, shares = self._start
        count = self._settings.particles.count
        xv, ids = resample(self.setup.frame, self.ranks, xv, shares, count, self._settings.seed)
        self._start.clear()
        return ModelParticles(xv, ids, np.broadcast_to(np.float32(1 / count), len(ids)))

    def fit(
        self, name: str, plan: Plan, advance: Advance = lambda skipped=None: None
    ) -> tuple[PlanOutcome, ModelParticles]:
        """The models of one plan, from their last checkpoint if they have one."""
        checkpoints, updates = self._job.checkpoints, len(self._settings.fitting)
        done, stored = checkpoints.latest(name, self.ranks)
        models = ModelEvolution(self._settings, plan, self.setup, lambda: self.particles, stored)
        del stored
        for _ in checkpoints.steps(name, self.ranks, done, updates, models.state, advance):
            models.update()
        return models.outcome()


class RankGroups:
    """All of the ranks, divided to suit the stage at hand. Plans go by the names of their checkpoints."""

    def __init__(self, settings: Settings, data: BulgeData, job: Job) -> None:
        self._settings, self._data, self._job, self.count = settings, data, job, 0
        self.failed: list[tuple[float, Failure]] = []
        self._kept: dict[str, ModelParticles] = {}

    def divide(self, plans: int) -> RankGroup:
        """This rank's group for so many plans. A new one reads the snapshot again, since no rank holds all of it."""
        if (count := count_groups(self._settings, self._job.ranks, plans)) != self.count:
            if self.count:
                self.close()
            self.count, (self._number, ranks) = count, self._job.ranks.split(count)
            with self._job.timed("setup"):
                self.own = RankGroup(self._settings, self._data, ranks, self._job)
        return self.own

    def close(self) -> None:
        self.own.ranks.free()
        self._kept = {}
        del self.own

    def fit(self, plans: Mapping[str, Plan], title: str) -> Stage:
        """The outcomes of those plans that do not fail, on every rank."""
        job, world, own, min_chi2 = self._job, self._job.ranks, dict[str, PlanOutcome | Failure](), np.inf
        self.divide(len(plans))
        may_fail = len(plans) > 1 or (self._settings.scan.parts or 1) > 1
        self._plans, self._mine = plans, list(plans)[self._number :: self.count]
        title += f" (first of {self.count} groups)" * (self.count > 1)
        total = len(self._mine) * len(self._settings.fitting)
        with job.timed("evolve"), job.checkpoints.in_groups(world), job.reporter.progress(title, total) as advance:
            for name in self._mine:
                work = partial(self.own.fit, name, plans[name], advance)
                outcome = job.checkpoints.attempt(name, self.own.ranks, work) if may_fail else work()
                own[name] = outcome if isinstance(outcome, Failure) else outcome[0]
                if not isinstance(outcome, Failure):
                    chi2 = self.own.constraints.total(outcome[0].chi2[: plans[name].kept]).min()
                    if chi2 < min_chi2:
                        min_chi2, self._kept = chi2, {name: outcome[1]}
                del outcome
        found = {name: fit for root in world.roots(self.count) for name, fit in world.broadcast(own, root).items()}
        failed = [(plans[name].speed, fit) for name in plans if isinstance(fit := found[name], Failure)]
        if len(failed) == len(plans):
            if not self._settings.scan.parts:
                job.checkpoints.forget_failures(world)
            raise InputError(f"no pattern speed could be fitted: {failed[0][1].reason}")
        self.failed += failed
        return Stage(
            plans, {name: fit for name in plans if isinstance(fit := found[name], PlanOutcome)}, self.own.constraints
        )

    def particles(self, name: str, model: int) -> ModelParticles:
        """One model of the latest plans. The ranks of other groups get no particles."""
        xv, ids, shares = np.empty((6, 0), np.float32), np.empty(0, np.int32), np.empty(0, np.float32)
        with self._job.checkpoints.in_groups(self._job.ranks):
            if name in self._mine:
                # Leaving out the data that some model never visits can, rarely, change which model is best.
                xv, ids, shares = self._kept[name] if name in self._kept else self.own.fit(name, self._plans[name])[1]
                shares = shares[model]
        return ModelParticles(xv, ids, shares)
