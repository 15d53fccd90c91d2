"""Dispersions and their bootstrap errors: Zhang et al. (2013), section 3.2.

Ranks share the stars for the dispersions, and the resamplings for the errors.
"""

from dataclasses import dataclass

import numpy as np

from hpcgal.jeans.data.dispersions import VelocityGroups, fit_gauss_hermite, fit_gaussian, second_moment
from hpcgal.jeans.settings import Settings
from hpcgal.runtime.ranks import Ranks

BATCH = 10  # resamplings that are fitted at once
MERGING_WIDTH = 0.4  # stars this close in velocity, in units of their observed dispersion, are merged


@dataclass(frozen=True)
class BinDispersions:
    """A column for each group, with NaN where there is no fit."""

    parameters: np.ndarray  # centre and width; then h3 and h4, if fitted
    dispersion: np.ndarray
    error: np.ndarray


def measure(
    group: np.ndarray, v: np.ndarray, error: np.ndarray, count: int, estimator: str, settings: Settings, ranks: Ranks
) -> BinDispersions:
    """Collective. Each of `count` groups has all of its stars on one rank."""
    sizes = np.bincount(group, minlength=count)
    numbers = np.flatnonzero(sizes >= settings.volume.least_stars)
    order = np.argsort(group, kind="stable")
    order = order[sizes[group[order]] >= settings.volume.least_stars]
    stars = VelocityGroups(v[order], error[order] ** 2, np.ones(len(order)), sizes[numbers])
    start = fit_gaussian(stars)
    resolved = start[1] > 0
    stars, start, numbers = stars.only(resolved), start[:, resolved], numbers[resolved]
    fitted = start if estimator == "gaussian" else fit_gauss_hermite(stars, start)
    shared = ranks.allgather((numbers, fitted, _merged(stars, start, numbers)))

    numbers, fitted, cells = (np.concatenate(part, axis=-1) for part in zip(*shared, strict=True))
    order = np.argsort(numbers)
    fitted, numbers, cells = fitted[:, order], numbers[order], cells[:, np.argsort(cells[0], stable=True)]
    merged = VelocityGroups(cells[1], cells[2], cells[3], np.unique(cells[0], return_counts=True)[1])
    found = np.full((len(fitted) + 2, count), np.nan)
    if len(numbers):
        batches = ranks.share(-(-settings.sampler.bootstrap // BATCH))
        mine = [_resampled(merged, fitted, np.random.default_rng([settings.seed, batch])) for batch in batches]
        draws = np.concatenate([batch for part in ranks.allgather(mine) for batch in part])
        found[:, numbers] = [*fitted, _dispersion(fitted), draws[: settings.sampler.bootstrap].std(axis=0, ddof=1)]
    return BinDispersions(found[:-2], found[-2], found[-1])


def _dispersion(parameters: np.ndarray) -> np.ndarray:
    return parameters[1] if len(parameters) == 2 else second_moment(parameters)


def _merged(stars: VelocityGroups, gaussian: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Stars of like velocity and error become one, so that a draw costs the same for any number of stars.

    Rows of group, velocity, squared error and count. The velocities' spread in a cell is taken off its error.
    """
    mean, width = stars.per_star(gaussian)
    total = width**2 + stars.noise
    place = np.clip(np.floor((stars.v - mean) / np.sqrt(total) / MERGING_WIDTH), -128, 127) + 128
    error_class = np.minimum(np.floor(np.log2(total / width**2)), 15)
    keys, cell, count = np.unique(
        (stars.per_star(numbers) * 16 + error_class) * 256 + place, return_inverse=True, return_counts=True
    )
    v = np.bincount(cell, stars.v) / count
    return np.array([keys // 4096, v, np.bincount(cell, stars.noise - (stars.v - v[cell]) ** 2) / count, count])


def _resampled(cells: VelocityGroups, fitted: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The dispersions of a batch of draws, each of as many stars as its group has."""
    counts = np.split(cells.weight, np.cumsum(cells.sizes)[:-1])
    weight = np.hstack([random.multinomial(int(part.sum()), part / part.sum(), BATCH) for part in counts])
    drawn = VelocityGroups(
        np.tile(cells.v, BATCH), np.tile(cells.noise, BATCH), weight.ravel(), np.tile(cells.sizes, BATCH)
    )
    again = fit_gaussian(drawn) if len(fitted) == 2 else fit_gauss_hermite(drawn, np.tile(fitted, BATCH))
    return _dispersion(again).reshape(BATCH, -1)
