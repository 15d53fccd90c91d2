"""Sums over the stars in thin cells of |z|. They are all that the flexible model needs, however many the stars."""

import math
from dataclasses import dataclass

import numpy as np

from hpcgal.errors import InputError
from hpcgal.jeans.data.dispersions import VelocityGroups, fit_gaussian, velocity_weight
from hpcgal.jeans.data.stars import SelectedTracers, TracerStars
from hpcgal.jeans.settings import VolumeSection

MAX_CELL_WIDTH, MIN_CELLS = 0.01, 200  # a width in kpc, and a count
SIDES = {"south": [0], "north": [1], "both": [0, 1]}
MIN_SIDE_SHARE = 0.1  # the least share of the stars for a table to count as two-sided

CellSums = dict[str, np.ndarray]


@dataclass(frozen=True)
class HeightCells:
    """Each sum has the shape (side, population, cell). A profile's bin is `per_bin` cells.

    The sums are named after their terms: `stars`; `measured`, those with a vz; `w`, a star's weight, and `w2`, its
    square; `noise`, the squared error of vz; `excess`, vz² less `noise`; `tilted`, the stars with a vR; `cross`,
    vR vz, with the sign that it would have north of the plane; and `volume`, the effective volume.
    """

    edges: np.ndarray
    per_bin: int
    sums: CellSums
    maps: CellSums

    @property
    def centres(self) -> np.ndarray:
        return (self.edges[1:] + self.edges[:-1]) / 2

    @property
    def bin_edges(self) -> np.ndarray:
        return np.append(self.edges[: -1 : self.per_bin], self.edges[-1])

    @property
    def two_sided(self) -> bool:
        counts = self.sums["stars"].sum(axis=(1, 2))
        return bool(counts.min() > MIN_SIDE_SHARE * counts.sum())

    def side(self, name: str) -> CellSums:
        return {key: values[SIDES[name]].sum(axis=0) for key, values in self.sums.items()}

    def binned(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, np.arange(0, values.shape[-1], self.per_bin), axis=-1)


def velocity_weights(stars: TracerStars) -> np.ndarray:
    """One over each star's rough variance in vz, its error included; 0 if it has no velocity."""
    weights = np.zeros(len(stars))
    for number in np.unique(stars.population):
        members = np.flatnonzero((stars.population == number) & np.isfinite(stars.vz))
        if len(members):
            vz, error, height = stars.vz[members], stars.vz_error[members], np.abs(stars.z[members])
            # The highest stars are often the hottest, and have the worst distances.
            parts = slice(None), height >= np.quantile(height, 0.9)
            dispersion = max(1.0, *(fit_gaussian(VelocityGroups.one(vz[part], error[part]))[1, 0] for part in parts))
            weights[members] = velocity_weight(dispersion**2, error**2)
    return weights


def count_cells(
    tracers: SelectedTracers, populations: int, volume: VolumeSection, sun_height: float, sun_velocity: float
) -> tuple[HeightCells, np.ndarray]:
    """The cells; and a row for each of their stars with a velocity: side, population, bin, vz and its error."""
    stars = tracers.stars
    z = stars.z + sun_height
    edges, per_bin = _grid(np.abs(z), volume)
    effective_volume = tracers.effective_volume(np.concatenate([-edges[::-1], edges]) - sun_height)
    volumes, shape = _folded(effective_volume.volume), (2, populations, len(edges) - 1)
    side, cell = (z >= 0).astype(int), np.searchsorted(edges, np.abs(z), side="right") - 1
    index = np.ravel_multi_index((side, stars.population, cell), shape, mode="clip")
    inside = (cell >= 0) & (cell < shape[2]) & (volumes.ravel()[index] > 0)
    stars, z, side, cell, index = stars[inside], z[inside], side[inside], cell[inside], index[inside]

    vz, measured = stars.vz + sun_velocity, np.isfinite(stars.vz)
    w, noise = velocity_weights(stars) ** 2, np.where(measured, stars.vz_error**2, 0)
    excess = np.where(measured, vz**2, 0) - noise
    tilted = measured & np.isfinite(stars.vR)
    cross = np.where(tilted, np.sign(z) * (stars.vR * vz - stars.covariance), 0)
    terms = {"stars": None, "measured": measured, "measured_z": measured * np.abs(z)}
    terms |= {"w": w, "w_excess": w * excess, "w_noise": w * noise}
    terms |= {"w2": w * w, "w2_excess": w * w * excess, "w2_noise": w * w * noise}
    terms |= {"w2_excess2": (w * excess) ** 2, "w2_noise2": (w * noise) ** 2}
    terms |= {"tilted": tilted, "cross": cross, "cross2": cross**2}
    sums = {name: np.bincount(index, term, math.prod(shape)).reshape(shape) for name, term in terms.items()}
    sums |= {"volume": volumes, "volume_z": volumes * np.abs(_folded(effective_volume.height) + sun_height)}
    cells = HeightCells(edges, per_bin, sums, {name: _folded(part) for name, part in effective_volume.maps.items()})
    return cells, np.column_stack([side, stars.population, cell // per_bin, vz, stars.vz_error])[measured]


def _grid(heights: np.ndarray, volume: VolumeSection) -> tuple[np.ndarray, int]:
    """The cells' edges, and how many cells make a bin."""
    low, high = volume.heights
    reached = heights[(heights > low) & (heights < high)]
    if not len(reached):
        raise InputError(f"volume.heights: no star lies between {low:g} and {high:g} kpc from the plane")
    span = max(reached.max() - low, volume.bin_width)
    per_bin = math.ceil(volume.bin_width / min(MAX_CELL_WIDTH, span / MIN_CELLS))
    step = volume.bin_width / per_bin
    count = math.ceil(min(span + step, high - low) / step - 1e-6)
    return np.minimum(low + step * np.arange(count + 1), high), per_bin


def _folded(values: np.ndarray) -> np.ndarray:
    """From a last axis that runs from south to north, to a first axis for the side and a last for |z|."""
    half = values.shape[-1] // 2
    return np.array([values[..., half - 1 :: -1], values[..., half + 1 :]])
