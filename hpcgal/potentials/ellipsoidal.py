"""Potentials that are constant on similar ellipsoids: spheres, triaxial haloes, bars, and their forms in 1-D and 2-D.

Positions are columns, of shape (3, n), in any unit of length in which the orbits of interest have a size near 1.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.kernels import look_up, scalar
from hpcgal.runtime.single import f32

NODES = 2048
# Nodes are even in m^(1/8), which is nearly a logarithm, and which a CPU's vector unit finds with square roots.
ROOTS = np.linspace(1e-6**0.125, 1e5**0.125, NODES)
RADII = ROOTS**8
_LOG_RADII = np.log(RADII)
_FIRST, _PER_ROOT = f32(ROOTS[0]), f32(1 / (ROOTS[1] - ROOTS[0]))
_MIN_SQUARE, _LAST = f32(RADII[0] ** 2), f32(NODES - 1.001)
_MAX_SPEED2 = 1e25  # keeps the force at the first node within float32


class EllipsoidalTable(NamedTuple):
    """m² = xx x² + 2 xy x y + yy y² + zz z². `stiffest` is that form's largest eigenvalue."""

    speeds2: Array
    xx: f32
    xy: f32
    yy: f32
    zz: f32
    stiffest: f32


class EllipsoidalPotential:
    """Φ(m), with m² = x² + y²/`ratios2[0]` + z²/`ratios2[1]` along axes that are turned by `angle` radians about z.

    `speeds2` holds m dΦ/dm at `RADII`: for a sphere, the square of the circular speed.
    """

    def __init__(self, speeds2: np.ndarray, ratios2: Sequence[float] = (1, 1), angle: float = 0) -> None:
        self._speeds2, self._stiffness = speeds2, 1 / np.array([1.0, *ratios2])
        cosine, sine = math.cos(angle), math.sin(angle)
        axes = np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])
        self._form = axes * self._stiffness @ axes.T
        self._potentials = integral_over_log_radius(speeds2)

    def potential(self, x: np.ndarray) -> np.ndarray:
        return self._at(x, self._potentials)

    def virial(self, x: np.ndarray) -> np.ndarray:
        """x · ∇Φ."""
        return self._at(x, self._speeds2)

    def table(self, device: Device) -> EllipsoidalTable:
        (xx, xy, _), (_, yy, _), (_, _, zz) = self._form
        speeds2 = device.put(np.minimum(self._speeds2, _MAX_SPEED2), f32)
        return EllipsoidalTable(speeds2, *map(f32, (xx, xy, yy, zz, self._stiffness.max())))

    def _at(self, x: np.ndarray, values: np.ndarray) -> np.ndarray:
        (xx, xy, _), (_, yy, _), (_, _, zz) = self._form
        square = x[0] * (xx * x[0] + 2 * xy * x[1]) + yy * x[1] ** 2 + zz * x[2] ** 2
        place = np.clip((square**0.0625 - ROOTS[0]) / (ROOTS[1] - ROOTS[0]), 0, NODES - 1.001)
        node = place.astype(int)
        return values[node] + (place - node) * (values[node + 1] - values[node])


def integral_over_log_radius(values: np.ndarray) -> np.ndarray:
    """∫ `values` d ln m from the first of `RADII` to each."""
    return np.append(0, np.cumsum((values[1:] + values[:-1]) / 2 * np.diff(_LOG_RADII)))


def halo_speeds2(scale_radius: float, inner_slope: float, outer_slope: float, sharpness: float) -> np.ndarray:
    """The squared circular speed at `RADII`, up to a factor, for ρ ∝ x^(−γ) (1 + x^α)^((γ − β)/α), x = r/r_s."""
    log_x = _LOG_RADII - math.log(scale_radius)
    second_order = (inner_slope - outer_slope) / sharpness * np.logaddexp(0, sharpness * log_x)
    shells = np.exp((3 - inner_slope) * log_x + second_order)
    return (shells[0] / (3 - inner_slope) + integral_over_log_radius(shells)) / RADII


@scalar
def place(point: tuple, table: EllipsoidalTable) -> tuple:
    """The node below the point, the fraction of the way to the next, and 1/m²."""
    x, y, z = point[:3]
    square = max(x * (table.xx * x + f32(2) * table.xy * y) + table.yy * y * y + table.zz * z * z, _MIN_SQUARE)
    root = f32(math.sqrt(f32(math.sqrt(f32(math.sqrt(f32(math.sqrt(square))))))))
    along = (root - _FIRST) * _PER_ROOT
    along = along if along < _LAST else _LAST  # also for NaN, which must not become an index
    node = np.int32(along)
    return node, along - f32(node), f32(1) / square


@look_up
def fetch(placed: tuple, table: EllipsoidalTable) -> tuple:
    node = np.uint64(np.uint32(placed[0]))
    return table.speeds2[node], table.speeds2[node + np.uint64(1)]


@scalar
def force(point: tuple, placed: tuple, fetched: tuple, table: EllipsoidalTable) -> tuple:
    """The acceleration, and the square of the highest local frequency."""
    x, y, z = point[:3]
    force_over_m = (fetched[0] + placed[1] * (fetched[1] - fetched[0])) * placed[2]
    return (
        -force_over_m * (table.xx * x + table.xy * y),
        -force_over_m * (table.xy * x + table.yy * y),
        -force_over_m * table.zz * z,
        abs(force_over_m) * table.stiffest,
    )
