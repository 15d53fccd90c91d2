"""The Stäckel action finder: tables for one potential, and the calls that users make."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from hpcgal.actions import focus, spheroidal
from hpcgal.actions.integrals import action_rule, find_actions
from hpcgal.errors import InputError
from hpcgal.potentials import Potential, meridional
from hpcgal.potentials.component import number
from hpcgal.quantities import has_unit, like, rows_of
from hpcgal.runtime.devices import CPU, Array, Device

TOLERANCE = 2e-3


class Status(IntEnum):
    """What became of a star. Unless it is OK, all of the star's results are NaN."""

    OK = int(spheroidal.OK)
    UNBOUND = int(spheroidal.UNBOUND)
    NOT_FINITE = int(spheroidal.NOT_FINITE)
    UNRESOLVED = int(spheroidal.UNRESOLVED)


class ActionAngles(NamedTuple):
    actions: Any


class StaeckelActions:
    """Actions (J_r, J_z, L_z) by the Stäckel approximation.

    `focal_distance` is chosen for each orbit unless given. `order` is the number of nodes in each integral. Orbits
    must reach beyond the first of `radii`, and count as unbound if they have the energy to pass the second.
    """

    def __init__(
        self,
        potential: Potential,
        focal_distance: Any = None,
        *,
        order: int = 8,
        radii: tuple[Any, Any] = (1e-4, 1e6),
        device: Device = CPU,
    ) -> None:
        if not isinstance(potential, Potential):
            raise InputError("potential: must be a Potential; `Wrapped` makes one from a function")
        if not isinstance(order, int | np.integer) or order < 2:
            raise InputError(f"order: must be a whole number, 2 or more (given: {order!r})")
        inner, outer = (number(radius, "kpc", "radii") for radius in radii)
        if not 10 * inner < outer < 1e14 * inner:
            raise InputError("radii: the second must be between 10 and 1e14 times the first")
        fixed = None if focal_distance is None else number(focal_distance, "kpc", "focal_distance", zero=True)
        self.potential, self.order, self.device = potential, int(order), device
        table = meridional.tabulate(potential, inner, outer)
        escape_energy = potential.potential_at(np.full(1, outer), np.zeros(1))[0]
        focal = focus.tabulate(potential, inner, outer, fixed)
        self._model = spheroidal.Model(table, focal, inner, outer, escape_energy, 0, TOLERANCE, 0)
        self._arguments: dict[type, tuple[Array, spheroidal.Model]] = {}

    def __call__(self, xv: Any, v: Any = None) -> Any:
        """Shape (n, 3), from `xv` of shape (n, 6), or from positions and velocities of shape (n, 3) each."""
        points = _phase_space(xv, v)
        columns = self.device.put(points.reshape(-1, 6).T)
        out = self.device.xp.empty((3, columns.shape[1]), np.float64)
        self.fill(columns, out)
        return like(xv if has_unit(xv) else v, self.device.get(out).T.reshape(*points.shape[:-1], 3), "kpc km/s")

    def fill(self, xv: Array, out: Array) -> Array:
        """Write the actions of `xv`, shape (6, n), to `out`, shape (3, n), and return each star's `Status`.

        Both are on the device, and both float32 or both float64, which sets the precision of the arithmetic.
        """
        count, real = xv.shape[-1], xv.dtype.type
        if xv.shape != (6, count) or out.shape != (3, count):
            raise InputError(f"xv and out: must have shapes (6, n) and (3, n), not {xv.shape} and {out.shape}")
        if xv.dtype != out.dtype or xv.dtype not in (np.float32, np.float64):
            raise InputError(f"xv and out: must both be float32 or both float64, not {xv.dtype} and {out.dtype}")
        if real not in self._arguments:
            model = self._model._replace(rounding=2 * np.finfo(real).eps)
            self._arguments[real] = self.device.put(action_rule(self.order), real), self._on_device(model, real)
        status = self.device.xp.empty(count, np.uint8)
        find_actions(self.device, count, xv, out, status, *self._arguments[real])
        return status

    def _on_device(self, value: Any, real: type) -> Any:
        if isinstance(value, tuple):
            return type(value)(*(self._on_device(member, real) for member in value))
        if isinstance(value, np.ndarray):
            return self.device.put(value, real)
        return value if isinstance(value, np.float32) else real(value)


def _phase_space(xv: Any, v: Any) -> np.ndarray:
    if v is None:
        if has_unit(xv):
            raise InputError("xv: one unit cannot fit positions and velocities; pass them as two arguments")
        return rows_of(6, xv, "", "xv")
    x, v = rows_of(3, xv, "kpc", "x"), rows_of(3, v, "km/s", "v")
    if x.shape != v.shape:
        raise InputError(f"x and v: must have the same shape, not {x.shape} and {v.shape}")
    return np.concatenate([x, v], axis=-1)
