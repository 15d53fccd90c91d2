"""Actions and f at the fixed sample points, in one trial potential (McMillan & Binney 2013, section 5)."""

import numpy as np

from hpcgal.actions import StaeckelActions
from hpcgal.potentials import Potential
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.single import f32
from hpcgal.survey.data.observer import SunInPotential, circular_speed_at
from hpcgal.survey.model.distribution import CircularOrbits, DistributionFunction, Prepared
from hpcgal.survey.model.volume import VolumePoints

ORDER = 5  # of the actions' quadrature, whose error is then far below the Stäckel approximation's


class TrialPotential:
    """Sample points are fixed in the observables, so if the Sun moves faster in this potential, they do too."""

    def __init__(self, potential: Potential, df: DistributionFunction, sun: SunInPotential, device: Device) -> None:
        self.df, self.device, self.circular_speed = df, device, circular_speed_at(potential, sun.radius)
        self._boost = device.put(np.eye(6)[:, 4:5] * sun.boost(self.circular_speed), f32)
        self._finder, self._circular = (
            StaeckelActions(potential, order=ORDER, device=device),
            CircularOrbits(potential, device),
        )

    def boosted(self, xv: Array) -> Array:
        return xv + self._boost

    def prepare(self, xv: Array, ln_weight: Array) -> Prepared:
        """What the distribution function's `sums` take."""
        actions = self.device.xp.empty((3, len(ln_weight)), f32)
        self._finder.fill(self.boosted(xv), actions)
        return self.df.prepare(self._circular, actions, ln_weight)

    def counts(self, points: VolumePoints, values: np.ndarray) -> np.ndarray:
        """Each point's weight times f."""
        prepared = self.prepare(self.device.put(points.xv, f32), self.device.put(np.zeros_like(points.weight), f32))
        return points.weight * self.df.sums(self.device, prepared, values, 1, gradient=False)[0]
