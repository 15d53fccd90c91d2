"""The five laws for the vertical force |K_z|, in (km/s)²/kpc: Zhang et al. (2013), eqs. 21, 22 and A1 to A3."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.special import erf

from hpcgal.inference.priors import Normal, Uniform
from hpcgal.inference.space import Parameter
from hpcgal.jeans.settings import Settings
from hpcgal.units import G

FORCE_PER_SURFACE = 2 * np.pi * G * 1e6  # of a sheet of 1 M☉/pc²
SURFACE_PER_DENSITY = 2e3  # M☉/pc² within 1 kpc of the plane, for 1 M☉/pc³
GEV_PER_DENSITY = 37.965
SURFACE, DENSITY = "Msun/pc2", "Msun/pc3"
NOT_NEGATIVE = 0.0, np.inf
MAIN_UNITS = {
    "surface_density_1kpc": SURFACE,
    "surface_density_stars": SURFACE,
    "z_h": "kpc",
    "rho_dm": DENSITY,
    "rho_dm_gev": "GeV/cm3",
}

ParameterValues = Mapping[
    str, np.ndarray | float
]  # parameters by name: numbers, or arrays that broadcast against heights


def _general(z: np.ndarray, z_h: np.ndarray | float, beta: np.ndarray | float, gamma: np.ndarray | float) -> np.ndarray:
    """Unless β = γ this depends on the unit of z, which is kpc."""
    return z * (z**gamma + z_h**beta) ** (-1 / beta)


# The share of the stars' mass within z of the plane.
MASS_FRACTIONS: dict[str, Callable[[np.ndarray, ParameterValues], np.ndarray]] = {
    "kg89": lambda z, p: z / np.sqrt(z * z + p["z_h"] ** 2),  # eq. 21
    "exponential": lambda z, p: 1 - np.exp(-z / p["z_h"]),  # eq. 22
    "erf": lambda z, p: erf(z / p["z_h"]),  # eq. A1
    "general_1": lambda z, p: _general(z, p["z_h"], p["beta"], p["gamma"]),  # eq. A2
    "general_2": lambda z, p: _general(z, p["z_h"], p["beta"], p["beta"]),  # eq. A3
}
EXPONENTS = {"general_1": ("beta", "gamma"), "general_2": ("beta",)}


def with_normal_prior(name: str, mean: float, sd: float, unit: str) -> Parameter:
    """A nuisance parameter that is known from elsewhere."""
    return Parameter(name, mean, Normal(mean - 10 * sd, mean + 10 * sd, mean, sd), unit)


def is_nuisance(parameter: Parameter) -> bool:
    """Whether its prior fixes it, and not the stars. It then is no estimate, and takes no degree of freedom."""
    return isinstance(parameter.prior, Normal)


class ForceLaw:
    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self._settings, priors, rotation = name, settings, settings.priors, settings.rotation
        self.jeffreys = priors.shape == "jeffreys"
        self.parameters = [
            Parameter("surface_density_stars", 40.0, Uniform(*priors.stars), SURFACE, NOT_NEGATIVE),
            Parameter("z_h", 0.25, Uniform(*priors.z_h), "kpc", NOT_NEGATIVE),
            Parameter("rho_dm", 0.01, Uniform(*priors.rho_dm), DENSITY),
            *(Parameter(exponent, 2.0, Uniform(1.0, 5.0), limits=NOT_NEGATIVE) for exponent in EXPONENTS.get(name, ())),
        ]
        if rotation.slope_error:
            self.parameters.append(
                with_normal_prior("rotation_slope", rotation.slope, rotation.slope_error, "km/s/kpc")
            )

    def surface_density(self, z: np.ndarray, values: ParameterValues) -> np.ndarray:
        """All mass within z of the plane, in M☉/pc²."""
        model = self._settings.model
        gas_height = values.get("gas_height", model.gas_height)
        gas = model.gas * (-np.expm1(-z / gas_height) if gas_height else 1)
        stars = values["surface_density_stars"] * MASS_FRACTIONS[self.name](z, values)
        return stars + gas + SURFACE_PER_DENSITY * values["rho_dm"] * z

    def force(self, z: np.ndarray, values: ParameterValues) -> np.ndarray:
        """|K_z|. By Poisson's equation a rising rotation curve weakens it, for the same mass: eq. 7."""
        rotation = self._settings.rotation
        radial = 2 * rotation.speed * values.get("rotation_slope", rotation.slope) / self._settings.sun.distance
        return FORCE_PER_SURFACE * self.surface_density(z, values) - radial * z
