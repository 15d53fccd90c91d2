"""Poisson's equation on the mesh, by Galerkin's method.

The mesh is a product of three axes, so the Laplacian is diagonal in the product of their modes, and a
solution costs six matrix products. The mesh reaches to infinity, so the galaxy is isolated with no padding.
"""

import numpy as np

from hpcgal.potentials.mesh import Axis, Mesh, transform
from hpcgal.potentials.table import PLUMMER_RADIUS
from hpcgal.runtime.devices import Array, Device


class PoissonSolver:
    """Turns deposited shares of the mass into the `remainder` that `make_field` takes."""

    def __init__(self, device: Device, mesh: Mesh, softening: float) -> None:
        from scipy.special import k1

        (z_k2, z_modes), (k2, modes) = _modes(mesh.height), _modes(mesh.plane)
        self._from_modes = [device.put(matrix) for matrix in (z_modes, modes, modes)]
        self._to_modes = [device.put(matrix.T) for matrix in (z_modes, modes, modes)]
        k2 = z_k2[:, None, None] + k2[:, None] + k2
        k_softening = np.sqrt(k2) * softening
        # kε K₁(kε) is the Fourier transform of a Plummer sphere of radius ε.
        self._green = device.put(-4 * np.pi / k2 * k_softening * k1(k_softening))
        plummer = transform(mesh.deposit_smooth(_plummer_density), [z_modes.T, modes.T, modes.T])
        self._plummer = device.put(-4 * np.pi / k2 * plummer)

    def __call__(self, deposit: Array) -> Array:
        amplitudes = transform(deposit, self._to_modes)
        amplitudes *= self._green
        amplitudes -= self._plummer
        return transform(amplitudes, self._from_modes)


def _modes(axis: Axis) -> tuple[np.ndarray, np.ndarray]:
    """Squared wavenumbers, and the orthonormal modes as columns of spline coefficients."""
    place, weight = axis.quadrature(6)
    stretch = axis.position(place)[1]
    # Leaving out two splines at each end makes every mode vanish at infinity.
    value, slope = (part[:, 2:-2] for part in axis.basis(place))
    overlap, stiffness = (value.T * weight * stretch) @ value, (slope.T * weight / stretch) @ slope
    whiten = np.linalg.inv(np.linalg.cholesky(overlap))
    k2, modes = np.linalg.eigh(whiten @ stiffness @ whiten.T)
    return k2, np.pad(whiten.T @ modes, ((2, 2), (0, 0)))


def _plummer_density(radius: np.ndarray, z: np.ndarray) -> np.ndarray:
    return 3 * PLUMMER_RADIUS**2 / (4 * np.pi) * (PLUMMER_RADIUS**2 + radius**2 + z**2) ** -2.5
