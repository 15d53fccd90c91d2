"""Finding the peak of the likelihood: a coarse search, the optimiser, and scans over a grid."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hpcgal.errors import InputError
from hpcgal.inference.least_squares import Box, Fit, fit_in_box
from hpcgal.mixing.likelihood import Likelihood
from hpcgal.mixing.settings import Settings
from hpcgal.mixing.stars import PILOTS
from hpcgal.mixing.trials import Family

TRIES, CLIMBS = 16, 3  # points of the search for each parameter; and from how many of the best the optimiser starts
PRIMES = np.array([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37])
SEARCHED = 30  # a large sample is searched with one star in so many, but with 1 to 16 times `PILOTS`
# The default scan's points a side, over one parameter or two. A large sample's peak is nearly a parabola.
SIDES, LARGE_SIDES = (41, 13), (21, 7)
ERRORS = 5  # its half-width

Work = Callable[[int], np.ndarray | float]
Series = Callable[[str, str, int, Work], np.ndarray]  # from a name, a title and a count, the rows of so much work


def unrecorded(name: str, title: str, count: int, work: Work) -> np.ndarray:
    return np.array([work(number) for number in range(count)])


class Scan(NamedTuple):
    """ln L on the grid of `axes`, each a parameter's values. Other parameters are held at the peak."""

    axes: dict[str, np.ndarray]
    ln_likelihood: np.ndarray
    highest: np.ndarray  # its places


def starting_points(family: Family, pilots: np.ndarray) -> np.ndarray:
    """The given start; the potential in which orbits are most nearly circular; and points that fill the ranges evenly.

    The second is for cold systems, whose peak is too narrow for the others to find.
    """
    size, speeds2 = len(family.box.names), (pilots[3:] ** 2).sum(axis=0) + 1e-12

    def imbalance(places: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(family.at(places).shape.virial(pilots[:3]) / speeds2, 1e-6))

    spread = (np.arange(TRIES * size)[:, None] * np.sqrt(PRIMES[:size]) + 0.5) % 1
    return np.vstack([family.box.start, fit_in_box(imbalance, family.box.start).places, spread])


def find_peak(likelihood: Likelihood, series: Series) -> Fit:
    problem, stars, rough = likelihood.problem, likelihood.stars, likelihood
    if likelihood.is_large:
        some = stars.some(min(max(stars.count // SEARCHED, PILOTS), 16 * PILOTS))
        rough = Likelihood(replace(problem, count=some.count), some)
    points = starting_points(problem.family, stars.pilots)
    heights = series("search", "Searching the ranges", len(points), lambda number: rough(points[number]))
    peaks = climb(rough, points[np.argsort(-heights)[:CLIMBS]], series, "climb")
    if likelihood.is_large:
        peaks = climb(likelihood, np.array([max((peak.places for peak in peaks), key=likelihood)]), series, "climb_all")
    return min(peaks, key=lambda peak: peak.squares)


def climb(likelihood: Likelihood, starts: np.ndarray, series: Series, name: str) -> list[Fit]:
    """The peaks above `starts`."""
    title = f"Optimising with {likelihood.stars.count:,} stars"
    rows = series(name, title, len(starts), lambda k: np.hstack(fit_in_box(likelihood.residuals, starts[k])))
    return [Fit(row[:-2], float(row[-2]), bool(row[-1])) for row in rows]


def given_axes(settings: Settings, box: Box) -> dict[str, np.ndarray]:
    axes = {name: np.array(settings.scanned(name)) for name in settings.scan}
    for parameter in box.parameters:
        values = axes.get(parameter.name, [parameter.low])
        if values[0] < parameter.low or values[-1] > parameter.high:
            raise InputError(
                f"scan.{parameter.name}: must lie within the range {parameter.low:.4g} to {parameter.high:.4g}; "
                f"set potential.ranges.{parameter.name} to widen it"
            )
    return axes


def axes_about(peak: np.ndarray, errors: np.ndarray, box: Box, is_large: bool) -> dict[str, np.ndarray]:
    """For the first two parameters."""
    ends = np.clip(peak + ERRORS * np.outer([-1, 1], np.maximum(errors, 1e-5)), 0, 1)
    values = box.values(np.linspace(ends[0], ends[1], (LARGE_SIDES if is_large else SIDES)[len(peak) > 1]))
    return dict(zip(box.names[:2], values.T, strict=False))


def scan(likelihood: Likelihood, axes: dict[str, np.ndarray], peak: np.ndarray, series: Series, name: str) -> Scan:
    box, grids = likelihood.problem.family.box, np.meshgrid(*axes.values(), indexing="ij")
    values = np.tile(box.values(peak), (grids[0].size, 1))
    for parameter, grid in zip(axes, grids, strict=True):
        values[:, box.names.index(parameter)] = grid.reshape(-1)
    places = box.places(values)
    heights = series(name, "Scanning", len(places), lambda number: likelihood(places[number]))
    return Scan(axes, heights.reshape(grids[0].shape), places[np.argmax(heights)])
