"""One star's binary term, J of the paper's equation 18, for any dispersion and any distribution of periods.

An orbit shifts the star's mean velocity, and has a weight for the changes that it explains. For each of a row of
narrow period distributions, the weighted shifts are condensed into the same few Gaussians. J is then their sum,
each widened by the dispersion and the error, and mixed so that the rows make up the log-normal that is tried.
"""

from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import qmc

from hpcgal.dwarf.mixtures import Mixture, fit_mixture, normal
from hpcgal.dwarf.orbit_draws import LOG_PERIODS, Draws, OrbitSource, Series, relative_weights
from hpcgal.dwarf.orbits import FIELD_PERIOD_MEAN, FIELD_PERIOD_WIDTH, LOG_YEAR, Orbits
from hpcgal.dwarf.settings import Binaries

GAUSSIANS, FITTING_STEPS = 15, 60
ROWS, ROW_STEP, ROW_WIDTH, FIRST_ROW = 29, 0.4, 0.35, -2.0  # log₁₀ days; the last row stands for all longer periods
PERIOD_BIN, SHIFT_BIN, SHIFT_BINS = 0.1, 0.05, 160
FEWEST_SETS, FEWEST_ADAPTED = 4, 8
MOST_WORK = 20  # sets of orbits, times the error that is asked for
PATIENCE = 6  # a star that is still several times above that error gets up to this many times the work
FOREGROUND_SLACK = 2.5  # its error moves only the odds of membership
FINEST = 0.2  # km/s; shifts are resolved to the star's error, or to this
JUDGED_AT = 3.0  # km/s, the dispersion at which the error is measured

PERIODS = np.arange(LOG_PERIODS[0] + PERIOD_BIN / 2, LOG_PERIODS[1], PERIOD_BIN)
NODES = FIRST_ROW + ROW_STEP * np.arange(2 * ROWS)
BASIS = normal(PERIODS - NODES[:ROWS, None], ROW_WIDTH**2) * (LOG_PERIODS[1] - LOG_PERIODS[0])
SHIFTS = 2 * np.sinh(SHIFT_BIN * np.arange(-SHIFT_BINS, SHIFT_BINS + 1))  # in units of the resolution


class Term(NamedTuple):
    """With w = `row_weights`, J = exp(`ln_scale`) Σ (w·`shares`) N(v − μ − `means`; σ² + e² + `variances`) / w·`kept`.

    `kept` is the share of a row's orbits that the Roche limit allows. If the zero points move by δ, ln J rises by
    δ·`slope` − δ·`curvature`·δ / 2. `least_chi2` belongs to the best orbit.
    """

    shares: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    kept: np.ndarray
    ln_scale: float
    slope: np.ndarray
    curvature: np.ndarray
    error: float
    least_chi2: float


def row_weights(period_mean: np.ndarray | float, period_width: np.ndarray | float) -> np.ndarray:
    """The mixture of rows, on the first axis, that is a log-normal. Its mean is in log₁₀ years."""
    offsets = np.subtract.outer(NODES - LOG_YEAR, period_mean, dtype=np.float32)
    exponent = offsets**2 * np.float32(-0.5 / (period_width**2 - ROW_WIDTH**2))
    weights = np.exp(np.maximum(exponent - exponent.max(axis=0), -30))
    weights[ROWS - 1] = weights[ROWS - 1 :].sum(axis=0)
    return weights[:ROWS]


FIELD = row_weights(FIELD_PERIOD_MEAN, FIELD_PERIOD_WIDTH).astype(float)
FIELD_PERIODS = FIELD @ BASIS


def tabulate(series: Series, binaries: Binaries, seed: list[int], shaped: bool) -> Term:
    """A foreground star needs only the term's integral over velocity, so its term is not `shaped`."""
    source, sums = OrbitSource(series, binaries, np.random.default_rng(seed)), _Sums(series, shaped)
    for _ in range(FEWEST_ADAPTED if source.adapted else FEWEST_SETS):
        sums.add(source.draw())
    if not is_unexplained(sums.least_chi2, len(series.v)):
        wanted = binaries.error * (1 if shaped else FOREGROUND_SLACK)
        while (excess := sums.error() / wanted) > 1 and source.work < MOST_WORK / wanted * min(excess, PATIENCE):
            sums.add(source.draw())

    counts, error = sums.counts(), sums.error()
    if shaped:
        shares, means, variances = _condense(counts)
        means, variances = sums.resolution * means, sums.resolution**2 * (variances - 1)
        fitted, exact = FIELD @ shares @ sums.seen(means, variances), FIELD @ counts @ sums.seen_shifts
        error = max(error, np.abs(fitted - exact).sum() / exact.sum())
    else:
        shares, means, variances = counts.sum(axis=1, keepdims=True), np.zeros(1), np.zeros(1)

    slope = sums.moments[0, 1:] / sums.moments[0, 0]
    scatter = sums.moments[1:, 1:] / sums.moments[0, 0] - np.outer(slope, slope)
    values, vectors = np.linalg.eigh(offset_curvature(series.marks, series.v_error**-2) - scatter)
    curvature = (vectors * np.maximum(values, 0)) @ vectors.T  # so that the expansion cannot grow without bound
    top, kept = shares.max(), _kept(series.radii, binaries)
    ln_scale = sums.ln_scale + np.log(top)
    return Term(shares / top, means, variances, kept, ln_scale, slope, curvature, error, sums.least_chi2)


