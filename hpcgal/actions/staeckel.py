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
    """Whether a star has actions. Unless it is `OK`, all of the star's results are NaN.

    `UNBOUND` stars can pass the outer radius of the finder's table. `NOT_FINITE` ones lack a coordinate. `UNRESOLVED`
    ones have orbits too small for the table, or a turning point that was not found.
    """

    OK = int(spheroidal.OK)
    UNBOUND = int(spheroidal.UNBOUND)
    NOT_FINITE = int(spheroidal.NOT_FINITE)
    UNRESOLVED = int(spheroidal.UNRESOLVED)


class ActionAngles(NamedTuple):
    """What `StaeckelActions.with_angles` returns.

    Attributes
    ----------
    actions, angles, frequencies : arrays of shape (n, 3)
        In kpc km/s, radians and km/s/kpc, each in the order r, z, φ.
    status : array of n `Status` values
    """

    actions: Any
    angles: Any
    frequencies: Any
    status: np.ndarray


class StaeckelActions:
    """Actions (J_r, J_z, L_z) in an axisymmetric potential, by the Stäckel approximation. Call it with stars.

    Parameters
    ----------
    potential : Potential
        Axisymmetric. For a barred model, give its `axisymmetrised()`.
    focal_distance : float or Quantity, optional
        Δ of the spheroidal coordinates, in kpc. By default it is chosen for each orbit.
    order : int
        The number of nodes in each action integral.
    radii : two floats or Quantities
        In kpc. Orbits must be larger than the first, and count as unbound if they have the energy to pass the second.
    device : Device
        From `hpcgal.runtime.devices.choose_device`; by default the CPU.
    sun : Sun, dict or Galactocentric frame, optional
        From where stars on the sky are seen. See `hpcgal.observations.Sun`.

    References
    ----------
    McMillan & Binney (2013, MNRAS 433, 1411), section 2.2, who describe the method of Binney (2012).

    Examples
    --------
    In a spherical potential, J_z + |L_z| is the total angular momentum, here 8 × 250.

    >>> finder = StaeckelActions(hpcgal.potentials.Isochrone(2e11, 3))
    >>> finder([-8, 0, 0, 30, 200, 150])[1:].round(1)
    array([  400., -1600.])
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
        potential.require_axisymmetry("potential: a Stäckel action")
        if not isinstance(order, int | np.integer) or order < 2:
            raise InputError(f"order: must be a whole number, 2 or more (given: {order!r})")
        inner, outer = (number(radius, "kpc", "radii") for radius in radii)
        if not 10 * inner < outer < 1e14 * inner:
            raise InputError("radii: the second must be between 10 and 1e14 times the first")
        fixed = None if focal_distance is None else number(focal_distance, "kpc", "focal_distance", zero=True)
        self.potential, self.order, self.device, self.sun = potential, int(order), device, Sun.of(sun)
        first, second, edge = potential.potential_at(np.array([inner / 16, inner, outer]), np.zeros(3))
        self._model = spheroidal.StaeckelModel(
            table=meridional.tabulate(potential, inner, outer),
            focus=focus.tabulate(potential, inner, outer, fixed),
            inner=inner,
            outer=outer,
            escape_energy=edge,
            rounding=None,
            tolerance=2e-3,
            axis_tolerance=1e-7,
            # A thousand times what the innermost cell can add to an action.
            min_action=1e3 * inner / 16 * np.sqrt(2 * abs(second - first)),
        )

    def __call__(self, xv: Any, v: Any = None) -> Any:
        """The actions of stars. Those without any have NaN, and `status` says why.

        Parameters
        ----------
        xv : array, table, path or SkyCoord
            Rows of x, y, z in kpc and vx, vy, vz in km/s; or named columns, Gaia's included, as for
            `hpcgal.observations.phase_space`. With `v`, the positions alone.
        v : array or Quantity of shape (n, 3), optional
            Velocities, in km/s.

        Returns
        -------
        array of shape (n, 3)
            J_r, J_z and L_z, in kpc km/s. The disc has L_z < 0. It is a Quantity only if positions or velocities
            were given as one.

        Examples
        --------
        >>> sun = {"distance": 8, "height": 0, "velocity": [0, 240, 0]}
        >>> finder = StaeckelActions(hpcgal.potentials.Isochrone(2e11, 3), sun=sun)
        >>> star = {"l": [180], "b": [0], "parallax": [1], "pmra": [0], "pmdec": [0], "radial_velocity": [10]}
        >>> finder(star)[:, 2].round(1)
        array([-2160.])
        """
        return like(xv if has_unit(xv) else v, self._actions(self.phase_space(xv, v))[0], "kpc km/s")

    def status(self, xv: Any, v: Any = None) -> np.ndarray:
        """Each star's `Status`, as an array of integers. It takes what a call takes.

        Examples
        --------
        >>> finder = StaeckelActions(hpcgal.potentials.Isochrone(2e11, 3))
        >>> [Status(each).name for each in finder.status([[-8, 0, 0, 30, 200, 10], [-8, 0, 0, 0, 900, 0]])]
        ['OK', 'UNBOUND']
        """
        return self._actions(self.phase_space(xv, v))[1]

    def with_angles(self, xv: Any, v: Any = None) -> ActionAngles:
        """Actions, angles and frequencies. It takes what a call takes.

        Returns
        -------
        ActionAngles
            θ_r is 0 at pericentre, and θ_z is 0 on rising through the plane.

        Examples
        --------
        >>> finder = StaeckelActions(hpcgal.potentials.Isochrone(2e11, 3))
        >>> at_apocentre = finder.with_angles([-8, 0, 0, 0, 150, 20])
        >>> print(at_apocentre.angles[0].round(2))
        3.14
        """
        points, device, given = self.phase_space(xv, v), self.device, xv if has_unit(xv) else v
        actions, status = self._actions(points)
        rows = device.put(without_degeneracy(points.reshape(-1, 6), actions.reshape(-1, 3)))
        model = self._double[0]._replace(tolerance=1e-6, axis_tolerance=1e-14)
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
        """Actions in single precision, for arrays that are already on the device. Nothing is copied.

        Parameters
        ----------
        xv : contiguous float32 array of shape (6, n)
            x, y, z in kpc and vx, vy, vz in km/s.
        out : contiguous float32 array of shape (3, n)
            Receives J_r, J_z and L_z, in kpc km/s.

        Returns
        -------
        array of n `Status` values, on the device

        Examples
        --------
        >>> finder = StaeckelActions(hpcgal.potentials.Isochrone(2e11, 3))
        >>> out = np.empty((3, 1), np.float32)
        >>> status = finder.fill(np.float32([[-8], [0], [0], [30], [200], [150]]), out)
        >>> out[1:, 0].round().tolist()
        [400.0, -1600.0]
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
        # Any other kind of array would make numba compile the kernel again.
        rows = device.put(np.require(points.reshape(-1, 6), requirements=["C", "A", "W"]))
        out, status = device.xp.empty((len(rows), 3), np.float64), device.xp.empty(len(rows), np.uint8)
        double_actions(device, len(rows), rows, model, (rule, out, status))
        return device.get(out).reshape(*shape, 3), device.get(status).reshape(shape)

    @cached_property
    def _single(self) -> tuple[spheroidal.StaeckelModel, Array]:
        return self._arguments(np.float32)

    @cached_property
    def _double(self) -> tuple[spheroidal.StaeckelModel, Array]:
        return self._arguments(np.float64)

    def _arguments(self, real: type[np.floating]) -> tuple[spheroidal.StaeckelModel, Array]:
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
