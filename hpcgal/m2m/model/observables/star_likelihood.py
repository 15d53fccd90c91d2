"""Single stars' likelihoods in the Gaussians of their cells, and their gradients.

The kernel takes stars in runs: a few dozen of one box, at similar distances. Its loops over them vectorise on a CPU.
"""

import math
from typing import NamedTuple

import numpy as np

from hpcgal.m2m.data.fields import SHELLS
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.elementary import exp, log
from hpcgal.runtime.kernels import each_row, scalar
from hpcgal.runtime.single import HALF, ONE, ZERO, f32
from hpcgal.runtime.sums import add_to, collect, new_sums, own_copy

WIDTH = 10  # of a cell: its abundance, three means and six covariances
STEPS = 2.0**26  # fixed-point steps in one star's part of a sum
MAX_RUN = 64
VALUE, KNOWN, NOISE, LOG_OUTLIER = 0, 3, 6, 10


class StarTable(NamedTuple):
    """This rank's stars. Velocities are in the cells' units."""

    # Rows: three values, 0 if missing; whether each is known; their variances, and the covariance of the proper
    # motions; and the likelihood as an outlier, without the Gaussians' factors of √2π.
    rows: Array
    shells: Array  # (SHELLS, n): the weight of each distance
    runs: Array  # each has a box, a range of stars, and the range of shells in which they have weight


def cut_into_runs(box: np.ndarray, distance: np.ndarray) -> list[np.ndarray]:
    """The stars of each run."""
    order = np.lexsort((distance, box))
    places = np.arange(len(box)) - np.searchsorted(box[order], box[order])
    return np.split(order, np.flatnonzero(places % MAX_RUN == 0)[1:])


def describe_runs(boxes: list[int], lengths: list[int], shells: np.ndarray) -> np.ndarray:
    """`StarTable.runs`."""
    ends = np.cumsum([0, *lengths])
    used = np.logical_or.reduceat(shells > 0, ends[:-1], axis=1)
    return np.column_stack([boxes, ends[:-1], ends[1:], used.argmax(axis=0), SHELLS - used[::-1].argmax(axis=0)])


@scalar
def _gaussian(i: int, rows: Array, cell: tuple) -> tuple:
    """A star's likelihood in a cell, over that as an outlier; C⁻¹ × its offset from the mean; and C⁻¹."""
    has0, has1, has2 = rows[KNOWN, i], rows[KNOWN + 1, i], rows[KNOWN + 2, i]
    r0 = has0 * (rows[VALUE, i] - cell[1])
    r1 = has1 * (rows[VALUE + 1, i] - cell[2])
    r2 = has2 * (rows[VALUE + 2, i] - cell[3])
    # A missing component gets a variance of 1 and no covariance, so it drops out.
    c00 = has0 * (cell[4] + rows[NOISE, i]) + (ONE - has0)
    c11 = has1 * (cell[5] + rows[NOISE + 1, i]) + (ONE - has1)
    c22 = has2 * (cell[6] + rows[NOISE + 2, i]) + (ONE - has2)
    c01, c02, c12 = has0 * has1 * cell[7], has0 * has2 * cell[8], has1 * has2 * (cell[9] + rows[NOISE + 3, i])
    a00, a01, a02 = c11 * c22 - c12 * c12, c02 * c12 - c01 * c22, c01 * c12 - c02 * c11
    inverse = ONE / max(c00 * a00 + c01 * a01 + c02 * a02, f32(1e-5) * c00 * c11 * c22)
    i00, i01, i02 = a00 * inverse, a01 * inverse, a02 * inverse
    i11, i22 = (c00 * c22 - c02 * c02) * inverse, (c00 * c11 - c01 * c01) * inverse
    i12 = (c01 * c02 - c00 * c12) * inverse
    g0, g1, g2 = i00 * r0 + i01 * r1 + i02 * r2, i01 * r0 + i11 * r1 + i12 * r2, i02 * r0 + i12 * r1 + i22 * r2
    exponent = -HALF * abs(r0 * g0 + r1 * g1 + r2 * g2) - rows[LOG_OUTLIER, i]
    ratio = exp(min(max(exponent, f32(-30)), f32(60))) * f32(math.sqrt(inverse))
    return ratio, g0, g1, g2, i00 * has0, i11 * has1, i22 * has2, i01, i02, i12


