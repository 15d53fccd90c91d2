"""The Monte Carlo integral over one star's orbits in Martinez et al. (2011), eq. 19, by importance sampling.

A star that hardly varies takes orbits from the prior. For one that varies strongly nearly all of those would be
wasted. Its likelihood is then tempered: the errors are inflated and brought back by stages, and each stage's draws
crowd round the orbits that fitted in the last, as in VEGAS. The weights' sum estimates the same integral either way.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from hpcgal.dwarf.model.binary_orbits import BinaryOrbits
from hpcgal.dwarf.model.orientations import double_orient
from hpcgal.dwarf.settings import BinariesSection
from hpcgal.runtime.devices import CPU, Array
from hpcgal.runtime.kernels import Map

DRAWS = 8192
LOG_PERIODS = -1.2, 10.4  # days; drawn uniformly, and weighted by the period distribution later
MIN_EFFECTIVE_UNADAPTED = 160  # effective draws of a set; with fewer, draws are adapted
FIRST_CHI2, TEMPERING_STEP = 30.0, 1.6  # errors start where a constant velocity has this χ², and shrink by this
FIRST_SETS, MAX_SETS, TARGET_EFFECTIVE = 4, 64, 1000  # a stage doubles its sets until it has enough effective draws
HALF_WEIGHT_EFFECTIVE, MIN_STAGE_WEIGHT = 300, 0.3  # with 300 effective draws, a stage weighs as much as all before
RESAMPLED, EVEN_WEIGHT = 4096, 0.5  # orbits kept from each stage; and the weight that all stages share evenly
KNOTS = 2048, 16, 8, 16, 8, 16, 2  # cells in each coordinate's VEGAS map
PRIOR_SHARES = 0.2, 0.3, 0.1, 0.1, 0.2, 0.3, 0.3  # the share of draws that follow the prior, so that nothing is missed


@dataclass(frozen=True)
class VelocitySeries:
    """One star's velocities. `instrument_flags` (offsets, epochs) is 1 where a zero point applies.

    Its radius, in R☉, is uniform in the logarithm between `radii`.
    """

    days: np.ndarray
    v: np.ndarray
    v_error: np.ndarray
    instrument_flags: np.ndarray
    radii: tuple[float, float]

    @property
    def chi2(self) -> float:
        """Of a constant velocity."""
        return float(np.sum(((self.v - np.average(self.v, weights=self.v_error**-2)) / self.v_error) ** 2))


class OrbitDraws(NamedTuple):
    """`shift` is an orbit's weighted mean velocity.

    `gradients` (offsets, orbits) are those of −χ²/2 by the zero points.
    `quantiles` are of period, phase, inclination, angle, mass ratio, eccentricity and stellar radius.
    """

    quantiles: np.ndarray
    shift: np.ndarray
    chi2: np.ndarray
    gradients: np.ndarray
    ln_weight: np.ndarray


@cache
def _sobol_points() -> np.ndarray:
    return np.ascontiguousarray(qmc.Sobol(len(KNOTS), scramble=False).random(DRAWS).T)


class OrbitSampler:
    """`draw` gives independent sets, whose weights add up to the prior's mean of exp(−χ²/2)."""

    def __init__(self, series: VelocitySeries, binaries: BinariesSection, rng: np.random.Generator) -> None:
        self._series, self._binaries, self._rng = series, binaries, rng
        self._precision = series.v_error**-2
        self._days, self._changes = (x - np.average(x, weights=self._precision) for x in (series.days, series.v))
        self._maps = [np.array([0.0, 1.0])] * len(KNOTS)
        self.sets_drawn = 0
        effective = _effective_count(self.draw().ln_weight) if len(series.v) > 1 else DRAWS
        self.adapted = effective < MIN_EFFECTIVE_UNADAPTED
        if self.adapted:
            self._adapt()

    def draw(self, error_scale: float = 1.0) -> OrbitDraws:
        """`error_scale` multiplies the errors."""
        self.sets_drawn += 1
        quantiles, volume = np.empty((len(KNOTS), DRAWS)), np.full(DRAWS, 1 / DRAWS)
        for row, sobol, edges in zip(quantiles, _sobol_points(), self._maps, strict=True):
            double_spread(CPU, DRAWS, row, volume, sobol, self._rng.random(), edges)
        orbits = BinaryOrbits.at(LOG_PERIODS[0] + np.ptp(LOG_PERIODS) * quantiles[0], quantiles[4:6], self._binaries)
        (smallest, largest), precision = self._series.radii, self._precision / error_scale**2
        volume *= orbits.roche_radius() >= smallest * np.exp(np.log(largest / smallest) * quantiles[6])

        def sums(weights: np.ndarray) -> np.ndarray:
            return orbits.sums(quantiles[1], np.column_stack([self._days, weights, self._changes])[weights > 0])

        found, star = np.empty((5, DRAWS)), (precision.sum(), precision @ self._changes**2)
        double_orient(CPU, DRAWS, found, sums(precision), orbits.speed(), quantiles, volume, star)
        x, y, shift, chi2, ln_weight = found
        gradients = np.empty((len(self._series.instrument_flags), DRAWS))
        for gradient, weights in zip(gradients, self._series.instrument_flags * precision, strict=True):
            first, second = sums(weights)[:2]
            gradient[:] = weights @ self._changes + weights.sum() * shift - x * first - y * second
        return OrbitDraws(quantiles, shift, chi2, gradients, ln_weight)

    def _adapt(self) -> None:
        """Each stage keeps some of the orbits of those before, so that a period that it misses by chance lives on."""
        stages = max(int(np.log(max(self._series.chi2, 1) / FIRST_CHI2) / np.log(TEMPERING_STEP**2) + 1), 0)
        found, shares = [], np.zeros(0)
        for error_scale in [*TEMPERING_STEP ** np.arange(stages, 0, -1), 1.0, 1.0]:
            quantiles, effective = self._resampled(error_scale)
            found.append(quantiles)
            stage_weight = max(effective / (effective + HALF_WEIGHT_EFFECTIVE), MIN_STAGE_WEIGHT)
            shares = np.r_[(1 - stage_weight) * shares, stage_weight]
            weights = np.repeat(shares + EVEN_WEIGHT / len(shares), RESAMPLED)
            self._maps = _learn_maps(np.hstack(found), weights / weights.sum())
            if error_scale == 1 and effective >= TARGET_EFFECTIVE:
                return

    def _resampled(self, error_scale: float) -> tuple[np.ndarray, float]:
        """The quantiles of `RESAMPLED` orbits of equal weight, and the effective number of draws behind them."""
        quantiles: list[np.ndarray] = []
        ln_weights: list[np.ndarray] = []
        effective = 0.0
        while effective < TARGET_EFFECTIVE and len(quantiles) < MAX_SETS:
            for _ in range(len(quantiles) or FIRST_SETS):
                draws = self.draw(error_scale)
                weighty = np.flatnonzero(draws.ln_weight >= draws.ln_weight.max() - 30)
                quantiles.append(draws.quantiles.take(weighty, axis=1))
                ln_weights.append(draws.ln_weight[weighty])
            effective = _effective_count(ln_weight := np.hstack(ln_weights))
        cumulative = np.cumsum(relative_weights(ln_weight, ln_weight.max()))
        chosen = np.searchsorted(cumulative, (np.arange(RESAMPLED) + 0.5) / RESAMPLED * cumulative[-1])
        return np.hstack(quantiles)[:, chosen], effective


