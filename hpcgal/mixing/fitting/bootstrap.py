"""Intervals, bias and the test of mixing, from samples whose phases are drawn anew in the best potential.

Chu (2015) gives no errors, and the curvature of the likelihood is none.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from hpcgal.inference.least_squares import LeastSquaresFit, curvature
from hpcgal.mixing.data.sample import ObservedStars
from hpcgal.mixing.data.stars import DistributedStars
from hpcgal.mixing.fitting.phases import PhaseResampler
from hpcgal.mixing.fitting.refits import FullRefit, ShortcutRefit
from hpcgal.mixing.fitting.search import Series
from hpcgal.mixing.model.likelihood import MixingLikelihood
from hpcgal.mixing.settings import MAX_DRAWS
from hpcgal.runtime.random import uniform

MAX_START_SCATTER = 0.2  # of a range: the scatter of the draws' starts where the likelihood is flat
UNMEASURED_SCATTER = 0.8  # of that: a parameter whose starts scatter more counts as unmeasured
CURVATURE_DRAWS = 30  # draws that also give the errors' second-order bias, which varies little between draws


class BootstrapDraws(NamedTuple):
    """`best`, `biased` and the rows of `found` hold a point in the unit cube and, in 3-D, the mass within `radius`.

    `best` is the observed peak, and `found` has each draw's. Misfits are pairs: −2 ln L as it was fitted, and with no
    symmetry assumed.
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


class PhaseBootstrap:
    """Collective. A parametric bootstrap about the peak, in which each star keeps its orbit."""

    def __init__(self, sample: ObservedStars, likelihood: MixingLikelihood, peak: LeastSquaresFit) -> None:
        self._setup, self._likelihood, self._peak = likelihood.setup, likelihood, peak
        self._phases, self._has_errors = PhaseResampler(self._setup, sample, peak.cube), sample.errors is not None
        self._radius = self._setup.settings.report.radius or sample.scales.length
        prior = np.eye(len(peak.cube)) / MAX_START_SCATTER**2
        self._covariance = np.linalg.inv(curvature(likelihood.residuals, peak.cube) + prior)
        self._refit: FullRefit | ShortcutRefit = FullRefit(likelihood)

    def run(self, series: Series) -> BootstrapDraws:
        count, best = self._setup.settings.bootstrap.draws, self._measured(self._peak)
        observed = np.array([self._peak.sum_squares, self._refit.misfit(self._likelihood.stars, self._peak)])
        if count and self._likelihood.is_large:
            self._try_shortcut(series)
        rows = series("bootstrap", "Drawing new phases", count, self._draw).reshape(count, 2 * len(best) + 3)
        found, second_orders, misfits, converged = np.split(rows, [len(best), 2 * len(best), -1], axis=1)
        biased = np.median(found, axis=0) + np.median(second_orders[:CURVATURE_DRAWS], axis=0) if count else best
        unmeasured, shortcut = (
            np.diag(self._covariance) > (UNMEASURED_SCATTER * MAX_START_SCATTER) ** 2,
            isinstance(self._refit, ShortcutRefit),
        )
        return BootstrapDraws(
            best, found, biased, observed, misfits, converged[:, 0] > 0, unmeasured, self._radius, shortcut
        )

    def _try_shortcut(self, series: Series) -> None:
        def trial(number: int) -> LeastSquaresFit:
            stars, noise = self._phases.draw(MAX_DRAWS + number, shortcut.count)
            return shortcut.fitted(_with_noise(stars, noise), self._start(MAX_DRAWS + number))

        shortcut = ShortcutRefit(self._likelihood, self._peak, self._has_errors)
        variances, directions = np.linalg.eigh(self._covariance)
        if shortcut.learn(directions * np.sqrt(variances), trial, series):
            self._refit = shortcut

    def _draw(self, number: int) -> np.ndarray:
        stars, noise = self._phases.draw(number, self._refit.count)
        drawn = _with_noise(stars, noise)
        fit = self._refit.fitted(drawn, self._start(number))
        found = self._measured(fit)
        second_order = np.zeros_like(found)
        if self._has_errors and number < CURVATURE_DRAWS:
            # The real stars hold their errors once and these twice. With none added and with twice the variance too,
            # a parabola through the three leads back to stars that have no errors.
            others = (self._refit.fitted(_with_noise(stars, noise, factor), fit.cube) for factor in (0, np.sqrt(2)))
            second_order = 2 * found - sum(map(self._measured, others))
        return np.hstack([found, second_order, fit.sum_squares, self._refit.misfit(drawn, fit), fit.converged])

    def _start(self, number: int) -> np.ndarray:
        """Random, since a fit that began at the answer would stay there along flat directions, and narrow intervals."""
        deviates = uniform(self._setup.settings.seed, "starts", range(number, number + 1), len(self._covariance))
        return self._peak.cube + np.linalg.cholesky(self._covariance) @ ndtri(deviates[:, 0])

    def _measured(self, fit: LeastSquaresFit) -> np.ndarray:
        family = self._setup.family
        if family.dimensions < 3:
            return fit.cube
        return np.append(fit.cube, family.enclosed_mass(family.at(fit.cube), self._radius))


def _with_noise(stars: DistributedStars, noise: np.ndarray | None, factor: float = 1) -> DistributedStars:
    return stars if noise is None else replace(stars, xv=stars.xv + factor * noise)
