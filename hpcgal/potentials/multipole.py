"""Poisson's equation for an axisymmetric density, by Legendre polynomials on a grid in ln r."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.interpolate import BSpline, NdBSpline, make_interp_spline
from scipy.special import roots_legendre

from hpcgal.potentials.base import Pair, over
from hpcgal.units import G

RADII = 640  # a fixed count, so that the answer changes smoothly with the density's parameters
DEGREE = 5  # of the spline in ln r and cos²θ
STENCIL = np.arange(-2, 4)  # the nodes whose polynomial stands for the density between nodes 0 and 1


class Multipole:
    """The potential of `density(R, z)`, up to order `lmax`.

    Inside `inner` and outside `outer` the density must be a power law, shallower and steeper than r⁻².
    """

    def __init__(self, density: Callable[..., np.ndarray], inner: float, outer: float, lmax: int) -> None:
        log_r, step = np.linspace(np.log(inner), np.log(outer), RADII, retstep=True)
        r = np.exp(log_r[0] + step * np.arange(STENCIL[0], RADII - 1 + STENCIL[-1]))[:, None]
        cosine, projection, legendre = _angular(lmax)
        sampled = 4 * np.pi * G * r**2 * density(r * np.sqrt(1 - cosine**2), r * cosine)
        source, l = sampled @ projection, np.arange(0, lmax + 1, 2)

        size = np.abs(sampled).sum(axis=1)
        rise, fall = _slope(size[0], size[1], step, 2), _slope(size[-1], size[-2], step, 2)
        within = _accumulate(source, l + 1, rise, step)
        beyond = _accumulate(source[::-1], l, fall, step)[::-1]
        terms = -(within + beyond) / (2 * l + 1)

        self._ends = log_r[0], log_r[-1]
        radial = make_interp_spline(log_r, terms, DEGREE)
        self._spline = NdBSpline((radial.t, legendre.t), radial.c @ legendre.c.T, DEGREE)
        # Past either end, Φ tends to its limit as a power of r that keeps the force continuous.
        self._centre = terms[0, 0] - within[0, 0] / rise
        self._powers = rise, over(within[-1, 0], terms[-1, 0])

    def potential(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        _, log_r, cosine2, limit, _, factor = self._place(R, z)
        return limit + factor * (self._at(log_r, cosine2) - limit)

    def gradient(self, R: np.ndarray, z: np.ndarray) -> Pair:
        r2, log_r, cosine2, limit, power, factor = self._place(R, z)
        radial = self._at(log_r, cosine2, by_r=1)
        if power.any():
            radial = np.where(power == 0, radial, power * (self._at(log_r, cosine2) - limit))
        angular, scale = 2 * self._at(log_r, cosine2, by_angle=1), over(factor, r2)
        return scale * R * (radial - angular * cosine2), scale * z * (radial + angular * (1 - cosine2))

    def _at(self, log_r: np.ndarray, cosine2: np.ndarray, by_r: int = 0, by_angle: int = 0) -> np.ndarray:
        """The spline, or a derivative. Tables ask for the same angles at each radius, which is ten times quicker."""
        if log_r.size > DEGREE**3:
            radii, angles = log_r.reshape(len(log_r), -1), cosine2.reshape(len(log_r), -1)
            if np.abs(radii - radii[:, :1]).max() < 1e-14 and (np.abs(angles - angles[0]) <= 1e-14 * angles).all():
                (radial, angular), values = self._spline.t, self._spline.c
                along_rays = BSpline(angular, values, DEGREE, axis=1)(angles[0], by_angle)
                return BSpline(radial, along_rays, DEGREE)(radii[:, 0], by_r).reshape(log_r.shape)
        return self._spline(np.stack([log_r, cosine2], axis=-1), nu=(by_r, by_angle))

    def _place(self, R: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, ...]:
        r2 = R * R + z * z
        with np.errstate(divide="ignore"):
            log_r = np.log(r2) / 2
        clipped = np.clip(log_r, *self._ends)
        power = np.select([log_r < clipped, log_r > clipped], self._powers)
        limit = np.where(log_r < clipped, self._centre, 0)
        return r2, clipped, over(z * z, r2), limit, power, np.exp(power * (log_r - clipped))


@cache
def _angular(lmax: int) -> tuple[np.ndarray, np.ndarray, BSpline]:
    """Where to sample cos θ and the matrix from there to even orders, and their polynomials as splines in cos²θ."""
    nodes, weights = roots_legendre(lmax + 8)
    cosine = (nodes + 1) / 2
    projection = (legvander(cosine, lmax) * (np.arange(lmax + 1) + 0.5) * weights[:, None])[:, ::2]
    tabulated = np.sin(np.linspace(0, np.pi / 2, lmax + 8))
    return cosine, projection, make_interp_spline(tabulated**2, legvander(tabulated, lmax)[:, ::2], DEGREE)


def _slope(end: float, next_to_end: float, step: float, otherwise: float) -> float:
    """How fast the source dies away past an end of the grid."""
    return float(np.log(next_to_end / end) / step) if 0 < end < next_to_end else otherwise


def _accumulate(source: np.ndarray, decay: np.ndarray, slope: float, step: float) -> np.ndarray:
    """∫ source(x′) exp(−decay (x − x′)) dx′ up to each node x. The exponential is exact, however steep."""
    nodes, weights = roots_legendre(16)
    t = (nodes + 1) / 2
    basis = np.vander(t, len(STENCIL)) @ np.linalg.inv(np.vander(STENCIL))
    kernel = basis.T @ (step / 2 * weights[:, None] * np.exp(-step * np.outer(1 - t, decay)))
    sums = np.empty((RADII, len(decay)))
    sums[0] = source[-STENCIL[0]] / (decay + slope)
    sums[1:] = sum(weight * source[offset : offset + RADII - 1] for offset, weight in enumerate(kernel))
    kept = np.exp(-step * decay)
    for node in range(1, RADII):
        sums[node] += kept * sums[node - 1]
    return sums
