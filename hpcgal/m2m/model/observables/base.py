"""What every observable must provide: Long et al. (2013), eqs. 4 to 6 and 10. See docs/m2m_data.md."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from hpcgal.m2m.model.observables.batch import MODEL, Batch, WeightedParticles
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.ranks import Ranks

IMAGES = 4  # a particle also stands for its image under a half turn, and for the mirror images of both in the plane
LIGHT_STEPS = 2.0**50  # fixed-point steps in the total light
MIN_IMAGES = 0.05  # images in a cell, on average; fewer give no usable velocities


class Comparison(NamedTuple):
    """What `Observable.compare` returns. Each array has a row for each model.

    Attributes
    ----------
    model : ndarray, (models, data)
        The predictions, in the data's units.
    chi2 : ndarray, (models, data)
        NaN where there is no datum, or no particle to compare it with.
    gradient : ndarray, (models, size)
        Of ½ Σ λ χ², with respect to each sum.

    Examples
    --------
    >>> hpcgal.m2m.Comparison(np.ones((1, 2)), np.zeros((1, 2)), np.zeros((1, 2))).chi2.shape
    (1, 2)
    """

    model: np.ndarray
    chi2: np.ndarray
    gradient: np.ndarray


class Observable(ABC):
    """Data, and how they follow from `size` sums, linear in the weights. Arrays have an entry for each datum.

    A subclass sets the attributes below, and defines `see` and `compare`. `Binned` is simpler, where bins will do.

    Examples
    --------
    >>> issubclass(hpcgal.m2m.Binned, hpcgal.m2m.Observable)
    True
    """

    size: int
    kinds: np.ndarray  # the name under which its χ² is reported
    lambdas: np.ndarray  # the factor λ on its χ² (eq. 3)
    points: np.ndarray  # how many measurements it holds; 0 if it is only predicted
    groups: np.ndarray  # numbered from 0; a group is resampled, or held out, as a whole
    can_be_held_out = True
    slow = False  # whether `compare` costs enough to be worth calling less often

    def start(self, device: Device, ranks: Ranks, count: int) -> None:
        """Called before the first `see`, with the number of particles on all of these ranks."""
        self.device, self.ranks, self.min_light = device, ranks, MIN_IMAGES / count

    def moved(self, xv: Array) -> None:  # noqa: B027
        """Called once after each move of the particles, for work that all models share."""

    def see(self, sample: WeightedParticles, gradient: Array) -> Array:
        """One model's sums, as 64-bit integers (eq. 6). Adds Σ gradient × ∂sum/∂w to the force of change (eq. 10)."""
        raise NotImplementedError(f"{type(self).__name__} needs a method see(sample, gradient)")

    def see_all(self, batch: Batch) -> None:
        """The same for all of a batch's models, into its sums. Replace this, not `see`, to launch only once."""
        arrays, own = batch.arrays, slice(*batch.span)
        for row in batch.rows:
            arrays.sums[0, row, own] = self.see(batch.sample(row), arrays.gradient[int(batch.table[row, MODEL]), own])

    @abstractmethod
    def compare(self, sums: np.ndarray, lambdas: np.ndarray) -> Comparison:
        """Collective. `sums` are those of all ranks, smoothed in time, with a total weight of 1."""

    def scale(self, model: np.ndarray) -> np.ndarray:
        """The size of each of a model's values, against which its drift in free evolution is measured."""
        return np.abs(model)

    def arrays(self, model: np.ndarray) -> dict[str, np.ndarray]:
        """What the result keeps of the data and of the best model."""
        return {"model": model}
