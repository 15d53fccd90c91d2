"""Stars as arrays, and their sharing out to ranks."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from hpcgal.observations.gaia import MEASURED
from hpcgal.observations.luminosity import LuminosityFunction, distance_at
from hpcgal.runtime.ranks import Ranks
from hpcgal.survey.data.observer import MAX_DISTANCE

CORRELATED = (0, 1), (0, 2), (1, 2)  # the pairs of MEASURED in `gaia.CORRELATIONS`
MAX_PARALLAX_SIGMAS = 6  # a star's true parallax lies within this many errors of the measured one
NO_IDENTIFIER = -1
PRECISE_PARALLAX = 0.1  # the relative error below which f changes little over a star's possible distances


@dataclass(frozen=True)
class StarCatalogue:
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

    def __getitem__(self, chosen: np.ndarray | slice) -> StarCatalogue:
        return StarCatalogue(*(part[..., chosen] for part in self._parts()))

    @property
    def exact(self) -> np.ndarray:
        return (self.errors == 0).all(axis=0)

    @property
    def precise_parallax(self) -> np.ndarray:
        """Whether the parallax alone fixes the distance."""
        return self.errors[0] < PRECISE_PARALLAX * self.values[0]

    def distance_limits(self, luminosity: LuminosityFunction) -> tuple[np.ndarray, np.ndarray]:
        """The distances that both magnitude and parallax allow. If they allow none, near is beyond far."""
        parallax, margin = self.values[0], MAX_PARALLAX_SIGMAS * self.errors[0]
        near = np.fmax(distance_at(self.mag - luminosity.faintest), 1 / np.maximum(parallax + margin, 1e-30))
        far = np.fmin(distance_at(self.mag - luminosity.brightest), 1 / np.maximum(parallax - margin, 1 / MAX_DISTANCE))
        return near, np.minimum(far, MAX_DISTANCE)

    @classmethod
    def joined(cls, catalogues: list[StarCatalogue]) -> StarCatalogue:
        return cls(*(np.concatenate(parts, axis=-1) for parts in zip(*map(cls._parts, catalogues), strict=True)))

    def dealt(self, ranks: Ranks) -> StarCatalogue:
        """Collective. The stars of all ranks, shared out evenly in order."""
        return StarCatalogue(*(ranks.recut(part.T).T for part in self._parts()))

    @classmethod
    def empty(cls) -> StarCatalogue:
        none, measured, three = np.empty(0), np.empty((len(MEASURED), 0)), np.empty((3, 0))
        return cls(none, none, none, measured, measured, three, three.astype(np.int64))

    def _parts(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)]
