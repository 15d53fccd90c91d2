"""Ferrers' ellipsoid, the bar of many studies of orbits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcgal.potentials.base import Cartesian, Symmetry, Triple, over
from hpcgal.potentials.component import Component, not_negative, positive
from hpcgal.units import G

NODES = 16
NEWTON_STEPS = 8


@dataclass(frozen=True)
class Ferrers(Component, Cartesian):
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

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_within(0.02, 1, "axis_ratio_y", "axis_ratio")
        self._require_within(0, 8, "index")

    @cached_property
    def symmetry(self) -> Symmetry:
        return "axisymmetric" if self.axis_ratio_y == 1 else "triaxial"

    def potential_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        total = sum(weight * depth ** (self.index + 1) for weight, depth, _ in self._shells(x, y, z))
        return np.asarray(-np.pi * G * self._density_times_axes / (self.index + 1) * total)

    def gradient_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> Triple:
        total = sum(weight * depth**self.index * inverse for weight, depth, inverse in self._shells(x, y, z))
        along_x, along_y, along_z = 2 * np.pi * G * self._density_times_axes * total * np.array([x, y, z])
        return along_x, along_y, along_z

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

    def _shells(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> Iterator[Triple]:
        """At each node of the integral: its weight du/Δ, 1 − m²(u), and the three 1/(aᵢ² + u)."""
        squares = np.array([x, y, z]) ** 2
        axes2 = self._axes2.reshape(3, *[1] * np.ndim(x))
        # 1/m²(u) is concave and nearly straight, so Newton's method climbs to λ in a few steps.
        start = np.maximum(squares.sum(axis=0) - axes2.max(), 0)
        for _ in range(NEWTON_STEPS):
            inverse = 1 / (axes2 + start)
            m2 = (squares * inverse).sum(axis=0)
            start = start + over(m2 * np.maximum(m2 - 1, 0), (squares * inverse**2).sum(axis=0))
        # With u + c² = (λ + c²) sinh²T / sinh²t, for the shortest axis c, the integrand is smooth over 0 < t < T.
        least = axes2.min() + start
        span = np.arcsinh(np.sqrt(axes2.max() + start) / np.sqrt(least))
        reach = least * np.sinh(span) ** 2
        nodes, weights = np.polynomial.legendre.leggauss(NODES)
        for node, weight in zip((nodes + 1) / 2, weights, strict=True):
            sinh2 = np.sinh(node * span) ** 2
            shifted = reach / sinh2
            inverse = 1 / (axes2 - axes2.min() + shifted)
            measure = weight * span * shifted * np.sqrt((1 + 1 / sinh2) * inverse.prod(axis=0))
            yield measure, np.maximum(1 - (squares * inverse).sum(axis=0), 0), inverse
