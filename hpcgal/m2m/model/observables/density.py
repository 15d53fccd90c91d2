"""Luminosity density in rings of (R, |z|) (Long et al. 2013, eq. 13), with the starting snapshot's own as the target.

That target is a prior, not a measurement: it holds the model near its start.
"""

import math
from typing import NamedTuple

import numpy as np

from hpcgal.m2m.model.observables.batch import Batch
from hpcgal.m2m.model.observables.binned import Binned, Stars
from hpcgal.nbody.model.starting import StartingBar
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.kernels import Map, scalar
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.single import ONE, f32


class RingAxis(NamedTuple):
    """Bins out to `limit`, even in sqrt(1 + x/core), and so narrow where the density changes fast."""

    bins: int
    core: float
    limit: float

    @property
    def per_root(self) -> float:
        return self.bins / (math.sqrt(1 + self.limit / self.core) - 1)

    @property
    def edges(self) -> np.ndarray:
        return self.core * ((1 + np.arange(self.bins + 1) / self.per_root) ** 2 - 1)


RADIAL, VERTICAL = RingAxis(16, 0.5, 13.0), RingAxis(8, 0.1, 3.0)
SHAPE = (RADIAL.bins + 1, VERTICAL.bins + 1)  # the last row and column take all that lies outside
RINGS = math.prod(SHAPE)
MIN_PARTICLES = 400  # keeps counting noise to 5%; sparse rings have the largest force of change, and would fit it
_RADIAL, _VERTICAL = ((f32(1 / axis.core), f32(axis.per_root), f32(axis.bins)) for axis in (RADIAL, VERTICAL))


class Rings(Binned):
    """A particle's ring is the same for every image, angle and scale of a model."""

    can_be_held_out = False

    def __init__(self, shares: np.ndarray, relative_error: float, lambda_: float) -> None:
        super().__init__("density", "light", shares, relative_error * shares, lambda_)

    def moved(self, xv: Array) -> None:
        self._rings = find_rings(self.device, xv)

    def locate(self, stars: Stars | None = None) -> Array:
        return self._rings

    def see_all(self, batch: Batch) -> None:
        self._add_up(batch, self.locate()[None], 1)


def find_rings(device: Device, xv: Array) -> Array:
    rings = device.xp.empty(xv.shape[1], np.int32)
    _find_rings(device, len(rings), rings, xv)
    return rings


def density_target(start: StartingBar, ranks: Ranks, device: Device) -> np.ndarray:
    """Each ring's share of the light, or NaN where it is no constraint."""
    rings = device.get(find_rings(device, device.put(start.xv)))
    shares = ranks.total(start.shares, rings, RINGS).reshape(SHAPE)
    shares[ranks.sum(np.bincount(rings, minlength=RINGS)).reshape(SHAPE) < MIN_PARTICLES] = np.nan
    shares[-1] = shares[:, -1] = np.nan
    return shares.ravel()


def as_density(shares: np.ndarray, mass: float) -> np.ndarray:
    """Solar masses per kpc³, indexed [R, |z|], from shares of the light with a mass-to-light ratio of 1."""
    volume = np.outer(np.pi * np.diff(RADIAL.edges**2), 2 * np.diff(VERTICAL.edges))
    return mass * shares.reshape(SHAPE)[:-1, :-1] / volume


@scalar
def _bin(x: f32, axis: tuple[f32, f32, f32]) -> np.int32:
    per_core, per_root, bins = axis
    place = (f32(math.sqrt(ONE + x * per_core)) - ONE) * per_root
    return np.int32(place if place < bins else bins)


@Map
def _find_rings(i: int, rings: Array, xv: Array) -> None:
    radius = f32(math.sqrt(xv[0, i] * xv[0, i] + xv[1, i] * xv[1, i]))
    rings[i] = _bin(radius, _RADIAL) * SHAPE[1] + _bin(abs(xv[2, i]), _VERTICAL)
