"""One star's binary term J (Martinez et al. 2011, eqs. 18 and 19), for any dispersion and distribution of periods.

An orbit shifts the star's mean velocity, and has a weight for how well it fits the changes. A basis of narrow
Gaussians in log P spans the period distributions. For each, the weighted shifts are condensed into the same few
Gaussians in velocity. J is then their sum, each widened by the dispersion and the error, and weighted so that the
basis makes up the log-normal that is tried.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from hpcgal.dwarf.model.binary_orbits import FIELD_PERIOD_MEAN, FIELD_PERIOD_WIDTH, LOG_YEAR, BinaryOrbits
from hpcgal.dwarf.model.gaussian_mixtures import GaussianMixture, fit_mixture, normal
from hpcgal.dwarf.model.orbit_draws import LOG_PERIODS, OrbitDraws, OrbitSampler, VelocitySeries, relative_weights
from hpcgal.dwarf.settings import BinariesSection

GAUSSIANS, FITTING_STEPS = 15, 60
BASIS_SIZE, BASIS_STEP, BASIS_WIDTH, FIRST_NODE = (
    29,
    0.4,
    0.35,
    -2.0,
)  # log₁₀ days; the last stands for longer periods too
PERIOD_BIN, SHIFT_BIN, SHIFT_BINS = 0.1, 0.05, 160
MIN_SETS, MIN_ADAPTED_SETS = 4, 8
SET_BUDGET = 20  # the limit on sets of orbits is this over `binaries.error`
MAX_BUDGET_FACTOR = 6  # a star that is still several times above that error gets up to this many times as many
FOREGROUND_ERROR_FACTOR = 2.5  # a foreground star's term may be less exact, since it moves only the odds of membership
MIN_RESOLUTION = 0.2  # km/s; shifts are resolved to the star's error, or to this
REFERENCE_SIGMA = 3.0  # km/s, the dispersion at which the error is measured

PERIODS = np.arange(LOG_PERIODS[0] + PERIOD_BIN / 2, LOG_PERIODS[1], PERIOD_BIN)
NODES = FIRST_NODE + BASIS_STEP * np.arange(2 * BASIS_SIZE)
BASIS = normal(PERIODS - NODES[:BASIS_SIZE, None], BASIS_WIDTH**2) * (LOG_PERIODS[1] - LOG_PERIODS[0])
SHIFTS = 2 * np.sinh(SHIFT_BIN * np.arange(-SHIFT_BINS, SHIFT_BINS + 1))  # in units of the resolution


class BinaryTerm(NamedTuple):
    """J = exp(`ln_scale`) Σ (w·`shares`) N(v − μ − `means`; σ² + e² + `variances`) / w·`allowed`.

    w are the `basis_weights`, and `allowed` is the share of each basis function's orbits within the Roche limit. If the
    zero points move by δ, ln J rises by δ·`gradient` − δ·`curvature`·δ / 2. `min_chi2` belongs to the best orbit.
    """

    shares: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    allowed: np.ndarray
    ln_scale: float
    gradient: np.ndarray
    curvature: np.ndarray
    error: float
    min_chi2: float


def basis_weights(period_mean: np.ndarray | float, period_width: np.ndarray | float) -> np.ndarray:
    """The weights, on the first axis, with which the basis sums to a log-normal. Its mean is in log₁₀ years."""
    offsets = np.subtract.outer(NODES - LOG_YEAR, period_mean, dtype=np.float32)
    exponent = offsets**2 * np.float32(-0.5 / (period_width**2 - BASIS_WIDTH**2))
    weights = np.exp(np.maximum(exponent - exponent.max(axis=0), -30))
    weights[BASIS_SIZE - 1] = weights[BASIS_SIZE - 1 :].sum(axis=0)
    return weights[:BASIS_SIZE]


FIELD_WEIGHTS = basis_weights(FIELD_PERIOD_MEAN, FIELD_PERIOD_WIDTH).astype(float)
FIELD_PERIODS = FIELD_WEIGHTS @ BASIS


def tabulate(series: VelocitySeries, binaries: BinariesSection, seed: list[int], is_member: bool) -> BinaryTerm:
    """For a star taken to be in the foreground, only the term's integral over velocity is needed."""
    source, sums = OrbitSampler(series, binaries, np.random.default_rng(seed)), _Sums(series, is_member)
    for _ in range(MIN_ADAPTED_SETS if source.adapted else MIN_SETS):
        sums.add(source.draw())
    if not is_unexplained(sums.min_chi2, len(series.v)):
        wanted = binaries.error * (1 if is_member else FOREGROUND_ERROR_FACTOR)
        while (excess := sums.error() / wanted) > 1 and source.sets_drawn < SET_BUDGET / wanted * min(
            excess, MAX_BUDGET_FACTOR
        ):
            sums.add(source.draw())

    counts, error = sums.counts(), sums.error()
    if is_member:
        shares, means, variances = _condense(counts)
        means, variances = sums.resolution * means, sums.resolution**2 * (variances - 1)
        fitted, exact = (
            FIELD_WEIGHTS @ shares @ sums.observed(means, variances),
            FIELD_WEIGHTS @ counts @ sums.observed_shifts,
        )
        error = max(error, np.abs(fitted - exact).sum() / exact.sum())
    else:
        shares, means, variances = counts.sum(axis=1, keepdims=True), np.zeros(1), np.zeros(1)

    gradient = sums.moments[0, 1:] / sums.moments[0, 0]
    scatter = sums.moments[1:, 1:] / sums.moments[0, 0] - np.outer(gradient, gradient)
    values, vectors = np.linalg.eigh(offset_curvature(series.instrument_flags, series.v_error**-2) - scatter)
    curvature = (vectors * np.maximum(values, 0)) @ vectors.T  # so that the expansion cannot grow without bound
    top, allowed = shares.max(), _allowed_share(series.radii, binaries)
    ln_scale = sums.ln_scale + np.log(top)
    return BinaryTerm(shares / top, means, variances, allowed, ln_scale, gradient, curvature, error, sums.min_chi2)


