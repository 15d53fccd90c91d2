"""A trial potential, as the fixed sample points meet it."""

from typing import Any

import numpy as np

from hpcgal.actions import StaeckelActions
from hpcgal.errors import InputError
from hpcgal.potentials import Potential
from hpcgal.runtime.devices import Array, Device
from hpcgal.survey.distribution import CircularOrbits, DistributionFunction
from hpcgal.survey.kernels import f32
from hpcgal.survey.settings import Settings
from hpcgal.survey.sky import Observer
from hpcgal.survey.volume import Survey, VolumePoints

ORDER = 5  # of the actions' quadrature, whose error is then far below the Stäckel approximation's


def local_speed(potential: Potential, radius: float) -> float:
    speed = float(potential.circular_speed(radius))
    if not 50 < speed < 1000:
        raise InputError(f"potential: its circular speed at the Sun is {speed:.4g} km/s; check its masses and units")
    return speed


def survey_in(potential: Potential, settings: Settings) -> Survey:
    """The survey, from a Sun that moves with this potential's circular speed."""
    sun = settings.sun
    speed = local_speed(potential, float(np.sqrt(sun.distance**2 - sun.height**2)))
    observer = Observer(sun.distance, sun.height, sun.peculiar_velocity, speed)
    return Survey(observer, settings.luminosity.build(), settings.selection.build())


class Galaxy:
    """Points are fixed in what is observed, so their velocities follow the Sun's from the potential of `sun`."""

    def __init__(self, potential: Potential, df: DistributionFunction, sun: Observer, device: Device) -> None:
        self.df, self.device, self.speed = df, device, local_speed(potential, sun.radius)
        self._boost = device.put(np.eye(6)[:, 4:5] * (self.speed - sun.speed), f32)
        self._finder, self._circular = (
            StaeckelActions(potential, order=ORDER, device=device),
            CircularOrbits(potential, device),
        )

    def moved(self, xv: Array) -> Array:
        return xv + self._boost

    def prepare(self, xv: Array, ln_weight: Array) -> Any:
        """What the distribution function's `sums` take."""
        actions = self.device.xp.empty((3, len(ln_weight)), f32)
        self._finder.fill(self.moved(xv), actions)
        return self.df.prepare(self._circular, actions, ln_weight)

    def counts(self, points: VolumePoints, values: np.ndarray) -> np.ndarray:
        """Each point's weight times f."""
        prepared = self.prepare(self.device.put(points.xv, f32), self.device.put(np.zeros_like(points.weight), f32))
        return points.weight * self.df.sums(self.device, prepared, values, 1)[0]
