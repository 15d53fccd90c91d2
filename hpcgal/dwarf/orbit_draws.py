"""Orbits drawn for one star, weighted by how well they fit the changes in its velocity.

A star that hardly varies takes orbits from the prior. For one that varies strongly nearly all of those would be
wasted. Its errors are then blurred and brought back by stages, and each stage's draws crowd round the orbits that
fitted in the last, as in VEGAS. The weights' sum estimates the same integral either way.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from hpcgal.dwarf.orbits import Orbits
from hpcgal.dwarf.orientations import double_orient
from hpcgal.dwarf.settings import Binaries
from hpcgal.runtime.devices import CPU, Array
from hpcgal.runtime.kernels import Map

DRAWS = 8192
LOG_PERIODS = -1.2, 10.4  # days; drawn uniformly, and weighted by the period distribution later
QUIET = 160  # effective draws of a set; with fewer, draws are adapted
FIRST_CHI2, BLUR_STEP = 30.0, 1.6  # errors are blurred until a steady velocity has this χ², then shrink by this factor
SETS_AT_ONCE, MOST_SETS, ENOUGH = 4, 64, 1000  # a stage doubles its sets until it has enough effective draws
DOUBT, LEAST_TRUST = 300, 0.3  # a stage with that many effective draws counts as much as all before it
KEPT, REMEMBERED = 4096, 0.5  # orbits of each stage; and the weight that all stages share evenly
KNOTS = 2048, 16, 8, 16, 8, 16, 2  # of each coordinate's map
UNADAPTED = 0.2, 0.3, 0.1, 0.1, 0.2, 0.3, 0.3  # the share of draws that follow the prior, so that nothing is missed


@dataclass(frozen=True)
class Series:
    """A star's spectra, of which `marks` (offsets, epochs) says which each zero point moves.

    Its radius, in R☉, is uniform in the logarithm between `radii`.
    """

    days: np.ndarray
    v: np.ndarray
    v_error: np.ndarray
    marks: np.ndarray
    radii: tuple[float, float]

    @property
    def chi2(self) -> float:
        """Of a steady velocity."""
        return float(np.sum(((self.v - np.average(self.v, weights=self.v_error**-2)) / self.v_error) ** 2))


class Draws(NamedTuple):
    """`shift` is an orbit's weighted mean velocity. `slopes` (offsets, orbits) are those of −χ²/2 by the zero points.

    `quantiles` are of period, phase, inclination, angle, mass ratio, eccentricity and stellar radius.
    """

    quantiles: np.ndarray
    shift: np.ndarray
    chi2: np.ndarray
    slopes: np.ndarray
    ln_weight: np.ndarray


@cache
def _even_points() -> np.ndarray:
    return np.ascontiguousarray(qmc.Sobol(len(KNOTS), scramble=False).random(DRAWS).T)


class OrbitSource:
    """`draw` gives independent sets, whose weights add up to the prior's mean of exp(−χ²/2). `work` counts sets."""

    def __init__(self, series: Series, binaries: Binaries, rng: np.random.Generator) -> None:
        self._series, self._binaries, self._rng = series, binaries, rng
        self._precision = series.v_error**-2
        self._days, self._changes = (x - np.average(x, weights=self._precision) for x in (series.days, series.v))
        self._maps = [np.array([0.0, 1.0])] * len(KNOTS)
        self.work = 0
        effective = _effective(self.draw().ln_weight) if len(series.v) > 1 else DRAWS
        self.adapted = effective < QUIET
        if self.adapted:
            self._adapt()

    def draw(self, blur: float = 1.0) -> Draws:
        """`blur` multiplies the errors."""
        self.work += 1
        quantiles, volume = np.empty((len(KNOTS), DRAWS)), np.full(DRAWS, 1 / DRAWS)
        for row, even, edges in zip(quantiles, _even_points(), self._maps, strict=True):
            double_spread(CPU, DRAWS, row, volume, even, self._rng.random(), edges)
        orbits = Orbits.at(LOG_PERIODS[0] + np.ptp(LOG_PERIODS) * quantiles[0], quantiles[4:6], self._binaries)
        (smallest, largest), precision = self._series.radii, self._precision / blur**2
        volume *= orbits.roche_radius() >= smallest * np.exp(np.log(largest / smallest) * quantiles[6])

        def sums(weights: np.ndarray) -> np.ndarray:
            return orbits.sums(quantiles[1], np.column_stack([self._days, weights, self._changes])[weights > 0])

        found, star = np.empty((5, DRAWS)), (precision.sum(), precision @ self._changes**2)
        double_orient(CPU, DRAWS, found, sums(precision), orbits.speed(), quantiles, volume, star)
        x, y, shift, chi2, ln_weight = found
        slopes = np.empty((len(self._series.marks), DRAWS))
        for slope, weights in zip(slopes, self._series.marks * precision, strict=True):
            first, second = sums(weights)[:2]
            slope[:] = weights @ self._changes + weights.sum() * shift - x * first - y * second
        return Draws(quantiles, shift, chi2, slopes, ln_weight)

    def _adapt(self) -> None:
        """Each stage keeps some of the orbits of those before, so that a period that it misses by chance lives on."""
        stages = max(int(np.log(max(self._series.chi2, 1) / FIRST_CHI2) / np.log(BLUR_STEP**2) + 1), 0)
        found, shares = [], np.zeros(0)
        for blur in [*BLUR_STEP ** np.arange(stages, 0, -1), 1.0, 1.0]:
            quantiles, effective = self._resampled(blur)
            found.append(quantiles)
            trust = max(effective / (effective + DOUBT), LEAST_TRUST)
            shares = np.r_[(1 - trust) * shares, trust]
            weights = np.repeat(shares + REMEMBERED / len(shares), KEPT)
            self._maps = _learn_maps(np.hstack(found), weights / weights.sum())
            if blur == 1 and effective >= ENOUGH:
                return

    def _resampled(self, blur: float) -> tuple[np.ndarray, float]:
        """The quantiles of `KEPT` orbits of equal weight, and the effective number of draws behind them."""
        quantiles: list[np.ndarray] = []
        ln_weights: list[np.ndarray] = []
        effective = 0.0
        while effective < ENOUGH and len(quantiles) < MOST_SETS:
            for _ in range(len(quantiles) or SETS_AT_ONCE):
                draws = self.draw(blur)
                weighty = np.flatnonzero(draws.ln_weight >= draws.ln_weight.max() - 30)
                quantiles.append(draws.quantiles.take(weighty, axis=1))
                ln_weights.append(draws.ln_weight[weighty])
            effective = _effective(ln_weight := np.hstack(ln_weights))
        cumulative = np.cumsum(relative_weights(ln_weight, ln_weight.max()))
        chosen = np.searchsorted(cumulative, (np.arange(KEPT) + 0.5) / KEPT * cumulative[-1])
        return np.hstack(quantiles)[:, chosen], effective


