"""The family of trial potentials, built in the units of a sample of stars.

`power_law` and `logarithmic` are the one- and two-dimensional test cases of Chu (2015).
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from hpcgal.errors import InputError
from hpcgal.inference.priors import over_range
from hpcgal.inference.space import Parameter, ParameterSpace
from hpcgal.mixing.data.stars import SampleScales
from hpcgal.mixing.model.galaxy import GalaxyFamily
from hpcgal.mixing.model.kinds import KINDS, BuiltInParameter
from hpcgal.mixing.settings import TrialPotentialSection
from hpcgal.potentials.ellipsoidal import RADII, EllipsoidalPotential, halo_speeds2
from hpcgal.potentials.lattice import LatticePotential
from hpcgal.quantities import plain
from hpcgal.units import G

PotentialFunction = Callable[[np.ndarray], np.ndarray]

EXAMPLE_QUANTILES = 0.3183, 0.7071  # no round numbers, at which an axis ratio might be 1 or an angle 0


class TrialPotential(NamedTuple):
    """`shape` turns about z at the rate `spin`. That is right-handed, so it is minus the observers' `pattern_speed`."""

    shape: EllipsoidalPotential | LatticePotential
    spin: float

    def jacobi(self, xv: np.ndarray) -> np.ndarray:
        """The energy, if the potential does not turn."""
        x, y, _, vx, vy, vz = xv
        return self.shape.potential(xv[:3]) + (vx * vx + vy * vy + vz * vz) / 2 - self.spin * (x * vy - y * vx)


