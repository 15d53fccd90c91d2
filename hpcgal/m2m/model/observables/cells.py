"""Sums of velocities in cells: boxes on the sky, whole or cut into shells of distance.

A cell has `width` sums. With v along the line of sight, and p and q the proper motions in l and b, they are those of
1, v, v² (width 3); p, p², q, q² (width 7); and v p, v q, p q (width 10), each times the weight. The first three are the
kernels of Long et al. (2013), eqs. 14 to 16.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpcgal.m2m.data.fields import SHELL_WIDTH, SHELLS
from hpcgal.m2m.model.observables.batch import Batch, BatchArrays, View, WeightedParticles, pick_model, view_in
from hpcgal.m2m.model.observables.sky import PixelGrid, SkyIndex, look, map_sky, pixel_of, to_galactic
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.kernels import each_row, scalar
from hpcgal.runtime.single import ONE, f32
from hpcgal.runtime.sums import add_to
from hpcgal.units import KMS_PER_KPC_MASYR

SPEED_UNIT, DISTANCE_UNIT = 256.0, 8.0  # km/s and kpc; they keep the sums of a cell alike in size
MOTION_UNIT = SPEED_UNIT / (DISTANCE_UNIT * KMS_PER_KPC_MASYR)  # mas/yr
MIN_DISTANCE = f32(0.1)  # kpc; a nearer particle's proper motion is taken at this distance


class Observer(NamedTuple):
    """The Sun's velocity, and how many sums a cell has."""

    u: f32
    v: f32
    w: f32
    width: np.int32


class SkyCells:
    def __init__(
        self, bounds: np.ndarray, shelled: np.ndarray, moving: np.ndarray, sun: Sequence[float], width: int
    ) -> None:
        self.first = np.concatenate([[0], np.cumsum(np.where(shelled, SHELLS, 1))])
        self.count, self.width = int(self.first[-1]), width
        self._bounds, self._moving = bounds, moving
        self._observer = Observer(f32(sun[0]), f32(sun[1]), f32(sun[2]), np.int32(width))

    def start(self, device: Device) -> None:
        self._device = device
        self._grid, self._sky = map_sky(device, self._bounds, self.first, self._moving)

    def see_all(self, batch: Batch) -> None:
        device, arrays, rows, count = self._device, batch.arrays, batch.rows, batch.count
        pixels = device.xp.empty((len(rows), 2, count), np.uint16)
        find_pixels(device, rows, count, pixels, arrays.xv, arrays.table, self._grid)
        _visit_cells(device, rows, count, arrays, batch.span, pixels, self._sky, self._observer)


@scalar
def _pick_view(row: int, thread: int, pixels: Array, xv: Array, table: Array, grid: PixelGrid) -> tuple:
    own = row % len(pixels)
    return pixels[own, 0], pixels[own, 1], xv, view_in(table, row), grid


@each_row(_pick_view)
def find_pixels(i: int, direct: Array, turned: Array, xv: Array, view: View, grid: PixelGrid) -> None:
    x, y = to_galactic(xv[0, i], xv[1, i], view)
    direct[i] = pixel_of(view.sun + x, y, xv[2, i], grid)
    turned[i] = pixel_of(view.sun - x, -y, xv[2, i], grid)


@scalar
def _accumulate(sums: Array, gradient: Array, at: int, light: f32, value: f32) -> f32:
    add_to(sums, at, np.int64(light * value))
    return gradient[np.uint64(at)] * value


@scalar
def _visit_image(
    i: int, sums: Array, sample: WeightedParticles, gradient: Array, sky: SkyIndex, sun: Observer, pixel: int, side: f32
) -> None:
    xv, view = sample.xv, sample.viewing
    x, y = to_galactic(side * xv[0, i], side * xv[1, i], view)
    vx, vy = to_galactic(side * view.speed * xv[3, i], side * view.speed * xv[4, i], view)
    x, z, vz = x + view.sun, xv[2, i], view.speed * xv[5, i]
    across, up, distance = look(x, y, z)
    v = (x * vx + y * vy + z * vz) / (distance * f32(SPEED_UNIT))
    light, force = sample.weights[i] * sample.steps_per_weight, f32(0)
    for entry in range(sky.starts[pixel], sky.starts[pixel + 1]):
        if (
            (sky.boxes[entry, 0] <= across)
            & (across < sky.boxes[entry, 1])
            & (sky.boxes[entry, 2] <= up)
            & (up < sky.boxes[entry, 3])
        ):
            shell = np.int32(min(distance * view.size * f32(1 / SHELL_WIDTH), f32(sky.cells[entry, 1])))
            at = sun.width * (sky.cells[entry, 0] + shell)
            force += _accumulate(sums, gradient, at, light, ONE)
            force += _accumulate(sums, gradient, at + 1, light, v) + _accumulate(sums, gradient, at + 2, light, v * v)
            if sun.width > 3:
                mirror, moving = f32(sky.cells[entry, 2]), f32(sky.cells[entry, 3])
                ux, uy, uz = vx - moving * sun.u, vy - moving * sun.v, vz - mirror * moving * sun.w
                flat = x * x + y * y
                unit = f32(DISTANCE_UNIT / SPEED_UNIT) / (
                    f32(math.sqrt(flat)) * max(distance * view.size, MIN_DISTANCE)
                )
                p = (x * uy - y * ux) * unit
                q = (uz * flat - z * (x * ux + y * uy)) * (mirror * unit / distance)
                force += _accumulate(sums, gradient, at + 3, light, p) + _accumulate(
                    sums, gradient, at + 4, light, p * p
                )
                force += _accumulate(sums, gradient, at + 5, light, q) + _accumulate(
                    sums, gradient, at + 6, light, q * q
                )
                if sun.width > 7:
                    force += _accumulate(sums, gradient, at + 7, light, v * p)
                    force += _accumulate(sums, gradient, at + 8, light, v * q)
                    force += _accumulate(sums, gradient, at + 9, light, p * q)
    sample.force_of_change[i] += force


@scalar
def _pick_cells(
    row: int, thread: int, arrays: BatchArrays, span: tuple, pixels: Array, sky: SkyIndex, sun: Observer
) -> tuple:
    sums, sample, gradient = pick_model(row, thread, arrays, span)
    own = row % len(pixels)
    return sums, sample, gradient, pixels[own, 0], pixels[own, 1], sky, sun


@each_row(_pick_cells)
def _visit_cells(
    i: int,
    sums: Array,
    sample: WeightedParticles,
    gradient: Array,
    direct: Array,
    turned: Array,
    sky: SkyIndex,
    sun: Observer,
) -> None:
    if sky.starts[direct[i]] != sky.starts[direct[i] + 1]:
        _visit_image(i, sums, sample, gradient, sky, sun, direct[i], ONE)
    if sky.starts[turned[i]] != sky.starts[turned[i] + 1]:
        _visit_image(i, sums, sample, gradient, sky, sun, turned[i], -ONE)
