"""What every potential offers, and sums of potentials."""

from __future__ import annotations

import copy
import difflib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from types import MappingProxyType, SimpleNamespace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from hpcgal.errors import InputError
from hpcgal.quantities import has_unit, like, plain, rows_of
from hpcgal.runtime.elementwise import over

Pair = tuple[np.ndarray, np.ndarray]
Triple = tuple[np.ndarray, np.ndarray, np.ndarray]

# Each implies the next. "axisymmetric" and "bisymmetric" (alike after half a turn about z) include the mirror in z = 0.
# "triaxial" is even in each of x, y and z.
Symmetry = Literal["axisymmetric", "triaxial", "bisymmetric", "none"]
SYMMETRIES: tuple[Symmetry, ...] = ("axisymmetric", "triaxial", "bisymmetric", "none")

TURNING = {"pattern_speed": "km/(s kpc)", "bar_angle": "deg"}
STEP = 2e-5  # of the radius, for the differences that give frequencies
CIRCULAR_RADII = np.geomspace(1e-6, 1e7, 1200)


class Frequencies(NamedTuple):
    """The radial, vertical and azimuthal frequencies of a nearly circular orbit, in km/s/kpc."""

    kappa: Any
    nu: Any
    omega: Any


class Potential(ABC):
    """A galaxy's gravity, in the model's own axes: the disc lies in z = 0, and a bar along x.

    An axisymmetric subclass gives `potential_at`, `gradient_at` and `density_at`, of (R, z). Any other subclasses
    `Cartesian`.

    Attributes
    ----------
    symmetry : str
        "axisymmetric", "triaxial" (even in x, y and z), "bisymmetric" (even in z, and alike after half a turn) or
        "none".
    azimuthal_order : int
        The highest harmonic m in azimuth that matters. It is 0 only for an axisymmetric model.
    pattern_speed : float
        In km/s/kpc, positive with the disc, which turns clockwise: L_z < 0.
    bar_angle : float or None
        Degrees from the line between Sun and centre to the model's x axis, positive if the near end is at l > 0.
    """

    pattern_speed: float = 0.0
    bar_angle: float | None = None

    def __init_subclass__(cls) -> None:
        """A class that replaces a method of (R, z), or of (x, y, z), changes its twin too."""
        super().__init_subclass__()
        for name in ("potential", "gradient", "density"):
            pair = f"{name}_at", f"{name}_xyz"
            owner = next(kind for kind in cls.__mro__ if vars(kind).keys() & pair)
            for given, twin in (pair, pair[::-1]):
                if twin not in vars(owner) and not hasattr(getattr(cls, twin), "__isabstractmethod__"):
                    generic = getattr(Potential if twin.endswith("xyz") else Cartesian, twin)
                    setattr(cls, twin, _derived(generic, given, vars(owner)[given]))

    @cached_property
    def symmetry(self) -> Symmetry:
        return "axisymmetric"

    @cached_property
    def azimuthal_order(self) -> int:
        if self.symmetry == "axisymmetric":
            return 0
        from hpcgal.potentials.shape import azimuthal_order_of

        return azimuthal_order_of(self)

    @abstractmethod
    def potential_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Φ, for float arrays of one shape. A model that is not axisymmetric raises an InputError."""

    @abstractmethod
    def gradient_at(self, R: np.ndarray, z: np.ndarray) -> Pair:
        """∂Φ/∂R and ∂Φ/∂z."""

    @abstractmethod
    def density_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        """ρ."""

    def potential_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Φ in the model's own axes, for float arrays of one shape."""
        return self.potential_at(np.asarray(np.hypot(x, y)), z)

    def gradient_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> Triple:
        """∂Φ/∂x, ∂Φ/∂y and ∂Φ/∂z."""
        R = np.asarray(np.hypot(x, y))
        outward, upward = self.gradient_at(R, z)
        return over(outward, R) * x, over(outward, R) * y, upward

    def density_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        """ρ."""
        return self.density_at(np.asarray(np.hypot(x, y)), z)

    @cached_property
    def evaluator(self) -> Any:
        """What answers `potential` and `acceleration`."""
        from hpcgal.potentials.evaluator import Evaluator

        return Evaluator(self)

    def potential(self, x: Any, *, sun: Any = None) -> Any:
        """The potential Φ.

        Parameters
        ----------
        x : array of shape (n, 3) or (3,), table or SkyCoord
            Arrays, and columns named x, y and z, are in kpc along the model's own axes. Stars on the sky are placed
            by the model's `bar_angle`.
        sun : Sun or dict, optional
            Where stars on the sky are seen from.

        Returns
        -------
        array of shape (n,)
            In (km/s)²; a quantity if `x` is one.

        Examples
        --------
        >>> from hpcgal.potentials import Plummer
        >>> print(Plummer(1e10, 3).potential([4, 0, 0]).round(1))
        -8601.8
        """
        if _is_bare(x):
            return self.evaluator.potential(rows_of(3, x, "kpc", "x"))
        return like(x, self.evaluator.potential(self._in_own_axes(x, sun)[0]), "km2/s2")

    def acceleration(self, x: Any, *, sun: Any = None) -> Any:
        """The force per unit mass, −∇Φ.

        Parameters
        ----------
        x, sun
            As for `potential`.

        Returns
        -------
        array of shape (n, 3)
            In (km/s)²/kpc, along the model's own axes; for stars on the sky, along the Galactic axes.

        Examples
        --------
        >>> from hpcgal.potentials import Plummer
        >>> print(Plummer(1e10, 3).acceleration([4, 0, 0])[0].round(1))
        -1376.3
        """
        if _is_bare(x):
            return self.evaluator.acceleration(rows_of(3, x, "kpc", "x"))
        points, angle = self._in_own_axes(x, sun)
        return like(x, turned(self.evaluator.acceleration(points), -angle), "km2/(s2 kpc)")

    def density(self, x: Any, *, sun: Any = None) -> Any:
        """The mass density ρ.

        Parameters
        ----------
        x, sun
            As for `potential`.

        Returns
        -------
        array of shape (n,)
            In M☉/kpc³; infinite at the centre of a cusp.

        Examples
        --------
        >>> from hpcgal.potentials import NFW
        >>> print(NFW(1e7, 17).density([17, 0, 0]))
        2500000.0
        """
        points = self._in_own_axes(x, sun)[0]
        with np.errstate(divide="ignore"):
            return like(x, self.density_xyz(points[..., 0], points[..., 1], points[..., 2])[()], "Msun/kpc3")

    def circular_speed(self, R: Any) -> Any:
        """The speed of a circular orbit in the plane, from the force's mean over azimuth.

        Parameters
        ----------
        R : array
            Radii in kpc.

        Returns
        -------
        array
            In km/s; NaN where the force points outwards.

        Examples
        --------
        >>> from hpcgal.potentials import mcmillan2017
        >>> print(mcmillan2017().circular_speed(8.18).round(1))
        233.1
        """
        return like(R, _root(self._circular_speed2(_radii(R))), "km/s")

    def epicycle_frequencies(self, R: Any) -> Frequencies:
        """κ, ν and Ω of nearly circular orbits, in the potential's mean over azimuth.

        Parameters
        ----------
        R : array
            Radii in kpc, above zero.

        Returns
        -------
        Frequencies
            `kappa`, `nu` and `omega`, in km/s/kpc; NaN where a circular orbit is unstable.

        Examples
        --------
        >>> from hpcgal.potentials import Logarithmic
        >>> print(np.round(Logarithmic(220).epicycle_frequencies(10), 2))
        [31.11 22.   22.  ]
        """
        radii = _radii(R)
        speed2, step = self._circular_speed2(radii), STEP * radii
        slope = (self._circular_speed2(radii + step) - self._circular_speed2(radii - step)) / (2 * STEP)
        # Two heights cancel the error from the kink that an exponential disc has at z = 0.
        low, high = (self.axisymmetrised().gradient_at(radii, z)[1] for z in (step, 2 * step))
        with np.errstate(divide="ignore", invalid="ignore"):
            squares = (slope + 2 * speed2) / radii**2, (2 * low - high / 2) / step, speed2 / radii**2
        return Frequencies(*(like(R, _root(square), "km/(s kpc)") for square in squares))

    def guiding_radius(self, L_z: Any) -> Any:
        """The radius R_c of the circular orbit with a given angular momentum, in the mean over azimuth.

        Parameters
        ----------
        L_z : array
            In kpc km/s, of either sign.

        Returns
        -------
        array
            In kpc.

        Examples
        --------
        >>> from hpcgal.potentials import Logarithmic
        >>> print(Logarithmic(220).guiding_radius(-1760).round(3))
        8.0
        """
        spline = self._log_guiding_radius
        momentum = np.abs(plain(L_z, "kpc km/s", "L_z"))
        log = np.log(np.where(momentum == 0, 1, momentum))
        inside = np.clip(log, spline.x[0], spline.x[-1])
        radius = np.exp(spline(inside) + spline(inside, 1) * (log - inside))
        return like(L_z, np.where(momentum == 0, 0, radius)[()], "kpc")

    @property
    def parameters(self) -> dict[str, Any]:
        """The values that set the model's mass and shape, by the names that `changed` takes."""
        return {}

    def changed(self, **changes: Any) -> Self:
        """A copy with some values replaced. Parts that are left alone are not solved again.

        Parameters
        ----------
        **changes
            Any of `parameters`; `pattern_speed`, in km/s/kpc; and `bar_angle`, in degrees.

        Examples
        --------
        >>> from hpcgal.potentials import Ferrers
        >>> bar = Ferrers(1e10, 4, 0.4, 0.25).changed(mass=2e10, pattern_speed=40, bar_angle=27)
        >>> bar.mass, bar.pattern_speed
        (20000000000.0, 40.0)
        """
        refuse_unknown(changes, [*self.parameters, *TURNING])
        turning = checked_turning({name: changes.pop(name) for name in TURNING if name in changes})
        model = self._with_turning(turning) if turning else self
        if changes:
            return model._with_parameters(changes)
        if "evaluator" in vars(self) and is_built_in(self):  # its tables hold in the model's own axes
            vars(model)["evaluator"] = self.evaluator
        return model

    def axisymmetrised(self) -> Potential:
        """The model's mean over azimuth, and over the two sides of the plane. Actions and tori take this.

        Examples
        --------
        >>> from hpcgal.potentials import Ferrers
        >>> Ferrers(1e10, 4, 0.4, 0.25).axisymmetrised().symmetry
        'axisymmetric'
        """
        return self if self.symmetry == "axisymmetric" else self._azimuthal_mean

    def require_axisymmetry(self, user: str = "this calculation") -> None:
        """Raise an InputError unless the model is axisymmetric. `user` says what needs it to be."""
        if self.symmetry != "axisymmetric":
            raise InputError(
                f"{user} needs a potential that is symmetric about the z axis and the plane z = 0, and this one's "
                f"symmetry is '{self.symmetry}'. Its .axisymmetrised() is the mean over azimuth; in an input file, "
                "set potential.axisymmetrised = true"
            )

    def galactic_to_own(self) -> float:
        """The turn about z, in radians from +x towards +y, that takes Galactic coordinates to the model's own."""
        if self.symmetry == "axisymmetric":
            return 0.0
        if self.bar_angle is None:
            raise InputError(
                "stars on the sky cannot be placed in a model that is not axisymmetric and has no bar_angle. Give it "
                "with .changed(bar_angle=...): the degrees from the Sun's line to the model's x axis, which are 0 "
                "if its axes are the Galactic ones"
            )
        return float(np.radians(self.bar_angle))

    def __add__(self, other: Potential) -> Composite:
        if not isinstance(other, Potential):
            return NotImplemented
        parts: dict[str, Potential] = {}
        for term in (self, other):
            for name, part in (term.parts if isinstance(term, Composite) else {type(term).__name__: term}).items():
                names = (f"{name.lower()}{count if count > 1 else ''}" for count in range(1, len(parts) + 2))
                parts[next(name for name in names if name not in parts)] = part
        return Composite(**parts)

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles leave out what is derived from the model as a whole."""
        return {name: value for name, value in vars(self).items() if name not in ("evaluator", "_azimuthal_mean")}

    def _with_parameters(self, changes: dict[str, Any]) -> Self:
        """A model that has `parameters` rebuilds itself here."""
        raise NotImplementedError

    def _with_turning(self, turning: dict[str, Any]) -> Self:
        model = copy.copy(self)
        vars(model).update(turning)
        return model

    def _in_own_axes(self, stars: Any, sun: Any) -> tuple[np.ndarray, float]:
        """The stars' positions, and the angle by which they were turned."""
        if _is_bare(stars):
            return rows_of(3, stars, "kpc", "x"), 0.0
        from hpcgal.observations.coordinates import on_sky, positions

        angle = self.galactic_to_own() if on_sky(stars) else 0.0
        return turned(positions(stars, sun), angle), angle

    def _in_meridian(self, R: np.ndarray, z: np.ndarray) -> Triple:
        self.require_axisymmetry()
        return R, np.zeros_like(R), z

    def _circular_speed2(self, R: np.ndarray) -> np.ndarray:
        return R * self.axisymmetrised().gradient_at(R, np.zeros_like(R))[0]

    @cached_property
    def _azimuthal_mean(self) -> Potential:
        from hpcgal.potentials.azimuthal_mean import AzimuthalMean

        return AzimuthalMean(self)

    @cached_property
    def _log_guiding_radius(self) -> Any:
        from scipy.interpolate import CubicSpline

        momentum2 = CIRCULAR_RADII**2 * self._circular_speed2(CIRCULAR_RADII)
        # Where L falls outwards, circular orbits are unstable; the outermost stable one is taken.
        least_beyond = np.minimum.accumulate(np.append(momentum2, np.inf)[::-1])[-2::-1]
        stable = (momentum2 > 0) & (momentum2 < least_beyond)
        return CubicSpline(np.log(momentum2[stable]) / 2, np.log(CIRCULAR_RADII[stable]))


