"""Potentials with closed forms."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from hpcgal.potentials import formulas
from hpcgal.potentials.base import Cartesian, Pair, Symmetry, Triple
from hpcgal.potentials.component import Component, not_negative, positive
from hpcgal.runtime.elementwise import over
from hpcgal.units import G


class ClosedForm(Component):
    """A subclass names its function in `formulas`, and gives that function's constants."""

    formula: ClassVar[Callable[..., formulas.Terms]]

    @property
    @abstractmethod
    def constants(self) -> formulas.Constants: ...

    def potential_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self._terms(x, y, z)[0]

    def gradient_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> Triple:
        _, per_x, per_y, per_z = self._terms(x, y, z)
        return per_x * x, per_y * y, per_z * z

    def potential_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        self.require_axisymmetry()
        return self._terms(R, 0.0, z)[0]

    def gradient_at(self, R: np.ndarray, z: np.ndarray) -> Pair:
        self.require_axisymmetry()
        _, per_R, _, per_z = self._terms(R, 0.0, z)
        return per_R * R, per_z * z

    def _terms(self, x: np.ndarray, y: np.ndarray | float, z: np.ndarray) -> formulas.Terms:
        with np.errstate(divide="ignore", invalid="ignore"):  # at the very centre
            return type(self).formula(x * x, y * y, z * z, self.constants)


class Sphere(ClosedForm):
    @abstractmethod
    def _density(self, r: np.ndarray) -> np.ndarray: ...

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

    formula = formulas.plummer

    @property
    def constants(self) -> formulas.Constants:
        return G * self.mass, self.scale_radius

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

    formula = formulas.hernquist

    @property
    def constants(self) -> formulas.Constants:
        return G * self.mass, self.scale_radius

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

    formula = formulas.isochrone

    @property
    def constants(self) -> formulas.Constants:
        return G * self.mass, self.scale_radius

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

    formula = formulas.nfw

    @property
    def constants(self) -> formulas.Constants:
        return 4 * np.pi * G * self.scale_density * self.scale_radius**2, self.scale_radius

    def _density(self, r: np.ndarray) -> np.ndarray:
        x = r / self.scale_radius
        return self.scale_density / (x * (1 + x) ** 2)


@dataclass(frozen=True)
class MiyamotoNagai(ClosedForm):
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

    formula = formulas.miyamoto_nagai

    @property
    def constants(self) -> formulas.Constants:
        return G * self.mass, self.scale_length, self.scale_height

    def density_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        a, height = self.scale_length, np.hypot(z, self.scale_height)
        shape = (a * R**2 + (a + 3 * height) * (a + height) ** 2) / (np.hypot(R, a + height) ** 5 * height**3)
        return self.mass * self.scale_height**2 / (4 * np.pi) * shape


@dataclass(frozen=True)
class Logarithmic(ClosedForm, Cartesian):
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

    formula = formulas.logarithmic

    @property
    def constants(self) -> formulas.Constants:
        return self.speed**2, self.core_radius**2, self.axis_ratio_y**-2, self.axis_ratio**-2

    @cached_property
    def symmetry(self) -> Symmetry:
        return "axisymmetric" if self.axis_ratio_y == 1 else "triaxial"

    def density_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        p2, q2 = self.axis_ratio_y**2, self.axis_ratio**2
        size2 = self.core_radius**2 + x**2 + y**2 / p2 + z**2 / q2
        shape = over((1 + 1 / p2 + 1 / q2) * size2 - 2 * (x**2 + (y / p2) ** 2 + (z / q2) ** 2), size2**2)
        return np.where(size2 == 0, np.inf, self.speed**2 / (4 * np.pi * G) * shape)


@dataclass(frozen=True)
class KuzminKutuzov(ClosedForm):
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

    formula = formulas.kuzmin_kutuzov

    @property
    def constants(self) -> formulas.Constants:
        return G * self.mass, self.scale_length**2, self.scale_height**2

    def density_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        a2, c2 = self.scale_length**2, self.scale_height**2
        root = np.sqrt(a2 * c2 + c2 * R**2 + a2 * z**2)
        distance = np.sqrt(R**2 + z**2 + a2 + c2 + 2 * root)
        shape = (a2 + c2) * R**2 + 2 * a2 * z**2 + 2 * a2 * c2 + a2**2 + 3 * a2 * root
        return self.mass * c2 / (4 * np.pi) * shape / (root * distance) ** 3
