"""The axisymmetric part of a potential."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from hpcgal.potentials.base import Pair, Potential, Triple


class AzimuthalMean(Potential):
    """What `model.axisymmetrised()` returns. It has the model's parameters."""

    def __init__(self, model: Potential) -> None:
        self.model = model

    def __repr__(self) -> str:
        return f"{self.model!r}.axisymmetrised()"

    def potential_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.mean([self.model.potential_xyz(R * c, R * s, z * side) for c, s, side in self._ring], axis=0)

    def gradient_at(self, R: np.ndarray, z: np.ndarray) -> Pair:
        outward, upward = np.zeros((2, *np.shape(R)))
        for cos, sin, side in self._ring:
            along_x, along_y, along_z = self.model.gradient_xyz(R * cos, R * sin, z * side)
            outward, upward = outward + cos * along_x + sin * along_y, upward + side * along_z
        return outward / len(self._ring), upward / len(self._ring)

    def density_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.mean([self.model.density_xyz(R * c, R * s, z * side) for c, s, side in self._ring], axis=0)

    @property
    def parameters(self) -> dict[str, Any]:
        return self.model.parameters

    def _with_parameters(self, changes: dict[str, Any]) -> Self:
        return type(self)(self.model.changed(**changes))

    @cached_property
    def _ring(self) -> list[Triple]:
        """cos φ, sin φ and the side of the plane, at enough azimuths to cancel harmonics of four times the order."""
        quadrants = {"bisymmetric": 2, "none": 4}.get(self.model.symmetry, 1)
        count = self.model.azimuthal_order + 1
        azimuths = (np.arange(quadrants * count) + 0.5) * np.pi / (2 * count)
        sides = np.array([1.0, -1.0] if self.model.symmetry == "none" else [1.0])
        return [(np.cos(azimuth), np.sin(azimuth), side) for azimuth in azimuths for side in sides]
