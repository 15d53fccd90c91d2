"""Many tori as plain arrays, which can be stored, put on a device and passed to kernels."""

from __future__ import annotations

from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from hpcgal.actions.tori import table
from hpcgal.actions.tori.fit import FIRST_TERMS, TorusFit, TorusFitter
from hpcgal.actions.tori.mapping import find_branches, map_angles
from hpcgal.errors import InputError
from hpcgal.io.tables import Column, TableSource, is_table, read_table
from hpcgal.potentials.base import Potential
from hpcgal.potentials.component import number
from hpcgal.quantities import rows_of
from hpcgal.runtime.devices import CPU, Array, Device
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.threads import one_thread

TOLERANCE = 1e-3
ACTIONS = {
    "J_r": Column("kpc km/s", aliases=("Jr",)),
    "J_z": Column("kpc km/s", aliases=("Jz",)),
    "L_z": Column("kpc km/s", aliases=("Lz", "J_phi", "Jphi")),
}


class TorusStatus(IntEnum):
    """Only a torus that is `OK` gives points.

    An `INEXACT` one misses the tolerance, as at a resonance. For a `FAILED` one, no regular torus was found.
    """

    OK = 0
    INEXACT = 1
    FAILED = 2


class Tori(NamedTuple):
    """A library of tori, from `build_tori`. Each array has a row for each torus.

    Attributes
    ----------
    actions, frequencies : arrays of shape (n, 3)
        J_r, J_z, L_z in kpc km/s, and Ω_r, Ω_z, Ω_φ in km/s/kpc.
    status, error, energy : arrays of shape (n,)
        The `TorusStatus`; the error, as `Torus` defines it; and the energy in km²/s². A `FAILED` torus has NaN in
        all but `actions`, `sizes` and `status`.
    bounds : array of shape (n, 3)
        The smallest R, the largest R and the largest |z|, in kpc, with a small margin.
    focal2, sizes, terms : arrays of shapes (n,), (n, 2) and (n, 4, most_terms, 2)
        The map: Δ² in kpc², the numbers of radial and vertical Chebyshev terms, and their coefficients.
    """

    actions: Array
    status: Array
    error: Array
    energy: Array
    frequencies: Array
    bounds: Array
    focal2: Array
    sizes: Array
    terms: Array

    def on(self, device: Device, real: type = np.float32) -> Tori:
        """A copy on `device`, with the precision `real` of the kernels that will read it."""
        return Tori(*(device.put(array, real if array.dtype.kind == "f" else None) for array in self))

    def select(self, rows: Any) -> Tori:
        """Some of the tori, chosen by a slice, a mask or indices."""
        return Tori(*(array[rows] for array in self))

    def accepting(self, tolerance: float) -> Tori:
        """The same tori, with the INEXACT ones whose error is within `tolerance` marked OK."""
        status = self.status.copy()
        status[self.error <= tolerance] = int(TorusStatus.OK)
        return self._replace(status=status)

    def points(self, index: Array, angles: Array, device: Device = CPU) -> Array:
        """Positions and velocities at given angles.

        Parameters
        ----------
        index : integer array of shape (n,)
            The torus of each point.
        angles : array of shape (3, n)
            θ_r, θ_z and θ_φ in radians, in the precision of the library.
        device : Device
            Where the library and these arrays are.

        Returns
        -------
        array of shape (6, n)
            In kpc and km/s; NaN for a torus that is not `OK`.

        Examples
        --------
        >>> tori = build_tori(hpcgal.potentials.Isochrone(2e11, 3), [[30, 10, -2000]])
        >>> x, y, z, vx, vy, vz = tori.points(np.array([0, 0]), np.array([[0.0, 1], [0, 2], [0, 3]]))
        >>> (x * vy - y * vx).round(1)
        array([-2000., -2000.])
        """
        xv = device.xp.empty((6, self._count(index, angles, 3, "angles")), angles.dtype)
        map_angles(device, len(index), self, index, angles, xv)
        return xv

    def branches(self, index: Array, places: Array, device: Device = CPU) -> Array:
        """The four velocities that a torus has at a place, and its density on each.

        Parameters
        ----------
        index, device
            As for `points`.
        places : array of shape (2, n)
            R and z, in kpc.

        Returns
        -------
        array of shape (4, 4, n)
            For each branch, v_R, v_z and v_φ in km/s, and the fraction of the torus's stars per kpc³. Where a torus
            does not reach, the density is zero and the velocities are NaN.

        Examples
        --------
        >>> tori = build_tori(hpcgal.potentials.Isochrone(2e11, 3), [[30, 10, -2000]])
        >>> tori.branches(np.array([0]), np.array([[10.0], [0.1]]))[:, 2, 0].round(1)
        array([-200., -200., -200., -200.])
        """
        out = device.xp.empty((4, 4, self._count(index, places, 2, "places")), places.dtype)
        find_branches(device, len(index), self, index, places, out)
        return out

    def _count(self, index: Array, columns: Array, rows: int, name: str) -> int:
        if len(index.shape) != 1 or index.dtype.kind not in "iu" or columns.shape != (rows, len(index)):
            raise InputError(f"index and {name}: must be n whole numbers and an array of shape ({rows}, n)")
        if columns.dtype != self.actions.dtype:
            raise InputError(f"{name}: must be {self.actions.dtype} like the tori, not {columns.dtype}")
        if len(index) and not 0 <= float(index.min()) <= float(index.max()) < len(self.status):
            raise InputError(f"index: must lie between 0 and {len(self.status) - 1}")
        return len(index)


