"""The Galaxy's potential from a star catalogue, after McMillan & Binney (2013, MNRAS 433, 1411).

In each trial potential, a distribution function f(J) is fitted to stars with errors, missing values and a known
selection. Actions come from the Stäckel approximation or, with `[tori]`, from a library of tori. See docs/survey.md.

=====================================================  =========================================
In the paper                                           Module
=====================================================  =========================================
Eqs. 2-6, the quasi-isothermal discs                   `model.kernels`, `model.distribution`
Eqs. 13 and 22, luminosity and selection functions     `hpcgal.observations`
Eq. 18, the catalogue's likelihood                     `fitting.objective`
Eq. 24, a torus's visibility φ                         `model.tori.visibility`
Eqs. 26 and 35-37, the likelihood by tori, and N_eff   `fitting.tori.objective`
Eq. 27, the line-of-sight integral                     `model.tori.kernels`
Eq. 28, the normalisation 1/A                          `model.volume`
Eqs. 29-32, a star's sample points                     `model.sightlines`
Section 3.4, the sampling density f_S                  `model.populations`, `model.tori.sampling`
Section 5, the same points in every potential          `model.samples`, `fitting.scan`
=====================================================  =========================================

Examples
--------
>>> settings = {"mock": {"count": 300}, "sampling": {"volume_points": 4096}}
>>> log_l = hpcgal.survey.likelihood(hpcgal.survey.mock_table(settings), settings, quiet=True)
>>> log_l({"z_d": 0.3}) > log_l({"z_d": 3.0})
True
"""

from hpcgal.app.method import Method
from hpcgal.survey.output.diagnostics import SurveyDiagnostics
from hpcgal.survey.settings import Settings

METHOD: Method[Settings, SurveyDiagnostics] = Method("survey", Settings)
fit, run, likelihood, mock_table = METHOD.fit, METHOD.run, METHOD.likelihood, METHOD.mock_table

__all__ = ["Settings", "SurveyDiagnostics", "fit", "likelihood", "mock_table", "run"]
