"""An exponential disc in equilibrium, from the Jeans equations in the potential that it will really feel."""

from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import RegularGridInterpolator
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtri

from hpcgal.nbody.model.gravity import Gravity
from hpcgal.nbody.settings import DiscSection
from hpcgal.potentials.table import Field, evaluate
from hpcgal.runtime.random import uniform
from hpcgal.units import G

EDGE, TOP = 10, 10  # scale lengths and scale heights; they hold 99.95% of the mass
CHUNK = 2**17


class DiscMoments(NamedTuple):
    """`values` is indexed [R, |z|, (σ_R, mean v_φ, σ_φ, σ_z)]."""

    radius: np.ndarray
    height: np.ndarray
    values: np.ndarray
    fastest_frequency: float


def disc_moments(disc: DiscSection, gravity: Gravity) -> DiscMoments:
    def density(radius: np.ndarray, z: np.ndarray) -> np.ndarray:
        decay = np.exp(-2 * z / disc.scale_height)
        return np.exp(-radius / disc.scale_length) * decay / (1 + decay) ** 2

    gravity.require_accuracy(EDGE * disc.scale_length)
    radius = (np.arange(301) + 0.5) * EDGE * disc.scale_length / 300
    height = np.linspace(0, 1.5 * TOP * disc.scale_height, 226)
    inward, downward = _mean_forces(gravity, gravity.of_density(density), radius, height)

    omega2 = inward[:, 0] / radius
    # d ln Ω² / d ln R, smoothed, since derivatives of a spline's force ripple from cell to cell.
    omega2_gradient = gaussian_filter1d(np.gradient(np.log(omega2), np.log(radius)), 4, mode="nearest")
    kappa2 = omega2 * (4 + omega2_gradient)
    surface = disc.mass / (2 * np.pi * disc.scale_length**2) * np.exp(-radius / disc.scale_length)
    # Toomre's Q = σ_R κ / (3.36 G Σ); then the radial Jeans equation, and the epicyclic ratio σ_φ / σ_R = κ / 2Ω.
    radial2 = (disc.toomre_q * 3.36 * G * surface) ** 2 / kappa2
    pressure_gradient = np.gradient(np.log(surface * radial2), np.log(radius))
    mean_square = np.maximum(radius[:, None] * inward + (radial2 * (1 + pressure_gradient))[:, None], 0)
    azimuthal2 = np.minimum((radial2 * kappa2 / (4 * omega2))[:, None], mean_square)

    layer = density(np.zeros(1), height)
    pressure = -cumulative_trapezoid((layer * downward)[:, ::-1], height[::-1], initial=0)[:, ::-1]
    squares = np.broadcast_arrays(radial2[:, None], mean_square - azimuthal2, azimuthal2, pressure / layer)
    return DiscMoments(radius, height, np.sqrt(np.stack(squares, axis=-1)), float(np.sqrt(downward[0, 1] / height[1])))


def _mean_forces(gravity: Gravity, field: Field, radius: np.ndarray, height: np.ndarray) -> np.ndarray:
    """Inward and downward accelerations on the (R, z) grid, averaged over azimuth."""
    r, z, phi = np.meshgrid(radius, height, (np.arange(4) + 0.5) * np.pi / 16, indexing="ij")
    points = np.stack([r * np.cos(phi), r * np.sin(phi), z]).reshape(3, -1)
    ax, ay, az = gravity.device.get(evaluate(gravity.device, field, points))[2:].reshape(3, *r.shape)
    return -np.stack([ax * np.cos(phi) + ay * np.sin(phi), az]).mean(axis=-1)


def sample_disc(disc: DiscSection, moments: DiscMoments, seed: int, particles: range) -> np.ndarray:
    """Equal-mass particles, shape (6, n), turning clockwise as the Galaxy does."""
    edges = np.linspace(0, EDGE, 20_001)
    enclosed = 1 - (1 + edges) * np.exp(-edges)
    lookup = RegularGridInterpolator((moments.radius, moments.height), moments.values)
    xv = np.empty((6, len(particles)), np.float32)
    for start in range(0, len(particles), CHUNK):
        draws = uniform(seed, "disc", particles[start : start + CHUNK], each=6)
        radius = disc.scale_length * np.sqrt(np.interp(draws[0] * enclosed[-1], enclosed, edges**2))
        z = disc.scale_height * np.arctanh((2 * draws[1] - 1) * np.tanh(TOP))
        cos, sin = np.cos(2 * np.pi * draws[2]), np.sin(2 * np.pi * draws[2])
        radial, rotation, azimuthal, vertical = lookup((np.maximum(radius, moments.radius[0]), np.abs(z))).T
        v_r, v_phi, v_z = (
            radial * ndtri(draws[3]),
            azimuthal * ndtri(draws[4]) - rotation,
            vertical * ndtri(draws[5]),
        )
        xv[:, start : start + CHUNK] = (
            radius * cos,
            radius * sin,
            z,
            v_r * cos - v_phi * sin,
            v_r * sin + v_phi * cos,
            v_z,
        )
    return xv