@Map
def double_spread(i: int, quantiles: Array, volume: Array, even: Array, turn: float, edges: Array) -> None:
    """Turns even points round the unit interval, and gives each cell between `edges` an equal share of them."""
    cells, point = len(edges) - 1, even[i] + turn
    place = (point - 1 if point >= 1 else point) * cells
    cell = np.uint32(place)
    start, width = edges[cell], edges[np.uint32(cell + 1)] - edges[cell]
    quantiles[i] = start + width * (place - cell)
    volume[i] *= width * cells


def _learn_maps(quantiles: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """For each coordinate, the edges of cells that hold equal weight."""
    maps = []
    for values, knots, unadapted in zip(quantiles, KNOTS, UNADAPTED, strict=True):
        order = np.argsort(values)
        places, shares = np.r_[0, values[order], 1], np.r_[0, weights[order], 0]
        cumulative = (1 - unadapted) * (np.cumsum(shares) - shares / 2) + unadapted * places
        maps.append(np.interp(np.linspace(0, 1, knots + 1), cumulative, places))
    return maps


def relative_weights(ln_weight: np.ndarray, ln_scale: float) -> np.ndarray:
    """The floor avoids subnormal numbers, which are slow."""
    return np.exp(np.maximum(ln_weight - ln_scale, -200))


def _effective(ln_weight: np.ndarray) -> float:
    weight = relative_weights(ln_weight, ln_weight.max())
    return float(weight.sum() ** 2 / (weight @ weight))
