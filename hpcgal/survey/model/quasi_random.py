"""Smooth maps from uniform numbers to other distributions, which keep the evenness of quasi-random points."""

from functools import cache

import numpy as np

FLOOR = 1e-4  # of a table's highest value, so that no part of a range goes unsampled


class TabulatedDensities:
    """Densities on [0, 1], one for each row of `heights`, each linear between evenly spaced nodes."""

    def __init__(self, heights: np.ndarray) -> None:
        heights = heights / np.maximum(heights.max(axis=1, keepdims=True), 1e-300) + FLOOR
        below = np.cumsum(np.insert(heights[:, 1:] + heights[:, :-1], 0, 0, axis=1), axis=1) / 2
        self._nodes = heights.shape[1]
        self._heights, self._below = (heights / below[:, -1:]).ravel(), (below / below[:, -1:]).ravel()
        self._ladder = self._below + 2 * np.repeat(np.arange(len(heights)), self._nodes)

    def draw(self, row: np.ndarray | int, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The quantile `u` of a row's density, and the density there."""
        first = row * self._nodes
        node = np.minimum(np.searchsorted(self._ladder, u + 2 * row, side="right") - 1, first + self._nodes - 2)
        left, rest = self._heights[node], u - self._below[node]
        height = np.sqrt(left**2 + 2 * (self._heights[node + 1] - left) * rest)
        cells = self._nodes - 1
        return (node - first + 2 * rest / (left + height)) / cells, height * cells


def long_tailed(u: np.ndarray, skew: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """A deviate whose core is about as wide as a unit Gaussian, and its derivative by `u`.

    Its tails fall as x⁻⁵, which bounds the weights of any distribution function. `skew` stretches the lower one.
    """
    lower, upper = (1 + skew) / np.sqrt(np.sqrt(u)), (1 - skew) / np.sqrt(np.sqrt(1 - u))
    return 2.2 * (upper - lower + 2 * skew * 2**0.25), 0.55 * (upper / (1 - u) + lower / u)


@cache
def lattice(count: int, importance: tuple[float, ...]) -> np.ndarray:
    """`count` points of a rank-1 lattice, a row for each axis. Shifted at random, modulo 1, they integrate unbiased.

    Each axis takes the multiplier that least raises the worst-case error for smooth periodic functions.
    """
    multipliers = np.array([m for m in range(1, count // 2 + 1) if np.gcd(m, count) == 1] or [1])
    trials = np.outer(multipliers, np.arange(count)) % count / count
    roughness = 2 * np.pi**2 * (trials**2 - trials + 1 / 6)
    rows, so_far = [], np.ones(count)
    for weight in importance:
        best = np.argmin(np.round((so_far * roughness).mean(axis=1), 12))
        rows.append(trials[best])
        so_far = so_far * (1 + weight * roughness[best])
    return np.array(rows)
