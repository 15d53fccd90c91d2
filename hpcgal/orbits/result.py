"""Integrated orbits, and what is measured from them."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcgal.orbits import dop853
from hpcgal.orbits.frequencies import frequencies_of
from hpcgal.potentials import Potential

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Orbits:
    """What `integrate` returns. All are bare arrays, with a row for each star.

    Attributes
    ----------
    times : array
        In Gyr.
    xv : array of shape (stars, times, 6)
        Positions in kpc, and inertial velocities in km/s, along the model's axes, which turn at `pattern_speed`.
    pattern_speed : float
        In km/s/kpc.
    status : array of `Status` values
    pericentre, apocentre, z_max : array
        The least and greatest r, and the greatest |z|, in kpc, at any moment from the first time to the last.
    energy_error : array
        The largest relative change of the energy or Jacobi integral, over all steps and all `times`.
    steps : array
        How many the orbit took, with those that were refused.
    """

    def __init__(
        self,
        potential: Potential,
        times: np.ndarray,
        xv: np.ndarray,
        summary: np.ndarray,
        course: dop853.Course,
        shape: tuple[int, ...],
        sky_angle: float,
    ) -> None:
        self.potential, self.times, self.pattern_speed = potential, times, course.pattern_speed
        self._course, self._sky_angle = course, sky_angle
        self.xv = xv.reshape(*shape, len(times), 6)
        columns = np.ascontiguousarray(summary.T).reshape(len(dop853.COLUMNS), *shape)
        self.status, self.steps = columns[dop853.STATUS].astype(np.int8), columns[dop853.STEPS].astype(np.int64)
        self.pericentre, self.apocentre = columns[dop853.PERICENTRE], columns[dop853.APOCENTRE]
        self.z_max, self.energy_error = columns[dop853.Z_MAX], columns[dop853.ERROR]

    def __repr__(self) -> str:
        failed = np.count_nonzero(self.status)
        return (
            f"<Orbits of {self.status.size} stars{f' ({failed} failed)' if failed else ''}, "
            f"at {len(self.times)} times from {self.times[0]:g} to {self.times[-1]:g} Gyr>"
        )

    @property
    def eccentricity(self) -> np.ndarray:
        """(apocentre − pericentre) / (apocentre + pericentre)."""
        with np.errstate(invalid="ignore"):
            return (self.apocentre - self.pericentre) / (self.apocentre + self.pericentre)

    @property
    def inertial(self) -> np.ndarray:
        """`xv` along the fixed axes in which `start` was given: for stars on the sky, the Galactic ones."""
        angle = -self.pattern_speed * self._course.direction * self._course.times[:, 0] - self._sky_angle
        cos, sin, turned = np.cos(angle)[:, None], np.sin(angle)[:, None], self.xv.copy()
        x, y = self.xv[..., 0::3], self.xv[..., 1::3]
        turned[..., 0::3], turned[..., 1::3] = cos * x - sin * y, sin * x + cos * y
        return turned

    @cached_property
    def frequencies(self) -> np.ndarray:
        """Ω_r, Ω_z and Ω_φ in km/s/kpc, of shape (stars, 3). Ω_φ is inertial, and has the sign of L_z.

        Each is NaN unless the time holds four of its periods. They do not depend on how `times` are spaced, since the
        orbits are followed again when this is first read.
        """
        start = np.where(np.reshape(self.status, (-1, 1)) == 0, self.xv[..., 0, :].reshape(-1, 6), np.nan)
        found = frequencies_of(self.potential, start, np.ravel(self.steps), self._course)
        return found.reshape(*self.status.shape, 3)

    def plot(self, stars: Any = slice(6), *, inertial: bool = False) -> Figure:
        """Draw orbits from above, in the meridional plane, and as r against time.

        Parameters
        ----------
        stars : index, list, mask or slice
            Which to draw; by default the first six.
        inertial : bool
            Whether to draw them in fixed axes, rather than in those that turn with the model.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from hpcgal.orbits.plots import draw

        numbers = np.atleast_1d(np.arange(self.status.size)[stars])
        xv = (self.inertial if inertial else self.xv).reshape(-1, len(self.times), 6)[numbers]
        return draw(self.times, xv, numbers, 0 if inertial else self.pattern_speed)
