"""Potentials with closed forms."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcgal.potentials.base import Cartesian, Pair, Symmetry, Triple, over
from hpcgal.potentials.component import Component, not_negative, positive
from hpcgal.units import G


class Sphere(Component):
    """A subclass gives Φ, dΦ/dr and ρ as functions of r."""

    @abstractmethod
    def _potential(self, r: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _gradient(self, r: np.ndarray) -> np.ndarray:
        """dΦ/dr."""

    @abstractmethod
    def _density(self, r: np.ndarray) -> np.ndarray: ...

    def potential_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self._potential(np.hypot(R, z))

    def gradient_at(self, R: np.ndarray, z: np.ndarray) -> Pair:
        r = np.hypot(R, z)
        force_over_r = over(self._gradient(r), r)
        return force_over_r * R, force_over_r * z

    def density_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self._density(np.hypot(R, z))


@dataclass(frozen=True)
class Plummer(Sphere):
    """Φ = −GM / √(r² + b²). With b = 0 it is a point mass.

    Parameters
    ----------
    mass : float
        M, in M☉.
    scale_radius : float
        b, in kpc.

    Examples
    --------
    >>> print(Plummer(1e10, 3).circular_speed(4).round(1))
    74.2
    """

    mass: float = not_negative("Msun")
    scale_radius: float = not_negative("kpc")

    def _potential(self, r: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return -G * self.mass / np.hypot(r, self.scale_radius)

    def _gradient(self, r: np.ndarray) -> np.ndarray:
        return over(G * self.mass * r, np.hypot(r, self.scale_radius) ** 3)

    def _density(self, r: np.ndarray) -> np.ndarray:
        softened = np.hypot(r, self.scale_radius)
        return np.where(softened == 0, np.inf, over(3 * self.mass * self.scale_radius**2, 4 * np.pi * softened**5))


@dataclass(frozen=True)
class Hernquist(Sphere):
    """Φ = −GM / (r + a).

    Parameters
    ----------
    mass : float
        M, in M☉.
    scale_radius : float
        a, in kpc.

    Examples
    --------
    >>> print(Hernquist(1e10, 1).circular_speed(1).round(1))
    103.7
    """

    mass: float = not_negative("Msun")
    scale_radius: float = positive("kpc")

    def _potential(self, r: np.ndarray) -> np.ndarray:
        return -G * self.mass / (r + self.scale_radius)

    def _gradient(self, r: np.ndarray) -> np.ndarray:
        return G * self.mass / (r + self.scale_radius) ** 2

    def _density(self, r: np.ndarray) -> np.ndarray:
        return self.mass * self.scale_radius / (2 * np.pi * r * (r + self.scale_radius) ** 3)


@dataclass(frozen=True)
class Isochrone(Sphere):
    """Φ = −GM / (b + √(r² + b²)).

    Parameters
    ----------
    mass : float
        M, in M☉.
    scale_radius : float
        b, in kpc.

    Examples
    --------
    >>> print(Isochrone(1e10, 3).potential([4, 0, 0]).round(1))
    -5376.1
    """

    mass: float = not_negative("Msun")
    scale_radius: float = positive("kpc")

    def _potential(self, r: np.ndarray) -> np.ndarray:
        return -G * self.mass / (self.scale_radius + np.hypot(r, self.scale_radius))

    def _gradient(self, r: np.ndarray) -> np.ndarray:
        a = np.hypot(r, self.scale_radius)
        return G * self.mass * r / (a * (self.scale_radius + a) ** 2)

    def _density(self, r: np.ndarray) -> np.ndarray:
        a, b = np.hypot(r, self.scale_radius), self.scale_radius
        return self.mass * b * (2 * a + b) / (4 * np.pi * (a + b) ** 2 * a**3)


@dataclass(frozen=True)
class NFW(Sphere):
    """ρ = ρ₀ / (x (1 + x)²), with x = r / `scale_radius`.

    Parameters
    ----------
    scale_density : float
        ρ₀, in M☉/kpc³.
    scale_radius : float
        In kpc.

    Examples
    --------
    >>> print(NFW("0.01 Msun/pc3", 17).circular_speed(17).round(1))
    173.7
    """

    scale_density: float = not_negative("Msun/kpc3")
    scale_radius: float = positive("kpc")

    @property
    def _depth(self) -> float:
        return 4 * np.pi * G * self.scale_density * self.scale_radius**2

    def _potential(self, r: np.ndarray) -> np.ndarray:
        x = r / self.scale_radius
        return -self._depth * np.where(x == 0, 1, over(np.log1p(x), x))

    def _gradient(self, r: np.ndarray) -> np.ndarray:
        x = r / self.scale_radius
        # The closed form loses its digits at small x.
        series = 1 / 2 - x * (2 / 3 - x * (3 / 4 - x * 4 / 5))
        return self._depth / self.scale_radius * np.where(x < 1e-3, series, over(np.log1p(x) - x / (1 + x), x * x))

    def _density(self, r: np.ndarray) -> np.ndarray:
        x = r / self.scale_radius
        return self.scale_density / (x * (1 + x) ** 2)


@dataclass(frozen=True)
class MiyamotoNagai(Component):
    """Φ = −GM / √(R² + (a + √(z² + b²))²).

    Parameters
    ----------
    mass : float
        M, in M☉.
    scale_length, scale_height : float
        a and b, in kpc.

    Examples
    --------
    >>> print(MiyamotoNagai(1e11, 3, 0.3).circular_speed(8).round(1))
    206.1
    """

    mass: float = not_negative("Msun")
    scale_length: float = not_negative("kpc")
    scale_height: float = positive("kpc")

    def potential_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        return -G * self.mass / np.hypot(R, self.scale_length + np.hypot(z, self.scale_height))

    def gradient_at(self, R: np.ndarray, z: np.ndarray) -> Pair:
        height = np.hypot(z, self.scale_height)
        force_over_r = G * self.mass / np.hypot(R, self.scale_length + height) ** 3
        return force_over_r * R, force_over_r * z * (1 + self.scale_length / height)

    def density_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        a, height = self.scale_length, np.hypot(z, self.scale_height)
        shape = (a * R**2 + (a + 3 * height) * (a + height) ** 2) / (np.hypot(R, a + height) ** 5 * height**3)
        return self.mass * self.scale_height**2 / (4 * np.pi) * shape


@dataclass(frozen=True)
class Logarithmic(Component, Cartesian):
    """Φ = ½ v² ln((r_c² + x² + y²/p² + z²/q²) / kpc²). It binds every star.

    Parameters
    ----------
    speed : float
        v, in km/s.
    core_radius : float
        r_c, in kpc.
    axis_ratio, axis_ratio_y : float
        q and p, which are the potential's; the density is about three times as flattened.

    Examples
    --------
    >>> Logarithmic(220, 0.5, axis_ratio=0.8, axis_ratio_y=0.9).symmetry
    'triaxial'
    """

    speed: float = not_negative("km/s")
    core_radius: float = not_negative("kpc", 0.0)
    axis_ratio: float = positive("", 1.0)
    axis_ratio_y: float = positive("", 1.0)

    @cached_property
    def symmetry(self) -> Symmetry:
        return "axisymmetric" if self.axis_ratio_y == 1 else "triaxial"

    def _size2(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self.core_radius**2 + x**2 + (y / self.axis_ratio_y) ** 2 + (z / self.axis_ratio) ** 2

    def potential_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return self.speed**2 / 2 * np.log(self._size2(x, y, z))

    def gradient_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> Triple:
        force_over_r = over(self.speed**2, self._size2(x, y, z))
        return force_over_r * x, force_over_r * y / self.axis_ratio_y**2, force_over_r * z / self.axis_ratio**2

    def density_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        p2, q2, size2 = self.axis_ratio_y**2, self.axis_ratio**2, self._size2(x, y, z)
        shape = over((1 + 1 / p2 + 1 / q2) * size2 - 2 * (x**2 + (y / p2) ** 2 + (z / q2) ** 2), size2**2)
        return np.where(size2 == 0, np.inf, self.speed**2 / (4 * np.pi * G) * shape)


@dataclass(frozen=True)
class KuzminKutuzov(Component):
    """Φ = −GM / √(R² + z² + a² + c² + 2√(a²c² + c²R² + a²z²)): a Stäckel potential, with foci at z² = a² − c².

    Parameters
    ----------
    mass : float
        M, in M☉.
    scale_length, scale_height : float
        a and c, in kpc.

    Examples
    --------
    >>> print(KuzminKutuzov(1e11, 4, 1).potential([0, 0, 0]).round())
    -86018.0
    """

    mass: float = not_negative("Msun")
    scale_length: float = positive("kpc")
    scale_height: float = positive("kpc")

    def _terms(self, R: np.ndarray, z: np.ndarray) -> tuple[float, float, np.ndarray, np.ndarray]:
        a2, c2 = self.scale_length**2, self.scale_height**2
        root = np.sqrt(a2 * c2 + c2 * R**2 + a2 * z**2)
        return a2, c2, root, np.sqrt(R**2 + z**2 + a2 + c2 + 2 * root)

    def potential_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        return -G * self.mass / self._terms(R, z)[3]

    def gradient_at(self, R: np.ndarray, z: np.ndarray) -> Pair:
        a2, c2, root, distance = self._terms(R, z)
        force_over_r = G * self.mass / distance**3
        return force_over_r * R * (1 + c2 / root), force_over_r * z * (1 + a2 / root)

    def density_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        a2, c2, root, distance = self._terms(R, z)
        shape = (a2 + c2) * R**2 + 2 * a2 * z**2 + 2 * a2 * c2 + a2**2 + 3 * a2 * root
        return self.mass * c2 / (4 * np.pi) * shape / (root * distance) ** 3
