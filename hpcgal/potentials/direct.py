"""The particles' potential by direct summation: slow, simple, and the check on the mesh solver."""

import math

import numpy as np

from hpcgal.potentials.mesh import Axis, Mesh, transform
from hpcgal.potentials.table import PLUMMER_RADIUS
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.kernels import Map
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.single import HALF, f32

DEPTH_STEPS = 2.0**60  # fixed-point steps in the deepest possible potential, GM/softening


def direct_potential(
    device: Device, ranks: Ranks, points: np.ndarray, xv: Array, shares: Array, softening: float
) -> np.ndarray:
    """The Plummer-softened potential over GM at `points`, shape (3, n), from all ranks' particles."""
    depths = device.xp.zeros(points.shape[1], np.int64)
    scaled = shares * f32(DEPTH_STEPS * softening)
    _sum_pairs(device, len(depths), depths, device.put(points, f32), xv, scaled, f32(softening**2))
    return -ranks.sum(device.get(depths)) / (DEPTH_STEPS * softening)


def direct_remainder(device: Device, ranks: Ranks, mesh: Mesh, xv: Array, shares: Array, softening: float) -> Array:
    """The `remainder` for `make_field` whose spline passes through the direct sum in the middle of each cell."""
    middles, fits = zip(*map(_interpolation, mesh.axes), strict=True)
    z, x, y = np.meshgrid(*middles, indexing="ij")
    points = np.stack([x, y, z]).reshape(3, -1)
    potential = direct_potential(device, ranks, points, xv, shares, softening)
    potential += ((points**2).sum(axis=0) + PLUMMER_RADIUS**2) ** -0.5
    return device.put(transform(potential.reshape(x.shape), list(fits)))


def _interpolation(axis: Axis) -> tuple[np.ndarray, np.ndarray]:
    """The middles of all cells but the two endless ones, and the matrix from values there to coefficients."""
    place = np.arange(1, axis.cells - 1) + 0.5
    return axis.position(place)[0], np.pad(np.linalg.inv(axis.basis(place)[0][:, 2:-2]), ((2, 2), (0, 0)))


@Map
def _sum_pairs(i: int, depths: Array, points: Array, xv: Array, masses: Array, softening2: f32) -> None:
    x, y, z = points[0, i], points[1, i], points[2, i]
    depth = np.int64(0)
    for j in range(len(masses)):
        dx, dy, dz = xv[0, j] - x, xv[1, j] - y, xv[2, j] - z
        depth += np.int64(masses[j] / f32(math.sqrt(dx * dx + dy * dy + dz * dz + softening2)) + HALF)
    depths[i] = depth
