"""Estimates, their intervals and the test of mixing, from the bootstrap's draws."""

import numpy as np
from scipy.special import stdtr

from hpcgal.inference.space import ParameterSpace
from hpcgal.mixing.fitting.bootstrap import BootstrapDraws

MASS = "enclosed_mass"
EDGE = 0.005  # of a range: a value this near an end lies on the edge


class BootstrapEstimates:
    """The parameters and, in 3-D, the mass, each in a variable where its errors are nearly symmetric."""

    def __init__(self, space: ParameterSpace, draws: BootstrapDraws) -> None:
        self._space, self._size, self._unmeasured = space, len(space.names), np.flatnonzero(draws.unmeasured)
        self.units = {parameter.name: parameter.unit for parameter in self._space.parameters}
        self.units |= {MASS: "Msun"} if len(draws.best) > self._size else {}
        every = np.vstack([draws.best, draws.found, draws.biased])
        self._logarithmic = (np.arange(len(self.units)) >= self._size) & (every > 0).all(axis=0)
        np.log(every, out=every, where=self._logarithmic)
        self.peak, self.found, self.bias = every[0], every[1:-1], every[-1] - every[0]
        self.value = self.peak - self.bias

    @property
    def on_edge(self) -> list[str]:
        """The parameters whose peak, or whose value without its bias, lies at an end of the range."""
        outermost = np.maximum(abs(self.peak - 0.5), abs(self.value - 0.5))
        return [name for name, offset in zip(self._space.names, outermost, strict=False) if offset > 0.5 - EDGE]

    def physical(self, rows: np.ndarray) -> np.ndarray:
        """In their units, and within their ranges."""
        values = np.exp(rows, out=rows.copy(), where=self._logarithmic)
        values[..., : self._size] = self._space.values(rows[..., : self._size].clip(0, 1))
        return values

    def named(self, row: np.ndarray) -> dict[str, float]:
        return dict(zip(self.units, self.physical(row).tolist(), strict=True))

    def ends(self, level: float = 0.6827) -> np.ndarray:
        """Draws that pile up on an end of the range hide their spread, so then the wider side stands for both."""
        low, middle, high = np.quantile(self.found, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=0)
        piled = (np.arange(len(low)) < self._size) & ((low < EDGE) | (high > 1 - EDGE))
        widths = np.where(piled, np.maximum(high - middle, middle - low), half_widths(self.found, level))
        widths[self._unmeasured] = 2  # the whole range, wherever the value lies
        return self.value + np.outer([-1, 1], widths)


def half_widths(found: np.ndarray, level: float = 0.6827) -> np.ndarray:
    """Of the intervals about their median that hold a share `level` of the draws."""
    return np.quantile(abs(found - np.median(found, axis=0)), level, axis=0, method="weibull")


def mixed_probability(misfits: np.ndarray, drawn: np.ndarray) -> float:
    """The probability that mixed stars fit so badly by either measure. The draws' logarithms are close to normal."""
    logs, count = np.log(np.maximum(np.vstack([misfits, drawn]), 1e-12)), len(drawn)
    scores = (logs[0] - logs[1:].mean(axis=0)) / (logs[1:].std(axis=0, ddof=1) * np.sqrt(1 + 1 / count) + 1e-6)
    tail = float(stdtr(count - 1, -scores.max()))
    return tail * (2 - tail)
