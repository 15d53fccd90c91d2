"""The potential as the fit reads it: a quintic spline in ln r and asinh(μ/μ₀), with μ = |z|/r.

A cold torus's energy must be constant to 1e-9 of Φ or better, which is far beyond the cubic table of the action finder.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

from hpcgal.errors import InputError
from hpcgal.potentials.base import Potential
from hpcgal.potentials.meridional import Real
from hpcgal.runtime.devices import Array
from hpcgal.runtime.kernels import scalar
from hpcgal.runtime.single import ONE, f32

# Exact in single precision, so that kernels of either precision share them. Radii run from 1e-4 to 6e4 kpc.
LOG_INNER, ROWS_PER_LOG, ROWS = f32(-9), f32(16), 320
MU_STRETCH, COLUMNS_PER_ASINH, COLUMNS = f32(64), f32(12), 58


def tabulate(potential: Potential) -> np.ndarray:
    """Shape (ROWS, COLUMNS, 6, 6): each cell's polynomial, in rising powers of the place along r and along μ."""
    rows, columns = np.arange(ROWS + 1.0), np.arange(COLUMNS + 1.0)
    columns[-1] = math.asinh(MU_STRETCH) * float(COLUMNS_PER_ASINH)  # the axis, a little beyond the last cell
    r = np.exp(LOG_INNER + rows / ROWS_PER_LOG)[:, None]
    mu = np.minimum(np.sinh(columns / COLUMNS_PER_ASINH) / MU_STRETCH, 1)
    values = potential.potential_at(r * np.sqrt(1 - mu**2), r * mu)
    if not np.isfinite(values).all():
        where = r[~np.isfinite(values).all(axis=1), 0]
        raise InputError(f"the potential is not finite at r = {where[0]:.3g} to {where[-1]:.3g} kpc")
    knots = np.r_[[0] * 6, columns[2:-3], [columns[-1]] * 6]
    flat_at_plane = [(1, np.zeros(len(r)))], None
    # Small vertical differences keep their digits when the plane's value is held apart.
    cells = _powers(make_interp_spline(columns, (values - values[:, :1]).T, 5, knots, flat_at_plane), columns)
    cells[0] += values[:, 0]
    cells = _powers(make_interp_spline(rows, cells.transpose(2, 1, 0), 5), rows)
    return np.ascontiguousarray(cells.transpose(1, 2, 0, 3))


def _powers(spline: BSpline, edges: np.ndarray) -> np.ndarray:
    return np.array([spline(edges[:-1], power) / math.factorial(power) for power in range(6)])


@scalar
def _cell(place: Real, count: int) -> tuple:
    """Any place, even NaN, gives a cell in the table."""
    cell = int(min(place, f32(count - 1))) if place > f32(0) else 0
    return np.uint64(cell), place - f32(cell)


@scalar
def look_up(r: Real, mu: Real, cells: Array) -> tuple:
    """Φ, ∂Φ/∂ln r and ∂Φ/∂μ. Φ is NaN beyond the table."""
    real, stretched = type(r), abs(mu) * MU_STRETCH
    cosh = real(math.sqrt(ONE + stretched * stretched))
    row, t = _cell((real(math.log(r)) - LOG_INNER) * ROWS_PER_LOG, ROWS)
    column, u = _cell(real(math.log(stretched + cosh)) * COLUMNS_PER_ASINH, COLUMNS)
    value, by_t, by_u = real(0), real(0), real(0)
    for down in range(6):
        inner, derivative = real(0), real(0)
        for across in range(6):
            inner, derivative = inner * u + cells[row, column, 5 - down, 5 - across], derivative * u + inner
        value, by_t, by_u = value * t + inner, by_t * t + value, by_u * t + derivative
    by_mu = by_u * COLUMNS_PER_ASINH * MU_STRETCH / cosh
    return value if f32(0) <= t <= ONE else real(math.nan), by_t * ROWS_PER_LOG, by_mu if mu > f32(0) else -by_mu
