"""An axisymmetric potential as kernels read it: a bicubic spline in r and μ = |z|/r.

The knots of 1 + r/inner and of 1 + 63μ are the floats with short mantissas. So cells grow geometrically away from the
centre and from the plane, and a point's cell is read from its bits, with no logarithm. Kernels take their precision,
single or double, from the table.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy import int32 as i32
from scipy.interpolate import CubicSpline

from hpcgal.errors import InputError
from hpcgal.potentials.base import Potential
from hpcgal.runtime.devices import Array
from hpcgal.runtime.kernels import scalar

type Real = Any  # float32 or float64

RADIAL_BITS, ANGULAR_BITS, ANGULAR_OCTAVES = 4, 3, 6
COLUMNS = ANGULAR_OCTAVES << ANGULAR_BITS
MU_STRETCH = f32(2**ANGULAR_OCTAVES - 1)
LAST_MU = np.nextafter(f32(2**ANGULAR_OCTAVES), f32(0))
MANTISSA, BITS_OF_ONE, EXPONENT = 23, 127 << 23, 255 << 23


class Meridional(NamedTuple):
    """`cells` holds 16 coefficients a cell, in rising powers of the place along r and then, fastest, along μ."""

    cells: Array
    per_inner: Real
    last_radius: f32  # the largest 1 + r/inner that lies in a cell


class Place(NamedTuple):
    cell: i32
    along_r: Real
    along_mu: Real
    cells_per_r: Real
    cells_per_mu: Real


def tabulate(potential: Potential, inner: float, outer: float) -> Meridional:
    """In double precision, from the centre to at least `outer`, with cells of `inner`/16 at the centre."""
    radial = _knots(math.ceil(math.log2(1 + outer / inner)), RADIAL_BITS)
    r, mu = inner * (radial - 1), (_knots(ANGULAR_OCTAVES, ANGULAR_BITS) - 1) / float(MU_STRETCH)
    sampled = np.maximum(r, r[1] * 1e-3)[:, None]  # a cusp may be infinite at the centre itself
    values = potential.potential_at(sampled * np.sqrt(1 - mu**2), sampled * mu)
    if not np.isfinite(values).all():
        where = r[~np.isfinite(values).all(axis=1)]
        raise InputError(f"the potential is not finite at r = {where[0]:.3g} to {where[-1]:.3g} kpc; narrow `radii`")
    values[0] = np.maximum(values[0], values[1] - 4 * np.abs(values[2] - values[1]))  # or a point mass would ring
    flat_in_plane = (1, np.zeros(len(r))), "not-a-knot"
    cells = _in_cell_units(CubicSpline(mu, values.T, bc_type=flat_in_plane))
    cells = _in_cell_units(CubicSpline(r, cells.transpose(2, 1, 0)))
    return Meridional(cells.transpose(1, 2, 0, 3).ravel(), 1 / inner, np.nextafter(f32(radial[-1]), f32(0)))


def _knots(octaves: int, bits: int) -> np.ndarray:
    octave, part = np.divmod(np.arange((octaves << bits) + 1), 1 << bits)
    return np.ldexp(1 + part / (1 << bits), octave)


def _in_cell_units(spline: CubicSpline) -> np.ndarray:
    return spline.c[::-1] * (np.diff(spline.x) ** np.arange(4)[:, None]).reshape(4, -1, *[1] * (spline.c.ndim - 2))


@scalar
def _locate(x: Real, last: f32, bits: int) -> tuple[i32, Real, Real]:
    """The cell of x ≥ 1, the place in it, and the cells per unit of x. Any x, even NaN, gives a cell in the table."""
    rounded = f32(x)
    rounded = rounded if rounded < last else last
    word, shift = f32(rounded if rounded > f32(1) else f32(1)).view(i32), MANTISSA - bits
    knot = i32(word & -(1 << shift)).view(f32)
    density = i32(2 * BITS_OF_ONE - (word & EXPONENT) + (bits << MANTISSA)).view(f32)
    return i32(i32(word - BITS_OF_ONE) >> shift), (x - knot) * density, type(x)(density)


@scalar
def place(r: Real, mu: Real, table: Meridional) -> Place:
    row, along_r, per_r = _locate(f32(1) + r * table.per_inner, table.last_radius, RADIAL_BITS)
    column, along_mu, per_mu = _locate(f32(1) + mu * MU_STRETCH, LAST_MU, ANGULAR_BITS)
    return Place(i32(row * COLUMNS + column), along_r, along_mu, per_r * table.per_inner, per_mu * MU_STRETCH)


@scalar
def _four(cells: Array, at: np.uint64, step: int) -> tuple:
    return cells[at], cells[at + np.uint64(step)], cells[at + np.uint64(2 * step)], cells[at + np.uint64(3 * step)]


@scalar
def _cubic(c: tuple, t: Real) -> Real:
    return c[0] + t * (c[1] + t * (c[2] + t * c[3]))


@scalar
def _slope(c: tuple, t: Real) -> Real:
    return c[1] + t * (f32(2) * c[2] + t * f32(3) * c[3])


@scalar
def _along_r(cell: i32, t: Real, table: Meridional) -> tuple:
    """The cubic in μ at the point's radius."""
    first, cells = np.uint64(np.uint32(cell)) * np.uint64(16), table.cells
    return (
        _cubic(_four(cells, first, 4), t),
        _cubic(_four(cells, first + np.uint64(1), 4), t),
        _cubic(_four(cells, first + np.uint64(2), 4), t),
        _cubic(_four(cells, first + np.uint64(3), 4), t),
    )


@scalar
def value(cell: i32, along_r: Real, along_mu: Real, table: Meridional) -> Real:
    return _cubic(_along_r(cell, along_r, table), along_mu)


@scalar
def value_and_slopes(at: Place, table: Meridional) -> tuple:
    """Φ, ∂Φ/∂r and ∂Φ/∂μ."""
    first, cells, t = np.uint64(np.uint32(at.cell)) * np.uint64(16), table.cells, at.along_mu
    in_r = (
        _cubic(_four(cells, first, 1), t),
        _cubic(_four(cells, first + np.uint64(4), 1), t),
        _cubic(_four(cells, first + np.uint64(8), 1), t),
        _cubic(_four(cells, first + np.uint64(12), 1), t),
    )
    in_mu = _along_r(at.cell, at.along_r, table)
    return _cubic(in_mu, t), _slope(in_r, at.along_r) * at.cells_per_r, _slope(in_mu, t) * at.cells_per_mu


@scalar
def value_in_plane(at: Place, table: Meridional) -> Real:
    """Φ at the point's r, and μ = 0."""
    cell = np.uint32(at.cell)
    first = np.uint64(cell - np.uint32(cell % np.uint32(COLUMNS))) * np.uint64(16)
    return _cubic(_four(table.cells, first, 4), at.along_r)
