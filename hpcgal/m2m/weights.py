"""The weights of several models that share one set of orbits."""

from collections.abc import Mapping

import numpy as np

from hpcgal.io.checkpoints import State
from hpcgal.io.parallel import Slices
from hpcgal.m2m import kernels
from hpcgal.m2m.observables.base import LIGHT_STEPS, Comparison, Sample
from hpcgal.m2m.observables.constraints import Constraints
from hpcgal.m2m.plan import Plan, view_of
from hpcgal.m2m.settings import Settings
from hpcgal.m2m.steering import Steering
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.single import ONE, f32

PAPER_TIME_UNIT = 10.0  # Myr
CONVERGED = 0.05  # a converged weight stays this close to its mean over the last fifth of the run
TOTAL_RANGE = 0.01, 100.0  # of all weights; much beyond it, the fixed-point sums would vanish or overflow
STALE = 0.1  # of the smoothing time: how long a gradient that is slow to find stays in use
# Weights would hide a wrong angle or scale, so they wait until those have settled, with a memory this much shorter.
HASTE = 3


class WeightEvolution:
    """Equations 2, 10 and 11 of Long et al. (2013), for particles that weigh `mass` in all. Call `replace` first."""

    def __init__(
        self, settings: Settings, plan: Plan, constraints: Constraints, ranks: Ranks, device: Device, mass: float
    ) -> None:
        self._ranks, self._device, self._constraints, self._settings = ranks, device, constraints, settings.weights
        self._plan, self._count, self._sun, self._mass = plan, settings.particles.count, settings.sun.distance, mass
        self._dt = settings.evolution.update_interval / PAPER_TIME_UNIT
        self._forgetting = settings.weights.alpha * self._dt
        self._refresh = max(round(STALE / self._forgetting), 1) if constraints.slow or plan.free else 1
        fits = np.flatnonzero(settings.fitting)  # nothing is steered in a free phase, so the wait leaves those out
        self._settling = fits[round(min(1.5 / self._forgetting, len(fits) / 4))] if plan.free else 0
        self.steering = Steering(plan, constraints, settings.scan.bar_angle, self._forgetting)
        models = len(plan.start)
        self._slopes = self._no_slopes = device.xp.zeros((models, constraints.size), f32)
        self.smoothed, self._memory = np.zeros((models, constraints.size)), 0.0
        self.chi2 = np.zeros((models, len(constraints.kinds)))
        self.capped = np.zeros(models, np.int64)

    def replace(self, weights: np.ndarray, prior: np.ndarray | None = None) -> None:
        """Take these weights, in units of 1/N, for new particles. The prior is even until they are resampled."""
        self._weights = self._device.put(weights, f32)
        self._prior = None if prior is None else self._device.put(prior, f32)
        self._pushes = self._device.xp.zeros(weights.shape[1], f32)
        self._rescale = np.ones(len(weights))  # the sum constraint's factor, which the next kernel applies
        self._ranges: Array = None
        self._tracked = 0

    def taken(self) -> tuple[np.ndarray, np.ndarray | None]:
        """What `replace` takes."""
        weights = self._device.get(self._weights) * self._rescale[:, None].astype(f32)
        return weights, None if self._prior is None else self._device.get(self._prior)

    def recall(self, smoothed: np.ndarray) -> None:
        """Start from the smoothed sums of a finished fit."""
        self.smoothed, self._memory = smoothed.copy(), 1 / -np.expm1(-self._forgetting)

    def update(self, xv: Array, number: int, fitting: bool = True) -> None:
        """Observe the particles and, if `fitting`, change their weights. One collective carries all of the sums."""
        settings, size, models = self._settings, self._constraints.size, len(self.smoothed)
        nudged, settling = self.steering.nudged(number), number < self._settling
        sums = self._device.xp.zeros((models + len(nudged), size + 2), np.int64)
        self._constraints.moved(xv)
        for row, setting in enumerate(nudged, start=models):
            self._constraints.see(self._sample(xv, 0, setting, self._rescale[0]), self._no_slopes[0], sums[row])
        for model in range(models):
            self._pass(model, xv, sums[model], fitting and not settling)
        sums = self._ranks.sum(self._device.get(sums))
        self.capped += sums[:models, size + kernels.CAPPED]
        total, shares = sums[:models, size + kernels.TOTAL] / LIGHT_STEPS, sums[:, :size] / LIGHT_STEPS
        stiffness = settings.epsilon * settings.lambda_sum * self._dt * fitting
        self._rescale = np.clip(sum_constraint_factor(total, stiffness), TOTAL_RANGE[0] / total, TOTAL_RANGE[1] / total)

        # Smoothing the sums, not their ratios, keeps sparse fields unbiased. The average is normalised by the
        # memory so far, so the first noisy look does not linger.
        self._memory = 1 + self._memory * np.exp(-self._forgetting * (HASTE if settling else 1))
        self.smoothed += (shares[:models] - self.smoothed) / self._memory
        self.steering.learn(number, shares, self._memory, HASTE if settling else 1)
        if number % (max(self._refresh // HASTE, 1) if settling else self._refresh) == 0:
            gradient = self._find_slopes()
            if fitting:
                self.steering.steer(number, self.smoothed, gradient)

    def compare(self) -> Comparison:
        return self._constraints.compare(self.smoothed, self._plan.use)

    def _find_slopes(self) -> np.ndarray:
        comparison = self.compare()
        self.chi2 = self._constraints.by_kind(comparison.chi2)
        self._slopes = self._device.put(self._settings.epsilon * self._dt * comparison.gradient, f32)
        return comparison.gradient

    def state(self) -> State:
        particles = {"weights": self._weights, "ranges": self._ranges, "prior": self._prior}
        get = self._device.get
        own = {f"particles/{name}": Slices(get(part), axis=-1) for name, part in particles.items() if part is not None}
        stale = {"slopes": get(self._slopes), "chi2": self.chi2} if self._refresh > 1 else {}
        return {**own, **stale, **self.steering.state()} | {
            "rescale": self._rescale,
            "smoothed": self.smoothed,
            "memory": self._memory,
            "tracked": self._tracked,
            "capped": self.capped,
        }

    def restore(self, state: Mapping[str, np.ndarray], tracking: bool) -> None:
        """`tracking` is false if the run was lengthened, and its last fifth lies ahead again."""
        self.replace(state["particles/weights"], state.get("particles/prior"))
        self._rescale, self.smoothed, self.capped = state["rescale"], state["smoothed"], state["capped"]
        self._memory = float(state["memory"])
        self.steering.restore(state)
        if tracking:
            self._ranges, self._tracked = self._device.put(state["particles/ranges"]), int(state["tracked"])
        if self._refresh > 1:
            self._slopes, self.chi2 = self._device.put(state["slopes"]), state["chi2"]
        else:
            self._find_slopes()

    def _sample(self, xv: Array, model: int, setting: np.ndarray, rescale: float | f32) -> Sample:
        steps = f32(float(rescale) * LIGHT_STEPS / self._count)
        return Sample(xv, self._weights[model], steps, self._pushes, view_of(setting, self._sun, self._mass))

    def _pass(self, model: int, xv: Array, sums: Array, fitting: bool) -> None:
        device, settings, weights = self._device, self._settings, self._weights[model]
        rescale = f32(self._rescale[model])
        if fitting and self._plan.mu[model]:
            decay = np.exp(-settings.epsilon * self._plan.mu[model] * self._dt)
            offset = settings.entropy == "syer-tremaine"
            prior = device.xp.ones(len(weights), f32) if self._prior is None else self._prior
            kernels.relax_to_prior(device, len(weights), weights, prior, rescale, f32(decay), f32(offset))
            rescale = ONE
        slopes = (self._slopes if fitting else self._no_slopes)[model]
        self._constraints.see(self._sample(xv, model, self.steering.now[model], rescale), slopes, sums)
        arguments = weights, self._pushes, rescale, f32(LIGHT_STEPS / self._count)
        sums[self._constraints.size :] = kernels.apply_pushes(device, len(weights), 2, *arguments)

    def track_convergence(self) -> None:
        if self._ranges is None:
            self._ranges = self._device.xp.zeros((self._plan.kept, 3, self._weights.shape[1]), f32)
            self._ranges[:, 0] = np.inf
        for model, ranges in enumerate(self._ranges):
            kernels.track_range(
                self._device, len(self._pushes), self._weights[model], *ranges, f32(self._rescale[model])
            )
        self._tracked += 1

    def shares(self, model: int) -> Array:
        """This rank's shares of the light, on the device."""
        return self._weights[model] * f32(self._rescale[model] / self._count)

    def statistics(self, model: int) -> dict[str, float]:
        ranks, weights = self._ranks, self._device.get(self.shares(model)).astype(np.float64)
        least, greatest, total = self._device.get(self._ranges[model])
        mean = total / self._tracked
        converged = (greatest <= (1 + CONVERGED) * mean) & (least >= (1 - CONVERGED) * mean)
        weight_sum = float(ranks.total(weights))
        return {
            "converged_fraction": ranks.count(converged.sum()) / self._count,
            "effective_particles": weight_sum**2 / float(ranks.total(weights**2)),
            "weight_sum": weight_sum,
            "least_weight": -float(ranks.max(-weights.min(initial=np.inf))),
            "greatest_weight": float(ranks.max(weights.max(initial=0))),
        }


def sum_constraint_factor(total: np.ndarray, stiffness: float) -> np.ndarray:
    """The factor f on all weights from an implicit step of equation 9: ln f = −stiffness × (f × total − 1)."""
    log_factor = np.maximum(-np.log(total), 0)  # from above, Newton's method cannot overshoot
    for _ in range(30):
        new_total = np.exp(log_factor) * total
        change = (log_factor + stiffness * (new_total - 1)) / (1 + stiffness * new_total)
        log_factor -= change
        if np.abs(change).max() < 1e-9:
            break
    return np.exp(log_factor)
