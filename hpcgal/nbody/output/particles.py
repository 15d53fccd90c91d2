"""The particles at the end of a run."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from hpcgal.errors import InputError
from hpcgal.nbody.data.table import as_table
from hpcgal.nbody.output.diagnostics import NbodyDiagnostics
from hpcgal.results import Result

if TYPE_CHECKING:
    from astropy.table import Table


def particle_table(result: Result[NbodyDiagnostics]) -> Table:
    """The particles of `snapshot.hdf5`, with the bar along x. They may be the `particles.file` of `hpcgal.m2m`.

    Parameters
    ----------
    result : Result
        Of `hpcgal.nbody`.

    Returns
    -------
    astropy.table.Table
        x, y and z in kpc, vx, vy and vz in km/s, and mass in solar masses.

    Examples
    --------
    >>> settings = {"particles": {"count": 2000}, "evolution": {"duration": "5 Myr"}}
    >>> len(hpcgal.nbody.particle_table(hpcgal.nbody.fit(None, settings, quiet=True)))
    2000
    """
    if result.method != "nbody" or "particles/position" not in result.arrays:
        raise InputError("result: holds no particles of hpcgal.nbody; a run of release 0.1 has them in snapshot.hdf5")
    xv = np.hstack([result.arrays["particles/position"], result.arrays["particles/velocity"]])
    return as_table(xv.T, result.settings["disc"]["mass"])
