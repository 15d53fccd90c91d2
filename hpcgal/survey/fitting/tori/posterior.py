"""Weighted draws from the posterior of the distribution function, by importance sampling around its peak."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax
from scipy.stats import t

from hpcgal.runtime.random import uniform
from hpcgal.survey.model.quasi_random import TabulatedDensities

DEGREES = 6  # of freedom; long tails bound the weights
NODES, TAIL = 13, 0.01  # along an axis, even in Student's quantiles
UNSHAPED = 0.1  # the share of plain Student draws, for where the parameters are not independent


def draw_posterior(
    ln_posterior: Callable[[np.ndarray], float], peak: np.ndarray, axes: np.ndarray, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of points, and their weights. Each column of `axes` is one standard error long.

    An outlier share that is only an upper limit is far from Gaussian. So each parameter gets an axis that moves none
    after it, and the draws follow the posterior's own shape along that axis.
    """
    axes = np.linalg.cholesky((axes @ axes.T)[::-1, ::-1])[::-1, ::-1]
    nodes = t.ppf(np.linspace(0, 1, NODES).clip(TAIL, 1 - TAIL), DEGREES)
    along = np.array([[ln_posterior(peak + node * axis) for node in nodes] for axis in axes.T])
    shapes = TabulatedDensities(softmax(along - t.logpdf(nodes, DEGREES), axis=1) + UNSHAPED / NODES)
    shares, density = shapes.draw(np.arange(len(peak))[:, None], uniform(seed, "posterior", range(count), len(peak)))
    deviates = t.ppf(shares, DEGREES)
    points = peak + (axes @ deviates).T
    weights = softmax([ln_posterior(x) for x in points] - (t.logpdf(deviates, DEGREES) + np.log(density)).sum(axis=0))
    return points, weights
