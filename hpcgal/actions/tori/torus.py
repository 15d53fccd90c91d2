"""One torus, as users call it."""

from __future__ import annotations

from typing import Any

import numpy as np

from hpcgal.actions.tori.library import TOLERANCE, TorusStatus, checked_actions, fit_all
from hpcgal.errors import InputError
from hpcgal.potentials.base import Potential
from hpcgal.quantities import has_unit, like, rows_of


class Torus:
    """The orbit with actions (J_r, J_z, L_z), as a map from angles to positions and velocities.

    `error` is the rms scatter of the energy over J_r Ω_r + J_z Ω_z, or a measure of the angles' error if larger.
    Unless it is within `tolerance`, `status` says so, `energy` and `frequencies` are NaN, and a call raises.
    """

    def __init__(
        self, potential: Potential, actions: Any, tolerance: float = TOLERANCE, *, most_terms: int = 600
    ) -> None:
        row = checked_actions(actions)
        if row.shape != (3,):
            raise InputError(f"actions: must be J_r, J_z and L_z, not of shape {row.shape}; `build_tori` takes many")
        self._tori = tori = fit_all(potential, row[None], tolerance, most_terms, np.float64)
        self.potential, self.actions, self.tolerance = potential, like(actions, tori.actions[0], "kpc km/s"), tolerance
        self.status, self.error = TorusStatus(tori.status[0]), float(tori.error[0])
        spoilt = 0 if self.status == TorusStatus.OK else np.nan
        self.energy = like(actions, float(tori.energy[0]) + spoilt, "km2/s2")
        self.frequencies = like(actions, tori.frequencies[0] + spoilt, "km/(s kpc)")

    def __repr__(self) -> str:
        return f"Torus(actions={self._tori.actions[0].tolist()}, status={self.status.name}, error={self.error:.1e})"

    def __call__(self, angles: Any) -> Any:
        """Shape (n, 6), from (θ_r, θ_z, θ_φ) of shape (n, 3). Angles with a unit give x and v as two quantities."""
        self._require_fit()
        rows = rows_of(3, angles, "rad", "angles")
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