class Cartesian(Potential):
    """A potential that need not be axisymmetric. A subclass gives `symmetry` and the three methods of (x, y, z)."""

    @cached_property
    def symmetry(self) -> Symmetry:
        return "none"

    @abstractmethod
    def potential_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def gradient_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> Triple: ...

    @abstractmethod
    def density_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray: ...

    def potential_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self.potential_xyz(*self._in_meridian(R, z))

    def gradient_at(self, R: np.ndarray, z: np.ndarray) -> Pair:
        outward, _, upward = self.gradient_xyz(*self._in_meridian(R, z))
        return outward, upward

    def density_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self.density_xyz(*self._in_meridian(R, z))


class Composite(Potential):
    """A sum of named parts, which share their axes and turn as one body.

    Parameters
    ----------
    **parts : Potential
        Parameter `mass` of the part `bulge` is then called `bulge_mass`. Those parts that are not axisymmetric must
        have one `pattern_speed`, and no two different `bar_angle`.

    Examples
    --------
    >>> from hpcgal.potentials import NFW, Plummer
    >>> galaxy = Composite(bulge=Plummer(1e10, 1), halo=NFW(1e7, 17))
    >>> galaxy.changed(bulge_mass=2e10).parts["bulge"]
    Plummer(mass=20000000000.0, scale_radius=1.0)
    """

    def __init__(self, **parts: Potential) -> None:
        if not parts:
            raise InputError("a Composite needs at least one part")
        for name, part in parts.items():
            if not isinstance(part, Potential):
                raise InputError(f"{name}: must be a Potential; `Wrapped` makes one from a function")
        vars(self)["parts"] = parts  # as a plain dictionary, which can be pickled
        self.symmetry = max((part.symmetry for part in parts.values()), key=SYMMETRIES.index)
        for key in TURNING:
            values = {name: getattr(part, key) for name, part in parts.items() if part.symmetry != "axisymmetric"}
            # Round parts keep what they were given, for when `changed` makes them triaxial.
            values = values or {name: getattr(part, key) for name, part in parts.items() if getattr(part, key)}
            if len(known := set(values.values()) - {None}) > 1:
                raise InputError(
                    f"{key}: a model turns as one body, but its parts differ "
                    f"({', '.join(f'{name}: {value}' for name, value in values.items())}); give them the same"
                )
            if known:
                setattr(self, key, known.pop())

    @property
    def parts(self) -> Mapping[str, Potential]:
        """By name. They cannot be replaced in place, since tables are made of them: use `changed`, or a new sum."""
        return MappingProxyType(vars(self)["parts"])

    def __repr__(self) -> str:
        return f"Composite({', '.join(f'{name}={part!r}' for name, part in self.parts.items())})"

    @cached_property
    def azimuthal_order(self) -> int:
        return max(part.azimuthal_order for part in self.parts.values())

    def potential_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.sum([part.potential_at(R, z) for part in self.parts.values()], axis=0)

    def gradient_at(self, R: np.ndarray, z: np.ndarray) -> Pair:
        outward, upward = np.sum([part.gradient_at(R, z) for part in self.parts.values()], axis=0)
        return outward, upward

    def density_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.sum([part.density_at(R, z) for part in self.parts.values()], axis=0)

    def potential_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.sum([part.potential_xyz(x, y, z) for part in self.parts.values()], axis=0)

    def gradient_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> Triple:
        along_x, along_y, along_z = np.sum([part.gradient_xyz(x, y, z) for part in self.parts.values()], axis=0)
        return along_x, along_y, along_z

    def density_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.sum([part.density_xyz(x, y, z) for part in self.parts.values()], axis=0)

    @property
    def parameters(self) -> dict[str, Any]:
        return {f"{name}_{key}": value for name, part in self.parts.items() for key, value in part.parameters.items()}

    def _with_parameters(self, changes: dict[str, Any]) -> Self:
        parts = dict(self.parts)
        for name, part in self.parts.items():
            if own := {key: changes[f"{name}_{key}"] for key in part.parameters if f"{name}_{key}" in changes}:
                try:
                    parts[name] = part.changed(**own)
                except InputError as error:
                    raise InputError(f"{name}_{error}") from None
        return self._of(parts, turning_of(self))

    def _with_turning(self, turning: dict[str, Any]) -> Self:
        return self._of(self.parts, turning_of(self) | turning)

    def _of(self, parts: Mapping[str, Potential], turning: dict[str, Any]) -> Self:
        model = type(self)(
            **{
                name: part
                if part.symmetry == "axisymmetric" or turning_of(part) == turning
                else part.changed(**turning)
                for name, part in parts.items()
            }
        )
        vars(model).update(turning)
        return model

    @cached_property
    def _azimuthal_mean(self) -> Potential:
        return Composite(**{name: part.axisymmetrised() for name, part in self.parts.items()})


