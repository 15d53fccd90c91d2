"""Any potential, as quadratic splines on a lattice whose cells grow in proportion to the distance from the centre.

Positions are columns, of shape (3, n), in any unit of length in which the orbits of interest have a size near 1.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hpcgal.potentials.table import spline
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.kernels import look_up, scalar
from hpcgal.runtime.single import HALF, ONE, ZERO, f32

NODES = {1: 1024, 2: 192, 3: 64}  # a side, by the number of axes; even, so that none lies on a singular centre
STEP = 1e-4  # of the radius: the finite-difference step


class Axis(NamedTuple):
    """x lies `per_root` × ((|x| + `core`)^(1/8) − `root`) cells from the `middle`. An unused axis has no `per_root`."""

    core: f32
    root: f32
    per_root: f32
    middle: f32


class LatticeTable(NamedTuple):
    coefficients: Array
    x: Axis
    y: Axis
    z: Axis
    row: np.uint64
    layer: np.uint64
    axial: bool


class LatticePotential:
    """`function` gives Φ. Along each axis the cells are even within `cores`, and go out to `reach`.

    Φ does not depend on an axis whose core is 0. If it is `axial`, x stands for R, and y is unused.
    """

    def __init__(
        self, function: Callable[[np.ndarray], np.ndarray], cores: Sequence[float], reach: float, axial: bool = False
    ) -> None:
        self.potential, self._reach, self._axial = function, reach, axial
        self._cores = np.multiply(cores, [1, not axial, 1])

    def virial(self, x: np.ndarray) -> np.ndarray:
        """x · ∇Φ."""
        return (self.potential(x * (1 + STEP)) - self.potential(x * (1 - STEP))) / (2 * STEP)

    def table(self, device: Device) -> LatticeTable:
        (x, y, z), coefficients = self._splines
        _, rows, row = coefficients.shape
        flat = device.put(coefficients.reshape(-1), f32)
        return LatticeTable(flat, x, y, z, np.uint64(row), np.uint64(rows * row), self._axial)

    @cached_property
    def _splines(self) -> tuple[tuple[Axis, ...], np.ndarray]:
        from scipy.ndimage import spline_filter

        count = NODES[int(np.count_nonzero(self._cores))]
        axes, nodes = zip(*(_axis(core, self._reach, count) for core in self._cores), strict=True)
        points = np.array(np.meshgrid(abs(nodes[0]) if self._axial else nodes[0], *nodes[1:], indexing="ij"))
        values = self.potential(points.reshape(3, -1)).reshape(points.shape[1:])
        # Float32 has the most digits for the small differences near the centre if Φ is about zero there.
        values = values - self.potential(3 * self._cores[:, None])
        padding = [(0, 0) if core else (1, 1) for core in self._cores]
        return axes, np.pad(spline_filter(values, order=2, mode="reflect"), padding, mode="edge")


def _axis(core: float, reach: float, count: int) -> tuple[Axis, np.ndarray]:
    if not core:
        return Axis(ONE, ONE, ZERO, HALF), np.zeros(1)
    root, cells = core**0.125, np.arange(count) - (count - 1) / 2
    per_root = cells[-1] / ((reach + core) ** 0.125 - root)
    nodes = np.sign(cells) * ((abs(cells) / per_root + root) ** 8 - core)
    return Axis(*map(f32, (core, root, per_root, count / 2 - 1))), nodes


@scalar
def _locate(x: f32, axis: Axis) -> tuple:
    """The first of three nodes, the place in the cell, and cells per length: none outside, where the force ends."""
    size = abs(x) + axis.core
    root = f32(math.sqrt(f32(math.sqrt(f32(math.sqrt(size))))))
    cells, max_cells = (root - axis.root) * axis.per_root, axis.middle - f32(0.01)
    inside = cells < max_cells
    cells = cells if inside else max_cells
    along = axis.middle + (cells if x > ZERO else -cells)
    node = np.int32(along)
    return node, along - f32(node), axis.per_root * root / (f32(8) * size) if inside else ZERO


@scalar
def _first(point: tuple, table: LatticeTable) -> f32:
    x, y = point[:2]
    return f32(math.sqrt(x * x + y * y + f32(1e-30))) if table.axial else x


@scalar
def place(point: tuple, table: LatticeTable) -> tuple:
    return _locate(_first(point, table), table.x) + _locate(point[1], table.y) + _locate(point[2], table.z)


@scalar
def _along_z(at: np.uint64, part: f32, values: Array) -> tuple[f32, f32]:
    return spline(values[at], values[at + np.uint64(1)], values[at + np.uint64(2)], part)


@scalar
def _along_yz(at: np.uint64, placed: tuple, table: LatticeTable) -> tuple[f32, f32, f32]:
    value0, up0 = _along_z(at, placed[7], table.coefficients)
    value1, up1 = _along_z(at + table.row, placed[7], table.coefficients)
    value2, up2 = _along_z(at + table.row + table.row, placed[7], table.coefficients)
    value, across = spline(value0, value1, value2, placed[4])
    return value, across, spline(up0, up1, up2, placed[4])[0]


@look_up
def fetch(placed: tuple, table: LatticeTable) -> tuple:
    """The gradient, per cell."""
    at = np.uint64(placed[0]) * table.layer + np.uint64(placed[3]) * table.row + np.uint64(placed[6])
    value0, across0, up0 = _along_yz(at, placed, table)
    value1, across1, up1 = _along_yz(at + table.layer, placed, table)
    value2, across2, up2 = _along_yz(at + table.layer + table.layer, placed, table)
    part = placed[1]
    along = spline(value0, value1, value2, part)[1]
    return along, spline(across0, across1, across2, part)[0], spline(up0, up1, up2, part)[0]


@scalar
def force(point: tuple, placed: tuple, fetched: tuple, table: LatticeTable) -> tuple:
    """The acceleration, and the square of the highest local frequency."""
    x, y, z = point[:3]
    first = _first(point, table)
    along, across, up = -fetched[0] * placed[2], -fetched[1] * placed[5], -fetched[2] * placed[8]
    rate = max(abs(along) / (abs(first) + table.x.core), abs(across) / (abs(y) + table.y.core))
    rate = max(rate, abs(up) / (abs(z) + table.z.core))
    outward = along / first if table.axial else ZERO
    return outward * x if table.axial else along, outward * y if table.axial else across, up, rate