def is_unexplained(least_chi2: Any, epochs: Any) -> Any:
    """Whether even the best orbit misses by more than about 5σ."""
    return least_chi2 > 25 + 2 * epochs


def offset_curvature(instruments: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Half the second derivative of a star's χ² about its mean, with respect to the zero points."""
    sums = instruments @ precision
    return np.diag(sums) - np.outer(sums, sums) / precision.sum()


class _Sums:
    """Over independent sets of orbits, in units of exp(`ln_scale`). Their scatter gives the Monte Carlo error."""

    def __init__(self, series: Series, shaped: bool) -> None:
        self.resolution, self._symmetric = max(np.sum(series.v_error**-2) ** -0.5, FINEST), len(series.v) == 1
        self.seen_shifts = self.seen(self.resolution * SHIFTS, np.zeros(1)) if shaped else np.ones((len(SHIFTS), 1))
        self.sets, self.ln_scale, self.least_chi2 = 0, -np.inf, np.inf
        self._binned, self.moments = np.zeros(len(PERIODS) * len(SHIFTS)), np.zeros((len(series.marks) + 1,) * 2)
        self._profile, self._squares = np.zeros((2, self.seen_shifts.shape[1]))

    def seen(self, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """How these Gaussians would be spread over bins of observed velocity."""
        bins = self.resolution * SHIFTS[::4]
        return normal(means[:, None] - bins, variances[:, None] + self.resolution**2 + JUDGED_AT**2) * np.gradient(bins)

    def add(self, draws: Draws) -> None:
        best = draws.ln_weight.argmax()
        if (top := draws.ln_weight[best]) > self.ln_scale:
            older, self.ln_scale = np.exp(self.ln_scale - top), top
            for sums in (self._binned, self.moments, self._profile):
                sums *= older
            self._squares *= older**2
        weight = relative_weights(draws.ln_weight, self.ln_scale)
        period = np.minimum((draws.quantiles[0] * len(PERIODS)).astype(int), len(PERIODS) - 1)
        shift = np.arcsinh(np.float32(draws.shift / (2 * self.resolution))) / SHIFT_BIN + (SHIFT_BINS + 0.5)
        shift = shift.clip(0, 2 * SHIFT_BINS).astype(int)
        np.add.at(self._binned, period * len(SHIFTS) + shift, weight)
        weight *= FIELD_PERIODS[period]
        slopes = np.vstack([np.ones_like(weight), draws.slopes])
        profile = self._folded(np.bincount(shift, weight, len(SHIFTS))) @ self.seen_shifts
        self.moments += (slopes * weight) @ slopes.T
        self._profile += profile
        self._squares += profile**2
        self.sets, self.least_chi2 = self.sets + 1, min(self.least_chi2, draws.chi2[best])

    def counts(self) -> np.ndarray:
        """A set's mean weight, by row and shift."""
        return self._folded(BASIS @ self._binned.reshape(len(PERIODS), -1)) / self.sets

    def _folded(self, counts: np.ndarray) -> np.ndarray:
        return (counts + counts[..., ::-1]) / 2 if self._symmetric else counts

    def error(self) -> float:
        """The relative standard error of J, for the field's periods, averaged over the velocities that it predicts."""
        variance = np.maximum(self.sets * self._squares - self._profile**2, 0) / (self.sets - 1)
        return float(np.sqrt(variance).sum() / self._profile.sum())


@cache
def _blur() -> np.ndarray:
    kernel = normal(SHIFTS[:, None] - SHIFTS, 1.0) * np.gradient(SHIFTS)
    return kernel / kernel.sum(axis=1, keepdims=True)


def _condense(counts: np.ndarray) -> Mixture:
    """In units of the resolution, and blurred by it."""
    # Rare periods get more than their share of the Gaussians, since they alone can explain an outlier.
    totals = counts.sum(axis=1, keepdims=True)
    boost = 1 / np.sqrt(totals + 1e-6 * totals.max())
    blurred = boost * counts @ _blur()
    cumulative = np.cumsum(blurred.sum(axis=0))
    first, last = np.searchsorted(cumulative, np.array([1e-6, 1 - 1e-6]) * cumulative[-1])
    edges = np.interp(np.linspace(first, last, 2 * GAUSSIANS + 1), np.arange(len(SHIFTS)), SHIFTS)
    variances, inside = np.maximum((0.6 * np.diff(edges[::2])) ** 2, 1), slice(first, last + 1)
    mixture = fit_mixture(SHIFTS[inside], blurred[:, inside], edges[1::2], variances, 1.0, FITTING_STEPS)
    return mixture._replace(shares=mixture.shares / boost)


@lru_cache(maxsize=64)
def _kept(radii: tuple[float, float], binaries: Binaries) -> np.ndarray:
    roche, quantiles = _roche_radii(binaries)
    return BASIS @ np.mean(roche >= radii[0] * (radii[1] / radii[0]) ** quantiles, axis=1) / len(PERIODS)


@lru_cache(maxsize=4)
def _roche_radii(binaries: Binaries) -> tuple[np.ndarray, np.ndarray]:
    """Of evenly spread orbits in each bin of period; and quantiles of the stellar radius to go with them."""
    quantiles = qmc.Sobol(4, scramble=False).random(512).T + 1 / 1024
    log_period = (PERIODS[:, None] + PERIOD_BIN * (quantiles[0] - 0.5)).ravel()
    orbits = Orbits.at(log_period, np.tile(quantiles[1:3], len(PERIODS)), binaries)
    return orbits.roche_radius().reshape(len(PERIODS), -1), quantiles[3]
