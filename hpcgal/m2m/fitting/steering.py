"""Fit each model's angle and scales along with its weights, by Newton's method.

The slopes of the sums come from a little to either side of the first model's setting, so any observable can steer
without knowing of these parameters. In a fixed potential, companions with weights of their own stand there, so that the
least χ² is found after the weights have done what they can, as on a grid. Weights that make gravity can have no such
rivals; then the first model itself is observed from there.
"""

from collections.abc import Mapping

import numpy as np

from hpcgal.io.checkpoints import State
from hpcgal.m2m.model.observables.constraints import Constraints
from hpcgal.m2m.model.plan import Plan

NUDGES = np.array([4.0, 0.08, 0.04])  # of the parameters
LARGEST_SCALES = np.log([4.0, 2.0])  # on mass and size
FEWEST_LOOKS = 4  # at each slope, before it is used
LONGER = 3  # slopes are noisy and change little, so they are remembered this many times longer than sums
GAIN = 1.5  # the smoothed sums lag, so a step may overshoot
SHORT = 0.01  # of a nudge: the step over which the curvature is found
# Noise in the slopes would add to the curvature, and slow the approach. So they are kept in two independent halves, and
# the curvature comes from their product; but for this share, which keeps it from vanishing by chance.
SQUARED = 0.1
LARGEST_STEP = 2.0  # nudges


def limits(angles: list[float]) -> np.ndarray:
    """The least and the greatest setting."""
    return np.array([[angles[0], *-LARGEST_SCALES], [angles[-1], *LARGEST_SCALES]])


class Steering:
    """`now` has each model's setting. `settled` is its average over time, to which the smoothed sums belong."""

    def __init__(self, plan: Plan, constraints: Constraints, angles: list[float], forgetting: float) -> None:
        self._plan, self._constraints, self._limits = plan, constraints, limits(angles)
        self.now, self.settled = plan.start.copy(), plan.start.copy()
        turns = 2 * len(plan.free)
        self._slopes, self._memory = np.zeros((turns, constraints.size)), np.zeros(turns)
        self._kept = np.exp(-forgetting * (2 if plan.companions else turns / LONGER))
        self._offsets = np.kron(np.diag(NUDGES)[list(plan.free)], [[1], [-1]])
        self._place_companions()

    def _place_companions(self) -> None:
        if self._plan.companions:
            self.now[-self._plan.companions :] = self.now[0] + self._offsets

    def nudged(self, update: int) -> np.ndarray:
        """The further settings at which to observe the first model in this update. The parameters take turns."""
        if self._plan.companions or not self._plan.free:
            return self._offsets[:0]
        first = 2 * (update % len(self._plan.free))
        return self.now[0] + self._offsets[first : first + 2]

    def learn(self, update: int, sums: np.ndarray, memory: float, haste: float) -> None:
        """`sums` end with those of the companions or the nudged settings. `memory` is that of the smoothed sums."""
        if not self._plan.free:
            return
        count = self._plan.companions // 2 or 1
        turn = slice(first := update * count % len(self._slopes), first + count)
        self._memory[turn] = 1 + self._memory[turn] * self._kept**haste
        slopes = (sums[-2 * count :: 2] - sums[1 - 2 * count :: 2]) / 2
        self._slopes[turn] += (slopes - self._slopes[turn]) / self._memory[turn, None]
        self.settled += (self.now - self.settled) / memory

    def steer(self, update: int, smoothed: np.ndarray, gradient: np.ndarray) -> None:
        free = list(self._plan.free)
        if not free or update < FEWEST_LOOKS * len(free):
            return
        use = np.repeat(self._plan.use[:1], len(self._slopes), axis=0)
        changes = (self._constraints.compare(smoothed[0] + SHORT * self._slopes, use).gradient - gradient[0]) / SHORT
        products = (self._slopes @ changes.T).reshape(2, len(free), 2, len(free))
        curvature = np.einsum("ab,aibj->ij", np.where(np.eye(2), SQUARED, 1 - SQUARED) / 2, products)
        slopes = self._slopes.reshape(2, len(free), -1).mean(axis=0)
        sizes, axes = np.linalg.eigh((curvature + curvature.T) / 2)
        if not sizes.max() > 0:
            return
        inverse = axes / np.maximum(np.abs(sizes), 1e-3 * sizes.max()) @ axes.T
        step = -GAIN * np.array([inverse @ (slopes @ row) for row in gradient])
        step /= np.maximum(np.abs(step).max(axis=1, keepdims=True) / LARGEST_STEP, 1)
        self.now[:, free] = np.clip(self.settled[:, free] + step * NUDGES[free], *self._limits[:, free])
        self._place_companions()

    def state(self) -> State:
        parts = {"now": self.now, "settled": self.settled, "slopes": self._slopes, "memory": self._memory}
        return {f"steering/{name}": values for name, values in parts.items() if self._plan.free}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        if self._plan.free:
            names = "now", "settled", "slopes", "memory"
            self.now, self.settled, self._slopes, self._memory = (state[f"steering/{name}"] for name in names)
