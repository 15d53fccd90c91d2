"""The local disc's surface density and its dark matter, from the vertical Jeans equation.

The method follows Zhang et al. (2013, ApJ 772, 108). It takes stars' heights and vertical velocities, or the
observables that give them.

================================  ==================================================
Zhang et al. (2013)               Module
================================  ==================================================
Section 2, cuts and populations   `data.observed`, `data.populations`
Section 3.1.1, eq. 10             `data.distances`, `data.observed`
Eqs. 11 to 19, effective volumes  `data.plates`, `data.volumes`, `data.profiles`
Eq. 20, dispersions               `data.dispersions`, `data.bootstrap`
Eqs. 1 and 3, the tilt term       `model.tilt`
Eq. 2, f(E) of the mocks          `data.equilibrium`
Eqs. 4 and 9, the Jeans equation  `model.population_model`, `fitting.flexible`
Eqs. 7, 21, 22 and A1 to A3, K_z  `model.force_laws`
Eqs. 23 to 27, exponential disc   `model.exponential`
Eq. 28, χ²                        `model.tracers`, `output.checks`
Section 3.4, the posterior        `fitting.posterior`, `fitting.analysis`
Figures 1 and 3 to 13             `output.data_figures`, `output.figures`
================================  ==================================================

Examples
--------
>>> stars = hpcgal.jeans.mock_table({"mock": {"count": 3000}})
>>> result = hpcgal.jeans.fit(stars, {"checks": {"north_south": False}}, quiet=True)
>>> 60 < result.estimates["surface_density_1kpc"].value < 90  # the truth is 73.8 M☉/pc²
True
"""

from hpcgal.app.method import Method
from hpcgal.jeans.output.diagnostics import JeansDiagnostics
from hpcgal.jeans.settings import Settings

METHOD: Method[Settings, JeansDiagnostics] = Method("jeans", Settings, cpu_only=True)
fit, run, likelihood, mock_table = METHOD.fit, METHOD.run, METHOD.likelihood, METHOD.mock_table

__all__ = ["JeansDiagnostics", "Settings", "fit", "likelihood", "mock_table", "run"]
