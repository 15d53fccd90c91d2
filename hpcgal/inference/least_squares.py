"""Least squares within the parameters' ranges, for residuals that are costly and come from sums in float32."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from hpcgal.inference.parameters import Parameter

Residuals = Callable[[np.ndarray], np.ndarray]  # of places in a `Box`

FINEST, FIRST, COARSEST = 2e-4, 2e-3, 0.02  # of a range: steps for differences
CHANGE = 0.2  # in the residuals, which such a step should make: far above their ripple, and within their errors
GAIN = 1e-3  # of the sum of squares: a step that gains less ends the fit
MOST_STEPS = 60


class Box:
    """A parameter's place in its range, from 0 to 1: in the logarithm if its `low` is positive."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters, self.names = list(parameters), [parameter.name for parameter in parameters]
        self._logarithmic = np.array([parameter.low > 0 for parameter in parameters])
        self._low = self._even([parameter.low for parameter in parameters])
        self._width = self._even([parameter.high for parameter in parameters]) - self._low
        self.start = self.places([parameter.start for parameter in parameters]).clip(0, 1)

    def places(self, values: Sequence[float] | np.ndarray) -> np.ndarray:
        return (self._even(values) - self._low) / self._width

    def values(self, places: np.ndarray) -> np.ndarray:
        even = self._low + self._width * places
        return np.exp(even, out=even, where=self._logarithmic)

    def _even(self, values: Sequence[float] | np.ndarray) -> np.ndarray:
        even = np.array(values, float)
        return np.log(even, out=even, where=self._logarithmic)


class Fit(NamedTuple):
    places: np.ndarray
    squares: float
    converged: bool


class Slopes:
    """Derivatives of the residuals. Each call suits the next one's steps to the steepness that it finds."""

    def __init__(self, residuals: Residuals, size: int) -> None:
        self._residuals, self._steps = residuals, np.full(size, FIRST)
        self._found_at, self._slopes, self._squares = np.full(size, np.inf), np.empty(0), np.inf

    def __call__(self, places: np.ndarray, here: np.ndarray) -> np.ndarray:
        """A column for each parameter. `here` are the residuals at `places`."""
        steps = np.where(places + self._steps < 1, self._steps, -self._steps)
        slopes = np.transpose([self._residuals(places + step) - here for step in np.diag(steps)]) / steps
        self._steps = CHANGE / np.linalg.norm(slopes, axis=0).clip(CHANGE / COARSEST, CHANGE / FINEST)
        return slopes

    def if_stale(self, places: np.ndarray, here: np.ndarray) -> np.ndarray:
        """The last ones serve within the span of their differences, and after a step that ends the fit."""
        gain, self._squares = self._squares / (here @ here + 1e-300) - 1, here @ here
        if gain > GAIN and (abs(places - self._found_at) > self._steps).any():
            self._found_at, self._slopes = places, self(places, here)
        return self._slopes


def curvature(residuals: Residuals, places: np.ndarray) -> np.ndarray:
    """Of half the sum of squares, after Gauss and Newton."""
    slopes, here = Slopes(residuals, len(places)), residuals(places)
    slopes(places, here)
    settled = slopes(places, here)
    return settled.T @ settled


def fit_in_box(residuals: Residuals, start: np.ndarray) -> Fit:
    newest, slopes = np.empty(0), Slopes(residuals, len(start))

    def remembered(shifted: np.ndarray) -> np.ndarray:
        nonlocal newest
        return (newest := residuals(shifted - 1))

    # SciPy's first step is no longer than the start's distance from 0, so the box is moved away from there.
    found = least_squares(
        remembered,
        1 + start.clip(FINEST, 1 - FINEST),
        lambda shifted: slopes.if_stale(shifted - 1, newest),  # asked for only where the residuals just were
        (1, 2),
        ftol=GAIN,
        xtol=1e-5,
        max_nfev=MOST_STEPS,
    )
    return Fit(found.x - 1, 2 * found.cost, found.status > 0)
