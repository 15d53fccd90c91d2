"""Approximate populations with Gaussian velocities, which are the same in every trial potential.

The discs are the sampling density f_S of McMillan & Binney (2013), section 3.4. With the halo, they also make up the
outlier terms.
"""

from typing import NamedTuple

import numpy as np

from hpcgal.survey.data.observer import SunInPotential


class GaussianPopulation(NamedTuple):
    """At some positions: density, mean speed of rotation, and dispersions along R, the rotation and z."""

    density: np.ndarray
    rotation: np.ndarray | float
    dispersions: tuple[np.ndarray | float, ...]


# Density at the Sun, scale height, asymmetric drift, and dispersions.
DISCS = (
    (1.0, 0.27, 8, (33, 23, 20)),
    (0.17, 0.8, 35, (58, 45, 42)),
    (0.006, 1.8, 110, (105, 75, 70)),
)
SCALE_LENGTH, DISPERSION_LENGTH = 3.0, 9.0
HALO_DISPERSIONS = 150.0, 105.0, 95.0
BAD_DISPERSIONS = {300.0: 0.8, 3000.0: 0.2}  # and the share of each
BADLY_MEASURED = (
    "bad_parallax",
    "bad_velocity",
)  # stars of the discs with one measurement wrong, which may look ordinary
OUTLIERS = "halo", "outlier", *BADLY_MEASURED
OUTLIER_FRACTIONS = [f"{name}_fraction" for name in OUTLIERS]


class LocalPopulations:
    """Positions in the Galaxy, and the populations there."""

    def __init__(self, sun: SunInPotential, position: np.ndarray) -> None:
        x, y, self.z = position
        self.radius = np.sqrt(x * x + y * y) + 1e-12
        self._cos, self._sin, self._sun = x / self.radius, y / self.radius, sun
        inwards = sun.radius - self.radius
        self._dispersion_scale = np.exp(np.maximum(inwards / DISPERSION_LENGTH, -1))
        self._densities = [
            density * np.exp(inwards / SCALE_LENGTH - np.sqrt(self.z**2 + 0.1 * height**2) / height) + 1e-200
            for density, height, _, _ in DISCS
        ]
        self.disc_density = sum(self._densities[1:], self._densities[0])

    @property
    def halo_density(self) -> np.ndarray:
        return ((self._sun.radius**2 + 1) / (self.radius**2 + (self.z / 0.7) ** 2 + 1)) ** 1.5

    def discs(self) -> list[GaussianPopulation]:
        return [
            GaussianPopulation(density, self._rotation(lag), tuple(sigma * self._dispersion_scale for sigma in sigmas))
            for density, (_, _, lag, sigmas) in zip(self._densities, DISCS, strict=True)
        ]

    def blend(self) -> GaussianPopulation:
        """The discs as one."""
        shares = [density / self.disc_density for density in self._densities]
        lag, *sigmas = (
            sum(share * value for share, value in zip(shares, values, strict=True))
            for values in zip(*((lag, *sigmas) for _, _, lag, sigmas in DISCS), strict=True)
        )
        return GaussianPopulation(
            self.disc_density, self._rotation(lag), tuple(sigma * self._dispersion_scale for sigma in sigmas)
        )

    def outliers(self) -> list[list[GaussianPopulation]]:
        """The parts of each of OUTLIERS but the BADLY_MEASURED. Badly measured stars lie where the discs' stars do."""
        bad = [
            GaussianPopulation(share * self.disc_density, 0, (sigma,) * 3) for sigma, share in BAD_DISPERSIONS.items()
        ]
        return [[GaussianPopulation(self.halo_density, 0, HALO_DISPERSIONS)], bad]

    def cylindrical(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Components along R, the rotation and z. The disc turns clockwise."""
        return self._cos * vector[0] + self._sin * vector[1], self._sin * vector[0] - self._cos * vector[1], vector[2]

    def cartesian(self, outwards: np.ndarray, azimuthal: np.ndarray, upwards: np.ndarray) -> np.ndarray:
        return np.array(self.cylindrical(np.array([outwards, azimuthal, upwards])))  # a reflection is its own inverse

    def _rotation(self, lag: np.ndarray | float) -> np.ndarray:
        """The mean v_φ: the circular speed less the asymmetric drift (compare eq. 33)."""
        return self._sun.circular_speed / (1 + lag * self._dispersion_scale**2 / self._sun.circular_speed)


def along(population: GaussianPopulation, axis: tuple) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of the velocity along an axis, which is given by its cylindrical components."""
    radial, azimuthal, vertical = (sigma * part for sigma, part in zip(population.dispersions, axis, strict=True))
    return population.rotation * axis[1], radial**2 + azimuthal**2 + vertical**2
