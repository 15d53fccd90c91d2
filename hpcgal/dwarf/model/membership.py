"""The likelihood of the stars as a mixture of populations, for many sets of parameters at once.

See Martinez et al. (2011): eq. 2 is the full likelihood, eq. 4 the conditional one, and eq. 22 adds the binaries.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpcgal.dwarf.data.stars import MultiEpochStars
from hpcgal.dwarf.model import likelihood_kernel as rows
from hpcgal.dwarf.model.binary_table import BinaryTable
from hpcgal.dwarf.model.binary_term import BASIS_SIZE, FIELD_WEIGHTS, GAUSSIANS, basis_weights, offset_curvature
from hpcgal.dwarf.model.gaussian_mixtures import GaussianMixture, fit_sample
from hpcgal.dwarf.model.likelihood_kernel import LN_ZERO, WIDTH, ParameterBlocks, StarArrays, double_likelihood
from hpcgal.dwarf.model.profiles import Numbers, profile_of
from hpcgal.dwarf.settings import MAX_COMPONENTS, Settings
from hpcgal.runtime.devices import CPU
from hpcgal.units import KMS_PER_KPC_MASYR

MIN_SHARE = 1e-18  # keeps products clear of subnormal numbers, which are slow
GALAXY, THIRD, FOREGROUND = "", "third_", "foreground_"  # how each population's parameters begin


type ParameterValues = dict[str, np.ndarray]  # by name, each with a value for every set of parameters


class VelocityGaussian(NamedTuple):
    """One Gaussian of a population. `suffix` ends the names of the parameters of its metallicity."""

    share: Numbers
    mean: Numbers
    variance: Numbers
    suffix: str = ""


def foreground_gaussians(values: ParameterValues, sample: GaussianMixture | None) -> list[VelocityGaussian]:
    """The Milky Way's velocities, eq. 23: a simulated `sample` that δ shifts and S stretches, or free Gaussians."""
    if sample and "foreground_shift" in values:
        shift, stretch = values["foreground_shift"], values["foreground_stretch"]
        centre, parts = float(sample.shares @ sample.means), np.transpose(sample).tolist()
        return [
            VelocityGaussian(share, centre + shift + stretch * (v - centre), stretch**2 * var)
            for share, v, var in parts
        ]
    gaussians = []
    rest: Numbers = 1.0
    for k in range(1, MAX_COMPONENTS + 1):
        if f"foreground_v_{k}" in values:
            later, suffix = (
                values.get(f"foreground_share_{k + 1}", 0),
                f"_{k}" * (f"foreground_metallicity_{k}" in values),
            )
            mean, sigma = values[f"foreground_v_{k}"], values[f"foreground_sigma_{k}"]
            gaussians.append(VelocityGaussian(rest * (1 - later), mean, sigma**2, suffix))
            rest = rest * later
    return gaussians


