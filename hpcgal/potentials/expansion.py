"""The potential of any density: Fourier terms in azimuth, each a quintic spline in ln r and μ = |z|/r."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline, NdBSpline, make_interp_spline

from hpcgal.potentials.base import Cartesian, Potential, Symmetry, Triple
from hpcgal.potentials.latitudes import DEGREE, Harmonic, Latitudes
from hpcgal.potentials.radial import MARGIN, solve_modes
from hpcgal.potentials.shape import NEGLIGIBLE_HARMONIC
from hpcgal.runtime.elementwise import over
from hpcgal.units import G

Density = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
# The orders of the spline's derivative in ln r and μ; then, for each term, a factor in latitude and one in azimuth.
Product = tuple[tuple[int, int], np.ndarray, np.ndarray]

RADIAL_STEP = 0.06  # in ln r, at a resolution of 1
EMPTY_REACH = 300.0  # the grid runs this far past a body's edge, where its quadrupole no longer matters
BLOCK = 8192  # scattered points at a time, so that their terms stay in the cache
ROUNDING = 2.0**-40  # within which the coordinates of a grid's points count as equal


def harmonics_of(symmetry: Symmetry, order: int) -> list[Harmonic]:
    """Those up to m = `order` that the symmetry allows, the monopole's first."""
    orders = [0] if symmetry == "axisymmetric" else range(0, order + 1, 1 if symmetry == "none" else 2)
    sines = (False, True) if symmetry in ("bisymmetric", "none") else (False,)
    odds = (False, True) if symmetry == "none" else (False,)
    return [Harmonic(m, sine, odd) for m, sine, odd in product(orders, sines, odds) if m or not sine]


class Source(NamedTuple):
    """4πG r² ρ, of shape (radii, harmonics, eigenfunctions), with `MARGIN` radii past each end of the grid."""

    values: np.ndarray
    log_r: np.ndarray
    latitudes: Latitudes
    harmonics: Sequence[Harmonic]
    rise: float = 2.0  # the power of r that it follows inside the grid
    fall: float = 2.0  # and of 1/r outside


