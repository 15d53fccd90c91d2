"""What every axisymmetric potential offers, and sums of potentials."""

from __future__ import annotations

import difflib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from hpcgal.errors import InputError
from hpcgal.quantities import like, plain, rows_of

Pair = tuple[np.ndarray, np.ndarray]

STEP = 2e-5  # of the radius, for the differences that give frequencies
CIRCULAR_RADII = np.geomspace(1e-6, 1e7, 1200)


class Frequencies(NamedTuple):
    """Of a nearly circular orbit, in km/s/kpc."""

    kappa: Any
    nu: Any
    omega: Any


class Potential(ABC):
    """Symmetric about the plane z = 0. An axisymmetric subclass gives the three methods of (R, z)."""

    azimuthal_order: int = 0  # the highest harmonic m in azimuth that matters; 0 if axisymmetric
    # "triaxial": even in each of x, y and z. "bisymmetric": even in z, and alike after half a turn. Or "none".
    symmetry: str = "axisymmetric"
    pattern_speed: float = 0.0  # km/s/kpc, positive with the disc's rotation, which is clockwise
    bar_angle: float | None = None  # degrees from the Sun's direction to the model's x axis, if known

    @abstractmethod
    def potential_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Φ, for float arrays of one shape."""

    @abstractmethod
    def gradient_at(self, R: np.ndarray, z: np.ndarray) -> Pair:
        """∂Φ/∂R and ∂Φ/∂z."""

    @abstractmethod
    def density_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray: ...

    def potential_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Φ in the model's own axes, for float arrays of one shape."""
        return self.potential_at(np.asarray(np.hypot(x, y)), z)

    def gradient_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """∂Φ/∂x, ∂Φ/∂y and ∂Φ/∂z."""
        R = np.asarray(np.hypot(x, y))
        outward, upward = self.gradient_at(R, z)
        return over(outward, R) * x, over(outward, R) * y, upward

    @cached_property
    def evaluator(self) -> Any:
        """What answers `potential` and `acceleration`."""
        from hpcgal.potentials.evaluator import Evaluator

        return Evaluator(self)

    @property
    def parameters(self) -> dict[str, Any]:
        """The values that `changed` can replace."""
        return {}

    def changed(self, **changes: Any) -> Self:
        """A copy with some parameters replaced."""
        refuse_unknown(changes, self.parameters)
        return self

    def potential(self, x: Any) -> Any:
        """In (km/s)², at positions of shape (n, 3)."""
        return like(x, self.evaluator.potential(rows_of(3, x, "kpc", "x")), "km2/s2")

    def acceleration(self, x: Any) -> Any:
        """In (km/s)²/kpc, with the shape of `x`."""
        return like(x, self.evaluator.acceleration(rows_of(3, x, "kpc", "x")), "km2/(s2 kpc)")

    def density(self, x: Any) -> Any:
        """In M☉/kpc³; infinite at the centre of a cusp."""
        with np.errstate(divide="ignore"):
            return like(x, self.density_at(*_meridional(rows_of(3, x, "kpc", "x")))[()], "Msun/kpc3")

    def circular_speed(self, R: Any) -> Any:
        """In km/s; NaN where the force points outwards."""
        return like(R, _root(self._speed2(_radii(R))), "km/s")

    def epicycle_frequencies(self, R: Any) -> Frequencies:
        """κ, ν and Ω at radii above zero; NaN where a circular orbit is unstable."""
        radii = _radii(R)
        speed2, height = self._speed2(radii), STEP * radii
        slope = (self._speed2(radii + height) - self._speed2(radii - height)) / (2 * STEP)
        # Two heights cancel the error from the kink that an exponential disc has at z = 0.
        low, high = (self.gradient_at(radii, z)[1] for z in (height, 2 * height))
        with np.errstate(divide="ignore", invalid="ignore"):
            squares = (slope + 2 * speed2) / radii**2, (2 * low - high / 2) / height, speed2 / radii**2
        return Frequencies(*(like(R, _root(square), "km/(s kpc)") for square in squares))

    def guiding_radius(self, L_z: Any) -> Any:
        """R_c: the radius of the circular orbit with angular momentum |L_z|, in kpc."""
        spline = self._log_guiding_radius
        momentum = np.abs(plain(L_z, "kpc km/s", "L_z"))
        log = np.log(np.where(momentum == 0, 1, momentum))
        inside = np.clip(log, spline.x[0], spline.x[-1])
        radius = np.exp(spline(inside) + spline(inside, 1) * (log - inside))
        return like(L_z, np.where(momentum == 0, 0, radius)[()], "kpc")

    def __add__(self, other: Potential) -> Composite:
        if not isinstance(other, Potential):
            return NotImplemented
        parts: dict[str, Potential] = {}
        for term in (self, other):
            for name, part in (term.parts if isinstance(term, Composite) else {type(term).__name__: term}).items():
                names = (f"{name.lower()}{count if count > 1 else ''}" for count in range(1, len(parts) + 2))
                parts[next(name for name in names if name not in parts)] = part
        return Composite(**parts)

    def _speed2(self, R: np.ndarray) -> np.ndarray:
        return R * self.gradient_at(R, np.zeros_like(R))[0]

    @cached_property
    def _log_guiding_radius(self) -> Any:
        from scipy.interpolate import CubicSpline

        momentum2 = CIRCULAR_RADII**2 * self._speed2(CIRCULAR_RADII)
        # Where L falls outwards, circular orbits are unstable; the outermost stable one is taken.
        least_beyond = np.minimum.accumulate(np.append(momentum2, np.inf)[::-1])[-2::-1]
        stable = (momentum2 > 0) & (momentum2 < least_beyond)
        return CubicSpline(np.log(momentum2[stable]) / 2, np.log(CIRCULAR_RADII[stable]))


