"""The angular half of Poisson's equation, on splines in μ = |z|/r whose knots crowd towards the plane.

A thin disc needs a thousand Legendre functions. The eigenfunctions of the Laplacian among these splines (the
Rayleigh-Ritz method) need about thirty: the first are Legendre's, and the last, of degrees l that are large and not
whole, live near the plane.
"""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline
from scipy.linalg import eigh
from scipy.special import roots_legendre

DEGREE = 5
GROWTH = 0.5  # of ln(latitude) from knot to knot near the plane
WIDEST = 0.14  # radians between knots, far from the plane
SAMPLES_PER_KNOT = 1.5


class Harmonic(NamedTuple):
    """cos mφ or sin mφ, times a function that is even or odd in z."""

    m: int
    sine: bool = False
    odd: bool = False

    @property
    def axis_power(self) -> int:
        """The power of R/r that multiplies the spline, and keeps the force smooth on the z axis."""
        return 0 if self.m == 0 else 2 - self.m % 2


class Eigenfunctions(NamedTuple):
    """Orthonormal over 0 < μ < 1."""

    degrees: np.ndarray  # l, where l(l + 1) is the eigenvalue
    coefficients: np.ndarray  # of the B-splines, a column for each function
    projection: np.ndarray  # from a function's values at the sampled latitudes to its share of each


class Latitudes:
    """Knots that resolve a layer of `thinnest` radians. `resolution` multiplies their number."""

    def __init__(self, thinnest: float, resolution: float) -> None:
        table = np.append(0, np.geomspace(thinnest / 100, np.pi / 2, 2000))
        count = resolution * (np.log1p(table / thinnest) / GROWTH + table / WIDEST)
        self._edges, self.sampled = (
            np.interp(np.linspace(0, count[-1], round(each * count[-1]) + 1), count, table)
            for each in (1, SAMPLES_PER_KNOT)
        )
        self.knots = np.pad(np.sin(self._edges), DEGREE, mode="edge")
        self.splines = BSpline(self.knots, np.eye(len(self.knots) - DEGREE - 1), DEGREE)
        self._found: dict[tuple[int, bool], Eigenfunctions] = {}

    def eigenfunctions(self, harmonic: Harmonic) -> Eigenfunctions:
        if (key := (harmonic.m, harmonic.odd)) not in self._found:
            self._found[key] = self._solve(harmonic)
        return self._found[key]

    def _solve(self, harmonic: Harmonic) -> Eigenfunctions:
        mu, cosine, weights, splines, gradients, interpolation = self._quadrature
        # In the plane an odd function vanishes, and an even one is flat, so that its first two coefficients are equal.
        allowed = np.eye(splines.shape[1])[:, 1:]
        allowed[0, 0] = not harmonic.odd
        k = harmonic.axis_power
        values = cosine**k * splines @ allowed
        by_latitude = cosine ** (k + 1) * gradients @ allowed - k * mu / cosine * values
        by_azimuth = harmonic.m / cosine * values
        stiffness = by_latitude.T @ (weights * by_latitude) + by_azimuth.T @ (weights * by_azimuth)
        eigenvalues, vectors = eigh(stiffness, values.T @ (weights * values))
        if harmonic == Harmonic(0):
            eigenvalues[0], vectors[:, 0] = 0, 1  # exactly, or the monopole's rounding would be a force in a core
        projection = interpolation.T @ (weights * values @ vectors)
        return Eigenfunctions(np.sqrt(eigenvalues + 0.25) - 0.5, allowed @ vectors, projection)

    @cached_property
    def _quadrature(self) -> tuple[np.ndarray, ...]:
        """At Gauss's points: μ, √(1 − μ²), weights, B-splines, their derivatives, and interpolation from samples."""
        nodes, weights = roots_legendre(8)
        half = np.diff(self._edges)[:, None] / 2
        latitude = (self._edges[:-1, None] + half * (nodes + 1)).ravel()
        mu, cosine = np.sin(latitude), np.cos(latitude)[:, None]
        interpolation = make_interp_spline(self.sampled, np.eye(len(self.sampled)), DEGREE)(latitude)
        weights = (half * weights).reshape(-1, 1) * cosine
        return mu[:, None], cosine, weights, self.splines(mu), self.splines(mu, 1), interpolation


@cache
def latitudes_for(octave: int, resolution: float) -> Latitudes:
    """For a layer of 2^`octave` radians. Models of like thickness share their eigenfunctions."""
    return Latitudes(2.0**octave, resolution)