@Map
def double_spread(i: int, quantiles: Array, volume: Array, sobol: Array, shift: float, edges: Array) -> None:
    """Shifts Sobol points round the unit interval, and gives each cell between `edges` an equal share of them."""
    cells, point = len(edges) - 1, sobol[i] + shift
    place = (point - 1 if point >= 1 else point) * cells
    cell = np.uint32(place)
    start, width = edges[cell], edges[np.uint32(cell + 1)] - edges[cell]
    quantiles[i] = start + width * (place - cell)
    volume[i] *= width * cells


def _learn_maps(quantiles: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """For each coordinate, the edges of cells that hold equal weight."""
    maps = []
    for values, knots, prior_share in zip(quantiles, KNOTS, PRIOR_SHARES, strict=True):
        order = np.argsort(values)
        places, shares = np.r_[0, values[order], 1], np.r_[0, weights[order], 0]
        cumulative = (1 - prior_share) * (np.cumsum(shares) - shares / 2) + prior_share * places
        maps.append(np.interp(np.linspace(0, 1, knots + 1), cumulative, places))
    return maps


def relative_weights(ln_weight: np.ndarray, ln_scale: float) -> np.ndarray:
    """The floor avoids subnormal numbers, which are slow."""
    return np.exp(np.maximum(ln_weight - ln_scale, -200))


def _effective_count(ln_weight: np.ndarray) -> float:
    weight = relative_weights(ln_weight, ln_weight.max())
    return float(weight.sum() ** 2 / (weight @ weight))
