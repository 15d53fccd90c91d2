"""Smooth functions of height, whose freedom grows with the number of stars."""

import numpy as np
from scipy.interpolate import BSpline

from hpcgal.inference.posterior import quantiles


def knots(heights: np.ndarray, counts: np.ndarray, low: float, high: float, knot_factor: int = 1) -> np.ndarray:
    """For a cubic spline. They crowd as the square root of the density, so that the sparse top has its share."""
    pieces = knot_factor * max(round(0.9 * counts.sum() ** 0.2), 1)
    inner = np.unique(quantiles(heights, 1 - (1 - np.arange(1, pieces) / pieces) ** 2, counts))
    return np.concatenate([[low] * 4, inner, [high] * 4])


def basis(heights: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """A column for each B-spline."""
    return BSpline(knots, np.eye(len(knots) - 4), 3)(heights)
