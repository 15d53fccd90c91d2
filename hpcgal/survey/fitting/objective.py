"""The catalogue's likelihood in one potential, and the best distribution function there.

See McMillan & Binney (2013), eqs. 18, 28 and 32.
"""

from typing import NamedTuple

import numpy as np

from hpcgal.errors import InputError
from hpcgal.inference.maximise import curvature, error_axes, ln_volume, maximise
from hpcgal.inference.priors import LogUniform
from hpcgal.inference.space import Parameter, ParameterSpace, UnboundedSpace
from hpcgal.survey.model.distribution import DistributionFunction, Prepared
from hpcgal.survey.model.populations import OUTLIER_FRACTIONS
from hpcgal.survey.model.samples import SOBOL_SETS, PointBatch, SamplePoints
from hpcgal.survey.model.sightlines import HALVES
from hpcgal.survey.model.trial_potential import TrialPotential
from hpcgal.survey.settings import DistributionSection

MIN_OUTLIER_FRACTION, MAX_OUTLIER_FRACTIONS = (
    1e-8,
    (0.45, 0.25, 0.14, 0.14),
)  # for each of OUTLIER_FRACTIONS; together under 1
NOISE_GROUPS = 32  # of stars


def parameter_space(df: DistributionFunction, section: DistributionSection) -> UnboundedSpace:
    """The distribution function's parameters, then the share of the catalogue in each outlier population."""
    shares = [
        Parameter(key, getattr(section, key), LogUniform(MIN_OUTLIER_FRACTION, high), limits=(0, 1))
        for key, high in zip(OUTLIER_FRACTIONS, MAX_OUTLIER_FRACTIONS, strict=True)
    ]
    names = [parameter.name for parameter in df.parameters + shares]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"df: two parameters are called {repeated[0]}; rename a disc or a parameter")
    if unknown := [name for name in section.fixed if name not in names]:
        raise InputError(f"df.fixed: there is no parameter '{unknown[0]}'; they are {', '.join(names)}")
    return UnboundedSpace(ParameterSpace(df.parameters + shares, section.fixed))


class LikelihoodTerms(NamedTuple):
    """At one choice of the parameters. Arrays run over this rank's stars, or its rows of the normalisation."""

    x: np.ndarray
    likelihood: np.ndarray
    in_discs: np.ndarray  # the chance that a star is no outlier
    errors: np.ndarray  # of its log-likelihood, from the difference between the halves of its points
    scores: np.ndarray  # the gradient of each star's log-likelihood
    row_shares: np.ndarray
    value: float
    gradient: np.ndarray


class DfFit(NamedTuple):
    """The best f in one potential.

    `noise` holds independent parts of the numerical error of `ln_likelihood`. Their sum of squares estimates its
    variance, and the same holds for a difference between two fits, whose errors largely cancel.
    """

    ln_likelihood: float
    x: np.ndarray
    noise: np.ndarray
    converged: bool


