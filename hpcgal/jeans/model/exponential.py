"""Exponential tracers, fitted to binned densities and dispersions: Zhang et al. (2013), eqs. 23 to 28."""

from collections.abc import Callable

import numpy as np

from hpcgal.inference.priors import Uniform
from hpcgal.inference.space import Parameter
from hpcgal.jeans.data.profiles import VerticalProfile
from hpcgal.jeans.model.force_laws import NOT_NEGATIVE, ForceLaw, ParameterValues
from hpcgal.jeans.model.tilt import TILT_GRADIENT, TiltTerm, tilt_basis
from hpcgal.jeans.model.tracers import ChiSquare

MIN_BINS = 3
SCALE_HEIGHT_PRIOR = Uniform(0.005, 10.0)  # kpc
# ∫ f(t) exp(−t) dt, by Gauss and Legendre in u = exp(−t/3), whose nodes crowd where the force changes fastest.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
QUADRATURE_NODES, QUADRATURE_WEIGHTS = -3 * np.log((1 + _NODES) / 2), 1.5 * _WEIGHTS * ((1 + _NODES) / 2) ** 2


def variance(force: Callable[[np.ndarray], np.ndarray], z: np.ndarray, scale_height: np.ndarray) -> np.ndarray:
    """σ_z² = ∫ ν |K_z| dz′ / ν(z), from z upwards: eq. 9, of which eq. 24 is a case. `force` gets a new first axis."""
    heights = z + np.multiply.outer(QUADRATURE_NODES, scale_height)
    return scale_height * np.einsum("n,n...->...", QUADRATURE_WEIGHTS, force(heights))


def usable_bins(profile: VerticalProfile) -> np.ndarray:
    """Those with a dispersion, in the populations that have enough of them."""
    usable = profile.dispersion_error > 0
    return usable & (usable.sum(axis=1, keepdims=True) >= MIN_BINS)


def _smooth_errors(bins: VerticalProfile) -> tuple[np.ndarray, np.ndarray]:
    """Of one population's ν and σ², from their trends with height.

    A bin that is low by chance has a smaller error of its own, and to weigh it by that would lower the whole fit.
    """

    def trend(values: np.ndarray) -> np.ndarray:
        line = np.exp(np.polyval(np.polyfit(bins.height, np.log(values), 1, w=np.sqrt(bins.stars)), bins.height))
        return line * np.average(values / line, weights=bins.stars)

    one_star = bins.measured * (2 * bins.dispersion * bins.dispersion_error) ** 2
    return np.sqrt(trend(bins.density) * bins.density / bins.stars), np.sqrt(trend(one_star) / bins.measured)


class ExponentialTracers:
    converged = True

    def __init__(self, profile: VerticalProfile, names: list[str], heights: np.ndarray, tilt: TiltTerm) -> None:
        usable = usable_bins(profile)
        self._bins = VerticalProfile(**{name: part[usable] for name, part in vars(profile).items()})
        self._fitted, self._population = np.unique(np.nonzero(usable)[0], return_inverse=True)
        self._members = np.eye(len(self._fitted))[self._population]
        self._count, self._heights, self._tilt = len(names), heights, tilt
        self._lowest = np.array([self._bins.height[members > 0].min() for members in self._members.T])
        self.parameters, self._errors = [], np.zeros((2, len(self._population)))
        for number, members in zip(self._fitted, self._members.T > 0, strict=True):
            own = VerticalProfile(**{name: part[members] for name, part in vars(self._bins).items()})
            self._errors[:, members] = _smooth_errors(own)
            gradient = np.polyfit(own.height, np.log(own.density), 1)[0]
            self.parameters.append(
                Parameter(f"h_{names[number]}", 1 / max(-gradient, 0.3), SCALE_HEIGHT_PRIOR, "kpc", NOT_NEGATIVE)
            )
        self._names = [parameter.name for parameter in self.parameters]
        self.parameters += tilt.parameters

    def residuals(self, law: ForceLaw, values: ParameterValues) -> np.ndarray:
        """The terms of eq. 25, with σ_z² in place of σ_z."""
        bins, (shape, nu_0) = self._bins, self._densities(values)
        density = (shape * nu_0[:, self._population] - bins.density) / self._errors[0]
        variances = self._variances(law, values, bins.star_height, self._population)
        return np.hstack([density, (variances - bins.dispersion**2) / self._errors[1]])

    def goodness(self, law: ForceLaw, values: ParameterValues) -> ChiSquare:
        density, dispersion = np.sum(self.residuals(law, values).reshape(2, -1) ** 2, axis=1)
        return ChiSquare(density, dispersion, 2 * len(self._population) - 2 * len(self._fitted))

    def curves(self, law: ForceLaw, values: ParameterValues, random: np.random.Generator) -> np.ndarray:
        nu_0, z = self._densities(values)[1], self._heights
        found = np.full((2, len(nu_0), self._count, len(z)), np.nan)
        for place, (number, name) in enumerate(zip(self._fitted, self._names, strict=True)):
            found[0, :, number] = nu_0[:, place, None] * np.exp((self._lowest[place] - z) / values[name])
            found[1, :, number] = np.sqrt(np.maximum(self._variances(law, values, z, np.full(len(z), place)), 0))
        return found

    def _scale_heights(self, values: ParameterValues, population: np.ndarray) -> np.ndarray:
        return np.hstack([values[name] for name in self._names])[:, population]

    def _densities(self, values: ParameterValues) -> tuple[np.ndarray, np.ndarray]:
        """The exponential's mean over each bin; and each population's best ν₀, by eq. 26 (eq. 27 is in error)."""
        bins, h = self._bins, self._scale_heights(values, self._population)
        shape = np.exp((self._lowest[self._population] - bins.height) / h) * (1 + bins.height_variance / (2 * h * h))
        weighted = shape / self._errors[0] ** 2
        return shape, (weighted * bins.density) @ self._members / ((weighted * shape) @ self._members)

    def _variances(self, law: ForceLaw, values: ParameterValues, z: np.ndarray, population: np.ndarray) -> np.ndarray:
        def force(heights: np.ndarray) -> np.ndarray:
            if not self._tilt.parameters:
                return law.force(heights, values)
            cross = np.einsum("...bk,bk->...b", tilt_basis(heights), self._tilt.coefficients[self._fitted[population]])
            return law.force(heights, values) - values[TILT_GRADIENT] * cross

        return variance(force, z, self._scale_heights(values, population))
