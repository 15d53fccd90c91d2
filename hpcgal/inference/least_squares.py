"""Least squares within the parameters' ranges, for residuals that are costly and come from sums in float32."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

Residuals = Callable[[np.ndarray], np.ndarray]  # of a point in the unit cube of a `ParameterSpace`

MIN_DIFFERENCE, FIRST_DIFFERENCE, MAX_DIFFERENCE = 2e-4, 2e-3, 0.02  # finite-difference steps, in the cube
TARGET_CHANGE = 0.2  # in the residuals, over such a step: far above their numerical noise, and within their errors
MIN_GAIN = 1e-3  # of the sum of squares: a step that gains less ends the fit
MAX_STEPS = 60


class LeastSquaresFit(NamedTuple):
    cube: np.ndarray
    sum_squares: float
    converged: bool


class Jacobian:
    """The residuals' derivatives, by finite differences. Each call sets the next one's steps from what it finds."""

    def __init__(self, residuals: Residuals, size: int) -> None:
        self._residuals, self._steps = residuals, np.full(size, FIRST_DIFFERENCE)
        self._found_at, self._matrix, self._sum_squares = np.full(size, np.inf), np.empty(0), np.inf

    def __call__(self, cube: np.ndarray, here: np.ndarray) -> np.ndarray:
        """A column for each parameter. `here` are the residuals at `cube`."""
        steps = np.where(cube + self._steps < 1, self._steps, -self._steps)
        jacobian = np.transpose([self._residuals(cube + step) - here for step in np.diag(steps)]) / steps
        self._steps = TARGET_CHANGE / np.linalg.norm(jacobian, axis=0).clip(
            TARGET_CHANGE / MAX_DIFFERENCE, TARGET_CHANGE / MIN_DIFFERENCE
        )
        return jacobian

    def if_stale(self, cube: np.ndarray, here: np.ndarray) -> np.ndarray:
        """Reuses the last matrix within one finite-difference step of where it was found, or if the fit is ending."""
        gain, self._sum_squares = self._sum_squares / (here @ here + 1e-300) - 1, here @ here
        if gain > MIN_GAIN and (abs(cube - self._found_at) > self._steps).any():
            self._found_at, self._matrix = cube, self(cube, here)
        return self._matrix


def curvature(residuals: Residuals, cube: np.ndarray) -> np.ndarray:
    """The Gauss–Newton Hessian of half the sum of squares. A first Jacobian only sets the second's steps."""
    jacobian, here = Jacobian(residuals, len(cube)), residuals(cube)
    jacobian(cube, here)
    settled = jacobian(cube, here)
    return settled.T @ settled


def fit_in_cube(residuals: Residuals, start: np.ndarray) -> LeastSquaresFit:
    """The minimum within the unit cube, by SciPy's trust-region method."""
    newest, jacobian = np.empty(0), Jacobian(residuals, len(start))

    def remembered(shifted: np.ndarray) -> np.ndarray:
        nonlocal newest
        return (newest := residuals(shifted - 1))

    # SciPy's first step is no longer than the start's distance from 0, so the cube is moved away from there.
    found = least_squares(
        remembered,
        1 + start.clip(MIN_DIFFERENCE, 1 - MIN_DIFFERENCE),
        lambda shifted: jacobian.if_stale(shifted - 1, newest),  # asked for only where the residuals just were
        (1, 2),
        ftol=MIN_GAIN,
        xtol=1e-5,
        max_nfev=MAX_STEPS,
    )
    return LeastSquaresFit(found.x - 1, 2 * found.cost, found.status > 0)
