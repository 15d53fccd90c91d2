"""The user's own potential, given as a function."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.potentials.base import Cartesian, Triple
from hpcgal.potentials.shape import Field, spherical_to_cartesian, symmetry_of
from hpcgal.quantities import plain
from hpcgal.units import G

Function = Callable[[np.ndarray], Any]

GRADIENT_STEP, DENSITY_STEP = 1e-5, 2e-4  # of the radius
SMALLEST_RADIUS = 1e-3  # kpc: nearer the centre, steps stop shrinking, or rounding would swamp the differences
SMALLEST_AT_A_POINT_MASS = 1e-9
ASYMMETRY = 1e-4  # of the change in Φ over a factor of 2 in radius
ROUNDING = 1e-6  # of Φ, which may have been computed in float32
PROBES, REMOTE_PROBES = (
    spherical_to_cartesian(np.array(radii)[:, None], np.array([0.03, 0.28, 0.7]), np.array([0.3, 2.2, 4.3]))
    for radii in ([0.3, 1, 2, 4, 8, 16, 40], [1e-4, 5e-4, 2.5e-3, 0.012, 0.06, 120, 400])
)


class Wrapped(Cartesian):
    """A potential from a function of position. Its symmetry is found by sampling it, from 0.1 pc to 400 kpc.

    Parameters
    ----------
    potential : function
        Takes positions in kpc, of shape (n, 3), and returns Φ in (km/s)² or as a quantity.
    acceleration, density : function, optional
        Likewise, in (km/s)²/kpc and M☉/kpc³. Without them, these come from differences of the potential.

    Examples
    --------
    >>> halo = Wrapped(lambda x: 0.5 * 220**2 * np.log(1 + x**2 @ [1, 1.1, 1.2]))
    >>> halo.symmetry
    'triaxial'
    """

    def __init__(
        self, potential: Function, acceleration: Function | None = None, density: Function | None = None
    ) -> None:
        if not callable(potential):
            raise InputError("potential: must be a function of positions, shape (n, 3)")
        self._potential, self._acceleration, self._density = potential, acceleration, density
        self.symmetry = symmetry_of(self._at, *probed(self._at))

    def potential_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self._at(points_of(x, y, z))

    def gradient_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> Triple:
        points = points_of(x, y, z)
        if self._acceleration:
            gradient = -np.moveaxis(call(self._acceleration, points, "km2/(s2 kpc)", "acceleration", (3,)), -1, 0)
        else:
            step, ahead, behind = self._neighbours(points, GRADIENT_STEP)
            gradient = (ahead - behind) / (2 * step)
        return gradient[0], gradient[1], gradient[2]

    def density_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        points = points_of(x, y, z)
        if self._density:
            return call(self._density, points, "Msun/kpc3", "density")
        step, ahead, behind = self._neighbours(points, DENSITY_STEP)
        return (ahead + behind - 2 * self._at(points)).sum(axis=0) / (4 * np.pi * G * step**2)

    def _at(self, points: np.ndarray) -> np.ndarray:
        return call(self._potential, points, "km2/s2", "potential")

    @cached_property
    def _smallest_radius(self) -> float:
        with suppress(ValueError), np.errstate(all="ignore"):
            near, further = self._at(np.outer([1e-6, 2e-6], [0.48, 0.64, 0.6]))
            if abs(further - near) > 1e-3 * abs(near):
                return SMALLEST_AT_A_POINT_MASS
        return SMALLEST_RADIUS

    def _neighbours(self, points: np.ndarray, share: float) -> tuple[np.ndarray, ...]:
        step = share * (np.linalg.norm(points, axis=-1) + self._smallest_radius)
        offsets = np.stack([np.multiply.outer(step, direction) for direction in np.eye(3)])
        return step, *self._at(points + np.stack([offsets, -offsets]))


def probed(potential: Field) -> Triple:
    """Points at which to compare Φ, its values there, and the differences that count as none."""
    points, values, further = PROBES, potential(PROBES), potential(2 * PROBES)
    if not np.isfinite([values, further]).all():
        raise InputError("potential: gave a value that is not finite, between 0.3 and 80 kpc")
    tolerance = ASYMMETRY * np.abs(further - values).max(axis=1, keepdims=True)
    # A nucleus, a cluster or a halo may have a shape of its own. A function need have no values there.
    with suppress(ValueError), np.errstate(all="ignore"):
        remote, further = potential(REMOTE_PROBES), potential(2 * REMOTE_PROBES)
        slack = (ASYMMETRY * np.abs(further - remote) + ROUNDING * np.abs(remote)).max(axis=1, keepdims=True)
        known = np.isfinite(slack[:, 0])
        points, values = np.concatenate([points, REMOTE_PROBES[known]]), np.vstack([values, remote[known]])
        tolerance = np.vstack([tolerance, slack[known]])
    return points, values, tolerance


def points_of(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    return np.stack(np.broadcast_arrays(x, y, z), axis=-1)


def call(function: Function, points: np.ndarray, unit: str, name: str, each: tuple[int, ...] = ()) -> np.ndarray:
    """A user's function of rows, at points of any shape. `each` is the shape of one value."""
    rows = points.reshape(-1, 3)
    values = plain(function(rows), unit, name) if len(rows) else np.empty((0, *each))
    if values.shape != (len(rows), *each):
        raise InputError(f"{name}: gave shape {values.shape} for {len(rows)} positions, not {(len(rows), *each)}")
    return values.reshape(points.shape[:-1] + each)
