"""Particles as a table, with the columns that `particles.file` takes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from astropy.table import Table

UNITS = dict.fromkeys("xyz", "kpc") | dict.fromkeys(("vx", "vy", "vz"), "km/s") | {"mass": "Msun"}


def as_table(xv: np.ndarray, total_mass: float) -> Table:
    """From particles of equal mass, of shape (6, n)."""
    from astropy.table import Table

    return Table([*xv, np.full(xv.shape[1], total_mass / xv.shape[1])], names=list(UNITS), units=UNITS)
