"""What the figures compare with the data: histograms, velocity changes, the period prior, and 3σ clipping.

These are the curves of Martinez et al. (2011), Figures 1 to 4.
"""

import numpy as np
from scipy.special import erfc, ndtr
from scipy.stats import qmc

from hpcgal.dwarf.data.stars import MultiEpochStars
from hpcgal.dwarf.fitting.sampling import DwarfFit
from hpcgal.dwarf.model.membership import (
    FOREGROUND,
    GALAXY,
    THIRD,
    ParameterValues,
    VelocityGaussian,
    foreground_gaussians,
)
from hpcgal.inference.posterior import shortest_interval
from hpcgal.results import Estimate

THRESHOLDS = np.linspace(0, 5, 101)
CURVES, AVERAGED_STARS = 40, 500  # draws from the posterior, and stars, that the model's histograms average


def clipped(v: np.ndarray, variance: np.ndarray, sigmas: np.ndarray) -> tuple[np.ndarray, np.ndarray, Estimate]:
    """The usual estimate, with no binaries: drop 3σ outliers until none is left, then integrate over the mean."""
    grid = np.linspace(0, max(3 * sigmas.max(), 15), 1000)
    while len(v) > 1:
        ln_likelihood, means = np.transpose([ln_likelihood_and_mean(v, variance + sigma**2) for sigma in grid])
        best = ln_likelihood.argmax()
        inside = (v - means[best]) ** 2 < 9 * (variance + grid[best] ** 2)
        if inside.all():
            heights = np.exp(ln_likelihood - ln_likelihood[best])
            low, high = shortest_interval(grid, heights)
            estimate = Estimate(float(grid[best]), min(low, float(grid[best])), high, "km/s")
            return grid, heights / np.trapezoid(heights, grid), estimate
        v, variance = v[inside], variance[inside]
    return grid, np.zeros_like(grid), Estimate(None, unit="km/s")


def ln_likelihood_and_mean(v: np.ndarray, variance: np.ndarray) -> tuple[float, float]:
    """Of Gaussian velocities, integrated over their mean."""
    precision = np.sum(1 / variance)
    mean = np.sum(v / variance) / precision
    return -0.5 * (np.sum((v - mean) ** 2 / variance + np.log(variance)) + np.log(precision)), mean


def for_figures(fit: DwarfFit, draws: ParameterValues, table: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    model, space = fit.model, fit.space
    stars, few = model.stars, {name: column[:: len(column) // CURVES, None, None] for name, column in draws.items()}
    shares = {GALAXY: table["p_member"]} | ({THIRD: table["p_third"]} if "p_third" in table else {})
    gaussians = {prefix: [VelocityGaussian(1, few[f"{prefix}v_sys"], few[f"{prefix}sigma"] ** 2)] for prefix in shares}
    if foreground := foreground_gaussians(few, model.sample):
        shares[FOREGROUND], gaussians[FOREGROUND] = np.maximum(1 - sum(shares.values()), 0), foreground
    arrays = _histograms("v", stars.v, stars.variance, shares, gaussians, bins=60)
    if stars.metallicity is not None:
        metallicity = {
            key: [(w, few[f"{key}metallicity{end}"], few[f"{key}metallicity_spread{end}"] ** 2) for w, *_, end in parts]
            for key, parts in gaussians.items()
        }
        value, error = stars.metallicity[:, known := np.isfinite(stars.metallicity[0])]
        shares = {key: share[known] for key, share in shares.items()}
        arrays |= _histograms("metallicity", value, error**2, shares, metallicity, bins=25)
    if "period_mean" in fit.priors:
        prior = space.named(qmc.Sobol(len(space.free), seed=fit.settings.seed).random(1024))
        arrays |= {f"prior/{name}": prior[name] for name in ("period_mean", "period_width")}
    return arrays | _changes(stars, table["p_member"])


def _histograms(
    name: str,
    values: np.ndarray,
    variance: np.ndarray,
    shares: dict[str, np.ndarray],
    gaussians: dict[str, list],
    bins: int,
) -> dict[str, np.ndarray]:
    """Stars a bin. The model's are averaged over the posterior and the errors, and leave out the binaries' wings."""
    counts, edges = np.histogram(values, bins)
    arrays = {"edges": edges, "data": counts}
    some = slice(None, None, 1 + len(values) // AVERAGED_STARS)
    for prefix, share in shares.items():
        below = sum(
            weight * ndtr((edges[:, None] - mean) / np.sqrt(intrinsic + variance[some]))
            for weight, mean, intrinsic, *_ in gaussians[prefix]
        )
        cumulative = np.average(np.mean(below, axis=0), axis=1, weights=share[some] + 1e-12)
        arrays[prefix.rstrip("_") or "galaxy"] = share.sum() * np.diff(cumulative)
    return {f"histograms/{name}/{key}": array for key, array in arrays.items()}


def _changes(stars: MultiEpochStars, p_member: np.ndarray) -> dict[str, np.ndarray]:
    """The share of the members' pairs of spectra that differ by more than each threshold. Each star counts once."""
    shares, repeated = np.zeros(len(THRESHOLDS)), np.flatnonzero((stars.epochs > 1) & (p_member > 0.5))
    for star in repeated:
        v, errors = stars.velocities[stars.spectra(star)], stars.errors[stars.spectra(star)]
        one, other = np.triu_indices(len(v), 1)
        change = np.abs(v[one] - v[other]) / np.hypot(errors[one], errors[other])
        shares += np.mean(change >= THRESHOLDS[:, None], axis=1) / len(repeated)
    curves = {"threshold": THRESHOLDS, "data": shares, "errors_alone": erfc(THRESHOLDS / np.sqrt(2))}
    return {f"changes/{name}": curve for name, curve in curves.items() if len(repeated)}