class Composite(Potential):
    """A sum of named parts. Parameter `mass` of the part `bulge` is called `bulge_mass`."""

    def __init__(self, **parts: Potential) -> None:
        if not parts:
            raise InputError("a Composite needs at least one part")
        for name, part in parts.items():
            if not isinstance(part, Potential):
                raise InputError(f"{name}: must be a Potential; `Wrapped` makes one from a function")
        self.parts = parts

    def __repr__(self) -> str:
        return f"Composite({', '.join(f'{name}={part!r}' for name, part in self.parts.items())})"

    def potential_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.sum([part.potential_at(R, z) for part in self.parts.values()], axis=0)

    def gradient_at(self, R: np.ndarray, z: np.ndarray) -> Pair:
        outward, upward = np.sum([part.gradient_at(R, z) for part in self.parts.values()], axis=0)
        return outward, upward

    def density_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.sum([part.density_at(R, z) for part in self.parts.values()], axis=0)

    @property
    def parameters(self) -> dict[str, Any]:
        return {f"{name}_{key}": value for name, part in self.parts.items() for key, value in part.parameters.items()}

    def changed(self, **changes: Any) -> Self:
        refuse_unknown(changes, self.parameters)
        parts = dict(self.parts)
        for name, part in self.parts.items():
            if own := {key: changes[f"{name}_{key}"] for key in part.parameters if f"{name}_{key}" in changes}:
                try:
                    parts[name] = part.changed(**own)
                except InputError as error:
                    raise InputError(f"{name}_{error}") from None
        return type(self)(**parts)


def refuse_unknown(names: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for name in names:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean '{nearest[0]}'?" if nearest else f"it has {', '.join(known) or 'none'}"
            raise InputError(f"{name}: is not a parameter of this potential; {hint}")


def over(above: Any, below: np.ndarray) -> np.ndarray:
    """A ratio that is zero where `below` is, as symmetry makes a force at the centre or on the axis."""
    return above / np.where(below == 0, np.inf, below)


def _meridional(points: np.ndarray) -> Pair:
    return np.asarray(np.hypot(points[..., 0], points[..., 1])), points[..., 2]


def _radii(R: Any) -> np.ndarray:
    radii = plain(R, "kpc", "R")
    if (radii < 0).any():
        raise InputError("R: must not be negative")
    return radii


def _root(square: np.ndarray) -> np.ndarray:
    return np.sqrt(np.where(square < 0, np.nan, square))
