"""What happens to each particle at an update: it is observed, and its weight is changed.

`weights` are in units of 1/N. A particle adds w to its ring, and w, w v and w v² to each cell of a field that
holds one of its images. `pushes` has the same layout as those sums, and gives −Δ ln w for a particle as
ring + Σ (a + b v + c v²) over those cells.
"""

import math
from typing import Any

import numpy as np

from hpcgal.m2m.density import RINGS
from hpcgal.m2m.fields import SHELL_WIDTH
from hpcgal.m2m.sky import Grid, Sky, View, look, pixel_of, to_galactic
from hpcgal.potentials.mesh import HALF, ONE, f32
from hpcgal.runtime.devices import Array
from hpcgal.runtime.kernels import Map, ScatterAdd, scalar

SPEED_UNIT = 256.0  # km/s; keeps the three sums of a cell alike in size
LIGHT_STEPS = 2.0**50  # fixed-point steps in the total light
CAPPED = RINGS  # index of the sum that counts pushes that were too large
FIRST_CELL = RINGS + 1
LIGHTEST, HEAVIEST = f32(1e-15), f32(1e12)


@Map
def find_pixels(i: int, direct: Array, turned: Array, xv: Array, view: View, grid: Grid) -> None:
    x, y = to_galactic(xv[0, i], xv[1, i], view)
    direct[i] = pixel_of(view.sun + x, y, xv[2, i], grid)
    turned[i] = pixel_of(view.sun - x, -y, xv[2, i], grid)


@scalar
def _visit_fields(
    i: int,
    add: Any,
    sums: Array,
    xv: Array,
    view: View,
    sky: Sky,
    pushes: Array,
    pixel: int,
    side: f32,
    light: f32,
) -> f32:
    """Add one image of a particle to the fields that hold it, and return their push."""
    x, y = to_galactic(side * xv[0, i], side * xv[1, i], view)
    vx, vy = to_galactic(side * xv[3, i], side * xv[4, i], view)
    x, z = x + view.sun, xv[2, i]
    across, up, distance = look(x, y, z)
    v = (x * vx + y * vy + z * xv[5, i]) / (distance * f32(SPEED_UNIT))
    push = f32(0)
    for entry in range(sky.starts[pixel], sky.starts[pixel + 1]):
        if (
            (sky.boxes[entry, 0] <= across)
            & (across < sky.boxes[entry, 1])
            & (sky.boxes[entry, 2] <= up)
            & (up < sky.boxes[entry, 3])
        ):
            shell = np.int32(min(distance * f32(1 / SHELL_WIDTH), f32(sky.cells[entry, 1])))
            at = FIRST_CELL + 3 * (sky.cells[entry, 0] + shell)
            add(sums, at, np.int64(light))
            add(sums, at + 1, np.int64(light * v))
            add(sums, at + 2, np.int64(light * v * v))
            push += pushes[at] + v * (pushes[at + 1] + v * pushes[at + 2])
    return push


@ScatterAdd
def observe_and_push(
    i: int,
    add: Any,
    sums: Array,
    weights: Array,
    xv: Array,
    rings: Array,
    direct: Array,
    turned: Array,
    view: View,
    sky: Sky,
    pushes: Array,
    rescale: f32,
    steps_per_weight: f32,
) -> None:
    """The rings get the new weight, so that their total is the sum that the constraint acts on."""
    weight = weights[i] * rescale
    push = pushes[rings[i]]
    if sky.starts[direct[i]] != sky.starts[direct[i] + 1]:
        push += _visit_fields(i, add, sums, xv, view, sky, pushes, direct[i], ONE, weight * steps_per_weight)
    if sky.starts[turned[i]] != sky.starts[turned[i] + 1]:
        push += _visit_fields(i, add, sums, xv, view, sky, pushes, turned[i], -ONE, weight * steps_per_weight)
    if not abs(push) <= ONE:
        add(sums, CAPPED, 1)
        push = ONE if push > ONE else -ONE
    # This ratio is exp(−push) to second order, and positive.
    weight = min(max(weight * (ONE - HALF * push) / (ONE + HALF * push), LIGHTEST), HEAVIEST)
    weights[i] = weight
    add(sums, rings[i], np.int64(weight * steps_per_weight))


@Map
def relax_to_prior(i: int, weights: Array, rescale: f32, decay: f32, offset: f32) -> None:
    """The exact solution of d ln w/dt = −ε μ (ln w + offset)."""
    weights[i] = math.exp((f32(math.log(weights[i] * rescale)) + offset) * decay - offset)


@Map
def track_range(i: int, weights: Array, least: Array, greatest: Array, total: Array, rescale: f32) -> None:
    weight = weights[i] * rescale
    least[i], greatest[i] = min(least[i], weight), max(greatest[i], weight)
    total[i] += weight
