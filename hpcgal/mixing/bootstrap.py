"""Intervals, bias and the test of mixing, from samples whose phases are drawn anew in the best potential."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from hpcgal.inference.least_squares import Fit, curvature
from hpcgal.mixing.data import Sample
from hpcgal.mixing.likelihood import Likelihood
from hpcgal.mixing.phases import Phases
from hpcgal.mixing.refits import Refit, Shortcut
from hpcgal.mixing.search import Series
from hpcgal.mixing.settings import MOST_DRAWS
from hpcgal.mixing.stars import Stars
from hpcgal.runtime.random import uniform

WIDEST = 0.2  # of a range: the scatter of the draws' starts where the likelihood is flat
FLAT = 0.8  # of that: the stars hardly measure a parameter whose starts scatter more
BENT = 30  # draws that also show how the bias of errors bends, which varies little between them


class Draws(NamedTuple):
    """`best`, `biased` and the rows of `found` hold places in the ranges and then, in 3-D, the mass within `radius`.

    Misfits are −2 ln L as it was fitted, and with no symmetry assumed.
    """

    best: np.ndarray
    found: np.ndarray
    biased: np.ndarray  # where the peak would lie on average, if `best` were the truth
    observed_misfits: np.ndarray
    misfits: np.ndarray
    converged: np.ndarray
    unmeasured: np.ndarray
    radius: float
    shortcut: bool


class Bootstrap:
    """Collective."""

    def __init__(self, sample: Sample, likelihood: Likelihood, peak: Fit) -> None:
        self._problem, self._likelihood, self._peak = likelihood.problem, likelihood, peak
        self._phases, self._has_errors = Phases(self._problem, sample, peak.places), sample.errors is not None
        self._radius = self._problem.settings.report.radius or sample.scales.length
        prior = np.eye(len(peak.places)) / WIDEST**2
        self._covariance = np.linalg.inv(curvature(likelihood.residuals, peak.places) + prior)
        self._refit: Refit | Shortcut = Refit(likelihood)

    def run(self, series: Series) -> Draws:
        count, best = self._problem.settings.bootstrap.draws, self._measured(self._peak)
        observed = np.array([self._peak.squares, self._refit.misfit(self._likelihood.stars, self._peak)])
        if count and self._likelihood.is_large:
            self._try_shortcut(series)
        rows = series("bootstrap", "Drawing new phases", count, self._draw).reshape(count, 2 * len(best) + 3)
        found, bends, misfits, converged = np.split(rows, [len(best), 2 * len(best), -1], axis=1)
        biased = np.median(found, axis=0) + np.median(bends[:BENT], axis=0) if count else best
        unmeasured, shortcut = np.diag(self._covariance) > (FLAT * WIDEST) ** 2, isinstance(self._refit, Shortcut)
        return Draws(best, found, biased, observed, misfits, converged[:, 0] > 0, unmeasured, self._radius, shortcut)

    def _try_shortcut(self, series: Series) -> None:
        def trial(number: int) -> Fit:
            stars, noise = self._phases.draw(MOST_DRAWS + number, shortcut.count)
            return shortcut.fitted(_with(stars, noise), self._start(MOST_DRAWS + number))

        shortcut = Shortcut(self._likelihood, self._peak, self._has_errors)
        variances, directions = np.linalg.eigh(self._covariance)
        if shortcut.learn(directions * np.sqrt(variances), trial, series):
            self._refit = shortcut

    def _draw(self, number: int) -> np.ndarray:
        stars, noise = self._phases.draw(number, self._refit.count)
        drawn = _with(stars, noise)
        fit = self._refit.fitted(drawn, self._start(number))
        found = self._measured(fit)
        bend = np.zeros_like(found)
        if self._has_errors and number < BENT:
            # The real stars hold their errors once and these twice. With none added and with twice the variance too,
            # a parabola through the three leads back to stars that have no errors.
            others = (self._refit.fitted(_with(stars, noise, factor), fit.places) for factor in (0, np.sqrt(2)))
            bend = 2 * found - sum(map(self._measured, others))
        return np.hstack([found, bend, fit.squares, self._refit.misfit(drawn, fit), fit.converged])

    def _start(self, number: int) -> np.ndarray:
        """A fit that began at the answer would linger there along flat directions, and narrow the intervals."""
        chances = uniform(self._problem.settings.seed, "starts", range(number, number + 1), len(self._covariance))
        return self._peak.places + np.linalg.cholesky(self._covariance) @ ndtri(chances[:, 0])

    def _measured(self, fit: Fit) -> np.ndarray:
        family = self._problem.family
        if family.dimensions < 3:
            return fit.places
        return np.append(fit.places, family.enclosed_mass(family.at(fit.places), self._radius))


def _with(stars: Stars, noise: np.ndarray | None, factor: float = 1) -> Stars:
    return stars if noise is None else replace(stars, xv=stars.xv + factor * noise)
