"""The user's own potentials: any function, and those of galpy, gala and AGAMA."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.potentials.base import Pair, Potential
from hpcgal.quantities import plain
from hpcgal.units import G

Function = Callable[[np.ndarray], Any]

GRADIENT_STEP, DENSITY_STEP = 1e-5, 2e-4  # of the radius
SMALLEST_RADIUS = 1e-3  # kpc: nearer the centre, steps stop shrinking, or rounding would swamp the differences
ASYMMETRY = 1e-4  # of the change in Φ over a factor of 2 in radius


class Wrapped(Potential):
    """Each function takes positions in kpc, shape (n, 3), and gives values in the internal units or a quantity.

    Without `acceleration` or `density`, they come from differences of the potential.
    """

    def __init__(
        self, potential: Function, acceleration: Function | None = None, density: Function | None = None
    ) -> None:
        if not callable(potential):
            raise InputError("potential: must be a function of positions, shape (n, 3)")
        self._potential, self._acceleration, self._density = potential, acceleration, density
        self._require_symmetry()

    def potential_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        return _call(self._potential, _points(R, z), "km2/s2", "potential")

    def gradient_at(self, R: np.ndarray, z: np.ndarray) -> Pair:
        if self._acceleration:
            pull = _call(self._acceleration, _points(R, z), "km2/(s2 kpc)", "acceleration", (3,))
            return -pull[..., 0], -pull[..., 2]
        step, ahead, behind = self._neighbours(R, z, GRADIENT_STEP, [0, 2])
        outward, upward = (ahead - behind) / (2 * step)
        return outward, upward

    def density_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        if self._density:
            return _call(self._density, _points(R, z), "Msun/kpc3", "density")
        step, ahead, behind = self._neighbours(R, z, DENSITY_STEP, [0, 1, 2])
        return (ahead + behind - 2 * self.potential_at(R, z)).sum(axis=0) / (4 * np.pi * G * step**2)

    def _neighbours(self, R: np.ndarray, z: np.ndarray, share: float, axes: list[int]) -> tuple[np.ndarray, ...]:
        step = share * (np.hypot(R, z) + SMALLEST_RADIUS)
        offsets = np.stack([np.multiply.outer(step, direction) for direction in np.eye(3)[axes]])
        return step, *_call(self._potential, _points(R, z) + np.stack([offsets, -offsets]), "km2/s2", "potential")

    def _require_symmetry(self) -> None:
        directions = np.array(
            [[0.96, 0, 0.28], [0.576, 0.768, 0.28], [0, -0.96, 0.28], [0.96, 0, -0.28], [1.92, 0, 0.56]]
        )
        first, *alike, further = _call(
            self._potential, directions[:, None] * [[0.3], [2], [8], [40]], "km2/s2", "potential"
        )
        if not np.isfinite([first, *alike, further]).all():
            raise InputError("potential: gave a value that is not finite, between 0.3 and 80 kpc")
        if (np.abs(np.array(alike) - first) > ASYMMETRY * np.abs(further - first)).any():
            raise InputError("potential: must be symmetric about the z axis and about the plane z = 0")


def from_galpy(potential: Any, *, takes_arrays: bool = True) -> Wrapped:
    """A galpy potential, or a sum of them, in the units set by its `ro` and `vo`. A few of them take no arrays."""
    from galpy.potential import evaluatePotentials
    from galpy.util.conversion import get_physical

    scales = get_physical(potential)

    def natural(R: Any, z: Any, phi: Any) -> Any:
        return evaluatePotentials(potential, R, z, phi=phi, use_physical=False)

    evaluate = natural if takes_arrays else np.vectorize(natural)

    def physical(points: np.ndarray) -> np.ndarray:
        x, y, z = points.T / scales["ro"]
        return scales["vo"] ** 2 * evaluate(np.hypot(x, y), z, np.arctan2(y, x))

    return Wrapped(physical)


def from_gala(potential: Any) -> Wrapped:
    """A gala potential in any of its physical unit systems."""
    from astropy.units import kpc

    return Wrapped(
        lambda x: potential.energy(x.T * kpc),
        lambda x: potential.acceleration(x.T * kpc).T,
        lambda x: potential.density(x.T * kpc),
    )


def from_agama(potential: Any) -> Wrapped:
    """An AGAMA potential made after `agama.setUnits(length=1, velocity=1, mass=1)`."""
    import agama

    units = agama.getUnits()
    if not all(np.isclose(float(np.asarray(units.get(name, 0))), 1) for name in ("length", "velocity", "mass")):
        raise InputError(
            "AGAMA's units must be kpc, km/s and M☉: call agama.setUnits(length=1, velocity=1, mass=1) first"
        )
    return Wrapped(potential.potential, potential.force, potential.density)


def _points(R: np.ndarray, z: np.ndarray) -> np.ndarray:
    return np.stack([R, np.zeros_like(R), z], axis=-1)


def _call(function: Function, points: np.ndarray, unit: str, name: str, each: tuple[int, ...] = ()) -> np.ndarray:
    rows = points.reshape(-1, 3)
    values = plain(function(rows), unit, name) if len(rows) else np.empty((0, *each))
    if values.shape != (len(rows), *each):
        raise InputError(f"{name}: gave shape {values.shape} for {len(rows)} positions, not {(len(rows), *each)}")
    return values.reshape(points.shape[:-1] + each)
