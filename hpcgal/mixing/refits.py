"""Two ways to fit the bootstrap's samples: as the real one was, and a shortcut for many stars."""

from collections.abc import Callable

import numpy as np

from hpcgal.inference.least_squares import Fit, fit_in_box
from hpcgal.inference.surrogate import Surrogate
from hpcgal.mixing.likelihood import Likelihood
from hpcgal.mixing.search import Series, find_peak, unrecorded
from hpcgal.mixing.stars import PILOTS, Stars

FEW = 100  # stars: with fewer the likelihood can have several peaks, so each draw gets the whole search
PROBES = 96  # stars at which the potential is read for the surrogate
TOLERANCE = 0.1  # of the residuals' noise: what the surrogate's forecasts may miss by
ROUNDS = 4


class Refit:
    """Collective. Each sample has as many stars as the real one, and chooses its own kernels."""

    def __init__(self, likelihood: Likelihood) -> None:
        self._problem, self.count = likelihood.problem, likelihood.stars.count

    def fitted(self, stars: Stars, start: np.ndarray) -> Fit:
        likelihood = Likelihood(self._problem, stars)
        return find_peak(likelihood, unrecorded) if stars.count < FEW else fit_in_box(likelihood.residuals, start)

    def misfit(self, stars: Stars, fit: Fit) -> float:
        """−2 ln L with no symmetry assumed: a stream or a lopsided sample shows only there."""
        return -2 * Likelihood(self._problem, stars, "unknown")(fit.places)


class Shortcut:
    """Collective. Among many stars, new phases add noise to the residuals but hardly change their slopes.

    So samples keep the real one's kernels, and its slopes are learnt once. A few thousand stars show the noise as well
    as all do, unless errors add a bias to it.
    """

    def __init__(self, likelihood: Likelihood, peak: Fit, has_errors: bool) -> None:
        problem, stars = likelihood.problem, likelihood.stars
        self._likelihoods = likelihood, Likelihood(problem, stars, "unknown")
        self._family, self._peak, self._has_errors = problem.family, peak.places, has_errors
        self.count = stars.count if has_errors else min(max(PILOTS, round(100 / problem.share)), stars.count)
        probes = stars.sample(stars.xv, PROBES)[:3]
        self._probes = probes[:, np.argsort(np.linalg.norm(probes, axis=0))]

    def learn(self, axes: np.ndarray, trial: Callable[[int], Fit], series: Series) -> bool:
        """Whether the surrogate came to foretell the residuals where `trial` samples peak, from a start on `axes`."""
        places = (self._peak + np.vstack([0 * self._peak, axes.T, -axes.T])).clip(0, 1)
        residuals, size = self._residuals(places, series, 0), len(self._peak) + 3
        self._regress(places, residuals)
        for number in range(ROUNDS):
            fits = [trial(number * size + k) for k in range(size)]
            new = np.array([fit.places for fit in fits])
            found = self._residuals(new, series, 1 + number)
            missed = found[:, 0] - residuals[0, 0] - [self._changes[0](row) for row in new]
            places, residuals = np.vstack([places, new]), np.vstack([residuals, found])
            self._regress(places, residuals)
            if np.sum(missed**2) < TOLERANCE**2 * sum(fit.squares for fit in fits):
                return True
        return False

    def fitted(self, stars: Stars, start: np.ndarray) -> Fit:
        likelihood, change = self._likelihoods[0].of(stars), self._changes[0]

        def refined(anchor: np.ndarray, start: np.ndarray) -> Fit:
            offset = likelihood.residuals(anchor) - change(anchor)
            return fit_in_box(lambda places: change(places) + offset, start)

        fit = refined(self._peak, start)
        # Errors move the peak far, and change the slopes a little.
        return refined(fit.places, fit.places) if self._has_errors else fit

    def misfit(self, stars: Stars, fit: Fit) -> float:
        anchor, change = fit.places if self._has_errors else self._peak, self._changes[1]
        residuals = self._likelihoods[1].of(stars).residuals(anchor) - change(anchor) + change(fit.places)
        return float(np.sum(residuals**2))

    def _residuals(self, places: np.ndarray, series: Series, number: int) -> np.ndarray:
        def both(row: int) -> np.ndarray:
            return np.array([likelihood.residuals(places[row]) for likelihood in self._likelihoods])

        return series(f"slopes_{number}", "Checking slopes" if number else "Finding slopes", len(places), both)

    def _regress(self, places: np.ndarray, residuals: np.ndarray) -> None:
        self._changes = [Surrogate(self._features, places, rows) for rows in residuals.swapaxes(0, 1)]

    def _features(self, places: np.ndarray) -> np.ndarray:
        """Orbits follow the force almost linearly, even where parameters trade off along a curve."""
        return np.append(np.diff(self._family.at(places).shape.potential(self._probes)), places)
