"""The weights of several models that share one set of orbits."""

from collections.abc import Mapping

import numpy as np

from hpcgal.io.checkpoints import State
from hpcgal.io.parallel import Slices
from hpcgal.m2m.fitting import kernels
from hpcgal.m2m.fitting.steering import Steering
from hpcgal.m2m.model.observables.base import LIGHT_STEPS, Comparison
from hpcgal.m2m.model.observables.batch import MODEL, RESCALE, STEPS, BatchArrays
from hpcgal.m2m.model.observables.constraints import Constraints
from hpcgal.m2m.model.plan import Plan, view_of
from hpcgal.m2m.settings import Settings
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.single import f32
from hpcgal.runtime.sums import collect, new_sums

PAPER_TIME_UNIT = 10.0  # Myr
CONVERGED = 0.05  # a converged weight stays this close to its mean over the last fifth of the run
TOTAL_RANGE = 0.01, 100.0  # of all weights; much beyond it, the fixed-point sums would vanish or overflow
GRADIENT_LIFETIME = 0.1  # of the smoothing time: how long a gradient that is slow to find stays in use
# Weights could make up for a wrong angle or scale, so they are held until those have settled. Meanwhile α is this
# many times larger.
SETTLING_RATE = 3


class WeightEvolution:
    """Long et al. (2013), eqs. 2, 10 and 11, for particles that weigh `mass` in all. Call `replace` first."""

    def __init__(
        self, settings: Settings, plan: Plan, constraints: Constraints, ranks: Ranks, device: Device, mass: float
    ) -> None:
        self._ranks, self._device, self._constraints, self._settings = ranks, device, constraints, settings.weights
        self._plan, self._count, self._sun, self._mass = plan, settings.particles.count, settings.sun.distance, mass
        self._dt = settings.evolution.update_interval / PAPER_TIME_UNIT
        self._smoothing_rate = settings.weights.alpha * self._dt
        self._refresh = max(round(GRADIENT_LIFETIME / self._smoothing_rate), 1) if constraints.slow or plan.free else 1
        fits = np.flatnonzero(settings.fitting)  # angle and scales do not change in a free phase
        self._settling = fits[round(min(1.5 / self._smoothing_rate, len(fits) / 4))] if plan.free else 0
        self.steering = Steering(plan, constraints, settings.scan.bar_angle, self._smoothing_rate)
        models = len(plan.start)
        self._gradient = self._no_gradient = device.xp.zeros((models, constraints.size), f32)
        self._even_prior = device.xp.ones(1, f32)
        self.smoothed, self._memory = np.zeros((models, constraints.size)), 0.0
        self.chi2 = np.zeros((models, len(constraints.kinds)))
        self.capped = np.zeros(models, np.int64)

    def replace(self, weights: Array, prior: Array | None = None) -> None:
        """Take these weights, in units of 1/N, for new particles. The prior is even until they are resampled."""
        self._weights = self._device.put(weights, f32)
        self._prior = None if prior is None else self._device.put(prior, f32)
        # A GPU takes all models at once, since launches cost most there. A CPU takes one, which stays in its cache.
        together = max(len(weights), len(self.steering.nudged(0))) if self._device.is_gpu else 1
        self._forces = self._device.xp.zeros((together, weights.shape[1]), f32)
        self._rescale: np.ndarray = np.ones(len(weights))  # the sum constraint's factor, for the next kernel
        self._ranges: Array = None
        self._tracked = 0

    def taken(self) -> tuple[Array, Array | None]:
        """What `replace` takes, on the device."""
        return self._weights * self._device.put(self._rescale[:, None], f32), self._prior

    def recall(self, smoothed: np.ndarray) -> None:
        """Start from the smoothed sums of a finished fit."""
        self.smoothed, self._memory = smoothed.copy(), 1 / -np.expm1(-self._smoothing_rate)

    def update(self, xv: Array, number: int, fitting: bool = True) -> None:
        """Observe the particles and, if `fitting`, change their weights. One collective carries all of the sums."""
        settings, size, models = self._settings, self._constraints.size, len(self.smoothed)
        displaced, settling = self.steering.nudged(number), number < self._settling
        sums = self._ranks.sum(self._observe(xv, displaced, fitting and not settling))
        self.capped += sums[:models, size + kernels.CAPPED]
        total, shares = sums[:models, size + kernels.TOTAL] / LIGHT_STEPS, sums[:, :size] / LIGHT_STEPS
        stiffness = settings.epsilon * settings.lambda_sum * self._dt * fitting
        self._rescale = np.clip(sum_constraint_factor(total, stiffness), TOTAL_RANGE[0] / total, TOTAL_RANGE[1] / total)

        # Smoothing the sums, not their ratios, keeps sparse fields unbiased. This is eq. 11, as a mean
        # whose weights add up to `_memory`, so the first noisy observation does not linger.
        self._memory = 1 + self._memory * np.exp(-self._smoothing_rate * (SETTLING_RATE if settling else 1))
        self.smoothed += (shares[:models] - self.smoothed) / self._memory
        self.steering.learn(number, shares, self._memory, SETTLING_RATE if settling else 1)
        if number % (max(self._refresh // SETTLING_RATE, 1) if settling else self._refresh) == 0:
            gradient = self._find_gradient()
            if fitting:
                self.steering.steer(number, self.smoothed, gradient)

    def compare(self) -> Comparison:
        return self._constraints.compare(self.smoothed, self._plan.use)

    def _find_gradient(self) -> np.ndarray:
        comparison = self.compare()
        self.chi2 = self._constraints.by_kind(comparison.chi2)
        self._gradient = self._device.put(self._settings.epsilon * self._dt * comparison.gradient, f32)
        return comparison.gradient

    def state(self) -> State:
        particles = {"weights": self._weights, "ranges": self._ranges, "prior": self._prior}
        get = self._device.get
        own = {f"particles/{name}": Slices(get(part), axis=-1) for name, part in particles.items() if part is not None}
        stale = {"slopes": get(self._gradient), "chi2": self.chi2} if self._refresh > 1 else {}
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
            self._gradient, self.chi2 = self._device.put(state["slopes"]), state["chi2"]
        else:
            self._find_gradient()

    def _observe(self, xv: Array, displaced: np.ndarray, fitting: bool) -> np.ndarray:
        """This rank's sums for each model, and then for the first at each `displaced` setting. Changes the weights."""
        device, constraints, models = self._device, self._constraints, len(self.smoothed)
        table, count, size = self._table(displaced, fitting), xv.shape[1], constraints.size
        sums = new_sums(device, len(table), size + 2)
        arrays = BatchArrays(xv, self._weights, self._forces, device.put(table), self._no_gradient, sums)
        constraints.moved(xv)
        for rows in self._batches(models, len(table)):
            constraints.see_all(arrays, table, rows)
        if fitting:
            arrays = arrays._replace(gradient=self._gradient)
        prior = self._even_prior if self._prior is None else self._prior
        offset = f32(self._settings.entropy == "syer-tremaine")
        for rows in self._batches(0, models):
            if fitting and self._plan.mu[rows.start : rows.stop].any():
                kernels.relax_to_prior(device, rows, count, self._weights, arrays.table, prior, offset)
            constraints.see_all(arrays, table, rows)
            kernels.apply_forces(device, rows, count, arrays, (size, size + 2), f32(LIGHT_STEPS / self._count))
        return collect(device, sums)

    def _batches(self, start: int, stop: int) -> list[range]:
        together = len(self._forces)
        return [range(first, min(first + together, stop)) for first in range(start, stop, together)]

    def _table(self, displaced: np.ndarray, fitting: bool) -> np.ndarray:
        models, mu = len(self.smoothed), self._plan.mu
        table = np.zeros((models + len(displaced), kernels.DECAY + 1), f32)
        table[:, :STEPS] = [view_of(setting, self._sun, self._mass) for setting in (*self.steering.now, *displaced)]
        own, relaxes = table[:models], (mu != 0) & fitting
        own[:, MODEL] = np.arange(models)
        own[:, kernels.RELAXING] = np.where(relaxes, self._rescale, 0)
        own[:, kernels.DECAY] = np.exp(-self._settings.epsilon * mu * self._dt)
        own[:, RESCALE] = np.where(relaxes, 1, self._rescale)
        table[:, STEPS] = np.append(own[:, RESCALE], self._rescale[[0] * len(displaced)]) * LIGHT_STEPS / self._count
        return table

    def track_convergence(self) -> None:
        if self._ranges is None:
            self._ranges = self._device.xp.zeros((self._plan.kept, 3, self._weights.shape[1]), f32)
            self._ranges[:, 0] = np.inf
        rescale, count = self._device.put(self._rescale, f32), self._weights.shape[1]
        kernels.track_range(self._device, range(self._plan.kept), count, self._weights, self._ranges, rescale)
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
    """The factor f on all weights, from an implicit step of eq. 9: ln f = −stiffness × (f × total − 1)."""
    log_factor = np.maximum(-np.log(total), 0)  # from above, Newton's method cannot overshoot
    for _ in range(30):
        new_total = np.exp(log_factor) * total
        change = (log_factor + stiffness * (new_total - 1)) / (1 + stiffness * new_total)
        log_factor -= change
        if np.abs(change).max() < 1e-9:
            break
    return np.exp(log_factor)
