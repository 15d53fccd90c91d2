"""What the engine asks of anything that is fitted. See docs/m2m_data.md."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from hpcgal.m2m.observables.batch import MODEL, Batch, Sample
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.ranks import Ranks

IMAGES = 4  # a particle also stands for its image under a half turn, and for the mirror images of both in the plane
LIGHT_STEPS = 2.0**50  # fixed-point steps in the total light
FAINTEST = 0.05  # images in a cell, on average; fewer give no usable velocities


class Comparison(NamedTuple):
    """Each array has a row for each model."""

    model: np.ndarray  # (models, data)
    chi2: np.ndarray  # (models, data); NaN where there is no datum, or no particle to compare it with
    gradient: np.ndarray  # (models, size): of ½ Σ strength × χ², with respect to each sum


class Observable(ABC):
    """Data, and how they follow from `size` sums, linear in the weights. Arrays have an entry for each datum."""

    size: int
    kinds: np.ndarray  # the name under which its χ² is reported
    strengths: np.ndarray  # its λ
    points: np.ndarray  # how many measurements it holds; 0 if it is only predicted
    groups: np.ndarray  # numbered from 0; a group is resampled, or held out, as a whole
    can_be_held_out = True
    slow = False  # whether `compare` costs enough to be worth calling less often

    def start(self, device: Device, ranks: Ranks, count: int) -> None:
        """Called before the first `see`, with the number of particles on all of these ranks."""
        self.device, self.ranks, self.faintest = device, ranks, FAINTEST / count

    def moved(self, xv: Array) -> None:  # noqa: B027
        """Called once after each move of the particles, for work that all models share."""

    def see(self, sample: Sample, slopes: Array) -> Array:
        """One model's sums, as 64-bit integers. Also adds Σ slope × ∂sum/∂weight to each particle's push."""
        raise NotImplementedError(f"{type(self).__name__} needs a method see(sample, slopes)")

    def see_all(self, batch: Batch) -> None:
        """The same for all of a batch's models, into its sums. Replace this, not `see`, to launch only once."""
        arrays, own = batch.arrays, slice(*batch.span)
        for row in batch.rows:
            arrays.sums[0, row, own] = self.see(batch.sample(row), arrays.gradient[int(batch.table[row, MODEL]), own])

    @abstractmethod
    def compare(self, sums: np.ndarray, strengths: np.ndarray) -> Comparison:
        """Collective. `sums` are those of all ranks, smoothed in time, with a total weight of 1."""

    def scale(self, model: np.ndarray) -> np.ndarray:
        """What a change in each of a model's values is a fraction of."""
        return np.abs(model)

    def arrays(self, model: np.ndarray) -> dict[str, np.ndarray]:
        """What the result keeps of the data and of the best model."""
        return {"model": model}
