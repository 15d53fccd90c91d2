"""Poisson's equation for an axisymmetric density, by Legendre polynomials on a grid in ln r."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.interpolate import BSpline, NdBSpline, make_interp_spline
from scipy.special import roots_legendre

from hpcgal.potentials.base import Pair, Potential
from hpcgal.potentials.radial import MARGIN, decay_rate, solve_modes
from hpcgal.runtime.elementwise import over
from hpcgal.units import G

RADII = 640  # a fixed count, so that the answer changes smoothly with the density's parameters
DEGREE = 5  # of the spline in ln r and cos²θ


class Multipole(Potential):
    """The potential of `density(R, z)`, up to order `lmax`.

    Inside `inner` and outside `outer` the density must be a power law, shallower and steeper than r⁻².
    """

    def __init__(self, density: Callable[..., np.ndarray], inner: float, outer: float, lmax: int) -> None:
        log_r, step = np.linspace(np.log(inner), np.log(outer), RADII, retstep=True)
        r = np.exp(log_r[0] + step * np.arange(-MARGIN, RADII + MARGIN))[:, None]
        cosine, projection, legendre = _angular(lmax)
        sampled = 4 * np.pi * G * r**2 * density(r * np.sqrt(1 - cosine**2), r * cosine)
        size = np.abs(sampled).sum(axis=1)
        rise, fall = decay_rate(size[0], size[1], step), decay_rate(size[-1], size[-2], step)
        modes = solve_modes(log_r, sampled @ projection, np.arange(0, lmax + 1, 2), rise, fall)
        radial = make_interp_spline(log_r, modes.potentials, DEGREE)
        self._spline = NdBSpline((radial.t, legendre.t), radial.c @ legendre.c.T, DEGREE)
        self._density, self._extrapolation = density, modes.extrapolation

    def potential_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        r2 = R * R + z * z
        log_r, limit, _, factor = self._extrapolation.place(r2)
        return limit + factor * (self._at(log_r, over(z * z, r2)) - limit)

    def gradient_at(self, R: np.ndarray, z: np.ndarray) -> Pair:
        r2 = R * R + z * z
        (log_r, limit, power, factor), cosine2 = self._extrapolation.place(r2), over(z * z, r2)
        radial = self._at(log_r, cosine2, by_r=1)
        if power.any():
            radial = np.where(power == 0, radial, power * (self._at(log_r, cosine2) - limit))
        angular, scale = 2 * self._at(log_r, cosine2, by_angle=1), over(factor, r2)
        return scale * R * (radial - angular * cosine2), scale * z * (radial + angular * (1 - cosine2))

    def density_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self._density(R, z)

    def _at(self, log_r: np.ndarray, cosine2: np.ndarray, by_r: int = 0, by_angle: int = 0) -> np.ndarray:
        """The spline, or a derivative. Tables ask for the same angles at each radius, which is ten times quicker."""
        if log_r.size > DEGREE**3:
            radii, angles = log_r.reshape(len(log_r), -1), cosine2.reshape(len(log_r), -1)
            if np.abs(radii - radii[:, :1]).max() < 1e-14 and (np.abs(angles - angles[0]) <= 1e-14 * angles).all():
                (radial, angular), values = self._spline.t, self._spline.c
                along_rays = BSpline(angular, values, DEGREE, axis=1)(angles[0], by_angle)
                return BSpline(radial, along_rays, DEGREE)(radii[:, 0], by_r).reshape(log_r.shape)
        return self._spline(np.stack([log_r, cosine2], axis=-1), nu=(by_r, by_angle))


@cache
def _angular(lmax: int) -> tuple[np.ndarray, np.ndarray, BSpline]:
    """Where to sample cos θ and the matrix from there to even orders, and their polynomials as splines in cos²θ."""
    nodes, weights = roots_legendre(lmax + 8)
    cosine = (nodes + 1) / 2
    projection = (legvander(cosine, lmax) * (np.arange(lmax + 1) + 0.5) * weights[:, None])[:, ::2]
    tabulated = np.sin(np.linspace(0, np.pi / 2, lmax + 8))
    return cosine, projection, make_interp_spline(tabulated**2, legvander(tabulated, lmax)[:, ::2], DEGREE)
