"""The focal distance Δ of each orbit, from its energy and a rough third integral.

A potential is of Stäckel form where Δ² Φ_Rz = (z² − R²) Φ_Rz + 3z Φ_R − 3R Φ_z + Rz (Φ_RR − Φ_zz). Both sides are
averaged over the heights that an orbit reaches, at the radius of the circular orbit with its energy.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hpcgal.potentials.base import Potential
from hpcgal.potentials.meridional import Real
from hpcgal.runtime.devices import Array
from hpcgal.runtime.elementwise import over
from hpcgal.runtime.kernels import scalar
from hpcgal.runtime.single import f32

ROWS, COLUMNS = 128, 16  # ROWS is a power of two, for the bisection
SINES = np.sin(np.linspace(0.06, 1.2, 20) ** 2)  # of the latitudes that are sampled
FINITE_DIFFERENCE_STEP = 1e-3  # in ln r and in latitude


class Focus(NamedTuple):
    """Rows are circular orbits. Columns are even in (I₃/L_c²)^¼ from 0 to 1, where I₃ is the rough third integral."""

    energies: Array
    per_momentum2: Array
    squares: Array  # Δ²


def tabulate(potential: Potential, inner: float, outer: float, fixed: float | None) -> Focus:
    r = np.geomspace(inner, outer, ROWS)
    Phi, speed2 = potential.potential_at(r, 0 * r), np.abs(r * potential.gradient_at(r, 0 * r)[0])
    energies = np.maximum.accumulate(Phi + speed2 / 2)
    squares = _best_squares(potential, r, Phi, speed2) if fixed is None else np.full((ROWS, COLUMNS), fixed**2)
    return Focus(energies, over(1, r**2 * speed2), squares.ravel())


def _best_squares(potential: Potential, radii: np.ndarray, Phi: np.ndarray, speed2: np.ndarray) -> np.ndarray:
    r, cosines = radii[:, None], np.sqrt(1 - SINES**2)
    R, z = r * cosines, r * SINES

    def gradient(outwards: float, upwards: float) -> np.ndarray:
        moved, latitude = r * (1 + outwards), np.arcsin(SINES) + upwards
        return np.array(potential.gradient_at(moved * np.cos(latitude), moved * np.sin(latitude)))

    (outward, upward), per_step = gradient(0, 0), 1 / (2 * FINITE_DIFFERENCE_STEP * r)
    along, across = (
        (gradient(FINITE_DIFFERENCE_STEP, 0) - gradient(-FINITE_DIFFERENCE_STEP, 0)) * per_step,
        (gradient(0, FINITE_DIFFERENCE_STEP) - gradient(0, -FINITE_DIFFERENCE_STEP)) * per_step,
    )
    (RR, Rz), zz = cosines * along - SINES * across, SINES * along[1] + cosines * across[1]
    moment = (z**2 - R**2) * Rz + 3 * z * outward - 3 * R * upward + R * z * (RR - zz)

    # Row k of the weights is for an orbit that turns at latitude k.
    weights = np.tril(np.ones((len(SINES),) * 2)) * np.gradient(SINES)
    weights[np.diag_indices_from(weights)] /= 2
    by_latitude = np.clip(over((moment * Rz) @ weights.T, (Rz * Rz) @ weights.T), 0, radii[-1] ** 2)

    lift = over(2 * (potential.potential_at(R, z) - Phi[:, None]), speed2[:, None])
    reach = np.maximum.accumulate(np.abs(SINES**2 + lift), axis=1) ** 0.25
    return np.array([np.interp(np.linspace(0, 1, COLUMNS), *row) for row in zip(reach, by_latitude, strict=True)])


@scalar
def _share(x: Real) -> Real:
    """Clipped to [0, 1], with NaN as 0."""
    return (x if x < f32(1) else type(x)(1)) if x > f32(0) else type(x)(0)


@scalar
def _between(values: Array, at: int, share: Real) -> Real:
    low = values[np.uint64(at)]
    return low + share * (values[np.uint64(at + 1)] - low)


@scalar
def find_row(energy: Real, focus: Focus) -> tuple:
    """The circular orbit just below `energy`, the share of the way to the next, and 1/L_c² there."""
    row, stride = 0, ROWS // 2
    while stride:
        row += stride * (focus.energies[np.uint64(row + stride)] <= energy)
        stride //= 2
    row = min(row, ROWS - 2)
    low = focus.energies[np.uint64(row)]
    share = _share((energy - low) / (focus.energies[np.uint64(row + 1)] - low))
    return row, share, _between(focus.per_momentum2, row, share)


@scalar
def focal_square(energy: Real, third: Real, focus: Focus) -> Real:
    row, share, per_momentum2 = find_row(energy, focus)
    across = type(energy)(math.sqrt(math.sqrt(_share(third * per_momentum2)))) * f32(COLUMNS - 1)
    column = min(int(across), COLUMNS - 2)
    low = _between(focus.squares, row * COLUMNS + column, across - f32(column))
    return low + share * (_between(focus.squares, (row + 1) * COLUMNS + column, across - f32(column)) - low)
