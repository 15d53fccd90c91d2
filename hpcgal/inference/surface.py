"""Estimates and intervals from a log-likelihood that is costly, has no gradient, and has few parameters.

A spline is fitted through the points tried so far. New points go where it puts the peak and the ends of the
intervals, until their values match its predictions.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import product

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.optimize import minimize

DROP, COVERAGE = 0.5, 0.6827  # the fall of ln L at the ends of a Gaussian's 1σ interval, and the probability within it
PROFILE_POINTS, PROFILE_REACH = 33, 4  # over a whole range, and again within so many errors of the peak
TOLERANCE = 0.02  # of the spline's predictions of ln L
MIN_SEPARATION = 0.2  # standard errors; a point closer than this to an evaluated one is skipped
MAX_SECONDARY_DROP = 6  # a secondary peak within this of the highest, in ln L, is evaluated too
MAX_ROUNDS = 10


class Surface:
    """Passes through `values` at the rows of `points`, and holds within the box that they span."""

    def __init__(self, points: np.ndarray, values: np.ndarray) -> None:
        self.points, self.values = points, values
        self.low, self.high = points.min(axis=0), points.max(axis=0)
        self.peak = points[np.argmax(values)]
        self.axes = np.diag(self.high - self.low) / 4  # columns, one standard error long
        # Distances are measured in standard errors, which only a first surface can tell.
        for _ in range(3):
            self._spline = self.through(values - values.max())
            self.peak = self._highest(self.peak, np.ones(len(self.peak), bool))
            self.axes = self._error_axes()
        self._top = float(self._spline(self.peak))
        self.best = values.max() + self._top

    def through(self, values: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Interpolate other quantities that are known at the same points, one row for each."""
        origin, metric = self.peak, np.linalg.inv(self.axes).T
        spline = RBFInterpolator((self.points - origin) @ metric, values, kernel="quintic", degree=2)
        return lambda point: spline([(point - origin) @ metric])[0]

    def drop(self, point: np.ndarray) -> float:
        """How far the surface lies below its peak."""
        return self._top - float(self._spline(point))

    def gradients(self, values: np.ndarray) -> np.ndarray:
        """How much other quantities change along each of `axes`."""
        at = self.through(values)
        return np.array([at(self.peak + axis) - at(self.peak - axis) for axis in self.axes.T]) / 2

    def ridge(self, index: int, value: float) -> np.ndarray:
        """The highest point at which parameter `index` has `value`."""
        covariances = (self.axes @ self.axes.T)[index]
        start = np.clip(self.peak + covariances * (value - self.peak[index]) / covariances[index], self.low, self.high)
        start[index] = value
        return self._highest(start, np.arange(len(start)) != index)

    @cached_property
    def profiles(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each parameter, values over its range and around the peak, and the profile's drop at each."""
        profiles, steps = [], np.linspace(0, 1, PROFILE_POINTS)
        for index, (low, high) in enumerate(zip(self.low, self.high, strict=True)):
            near = self.peak[index] + PROFILE_REACH * (2 * steps - 1) * np.linalg.norm(self.axes[index])
            grid = np.union1d(np.linspace(low, high, PROFILE_POINTS), np.clip(near, low, high))
            profiles.append((grid, np.array([self.drop(self.ridge(index, value)) for value in grid])))
        return profiles

    @cached_property
    def intervals(self) -> np.ndarray:
        """Low and high for each parameter. An interval that the box cuts off ends at the box.

        It spans all that is within DROP of the peak, or more if that holds less than COVERAGE of the profile's area.
        """
        return np.array([self._interval(index) for index in range(len(self.peak))])

    def untried(self) -> list[np.ndarray]:
        """The points that the estimates and intervals rest on, except those close to an evaluated point."""
        ends = [self.ridge(index, end) for index, pair in enumerate(self.intervals) for end in pair]
        # These fix the width of the ridge along which correlated ends all lie, and the slope across it.
        across = [self.peak + step * axis for axis in self.axes.T for step in (-0.5, 0.5) if len(axis) > 1]
        secondary_peaks = [
            self.ridge(index, grid[place])
            for index, (grid, drops) in enumerate(self.profiles)
            for place in 1 + np.flatnonzero(np.diff(np.sign(np.diff(drops))) > 0)
            if drops[place] < MAX_SECONDARY_DROP
        ]
        known, metric = list(self.points), np.linalg.inv(self.axes).T
        for point in np.clip([self.peak, *ends, *across, *secondary_peaks], self.low, self.high):
            if np.linalg.norm((known - point) @ metric, axis=1).min() > MIN_SEPARATION:
                known.append(point)
        return known[len(self.points) :]

    def _interval(self, index: int) -> tuple[float, float]:
        grid, drops = self.profiles[index]
        fine = np.linspace(0, len(grid) - 1, 200 * len(grid))
        # The root of the drop is linear on each side of a Gaussian peak.
        values, roots = (np.interp(fine, np.arange(len(grid)), known) for known in (grid, np.sqrt(drops.clip(0))))
        area = np.exp(-(roots**2)) * np.gradient(values)
        level = max(np.sqrt(DROP), np.quantile(roots, COVERAGE, weights=area, method="inverted_cdf"))
        inside = values[roots <= level]
        return inside[0], inside[-1]

    def _highest(self, start: np.ndarray, free: np.ndarray) -> np.ndarray:
        if not free.any():
            return start
        scale = np.linalg.norm(self.axes, axis=1)[free]

        def moved(steps: np.ndarray) -> np.ndarray:
            point = start.copy()
            point[free] += scale * steps
            return point

        bounds = np.array([(self.low - start)[free], (self.high - start)[free]]) / scale
        found = minimize(lambda steps: -self._spline(moved(steps)), 0 * scale, jac="3-point", bounds=bounds.T)
        point = moved(found.x)
        on_edge = np.isclose(point, [self.low, self.high], rtol=0, atol=1e-9 * (self.high - self.low))
        return np.select(list(on_edge), [self.low, self.high], point)

    def _error_axes(self) -> np.ndarray:
        """Longest first. Where the surface is flat, the box stands in for the error."""

        def curvature_along(a: np.ndarray, b: np.ndarray) -> float:
            return -sum(i * j * float(self._spline(self.peak + (i * a + j * b) / 2)) for i in (-1, 1) for j in (-1, 1))

        curvatures = np.array([[curvature_along(a, b) for a in self.axes.T] for b in self.axes.T])
        half = (self.high - self.low)[:, None] / 2
        to_axes = np.linalg.inv(self.axes / half)
        eigenvalues, eigenvectors = np.linalg.eigh(to_axes.T @ curvatures @ to_axes)
        return half * eigenvectors / np.sqrt(np.maximum(eigenvalues, 1))


def first_points(grids: Sequence[Sequence[float]]) -> np.ndarray:
    """The points of a grid that leave its middle in at most two parameters, nearest first.

    An axis of two values is a range, and is filled as finely as the number of parameters allows.
    """
    steps = {1: 9, 2: 5}.get(len(grids), 3)
    axes = [np.linspace(grid[0], grid[1], steps) if len(grid) == 2 else np.array(grid, float) for grid in grids]
    middle = np.array([len(axis) // 2 for axis in axes])
    places = [place for place in product(*map(range, map(len, axes))) if np.count_nonzero(place - middle) <= 2]
    places.sort(key=lambda place: np.abs(place - middle).sum())
    return np.array([[axis[i] for axis, i in zip(axes, place, strict=True)] for place in places])


def search(evaluate: Callable[[np.ndarray], np.ndarray], points: np.ndarray) -> tuple[Surface, bool]:
    """`evaluate` gives the log-likelihoods of rows of points. Returns the last surface, and whether it converged."""
    surface = Surface(points, evaluate(points))
    for _ in range(MAX_ROUNDS):
        if not (untried := surface.untried()):
            return surface, True
        found = evaluate(np.array(untried))
        prediction_error = np.abs(found - surface.best + [surface.drop(point) for point in untried]).max()
        surface = Surface(np.vstack([surface.points, *untried]), np.append(surface.values, found))
        if prediction_error < TOLERANCE:
            return surface, True
    return surface, False
