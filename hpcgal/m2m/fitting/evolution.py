"""Fit the models of one plan: one integration of the orbits serves them all."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcgal.io.checkpoints import State
from hpcgal.m2m.fitting.weights import WeightEvolution
from hpcgal.m2m.model.observables.constraints import Constraints
from hpcgal.m2m.model.orbits import ParticleOrbits, count_steps
from hpcgal.m2m.model.plan import Plan, speed_factor
from hpcgal.m2m.model.self_gravity import SelfGravity
from hpcgal.m2m.settings import Settings
from hpcgal.nbody.model.gravity import Gravity
from hpcgal.nbody.model.resample import resample
from hpcgal.orbits.stepping import RotatingFrame
from hpcgal.runtime.devices import Array
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.single import f32

RESAMPLING_INTERVAL = 100.0  # Myr, of whether to resample


class ModelSetup(NamedTuple):
    """What all the models of a group of ranks share."""

    constraints: Constraints
    gravity: Gravity
    frame: RotatingFrame  # the starting bar's
    reach: float  # kpc, within which its bar is measured


class ModelParticles(NamedTuple):
    """This rank's, with the bar along x, in the starting bar's units."""

    xv: np.ndarray
    ids: np.ndarray
    shares: np.ndarray  # of the light: (n,), or (models, n) if they differ


@dataclass(frozen=True)
class PlanOutcome:
    """The outcome of one plan. Arrays start with an axis over its models, or over those that it keeps."""

    model: np.ndarray  # (kept, data)
    chi2: np.ndarray  # (models, data)
    setting: np.ndarray  # (models, PARAMETERS)
    speed: np.ndarray  # (models,): the pattern speed, scaled
    smoothed: np.ndarray  # (kept, sums)
    chi2_history: np.ndarray  # (kept, updates, kinds)
    statistics: dict[str, np.ndarray]


class ModelEvolution:
    """The models of one plan, part of the way through their evolution. All methods are collective."""

    def __init__(
        self,
        settings: Settings,
        plan: Plan,
        setup: ModelSetup,
        start: Callable[[], ModelParticles],
        stored: Mapping[str, np.ndarray],
    ) -> None:
        """Go on from `stored`, or else begin with the particles that `start` gives."""
        self._asked, plan = len(plan.start), plan if settings.self_gravitating else plan.with_companions()
        self._settings, self._plan = settings, plan
        self._ranks, self._device = setup.gravity.ranks, setup.frame.device
        self._fitting, interval = settings.fitting, settings.evolution.update_interval
        # Convergence is judged before any last free phase, in which the weights are held.
        self._fit_ends = max(np.flatnonzero(self._fitting) + 1, default=len(self._fitting))
        self._history = list(stored.get("chi2_history", ()))
        self._resamplings = int(stored.get("resamplings", 0))
        self._earlier_error = float(stored.get("earlier_error", 0))  # the Jacobi error under steps since replaced
        speed = setup.frame.pattern_speed
        self.self_gravity = (
            SelfGravity(setup.gravity, interval, setup.reach, speed) if settings.self_gravitating else None
        )
        frame = RotatingFrame(self._device, setup.frame.field, plan.speed / speed_factor(plan.start[0]))
        self.weights = WeightEvolution(settings, plan, setup.constraints, self._ranks, self._device, setup.gravity.mass)
        if stored:
            stored = self._dealt(self._dealt(stored, "particles/", "steps"), "watched/", "ids")
            if self.self_gravity:
                self.self_gravity.restore(stored)
            self.orbits = ParticleOrbits.restored(
                self.self_gravity.frame() if self.self_gravity else frame, self._ranks, interval, stored
            )
            self.weights.restore(stored, self._in_last_fifth())
            return
        xv, ids, shares = start()
        weights = np.broadcast_to(shares * f32(settings.particles.count), (len(plan.start), len(ids)))
        if self.self_gravity:
            put = self._device.put
            self.self_gravity.update_potential(put(xv), put(shares))
        self._launch(self.self_gravity.frame() if self.self_gravity else frame, xv, ids, weights, None)

    def update(self) -> None:
        number, fitting = len(self._history), self._fitting[len(self._history)]
        if fitting:
            if self.self_gravity:
                self._follow(self.self_gravity, number)
            self.orbits.advance()
        elif self.self_gravity:
            if number and self._fitting[number - 1]:
                self.self_gravity.bars.clear()
            self.self_gravity.evolve_freely(self.orbits.xv, self.weights.shares(0))
        self.weights.update(self.orbits.xv, number, fitting)
        self._history.append(self.weights.chi2[: self._plan.kept])
        if self._in_last_fifth():
            if number < self._fit_ends:
                self.weights.track_convergence()
        elif fitting and (number + 1) % round(RESAMPLING_INTERVAL / self._settings.evolution.update_interval) == 0:
            self._resample_if_unequal()
            if self.self_gravity:
                self._renew_steps_if_long()

    def _follow(self, self_gravity: SelfGravity, number: int) -> None:
        """Bring the potential and its speed up to date with the first model."""
        was_free = number > 0 and not self._fitting[number - 1]
        if was_free or (self._settings.gravity.live and number and number % self_gravity.every == 0):
            self_gravity.update_potential(self.orbits.xv, self.weights.shares(0), afresh=was_free)
        if self._settings.scan.pattern_speed:
            self_gravity.approach(self._plan.speed / speed_factor(self.weights.steering.now[0]))
        if was_free:
            self._launch(self_gravity.frame(), self.orbits.xv, self.orbits.ids, *self.weights.taken())
        else:
            self.orbits.change(self_gravity.frame())

    def _launch(self, frame: RotatingFrame, xv: Array, ids: np.ndarray, weights: Array, prior: Array | None) -> None:
        """Choose the particles' steps, and sort them by those on the device. They may come from the host."""
        device, xp = self._device, self._device.xp
        xv, weights = xp.asarray(xv), xp.asarray(weights)
        evolution = self._settings.evolution
        if self._history:
            self._earlier_error = max(self._earlier_error, self.orbits.jacobi_error())
        steps = device.put(count_steps(evolution, len(self._fitting), frame, xv, ids, self._ranks))
        order = xp.argsort(steps, kind="stable")
        self.orbits = ParticleOrbits(
            frame, self._ranks, evolution.update_interval, xv.take(order, axis=1), ids[device.get(order)], steps[order]
        )
        self.weights.replace(weights.take(order, axis=1), None if prior is None else xp.asarray(prior)[order])

    def _renew_steps_if_long(self) -> None:
        """A potential that deepens needs shorter steps."""
        evolution, orbits = self._settings.evolution, self.orbits
        if not evolution.step and orbits.jacobi_error() > evolution.tolerance:
            self._launch(orbits.frame, orbits.xv, orbits.ids, *self.weights.taken())

    def _resample_if_unequal(self) -> None:
        """Copy the heavy particles and drop light ones (Dehnen 2009). The models' mean weight is then even again."""
        settings, ranks, count = self._settings, self._ranks, self._settings.particles.count
        if not settings.resample_below:
            return
        weights, prior = self.weights.taken()
        weights = self._device.get(weights)
        mean = weights[: self._plan.kept].mean(axis=0, dtype=np.float64)
        total = float(ranks.total(mean))
        if total**2 / float(ranks.total(mean**2)) >= settings.resample_below * count:
            return
        prior = np.ones_like(mean) if prior is None else self._device.get(prior)
        inherited = np.vstack([weights, prior]) / (mean * count / total)
        rows = np.vstack([self._device.get(self.orbits.xv), inherited, mean / total]).T.astype(f32)
        rows = in_order(ranks, rows, self.orbits.ids, count)
        self._resamplings += 1
        frame = self.orbits.frame
        new, ids = resample(frame, ranks, rows.T[:-1], rows.T[-1], count, settings.seed, f" {self._resamplings}")
        self._launch(frame, new[:6], ids, new[6:-1], new[-1])

    def state(self) -> State:
        own = {"chi2_history": np.array(self._history), "resamplings": self._resamplings}
        own["earlier_error"] = self._earlier_error
        return {
            **self.orbits.state(),
            **self.weights.state(),
            **(self.self_gravity.state() if self.self_gravity else {}),
            **own,
        }

    def outcome(self) -> tuple[PlanOutcome, ModelParticles]:
        weights, kept, get = self.weights, self._plan.kept, self._device.get
        error = max(self._earlier_error, self.orbits.jacobi_error())
        shared = {"jacobi_error": error, "mean_step": self.orbits.mean_step()}
        rows = [weights.statistics(model) | shared for model in range(kept)]
        statistics = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        statistics["capped_fraction"] = weights.capped[:kept] / (self._settings.particles.count * len(self._history))
        if self._settings.resample_below:
            statistics["resamplings"] = np.full(kept, self._resamplings)
        model, chi2, _ = weights.compare()
        setting = weights.steering.settled[: self._asked]
        speed = (self.self_gravity.speed if self.self_gravity else self.orbits.frame.pattern_speed) * speed_factor(
            setting
        )
        shares = np.array([get(weights.shares(model)) for model in range(kept)])
        history = np.stack(self._history, axis=1)
        fit = PlanOutcome(
            model[:kept], chi2[: self._asked], setting, speed, weights.smoothed[:kept], history, statistics
        )
        return fit, ModelParticles(get(self.orbits.xv), self.orbits.ids, shares)

    def _in_last_fifth(self) -> bool:
        return len(self._history) >= 0.8 * self._fit_ends

    def _dealt(self, stored: Mapping[str, np.ndarray], group: str, sort_by: str) -> dict[str, np.ndarray]:
        """Give the ranks a group's particles in rotation, which evens out their work however many stored them."""
        ranks = self._ranks
        owners = stored[f"{group}ids"] % ranks.size
        order = np.argsort(ranks.deal(stored[group + sort_by], owners), kind="stable")
        return {
            name: ranks.deal(values.T, owners).T.take(order, axis=-1) if name.startswith(group) else values
            for name, values in stored.items()
        }


def in_order(ranks: Ranks, rows: np.ndarray, ids: np.ndarray, count: int) -> np.ndarray:
    """Deal out the particles' rows so that their numbers rise from the first rank's first to the last rank's last."""
    owners = ids.astype(np.int64) * ranks.size // count
    return ranks.deal(rows, owners)[np.argsort(ranks.deal(ids, owners))]
