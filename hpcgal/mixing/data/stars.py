"""A sample of stars, shared among ranks, in units of its own size."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hpcgal.runtime.ranks import Ranks

PILOTS = 2048  # the pilot sample, which every rank holds, and from which bandwidths are chosen
MAX_REACH = 500  # in median radii, so that one outlier cannot coarsen the tables of the potential


class SampleScales(NamedTuple):
    """The units of a fit: the stars' median radius, in kpc, and median speed, in km/s.

    In those units, `cores` hold the innermost tenth of the stars along each axis, and `reach` is twice the largest
    radius.
    """

    length: float
    speed: float
    cores: tuple[float, ...]
    reach: float

    @classmethod
    def of(cls, xv: np.ndarray, dimensions: int) -> "SampleScales":
        radii, speeds = np.linalg.norm(xv[:3], axis=0), np.linalg.norm(xv[3:], axis=0)
        length, speed = (float(np.median(size[size > 0])) if size.any() else 1.0 for size in (radii, speeds))
        inner = np.maximum(np.quantile(abs(xv[:3]), 0.1, axis=1) / length, 1e-4) * (np.arange(3) < dimensions)
        return cls(length, speed, tuple(inner.tolist()), 2 * float(np.clip(radii.max() / length, 1, MAX_REACH)))

    @property
    def rows(self) -> np.ndarray:
        """The unit of each row of positions and velocities."""
        return np.repeat([self.length, self.speed], 3)[:, None]


@dataclass(frozen=True)
class DistributedStars:
    """`xv` has shape (6, n): this rank's share of `count` stars, with zeros in the dimensions that are not used."""

    xv: np.ndarray
    count: int
    ranks: Ranks

    @cached_property
    def pilots(self) -> np.ndarray:
        return self.gather_sample(self.xv, PILOTS)

    def subsample(self, max_count: int, seed: int = 0) -> "DistributedStars":
        """Collective. A random sample of the stars, itself shared among the ranks."""
        if max_count >= self.count:
            return self
        mine = self.ranks.share(max_count)
        return DistributedStars(
            self.gather_sample(self.xv, max_count, seed)[:, mine.start : mine.stop].copy(), max_count, self.ranks
        )

    def gather_sample(self, columns: np.ndarray, max_count: int, seed: int = 0) -> np.ndarray:
        """Collective. On every rank, the `columns` of a random sample of the stars, whatever their order."""
        size, mine = min(max_count, self.count), self.ranks.share(self.count)
        chosen = np.sort(np.random.default_rng(seed).choice(self.count, size, replace=False))
        here = (chosen >= mine.start) & (chosen < mine.stop)
        rows = np.zeros((len(columns), size))
        rows[:, here] = columns[:, chosen[here] - mine.start]
        self.ranks.sum(rows.view(np.int64))  # one rank has each number's bits, and the others have zeros
        return rows
