"""Which models share one integration of the orbits, and how each is turned and scaled."""

import zlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hpcgal.m2m.model.observables.batch import View
from hpcgal.runtime.single import f32

# A model's setting is its bar angle in degrees, and the natural logs of the factors on its mass and on its lengths.
# Gravity has no scale of its own, so the same orbits serve them all, provided that the halo is scaled too.
PARAMETERS = ("bar_angle", "stellar_mass", "size")
ANGLE, MASS, SIZE = range(3)


def view_of(setting: np.ndarray, sun_distance: float, mass: float) -> View:
    angle, (heavier, larger) = np.radians(setting[ANGLE]), np.exp(setting[1:])
    numbers = np.cos(angle), np.sin(angle), sun_distance / larger, larger, np.sqrt(heavier / larger), mass * heavier
    return View(*map(f32, numbers))


def speed_factor(settings: np.ndarray) -> np.ndarray:
    """The factor √(mass / size³) on the pattern speed of a scaled model."""
    return np.exp(settings[..., MASS] / 2 - 1.5 * settings[..., SIZE])


@dataclass(frozen=True)
class Plan:
    """Arrays have a row for each model. Only the first is a source of gravity, and gives the gradients."""

    speed: float  # of the first model, as it starts
    start: np.ndarray  # (models, PARAMETERS)
    mu: np.ndarray
    use: np.ndarray  # (models, groups): the factor on each group of data
    free: tuple[int, ...] = ()  # the parameters that are fitted along with the weights
    kept: int = 1  # the models after these are refits, of which only the outcome matters
    companions: int = 0  # the last models: a finite-difference step to each side of the first, per free parameter

    def with_companions(self) -> Self:
        count = 2 * len(self.free)
        return replace(self.with_refits(np.repeat(self.use[:1], count, axis=0), self.mu[0]), companions=count)

    def with_refits(self, use: np.ndarray, mu: np.ndarray | float) -> Self:
        """Add models that start as the first does, but weigh the data by the rows of `use`."""
        start = np.concatenate([self.start, np.repeat(self.start[:1], len(use), axis=0)])
        return replace(self, start=start, mu=np.append(self.mu, mu * np.ones(len(use))), use=np.vstack([self.use, use]))

    def tag(self, updates: int) -> str:
        """A later stage starts from what an earlier one found, so its checkpoints are named after that."""
        numbers = np.round([updates, self.speed, self.mu[0], *self.start[0]], 6) + 0.0
        return f"{zlib.crc32(numbers.tobytes()):08x}"
