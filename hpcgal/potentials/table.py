"""The potential that orbits move in: stars, from a table of spline coefficients, plus a rigid halo.

The table holds only what is left of the stars' potential once a Plummer sphere of the same mass is taken
away. That remainder dies off quickly, so the force is right at any distance, however coarse the outer cells.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcgal.potentials.mesh import AxisScale, Mesh, locate
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.kernels import Map, scalar
from hpcgal.runtime.single import HALF, ONE, f32
from hpcgal.units import G

PLUMMER_RADIUS = 2.5  # kpc: near a bar's half-mass radius, which keeps the remainder small

# Look-ups set the speed of an orbit, so each word of the table packs three neighbours in z. Rounded
# coefficients still define a smooth potential, so rounding does not spoil the conservation of energy.
BITS = 21
MASK = 2**BITS - 1
SPILT_BITS = 2 * BITS - 32  # of the middle neighbour, which lie in the upper half of the word


@dataclass(frozen=True)
class Halo:
    """Φ = ½ v_c² ln(1 + r²/r_c²): Long et al. (2013), eq. 18."""

    v_c: float
    r_c: float


class Field(NamedTuple):
    """A whole potential as kernels see it. A coefficient is `floor + quantum` × its 21 bits."""

    words: Array
    side: np.uint32
    plane: AxisScale
    height: AxisScale
    floor: f32
    quantum: f32
    stellar_gm: f32
    halo_v2: f32
    halo_r2: f32


def make_field(device: Device, mesh: Mesh, remainder: Array, mass: float, halo: Halo) -> Field:
    """`remainder` holds the coefficients of the stars' potential less the Plummer sphere's, over GM."""
    low, high = float(remainder.min()), float(remainder.max())
    quantum = (high - low) / (MASK - 1) or 1.0
    low = quantum * math.floor(low / quantum)  # so that zero, the value at infinity, is not rounded
    side, flat = mesh.plane.splines, remainder.reshape(-1)
    words = device.xp.empty(len(flat) - 2 * side**2, np.int64)
    _pack(device, len(words), words, flat.astype(f32), np.uint64(side**2), f32(low), f32(1 / quantum))
    gm = G * mass
    numbers = map(f32, (gm * low, gm * quantum, gm, halo.v_c**2, halo.r_c**2))
    return Field(words, np.uint32(side), mesh.plane.scale, mesh.height.scale, *numbers)


def evaluate(device: Device, field: Field, xv: Array) -> Array:
    """Rows: the stars' potential, the halo's, and the total acceleration in x, y and z."""
    values = device.xp.empty((5, xv.shape[1]), f32)
    _evaluate(device, xv.shape[1], values, device.put(xv, f32), field)
    return values


@scalar
def _rounded(value: f32, low: f32, per_quantum: f32) -> np.int64:
    return min(np.int64((value - low) * per_quantum + HALF), np.int64(MASK))


@Map
def _pack(i: int, words: Array, flat: Array, layer: int, low: f32, per_quantum: f32) -> None:
    at = np.uint64(i)
    words[i] = (
        _rounded(flat[at], low, per_quantum)
        | _rounded(flat[at + layer], low, per_quantum) << BITS
        | _rounded(flat[at + layer + layer], low, per_quantum) << 2 * BITS
    )


@scalar
def spline(first: f32, middle: f32, last: f32, t: f32) -> tuple[f32, f32]:
    """Value and derivative of a quadratic B-spline."""
    rise = middle - first
    slope = rise + t * (last - middle - rise)
    return middle + HALF * (t * (rise + slope) - rise), slope


@scalar
def place(x: f32, y: f32, z: f32, field: Field) -> tuple:
    """The first word of a point's 3 × 3 words; and along each axis its place in its cell and the cells per kpc."""
    x_cell, x_part, x_stretch = locate(x, field.plane)
    y_cell, y_part, y_stretch = locate(y, field.plane)
    z_cell, z_part, z_stretch = locate(z, field.height)
    first = (z_cell * f32(field.side) + x_cell) * f32(field.side) + y_cell  # exact below 2²⁴
    return first, x_part, y_part, z_part, x_stretch, y_stretch, z_stretch


@scalar
def _halves(word: np.int64) -> tuple[np.uint32, np.uint32]:
    return np.uint32(word & 0xFFFFFFFF), np.uint32(word >> 32)


@scalar
def _row(words: Array, at: np.uint64) -> tuple:
    return _halves(words[at]) + _halves(words[at + np.uint64(1)]) + _halves(words[at + np.uint64(2)])


@scalar
def look_up(first: f32, field: Field) -> tuple:
    """The nine words in halves, since twice as many 32-bit numbers fit in a vector register."""
    at, side = np.uint64(np.uint32(np.int32(first))), np.uint64(field.side)
    return _row(field.words, at) + _row(field.words, at + side) + _row(field.words, at + side + side)


@scalar
def _along_z(low: np.uint32, high: np.uint32, t: f32) -> tuple[f32, f32]:
    middle = np.int32(low >> BITS) | np.int32((high & (2**SPILT_BITS - 1)) << (BITS - SPILT_BITS))
    return spline(f32(np.int32(low & MASK)), f32(np.int32(middle)), f32(np.int32(high >> SPILT_BITS)), t)


@scalar
def _along_yz(row: tuple, y_part: f32, z_part: f32) -> tuple[f32, f32, f32]:
    value0, up0 = _along_z(row[0], row[1], z_part)
    value1, up1 = _along_z(row[2], row[3], z_part)
    value2, up2 = _along_z(row[4], row[5], z_part)
    value, across = spline(value0, value1, value2, y_part)
    return value, across, spline(up0, up1, up2, y_part)[0]


@scalar
def gravity(x: f32, y: f32, z: f32, placed: tuple, words: tuple, field: Field) -> tuple[f32, f32, f32, f32]:
    """The stars' potential and the acceleration from stars and halo, given what `place` and `look_up` found."""
    _, x_part, y_part, z_part, x_stretch, y_stretch, z_stretch = placed
    value0, across0, up0 = _along_yz(words[:6], y_part, z_part)
    value1, across1, up1 = _along_yz(words[6:12], y_part, z_part)
    value2, across2, up2 = _along_yz(words[12:], y_part, z_part)
    value, along = spline(value0, value1, value2, x_part)
    across, up = spline(across0, across1, across2, x_part)[0], spline(up0, up1, up2, x_part)[0]

    r2 = x * x + y * y + z * z
    inverse = ONE / f32(math.sqrt(r2 + f32(PLUMMER_RADIUS**2)))
    plummer = field.stellar_gm * inverse
    inward = plummer * inverse * inverse + field.halo_v2 / (r2 + field.halo_r2)
    return (
        field.floor + field.quantum * value - plummer,
        -field.quantum * x_stretch * along - inward * x,
        -field.quantum * y_stretch * across - inward * y,
        -field.quantum * z_stretch * up - inward * z,
    )


@Map
def _evaluate(i: int, values: Array, xv: Array, field: Field) -> None:
    x, y, z = xv[0, i], xv[1, i], xv[2, i]
    placed = place(x, y, z, field)
    values[0, i], values[2, i], values[3, i], values[4, i] = gravity(x, y, z, placed, look_up(placed[0], field), field)
    values[1, i] = HALF * field.halo_v2 * f32(math.log(ONE + (x * x + y * y + z * z) / field.halo_r2))