def is_unexplained(min_chi2: np.ndarray | float, epochs: np.ndarray | int) -> np.ndarray | bool:
    """Whether even the best orbit misses by more than about 5σ."""
    return min_chi2 > 25 + 2 * epochs


def offset_curvature(instruments: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Half the second derivative of a star's χ² about its mean, with respect to the zero points."""
    sums = instruments @ precision
    return np.diag(sums) - np.outer(sums, sums) / precision.sum()


class _Sums:
    """Sums over independent sets of orbits, in units of exp(`ln_scale`). Their scatter gives the Monte Carlo error."""

    def __init__(self, series: VelocitySeries, is_member: bool) -> None:
        self.resolution, self._symmetric = max(np.sum(series.v_error**-2) ** -0.5, MIN_RESOLUTION), len(series.v) == 1
        self.observed_shifts = (
            self.observed(self.resolution * SHIFTS, np.zeros(1)) if is_member else np.ones((len(SHIFTS), 1))
        )
        self.sets, self.ln_scale, self.min_chi2 = 0, -np.inf, np.inf
        self._binned, self.moments = (
            np.zeros(len(PERIODS) * len(SHIFTS)),
            np.zeros((len(series.instrument_flags) + 1,) * 2),
        )
        self._profile, self._squares = np.zeros((2, self.observed_shifts.shape[1]))

    def observed(self, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """How these Gaussians would be spread over bins of observed velocity."""
        bins = self.resolution * SHIFTS[::4]
        return normal(
            means[:, None] - bins, variances[:, None] + self.resolution**2 + REFERENCE_SIGMA**2
        ) * np.gradient(bins)

    def add(self, draws: OrbitDraws) -> None:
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
        gradients = np.vstack([np.ones_like(weight), draws.gradients])
        profile = self._folded(np.bincount(shift, weight, len(SHIFTS))) @ self.observed_shifts
        self.moments += (gradients * weight) @ gradients.T
        self._profile += profile
        self._squares += profile**2
        self.sets, self.min_chi2 = self.sets + 1, min(self.min_chi2, draws.chi2[best])

    def counts(self) -> np.ndarray:
        """A set's mean weight, by basis function and shift."""
        return self._folded(BASIS @ self._binned.reshape(len(PERIODS), -1)) / self.sets

    def _folded(self, counts: np.ndarray) -> np.ndarray:
        return (counts + counts[..., ::-1]) / 2 if self._symmetric else counts

    def error(self) -> float:
        """The relative standard error of J, for the field's periods, averaged over the velocities that it predicts."""
        variance = np.maximum(self.sets * self._squares - self._profile**2, 0) / (self.sets - 1)
        return float(np.sqrt(variance).sum() / self._profile.sum())


@cache
def _smoothing_kernel() -> np.ndarray:
    kernel = normal(SHIFTS[:, None] - SHIFTS, 1.0) * np.gradient(SHIFTS)
    return kernel / kernel.sum(axis=1, keepdims=True)


def _condense(counts: np.ndarray) -> GaussianMixture:
    """In units of the resolution, and smoothed by it."""
    # Rare periods get more than their share of the Gaussians, since they alone can explain an outlier.
    totals = counts.sum(axis=1, keepdims=True)
    boost = 1 / np.sqrt(totals + 1e-6 * totals.max())
    smoothed = boost * counts @ _smoothing_kernel()
    cumulative = np.cumsum(smoothed.sum(axis=0))
    first, last = np.searchsorted(cumulative, np.array([1e-6, 1 - 1e-6]) * cumulative[-1])
    edges = np.interp(np.linspace(first, last, 2 * GAUSSIANS + 1), np.arange(len(SHIFTS)), SHIFTS)
    variances, inside = np.maximum((0.6 * np.diff(edges[::2])) ** 2, 1), slice(first, last + 1)
    mixture = fit_mixture(SHIFTS[inside], smoothed[:, inside], edges[1::2], variances, 1.0, FITTING_STEPS)
    return mixture._replace(shares=mixture.shares / boost)


@lru_cache(maxsize=64)
def _allowed_share(radii: tuple[float, float], binaries: BinariesSection) -> np.ndarray:
    roche, quantiles = _roche_radii(binaries)
    return BASIS @ np.mean(roche >= radii[0] * (radii[1] / radii[0]) ** quantiles, axis=1) / len(PERIODS)


@lru_cache(maxsize=4)
def _roche_radii(binaries: BinariesSection) -> tuple[np.ndarray, np.ndarray]:
    """Of evenly spread orbits in each bin of period; and quantiles of the stellar radius to go with them."""
    quantiles = qmc.Sobol(4, scramble=False).random(512).T + 1 / 1024
    log_period = (PERIODS[:, None] + PERIOD_BIN * (quantiles[0] - 0.5)).ravel()
    orbits = BinaryOrbits.at(log_period, np.tile(quantiles[1:3], len(PERIODS)), binaries)
    return orbits.roche_radius().reshape(len(PERIODS), -1), quantiles[3]
