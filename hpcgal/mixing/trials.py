"""The family of trial potentials, built in the units of a sample of stars."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from hpcgal.app.potential_settings import PotentialSection
from hpcgal.errors import InputError
from hpcgal.inference.least_squares import Box
from hpcgal.inference.parameters import Parameter
from hpcgal.mixing.kinds import KINDS, Known
from hpcgal.mixing.settings import TrialPotential
from hpcgal.mixing.stars import Scales
from hpcgal.potentials.ellipsoidal import RADII, Ellipsoidal, halo_speeds2
from hpcgal.potentials.lattice import Lattice
from hpcgal.quantities import plain
from hpcgal.units import G


class Trial(NamedTuple):
    """`spin` is right-handed, so it is minus the observers' `pattern_speed`."""

    shape: Ellipsoidal | Lattice
    spin: float

    def jacobi(self, xv: np.ndarray) -> np.ndarray:
        """The energy, if the potential does not turn."""
        x, y, _, vx, vy, vz = xv
        return self.shape.potential(xv[:3]) + (vx * vx + vy * vy + vz * vz) / 2 - self.spin * (x * vy - y * vx)


class Family:
    """Parameters are in kpc and km/s, and the potentials in `scales`."""

    def __init__(self, section: TrialPotential, dimensions: int, scales: Scales) -> None:
        self.section, self.dimensions, self.scales = section, dimensions, scales
        self._known = KINDS[section.kind]
        self._given = section.numbers(section.values, "potential.values")
        defaults = {name: known.default * self._unit(known) ** known.relative for name, known in self._known.items()}
        self.box = Box([self._parameter(name, defaults) for name in section.fitted])
        self.fixed = {name: value for name, value in (defaults | self._given).items() if name not in self.box.names}

    @property
    def turns(self) -> bool:
        return "pattern_speed" in self.box.names or bool(self.fixed.get("pattern_speed"))

    @property
    def symmetry(self) -> str:
        """That which every member has, as `coordinates.SYSTEMS` names it."""
        section = self.section
        if section.kind == "bar" or self.turns:
            return "barred" if section.is_built_in or section.symmetry == "mirrored" else "unknown"
        if section.is_built_in:
            round_in = [name not in self.box.names and self.fixed.get(name, 1) == 1 for name in ("q2", "qz2")]
            symmetry = "spherical" if all(round_in) else "axial" if round_in[0] else "mirrored"
        else:
            symmetry = section.symmetry or ("axial" if section.kind == "galaxy" else "none")
        return "mirrored" if self.dimensions == 1 and symmetry != "none" else symmetry

    def values(self, places: np.ndarray) -> dict[str, float]:
        return self.fixed | dict(zip(self.box.names, self.box.values(places).tolist(), strict=True))

    def at(self, places: np.ndarray) -> Trial:
        return self.build(self.values(places))

    def build(self, values: Mapping[str, float]) -> Trial:
        spin = -values.get("pattern_speed", 0) * self.scales.length / self.scales.speed
        if self.section.is_built_in:
            ratios2 = values.get("q2", 1), values.get("qz2", 1)
            angle = -math.radians(values.get("bar_angle", 0))
            return Trial(Ellipsoidal(self._speeds2(values) / self.scales.speed**2, ratios2, angle), spin)
        function = self._function({name: value for name, value in values.items() if name != "pattern_speed"})
        lattice = Lattice(function, self.scales.cores, 2 * self.scales.reach, axial=self.symmetry == "axial")
        if self.symmetry == "spherical":
            return Trial(Ellipsoidal(lattice.virial(RADII * np.eye(3)[:, :1])), spin)
        if self.dimensions == 1 and self.symmetry == "mirrored":  # one table is far quicker to read than a lattice
            return Trial(Ellipsoidal(lattice.virial(np.minimum(RADII, 2 * self.scales.reach) * np.eye(3)[:, :1])), spin)
        return Trial(lattice, spin)

    def enclosed_mass(self, trial: Trial, radius: float) -> float:
        """In M☉, within a sphere of `radius` kpc, from the flux of the force through it."""
        heights, weights = np.polynomial.legendre.leggauss(16)
        ring = np.sqrt(1 - heights**2)[:, None] * np.exp(2j * np.pi * np.arange(32) / 32)
        points = np.array([ring.real.ravel(), ring.imag.ravel(), heights.repeat(32)]) * radius / self.scales.length
        return (
            float(np.average(trial.shape.virial(points), weights=weights.repeat(32)))
            * self.scales.speed**2
            * radius
            / G
        )

    def _unit(self, known: Known) -> float:
        return self.scales.length ** known.powers[0] * self.scales.speed ** known.powers[1]

    def _parameter(self, name: str, defaults: dict[str, float]) -> Parameter:
        known = self._known.get(name)
        if name in self.section.ranges or not known:
            low, high = self.section.limits(name)
        else:
            low, high = known.low * self._unit(known), known.high * self._unit(known)
            if (self.section.kind, name) == ("power_law", "amplitude"):
                low, high = np.sort(self.scales.length ** -self._slopes(defaults))[[0, -1]] * [low, high]
        middle = math.sqrt(low * high) if low > 0 else (low + high) / 2
        start = self._given.get(name, defaults[name] if known and known.relative else middle)
        return Parameter(name, start, low, high, self.section.unit(name))

    def _slopes(self, defaults: dict[str, float]) -> np.ndarray:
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

    def _function(self, parameters: dict[str, float]) -> Callable[[np.ndarray], np.ndarray]:
        own: Callable[..., np.ndarray]
        if self.section.function:
            own = partial(self.section.function, **parameters)
        else:
            own = (self.section.galaxy or PotentialSection()).build(**parameters).potential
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
