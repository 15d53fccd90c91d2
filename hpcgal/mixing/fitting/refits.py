"""Two ways to fit the bootstrap's samples: as the real one was, and a shortcut for many stars."""

from collections.abc import Callable

import numpy as np

from hpcgal.inference.least_squares import LeastSquaresFit, fit_in_cube
from hpcgal.inference.surrogate import Surrogate
from hpcgal.mixing.data.stars import PILOTS, DistributedStars
from hpcgal.mixing.fitting.search import Series, find_peak, unrecorded
from hpcgal.mixing.model.likelihood import MixingLikelihood

MIN_STARS_FOR_ONE_PEAK = 100  # with fewer the likelihood can have several peaks, so each draw gets the whole search
PROBES = 96  # stars at which the potential is read for the surrogate
TOLERANCE = 0.1  # of the residuals' noise: the largest error of the surrogate's predictions
MAX_ROUNDS = 4


class FullRefit:
    """Collective. Each sample has as many stars as the real one, and chooses its own kernels."""

    def __init__(self, likelihood: MixingLikelihood) -> None:
        self._setup, self.count = likelihood.setup, likelihood.stars.count

    def fitted(self, stars: DistributedStars, start: np.ndarray) -> LeastSquaresFit:
        likelihood = MixingLikelihood(self._setup, stars)
        return (
            find_peak(likelihood, unrecorded)
            if stars.count < MIN_STARS_FOR_ONE_PEAK
            else fit_in_cube(likelihood.residuals, start)
        )

    def misfit(self, stars: DistributedStars, fit: LeastSquaresFit) -> float:
        """−2 ln L with no symmetry assumed: a stream or a lopsided sample shows only there."""
        return -2 * MixingLikelihood(self._setup, stars, "unknown")(fit.cube)


class ShortcutRefit:
    """Collective. Among many stars, new phases add noise to the residuals but hardly change their gradients.

    So samples keep the real one's kernels, and its gradients are learnt once. A few thousand stars show the noise as
    well as all do, unless errors add a bias to it.
    """

    def __init__(self, likelihood: MixingLikelihood, peak: LeastSquaresFit, has_errors: bool) -> None:
        setup, stars = likelihood.setup, likelihood.stars
        self._likelihoods = likelihood, MixingLikelihood(setup, stars, "unknown")
        self._family, self._peak, self._has_errors = setup.family, peak.cube, has_errors
        self.count = stars.count if has_errors else min(max(PILOTS, round(100 / setup.share)), stars.count)
        probes = stars.gather_sample(stars.xv, PROBES)[:3]
        self._probes = probes[:, np.argsort(np.linalg.norm(probes, axis=0))]

    def learn(self, axes: np.ndarray, trial: Callable[[int], LeastSquaresFit], series: Series) -> bool:
        """Fit the surrogate along the error ellipsoid's `axes`, and then where `trial` samples peak.

        Returns whether it came to predict the residuals at those peaks.
        """
        cube = (self._peak + np.vstack([0 * self._peak, axes.T, -axes.T])).clip(0, 1)
        residuals, size = self._residuals(cube, series, 0), len(self._peak) + 3
        self._regress(cube, residuals)
        for number in range(MAX_ROUNDS):
            fits = [trial(number * size + k) for k in range(size)]
            new = np.array([fit.cube for fit in fits])
            found = self._residuals(new, series, 1 + number)
            missed = found[:, 0] - residuals[0, 0] - [self._changes[0](row) for row in new]
            cube, residuals = np.vstack([cube, new]), np.vstack([residuals, found])
            self._regress(cube, residuals)
            if np.sum(missed**2) < TOLERANCE**2 * sum(fit.sum_squares for fit in fits):
                return True
        return False

    def fitted(self, stars: DistributedStars, start: np.ndarray) -> LeastSquaresFit:
        likelihood, change = self._likelihoods[0].of(stars), self._changes[0]

        def refined(anchor: np.ndarray, start: np.ndarray) -> LeastSquaresFit:
            offset = likelihood.residuals(anchor) - change(anchor)
            return fit_in_cube(lambda cube: change(cube) + offset, start)

        fit = refined(self._peak, start)
        # Errors move the peak far, and change the gradients a little.
        return refined(fit.cube, fit.cube) if self._has_errors else fit

    def misfit(self, stars: DistributedStars, fit: LeastSquaresFit) -> float:
        anchor, change = fit.cube if self._has_errors else self._peak, self._changes[1]
        residuals = self._likelihoods[1].of(stars).residuals(anchor) - change(anchor) + change(fit.cube)
        return float(np.sum(residuals**2))

    def _residuals(self, cube: np.ndarray, series: Series, number: int) -> np.ndarray:
        def both(row: int) -> np.ndarray:
            return np.array([likelihood.residuals(cube[row]) for likelihood in self._likelihoods])

        title = "Checking gradients" if number else "Finding gradients"
        return series(f"slopes_{number}", title, len(cube), both)

    def _regress(self, cube: np.ndarray, residuals: np.ndarray) -> None:
        self._changes = [Surrogate(self._features, cube, rows) for rows in residuals.swapaxes(0, 1)]

    def _features(self, cube: np.ndarray) -> np.ndarray:
        """Differences in Φ. The residuals are nearly linear in them, even along a curved degeneracy of parameters."""
        return np.append(np.diff(self._family.at(cube).shape.potential(self._probes)), cube)
