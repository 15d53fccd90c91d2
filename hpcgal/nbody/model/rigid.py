"""Any axisymmetric potential of the library as the rigid matter, tabulated on the particles' mesh."""

import numpy as np

from hpcgal.errors import InputError
from hpcgal.potentials import Potential
from hpcgal.potentials.mesh import Axis, Mesh, transform
from hpcgal.potentials.table import PLUMMER_RADIUS, Field, Halo, evaluate, make_field
from hpcgal.runtime.devices import Device
from hpcgal.runtime.single import ZERO
from hpcgal.units import G

MAX_FORCE_ERROR = 0.02  # rms over a sphere, as a share of the whole force
MIN_CELLS = 4  # from the centre. Nearer in, a cusp is smoothed by the mesh, as the stars are
DIRECTIONS, RADII = 64, 48


class RigidTable:
    """The potential as a logarithmic `halo`, which kernels take in closed form, and a table of what that leaves.

    `coefficients` are in units of G × the stars' `mass`, so that they add to the stars' own.
    """

    def __init__(self, device: Device, mesh: Mesh, potential: Potential, mass: float) -> None:
        self._device, self._mesh, self._potential, self._mass = device, mesh, potential, mass
        middles, fits = zip(*map(_interpolation, mesh.axes), strict=True)
        z, x, y = np.meshgrid(*middles, indexing="ij")
        values = potential.potential(np.stack([x, y, z], axis=-1).reshape(-1, 3)).reshape(x.shape)
        if not np.isfinite(values).all():
            raise InputError(f"potential: must be finite out to {max(x.max(), z.max()):.0f} kpc, as far as the mesh")
        self.halo = halo = _nearest_halo(potential)
        values = values - halo.v_c**2 / 2 * np.log1p((x**2 + y**2 + z**2) / halo.r_c**2)
        self.coefficients = device.put(transform(values / (G * mass), list(fits)))
        self.field: Field = make_field(device, mesh, self.coefficients, mass, halo)._replace(stellar_gm=ZERO)

    def force_errors(self, radii: np.ndarray) -> np.ndarray:
        """Against the library's forces. The stars count towards the whole force as a Plummer sphere."""
        steps = np.arange(DIRECTIONS) + 0.5
        height, azimuth = 2 * steps / DIRECTIONS - 1, np.pi * (3 - np.sqrt(5)) * steps
        directions = np.stack([np.cos(azimuth), np.sin(azimuth), height]) * np.sqrt(1 - np.outer([1, 1, 0], height**2))
        points = (radii[:, None] * directions[:, None]).reshape(3, -1)
        exact = self._potential.acceleration(points.T).T
        error = self._device.get(evaluate(self._device, self.field, points))[2:] - exact
        whole = exact - G * self._mass * points / ((points**2).sum(axis=0) + PLUMMER_RADIUS**2) ** 1.5
        return np.sqrt(((error**2).sum(axis=0) / (whole**2).sum(axis=0)).reshape(len(radii), -1).mean(axis=1))

    def require_accuracy(self, reach: float) -> None:
        """Out to `reach` kpc from the centre."""
        radii = np.geomspace(MIN_CELLS * max(axis.central_cell for axis in self._mesh.axes), reach, RADII)
        errors = self.force_errors(radii)
        if not (good := errors <= MAX_FORCE_ERROR).all():
            first = np.argmin(good)
            raise InputError(
                f"potential: on the mesh its force is wrong by {errors[first]:.1%} at {radii[first]:.3g} kpc, and the "
                f"particles reach {reach:.3g} kpc; raise mesh.plane_cells and mesh.height_cells, or smooth its "
                "thinnest part"
            )


def _nearest_halo(potential: Potential) -> Halo:
    """By least squares in the circular speed's square, from 8 to 80 kpc, where the mesh's cells grow coarse."""
    radii, cores = np.geomspace(8, 80, 16), np.geomspace(0.5, 200, 200)
    shapes, speed2 = radii**2 / (radii**2 + cores[:, None] ** 2), np.nan_to_num(potential.circular_speed(radii)) ** 2
    amplitudes = shapes @ speed2 / (shapes**2).sum(axis=1)
    best = np.argmin(((amplitudes[:, None] * shapes - speed2) ** 2).sum(axis=1))
    return Halo(float(np.sqrt(amplitudes[best])), float(cores[best]))


def _interpolation(axis: Axis) -> tuple[np.ndarray, np.ndarray]:
    """The middles of the finite cells at x > 0, and the matrix from an even function's values there to coefficients.

    The outermost three splines share one coefficient, since a halo's potential need not vanish far away.
    """
    half = axis.splines // 2
    place = np.arange(axis.cells // 2, axis.cells - 1) + 0.5
    owner = np.minimum(np.abs(np.arange(axis.splines) - half + 0.5).astype(int), len(place) - 1)
    sharing = np.eye(len(place))[owner]
    return axis.position(place)[0], sharing @ np.linalg.inv(axis.basis(place)[0] @ sharing)
