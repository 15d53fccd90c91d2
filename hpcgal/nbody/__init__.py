"""Grow a bar from an exponential disc in a rigid halo, as the start of a made-to-measure model.

The set-up is that of the N-body model which Long, Mao, Shen & Wang (2013, MNRAS 428, 3478) start from. No data are
fitted, so `fit` takes None for its stars, and there is no `likelihood`.

=====================================  =================================
Long et al. (2013)                     Module
=====================================  =================================
Eq. 18, the rigid halo                 `model.gravity`
Section 3.3, the stars' potential      `model.gravity`
Section 3.4, the starting particles    `data.snapshot`, `model.starting`
Figure 2                               `output.figures`
=====================================  =================================

Examples
--------
>>> settings = {"particles": {"count": 2000}, "evolution": {"duration": "5 Myr"}}
>>> result = hpcgal.nbody.fit(None, settings, quiet=True)
>>> hpcgal.nbody.particle_table(result).colnames
['x', 'y', 'z', 'vx', 'vy', 'vz', 'mass']
"""

from hpcgal.app.method import Method
from hpcgal.nbody.output.diagnostics import NbodyDiagnostics
from hpcgal.nbody.output.particles import particle_table
from hpcgal.nbody.settings import Settings

METHOD: Method[Settings, NbodyDiagnostics] = Method("nbody", Settings, exports="output.export:export", table="")
fit, run, mock_table = METHOD.fit, METHOD.run, METHOD.mock_table

__all__ = ["NbodyDiagnostics", "Settings", "fit", "mock_table", "particle_table", "run"]
