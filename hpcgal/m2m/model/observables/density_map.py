"""The mass in each cell of a user's three-dimensional density."""

from typing import NamedTuple

import numpy as np

from hpcgal.m2m.data.density_table import DensityMap
from hpcgal.m2m.model.observables.base import IMAGES
from hpcgal.m2m.model.observables.batch import STEPS, Batch, View
from hpcgal.m2m.model.observables.binned import MIRRORS, Binned, Stars
from hpcgal.runtime.devices import Array
from hpcgal.runtime.kernels import each_row, scalar
from hpcgal.runtime.single import ZERO, f32


class DensityGrid(NamedTuple):
    """A point's place, in cells, is its position × `per_kpc` − `offset`."""

    per_kpc: tuple[f32, f32, f32]
    offset: tuple[f32, f32, f32]
    shape: tuple[f32, f32, f32]


class MappedDensity(Binned):
    can_be_held_out = False  # its neighbours predict a cell too well for that to be a test

    def __init__(self, given: DensityMap, lambda_: float) -> None:
        self._given, self._volume = given, float(given.spacing.prod())
        super().__init__("density_map", "mass", given.density * self._volume, given.error * self._volume, lambda_)

    def locate(self, stars: Stars) -> Array:
        per_kpc = self.device.put([stars.sample.viewing.size / self._given.spacing], f32)
        return self._cells(stars.sample.xv, range(1), per_kpc, stars.side, stars.height)[0]

    def see_all(self, batch: Batch) -> None:
        sizes = View(*batch.table.T[:STEPS]).size
        per_kpc = self.device.put(np.divide.outer(sizes, self._given.spacing), f32)
        for side, height in MIRRORS:
            self._add_up(batch, self._cells(batch.arrays.xv, batch.rows, per_kpc, f32(side), f32(height)), 1 / IMAGES)

    def _cells(self, xv: Array, rows: range, per_kpc: Array, side: f32, height: f32) -> Array:
        given, cells = self._given, self.device.xp.empty((len(rows), xv.shape[1]), np.int32)
        offset, shape = (tuple(map(f32, part)) for part in (given.first / given.spacing - 0.5, given.density.shape))
        _find_cells(self.device, rows, xv.shape[1], cells, xv, per_kpc, side, height, offset, shape)
        return cells

    def arrays(self, model: np.ndarray) -> dict[str, np.ndarray]:
        given, shape = self._given, self._given.density.shape
        axes = {name: given.first[k] + given.spacing[k] * np.arange(shape[k]) for k, name in enumerate("xyz")}
        return axes | {"value": given.density, "error": given.error, "model": model.reshape(shape) / self._volume}


@scalar
def _pick_lattice(
    row: int, thread: int, cells: Array, xv: Array, per_kpc: Array, side: f32, height: f32, offset: tuple, shape: tuple
) -> tuple:
    mirrored = side * per_kpc[row, 0], side * per_kpc[row, 1], height * per_kpc[row, 2]
    return cells[row % len(cells)], xv, DensityGrid(mirrored, offset, shape)


@each_row(_pick_lattice)
def _find_cells(i: int, cells: Array, xv: Array, lattice: DensityGrid) -> None:
    cell, inside = ZERO, True
    for axis in range(3):
        place = xv[axis, i] * lattice.per_kpc[axis] - lattice.offset[axis]
        inside &= (place >= ZERO) & (place < lattice.shape[axis])
        cell = cell * lattice.shape[axis] + f32(np.int32(place if inside else ZERO))  # exact below 2²⁴
    cells[i] = np.int32(cell if inside else f32(-1))
