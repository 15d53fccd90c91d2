"""Samples that are steady in a potential by construction: the real stars, moved to new phases and given errors."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtri

from hpcgal.mixing.data.sample import ObservedStars
from hpcgal.mixing.data.stars import PILOTS, DistributedStars
from hpcgal.mixing.model.flow import PhaseFlow
from hpcgal.mixing.model.likelihood import FitSetup
from hpcgal.runtime.random import uniform

# By whether the sample is complete: the number of Metropolis steps, and the longest in periods.
HOPS = {True: (2, 4), False: (24, 1)}


def rephased(setup: FitSetup, flow: PhaseFlow, xv: np.ndarray, purpose: str, ids: range) -> np.ndarray:
    """A Metropolis walk along each orbit, which ends where the star would be seen as often as the selection says."""
    selection = setup.selection
    probability, (hops, longest) = selection.probability(xv), HOPS[selection.is_complete]
    for hop in range(hops):
        durations, deviate = uniform(setup.settings.seed, f"{purpose}, hop {hop}", ids, 2)
        # Neighbours are moved in step, and would wait for the longest hop among them.
        order, there = np.argsort(abs(durations - 0.5)), np.empty_like(xv)
        there[:, order] = flow.moved(xv.take(order, axis=1), longest * (2 * durations[order] - 1))
        probability_there = selection.probability(there)
        taken = deviate * probability < probability_there
        xv, probability = np.where(taken, there, xv), np.where(taken, probability_there, probability)
    return xv


class PhaseResampler:
    """Collective. Draws samples in the potential at `cube`."""

    def __init__(self, setup: FitSetup, sample: ObservedStars, cube: np.ndarray) -> None:
        self._setup, self._stars, self._flow = setup, sample.stars, setup.flow(cube)
        self._errors = None if sample.errors is None else sample.stars.gather_sample(sample.errors, PILOTS)
        self._coordinates = setup.coordinates(sample.stars, "unknown")
        self._tree = KDTree(self._coordinates.of(sample.stars.pilots).T)

    def draw(self, number: int, count: int) -> tuple[DistributedStars, np.ndarray | None]:
        """`count` of the stars, and the errors to add to them, if they have any."""
        stars = self._stars.subsample(count, number)
        ids = stars.ranks.share(stars.count)
        stars = replace(stars, xv=rephased(self._setup, self._flow, stars.xv, f"draw {number}", ids))
        if (errors := self._errors) is None:
            return stars, None
        # Errors depend on the place in phase space, so a moved star takes those of the nearest real one.
        nearest = self._tree.query(self._coordinates.of(stars.xv).T)[1] if np.ptp(errors, axis=1).any() else [0]
        return stars, errors[:, nearest] * ndtri(uniform(self._setup.settings.seed, f"errors {number}", ids, 6))
