"""What the engine asks of anything that is fitted. See docs/m2m_data.md."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.single import f32

IMAGES = 4  # a particle also stands for its image under a half turn, and for the mirror images of both in the plane
LIGHT_STEPS = 2.0**50  # fixed-point steps in the total light
FAINTEST = 0.05  # images in a cell, on average; fewer give no usable velocities


class View(NamedTuple):
    """How a model is turned and scaled before it is observed."""

    cos: f32  # of the bar angle
    sin: f32
    sun: f32  # the Sun's distance, in the model's own lengths
    size: f32  # factor on lengths
    speed: f32  # factor on velocities
    mass: f32  # of all stars, in solar masses


class Sample(NamedTuple):
    """This rank's particles in one model, with the bar along x."""

    xv: Array
    weights: Array
    steps_per_weight: f32  # of the fixed-point sums
    pushes: Array  # −Δ ln w, to which each observable adds
    viewing: View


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

    @abstractmethod
    def see(self, sample: Sample, slopes: Array) -> Array:
        """The sums, as 64-bit integers. Also adds Σ slope × ∂sum/∂weight to each particle's push."""

    @abstractmethod
    def compare(self, sums: np.ndarray, strengths: np.ndarray) -> Comparison:
        """Collective. `sums` are those of all ranks, smoothed in time, with a total weight of 1."""

    def scale(self, model: np.ndarray) -> np.ndarray:
        """What a change in each of a model's values is a fraction of."""
        return np.abs(model)

    def arrays(self, model: np.ndarray) -> dict[str, np.ndarray]:
        """What the result keeps of the data and of the best model."""
        return {"model": model}
