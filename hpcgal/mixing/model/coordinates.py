"""The coordinates in which kernels are round.

The likelihood compares two densities in the same coordinates, so any choice is valid, and a good one only gains
precision. These drop the angles and signs that a potential's symmetry makes irrelevant, turn decades of radius into
equal lengths, take out the trend of speed with radius, and have unit covariance over the stars.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

from hpcgal.mixing.data.columns import phase_rows
from hpcgal.mixing.model.kernel_sums import WEIGHT, new_sources
from hpcgal.runtime.devices import CPU, Array, Device
from hpcgal.runtime.kernels import Staged, look_up, scalar
from hpcgal.runtime.lanes import column, set_column
from hpcgal.runtime.single import ONE, ZERO, f32

PLAIN, CARTESIAN, BARRED, AXIAL, SPHERICAL = range(5)
# By symmetry: the system, and the rows whose signs are dropped. Unless a potential turns, time can be reversed.
SYSTEMS = {
    "unknown": (CARTESIAN, []),
    "none": (CARTESIAN, [3, 4, 5]),
    "mirrored": (CARTESIAN, [0, 1, 2, 3, 4, 5]),
    "barred": (BARRED, [2, 5]),
    "axial": (AXIAL, [2, 3, 4, 5]),
    "spherical": (SPHERICAL, [3]),
}
TINY = f32(1e-24)
TAIL = 0.01  # of the stars at each end, which are clipped so that an outlier cannot set a scale


class KernelCoordinates(NamedTuple):
    """Beyond `core` lengths become logarithmic. Speeds are divided by r^`speed_exponent`.

    The rows in `folded` lose their signs, and `matrix` then whitens the coordinates, of which `used` remain.
    """

    system: int
    folded: list[int]
    core: float
    speed_exponent: float
    matrix: np.ndarray
    used: int

    def convert(self, device: Device, sources: Array, count: int) -> None:
        """Replace the positions and velocities in the first `count` columns."""
        signs = tuple(f32(-1 if row in self.folded else 1) for row in range(WEIGHT))
        matrix = tuple(map(tuple, self.matrix.astype(f32)))
        _convert(device, count, sources, self.system, f32(self.core**-2), f32(self.speed_exponent), signs, matrix)

    def of(self, xv: np.ndarray) -> np.ndarray:
        sources = new_sources(CPU, count := xv.shape[1])
        sources[:WEIGHT, :count] = xv
        self.convert(CPU, sources, count)
        return sources[:WEIGHT, :count].astype(float)


def plain_coordinates(dimensions: int, length: float, speed: float) -> KernelCoordinates:
    """Positions over `length` and velocities over `speed`, as in Chu (2015)."""
    matrix = np.diag(np.repeat([1 / length, 1 / speed], 3))[phase_rows(dimensions)]
    return KernelCoordinates(PLAIN, [], 1, 0, _padded(matrix), len(matrix))


def choose_coordinates(xv: np.ndarray, dimensions: int, symmetry: str) -> tuple[KernelCoordinates, float]:
    """For a sample of stars. Also returns its smallest dispersion in any direction, before that is scaled to 1."""
    system, folded = SYSTEMS[symmetry]
    radii, speeds = (np.linalg.norm(part, axis=0) + 1e-12 for part in (xv[:3], xv[3:]))
    # Twice the dispersion of a Gaussian cloud that has the same innermost tenth of its stars.
    core = 2 * np.quantile(radii, 0.1) / math.sqrt(2 * gammaincinv(dimensions / 2, 0.1))
    trend = np.cov(_winsorised([np.log(radii if system == SPHERICAL else np.hypot(radii, core)), np.log(speeds)]))
    raw = KernelCoordinates(system, folded, core, trend[0, 1] / (trend[0, 0] + 1e-12), np.eye(WEIGHT), WEIGHT)
    rows = {AXIAL: [0, 2, 3, 4, 5], SPHERICAL: [0, 3, 4]}.get(system, phase_rows(dimensions))
    values = _winsorised(raw.of(xv)[rows])
    variances, axes = np.linalg.eigh(np.cov(values))
    whitening = (axes / np.sqrt(np.maximum(variances, 1e-12))).T @ np.eye(WEIGHT)[rows]
    return raw._replace(matrix=_padded(whitening), used=len(rows)), math.sqrt(max(variances[0], 0))


def _winsorised(rows: np.ndarray | list[np.ndarray]) -> np.ndarray:
    ordered = np.sort(rows)
    cut = int(TAIL * ordered.shape[1])
    return np.clip(rows, ordered[:, cut, None], ordered[:, -1 - cut, None])


def _padded(rows: np.ndarray) -> np.ndarray:
    return np.vstack([rows, np.zeros((WEIGHT - len(rows), WEIGHT))])


@scalar
def _rough_log(x: f32) -> f32:
    """Within 4% of ln x from 1e-6 to 1e6, and rising beyond. Any smooth coordinate will do, and this vectorises.

    It is part of what the likelihoods in a checkpoint mean, so `runtime.elementary.log` cannot stand in for it.
    """
    root = f32(math.sqrt(f32(math.sqrt(f32(math.sqrt(x))))))
    return f32(24) * (root * root - ONE) / (root * (root + f32(4)) + ONE)


@scalar
def _rough_exp(x: f32) -> f32:
    """Within 3% of exp x from −2 to 2, and always positive."""
    value = ONE + x * (f32(1 / 8) + x * f32(1 / 128))
    value *= value
    value *= value
    return value * value


@scalar
def _stretched(point: tuple, system: int, per_core2: f32, speed_exponent: f32) -> tuple:
    if system == PLAIN:
        return point
    x, y, z, vx, vy, vz = point
    square = x * x + y * y + z * z + TINY
    radius = f32(math.sqrt(square if system == SPHERICAL else ONE + square * per_core2))
    log_radius = _rough_log(radius)
    speed_factor, inverse, L_z = _rough_exp(-speed_exponent * log_radius), ONE / radius, x * vy - y * vx
    if system == SPHERICAL:
        L_x, L_y = y * vz - z * vy, z * vx - x * vz
        momentum = f32(math.sqrt(L_x * L_x + L_y * L_y + L_z * L_z))
        return (
            log_radius,
            ZERO,
            ZERO,
            (x * vx + y * vy + z * vz) * inverse * speed_factor,
            momentum * inverse * speed_factor,
            ZERO,
        )
    if system != CARTESIAN:
        inverse_R = ONE / f32(math.sqrt(x * x + y * y + TINY))
        vx, vy = (x * vx + y * vy) * inverse_R, L_z * inverse_R
        # Doubling the azimuth lays the two ends of a bar on one another.
        x, y = (x * x + (y * y if system == AXIAL else -y * y)) * inverse_R, f32(2) * x * y * inverse_R
    shrink = (ONE + log_radius) * inverse
    return x * shrink, y * shrink, z * shrink, vx * speed_factor, vy * speed_factor, vz * speed_factor


@scalar
def _folded(point: tuple, signs: tuple) -> tuple:
    a, b, c, d, e, f = point
    return (
        max(a, signs[0] * a),
        max(b, signs[1] * b),
        max(c, signs[2] * c),
        max(d, signs[3] * d),
        max(e, signs[4] * e),
        max(f, signs[5] * f),
    )


@scalar
def _dot(row: tuple, p: tuple) -> f32:
    return row[0] * p[0] + row[1] * p[1] + row[2] * p[2] + row[3] * p[3] + row[4] * p[4] + row[5] * p[5]


@scalar
def _whitened(point: tuple, signs: tuple, matrix: tuple) -> tuple:
    p, (a, b, c, d, e, f) = _folded(point, signs), matrix
    return _dot(a, p), _dot(b, p), _dot(c, p), _dot(d, p), _dot(e, p), _dot(f, p)


@look_up
def _load(i: int, sources: Array) -> tuple:
    return column(sources, i)


@look_up
def _store(point: tuple, i: int, sources: Array) -> f32:
    set_column(sources, i, point)
    return ZERO


@Staged
def _convert(
    i: int,
    each: Callable,
    update: Callable,
    some: Callable,
    sources: Array,
    system: int,
    per_core2: f32,
    speed_exponent: f32,
    signs: tuple,
    matrix: tuple,
) -> None:
    point = update(_stretched, (each(_load, (i, sources)), system, per_core2, speed_exponent))
    each(_store, (update(_whitened, (point, signs, matrix)), i, sources))
