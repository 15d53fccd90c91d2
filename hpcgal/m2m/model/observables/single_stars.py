"""The likelihood of each star's line-of-sight velocity and proper motion, given its place on the sky.

In each cell of a line of sight the model's velocities are taken as Gaussian, with the particles' mean and covariance.
A star's likelihood adds its own errors to those, and mixes the cells by the chance that it lies in each.
"""

import math
from collections.abc import Sequence

import numpy as np

from hpcgal.m2m.data.catalogue import StarCatalogue
from hpcgal.m2m.data.fields import SHELL_WIDTH, SHELLS
from hpcgal.m2m.model.observables.base import MIN_IMAGES, Comparison, Observable
from hpcgal.m2m.model.observables.batch import Batch
from hpcgal.m2m.model.observables.cells import DISTANCE_UNIT, MOTION_UNIT, SPEED_UNIT, SkyCells
from hpcgal.m2m.model.observables.star_likelihood import (
    STEPS,
    WIDTH,
    StarTable,
    cut_into_runs,
    describe_runs,
    star_log_likelihoods,
)
from hpcgal.runtime.devices import Device
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.single import f32

MEANS, SQUARES = [1, 3, 5], [2, 4, 6, 7, 8, 9]  # places among a cell's sums
PAIRS = np.array([[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]])  # the components whose products the squares are
OUTLIERS = 1e-3  # the share of stars, such as the halo's, that may move in any way
# A sparse cell's moments would be mostly noise. So each also holds part of an image that moves as its neighbours do,
# and a trace of one with a vague dispersion, so that none is empty.
BORROWED_IMAGES, VAGUE_IMAGES, VAGUE_SPEED = 0.3, 1e-4, 100.0
CHUNK = 2**15  # stars whose distances are spread at once
NEIGHBOURS = np.exp(-np.abs(np.subtract.outer(range(SHELLS), range(SHELLS))) * 1.0)


