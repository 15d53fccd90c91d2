"""The weights of several models that share one set of orbits and differ in bar angle."""

from collections.abc import Mapping

import numpy as np

from hpcgal.io.checkpoints import State
from hpcgal.io.parallel import Slices
from hpcgal.m2m import kernels
from hpcgal.m2m.density import RINGS, find_rings
from hpcgal.m2m.observables import Constraints, Prediction
from hpcgal.m2m.settings import Settings
from hpcgal.m2m.sky import map_sky, view_of
from hpcgal.potentials.mesh import ONE, f32
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.ranks import Ranks

PAPER_TIME_UNIT = 10.0  # Myr
CONVERGED = 0.05  # a converged weight stays this close to its mean over the last fifth of the run
TOTAL_RANGE = 0.01, 100.0  # of all weights; much beyond it, the fixed-point sums would vanish or overflow


class WeightEvolution:
    """Equations 2, 10 and 11 of Long et al. (2013), for this rank's `local` particles."""

    def __init__(self, settings: Settings, constraints: Constraints, ranks: Ranks, device: Device, local: int) -> None:
        self._ranks, self._device, self._constraints, self._settings = ranks, device, constraints, settings.weights
        self._count = settings.particles.count
        self._dt = settings.evolution.update_interval / PAPER_TIME_UNIT
        self._views = [view_of(angle, settings.sun.distance) for angle in settings.scan.bar_angle]
        self._grid, self._sky = map_sky(device, constraints.fields)
        xp, models = device.xp, len(self._views)
        self._weights = xp.ones((models, local), f32)
        self._rescale = np.ones(models)  # the sum constraint's factor, which the next kernel applies
        self._pixels = xp.empty((2, local), np.uint16)
        self._pushes = xp.zeros((models, constraints.size), f32)
        self._smoothed, self._memory = np.zeros((models, constraints.size)), 0.0
        self._ranges: Array = None
        self._tracked = 0
        self.capped = np.zeros(models, np.int64)

    def update(self, xv: Array) -> Prediction:
        """Observe the particles and change their weights. One collective carries all of the sums."""
        settings = self._settings
        rings = find_rings(self._device, xv)
        sums = self._device.xp.stack([self._pass(model, xv, rings) for model in range(len(self._views))])
        sums = self._ranks.sum(self._device.get(sums))
        self.capped += sums[:, kernels.CAPPED]
        shares = sums / kernels.LIGHT_STEPS
        stiffness = settings.epsilon * settings.lambda_sum * self._dt
        total = shares[:, :RINGS].sum(axis=1)
        self._rescale = np.clip(sum_constraint_factor(total, stiffness), TOTAL_RANGE[0] / total, TOTAL_RANGE[1] / total)
        shares[:, :RINGS] *= self._rescale[:, None]

        # Smoothing the sums, not their ratios, keeps sparse fields unbiased. The average is normalised by the
        # memory so far, so the first noisy look does not linger.
        self._memory = 1 + self._memory * np.exp(-settings.alpha * self._dt)
        self._smoothed += (shares - self._smoothed) / self._memory
        return self._find_pushes()

    def _find_pushes(self) -> Prediction:
        prediction, gradient = self._constraints.gradient(self._smoothed)
        self._pushes = self._device.put(self._settings.epsilon * self._dt * gradient, f32)
        return prediction

    def state(self) -> State:
        particles = {"particles/weights": self._weights} | ({"particles/ranges": self._ranges} if self._tracked else {})
        return {name: Slices(self._device.get(values), axis=-1) for name, values in particles.items()} | {
            "rescale": self._rescale,
            "smoothed": self._smoothed,
            "memory": self._memory,
            "tracked": self._tracked,
            "capped": self.capped,
        }

    def restore(self, state: Mapping[str, np.ndarray], tracking: bool) -> Prediction:
        """`tracking` is false if the run was lengthened, and its last fifth lies ahead again."""
        self._weights = self._device.put(state["particles/weights"])
        self._rescale, self._smoothed, self.capped = state["rescale"], state["smoothed"], state["capped"]
        self._memory = float(state["memory"])
        if tracking:
            self._ranges, self._tracked = self._device.put(state["particles/ranges"]), int(state["tracked"])
        return self._find_pushes()

    def _pass(self, model: int, xv: Array, rings: Array) -> Array:
        device, settings, weights, view = self._device, self._settings, self._weights[model], self._views[model]
        rescale = f32(self._rescale[model])
        if settings.mu:
            decay = np.exp(-settings.epsilon * settings.mu * self._dt)
            offset = settings.entropy == "syer-tremaine"
            kernels.relax_to_prior(device, len(weights), weights, rescale, f32(decay), f32(offset))
            rescale = ONE
        direct, turned = self._pixels
        kernels.find_pixels(device, len(weights), direct, turned, xv, view, self._grid)
        return kernels.observe_and_push(
            device, len(weights), self._constraints.size, weights, xv, rings, direct, turned,
            view, self._sky, self._pushes[model], rescale, f32(kernels.LIGHT_STEPS / self._count),
        )  # fmt: skip

    def track_convergence(self) -> None:
        if self._ranges is None:
            self._ranges = self._device.xp.zeros((len(self._views), 3, self._weights.shape[1]), f32)
            self._ranges[:, 0] = np.inf
        for weights, ranges, rescale in zip(self._weights, self._ranges, self._rescale, strict=True):
            kernels.track_range(self._device, len(weights), weights, *ranges, f32(rescale))
        self._tracked += 1

    def weights(self, model: int) -> np.ndarray:
        """This rank's shares of the light."""
        return self._device.get(self._weights[model]) * f32(self._rescale[model] / self._count)

    def statistics(self, model: int) -> dict[str, float]:
        ranks, weights = self._ranks, self.weights(model).astype(np.float64)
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