class StaeckelLikelihood:
    """Collective, as are its methods. A call gives ln(likelihood × prior) and its gradient, in `space`."""

    def __init__(self, samples: SamplePoints, trial: TrialPotential, space: UnboundedSpace) -> None:
        self.samples, self.trial, self.space, self._ranks = samples, trial, space, samples.ranks
        self.prepared, self._volume = (
            [trial.prepare(batch.xv, batch.ln_weight) for batch in batches]
            for batches in (samples.star_batches, samples.volume_batches)
        )
        self._last: LikelihoodTerms | None = None

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        terms, (prior, gradient, _) = self.terms(x), self.space.ln_prior(x)
        return terms.value + prior, terms.gradient + gradient

    def terms(self, x: np.ndarray) -> LikelihoodTerms:
        if self._last is None or not np.array_equal(x, self._last.x):
            self._last = self._evaluate(x)
        return self._last

    def df_values(self, x: np.ndarray) -> np.ndarray:
        return self.space.values(x)[: -len(OUTLIER_FRACTIONS)]

    def ln_likelihood(self, values: np.ndarray) -> float:
        """ln L alone, at the values of all parameters, which may lie beyond their priors. Fewer sums than a call."""
        likelihood, errors = self.of_stars(values)
        return float(self._ranks.total(np.log(likelihood) + errors**2 / 2)) + self.samples.ln_scale

    def of_stars(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each star's likelihood, and the numerical error of its logarithm. Both are NaN if f is zero everywhere."""
        df_values, shares = np.split(values, [-len(OUTLIER_FRACTIONS)])
        rows, halves = self._integrals(df_values, gradient=False)
        first, second = halves[0].T * (self.samples.volume_count / (float(self._ranks.total(rows[0])) or np.nan))
        likelihood = self.with_outliers(shares, first + second)
        return likelihood, (1 - shares.sum()) * (first - second) / likelihood

    def outlier_fractions(self, x: np.ndarray) -> np.ndarray:
        return self.space.values(x)[-len(OUTLIER_FRACTIONS) :]

    def with_outliers(self, shares: np.ndarray, discs: np.ndarray) -> np.ndarray:
        """Each star's likelihood, from that which it has as a star of the discs."""
        return (1 - shares.sum()) * discs + sum(map(np.multiply, shares, self.samples.outliers)) + 1e-300

    def information(self, x: np.ndarray) -> np.ndarray:
        """The Fisher information, from the stars' scores. It is close to the curvature if the model fits."""
        scores, matrix = self.terms(x).scores, np.zeros((len(x), len(x)))
        for row, score in enumerate(scores):
            matrix[row, row:] = matrix[row:, row] = self._ranks.total(score * scores[row:])
        return matrix + self.space.ln_prior(x)[2]

    def curvature(self, x: np.ndarray) -> np.ndarray:
        return curvature(self, x, self.information(x))

    def noise(self, x: np.ndarray) -> np.ndarray:
        """Independent parts of the log-likelihood's numerical error, from groups of stars and the normalisation."""
        terms, samples, total = self.terms(x), self.samples, self._ranks.total
        groups = total(terms.errors, (samples.numbers.start + samples.order) % NOISE_GROUPS, NOISE_GROUPS)
        sets = total(terms.in_discs) * (1 - SOBOL_SETS * total(terms.row_shares, samples.set_of_row, SOBOL_SETS))
        return np.append(groups, sets / np.sqrt(SOBOL_SETS * (SOBOL_SETS - 1)))

    def fit(self, start: np.ndarray, marginalise: bool) -> DfFit:
        x, value, converged = maximise(self, self.information, start)
        # The logarithm of a noisy sum is low by half of its variance.
        value += self.samples.ln_scale + float(self._ranks.total(self.terms(x).errors ** 2)) / 2
        noise = self.noise(x)
        return DfFit(value + (ln_volume(self.curvature(x)) if marginalise else 0), x, noise, converged)

    def uncertainty(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At a peak, the axes of the error ellipsoid, and how far each part of the noise moves the peak."""
        noise, axes = self.noise(x), error_axes(self.curvature(x))
        tilts = np.array([self.noise(x + axis / 10) - noise for axis in axes.T]).reshape(len(x), len(noise))
        return axes, 10 * axes @ tilts

    def _evaluate(self, x: np.ndarray) -> LikelihoodTerms:
        samples, shares = self.samples, self.outlier_fractions(x)
        rows, halves = self._integrals(self.df_values(x))
        totals = self._ranks.total(rows)
        if not totals[0] > 0:
            raise InputError("df: is zero throughout the survey; check its values, and that the disc has L_z < 0")
        halves *= samples.volume_count / totals[0]
        discs, disc_share = halves[..., 0] + halves[..., 1], 1 - shares.sum()
        likelihood = self.with_outliers(shares, discs[0])
        gradients = disc_share * (discs[1:] - np.outer(totals[1:] / totals[0], discs[0])), samples.outliers - discs[0]
        scores = np.vstack(gradients)[self.space.bounded.is_free] * self.space.derivatives(x)[:, None] / likelihood
        value, gradient = float(self._ranks.total(np.log(likelihood))), self._ranks.total(scores)
        first, second = disc_share * halves[0].T / likelihood
        return LikelihoodTerms(
            x, likelihood, first + second, first - second, scores, rows[0] / totals[0], value, gradient
        )

    def _integrals(self, values: np.ndarray, gradient: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Of f and then its derivatives: over this rank's rows of the normalisation, and each half of each star."""
        rows = self._sums(self.samples.volume_batches, self._volume, values, gradient)
        return rows, self._sums(self.samples.star_batches, self.prepared, values, gradient).reshape(
            len(rows), -1, HALVES
        )

    def _sums(
        self, batches: list[PointBatch], prepared: list[Prepared], values: np.ndarray, gradient: bool
    ) -> np.ndarray:
        df, device = self.trial.df, self.trial.device
        parts = (
            df.sums(device, points, values, batch.width, gradient)
            for batch, points in zip(batches, prepared, strict=True)
        )
        return np.hstack([np.empty((1 + gradient * len(values), 0)), *parts])