class SingleStars(Observable):
    """A datum is all of the stars in one box.

    Its χ² is −2 ln L, counted from a level at which it is 1 for each measurement if the model does just as well as
    Gaussians with the box's own means and dispersions.
    """

    slow = True

    def __init__(self, stars: StarCatalogue, lambda_: float, sun_velocity: Sequence[float]) -> None:
        self.stars, boxes = stars, len(stars.bounds)
        self._cells = SkyCells(stars.bounds, np.ones(boxes, bool), np.full(boxes, stars.moving), sun_velocity, WIDTH)
        self.size, self.groups = self._cells.count * WIDTH, np.arange(boxes)
        self.kinds, self.lambdas = np.full(boxes, "stars"), np.full(boxes, lambda_)
        units = np.array([SPEED_UNIT, MOTION_UNIT, MOTION_UNIT])
        self._known = ~np.isnan(stars.value)
        self._value, self._error = (np.where(self._known, part / units, 0) for part in (stars.value, stars.error))

        # One vague star more in each box keeps its dispersions finite.
        counts = self._by_box(self._known)
        offset = (self._value - (self._by_box(self._value) / np.maximum(counts, 1))[stars.box]) * self._known
        variance = (self._by_box(offset**2) + (VAGUE_SPEED / SPEED_UNIT) ** 2) / np.maximum(counts, 1)
        self.points = counts.sum(axis=1).astype(int)
        self._level = (counts * np.log(variance)).sum(axis=1)
        width = 2 * np.sqrt(variance)[stars.box]
        cauchy = np.sqrt(2 / np.pi) * width / (width**2 + offset**2)
        self._log_outlier = math.log(OUTLIERS) + (np.log(cauchy) * self._known).sum(axis=1)

    def _by_box(self, values: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(self.stars.box, part, len(self.groups)) for part in values.T])

    def start(self, device: Device, ranks: Ranks, count: int) -> None:
        super().start(device, ranks, count)
        self._cells.start(device)
        self._table = self._star_table(device, ranks)
        nearness = np.tile(DISTANCE_UNIT / SHELL_WIDTH / (np.arange(SHELLS) + 0.5), len(self.groups))
        self._vague = np.zeros((self._cells.count, WIDTH))
        self._vague[:, 0], self._vague[:, 2] = 1, (VAGUE_SPEED / SPEED_UNIT) ** 2
        self._vague[:, 4] = self._vague[:, 6] = self._vague[:, 2] * nearness**2
        self._vague *= VAGUE_IMAGES * self.min_light / MIN_IMAGES

    def _star_table(self, device: Device, ranks: Ranks) -> StarTable:
        """Ranks take whole runs, so that a star is rounded alike on any number of them."""
        stars = self.stars
        runs = cut_into_runs(stars.box, stars.distance[:, 0])[ranks.rank :: ranks.size]
        mine = np.concatenate([np.empty(0, int), *runs])
        error, shells = self._error[mine], np.empty((SHELLS, len(mine)), f32)
        for start in range(0, len(mine), CHUNK):
            shells[:, start : start + CHUNK] = stars.shell_weights(mine[start : start + CHUNK]).T
        covariance = stars.correlation[mine] * error[:, 1] * error[:, 2]
        rows = np.column_stack([self._value[mine], self._known[mine], error**2, covariance, self._log_outlier[mine]])
        described = describe_runs([stars.box[run[0]] for run in runs], list(map(len, runs)), shells)
        put = device.put
        return StarTable(put(rows.T, f32), put(shells, f32), put(described, np.int32))

    def see_all(self, batch: Batch) -> None:
        self._cells.see_all(batch)

    def compare(self, sums: np.ndarray, lambdas: np.ndarray) -> Comparison:
        device, boxes, models = self.device, len(self.groups), len(sums)
        sums = sums.reshape(models, -1, WIDTH) + self._vague
        lines = sums.reshape(models, boxes, SHELLS, WIDTH)
        visited, borrowed = lines[..., 0].sum(axis=-1) >= self.min_light, BORROWED_IMAGES * self.min_light / MIN_IMAGES
        around = NEIGHBOURS @ lines
        lines += borrowed * around / around[..., :1]
        light = sums[..., :1]
        moments = sums / light
        mean = moments[..., MEANS]
        covariance = moments[..., SQUARES] - mean[..., PAIRS[0]] * mean[..., PAIRS[1]]
        abundance = light / light.max(axis=1, keepdims=True) if self.stars.weighted_by_light else np.ones_like(light)
        tables = device.put(np.concatenate([abundance, mean, covariance], axis=-1), f32)
        found = self.ranks.sum(star_log_likelihoods(device, self._table, tables)) / STEPS
        chi2 = np.where(visited, -2 * found[:, self.size :] - self._level, np.nan)

        # The kernel gives the gradient of ln L with respect to each cell's ln abundance, mean and covariance.
        by_cell = found[:, : self.size].reshape(sums.shape)
        on_mean, on_covariance = by_cell[..., 1:4], by_cell[..., 4:]
        for column, (first, second) in enumerate(PAIRS.T):
            on_mean[..., first] -= on_covariance[..., column] * mean[..., second]
            on_mean[..., second] -= on_covariance[..., column] * mean[..., first]
        gradient = np.zeros_like(sums)
        gradient[..., MEANS], gradient[..., SQUARES] = on_mean, on_covariance
        gradient[..., 0] = by_cell[..., 0] * self.stars.weighted_by_light - (gradient * moments).sum(axis=-1)
        gradient *= -np.repeat(lambdas * visited, SHELLS, axis=1)[..., None] / light
        on_around = gradient.reshape(lines.shape) * borrowed / around[..., :1]
        on_around[..., 0] -= (on_around * around).sum(axis=-1) / around[..., 0]
        gradient += (NEIGHBOURS @ on_around).reshape(gradient.shape)
        return Comparison(chi2 / self.points, chi2, gradient.reshape(models, -1))

    def scale(self, model: np.ndarray) -> np.ndarray:
        return np.ones_like(model)

    def arrays(self, model: np.ndarray) -> dict[str, np.ndarray]:
        return {"bounds": self.stars.bounds, "measurements": self.points, "chi2_per_measurement": model}
