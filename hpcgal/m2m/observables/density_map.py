"""The mass in each cell of a user's three-dimensional density."""

from typing import NamedTuple

import numpy as np

from hpcgal.m2m.density_table import DensityMap
from hpcgal.m2m.observables.binned import Binned, Stars
from hpcgal.runtime.devices import Array
from hpcgal.runtime.kernels import Map
from hpcgal.runtime.single import ZERO, f32


class Lattice(NamedTuple):
    """A point's place, in cells, is its position × `per_kpc` − `offset`."""

    per_kpc: tuple[f32, f32, f32]
    offset: tuple[f32, f32, f32]
    shape: tuple[f32, f32, f32]


class MappedDensity(Binned):
    can_be_held_out = False  # its neighbours would give a cell away

    def __init__(self, given: DensityMap, strength: float) -> None:
        self._given, self._volume = given, float(given.spacing.prod())
        super().__init__("density_map", "mass", given.density * self._volume, given.error * self._volume, strength)

    def locate(self, stars: Stars) -> Array:
        given, sample = self._given, stars.sample
        per_kpc = sample.viewing.size * np.array([stars.side, stars.side, stars.height]) / given.spacing
        parts = per_kpc, given.first / given.spacing - 0.5, given.density.shape
        cells = stars.xp.empty(len(sample.weights), np.int32)
        _find_cells(
            self.device, len(cells), cells, sample.xv, Lattice(*((f32(a), f32(b), f32(c)) for a, b, c in parts))
        )
        return cells

    def arrays(self, model: np.ndarray) -> dict[str, np.ndarray]:
        given, shape = self._given, self._given.density.shape
        axes = {name: given.first[k] + given.spacing[k] * np.arange(shape[k]) for k, name in enumerate("xyz")}
        return axes | {"value": given.density, "error": given.error, "model": model.reshape(shape) / self._volume}


@Map
def _find_cells(i: int, cells: Array, xv: Array, lattice: Lattice) -> None:
    cell, inside = ZERO, True
    for axis in range(3):
        place = xv[axis, i] * lattice.per_kpc[axis] - lattice.offset[axis]
        inside &= (place >= ZERO) & (place < lattice.shape[axis])
        cell = cell * lattice.shape[axis] + f32(np.int32(place if inside else ZERO))  # exact below 2²⁴
    cells[i] = np.int32(cell if inside else f32(-1))