def _derived(generic: Callable[..., Any], name: str, method: Any) -> Callable[..., Any]:
    """`generic`, calling this very `method` as `name`, so that a call to `super()` cannot lead back to its caller."""

    def twin(self: Potential, *coordinates: np.ndarray) -> Any:
        return generic(SimpleNamespace(_in_meridian=self._in_meridian, **{name: method.__get__(self)}), *coordinates)

    return twin


def turning_of(model: Potential) -> dict[str, Any]:
    return {name: getattr(model, name) for name in TURNING}


def checked_turning(turning: dict[str, Any]) -> dict[str, Any]:
    """A `pattern_speed` and a `bar_angle` as floats. The angle may be None."""
    checked = dict(turning)
    for name, value in turning.items():
        if name != "bar_angle" or value is not None:
            found = plain(_without_radians(value) if name == "pattern_speed" else value, TURNING[name], name)
            if isinstance(value, bool) or found.ndim or not np.isfinite(found):
                raise InputError(f"{name}: must be one finite number (given: {value!r})")
            checked[name] = float(found)
    return checked


def _without_radians(speed: Any) -> Any:
    """An angular speed such as 0.04 rad/Myr, as a frequency."""
    if isinstance(speed, str) or has_unit(speed):
        from astropy.units import Quantity, rad

        with suppress(TypeError, ValueError):  # `plain` words the error
            return (Quantity(speed) / rad).to(TURNING["pattern_speed"])
    return speed


