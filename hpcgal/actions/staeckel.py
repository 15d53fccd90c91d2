"""The Stäckel action finder: tables for one potential, and the calls that users make."""

from __future__ import annotations

from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hpcgal.actions import focus, spheroidal
from hpcgal.actions.angles import double_angles, without_degeneracy
from hpcgal.actions.integrals import action_rule, double_actions, single_actions
from hpcgal.errors import InputError
from hpcgal.observations.coordinates import phase_space
from hpcgal.observations.sun import GivenSun, Sun
from hpcgal.potentials import Potential, meridional
from hpcgal.potentials.component import number
from hpcgal.quantities import has_unit, like, rows_of
from hpcgal.runtime.devices import CPU, Array, Device


class Status(IntEnum):
    """What became of a star. Unless it is OK, all of the star's results are NaN."""

    OK = int(spheroidal.OK)
    UNBOUND = int(spheroidal.UNBOUND)
    NOT_FINITE = int(spheroidal.NOT_FINITE)
    UNRESOLVED = int(spheroidal.UNRESOLVED)


class ActionAngles(NamedTuple):
    """Each but the status has columns r, z and φ."""

    actions: Any
    angles: Any
    frequencies: Any
    status: np.ndarray


class StaeckelActions:
    """Actions (J_r, J_z, L_z) by the Stäckel approximation.

    `focal_distance` is chosen for each orbit unless given. `order` is the number of nodes in each integral. Orbits
    must be larger than the first of `radii`, and count as unbound if they have the energy to pass the second.
    """

    def __init__(
        self,
        potential: Potential,
        focal_distance: Any = None,
        *,
        order: int = 8,
        radii: tuple[Any, Any] = (1e-4, 1e6),
        device: Device = CPU,
        sun: GivenSun = None,
    ) -> None:
        if not isinstance(potential, Potential):
            raise InputError("potential: must be a Potential; `Wrapped` makes one from a function")
        if not isinstance(order, int | np.integer) or order < 2:
            raise InputError(f"order: must be a whole number, 2 or more (given: {order!r})")
        inner, outer = (number(radius, "kpc", "radii") for radius in radii)
        if not 10 * inner < outer < 1e14 * inner:
            raise InputError("radii: the second must be between 10 and 1e14 times the first")
        fixed = None if focal_distance is None else number(focal_distance, "kpc", "focal_distance", zero=True)
        self.potential, self.order, self.device, self.sun = potential, int(order), device, Sun.of(sun)
        first, second, edge = potential.potential_at(np.array([inner / 16, inner, outer]), np.zeros(3))
        self._model = spheroidal.Model(
            table=meridional.tabulate(potential, inner, outer),
            focus=focus.tabulate(potential, inner, outer, fixed),
            inner=inner,
            outer=outer,
            escape_energy=edge,
            rounding=None,
            tolerance=2e-3,
            nearness=1e-7,
            # A thousand times what the innermost cell can add to an action.
            least_action=1e3 * inner / 16 * np.sqrt(2 * abs(second - first)),
        )

    def __call__(self, xv: Any, v: Any = None) -> Any:
        """Shape (n, 3), from `xv` of shape (n, 6), or from positions and velocities of shape (n, 3) each."""
        return like(xv if has_unit(xv) else v, self._actions(self.phase_space(xv, v))[0], "kpc km/s")

    def status(self, xv: Any, v: Any = None) -> np.ndarray:
        """Each star's `Status`."""
        return self._actions(self.phase_space(xv, v))[1]

    def with_angles(self, xv: Any, v: Any = None) -> ActionAngles:
        """Angles and frequencies as well. θ_r is 0 at pericentre, and θ_z is 0 on rising through the plane."""
        points, device, given = self.phase_space(xv, v), self.device, xv if has_unit(xv) else v
        actions, status = self._actions(points)
        rows = device.put(without_degeneracy(points.reshape(-1, 6), actions.reshape(-1, 3)))
        model = self._double[0]._replace(tolerance=1e-6, nearness=1e-14)
        out = device.xp.empty(rows.shape, np.float64)
        double_angles(device, len(rows), rows, model, (4 * self.order, out))
        found = device.get(out).reshape(points.shape)
        status[(status == Status.OK) & ~np.isfinite(found).all(axis=-1)] = Status.UNRESOLVED
        actions[status != Status.OK] = found[status != Status.OK] = np.nan
        parts = zip(
            (actions, found[..., :3] % (2 * np.pi), found[..., 3:]), ("kpc km/s", "rad", "km/(s kpc)"), strict=True
        )
        return ActionAngles._make([*(like(given, values, unit) for values, unit in parts), status])

    def fill(self, xv: Array, out: Array) -> Array:
        """Write the actions of `xv`, shape (6, n), to `out`, shape (3, n), and return each star's `Status`.

        Both are contiguous float32 arrays on the device. Nothing is copied, and the arithmetic is float32.
        """
        count = xv.shape[-1]
        if (xv.shape, out.shape) != ((6, count), (3, count)):
            raise InputError(f"xv and out: must have shapes (6, n) and (3, n), not {xv.shape} and {out.shape}")
        if xv.dtype != np.float32 or out.dtype != np.float32:
            raise InputError(f"xv and out: must both be float32, not {xv.dtype} and {out.dtype}")
        (model, rule), status = self._single, self.device.xp.empty(count, np.uint8)
        single_actions(self.device, count, xv, model, (rule, out, status))
        return status

    def _actions(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        device, (model, rule), shape = self.device, self._double, points.shape[:-1]
        rows = device.put(
            np.require(points.reshape(-1, 6), requirements=["C", "A", "W"])
        )  # other arrays would compile anew
        out, status = device.xp.empty((len(rows), 3), np.float64), device.xp.empty(len(rows), np.uint8)
        double_actions(device, len(rows), rows, model, (rule, out, status))
        return device.get(out).reshape(*shape, 3), device.get(status).reshape(shape)

    @cached_property
    def _single(self) -> tuple[spheroidal.Model, Array]:
        return self._arguments(np.float32)

    @cached_property
    def _double(self) -> tuple[spheroidal.Model, Array]:
        return self._arguments(np.float64)

    def _arguments(self, real: type[np.floating]) -> tuple[spheroidal.Model, Array]:
        def converted(value: Any) -> Any:
            if isinstance(value, tuple):
                return type(value)(*map(converted, value))
            if isinstance(value, np.ndarray):
                return self.device.put(value, real)
            return value if isinstance(value, np.float32) else real(value)

        return converted(self._model._replace(rounding=2 * np.finfo(real).eps)), converted(action_rule(self.order))

    def phase_space(self, xv: Any, v: Any = None) -> np.ndarray:
        """The stars of any call, as rows of x, y, z, vx, vy, vz."""
        if v is None:
            return phase_space(xv, self.sun)
        x, v = rows_of(3, xv, "kpc", "x"), rows_of(3, v, "km/s", "v")
        if x.shape != v.shape:
            raise InputError(f"x and v: must have the same shape, not {x.shape} and {v.shape}")
        return np.concatenate([x, v], axis=-1)
