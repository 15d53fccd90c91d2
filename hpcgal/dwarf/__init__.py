"""A dwarf galaxy's intrinsic velocity dispersion, size and mass, from repeat velocities of the stars in its field.

Each star may be a single member, a binary member or a Milky Way star, after Martinez et al. (2011, ApJ 738, 55).
Nested sampling gives the posterior and the evidence. See docs/dwarf.md.

| Martinez et al. (2011) | Module |
| --- | --- |
| Eqs. 1 to 5, 7 and 10: the mixture of populations, and membership | `model.membership` |
| Eqs. 3, 17 and 22: one star's likelihood | `model.likelihood_kernel` |
| Eq. 6: the members' surface density | `model.profiles` |
| Eq. 9, Table 1 and section 3.2: priors and posterior | `fitting.priors`, `fitting.sampling` |
| Eqs. 14 to 16: a star's mean velocity, its error and its χ² | `data.stars` |
| Eqs. 18 and 19: the binary term J | `model.binary_term`, `model.orbit_draws` |
| Section 3.2: periods, mass ratios and eccentricities | `model.binary_orbits` |
| Section 3.3: mocks | `data.mock` |
| Section 4: the mass within the half-light radius | `output.estimates` |
| Section 6: a third population | `model.membership` |

Examples
--------
>>> settings = {"mock": {"members": 30, "foreground": 0, "binary_fraction": 0}, "binaries": {"enabled": False}}
>>> spectra = hpcgal.dwarf.mock_table(settings)
>>> result = hpcgal.dwarf.fit(spectra, settings, quiet=True)
>>> 2 < result.estimates["sigma"].value < 6
True
"""

from hpcgal.app.method import Method
from hpcgal.dwarf.output.diagnostics import DwarfDiagnostics
from hpcgal.dwarf.settings import Settings

METHOD: Method[Settings, DwarfDiagnostics] = Method(
    "dwarf", Settings, exports="output.star_table:write_star_table", cpu_only=True
)
fit, run, likelihood, mock_table = METHOD.fit, METHOD.run, METHOD.likelihood, METHOD.mock_table

__all__ = ["DwarfDiagnostics", "Settings", "fit", "likelihood", "mock_table", "run"]
