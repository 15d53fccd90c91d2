"""Stars as arrays, and their sharing out to ranks."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from hpcgal.runtime.ranks import Ranks

MEASURED = {"parallax": "mas", "pmra": "mas/yr", "pmdec": "mas/yr", "radial_velocity": "km/s"}
CORRELATED = (0, 1), (0, 2), (1, 2)  # pairs of MEASURED
NO_IDENTIFIER = -1
SHARP_PARALLAX = 0.1  # the relative error below which f changes little over a star's possible distances


@dataclass(frozen=True)
class Catalogue:
    """The last axis runs over stars. What was not measured is NaN, and what is exact has an error of zero."""

    l: np.ndarray
    b: np.ndarray
    mag: np.ndarray
    values: np.ndarray  # a row for each of MEASURED
    errors: np.ndarray
    correlations: np.ndarray  # a row for each of CORRELATED
    origin: np.ndarray  # integers: the data set's number, the line or row in its file, and source_id

    def __len__(self) -> int:
        return len(self.l)

    def __getitem__(self, chosen: np.ndarray | slice) -> Catalogue:
        return Catalogue(*(part[..., chosen] for part in self._parts()))

    @property
    def exact(self) -> np.ndarray:
        return (self.errors == 0).all(axis=0)

    @property
    def placed(self) -> np.ndarray:
        """Whether the parallax alone fixes the distance."""
        return self.errors[0] < SHARP_PARALLAX * self.values[0]

    @classmethod
    def joined(cls, catalogues: list[Catalogue]) -> Catalogue:
        return cls(*(np.concatenate(parts, axis=-1) for parts in zip(*map(cls._parts, catalogues), strict=True)))

    def dealt(self, ranks: Ranks) -> Catalogue:
        """Collective. The stars of all ranks, shared out evenly in order."""
        return Catalogue(*(ranks.recut(part.T).T for part in self._parts()))

    @classmethod
    def empty(cls) -> Catalogue:
        none, measured, three = np.empty(0), np.empty((len(MEASURED), 0)), np.empty((3, 0))
        return cls(none, none, none, measured, measured, three, three.astype(np.int64))

    def _parts(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)]
