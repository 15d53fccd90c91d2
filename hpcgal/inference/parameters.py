"""Parameters with ranges, and the unbounded coordinates in which they are fitted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logit

EDGE = 0.02  # of a range


@dataclass(frozen=True)
class Parameter:
    """Its prior is uniform from `low` to `high`: in the logarithm if `low` is positive."""

    name: str
    start: float
    low: float
    high: float
    unit: str = ""


class Space:
    """Each free parameter's coordinate is the logit of its place in its range. Values include the fixed ones."""

    def __init__(self, parameters: Sequence[Parameter], fixed: Collection[str] = ()) -> None:
        self.parameters = list(parameters)
        self.free = np.array([parameter.name not in fixed for parameter in parameters], bool)
        self._starts = np.array([parameter.start for parameter in parameters], float)
        limits = np.array([(p.low, p.high, p.start) for p in parameters], float).reshape(-1, 3)[self.free].T
        self._logarithmic = limits[0] > 0
        self._low, high, start = np.log(limits, out=limits.copy(), where=self._logarithmic)
        self._width = high - self._low
        self.start: np.ndarray = logit(np.clip((start - self._low) / self._width, EDGE, 1 - EDGE))

    def values(self, x: np.ndarray) -> np.ndarray:
        values, even = self._starts.copy(), self._low + self._width * expit(x)
        values[self.free] = np.exp(even, out=even, where=self._logarithmic)
        return values

    def slopes(self, x: np.ndarray) -> np.ndarray:
        """The derivative of each free value by its coordinate."""
        return self._width * expit(x) * expit(-x) * np.where(self._logarithmic, self.values(x)[self.free], 1)

    def on_edge(self, x: np.ndarray) -> np.ndarray:
        return expit(-np.abs(x)) < EDGE


def ln_prior(x: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The prior of a `Space` in its coordinates: the logarithm, its gradient, and minus its second derivatives."""
    return float(np.sum(log_expit(x) + log_expit(-x))), -np.tanh(x / 2), np.diag(2 * expit(x) * expit(-x))
