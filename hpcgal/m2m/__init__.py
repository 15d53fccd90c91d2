"""The angle, pattern speed and mass of the Galactic bar, from made-to-measure models.

The method follows Long, Mao, Shen & Wang (2013, MNRAS 428, 3478). Particles orbit in a turning, barred potential, and
their weights change until they reproduce the light and velocities of fields, or of single stars.

=========================================  ===============================================
Long et al. (2013)                         Module
=========================================  ===============================================
Eqs. 2 and 7 to 11, the weights            `fitting.weights`, `fitting.kernels`
Eq. 3, the λ-weighted χ²                   `model.observables.constraints`
Eqs. 4 to 6, observables and residuals     `model.observables.base`
Section 3.1, the fields                    `data.fields`, `data.binning`
Eq. 13, the luminosity density             `model.observables.density`
Eqs. 14 to 17, light and velocity moments  `model.observables.cells`, `.field_moments`
Eq. 18 and section 3.3, the potential      `hpcgal.nbody.model.gravity`
Section 3.4, the starting particles        `hpcgal.nbody.model.starting`, `.resample`
Section 3.5, the rotating frame            `model.orbits`, `hpcgal.orbits.leapfrog`
Table 1, the parameters                    `settings`
Section 4, the grid of models              `fitting.driver`, `fitting.surface`
Figures 1, 2 and 4 to 7                    `output.figures`, `output.field_figures`
=========================================  ===============================================

Examples
--------
>>> settings = {"particles": {"count": 5000}, "evolution": {"duration": "40 Myr"}, "scan": {"bar_angle": [5, 27, 80]}}
>>> result = hpcgal.m2m.fit(hpcgal.m2m.mock_table(), settings, quiet=True)
>>> result.diagnostics["best_model"]["bar_angle"]
27.0
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from hpcgal.app.method import Method
from hpcgal.m2m.output.diagnostics import M2MDiagnostics
from hpcgal.m2m.settings import Settings

if TYPE_CHECKING:
    from hpcgal.m2m.model.observables.base import Comparison, Observable
    from hpcgal.m2m.model.observables.binned import Binned, Stars

METHOD: Method[Settings, M2MDiagnostics] = Method("m2m", Settings, exports="output.export:export")
fit, run, likelihood, mock_table = METHOD.fit, METHOD.run, METHOD.likelihood, METHOD.mock_table

__all__ = [
    "Binned", "Comparison", "M2MDiagnostics", "Observable", "Settings", "Stars", "fit", "likelihood",
    "mock_table", "run",
]  # fmt: skip
_HOMES = {"Binned": "binned", "Stars": "binned", "Observable": "base", "Comparison": "base"}


def __getattr__(name: str) -> type:
    # These need numba, which `--help` should not wait for.
    if name in _HOMES:
        return getattr(import_module(f"hpcgal.m2m.model.observables.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'hpcgal.m2m' has no attribute {name!r}")
