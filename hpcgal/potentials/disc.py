"""A double-exponential or isothermal disc, whose potential is solved from its density on first use."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcgal.errors import InputError
from hpcgal.potentials.base import Pair, Potential, Triple
from hpcgal.potentials.component import Component, not_negative, positive
from hpcgal.runtime.elementwise import over
from hpcgal.units import G

LMAX = 96


@dataclass(frozen=True)
class Disc(Component):
    """ρ = Σ₀ exp(−R/R_d − R_hole/R) h(z), where h is exp(−|z|/z_d) / 2z_d or sech²(z/2z_d) / 4z_d.

    The potential is 4πG Σ(r) H(z), with H″ = h, plus that of the density left over, which is not thin.

    Parameters
    ----------
    surface_density : float
        Σ₀, in M☉/kpc².
    scale_length, scale_height, hole_radius : float
        R_d, z_d and R_hole, in kpc.
    profile : {"exponential", "sech2"}
        The form of h.

    Examples
    --------
    >>> print(Disc("800 Msun/pc2", 2.6, 0.3).circular_speed(8).round())
    138.0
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
        return 4 * np.pi * G * self._radial(np.hypot(R, z))[0] * self._vertical(z)[0] + self.residual.potential_at(R, z)

    def gradient_at(self, R: np.ndarray, z: np.ndarray) -> Pair:
        r = np.hypot(R, z)
        (sigma, d_sigma, _), (H, d_H, _) = self._radial(r), self._vertical(z)
        outward, upward = self.residual.gradient_at(R, z)
        radial = 4 * np.pi * G * over(d_sigma * H, r)
        return outward + radial * R, upward + radial * z + 4 * np.pi * G * sigma * d_H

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

    def _residual_density(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        r = np.hypot(R, z)
        (sigma, d_sigma, d2_sigma), (H, d_H, h) = self._radial(r), self._vertical(z)
        return (self._radial(R)[0] - sigma) * h - d2_sigma * H - 2 * d_sigma / r * (H + z * d_H)

    @cached_property
    def residual(self) -> Potential:
        """What is left of the disc when the potential 4πG Σ(r) H(z) is taken out."""
        from hpcgal.potentials.multipole import Multipole

        small, large = sorted((self.scale_length, self.scale_height))
        return Multipole(self._residual_density, 1e-3 * small, 1e4 * large, LMAX)