class Expansion(Cartesian):
    """What `from_density` and `from_snapshot` return.

    Attributes
    ----------
    mass : float
        In M☉, out to the end of the grid: the total, if that is finite.
    """

    def __init__(self, source: Source, symmetry: Symmetry, density: Density | None = None) -> None:
        """Without `density`, the density is that of the source."""
        values, log_r = source.values, source.log_r[MARGIN:-MARGIN]
        functions = [source.latitudes.eigenfunctions(harmonic) for harmonic in source.harmonics]
        degrees = np.concatenate([each.degrees for each in functions])
        modes = solve_modes(log_r, values.reshape(len(values), -1), degrees, source.rise, source.fall)
        to_splines = np.array([each.coefficients.T for each in functions])
        terms = modes.potentials.reshape(len(log_r), len(functions), -1).swapaxes(0, 1) @ to_splines

        # Harmonics above the last whose force matters at any radius are dropped.
        orders = np.array([harmonic.m for harmonic in source.harmonics])
        halfway = np.searchsorted(source.latitudes.knots, 0.7) - DEGREE  # nearer the axis, R/r makes them small
        forces = orders[:, None] * np.abs(terms[..., :halfway]).max(axis=2)
        scale = np.abs(modes.monopole_speed2) + forces.max(axis=0)
        matters = (forces > NEGLIGIBLE_HARMONIC * (scale + 1e-2 * scale.max())).any(axis=1)
        least = {"axisymmetric": 0, "none": 1}.get(symmetry, 2)
        self.symmetry, self.azimuthal_order = symmetry, int(orders[matters].max(initial=least))
        self.mass = float(modes.monopole_speed2[-1] * np.exp(log_r[-1]) / G)

        kept = orders <= self.azimuthal_order
        self._harmonics = [harmonic for harmonic, keep in zip(source.harmonics, kept, strict=True) if keep]
        self._extrapolation, self.exact_density, self._rise = modes.extrapolation, density, source.rise
        self._log_r, self._knots, self._terms = log_r, source.latitudes.knots, terms[kept]
        self.size = terms.size
        self.radial_step, self.first_knot = float(log_r[1] - log_r[0]), float(self._knots[DEGREE + 1])
        self._sources = None if density else (values[MARGIN:-MARGIN].swapaxes(0, 1) @ to_splines)[kept]

    def __repr__(self) -> str:
        return f"<Expansion: {self.symmetry}, up to m = {self.azimuthal_order}>"

    def potential_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        r2 = x * x + y * y + z * z
        log_r, limit, _, factor = self._extrapolation.place(r2)
        (value,) = self._series(self._spline, log_r, over(z, np.sqrt(r2)), np.arctan2(y, x), False)
        return limit + factor * (value - limit)

    def gradient_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> Triple:
        r2 = x * x + y * y + z * z
        r, azimuth = np.sqrt(r2), np.arctan2(y, x)
        log_r, limit, power, factor = self._extrapolation.place(r2)
        sine, cosine, scale = over(z, r), over(np.hypot(x, y), r), over(factor, r)
        value, radial, northward, forward = self._series(self._spline, log_r, sine, azimuth, True)
        radial = np.where(power == 0, radial, power * (value - limit))
        outward, upward = radial * cosine - northward * sine, radial * sine + northward * cosine
        cos, sin = np.cos(azimuth), np.sin(azimuth)
        return scale * (outward * cos - forward * sin), scale * (outward * sin + forward * cos), scale * upward

    def density_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        if self.exact_density:
            return self.exact_density(x, y, z)
        r2 = x * x + y * y + z * z
        log_r, _, power, _ = self._extrapolation.place(r2)
        (source,) = self._series(self._source_spline, log_r, over(z, np.sqrt(r2)), np.arctan2(y, x), False)
        return np.where(power < 0, 0, source * np.exp(-2 * log_r) / (4 * np.pi * G))

    def fourier_terms(self, r: np.ndarray, sine: np.ndarray) -> dict[int, np.ndarray]:
        """Φ's factor of each cos mφ, and under −m of each sin mφ, on the grid of radii and values of z/r."""
        log_r, limit, _, factor = self._extrapolation.place(r * r)
        rows = BSpline(self._spline.t[0], self._spline.c, DEGREE)(log_r).transpose(2, 0, 1)
        angular = BSpline(self._knots, np.eye(rows.shape[2]), DEGREE)(np.abs(sine)).T
        envelopes = self._products(sine, np.zeros_like(sine), False)[0][0][1].T
        terms: dict[int, np.ndarray] = {}
        for harmonic, row, envelope in zip(self._harmonics, rows, envelopes, strict=True):
            order = -harmonic.m if harmonic.sine else harmonic.m
            terms[order] = terms.get(order, 0) + factor[:, None] * (row @ (angular * envelope))
        terms[0] += (limit * (1 - factor))[:, None]
        return terms

    @cached_property
    def _spline(self) -> NdBSpline:
        return self._interpolated(self._terms)

    @cached_property
    def _source_spline(self) -> NdBSpline:
        assert self._sources is not None
        return self._interpolated(self._sources)

    def _interpolated(self, terms: np.ndarray) -> NdBSpline:
        radial = make_interp_spline(self._log_r, terms.transpose(1, 2, 0), DEGREE, check_finite=False)
        return NdBSpline((radial.t, self._knots), radial.c, DEGREE)

    @cached_property
    def _azimuthal_mean(self) -> Potential:
        from hpcgal.potentials.azimuthal_mean import AzimuthalMean

        mean = copy.copy(self)
        for name in ("_spline", "_source_spline"):
            vars(mean).pop(name, None)
        mean.symmetry, mean.azimuthal_order, mean.pattern_speed, mean.bar_angle = "axisymmetric", 0, 0.0, None
        mean._harmonics, mean._terms = self._harmonics[:1], self._terms[:1]
        if self._sources is None:
            mean.exact_density = AzimuthalMean(self).density_xyz
        else:
            mean._sources = self._sources[:1]
        return mean

    def _series(
        self, spline: NdBSpline, log_r: np.ndarray, sine: np.ndarray, azimuth: np.ndarray, gradient: bool
    ) -> np.ndarray:
        """The sum, and with `gradient` its derivatives by ln r, latitude, and azimuth over cos(latitude)."""
        shape = np.shape(log_r)
        coordinates = np.ravel(log_r), np.clip(np.ravel(sine), -1, 1), np.ravel(azimuth)
        count = len(coordinates[0])
        sums = np.empty((4 if gradient else 1, count))
        if grid := _as_grid(coordinates):
            (radii, sines, azimuths), places = grid
            angular = BSpline(self._knots, np.eye(spline.c.shape[1]), DEGREE)
            for row, products in enumerate(self._products(sines, azimuths, gradient)):
                sums[row] = 0
                for (by_r, by_mu), meridional, waves in products:
                    along_rays = np.tensordot(angular(np.abs(sines), by_mu), spline.c, (1, 1))
                    coefficients = (along_rays * meridional[:, None]) @ waves.T
                    sums[row] += BSpline(spline.t[0], coefficients.swapaxes(0, 1), DEGREE)(radii, by_r)[places]
            return sums.reshape(len(sums), *shape)
        for start in range(0, count, BLOCK):
            radii, sines, azimuths = (each[start : start + BLOCK] for each in coordinates)
            points, rows = np.column_stack([radii, np.abs(sines)]), self._products(sines, azimuths, gradient)
            values = {nu: spline(points, nu=nu) for nu in {nu for products in rows for nu, _, _ in products}}
            for row, products in enumerate(rows):
                sums[row, start : start + BLOCK] = sum(
                    np.einsum("nt,nt,nt->n", values[nu], meridional, waves) for nu, meridional, waves in products
                )
        return sums.reshape(len(sums), *shape)

    def _products(self, sine: np.ndarray, azimuth: np.ndarray, gradient: bool) -> list[list[Product]]:
        """What makes up each of the sums."""
        m, is_sine, odd, k = np.array([(*harmonic, harmonic.axis_power) for harmonic in self._harmonics]).T
        sine, phase = sine[:, None], azimuth[:, None] * m - np.pi / 2 * is_sine
        cosine, side = np.sqrt(1 - sine * sine), np.where(sine < 0, -1.0, 1.0)
        parity, waves = np.where(odd, side, 1.0), np.cos(phase)
        lowered = parity * np.where(k == 2, cosine, k)  # cos^(k − 1), which only terms with k > 0 need
        envelope = np.where(k == 0, parity, lowered * cosine)
        if not gradient:
            return [[((0, 0), envelope, waves)]]
        return [
            [((0, 0), envelope, waves)],
            [((1, 0), envelope, waves)],
            [((0, 1), side * cosine * envelope, waves), ((0, 0), -k * sine * lowered, waves)],
            [((0, 0), lowered, -m * np.sin(phase))],
        ]


def _as_grid(coordinates: Triple) -> tuple[list[np.ndarray], tuple[np.ndarray, ...]] | None:
    """The distinct values of each coordinate and each point's place among them, if the points form a grid.

    Tables ask for such grids, on which the sums separate and are many times quicker.
    """
    count, axes, places = len(coordinates[0]), list[np.ndarray](), []
    if count < 500:
        return None
    for values in coordinates:
        distinct, place = np.unique(np.rint(values / ROUNDING), return_inverse=True)
        distinct[place] = values
        axes.append(distinct)
        places.append(place)
        if np.prod([len(axis) for axis in axes]) > 4 * count:
            return None
    return axes, tuple(places)
