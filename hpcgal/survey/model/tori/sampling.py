"""The sampling density f_S(J), from which a library is drawn (McMillan & Binney 2013, eq. 26).

It follows the orbits that the survey sees, but is hotter than the model, so that rare fast stars have tori too.
"""

import numpy as np
from scipy.special import ndtri

from hpcgal.actions import StaeckelActions
from hpcgal.errors import InputError
from hpcgal.potentials import Potential
from hpcgal.runtime.devices import CPU
from hpcgal.runtime.random import uniform
from hpcgal.survey.model.distribution import DistributionFunction
from hpcgal.survey.model.trial_potential import TrialPotential
from hpcgal.survey.model.volume import SobolSet, SurveyVolume

PILOT_POINTS, SOBOL_SET = 2**16, 1001
TEMPERING = 0.7  # the power of f
NEARNESS = 0.75  # the power of 1/distance; near stars have small errors in velocity, and so need more tori
CENTRES = 512
NARROW, WIDE, WIDE_EVERY = 0.25, 1.2, 16  # widths of the Gaussians, in standard deviations of their centres


class SamplingDensity:
    """Gaussians in √J_r, √J_z and L_z, reflected at zero action, about points of the survey weighted by f^TEMPERING."""

    def __init__(self, potential: Potential, df: DistributionFunction, volume: SurveyVolume, seed: int) -> None:
        points, self._seed = volume.draw(SobolSet(seed, SOBOL_SET).take(PILOT_POINTS)), seed
        trial, start = TrialPotential(potential, df, volume.survey.sun, CPU), np.array([p.start for p in df.parameters])
        f = trial.counts(points._replace(weight=np.ones(PILOT_POINTS)), start)
        below = np.cumsum(points.weight * f**TEMPERING / points.distance**NEARNESS)
        if not below[-1] > 0:
            raise InputError("df: is zero throughout the survey; check its values, and that the disc has L_z < 0")
        chosen = np.searchsorted(below, (np.arange(CENTRES) + 0.5) / CENTRES * below[-1])
        centres = StaeckelActions(potential)(points.xv.T[chosen])
        centres = centres[np.isfinite(centres).all(axis=1)]
        centres[:, :2] = np.sqrt(centres[:, :2])
        widths = np.where(np.arange(len(centres)) % WIDE_EVERY, NARROW, WIDE)
        self._centres, self._widths = centres, np.outer(widths, centres.std(axis=0))

    def draw(self, tori: range) -> tuple[np.ndarray, np.ndarray]:
        """The actions of these tori, shape (n, 3), and ln f_S there."""
        which, *u = uniform(self._seed, "torus library", tori, 4)
        chosen = (which * len(self._centres)).astype(int)
        actions = self._centres[chosen] + self._widths[chosen] * ndtri(np.transpose(u))
        actions[:, :2] **= 2
        return actions, self.ln_density(actions)

    def ln_density(self, actions: np.ndarray) -> np.ndarray:
        def gaussians(values: np.ndarray, axis: int) -> np.ndarray:
            centre, width = self._centres[:, axis], self._widths[:, axis]
            return np.exp(-0.5 * ((values[:, None] - centre) / width) ** 2) / (np.sqrt(2 * np.pi) * width)

        terms = gaussians(actions[:, 2], 2)
        for axis, root in enumerate(np.sqrt(actions.T[:2])):
            terms *= (gaussians(root, axis) + gaussians(-root, axis)) / (2 * root[:, None])
        return np.log(terms.mean(axis=1))
