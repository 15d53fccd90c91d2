"""A cheap stand-in for costly residuals, which are nearly linear in cheap features of the parameters."""

from collections.abc import Callable

import numpy as np

MIN_SINGULAR_VALUE = 1e-3  # over the largest: smaller ones would only magnify the residuals' numerical noise
ROUNDING = 1e-7  # of a feature's value: a smaller change counts as none


class Surrogate:
    """The change in the residuals from the first row of `cube`, regressed on the change in `features` there."""

    def __init__(self, features: Callable[[np.ndarray], np.ndarray], cube: np.ndarray, residuals: np.ndarray) -> None:
        known = np.array([features(row) for row in cube])
        self._features, self._origin, changes = features, known[0], known[1:] - known[0]
        sizes = np.linalg.norm(changes, axis=0) + ROUNDING * abs(self._origin) + 1e-100
        weights = np.linalg.pinv(changes / sizes, rcond=MIN_SINGULAR_VALUE) / sizes[:, None]
        self._coefficients = weights @ (residuals[1:] - residuals[0])

    def __call__(self, cube: np.ndarray) -> np.ndarray:
        return (self._features(cube) - self._origin) @ self._coefficients
