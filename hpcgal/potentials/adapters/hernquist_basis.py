"""An axisymmetric model in the biorthogonal basis of Hernquist & Ostriker (1992), which galpy has in C."""

import numpy as np
from scipy.special import eval_gegenbauer, eval_legendre, roots_legendre

from hpcgal.potentials.base import Potential
from hpcgal.units import G

RADIAL_TERMS, DEGREES = 40, 31


class HernquistSeries:
    """Φ = −(G/a) Σ `masses`[n, l] sˡ (1 + s)^−(2l+1) Cₙ^(2l+3/2)(ξ) Pₗ(cos θ), with s = r/a and ξ = (s − 1)/(s + 1)."""

    def __init__(self, model: Potential, size: float) -> None:
        (xi, radial_weights), (mu, angular_weights) = roots_legendre(400), roots_legendre(4 * DEGREES)
        s, l, n = (1 + xi) / (1 - xi), np.arange(DEGREES)[:, None], np.arange(RADIAL_TERMS)
        self.size, self._n, self._l = size, n[:, None, None], l
        sampled = model.density_at(size * np.outer(s, np.sqrt(1 - mu**2)), size * np.outer(s, mu))
        multipoles = (l + 0.5) * (eval_legendre(l, mu) * angular_weights) @ sampled.T
        potentials, eigenvalues = self._radial(s), self._n * (self._n + 4 * l + 3) / 2 + (l + 1) * (2 * l + 1)
        densities = eigenvalues / (2 * np.pi * s * (1 + s) ** 2) * potentials
        weighted = potentials * radial_weights * (s * (1 + s)) ** 2
        self.masses = size**3 * (weighted * multipoles).sum(axis=2) / (weighted * densities).sum(axis=2)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        r = np.linalg.norm(points, axis=1)
        terms = self._radial(r / self.size), eval_legendre(self._l, points[:, 2] / r)
        return -G / self.size * np.einsum("nl,nlp,lp->p", self.masses, *terms)

    def _radial(self, s: np.ndarray) -> np.ndarray:
        return (s / (1 + s) ** 2) ** self._l / (1 + s) * eval_gegenbauer(self._n, 2 * self._l + 1.5, (s - 1) / (s + 1))
