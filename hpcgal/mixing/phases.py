"""Samples that are steady in a potential by construction: the real stars, moved to new phases and given errors."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtri

from hpcgal.mixing.data import Sample
from hpcgal.mixing.flow import Flow
from hpcgal.mixing.likelihood import Problem
from hpcgal.mixing.stars import PILOTS, Stars
from hpcgal.runtime.random import uniform

HOPS = {True: (2, 4), False: (24, 1)}  # how many, of up to how many periods; more when a selection refuses some


def rephased(problem: Problem, flow: Flow, xv: np.ndarray, purpose: str, ids: range) -> np.ndarray:
    """A Metropolis walk along each orbit, which ends where the star would be seen as often as the selection says."""
    visibility = problem.visibility
    chance, (hops, longest) = visibility.chance(xv), HOPS[visibility.is_complete]
    for hop in range(hops):
        turns, luck = uniform(problem.settings.seed, f"{purpose}, hop {hop}", ids, 2)
        # Neighbours are moved in step, and would wait for the longest hop among them.
        order, there = np.argsort(abs(turns - 0.5)), np.empty_like(xv)
        there[:, order] = flow.moved(xv.take(order, axis=1), longest * (2 * turns[order] - 1))
        chance_there = visibility.chance(there)
        taken = luck * chance < chance_there
        xv, chance = np.where(taken, there, xv), np.where(taken, chance_there, chance)
    return xv


class Phases:
    """Collective. Draws samples in the potential at `places`."""

    def __init__(self, problem: Problem, sample: Sample, places: np.ndarray) -> None:
        self._problem, self._stars, self._flow = problem, sample.stars, problem.flow(places)
        self._errors = None if sample.errors is None else sample.stars.sample(sample.errors, PILOTS)
        self._coordinates = problem.coordinates(sample.stars, "unknown")
        self._tree = KDTree(self._coordinates.of(sample.stars.pilots).T)

    def draw(self, number: int, count: int) -> tuple[Stars, np.ndarray | None]:
        """`count` of the stars, and the errors to add to them, if they have any."""
        stars = self._stars.some(count, number)
        ids = stars.ranks.share(stars.count)
        stars = replace(stars, xv=rephased(self._problem, self._flow, stars.xv, f"draw {number}", ids))
        if (errors := self._errors) is None:
            return stars, None
        # Errors belong to places, so a star that has moved takes those of the nearest real one.
        nearest = self._tree.query(self._coordinates.of(stars.xv).T)[1] if np.ptp(errors, axis=1).any() else [0]
        return stars, errors[:, nearest] * ndtri(uniform(self._problem.settings.seed, f"errors {number}", ids, 6))
