"""Weighted draws from the posterior of the distribution function, by importance sampling around its peak."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from scipy.stats import t

from hpcgal.runtime.random import uniform
from hpcgal.survey.likelihood import Likelihood

DEGREES = 6  # of freedom; long tails bound the weights


class Draws(NamedTuple):
    values: np.ndarray  # a row for each draw
    weights: np.ndarray


def draw_posterior(likelihood: Likelihood, peak: np.ndarray, axes: np.ndarray, count: int, seed: int) -> Draws:
    """Collective. The columns of `axes` are one standard error long."""
    deviates = t.ppf(uniform(seed, "posterior", range(count), len(peak)), DEGREES)
    points = peak + (axes @ deviates).T
    weights = softmax([likelihood(x)[0] for x in points] - t.logpdf(deviates, DEGREES).sum(axis=0))
    return Draws(np.array([likelihood.space.values(x) for x in points]), weights)
