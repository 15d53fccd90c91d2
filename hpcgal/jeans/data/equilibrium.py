"""Populations in exact equilibrium in a mock's force, from which stars are drawn."""

import numpy as np
from scipy.integrate import cumulative_trapezoid

from hpcgal.jeans.model.force_laws import ForceLaw
from hpcgal.jeans.settings import Settings

MOCK_SUN_HEIGHT, MOCK_SUN_VZ = 0.0208, 7.25  # kpc and km/s: the truth that a fit of the Sun must find
HEIGHTS = 150 * np.linspace(0, 1, 20_001) ** 3  # kpc


def true_values(settings: Settings) -> dict[str, float]:
    mock = settings.mock
    return {"surface_density_stars": mock.stars, "z_h": mock.z_h, "rho_dm": mock.rho_dm}


class EquilibriumPopulation:
    """`scale` is an isothermal population's dispersion, or an exponential one's scale height."""

    def __init__(self, settings: Settings, scale: float) -> None:
        force = ForceLaw("kg89", settings).force(HEIGHTS, true_values(settings))
        self._potential = cumulative_trapezoid(np.maximum(force, 0), HEIGHTS, initial=0)
        self._scale, self._isothermal = scale, settings.mock.tracers == "isothermal"

    def density(self, z: np.ndarray) -> np.ndarray:
        return np.exp(-self._potential_at(z) / self._scale**2 if self._isothermal else -np.abs(z) / self._scale)

    def velocities(self, z: np.ndarray, random: np.random.Generator) -> np.ndarray:
        if self._isothermal:
            return random.normal(0, self._scale, len(z))
        # Zhang et al. (2013), eq. 2: f(E) is a mixture of orbits whose greatest heights are distributed as −dν/dz.
        z_max = np.abs(z) + random.exponential(self._scale, len(z))
        speed = np.sqrt(2 * (self._potential_at(z_max) - self._potential_at(z)))
        return speed * np.cos(np.pi * random.random(len(z)))

    def _potential_at(self, z: np.ndarray) -> np.ndarray:
        return np.interp(np.abs(z), HEIGHTS, self._potential)


def draw_from(grid: np.ndarray, density: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    below = cumulative_trapezoid(density, grid, initial=0)
    return np.interp(random.random(count) * below[-1], below, grid)


def counts_of(settings: Settings) -> np.ndarray:
    """Stars in each population."""
    shares = np.cumsum([0, *settings.mock.shares])
    return np.diff(np.rint(settings.mock.count * shares / shares[-1])).astype(int)
