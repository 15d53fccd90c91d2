"""Poisson's equation on the mesh, by Galerkin's method.

The mesh is a product of three axes, so the Laplacian is diagonal in the product of their modes, and a
solution costs six matrix products. The modes are even or odd, so those products are made on octants, and only for the
parities that the galaxy's symmetry allows. The mesh reaches to infinity, so the galaxy is isolated with no padding.
"""

from functools import cache

import numpy as np

from hpcgal.potentials.mesh import Axis, Mesh, transform
from hpcgal.potentials.symmetry import TRIAXIAL, Parities, Symmetry, by_parts
from hpcgal.potentials.table import PLUMMER_RADIUS
from hpcgal.runtime.devices import Array, Device


class PoissonSolver:
    """Turns deposited shares of the mass into the `remainder` that `make_field` takes."""

    def __init__(self, device: Device, mesh: Mesh, softening: float) -> None:
        self._device, self._mesh, self._softening = device, mesh, softening
        self._parts: dict[Parities, _Part] = {}

    def __call__(self, deposit: Array, symmetry: Symmetry) -> Array:
        return by_parts(self._device, deposit, symmetry, self._solve)

    def _solve(self, octant: Array, parities: Parities) -> Array:
        if parities not in self._parts:
            self._parts[parities] = _Part(self._device, self._mesh, self._softening, parities)
        return self._parts[parities].solve(octant)


class _Part:
    def __init__(self, device: Device, mesh: Mesh, softening: float, parities: Parities) -> None:
        from scipy.special import k1

        (z_k2, x_k2, y_k2), modes = zip(*map(_modes, mesh.axes, parities), strict=True)
        self._from_modes = [device.put(matrix) for matrix in modes]
        self._to_modes = [device.put(matrix.T) for matrix in modes]
        k2 = z_k2[:, None, None] + x_k2[:, None] + y_k2
        k_softening = np.sqrt(k2) * softening
        # kε K₁(kε) is the Fourier transform of a Plummer sphere of radius ε.
        self._green = device.put(-4 * np.pi / k2 * k_softening * k1(k_softening))
        self._plummer = 0
        if parities in TRIAXIAL:
            octant = mesh.deposit_smooth(_plummer_density)[tuple(slice(size // 2, None) for size in mesh.shape)]
            self._plummer = device.put(-4 * np.pi / k2 * transform(8 * octant, [matrix.T for matrix in modes]))

    def solve(self, octant: Array) -> Array:
        return transform(transform(octant, self._to_modes) * self._green - self._plummer, self._from_modes)


@cache
def _modes(axis: Axis, parity: int) -> tuple[np.ndarray, np.ndarray]:
    """Squared wavenumbers, and the orthonormal modes as columns of the upper half's spline coefficients."""
    place, weight = axis.quadrature(6)
    stretch = axis.position(place)[1]
    # Leaving out two splines at each end makes every mode vanish at infinity.
    value, slope = ((part + parity * part[:, ::-1])[:, axis.splines // 2 : -2] for part in axis.basis(place))
    overlap, stiffness = (value.T * weight * stretch) @ value, (slope.T * weight / stretch) @ slope
    whiten = np.linalg.inv(np.linalg.cholesky(overlap))
    k2, modes = np.linalg.eigh(whiten @ stiffness @ whiten.T)
    return k2, np.pad(whiten.T @ modes, ((0, 2), (0, 0)))


def _plummer_density(radius: np.ndarray, z: np.ndarray) -> np.ndarray:
    return 3 * PLUMMER_RADIUS**2 / (4 * np.pi) * (PLUMMER_RADIUS**2 + radius**2 + z**2) ** -2.5
