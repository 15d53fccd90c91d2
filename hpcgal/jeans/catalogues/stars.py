"""The tracers, and what the rest of the method needs from any kind of table."""

from dataclasses import dataclass, field, fields
from typing import Protocol, Self

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.jeans.settings import Settings


@dataclass(frozen=True)
class Stars:
    """As seen from the Sun. An unknown velocity is NaN; such a star still counts towards the density."""

    population: np.ndarray
    z: np.ndarray
    vz: np.ndarray
    vz_error: np.ndarray
    vR: np.ndarray
    covariance: np.ndarray  # of the errors in vR and vz

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return type(self)(*(getattr(self, part.name)[chosen] for part in fields(self)))


@dataclass(frozen=True)
class Exposure:
    """What a survey reaches of each cell in height: a row for each population, so that stars = density × volume."""

    volume: np.ndarray
    height: np.ndarray  # the middle of the part that is reached
    maps: dict[str, np.ndarray] = field(default_factory=dict)  # a plate survey's, with an axis for R


class Tracers(Protocol):
    """The stars at one scale of distance, and the volume from which they come."""

    stars: Stars
    volume_unit: str

    def exposure(self, edges: np.ndarray) -> Exposure:
        """In the cells between rising heights above the Sun. The middle one parts south from north, and is unused."""


class Catalogue(Protocol):
    names: list[str]  # of the populations
    arrays: dict[str, np.ndarray]  # for the result
    sun_height: float  # to assume if it cannot be fitted

    def tracers(self, scale: float, settings: Settings, reporter: Reporter) -> Tracers:
        """With all distances multiplied by `scale`."""
