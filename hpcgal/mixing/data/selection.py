"""A known selection function.

A sample that misses stars is not stationary. But let each star move to its evolved place only with the probability
min(1, S there / S here), forwards and backwards in time alike, and otherwise stay. By detailed balance the seen stars
are then stationary in the true potential, even where S is zero.
"""

import numpy as np

from hpcgal.mixing.data.stars import SampleScales
from hpcgal.mixing.settings import PhaseSpaceSelectionSection
from hpcgal.observations.user_code import checked

RAMP = 0.1  # of a limiting distance: moves fade out over this much, which keeps the likelihood smooth


class PhaseSpaceSelection:
    """The selection function S(x, v). It takes columns of positions and velocities, in the units of `scales`."""

    def __init__(self, section: PhaseSpaceSelectionSection, dimensions: int, scales: SampleScales) -> None:
        self._section, self._dimensions, self._units = section, dimensions, scales.rows
        self.is_complete = not (section.distance or section.function)

    def probability(self, xv: np.ndarray) -> np.ndarray:
        return self._completeness(xv) * (self._margin(xv) >= 0)

    def acceptance(self, start: np.ndarray, later: np.ndarray) -> np.ndarray:
        """The probability of each move from `start`, (6, n), to its snapshots in `later`, (6, k n). Shape (k, n)."""
        count = start.shape[1]
        ratio = self._completeness(later).reshape(-1, count) / np.maximum(self._completeness(start), 1e-300)
        fade = self._margin(later).reshape(-1, count).clip(0, 1) * self._margin(start).clip(0, 1)
        return np.minimum(ratio, 1) * fade

    def _margin(self, xv: np.ndarray) -> np.ndarray:
        """How far inside the limits of distance each point is, in units of the width over which moves fade out."""
        if not self._section.distance:
            return np.ones(xv.shape[1])
        near, far = self._section.distance
        observer = np.reshape(self._section.observer or 0, (-1, 1))
        distance = np.linalg.norm(xv[: self._dimensions] * self._units[0] - observer, axis=0)
        margin = (far - distance) / (RAMP * (far - near))
        return np.minimum(margin, (distance - near) / (RAMP * min(near, far - near))) if near else margin

    def _completeness(self, xv: np.ndarray) -> np.ndarray:
        if not self._section.function or not xv.size:
            return np.ones(xv.shape[1])
        x, v = (xv * self._units).reshape(2, 3, -1)[:, : self._dimensions].transpose(0, 2, 1)
        return checked(self._section.function, "selection.function")(x, v)
