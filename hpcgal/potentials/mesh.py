"""A Cartesian mesh of quadratic B-splines that is fine at the centre and reaches to infinity.

Along each axis the cells are even in u = ±(1 − (1 + |x|/a)^(−1/2)), which runs from −1 to 1.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.kernels import ScatterAdd, scalar
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.single import HALF, ONE, ZERO, f32

JUST_INSIDE = f32(1e-3)  # cells
MASS_STEPS = 2.0**58  # fixed-point steps in the total mass


class AxisScale(NamedTuple):
    """An axis as kernels see it."""

    inverse_a: f32
    half_cells: f32


@dataclass(frozen=True)
class Axis:
    cells: int
    central_cell: float

    @property
    def a(self) -> float:
        return self.central_cell * self.cells / 4

    @property
    def splines(self) -> int:
        return self.cells + 2

    @property
    def scale(self) -> AxisScale:
        return AxisScale(f32(1 / self.a), f32(self.cells / 2))

    def position(self, place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """x and dx/d(place), at places counted in cells from −∞."""
        u = 2 * place / self.cells - 1
        q = 1 - np.abs(u)
        return np.sign(u) * self.a * (q**-2 - 1), self.central_cell * q**-3

    def basis(self, place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each spline's value and slope per cell, shape (places, splines)."""
        offset = place[:, None] + 0.5 - np.arange(self.splines)
        inner, outer = np.abs(offset) < 0.5, np.maximum(1.5 - np.abs(offset), 0)
        return np.where(inner, 0.75 - offset**2, outer**2 / 2), np.where(inner, -2 * offset, -np.sign(offset) * outer)

    def quadrature(self, order: int) -> tuple[np.ndarray, np.ndarray]:
        """Gauss-Legendre places and weights, `order` to a cell."""
        nodes, weights = np.polynomial.legendre.leggauss(order)
        return (np.arange(self.cells)[:, None] + (nodes + 1) / 2).ravel(), np.tile(weights / 2, self.cells)


@dataclass(frozen=True)
class Mesh:
    """x and y share the axis `plane`. Arrays on the mesh are indexed [z, x, y]."""

    plane: Axis
    height: Axis

    @property
    def axes(self) -> tuple[Axis, Axis, Axis]:
        return self.height, self.plane, self.plane

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.splines for axis in self.axes)

    def deposit(self, device: Device, ranks: Ranks, xv: Array, shares: Array) -> Array:
        """Each spline's part of the mass, from all ranks' particles and their float32 `shares` of it."""
        side = self.plane.splines
        arguments = (xv, shares, self.plane.scale, self.height.scale, side)
        sums = _deposit(device, xv.shape[1], math.prod(self.shape), *arguments)
        return device.sum_over(ranks, sums).reshape(self.shape) / MASS_STEPS

    def deposit_smooth(self, density: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """The same for a `density(R, |z|)`, by quadrature over one octant and its mirror images."""
        positions, projections = [], []
        for axis in self.axes:
            place, weight = (part[3 * axis.cells // 2 :] for part in axis.quadrature(3))
            position, stretch = axis.position(place)
            projection = axis.basis(place)[0].T * weight * stretch
            positions.append(position)
            projections.append(projection + projection[::-1])
        z, x, y = positions
        return transform(density(np.hypot(x[:, None], y), z[:, None, None]), projections)


def transform(values: Array, matrices: list[Array]) -> Array:
    """Apply one matrix along each of the three axes."""
    along_z, along_x, along_y = matrices
    values = (along_z @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])
    values = along_x @ values
    return (values.reshape(-1, values.shape[2]) @ along_y.T).reshape(*values.shape[:2], -1)


@scalar
def locate(x: f32, axis: AxisScale) -> tuple[f32, f32, f32]:
    """The cell that holds x, how far into it x lies, and the cells per kpc there."""
    q = ONE / f32(math.sqrt(ONE + abs(x) * axis.inverse_a))
    from_centre = axis.half_cells * (ONE - q)
    edge = axis.half_cells - JUST_INSIDE
    from_centre = from_centre if from_centre < edge else edge  # NaN too stays inside the table
    place = axis.half_cells + (from_centre if x > ZERO else -from_centre)
    cell = f32(np.int32(place))
    return cell, place - cell, HALF * axis.half_cells * axis.inverse_a * q * q * q


@scalar
def _spline_weights(t: f32) -> tuple[f32, f32, f32]:
    return HALF * (ONE - t) * (ONE - t), HALF + t * (ONE - t), HALF * t * t


@ScatterAdd
def _deposit(
    i: int, add: Any, sums: Array, xv: Array, shares: Array, plane: AxisScale, height: AxisScale, side: int
) -> None:
    x_cell, x_part, _ = locate(xv[0, i], plane)
    y_cell, y_part, _ = locate(xv[1, i], plane)
    z_cell, z_part, _ = locate(xv[2, i], height)
    along_x, along_y, along_z = _spline_weights(x_part), _spline_weights(y_part), _spline_weights(z_part)
    corner = (np.int64(z_cell) * side + np.int64(x_cell)) * side + np.int64(y_cell)
    mass = shares[i] * f32(MASS_STEPS)
    for a in range(3):
        for b in range(3):
            row, part = corner + (a * side + b) * side, mass * along_z[a] * along_x[b]
            for c in range(3):
                add(sums, row + c, np.int64(part * along_y[c]))