@scalar
def _cell(cells: Array, number: int) -> tuple:
    c = cells[number]
    return c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7], c[8], c[9]


@scalar
def _gradient(stars: StarTable, mixed: Array, first: np.uint64, end: np.uint64, shell: int, cell: tuple) -> tuple:
    """The gradient of a run's ln L, with respect to the cell's ln abundance, means and covariances."""
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = s9 = np.int64(0)
    for i in range(first, end):
        ratio, g0, g1, g2, i00, i11, i22, i01, i02, i12 = _gaussian(i, stars.rows, cell)
        mix, total = mixed[0, i], mixed[1, i]
        share = stars.shells[shell, i] * cell[0] * f32(STEPS) / (total + mix)
        here = share * ratio
        s0 += np.int64(here - share * (total / mix))
        s1, s2, s3 = s1 + np.int64(here * g0), s2 + np.int64(here * g1), s3 + np.int64(here * g2)
        s4 += np.int64(here * HALF * (g0 * g0 - i00))
        s5 += np.int64(here * HALF * (g1 * g1 - i11))
        s6 += np.int64(here * HALF * (g2 * g2 - i22))
        s7 += np.int64(here * (g0 * g1 - i01))
        s8 += np.int64(here * (g0 * g2 - i02))
        s9 += np.int64(here * (g1 * g2 - i12))
    return s0, s1, s2, s3, s4, s5, s6, s7, s8, s9


def star_log_likelihoods(device: Device, stars: StarTable, cells: Array) -> np.ndarray:
    """For each model's table of `cells`: the gradient for each cell, and then each box's ln L."""
    models, count, _ = cells.shape
    sums = new_sums(device, models, WIDTH * count + count // SHELLS)
    mixed = device.xp.empty((models if device.is_gpu else 1, 2, stars.rows.shape[1]), f32)
    _sum_run(device, range(models), len(stars.runs), sums, stars, mixed, cells)
    return collect(device, sums)


@scalar
def _pick_cells(model: int, thread: int, sums: Array, stars: StarTable, mixed: Array, cells: Array) -> tuple:
    return sums[own_copy(sums, thread), model], stars, mixed[model % len(mixed)], cells[model]


@each_row(_pick_cells)
def _sum_run(run: int, sums: Array, stars: StarTable, mixed: Array, cells: Array) -> None:
    """`mixed` is room for each star's weight of all shells, and its likelihood in them."""
    box, first, end = stars.runs[run, 0], np.uint64(stars.runs[run, 1]), np.uint64(stars.runs[run, 2])
    nearest, beyond = stars.runs[run, 3], stars.runs[run, 4]
    for i in range(first, end):
        mixed[0, i] = mixed[1, i] = ZERO
    for shell in range(nearest, beyond):
        cell = _cell(cells, box * SHELLS + shell)
        for i in range(first, end):
            share, ratio = stars.shells[shell, i] * cell[0], _gaussian(i, stars.rows, cell)[0]
            mixed[0, i] += share
            mixed[1, i] += share * ratio
    log_likelihood = np.int64(0)
    for i in range(first, end):
        log_likelihood += np.int64((log(ONE + mixed[1, i] / mixed[0, i]) + stars.rows[LOG_OUTLIER, i]) * f32(STEPS))
    add_to(sums, WIDTH * len(cells) + box, log_likelihood)
    for shell in range(nearest, beyond):
        gradient = _gradient(stars, mixed, first, end, shell, _cell(cells, box * SHELLS + shell))
        for column in range(WIDTH):
            add_to(sums, WIDTH * (box * SHELLS + shell) + column, gradient[column])