def refuse_unknown(names: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for name in names:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean '{nearest[0]}'?" if nearest else f"it has {', '.join(known) or 'none'}"
            raise InputError(f"{name}: is not a parameter of this potential; {hint}")


def is_built_in(model: Potential) -> bool:
    """Whether its class tells what it computes. A user's subclass may have changed any method."""
    return type(model).__module__.startswith("hpcgal.")


def leaves_of(model: Potential) -> list[Potential]:
    """The single parts whose sum the model is."""
    if not isinstance(model, Potential):
        raise InputError("model: must be one of hpcgal's potentials")
    return [leaf for part in model.parts.values() for leaf in leaves_of(part)] if type(model) is Composite else [model]


def turned(vectors: np.ndarray, angle: float) -> np.ndarray:
    """Rows of (x, y, z), turned about z by `angle` radians from +x towards +y."""
    if not angle:
        return vectors
    cos, sin = np.cos(angle), np.sin(angle)
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.stack([cos * x - sin * y, sin * x + cos * y, z], axis=-1)


def _is_bare(x: Any) -> bool:
    """Whether these are numbers with no units or names."""
    kind = type(x)
    if kind is list or kind is tuple:
        return not any(map(has_unit, x))
    return kind is np.ndarray and x.dtype.names is None


def _radii(R: Any) -> np.ndarray:
    radii = plain(R, "kpc", "R")
    if (radii < 0).any():
        raise InputError("R: must not be negative")
    return radii


def _root(square: np.ndarray) -> np.ndarray:
    return np.sqrt(np.where(square < 0, np.nan, square))
