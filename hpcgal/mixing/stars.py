"""A sample of stars, shared among ranks, in units of its own size."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hpcgal.runtime.ranks import Ranks

PILOTS = 2048  # stars that every rank holds, from which kernels are chosen
FURTHEST = 500  # median radii: a stray beyond this must not coarsen the tables of everyone else


class Scales(NamedTuple):
    """The units of a fit, in kpc and km/s. In those units: how far the innermost tenth of the stars go along each
    axis, and twice the largest radius."""

    length: float
    speed: float
    cores: tuple[float, ...]
    reach: float

    @classmethod
    def of(cls, xv: np.ndarray, dimensions: int) -> "Scales":
        radii, speeds = np.linalg.norm(xv[:3], axis=0), np.linalg.norm(xv[3:], axis=0)
        length, speed = (float(np.median(size[size > 0])) if size.any() else 1.0 for size in (radii, speeds))
        inner = np.maximum(np.quantile(abs(xv[:3]), 0.1, axis=1) / length, 1e-4) * (np.arange(3) < dimensions)
        return cls(length, speed, tuple(inner.tolist()), 2 * float(np.clip(radii.max() / length, 1, FURTHEST)))

    @property
    def rows(self) -> np.ndarray:
        """The unit of each row of positions and velocities."""
        return np.repeat([self.length, self.speed], 3)[:, None]


@dataclass(frozen=True)
class Stars:
    """`xv` has shape (6, n): this rank's share of `count` stars, with zeros in the dimensions that are not used."""

    xv: np.ndarray
    count: int
    ranks: Ranks

    @cached_property
    def pilots(self) -> np.ndarray:
        return self.sample(self.xv, PILOTS)

    def some(self, most: int, seed: int = 0) -> "Stars":
        """Collective. A fair sample of the stars, shared among the ranks in its turn."""
        if most >= self.count:
            return self
        mine = self.ranks.share(most)
        return Stars(self.sample(self.xv, most, seed)[:, mine.start : mine.stop].copy(), most, self.ranks)

    def sample(self, columns: np.ndarray, most: int, seed: int = 0) -> np.ndarray:
        """Collective. On every rank, the `columns` of a fair sample of the stars, whatever their order."""
        size, mine = min(most, self.count), self.ranks.share(self.count)
        chosen = np.sort(np.random.default_rng(seed).choice(self.count, size, replace=False))
        here = (chosen >= mine.start) & (chosen < mine.stop)
        sample = np.zeros((len(columns), size))
        sample[:, here] = columns[:, chosen[here] - mine.start]
        self.ranks.sum(sample.view(np.int64))  # one rank has each number's bits, and the others have zeros
        return sample