def build_tori(
    potential: Potential,
    actions: Any,
    tolerance: float = TOLERANCE,
    *,
    most_terms: int = 120,
    ranks: Ranks | None = None,
) -> Tori:
    """Fit a library of tori. Each depends on nothing but its own actions.

    Parameters
    ----------
    potential : Potential
        Axisymmetric.
    actions : array of shape (n, 3), or table
        J_r, J_z and L_z, in kpc km/s. A Table, DataFrame or dictionary has columns `J_r`, `J_z` and `L_z`.
    tolerance : float
        The largest `error` of a torus that is `OK`; see `Torus`.
    most_terms : int
        The maximum number of terms of a torus. Each takes 32 bytes.
    ranks : Ranks, optional
        Fit only this rank's share of the rows.

    Returns
    -------
    Tori

    Examples
    --------
    >>> actions = {"L_z": [-2000, -1500], "J_r": [30, 50], "J_z": [10, 5]}
    >>> tori = build_tori(hpcgal.potentials.Isochrone(2e11, 3), actions)
    >>> tori.actions[1].tolist(), tori.status.tolist()
    ([50.0, 5.0, -1500.0], [0, 0])
    """
    rows = checked_actions(actions).reshape(-1, 3)
    share = (ranks or Ranks()).share(len(rows))
    return fit_all(potential, rows[share.start : share.stop], tolerance, most_terms, np.float32)


def triples(given: Any, columns: dict[str, Column], name: str) -> np.ndarray:
    """Rows of three numbers: from a table by the names of `columns`, or from an array in their order."""
    if not is_table(given):
        return rows_of(3, given, next(iter(columns.values())).unit, name)
    table = read_table(TableSource.of(given, name), columns)
    return np.column_stack([table[column] for column in columns])


def checked_actions(actions: Any) -> np.ndarray:
    rows = triples(actions, ACTIONS, "actions")
    flat = rows.reshape(-1, 3)
    bad = np.flatnonzero(~np.isfinite(flat).all(axis=1) | (flat[:, :2] < 0).any(axis=1))
    if len(bad):
        raise InputError(f"actions: must be finite, with J_r and J_z not negative (row {bad[0]} is {flat[bad[0]]})")
    return rows


def fit_all(
    potential: Potential, actions: np.ndarray, tolerance: float, most_terms: int, real: type, aims: Any = 1
) -> Tori:
    """Each torus is fitted to `aims` times the tolerance, but is OK if it meets the tolerance itself."""
    if not isinstance(potential, Potential):
        raise InputError("potential: must be a Potential; `Wrapped` makes one from a function")
    potential.require_axisymmetry("potential: a torus")
    tolerance = number(tolerance, "", "tolerance")
    if not tolerance <= 0.1:
        raise InputError(f"tolerance: must be 0.1 or less (given: {tolerance})")
    if not isinstance(most_terms, int | np.integer) or most_terms < FIRST_TERMS[0] * FIRST_TERMS[1]:
        raise InputError(
            f"most_terms: must be a whole number, {FIRST_TERMS[0] * FIRST_TERMS[1]} or more (given: {most_terms!r})"
        )
    count, cells = len(actions), table_of(potential)
    error, energy, frequencies, bounds, focal2 = (
        np.full((count, *shape), np.nan) for shape in ((), (), (3,), (3,), ())
    )
    tori = Tori(
        np.array(actions, order="C"),
        np.full(count, TorusStatus.FAILED, np.int32),
        error,
        energy,
        frequencies,
        bounds,
        focal2,
        np.zeros((count, 2), np.int32),
        np.zeros((count, 4, most_terms, 2), real),
    )
    with one_thread(), np.errstate(all="ignore"):  # a trial that folds is NaN, and is turned down
        for k, (row, aim) in enumerate(zip(actions, np.ones(count) * aims, strict=True)):
            if row[2] != 0 and (fit := TorusFitter(cells, row, float(aim) * tolerance).run(most_terms)):
                _store(tori, k, fit, tolerance)
    return tori


def _store(tori: Tori, k: int, fit: TorusFit, tolerance: float) -> None:
    _, vertical, radial, _ = fit.terms.shape
    tori.status[k] = TorusStatus.OK if fit.error <= tolerance else TorusStatus.INEXACT
    tori.error[k], tori.energy[k], tori.frequencies[k] = fit.error, fit.energy, fit.frequencies
    tori.bounds[k], tori.focal2[k], tori.sizes[k] = fit.bounds, fit.focal2, (radial, vertical)
    tori.terms[k, :, : radial * vertical] = fit.terms.reshape(4, -1, 2)


@lru_cache(maxsize=4)
def table_of(potential: Potential) -> np.ndarray:
    return table.tabulate(potential)
