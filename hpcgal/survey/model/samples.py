"""This rank's sample points, drawn once and kept on its device for every potential (McMillan & Binney 2013, §5)."""

from typing import NamedTuple

import numpy as np

from hpcgal.errors import InputError
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.memory import require_card_memory, require_memory
from hpcgal.runtime.random import uniform
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.single import f32
from hpcgal.survey.data.catalogue import StarCatalogue
from hpcgal.survey.data.observer import Survey
from hpcgal.survey.model.kernels import LN_ZERO
from hpcgal.survey.model.populations import OUTLIERS
from hpcgal.survey.model.sightlines import HALVES, SHIFTS, Sightlines
from hpcgal.survey.model.volume import SobolSet, SurveyVolume
from hpcgal.survey.settings import SamplingSection

SOBOL_SETS = 8  # independent sets of points for the normalisation, whose scatter shows the noise
ROW_LENGTH = 256  # of those points, summed in float32 by one rank
MIN_POINTS = 8  # for a star with errors
DRAWN_TOGETHER = 2**14  # points whose arrays stay in the CPU's cache
CPU_BATCH, GPU_BATCH = 2**15, 2**24
BYTES_PER_POINT, BYTES_PER_STAR = 44, 900


def bytes_for(stars: int, points: int) -> int:
    return points * BYTES_PER_POINT + stars * BYTES_PER_STAR


class PointBatch(NamedTuple):
    """Points in rows of `width`. A row is half of a star's points, or part of one of the SOBOL_SETS."""

    xv: Array
    ln_weight: Array
    width: int


class Batcher:
    """Joins the pieces that are drawn into batches of the size that suits the device."""

    def __init__(self, device: Device) -> None:
        self._device, self._size = device, GPU_BATCH if device.is_gpu else CPU_BATCH
        self._waiting: list[PointBatch] = []
        self.batches: list[PointBatch] = []

    def add(self, xv: np.ndarray, ln_weight: np.ndarray, width: int) -> None:
        self._waiting.append(
            PointBatch(xv.reshape(6, -1).astype(f32), np.maximum(ln_weight, LN_ZERO).astype(f32).ravel(), width)
        )
        if sum(len(piece.ln_weight) for piece in self._waiting) >= self._size:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            xv, ln_weight, widths = zip(*self._waiting, strict=True)
            self.batches.append(
                PointBatch(self._device.put(np.hstack(xv)), self._device.put(np.hstack(ln_weight)), widths[0])
            )
            self._waiting = []


class SamplePoints:
    """Collective. Arrays over stars are in the batches' order, `order`, which sorts them by their number of points."""

    def __init__(
        self, stars: StarCatalogue, survey: Survey, sampling: SamplingSection, seed: int, ranks: Ranks, device: Device
    ) -> None:
        self.ranks, self.star_count, first = ranks, ranks.count(len(stars)), ranks.count_before(len(stars))
        self.numbers = range(first, first + len(stars))
        incomplete = np.isnan(stars.values).any(axis=0)
        self.volume_count = sampling.volume_count(
            self.star_count, ranks.count(np.sum(incomplete & ~stars.precise_parallax))
        )
        rows = ranks.share(self.volume_count // ROW_LENGTH)
        counts = np.where(incomplete, sampling.incomplete_points, sampling.star_points)
        counts = np.select(
            [stars.exact, stars.precise_parallax], [HALVES, np.maximum(counts // 4 * 2, MIN_POINTS)], counts
        )
        own_points = int(counts.sum())
        self.point_count = ranks.count(own_points) + self.volume_count
        need = bytes_for(len(stars), own_points + len(rows) * ROW_LENGTH)
        require_memory(ranks, need, "the number of stars or of points in [sampling]")
        require_card_memory(ranks, device, need, "the number of stars or of points in [sampling]")
        self.volume = SurveyVolume(survey)
        outliers_seen = self._fill_volume(rows, seed, device)
        self._follow_sightlines(stars, counts, seed, device)
        self.outliers: np.ndarray = self.outliers / outliers_seen[:, None]

    def _fill_volume(self, rows: range, seed: int, device: Device) -> np.ndarray:
        """Returns the integral of each outlier population over the survey."""
        per_set, batcher = self.volume_count // ROW_LENGTH // SOBOL_SETS, Batcher(device)
        self.set_of_row = np.array(rows, int) // per_set
        outliers = [np.empty((len(OUTLIERS), 0))]
        for number in np.unique(self.set_of_row).tolist():
            start, stop = max(rows.start - number * per_set, 0), min(rows.stop - number * per_set, per_set)
            sobol = SobolSet(seed, number, start * ROW_LENGTH)
            for done in range(start * ROW_LENGTH, stop * ROW_LENGTH, DRAWN_TOGETHER):
                points = self.volume.draw(sobol.take(min(DRAWN_TOGETHER, stop * ROW_LENGTH - done)))
                batcher.add(points.xv, np.log(points.weight + 1e-300), ROW_LENGTH)
                outliers.append(points.outliers.reshape(len(OUTLIERS), -1, ROW_LENGTH).sum(axis=2))
        batcher.flush()
        self.volume_batches = batcher.batches
        seen = self.ranks.total(np.hstack(outliers)) / self.volume_count
        if not seen.min() > 0:
            raise InputError(
                "selection: holds none of the sample points; narrow l and b to where its function is not 0"
            )
        return seen

    def _follow_sightlines(self, stars: StarCatalogue, counts: np.ndarray, seed: int, device: Device) -> None:
        shifts, batcher = uniform(seed, "sightlines", self.numbers, SHIFTS), Batcher(device)
        self.order = np.argsort(counts, kind="stable")
        scales, outliers = [np.empty(0)], [np.empty((len(OUTLIERS), 0))]
        for count in np.unique(counts).tolist():
            members = np.flatnonzero(counts == count)
            for start in range(0, len(members), DRAWN_TOGETHER // count):
                chosen = members[start : start + DRAWN_TOGETHER // count]
                points = Sightlines(stars[chosen], self.volume.survey).points(shifts[:, chosen], count)
                batcher.add(points.xv, points.ln_weight, count // HALVES)
                scales.append(points.ln_scale)
                outliers.append(points.outliers)
            batcher.flush()
        self.star_batches, self.outliers, self.ln_scales = batcher.batches, np.hstack(outliers), np.hstack(scales)
        self.ln_scale = float(self.ranks.total(self.ln_scales))
