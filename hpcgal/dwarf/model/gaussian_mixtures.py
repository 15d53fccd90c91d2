"""Gaussian mixtures fitted to histograms, by expectation and maximisation."""

from typing import NamedTuple

import numpy as np


class GaussianMixture(NamedTuple):
    """`shares` has a row for each histogram; all rows have the same Gaussians."""

    shares: np.ndarray
    means: np.ndarray
    variances: np.ndarray


def normal(offset: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
    return np.exp(np.maximum(-0.5 * offset**2 / variance, -300)) / np.sqrt(2 * np.pi * variance)


def fit_mixture(
    x: np.ndarray, counts: np.ndarray, means: np.ndarray, variances: np.ndarray, min_variance: float, steps: int
) -> GaussianMixture:
    """Improve the Gaussians for `counts`, shape (histograms, len(x)). Each row of shares adds up to its counts."""
    shares, powers = np.ones((len(counts), len(means))), np.array([np.ones_like(x), x, x * x]).T
    for _ in range(steps):
        shapes = normal(x - means[:, None], variances[:, None])
        excess = counts / (shares @ shapes + 1e-250)
        total, first, second = (((shares.T @ excess) * shapes) @ powers).T
        shares = shares * (excess @ shapes.T)
        means = first / (total + 1e-250)
        variances = np.maximum(second / (total + 1e-250) - means**2, min_variance)
    return GaussianMixture(shares, means, variances)


def fit_velocities(v: np.ndarray, weights: np.ndarray, count: int, min_sigma: float) -> GaussianMixture:
    """`count` Gaussians, from narrow to wide, with shares that add up to 1."""
    low, middle, high = np.quantile(v, [0.16, 0.5, 0.84], weights=weights, method="inverted_cdf")
    widths = max((high - low) / 2, min_sigma) * 2 ** np.linspace(-1, 1, count + 2)[1:-1]
    means = middle + 0.3 * (high - low) * np.linspace(-1, 1, count + 2)[1:-1]
    shares, means, variances = fit_mixture(v, weights[None], means, widths**2, min_sigma**2, 150)
    order = np.argsort(variances)
    return GaussianMixture(shares[0, order] / shares.sum(), means[order], variances[order])


def fit_sample(v: np.ndarray) -> GaussianMixture:
    """A simulated foreground. A larger one gets more Gaussians."""
    values, counts = np.unique(np.rint(v), return_counts=True)
    return fit_velocities(values, counts.astype(float), int(np.clip(1.5 * np.log10(len(v)) - 1, 2, 5)), 10.0)
