"""Discs and spheroids, whose potentials are solved from their densities on first use."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hpcgal.errors import InputError
from hpcgal.potentials.base import Pair, over
from hpcgal.potentials.component import Component, not_negative, positive
from hpcgal.units import G

if TYPE_CHECKING:
    from hpcgal.potentials.multipole import Multipole

Triple = tuple[np.ndarray, np.ndarray, np.ndarray]

LMAX = 96
AXIS_RATIOS = (0.05, 5.0)  # that LMAX resolves


@dataclass(frozen=True)
class Spheroid(Component):
    """ρ = ρ₀ x^−γ (1 + x^α)^((γ − β)/α) exp(−(m / r_cut)²), with m² = R² + z²/q² and x = m / `scale_radius`."""

    scale_density: float = not_negative("Msun/kpc3")
    scale_radius: float = positive("kpc")
    inner_slope: float = not_negative("", 1.0)
    outer_slope: float = not_negative("", 3.0)
    sharpness: float = positive("", 1.0)
    axis_ratio: float = positive("", 1.0)
    cutoff_radius: float = positive("kpc", math.inf)

    def __post_init__(self) -> None:
        if isinstance(self.cutoff_radius, float) and self.cutoff_radius == math.inf:
            object.__setattr__(self, "cutoff_radius", math.inf)  # the default itself, which alone may be infinite
        super().__post_init__()
        if self.inner_slope >= 2:
            raise InputError("inner_slope: must be below 2, or the potential is infinite at the centre")
        if self.outer_slope <= 2 and self.cutoff_radius == math.inf:
            raise InputError("outer_slope: must be above 2 without a cutoff_radius, or the potential is infinite")
        if not AXIS_RATIOS[0] <= self.axis_ratio <= AXIS_RATIOS[1]:
            raise InputError(f"axis_ratio: must lie between {AXIS_RATIOS[0]} and {AXIS_RATIOS[1]}")

    def potential_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self._solution.potential(R, z)

    def gradient_at(self, R: np.ndarray, z: np.ndarray) -> Pair:
        return self._solution.gradient(R, z)

    def density_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        m = np.hypot(R, z / self.axis_ratio)
        x = m / self.scale_radius
        with np.errstate(invalid="ignore"):  # at a position that is NaN
            bend = np.logaddexp(0, self.sharpness * np.log(x)) * (self.inner_slope - self.outer_slope) / self.sharpness
        return self.scale_density * x**-self.inner_slope * np.exp(bend - (m / self.cutoff_radius) ** 2)

    @cached_property
    def _solution(self) -> Multipole:
        from hpcgal.potentials.multipole import Multipole

        # In a core, Φ is too flat further in for its slope to survive rounding.
        inner = 10 ** (-4 - 2 * self.inner_slope) * min(self.scale_radius, self.cutoff_radius)
        outer = 1e7 * self.scale_radius if self.cutoff_radius == math.inf else 1e3 * self.cutoff_radius
        return Multipole(self.density_at, inner, outer, 0 if self.axis_ratio == 1 else LMAX)


@dataclass(frozen=True)
class Disc(Component):
    """ρ = Σ₀ exp(−R/R_d − R_hole/R) h(z), where h is exp(−|z|/z_d) / 2z_d or sech²(z/2z_d) / 4z_d.

    The potential is 4πG Σ(r) H(z), with H″ = h, plus that of the density left over, which is not thin.
    """

    surface_density: float = not_negative("Msun/kpc2")
    scale_length: float = positive("kpc")
    scale_height: float = positive("kpc")
    hole_radius: float = not_negative("kpc", 0.0)
    profile: str = "exponential"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.profile not in ("exponential", "sech2"):
            raise InputError(f"profile: must be 'exponential' or 'sech2' (given: {self.profile!r})")

    def potential_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        return 4 * np.pi * G * self._radial(np.hypot(R, z))[0] * self._vertical(z)[0] + self._rest.potential(R, z)

    def gradient_at(self, R: np.ndarray, z: np.ndarray) -> Pair:
        r = np.hypot(R, z)
        (sigma, slope, _), (depth, pull, _) = self._radial(r), self._vertical(z)
        outward, upward = self._rest.gradient(R, z)
        radial = 4 * np.pi * G * over(slope * depth, r)
        return outward + radial * R, upward + radial * z + 4 * np.pi * G * sigma * pull

    def density_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self._radial(R)[0] * self._vertical(z)[2]

    def _radial(self, r: np.ndarray) -> Triple:
        """Σ and its first two derivatives."""
        r = np.maximum(r, 1e-30)
        hole = self.hole_radius / r
        sigma = self.surface_density * np.exp(-r / self.scale_length - hole)
        rate = hole / r - 1 / self.scale_length
        return sigma, sigma * rate, sigma * (rate**2 - 2 * hole / r**2)

    def _vertical(self, z: np.ndarray) -> Triple:
        """H and its first two derivatives, in forms that cannot overflow."""
        height = self.scale_height
        t = np.abs(z) / height
        fallen, fall = np.exp(-t), np.expm1(-t)
        if self.profile == "exponential":
            return height / 2 * (t + fall), -np.sign(z) * fall / 2, fallen / (2 * height)
        return (
            height * (t / 2 + np.log1p(fall / 2)),
            np.tanh(z / (2 * height)) / 2,
            fallen / (height * (1 + fallen) ** 2),
        )

    def _density_left(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        r = np.hypot(R, z)
        (sigma, slope, bend), (depth, pull, layer) = self._radial(r), self._vertical(z)
        return (self._radial(R)[0] - sigma) * layer - bend * depth - 2 * slope / r * (depth + z * pull)

    @cached_property
    def _rest(self) -> Multipole:
        from hpcgal.potentials.multipole import Multipole

        small, large = sorted((self.scale_length, self.scale_height))
        return Multipole(self._density_left, 1e-3 * small, 1e4 * large, LMAX)
