"""The tracers, and what the rest of the method needs from any kind of table."""

from dataclasses import dataclass, field, fields
from typing import Protocol, Self

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.jeans.settings import Settings

BYTES_PER_STAR = 500  # at the peak of a fit


@dataclass(frozen=True)
class TracerStars:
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
class EffectiveVolume:
    """How much of each cell in height a survey sees: a row for each population, so that stars = density × volume."""

    volume: np.ndarray
    height: np.ndarray  # the middle of the part that is reached
    maps: dict[str, np.ndarray] = field(default_factory=dict)  # a plate survey's, with an axis for R


class SelectedTracers(Protocol):
    """The stars at one scale of distance, and the volume from which they come."""

    stars: TracerStars
    volume_unit: str

    def effective_volume(self, edges: np.ndarray) -> EffectiveVolume:
        """In the cells between rising heights above the Sun. The middle one parts south from north, and is unused."""


class TracerCatalogue(Protocol):
    names: list[str]  # of the populations
    arrays: dict[str, np.ndarray]  # for the result
    sun_height: float  # to assume if it cannot be fitted

    def tracers(self, scale: float, settings: Settings, reporter: Reporter) -> SelectedTracers:
        """With all distances multiplied by `scale`."""
