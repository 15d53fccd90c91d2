"""Weighted draws from the posterior of the distribution function, by importance sampling around its peak."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from scipy.stats import t

from hpcgal.runtime.random import uniform
from hpcgal.survey.tori.likelihood import TableLikelihood

DEGREES = 6  # of freedom; long tails bound the weights
TOGETHER = 32


class Draws(NamedTuple):
    values: np.ndarray  # a row for each draw
    weights: np.ndarray


def draw_posterior(likelihood: TableLikelihood, peak: np.ndarray, axes: np.ndarray, count: int, seed: int) -> Draws:
    """Collective. The columns of `axes` are one standard error long."""
    deviates = t.ppf(uniform(seed, "posterior", range(count), len(peak)), DEGREES)
    points = peak + (axes @ deviates).T
    ln_posterior = [likelihood.ln_posteriors(points[start : start + TOGETHER]) for start in range(0, count, TOGETHER)]
    weights = softmax(np.hstack(ln_posterior) - t.logpdf(deviates, DEGREES).sum(axis=0))
    return Draws(np.array([likelihood.space.values(x) for x in points]), weights)
