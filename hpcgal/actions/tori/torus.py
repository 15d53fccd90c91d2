"""One torus, as users call it."""

from __future__ import annotations

from typing import Any

import numpy as np

from hpcgal.actions.tori.library import TOLERANCE, TorusStatus, checked_actions, fit_all, triples
from hpcgal.errors import InputError
from hpcgal.io.tables import Column, is_table
from hpcgal.potentials.base import Potential
from hpcgal.quantities import has_unit, like

ANGLES = dict.fromkeys(("theta_r", "theta_z", "theta_phi"), Column("rad"))


class Torus:
    """The orbit with actions (J_r, J_z, L_z), as a map from angles to positions and velocities.

    Parameters
    ----------
    potential : Potential
        Axisymmetric.
    actions : three floats, Quantity, or dict
        J_r, J_z and L_z, in kpc km/s. A dictionary, or one row of a table, has those names.
    tolerance : float
        The `error` that the fit must reach.
    most_terms : int
        The maximum number of terms in the map.

    Attributes
    ----------
    error : float
        The rms scatter of the energy over J_r Ω_r + J_z Ω_z, or a measure of the angles' error if that is larger.
    status : TorusStatus
        Unless it is `OK`, `energy` and `frequencies` are NaN, and a call raises an InputError.
    energy, frequencies
        In km²/s²; and Ω_r, Ω_z, Ω_φ in km/s/kpc.

    References
    ----------
    McMillan & Binney (2013, MNRAS 433, 1411), section 2.1, for the use of tori. docs/tori.md describes this map.

    Examples
    --------
    >>> torus = Torus(hpcgal.potentials.Isochrone(2e11, 3), {"J_r": 30, "J_z": 10, "L_z": -2000})
    >>> torus.status.name, torus.error < 1e-3
    ('OK', True)
    """

    def __init__(
        self, potential: Potential, actions: Any, tolerance: float = TOLERANCE, *, most_terms: int = 600
    ) -> None:
        row = checked_actions(actions)
        if is_table(actions) and len(row) == 1:
            row = row[0]
        if row.shape != (3,):
            raise InputError(f"actions: must be J_r, J_z and L_z, not of shape {row.shape}; `build_tori` takes many")
        self._tori = tori = fit_all(potential, row[None], tolerance, most_terms, np.float64)
        self.potential, self.actions, self.tolerance = potential, like(actions, tori.actions[0], "kpc km/s"), tolerance
        self.status, self.error = TorusStatus(tori.status[0]), float(tori.error[0])
        nan_if_failed = 0 if self.status == TorusStatus.OK else np.nan
        self.energy = like(actions, float(tori.energy[0]) + nan_if_failed, "km2/s2")
        self.frequencies = like(actions, tori.frequencies[0] + nan_if_failed, "km/(s kpc)")

    def __repr__(self) -> str:
        return f"Torus(actions={self._tori.actions[0].tolist()}, status={self.status.name}, error={self.error:.1e})"

    def __call__(self, angles: Any) -> Any:
        """Points on the torus.

        Parameters
        ----------
        angles : array or Quantity of shape (n, 3), or table
            θ_r, θ_z and θ_φ, in radians. A table has columns `theta_r`, `theta_z` and `theta_phi`. θ_r is 0 at
            pericentre, and θ_z on rising through the plane.

        Returns
        -------
        array of shape (n, 6)
            x, y, z in kpc and vx, vy, vz in km/s. If `angles` is a Quantity, positions and velocities as two.

        Examples
        --------
        >>> torus = Torus(hpcgal.potentials.Isochrone(2e11, 3), (30, 10, -2000))
        >>> x, y, z, vx, vy, vz = torus([1, 2, 3])
        >>> round(x * vy - y * vx)
        -2000
        """
        self._require_fit()
        rows = triples(angles, ANGLES, "angles")
        columns = np.ascontiguousarray(rows.reshape(-1, 3).T)
        xv = self._tori.points(np.zeros(columns.shape[1], np.int64), columns).T.reshape(*rows.shape[:-1], 6)
        return (like(angles, xv[..., :3], "kpc"), like(angles, xv[..., 3:], "km/s")) if has_unit(angles) else xv

    def _require_fit(self) -> None:
        actions, (radial, vertical, _) = tuple(self._tori.actions[0].tolist()), self._tori.frequencies[0]
        if self.status == TorusStatus.INEXACT:
            raise InputError(
                f"the torus with actions {actions} has an error of {self.error:.1e}, above the tolerance of "
                f"{self.tolerance:.1e}. It may be resonant (Ω_z/Ω_r = {vertical / radial:.3f}) or need more than "
                "`most_terms`; a larger `tolerance` accepts it"
            )
        if self.status == TorusStatus.FAILED:
            raise InputError(
                f"no torus with actions {actions} was found. The orbit may be chaotic or resonant, pass too near the "
                "axis (L_z must not be 0), or leave the radii from 1e-4 to 6e4 kpc"
            )
