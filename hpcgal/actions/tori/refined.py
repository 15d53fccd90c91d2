"""Actions of a point, refined from the Stäckel estimate until their torus passes through it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from hpcgal.actions.staeckel import StaeckelActions
from hpcgal.actions.tori.library import TOLERANCE, TorusStatus, fit_all
from hpcgal.actions.tori.mapping import find_offsets
from hpcgal.observations.sun import GivenSun
from hpcgal.potentials.base import Potential
from hpcgal.quantities import has_unit, like
from hpcgal.runtime.devices import CPU
from hpcgal.runtime.elementwise import over

MAX_TORI = 8  # for each star
MAX_TERMS, BATCH = 150, 500
AIM, MIN_AIM = 0.1, 0.002  # the errors to which tori are fitted, as fractions of the tolerance
CONVERGED = 0.02  # of each action: the offset from a torus at which a last, first-order step is enough


class Refined(NamedTuple):
    """`actions` are NaN unless `status`, a `TorusStatus`, is OK. `error` is that of the last torus."""

    actions: Any
    status: np.ndarray
    error: np.ndarray


class RefinedActions:
    """Actions from the torus that passes through each star: slower than `StaeckelActions`, and more accurate.

    It is called in the same way. A star that no torus within `tolerance` passes through has NaN.

    Parameters
    ----------
    potential : Potential
        Axisymmetric.
    tolerance : float
        The largest `error` of a torus that counts; see `Torus`.
    sun : Sun, dict or Galactocentric frame, optional
        From where stars on the sky are seen.

    References
    ----------
    McMillan & Binney (2013, MNRAS 433, 1411), section 6.

    Examples
    --------
    In a spherical potential, J_z + |L_z| is the total angular momentum, here 8 × 250.

    >>> finder = RefinedActions(hpcgal.potentials.Isochrone(2e11, 3))
    >>> finder([-8, 0, 0, 30, 240, 70])[1:].round()
    array([   80., -1920.])
    """

    def __init__(self, potential: Potential, tolerance: float = TOLERANCE, *, sun: GivenSun = None) -> None:
        self.potential, self.tolerance, self._estimate = potential, tolerance, StaeckelActions(potential, sun=sun)

    def __call__(self, xv: Any, v: Any = None) -> Any:
        """J_r, J_z and L_z, in kpc km/s. See `StaeckelActions` for the forms that stars may take."""
        return self.find(xv, v).actions

    def find(self, xv: Any, v: Any = None) -> Refined:
        """As a call, but gives `actions`, each star's `TorusStatus` as `status`, and its torus's `error`."""
        estimate = self._estimate(points := self._estimate.phase_space(xv, v))
        x, y, z, v_x, v_y, v_z = points.reshape(-1, 6).T
        with np.errstate(all="ignore"):
            stars = np.array([np.hypot(x, y), z, (x * v_x + y * v_y) / np.hypot(x, y), v_z])
        actions, shape = estimate.reshape(-1, 3).copy(), estimate.shape[:-1]
        status, error = np.full(len(z), TorusStatus.FAILED, np.int32), np.full(len(z), np.nan)
        for start in range(0, len(z), BATCH):
            rows = slice(start, start + BATCH)
            self._refine(stars[:, rows], actions[rows], status[rows], error[rows])
        actions[status != TorusStatus.OK] = np.nan
        actions = like(xv if has_unit(xv) else v, actions.reshape(*shape, 3), "kpc km/s")
        return Refined(actions, status.reshape(shape), error.reshape(shape))

    def _refine(self, stars: np.ndarray, actions: np.ndarray, status: np.ndarray, error: np.ndarray) -> None:
        left = np.flatnonzero(np.isfinite(actions).all(axis=1))
        for _ in range(MAX_TORI):
            # The energy's scatter is an error in either action, which weighs most on the smaller.
            pairs = actions[left, :2]
            aims = np.maximum(AIM * over(pairs.min(axis=1), pairs.sum(axis=1)), MIN_AIM)
            tori = fit_all(self.potential, actions[left], self.tolerance, MAX_TERMS, np.float64, aims)
            offsets = np.empty((2, len(left)))
            # An inexact torus still points the way, perhaps out of a resonance.
            find_offsets(CPU, len(left), tori.accepting(np.inf), np.ascontiguousarray(stars[:, left]), offsets)
            before, rates = tori.actions[:, :2], tori.frequencies[:, :2]
            actions[left, :2], error[left] = np.maximum(before + offsets.T, before / 4), tori.error
            noise = np.maximum(tori.error * (before * rates).sum(axis=1), 1e-12 * np.abs(tori.energy))
            is_close = (np.abs(offsets.T) <= CONVERGED * before + noise[:, None] / rates).all(axis=1)
            status[left[is_close]] = tori.status[is_close]
            left = left[~is_close & np.isfinite(offsets).all(axis=0)]
