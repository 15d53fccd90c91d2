"""Densities that are constant on similar ellipsoids, m² = x² + y²/p² + z²/q²: bulges, haloes and nuclei."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.potentials.base import Symmetry
from hpcgal.potentials.component import not_negative, positive
from hpcgal.potentials.disc import LMAX
from hpcgal.potentials.solved import Solved

AXIS_RATIOS = (0.05, 5.0)  # that LMAX resolves
AXIS_RATIOS_Y = (0.1, 5.0)


class Stratified(Solved):
    """A subclass has an `axis_ratio` q and an `axis_ratio_y` p, and gives its density as a function of m."""

    axis_ratio: float
    axis_ratio_y: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_within(*AXIS_RATIOS, "axis_ratio")
        self._require_within(*AXIS_RATIOS_Y, "axis_ratio_y")

    @cached_property
    def symmetry(self) -> Symmetry:
        return "axisymmetric" if self.axis_ratio_y == 1 else "triaxial"

    @abstractmethod
    def _law(self, m: np.ndarray) -> np.ndarray: ...

    def _profile(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self._law(np.sqrt(x * x + (y / self.axis_ratio_y) ** 2 + (z / self.axis_ratio) ** 2))


@dataclass(frozen=True)
class Spheroid(Stratified):
    """ρ = ρ₀ s^−γ (1 + s^α)^((γ − β)/α) exp(−(m / r_cut)²), with s = m / a and m² = x² + y²/p² + z²/q².

    Parameters
    ----------
    scale_density : float
        ρ₀, in M☉/kpc³.
    scale_radius : float
        a, in kpc.
    inner_slope, outer_slope, sharpness : float
        γ, below 2; β, above 2 unless there is a cutoff; and α.
    axis_ratio : float
        q, from 0.05 to 5.
    cutoff_radius : float
        r_cut, in kpc.
    axis_ratio_y : float
        p, from 0.1 to 5.

    Examples
    --------
    >>> halo = Spheroid(1e7, 17, axis_ratio=0.7, axis_ratio_y=0.85)
    >>> print(halo.symmetry, halo.circular_speed(8).round())
    triaxial 128.0
    """

    scale_density: float = not_negative("Msun/kpc3")
    scale_radius: float = positive("kpc")
    inner_slope: float = not_negative("", 1.0)
    outer_slope: float = not_negative("", 3.0)
    sharpness: float = positive("", 1.0)
    axis_ratio: float = positive("", 1.0)
    cutoff_radius: float = positive("kpc", math.inf)
    axis_ratio_y: float = positive("", 1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.inner_slope >= 2:
            raise InputError("inner_slope: must be below 2, or the potential is infinite at the centre")
        if self.outer_slope <= 2 and self.cutoff_radius == math.inf:
            raise InputError("outer_slope: must be above 2 without a cutoff_radius, or the potential is infinite")

    def _law(self, m: np.ndarray) -> np.ndarray:
        s = m / self.scale_radius
        bend = np.logaddexp(0, self.sharpness * np.log(s)) * (self.inner_slope - self.outer_slope) / self.sharpness
        return s**-self.inner_slope * np.exp(bend - (m / self.cutoff_radius) ** 2)

    @cached_property
    def _solution(self) -> Any:
        from hpcgal.potentials.multipole import Multipole

        if self.symmetry != "axisymmetric":
            return super()._solution
        # In a core, Φ is too flat further in for its slope to survive rounding.
        inner = 10 ** (-4 - 2 * self.inner_slope) * min(self.scale_radius, self.cutoff_radius)
        outer = 1e7 * self.scale_radius if self.cutoff_radius == math.inf else 1e3 * self.cutoff_radius
        return Multipole(self._meridional_profile, inner, outer, 0 if self.axis_ratio == 1 else LMAX)

    def _meridional_profile(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self._quiet_profile(R, np.zeros(()), z)


@dataclass(frozen=True)
class Einasto(Stratified):
    """ρ = ρ₋₂ exp(−(2/α) ((m / r₋₂)^α − 1)), with m² = x² + y²/p² + z²/q².

    Parameters
    ----------
    scale_density : float
        ρ₋₂, in M☉/kpc³: the density where its logarithmic slope is −2.
    scale_radius : float
        r₋₂, in kpc.
    alpha : float
        α, the inverse of Einasto's index n, from 0.05 to 4.
    axis_ratio, axis_ratio_y : float
        q and p.

    Examples
    --------
    >>> print(Einasto(2.2e6, 16.4, 0.17).density([16.4, 0, 0]))
    2200000.0
    """

    scale_density: float = not_negative("Msun/kpc3")
    scale_radius: float = positive("kpc")
    alpha: float = positive("", 0.17)
    axis_ratio: float = positive("", 1.0)
    axis_ratio_y: float = positive("", 1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_within(0.05, 4, "alpha")

    def _law(self, m: np.ndarray) -> np.ndarray:
        return np.exp(-2 / self.alpha * ((m / self.scale_radius) ** self.alpha - 1))


@dataclass(frozen=True)
class NuclearDisc(Stratified):
    """ρ ∝ 1.311 exp(−(m / 0.2057 a)^0.72) + exp(−(m / a)^0.79), with m² = x² + y²/p² + z²/q².

    This is the Milky Way's nuclear stellar disc of Sormani et al. (2020), as Hunter et al. (2024) use it.

    Parameters
    ----------
    mass : float
        In M☉.
    scale_radius : float
        a, in kpc. Half of the mass lies within about 4a.
    axis_ratio, axis_ratio_y : float
        q and p.

    Examples
    --------
    >>> print(NuclearDisc(7e8).circular_speed("100 pc").round())
    131.0
    """

    mass: float = not_negative("Msun")
    scale_radius: float = positive("kpc", 0.0246)
    axis_ratio: float = positive("", 0.37)
    axis_ratio_y: float = positive("", 1.0)

    def _law(self, m: np.ndarray) -> np.ndarray:
        s = m / self.scale_radius
        return 1.311 * np.exp(-((s * 24.6 / 5.06) ** 0.72)) + np.exp(-(s**0.79))