class MembershipModel:
    """The galaxy, any third population, and the foreground. The parameters that it is given say which there are.

    The velocities of `stars` are already corrected by `zero_points`, about which the offsets are expanded.
    """

    def __init__(
        self, stars: MultiEpochStars, table: BinaryTable | None, settings: Settings, zero_points: np.ndarray
    ) -> None:
        self.stars, self.table = stars, table
        self.sample = None if stars.foreground_sample is None else fit_sample(stars.foreground_sample)
        self.zero_points = {f"offset_{name}": value for name, value in zip(stars.instruments, zero_points, strict=True)}
        self._pm_per_kms = 1 / (KMS_PER_KPC_MASYR * (settings.galaxy.distance or np.inf))
        self._field_binaries = settings.foreground.binary_fraction if table and table.foreground else 0.0
        self._star_arrays = _star_arrays(stars, table)
        self._constant = 0.5 * (np.log(2 * np.pi * stars.variance).sum() - np.log(2 * np.pi * stars.errors**2).sum())

    def ln_likelihood(self, values: ParameterValues, full: bool) -> np.ndarray:
        """Of each set. The density on the sky is normalised over the field if `full`, else at each star (eq. 5)."""
        (total, ln_sky, excess), _ = self._evaluate(values, stars_kept=1)
        total += self._constant - (len(self.stars) * np.log(self._stars_in_field(values)) if full else ln_sky)
        if f"{THIRD}scale_radius" in values:
            # The two components could swap names, so the galaxy is the one with more stars, at twice the prior.
            return np.where(excess >= 0, total + np.log(2), -np.inf)
        return total

    def ln_memberships(self, values: ParameterValues) -> np.ndarray:
        """Shape (populations, 2, stars): the probability of being single or a binary in each, averaged over the sets.

        This is the log of eq. 10. The galaxy comes first, then any third population.
        """
        count, sums = len(values["sigma"]), []
        for start in range(0, count, WIDTH):
            some = {name: column[start : start + WIDTH] for name, column in values.items()}
            terms = self._evaluate(some, stars_kept=len(self.stars))[1].reshape(len(self.stars), -1, 3, WIDTH)
            terms = terms[:, :, 1:, : count - start]
            sums.append(_ln_sum(terms[:, : len(_cold_populations(values))] - _ln_sum(terms, (1, 2)), 3))
        return _ln_sum(np.concatenate(sums, 3), 3)[..., 0].transpose(1, 2, 0).astype(float) - np.log(count)

    def _evaluate(self, values: ParameterValues, stars_kept: int) -> tuple[np.ndarray, np.ndarray]:
        count, populations = len(values["sigma"]), self._populations(values)
        blocks, has_binaries = -(-count // WIDTH), bool(self.table) and "binary_fraction" in values
        moved = [values[name] - value for name, value in self.zero_points.items()]
        periods = basis_weights(values["period_mean"], values["period_width"]) if has_binaries else [1]
        flat = [each.get(row * WIDTH, 0) for each in populations for row in range(rows.POPULATION_ROWS)]
        trials = ParameterBlocks(
            _in_blocks(flat, count).reshape(blocks, len(populations), -1),
            _in_blocks([1, *moved, *(one * other for one in moved for other in moved)], count),
            _in_blocks(periods, count),
            len(_cold_populations(values)),
            has_binaries,
            "sersic_index" in values,
        )
        sums, work = np.zeros((blocks, 3 * WIDTH)), _aligned(blocks, rows.STAR_ROWS * WIDTH)
        terms = _aligned(blocks, stars_kept, len(populations), 3 * WIDTH)
        terms[:] = LN_ZERO
        double_likelihood(CPU, blocks, sums, terms, work, self._star_arrays, trials)
        return sums.reshape(blocks, 3, WIDTH).transpose(1, 0, 2).reshape(3, -1)[:, :count], terms

    def _populations(self, values: ParameterValues) -> list[dict[int, Numbers]]:
        def described(
            prefix: str, density: Numbers, mean: Numbers, variance: Numbers, binaries: Numbers, suffix: str = ""
        ) -> dict[int, Numbers]:
            pm_variance = variance * self._pm_per_kms**2
            if prefix == FOREGROUND:
                pm_variance = values.get("foreground_pm_spread", 0) ** 2
            return {
                rows.LN_CENTRAL: _ln(density),
                rows.MEAN: mean,
                rows.VARIANCE: variance,
                rows.LN_SINGLE: _ln(1 - binaries),
                rows.LN_BINARY: _ln(binaries),
                rows.METALLICITY: values.get(f"{prefix}metallicity{suffix}", 0),
                rows.METALLICITY_VARIANCE: values.get(f"{prefix}metallicity_spread{suffix}", 0) ** 2,
                rows.PMRA: values.get(f"{prefix}pmra", 0),
                rows.PMDEC: values.get(f"{prefix}pmdec", 0),
                rows.PM_VARIANCE: pm_variance,
            }

        populations, binaries = [], values.get("binary_fraction", 0) if self.table else 0
        for prefix in _cold_populations(values):
            density, mean, sigma = (values[prefix + name] for name in ("density_ratio", "v_sys", "sigma"))
            populations.append(described(prefix, density, mean, sigma**2, binaries))
            if (scale := values.get(f"{prefix}scale_radius")) is not None:
                shape = zip(
                    (rows.POWER, rows.SERSIC, rows.INVERSE_INDEX), profile_of(values, prefix).shape, strict=True
                )
                populations[-1] |= dict(shape) | {rows.LN_SCALE: np.log(scale)}
        for share, foreground_mean, variance, suffix in foreground_gaussians(values, self.sample):
            populations.append(described(FOREGROUND, share, foreground_mean, variance, self._field_binaries, suffix))
        return populations

    def _stars_in_field(self, values: ParameterValues) -> np.ndarray:
        """The integral of the density on the sky, in pc², out to the last star."""
        assert self.stars.radius is not None
        edge = self.stars.radius.max()
        total = edge**2 * bool(foreground_gaussians(values, self.sample))
        for prefix in _cold_populations(values):
            scale = values.get(f"{prefix}scale_radius")
            area = edge**2 if scale is None else scale**2 * profile_of(values, prefix).enclosed(edge / scale)
            total = total + values[f"{prefix}density_ratio"] * area
        return np.pi * total


def _cold_populations(values: ParameterValues) -> list[str]:
    """The prefixes of those that are not the foreground."""
    return [prefix for prefix in (GALAXY, THIRD) if f"{prefix}sigma" in values]


def _star_arrays(stars: MultiEpochStars, table: BinaryTable | None) -> StarArrays:
    """What the kernel reads. A value, gradient and Hessian expand each term that depends on the zero points."""
    count, weights = len(stars), stars.instrument_flags / stars.errors**2
    curvature = np.zeros((count, len(weights), len(weights)))
    for star in np.flatnonzero(stars.epochs > 1) if stars.instruments else ():
        curvature[star] = offset_curvature(
            stars.instrument_flags[:, stars.spectra(star)], stars.errors[stars.spectra(star)] ** -2
        )
    expansions = [(stars.v, -(stars.total(weights) * stars.variance).T, 0 * curvature)]
    expansions += [
        (-stars.chi2 / 2, stars.total(weights * (stars.velocities - stars.v[stars.star_index])).T, curvature)
    ] * 3
    shares, gaussians = np.ones((count, GAUSSIANS + 1, BASIS_SIZE)), np.ones((count, GAUSSIANS, 2))
    if table:
        term = table.members
        expansions[2] = term.ln_scale - np.log(2 * np.pi) / 2, term.gradient, term.curvature
        shares = np.maximum(np.hstack([term.shares.transpose(0, 2, 1), term.allowed[:, None]]), MIN_SHARE)
        gaussians = np.dstack([term.means, term.variances + stars.variance[:, None]])
    if table and (field := table.foreground):
        integral = field.ln_scale + np.log(field.shares[..., 0] @ FIELD_WEIGHTS / (field.allowed @ FIELD_WEIGHTS))
        expansions[3] = integral, field.gradient, field.curvature
    linear = [
        np.column_stack([value, gradient, -0.5 * hessian.reshape(count, -1)]) for value, gradient, hessian in expansions
    ]
    ln_radius = np.zeros(count) if stars.radius is None else _ln(stars.radius)
    value, error = np.zeros((2, count)) if stars.metallicity is None else stars.metallicity
    pmra, pmdec, x, y, correlation = np.zeros((5, count)) if stars.proper_motion is None else stars.proper_motion
    motion = np.column_stack([pmra, pmdec, x * x * np.isfinite(pmra), y * y, correlation * x * y])
    arrays = np.stack(linear, 1), stars.variance, ln_radius, np.column_stack([value, error**2]), motion
    return StarArrays(*(np.ascontiguousarray(np.nan_to_num(each), np.float32) for each in (*arrays, shares, gaussians)))


def _in_blocks(columns: Sequence[Numbers] | np.ndarray, count: int) -> np.ndarray:
    """Shape (blocks, len(columns) × `WIDTH`). Spare places repeat the last set."""
    blocks = -(-count // WIDTH)
    table, packed = np.empty((len(columns), blocks * WIDTH), np.float32), _aligned(blocks, len(columns), WIDTH)
    for row, column in zip(table, columns, strict=True):
        row[:count] = column
    table[:, count:] = table[:, count - 1, None]
    packed[:] = table.reshape(len(columns), blocks, WIDTH).transpose(1, 0, 2)
    return packed.reshape(blocks, -1)


def _aligned(*shape: int) -> np.ndarray:
    """Vectors that straddle two cache lines cost the kernel a quarter more time."""
    stars_kept = np.empty(math.prod(shape) + 16, np.float32)
    return stars_kept[-stars_kept.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)


def _ln(share: Numbers) -> np.ndarray:
    return np.log(np.maximum(share, 1e-37))


def _ln_sum(terms: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    """Several times as quick as SciPy's logsumexp."""
    top = terms.max(axis, keepdims=True)
    return top + np.log(np.exp(np.maximum(terms - top, -40)).sum(axis, keepdims=True))