class PotentialFamily:
    """Parameters are in kpc and km/s, and the potentials in `scales`."""

    def __init__(self, section: TrialPotentialSection, dimensions: int, scales: SampleScales) -> None:
        self.section, self.dimensions, self.scales = section, dimensions, scales
        self._known = KINDS[section.kind]
        self._given = section.numbers(section.values, "potential.values")
        defaults = {name: known.default * self._unit(known) ** known.relative for name, known in self._known.items()}
        self.space = ParameterSpace([self._parameter(name, defaults) for name in section.fitted])
        self.fixed = {name: value for name, value in (defaults | self._given).items() if name not in self.space.names}
        self._galaxy: GalaxyFamily | None = None
        if section.kind == "galaxy":
            starts = {parameter.name: parameter.start for parameter in self.space.parameters}
            examples = [self.values(np.full(len(starts), share)) for share in EXAMPLE_QUANTILES]
            self._galaxy = GalaxyFamily(section, [self.fixed | starts, *examples])
        self._last: tuple[dict[str, float], EllipsoidalPotential | LatticePotential] | None = None

    @property
    def turns(self) -> bool:
        if self._galaxy:
            return self._galaxy.turns
        return "pattern_speed" in self.space.names or bool(self.fixed.get("pattern_speed"))

    @property
    def symmetry(self) -> str:
        """That which every member has, as `coordinates.SYSTEMS` names it."""
        if self._galaxy:
            return self._galaxy.symmetry
        section = self.section
        if section.kind == "bar" or self.turns:
            return "barred" if section.is_built_in or section.symmetry == "mirrored" else "unknown"
        if section.is_built_in:
            round_in = [name not in self.space.names and self.fixed.get(name, 1) == 1 for name in ("q2", "qz2")]
            symmetry = "spherical" if all(round_in) else "axial" if round_in[0] else "mirrored"
        else:
            symmetry = section.symmetry or "none"
        return "mirrored" if self.dimensions == 1 and symmetry != "none" else symmetry

    def values(self, cube: np.ndarray) -> dict[str, float]:
        return self.fixed | dict(zip(self.space.names, self.space.values(cube).tolist(), strict=True))

    def not_fitted(self, cube: np.ndarray) -> dict[str, float]:
        """The fixed parameters, with the bar angle and pattern speed that a galaxy brings."""
        if not self._galaxy or self._galaxy.is_axisymmetric:
            return self.fixed
        member = self._galaxy.member(self.values(cube))
        turning = {"bar_angle": member.bar_angle, "pattern_speed": member.pattern_speed}
        return self.fixed | {name: float(value) for name, value in turning.items() if name not in self.space.names}

    def at(self, cube: np.ndarray) -> TrialPotential:
        return self.build(self.values(cube))

    def build(self, values: Mapping[str, float]) -> TrialPotential:
        pattern_speed = values.get("pattern_speed", 0)
        if self._galaxy:
            member = self._galaxy.member(values)
            parameters = self._galaxy.shape_of(values) | {"bar_angle": member.bar_angle}
            shape, pattern_speed = self._tabulated(member.potential, parameters), member.pattern_speed
        elif self.section.function:
            parameters = {name: value for name, value in values.items() if name != "pattern_speed"}
            shape = self._tabulated(partial(self.section.function, **parameters), parameters)
        else:
            ratios2, angle = (values.get("q2", 1), values.get("qz2", 1)), -math.radians(values.get("bar_angle", 0))
            shape = EllipsoidalPotential(self._speeds2(values) / self.scales.speed**2, ratios2, angle)
        return TrialPotential(shape, -pattern_speed * self.scales.length / self.scales.speed)

    def enclosed_mass(self, trial: TrialPotential, radius: float) -> float:
        """In M☉, within a sphere of `radius` kpc, by Gauss's theorem."""
        heights, weights = np.polynomial.legendre.leggauss(16)
        ring = np.sqrt(1 - heights**2)[:, None] * np.exp(2j * np.pi * np.arange(32) / 32)
        points = np.array([ring.real.ravel(), ring.imag.ravel(), heights.repeat(32)]) * radius / self.scales.length
        return (
            float(np.average(trial.shape.virial(points), weights=weights.repeat(32)))
            * self.scales.speed**2
            * radius
            / G
        )

    def _unit(self, known: BuiltInParameter) -> float:
        return self.scales.length ** known.powers[0] * self.scales.speed ** known.powers[1]

    def _parameter(self, name: str, defaults: dict[str, float]) -> Parameter:
        known = self._known.get(name)
        if name in self.section.ranges or not known:
            low, high = self.section.limits(name)
        else:
            low, high = known.low * self._unit(known), known.high * self._unit(known)
            if (self.section.kind, name) == ("power_law", "amplitude"):
                low, high = np.sort(self.scales.length ** -self._extreme_alphas(defaults))[[0, -1]] * [low, high]
        middle = math.sqrt(low * high) if low > 0 else (low + high) / 2
        start = self._given.get(name, defaults[name] if known and known.relative else middle)
        # Nothing is known of the user's own potential beyond the range that comes with it.
        limits = (math.nextafter(known.lower_limit, high), math.nextafter(known.upper_limit, low)) if known else None
        return Parameter(name, start, over_range(low, high), self.section.unit(name), limits or (low, high))

    def _extreme_alphas(self, defaults: dict[str, float]) -> np.ndarray:
        """The extremes of a power law's `alpha`. Its amplitude is Φ at 1 kpc, which may be far from the stars."""
        alpha = self._parameter("alpha", defaults)
        return np.array([alpha.low, alpha.high] if "alpha" in self.section.fitted else [alpha.start])

    def _speeds2(self, values: Mapping[str, float]) -> np.ndarray:
        """m dΦ/dm at `RADII`, in (km/s)²."""
        m = RADII * self.scales.length
        match self.section.kind:
            case "power_law":
                return values["amplitude"] * values["alpha"] * m ** values["alpha"]
            case "power_force":
                return values["speed"] ** 2 * (m / values["radius"]) ** (1 - values["alpha"])
            case "logarithmic":
                return 2 * values["amplitude"] * m**2 / (m**2 + values["rc2"])
            case "bar":
                return values["speed"] ** 2 * m**2 / (m**2 + values["rc2"])
        slopes = values["inner_slope"], values["outer_slope"], values["sharpness"]
        profile = halo_speeds2(values["scale_radius"] / self.scales.length, *slopes)
        return values["speed"] ** 2 * profile / np.interp(values["radius"], m, profile)

    def _tabulated(
        self, function: PotentialFunction, parameters: dict[str, float]
    ) -> EllipsoidalPotential | LatticePotential:
        """The last table is kept for the same `parameters`, as when only the pattern speed changes."""
        if self._last and self._last[0] == parameters:
            return self._last[1]
        scales, x_axis = self.scales, np.eye(3)[:, :1]
        shape: EllipsoidalPotential | LatticePotential = LatticePotential(
            self._scaled(function, parameters), scales.cores, 2 * scales.reach, axial=self.symmetry == "axial"
        )
        if self.symmetry == "spherical":
            shape = EllipsoidalPotential(shape.virial(RADII * x_axis))
        elif self.dimensions == 1 and self.symmetry == "mirrored":  # one table is far quicker to read than a lattice
            shape = EllipsoidalPotential(shape.virial(np.minimum(RADII, 2 * scales.reach) * x_axis))
        self._last = parameters, shape
        return shape

    def _scaled(self, own: PotentialFunction, parameters: dict[str, float]) -> PotentialFunction:
        """From a function of rows in kpc, one of columns in the sample's units, whose values are checked."""
        key = f"potential.{self.section.kind}"

        def potential(x: np.ndarray) -> np.ndarray:
            points = x[: self.dimensions].T * self.scales.length
            values = plain(own(points), "km2/s2", key)
            if values.shape != (len(points),):
                raise InputError(
                    f"{key}: gave shape {values.shape} for {len(points)} positions; it must give one Φ for each"
                )
            if not (finite := np.isfinite(values)).all():
                raise InputError(f"{key}: gave {values[~finite][0]} at x = {points[~finite][0]} with {parameters}")
            return values / self.scales.speed**2

        return potential
