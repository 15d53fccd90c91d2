"""Plates' effective volumes, by absolute magnitude, radius and height: Zhang et al. (2013), eqs. 12 to 19."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from hpcgal.observations.frames import direction
from hpcgal.observations.luminosity import distance_at

RAYS_AT_ONCE = 200  # so that their pieces fit in the cache
_gauss_rule = cache(np.polynomial.legendre.leggauss)


@dataclass(frozen=True)
class SurveyPlates:
    """Cones on the sky, in degrees. Each holds a share `weight` of the stars between its magnitudes."""

    name: np.ndarray
    l: np.ndarray
    b: np.ndarray
    radius: np.ndarray
    mag_min: np.ndarray
    mag_max: np.ndarray
    weight: np.ndarray


def about_axis(l: np.ndarray, b: np.ndarray, axis: np.ndarray, cosine: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """Unit vectors at the given cosine from (l[axis], b[axis]), and at `angle` radians around it."""
    along, east, north = (direction(*place)[:, axis] for place in ((l, b), (l + 90, 0 * b), (l, b + 90)))
    return cosine * along + np.sqrt(1 - cosine**2) * (np.cos(angle) * east + np.sin(angle) * north)


def effective_volumes(
    plates: SurveyPlates, abs_mags: np.ndarray, radii: np.ndarray, heights: np.ndarray, sun_distance: float
) -> np.ndarray:
    """Weighted kpc³ for stars of each absolute magnitude, between `radii` and `heights` above the Sun.

    Each plate is a bundle of rays, and each ray is cut exactly where it crosses a cell's wall or a magnitude limit.
    """
    plate, rays, solid_angle = _rays(plates)
    shape = (len(radii) - 1, len(heights) - 1)
    volumes = np.zeros((len(abs_mags), np.prod(shape)))
    for start in range(0, len(plate), RAYS_AT_ONCE):
        some = slice(start, start + RAYS_AT_ONCE)
        ray, near, far, cell = _segments(rays[:, some], radii, heights, sun_distance)
        owner = plate[some][ray]
        weight, near, far = (solid_angle[some] * plates.weight[plate[some]])[ray] / 3, near**3, far**3
        nearest, farthest = distance_at(plates.mag_min)[owner] ** 3, distance_at(plates.mag_max)[owner] ** 3
        for row, abs_mag in zip(volumes, abs_mags, strict=True):
            reach = 10 ** (-0.6 * abs_mag)
            seen = np.minimum(far, reach * farthest) - np.maximum(near, reach * nearest)
            row += np.bincount(cell, weight * np.maximum(seen, 0), len(row))
    return volumes.reshape(-1, *shape)


def _rays(plates: SurveyPlates) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each ray's plate, direction and solid angle: Gauss's rule in rings, with more for wider plates."""
    parts = []
    for number in np.flatnonzero(plates.weight > 0):
        rings = 2 + int(plates.radius[number] / 4)
        nodes, weights = _gauss_rule(rings)
        ring, spoke = np.divmod(np.arange(3 * rings**2), 3 * rings)
        cap = 1 - np.cos(np.radians(plates.radius[number]))
        angle = 2 * np.pi * (spoke + ring / 2) / (3 * rings)
        solid_angle = np.pi * cap * weights[ring] / (3 * rings)
        parts.append([np.full(len(ring), number), 1 - cap * (1 + nodes[ring]) / 2, angle, solid_angle])
    number, cosine, angle, solid_angle = np.concatenate(parts, axis=1)
    plate = number.astype(int)
    return plate, about_axis(plates.l, plates.b, plate, cosine, angle), solid_angle


def _segments(rays: np.ndarray, radii: np.ndarray, heights: np.ndarray, sun: float) -> tuple[np.ndarray, ...]:
    """The ray, the two distances, and the cell of each piece of the rays that lies within the walls."""
    x, y, z = rays[..., None]
    flat = x * x + y * y
    with np.errstate(divide="ignore", invalid="ignore"):
        root = np.sqrt((x * sun) ** 2 - flat * (sun**2 - radii**2))
        walls = np.hstack([0 * z, heights / z, (x * sun - root) / flat, (x * sun + root) / flat])
    walls = np.sort(np.where(walls >= 0, walls, np.inf), axis=1)
    ray, index = np.nonzero(np.isfinite(walls[:, 1:]))
    near, far = walls[ray, index], walls[ray, index + 1]
    x, y, z = (near + far) / 2 * rays[:, ray]
    ring, layer = np.searchsorted(radii, np.hypot(x - sun, y)) - 1, np.searchsorted(heights, z) - 1
    within = (ring >= 0) & (ring < len(radii) - 1) & (layer >= 0) & (layer < len(heights) - 1)
    return ray[within], near[within], far[within], (ring * (len(heights) - 1) + layer)[within]
