"""Ferrers' ellipsoid, the bar of many studies of orbits."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcgal.potentials import formulas
from hpcgal.potentials.analytic import ClosedForm
from hpcgal.potentials.base import Cartesian, Symmetry
from hpcgal.potentials.component import not_negative, positive
from hpcgal.units import G


@dataclass(frozen=True)
class Ferrers(ClosedForm, Cartesian):
    """ρ = ρ₀ (1 − m²)^n inside m = 1, with m² = (x² + y²/p² + z²/q²) / a².

    Its potential is an integral over confocal ellipsoids, from the one through the point, u = λ, or from u = 0 inside:
    Φ = −πG a₁a₂a₃ ρ₀/(n + 1) ∫ (1 − m²(u))^(n+1) du/Δ(u), with m²(u) = Σ xᵢ²/(aᵢ² + u) and Δ² = Π (aᵢ² + u).

    Parameters
    ----------
    mass : float
        In M☉.
    half_length : float
        a, in kpc.
    axis_ratio_y, axis_ratio : float
        p and q, from 0.02 to 1.
    index : float
        n, up to 8. With 0 the ellipsoid is uniform.

    Examples
    --------
    >>> bar = Ferrers(1e10, 4, 0.4, 0.25, pattern_speed=40)
    >>> print(bar.potential([[2, 0, 0], [0, 2, 0]]).round())
    [-29959. -19297.]
    """

    mass: float = not_negative("Msun")
    half_length: float = positive("kpc")
    axis_ratio_y: float = positive("")
    axis_ratio: float = positive("")
    index: float = not_negative("", 2.0)

    formula = formulas.ferrers

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_within(0.02, 1, "axis_ratio_y", "axis_ratio")
        self._require_within(0, 8, "index")

    @cached_property
    def symmetry(self) -> Symmetry:
        return "axisymmetric" if self.axis_ratio_y == 1 else "triaxial"

    @property
    def constants(self) -> formulas.Constants:
        return np.pi * G * self._density_times_axes, *self._axes2.tolist(), self.index

    def density_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        depth = 1 - sum(each**2 / axis2 for each, axis2 in zip((x, y, z), self._axes2, strict=True))
        central = self._density_times_axes / math.sqrt(self._axes2.prod())
        return central * np.heaviside(depth, 0) * np.maximum(depth, 0) ** self.index

    @property
    def _axes2(self) -> np.ndarray:
        return (self.half_length * np.array([1, self.axis_ratio_y, self.axis_ratio])) ** 2

    @property
    def _density_times_axes(self) -> float:
        """ρ₀ a₁a₂a₃."""
        return self.mass * math.gamma(self.index + 2.5) / (np.pi**1.5 * math.gamma(self.index + 1))
