"""The catalogue's likelihood in one potential (equations 28 and 32), and the best distribution function there."""

from typing import Any, NamedTuple

import numpy as np

from hpcgal.errors import InputError
from hpcgal.inference.maximise import curvature, error_axes, ln_volume, maximise
from hpcgal.inference.parameters import Parameter, Space, ln_prior
from hpcgal.survey.distribution import DistributionFunction
from hpcgal.survey.galaxy import Galaxy
from hpcgal.survey.guess import SHARES
from hpcgal.survey.samples import SETS, Batch, Samples
from hpcgal.survey.settings import DistributionSection
from hpcgal.survey.sightlines import HALVES

LEAST_SHARE, MOST_SHARES = 1e-8, (0.45, 0.25, 0.14, 0.14)  # for each of SHARES; together under 1
NOISE_GROUPS = 32  # of stars


def parameter_space(df: DistributionFunction, section: DistributionSection) -> Space:
    """The distribution function's parameters, then the share of the catalogue in each outlier population."""
    shares = [
        Parameter(key, getattr(section, key), LEAST_SHARE, most) for key, most in zip(SHARES, MOST_SHARES, strict=True)
    ]
    names = [parameter.name for parameter in df.parameters + shares]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"df: two parameters are called {repeated[0]}; rename a disc or a parameter")
    if unknown := [name for name in section.fixed if name not in names]:
        raise InputError(f"df.fixed: there is no parameter '{unknown[0]}'; they are {', '.join(names)}")
    return Space(df.parameters + shares, section.fixed)


class Terms(NamedTuple):
    """At one choice of the parameters. Arrays run over this rank's stars, or its rows of the normalisation."""

    x: np.ndarray
    likelihood: np.ndarray
    in_discs: np.ndarray  # the chance that a star is no outlier
    errors: np.ndarray  # of its log-likelihood, from the difference between the halves of its points
    scores: np.ndarray  # the gradient of each star's log-likelihood
    row_shares: np.ndarray
    value: float
    gradient: np.ndarray


class Fit(NamedTuple):
    """The sum of squares of any linear function of `noise` estimates the variance of the same of `ln_likelihood`."""

    ln_likelihood: float
    x: np.ndarray
    noise: np.ndarray
    converged: bool


class Likelihood:
    """Collective, as are its methods. Calling it gives ln(likelihood × prior) and its gradient, in a `Space`."""

    def __init__(self, samples: Samples, galaxy: Galaxy, space: Space) -> None:
        self.samples, self.galaxy, self.space, self._ranks = samples, galaxy, space, samples.ranks
        self.prepared, self._volume = (
            [galaxy.prepare(batch.xv, batch.ln_weight) for batch in batches]
            for batches in (samples.star_batches, samples.volume_batches)
        )
        self._last: Terms | None = None

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        terms, (prior, slope, _) = self.terms(x), ln_prior(x)
        return terms.value + prior, terms.gradient + slope

    def terms(self, x: np.ndarray) -> Terms:
        if self._last is None or not np.array_equal(x, self._last.x):
            self._last = self._evaluate(x)
        return self._last

    def df_values(self, x: np.ndarray) -> np.ndarray:
        return self.space.values(x)[: -len(SHARES)]

    def with_outliers(self, x: np.ndarray, discs: np.ndarray) -> np.ndarray:
        """Each star's likelihood, from that which it has as a star of the discs."""
        shares = self.space.values(x)[-len(SHARES) :]
        return (1 - shares.sum()) * discs + sum(map(np.multiply, shares, self.samples.outliers)) + 1e-300

    def information(self, x: np.ndarray) -> np.ndarray:
        """The scatter of the stars' gradients, which is near to the curvature if the model fits."""
        scores, matrix = self.terms(x).scores, np.zeros((len(x), len(x)))
        for row, score in enumerate(scores):
            matrix[row, row:] = matrix[row:, row] = self._ranks.total(score * scores[row:])
        return matrix + ln_prior(x)[2]

    def curvature(self, x: np.ndarray) -> np.ndarray:
        return curvature(self, x, self.information(x))

    def noise(self, x: np.ndarray) -> np.ndarray:
        """Independent parts of the log-likelihood's numerical error, from groups of stars and the normalisation."""
        terms, samples, total = self.terms(x), self.samples, self._ranks.total
        groups = total(terms.errors, (samples.numbers.start + samples.order) % NOISE_GROUPS, NOISE_GROUPS)
        sets = total(terms.in_discs) * (1 - SETS * total(terms.row_shares, samples.set_of_row, SETS))
        return np.append(groups, sets / np.sqrt(SETS * (SETS - 1)))

    def fit(self, start: np.ndarray, marginalise: bool) -> Fit:
        x, value, converged = maximise(self, self.information, start)
        # The logarithm of a noisy sum is low by half of its variance.
        value += self.samples.ln_scale + float(self._ranks.total(self.terms(x).errors ** 2)) / 2
        noise = self.noise(x)
        return Fit(value + (ln_volume(self.curvature(x)) if marginalise else 0), x, noise, converged)

    def uncertainty(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At a peak, the axes of the error ellipsoid, and how far each part of the noise moves the peak."""
        noise, axes = self.noise(x), error_axes(self.curvature(x))
        tilts = np.array([self.noise(x + axis / 10) - noise for axis in axes.T]).reshape(len(x), len(noise))
        return axes, 10 * axes @ tilts

    def _evaluate(self, x: np.ndarray) -> Terms:
        samples, shares = self.samples, self.space.values(x)[-len(SHARES) :]
        rows, halves = self._integrals(self.df_values(x))
        totals = self._ranks.total(rows)
        if not totals[0] > 0:
            raise InputError("df: is zero throughout the survey; check its values, and that the disc has L_z < 0")
        halves *= samples.volume_count / totals[0]
        discs, disc_share = halves[..., 0] + halves[..., 1], 1 - shares.sum()
        likelihood = self.with_outliers(x, discs[0])
        slopes = disc_share * (discs[1:] - np.outer(totals[1:] / totals[0], discs[0])), samples.outliers - discs[0]
        scores = np.vstack(slopes)[self.space.free] * self.space.slopes(x)[:, None] / likelihood
        value, gradient = float(self._ranks.total(np.log(likelihood))), self._ranks.total(scores)
        first, second = disc_share * halves[0].T / likelihood
        return Terms(x, likelihood, first + second, first - second, scores, rows[0] / totals[0], value, gradient)

    def _integrals(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of f and then its derivatives: over this rank's rows of the normalisation, and each half of each star."""
        rows = self._sums(self.samples.volume_batches, self._volume, values)
        return rows, self._sums(self.samples.star_batches, self.prepared, values).reshape(len(rows), -1, HALVES)

    def _sums(self, batches: list[Batch], prepared: list[Any], values: np.ndarray) -> np.ndarray:
        df, device = self.galaxy.df, self.galaxy.device
        parts = (df.sums(device, points, values, batch.width) for batch, points in zip(batches, prepared, strict=True))
        return np.hstack([np.empty((1 + len(values), 0)), *parts])
