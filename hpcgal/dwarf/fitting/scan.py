"""First guesses at the galaxy: a coarse grid of cold populations, each tried on top of a smooth fit to all stars."""

from itertools import product
from typing import NamedTuple

import numpy as np

from hpcgal.dwarf.data.stars import MultiEpochStars
from hpcgal.dwarf.fitting.priors import MIN_FOREGROUND_SIGMA, prior_from
from hpcgal.dwarf.model.gaussian_mixtures import fit_velocities, normal
from hpcgal.dwarf.settings import PriorSetting

SIGMAS = 2.0, 5.0, 11.0  # km/s: the dispersions that are tried
BROAD_FOREGROUND_SIGMA = 60.0  # km/s
MIN_WINDOW = 15.0  # km/s either side of a peak, for the prior on v_sys
MAX_PEAKS, MAX_LN_L_DEFICIT = 5, 12.0  # a peak this far below the best in ln L is dropped
MAX_TRIED_MOTIONS = 300


class VelocityPeak(NamedTuple):
    """`foreground` is each star's probability of being in it, and `components` counts its Gaussians."""

    ln_likelihood: float
    values: dict[str, float]
    foreground: np.ndarray
    components: int = 0

    @property
    def window(self) -> float:
        """The half-width in km/s of the range of v_sys that belongs to this peak."""
        return max(MIN_WINDOW, 2.5 * self.values["sigma"])


def scan(stars: MultiEpochStars, v_sys_prior: PriorSetting | None, components: int) -> list[VelocityPeak]:
    """The best peaks. The smooth fit may swallow a rich, warm galaxy, so a broader one is tried too."""
    return (
        _peaks(stars, v_sys_prior, components, MIN_FOREGROUND_SIGMA)
        + _peaks(stars, v_sys_prior, components, BROAD_FOREGROUND_SIGMA)[:1]
    )


def _peaks(
    stars: MultiEpochStars, v_sys_prior: PriorSetting | None, components: int, min_sigma: float
) -> list[VelocityPeak]:
    """The best peaks that lie apart in velocity, in order."""
    smooth = fit_velocities(stars.v, np.ones(len(stars)), components, min_sigma)
    background = smooth.shares @ normal(stars.v - smooth.means[:, None], smooth.variances[:, None] + stars.variance)
    trials = list(product(_shares(stars), _metallicities(stars), _motions(stars)))
    tried = []
    for sigma in SIGMAS:
        centres = np.unique(np.clip(sigma * np.rint(stars.v / sigma), *_allowed(v_sys_prior)))
        ratios = normal(stars.v - centres[:, None], sigma**2 + stars.variance) / (background + 1e-12)
        single_precision = np.maximum(ratios, 1e-10).astype(np.float32)
        gains = [
            np.log(np.float32(1 - share) + single_precision * np.float32(share * ew * pm)).sum(axis=1, dtype=float)
            for (_, share), ew, pm in trials
        ]
        for centre, ratio, column in zip(centres, ratios, np.transpose(gains), strict=True):
            (shape, share), ew, pm = trials[column.argmax()]
            values = shape | {"v_sys": centre, "sigma": sigma}
            # A narrow peak is more easily a chance clump.
            tried.append(
                VelocityPeak(column.max() + np.log(sigma), values, (1 - share) / (1 - share + share * ratio * ew * pm))
            )
    peaks: list[VelocityPeak] = []
    for peak in sorted(tried, key=lambda peak: -peak.ln_likelihood):
        if len(peaks) == MAX_PEAKS or (peaks and peak.ln_likelihood < peaks[0].ln_likelihood - MAX_LN_L_DEFICIT):
            break
        if all(abs(peak.values["v_sys"] - better.values["v_sys"]) > better.window for better in peaks):
            peaks.append(peak)
    return peaks


def middle_and_spread(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    known = np.isfinite(values)
    low, middle, high = np.quantile(values[known], [0.16, 0.5, 0.84], weights=weights[known], method="inverted_cdf")
    return middle, max((high - low) / 2, 0.2 * values[known].std())


def _shares(stars: MultiEpochStars) -> list[tuple[dict[str, float], np.ndarray]]:
    """Trial profiles, each with the membership fraction f(R) at every star (Martinez et al. 2011, eq. 5)."""
    trials = []
    for scale in [np.inf] if stars.radius is None else stars.radius.mean() * np.array([0.12, 0.35, 1.0]):
        profile = np.ones(len(stars)) if stars.radius is None else (1 + (stars.radius / scale) ** 2) ** -2
        for odds in np.geomspace(min(3 / len(stars), 0.1), 5, 5):
            ratio = odds / profile.mean()
            trials.append(({"scale_radius": scale, "density_ratio": ratio}, ratio * profile / (1 + ratio * profile)))
    return trials


def _metallicities(stars: MultiEpochStars) -> list[np.ndarray | float]:
    """Factors on the odds of membership. Members may be like the rest, or poorer in metals."""
    trials: list[np.ndarray | float] = [1.0]
    if stars.metallicity is not None:
        value, error = stars.metallicity
        middle, spread = middle_and_spread(value, np.ones(len(stars)))
        for mean in np.nanquantile(value, [0.03, 0.15]):
            ratio = normal(value - mean, spread**2 / 4 + error**2) / normal(value - middle, spread**2 + error**2)
            trials.append(np.nan_to_num(ratio, nan=1).clip(1e-10, 100))
    return trials


def _motions(stars: MultiEpochStars) -> list[np.ndarray | float]:
    """Members may move like the rest, or with the star that has the most companions in proper motion."""
    if stars.proper_motion is None:
        return [1.0]
    motion, errors = stars.proper_motion[:2], stars.proper_motion[2:4]
    middle, spread = np.transpose([middle_and_spread(values, np.ones(len(stars))) for values in motion])[..., None]
    background = normal(motion - middle, spread**2 + errors**2).prod(axis=0) + 1e-200
    ratios = (
        np.nan_to_num(
            normal(motion - motion[:, [star]], errors**2 + errors[:, [star]] ** 2).prod(0) / background, nan=1
        )
        for star in np.argsort(errors[0])[:MAX_TRIED_MOTIONS]
    )
    best = max((ratio.clip(1e-10, 1e3) for ratio in ratios), key=lambda ratio: np.log(0.9 + 0.1 * ratio).sum())
    return [1.0, best]


def _allowed(prior: PriorSetting | None) -> tuple[float, float]:
    if isinstance(prior, list | dict):
        low, high = prior_from("v_sys", prior).quantile(np.array([0.001, 0.999]))
        return low, high
    return (-np.inf, np.inf) if prior is None else (prior, prior)
