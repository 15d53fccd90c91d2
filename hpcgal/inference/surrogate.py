"""A cheap stand-in for costly residuals, which are nearly linear in cheap features of the parameters."""

from collections.abc import Callable

import numpy as np

FAINTEST = 1e-3  # of the features' strongest change: fainter ones would only magnify the residuals' ripple
ROUNDING = 1e-7  # of a feature: a smaller change is none


class Surrogate:
    """The change in the residuals from the first row of `places`, regressed on the change in `features` there."""

    def __init__(self, features: Callable[[np.ndarray], np.ndarray], places: np.ndarray, residuals: np.ndarray) -> None:
        known = np.array([features(row) for row in places])
        self._features, self._origin, changes = features, known[0], known[1:] - known[0]
        sizes = np.linalg.norm(changes, axis=0) + ROUNDING * abs(self._origin) + 1e-100
        weights = np.linalg.pinv(changes / sizes, rcond=FAINTEST) / sizes[:, None]
        self._slopes = weights @ (residuals[1:] - residuals[0])

    def __call__(self, places: np.ndarray) -> np.ndarray:
        return (self._features(places) - self._origin) @ self._slopes
