"""The potential in which a sample of stars is phase-mixed, after Chu (2015).

Stars in a steady state keep their distribution in the true potential, and lose it in any other. The method needs their
positions and velocities, but no integrals of motion and no model of the stars. See docs/mixing.md.

Chu (2015), "Inferring the Gravitational Potential of the Milky Way", numbers no equations, so they are named here.

======================================================  ==========================================
In Chu (2015)                                           Module
======================================================  ==========================================
The 1-D power law and the 2-D logarithmic potential     `model.trials`
x_i(t) and v_i(t), and the average over time T          `model.flow`
The kernel density f(x, v; t | Φ)                       `model.kernel_sums`, `model.coordinates`
The likelihood ℓ(Φ) = Π f(x_i, v_i | Φ)                 `model.likelihood`
"Summary of the algorithm"                              `fitting.search`
Figures 1 to 3                                          `output.evolved_stars`, `output.figures`
"Lack of error bounds", which a bootstrap supplies      `fitting.bootstrap`, `output.intervals`
======================================================  ==========================================

Examples
--------
>>> settings = {"mock": {"count": 300, "truth": {"alpha": 1.5}}, "bootstrap": {"draws": 0}}
>>> stars = hpcgal.mixing.mock_table(settings)
>>> stars.colnames
['x', 'vx']
>>> 1.2 < hpcgal.mixing.fit(stars, settings, quiet=True).estimates["alpha"].value < 1.8
True
"""

from hpcgal.app.method import Method
from hpcgal.mixing.model.density import kernel_density
from hpcgal.mixing.output.diagnostics import MixingDiagnostics
from hpcgal.mixing.settings import Settings

METHOD: Method[Settings, MixingDiagnostics] = Method("mixing", Settings)
fit, run, likelihood, mock_table = METHOD.fit, METHOD.run, METHOD.likelihood, METHOD.mock_table

__all__ = ["MixingDiagnostics", "Settings", "fit", "kernel_density", "likelihood", "mock_table", "run"]
