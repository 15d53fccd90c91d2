"""Rough populations with Gaussian velocities, which are the same in every trial potential.

The discs guide the sample points (the paper's f_S). With the halo, they also make up the outlier terms.
"""

from typing import NamedTuple

import numpy as np

from hpcgal.survey.sky import Observer


class Population(NamedTuple):
    """At some positions: density, mean speed of rotation, and dispersions along R, the rotation and z."""

    density: np.ndarray
    rotation: np.ndarray | float
    dispersions: tuple


# Density at the Sun, scale height, lag behind the circular speed, and dispersions.
DISCS = (
    (1.0, 0.27, 8, (33, 23, 20)),
    (0.17, 0.8, 35, (58, 45, 42)),
    (0.006, 1.8, 110, (105, 75, 70)),
)
SCALE_LENGTH, DISPERSION_LENGTH = 3.0, 9.0
HALO_DISPERSIONS = 150.0, 105.0, 95.0
BAD_DISPERSIONS = {300.0: 0.8, 3000.0: 0.2}  # and the share of each
SPOILT = "bad_parallax", "bad_velocity"  # stars of the discs with one measurement wrong, which may look ordinary
OUTLIERS = "halo", "outlier", *SPOILT
SHARES = [f"{name}_fraction" for name in OUTLIERS]


class Place:
    """Positions in the Galaxy, and the populations there."""

    def __init__(self, sun: Observer, position: np.ndarray) -> None:
        x, y, self.z = position
        self.radius = np.sqrt(x * x + y * y) + 1e-12
        self._cos, self._sin, self._sun = x / self.radius, y / self.radius, sun
        inwards = sun.radius - self.radius
        self._heat = np.exp(np.maximum(inwards / DISPERSION_LENGTH, -1))
        self._densities = [
            density * np.exp(inwards / SCALE_LENGTH - np.sqrt(self.z**2 + 0.1 * height**2) / height) + 1e-200
            for density, height, _, _ in DISCS
        ]
        self.disc_density = sum(self._densities[1:], self._densities[0])

    @property
    def halo_density(self) -> np.ndarray:
        return ((self._sun.radius**2 + 1) / (self.radius**2 + (self.z / 0.7) ** 2 + 1)) ** 1.5

    def discs(self) -> list[Population]:
        return [
            Population(density, self._rotation(lag), tuple(sigma * self._heat for sigma in sigmas))
            for density, (_, _, lag, sigmas) in zip(self._densities, DISCS, strict=True)
        ]

    def blend(self) -> Population:
        """The discs as one."""
        shares = [density / self.disc_density for density in self._densities]
        lag, *sigmas = (
            sum(share * value for share, value in zip(shares, values, strict=True))
            for values in zip(*((lag, *sigmas) for _, _, lag, sigmas in DISCS), strict=True)
        )
        return Population(self.disc_density, self._rotation(lag), tuple(sigma * self._heat for sigma in sigmas))

    def outliers(self) -> list[list[Population]]:
        """The parts of each of OUTLIERS but the SPOILT. Badly measured stars lie where the discs' stars do."""
        bad = [Population(share * self.disc_density, 0, (sigma,) * 3) for sigma, share in BAD_DISPERSIONS.items()]
        return [[Population(self.halo_density, 0, HALO_DISPERSIONS)], bad]

    def cylindrical(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Components along R, the rotation and z. The disc turns clockwise."""
        return self._cos * vector[0] + self._sin * vector[1], self._sin * vector[0] - self._cos * vector[1], vector[2]

    def cartesian(self, outwards: np.ndarray, onwards: np.ndarray, upwards: np.ndarray) -> np.ndarray:
        return np.array(self.cylindrical(np.array([outwards, onwards, upwards])))  # a reflection is its own inverse

    def _rotation(self, lag: np.ndarray | float) -> np.ndarray:
        return self._sun.speed / (1 + lag * self._heat**2 / self._sun.speed)


def along(population: Population, axis: tuple) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of the velocity along an axis, which is given by its cylindrical components."""
    radial, onward, vertical = (sigma * part for sigma, part in zip(population.dispersions, axis, strict=True))
    return population.rotation * axis[1], radial**2 + onward**2 + vertical**2
