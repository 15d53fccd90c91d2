"""Finding the peak of the likelihood: a coarse search, the optimiser, and scans over a grid.

These are steps 1 to 3 of Chu (2015), "Summary of the algorithm".
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hpcgal.errors import InputError
from hpcgal.inference.least_squares import LeastSquaresFit, fit_in_cube
from hpcgal.inference.space import ParameterSpace
from hpcgal.mixing.data.stars import PILOTS
from hpcgal.mixing.model.likelihood import MixingLikelihood
from hpcgal.mixing.model.trials import PotentialFamily
from hpcgal.mixing.settings import Settings

STARTS_PER_PARAMETER = 16  # points of the coarse search
OPTIMISED_STARTS = 3  # the optimiser starts from this many of the best
PRIMES = np.array([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37])
THINNING = 30  # a large sample is searched with one star in this many, but with 1 to 16 times `PILOTS`
# The default scan's points a side, over one parameter or two. A large sample's peak is nearly a parabola.
SIDES, LARGE_SIDES = (41, 13), (21, 7)
SCAN_HALF_WIDTH = 5  # of the default scan, in errors

Work = Callable[[int], np.ndarray | float]
# Given a checkpoint's name, a title for the progress bar and a count, it returns work(0) to work(count - 1).
Series = Callable[[str, str, int, Work], np.ndarray]


def unrecorded(name: str, title: str, count: int, work: Work) -> np.ndarray:
    """A `Series` with no checkpoints and no progress bar."""
    return np.array([work(number) for number in range(count)])


class LikelihoodScan(NamedTuple):
    """ln L on the grid of `axes`, each a parameter's values. Other parameters are held at the peak."""

    axes: dict[str, np.ndarray]
    ln_likelihood: np.ndarray
    highest: np.ndarray  # the grid's best point, in the unit cube


def starting_points(family: PotentialFamily, pilots: np.ndarray) -> np.ndarray:
    """The given start; the potential in which orbits are most nearly circular; and points that fill the ranges evenly.

    The second is for cold systems, whose peak is too narrow for the others to find.
    """
    size, speeds2 = len(family.space.names), (pilots[3:] ** 2).sum(axis=0) + 1e-12

    def virial_imbalance(cube: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(family.at(cube).shape.virial(pilots[:3]) / speeds2, 1e-6))

    spread = (np.arange(STARTS_PER_PARAMETER * size)[:, None] * np.sqrt(PRIMES[:size]) + 0.5) % 1
    return np.vstack([family.space.start, fit_in_cube(virial_imbalance, family.space.start).cube, spread])


def find_peak(likelihood: MixingLikelihood, series: Series) -> LeastSquaresFit:
    setup, stars, coarse = likelihood.setup, likelihood.stars, likelihood
    if likelihood.is_large:
        subsample = stars.subsample(min(max(stars.count // THINNING, PILOTS), 16 * PILOTS))
        coarse = MixingLikelihood(replace(setup, count=subsample.count), subsample)
    points = starting_points(setup.family, stars.pilots)
    ln_likelihoods = series("search", "Searching the ranges", len(points), lambda number: coarse(points[number]))
    peaks = optimise(coarse, points[np.argsort(-ln_likelihoods)[:OPTIMISED_STARTS]], series, "climb")
    if likelihood.is_large:
        peaks = optimise(
            likelihood, np.array([max((peak.cube for peak in peaks), key=likelihood)]), series, "climb_all"
        )
    return min(peaks, key=lambda peak: peak.sum_squares)


def optimise(likelihood: MixingLikelihood, starts: np.ndarray, series: Series, name: str) -> list[LeastSquaresFit]:
    """The peak that the optimiser reaches from each of `starts`."""
    title = f"Optimising with {likelihood.stars.count:,} stars"
    rows = series(name, title, len(starts), lambda k: np.hstack(fit_in_cube(likelihood.residuals, starts[k])))
    return [LeastSquaresFit(row[:-2], float(row[-2]), bool(row[-1])) for row in rows]


def given_axes(settings: Settings, space: ParameterSpace) -> dict[str, np.ndarray]:
    axes = {name: np.array(settings.scanned(name)) for name in settings.scan}
    for parameter in space.parameters:
        values = axes.get(parameter.name, [parameter.low])
        if values[0] < parameter.low or values[-1] > parameter.high:
            raise InputError(
                f"scan.{parameter.name}: must lie within the range {parameter.low:.4g} to {parameter.high:.4g}; "
                f"set potential.ranges.{parameter.name} to widen it"
            )
    return axes


def axes_about(peak: np.ndarray, errors: np.ndarray, space: ParameterSpace, is_large: bool) -> dict[str, np.ndarray]:
    """The default scan, over the first two parameters."""
    ends = np.clip(peak + SCAN_HALF_WIDTH * np.outer([-1, 1], np.maximum(errors, 1e-5)), 0, 1)
    values = space.values(np.linspace(ends[0], ends[1], (LARGE_SIDES if is_large else SIDES)[len(peak) > 1]))
    return dict(zip(space.names[:2], values.T, strict=False))


def scan(
    likelihood: MixingLikelihood, axes: dict[str, np.ndarray], peak: np.ndarray, series: Series, name: str
) -> LikelihoodScan:
    space, grids = likelihood.setup.family.space, np.meshgrid(*axes.values(), indexing="ij")
    values = np.tile(space.values(peak), (grids[0].size, 1))
    for parameter, grid in zip(axes, grids, strict=True):
        values[:, space.names.index(parameter)] = grid.reshape(-1)
    cube = space.cube(values)
    ln_likelihoods = series(name, "Scanning", len(cube), lambda number: likelihood(cube[number]))
    return LikelihoodScan(axes, ln_likelihoods.reshape(grids[0].shape), cube[np.argmax(ln_likelihoods)])
