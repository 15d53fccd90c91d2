"""The five laws for the vertical force: equations 21, 22 and A1 to A3. Forces are |K_z|, in (km/s)²/kpc."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import erf

from hpcgal.jeans.settings import Settings
from hpcgal.units import G

FORCE_PER_SURFACE = 2 * np.pi * G * 1e6  # of a sheet of 1 M☉/pc²
SURFACE_PER_DENSITY = 2e3  # M☉/pc² within 1 kpc of the plane, for 1 M☉/pc³
GEV_PER_DENSITY = 37.965
SURFACE, DENSITY = "Msun/pc2", "Msun/pc3"
HEADLINE = {
    "surface_density_1kpc": SURFACE,
    "surface_density_stars": SURFACE,
    "z_h": "kpc",
    "rho_dm": DENSITY,
    "rho_dm_gev": "GeV/cm3",
}

Values = Mapping[str, Any]  # parameters by name: numbers, or arrays that broadcast against heights


def _general(z: np.ndarray, z_h: Any, beta: Any, gamma: Any) -> np.ndarray:
    """Unless β = γ this depends on the unit of z, which is kpc."""
    return z * (z**gamma + z_h**beta) ** (-1 / beta)


# The share of the stars' mass within z of the plane.
SHARES: dict[str, Callable[[np.ndarray, Values], np.ndarray]] = {
    "kg89": lambda z, p: z / np.sqrt(z * z + p["z_h"] ** 2),
    "exponential": lambda z, p: 1 - np.exp(-z / p["z_h"]),
    "erf": lambda z, p: erf(z / p["z_h"]),
    "general_1": lambda z, p: _general(z, p["z_h"], p["beta"], p["gamma"]),
    "general_2": lambda z, p: _general(z, p["z_h"], p["beta"], p["beta"]),
}
EXPONENTS = {"general_1": ("beta", "gamma"), "general_2": ("beta",)}


@dataclass(frozen=True)
class Unknown:
    """Its prior is uniform from `low` to `high`, times a Gaussian about `start` if it has a finite `error`."""

    name: str
    start: float
    low: float
    high: float
    unit: str = ""
    error: float = np.inf

    @classmethod
    def gaussian(cls, name: str, mean: float, error: float, unit: str) -> "Unknown":
        return cls(name, mean, mean - 10 * error, mean + 10 * error, unit, error)


class ForceLaw:
    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self._settings, priors, rotation = name, settings, settings.priors, settings.rotation
        self.jeffreys = priors.shape == "jeffreys"
        self.unknowns = [
            Unknown("surface_density_stars", 40.0, *priors.stars, SURFACE),
            Unknown("z_h", 0.25, *priors.z_h, "kpc"),
            Unknown("rho_dm", 0.01, *priors.rho_dm, DENSITY),
            *(Unknown(exponent, 2.0, 1.0, 5.0) for exponent in EXPONENTS.get(name, ())),
        ]
        if rotation.slope_error:
            self.unknowns.append(Unknown.gaussian("rotation_slope", rotation.slope, rotation.slope_error, "km/s/kpc"))

    def surface_density(self, z: np.ndarray, values: Values) -> np.ndarray:
        """All mass within z of the plane, in M☉/pc²."""
        model = self._settings.model
        gas_height = values.get("gas_height", model.gas_height)
        gas = model.gas * (-np.expm1(-z / gas_height) if gas_height else 1)
        stars = values["surface_density_stars"] * SHARES[self.name](z, values)
        return stars + gas + SURFACE_PER_DENSITY * values["rho_dm"] * z

    def force(self, z: np.ndarray, values: Values) -> np.ndarray:
        """By Poisson's equation, a rising rotation curve takes up some of the mass: equation 7."""
        rotation = self._settings.rotation
        radial = 2 * rotation.speed * values.get("rotation_slope", rotation.slope) / self._settings.sun.distance
        return FORCE_PER_SURFACE * self.surface_density(z, values) - radial * z
