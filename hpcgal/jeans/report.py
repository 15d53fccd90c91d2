"""From the chains to the estimates, diagnostics and warnings of a result."""

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.inference.posterior import median_and_interval
from hpcgal.jeans.analysis import Analysis
from hpcgal.jeans.arrays import array_units, result_arrays
from hpcgal.jeans.checks import all_checks
from hpcgal.jeans.mock import truth
from hpcgal.jeans.models.laws import HEADLINE
from hpcgal.jeans.models.tilt import GRADIENT
from hpcgal.jeans.published import combine
from hpcgal.jeans.settings import Settings
from hpcgal.results import Estimate, Result


def report(analysis: Analysis, settings: Settings, reporter: Reporter) -> Result:
    """Collective."""
    sample, first = analysis.sample, settings.model.laws[0]
    fit, chain, draws = analysis.fits[first], analysis.chains[first], analysis.draws[first]
    units = HEADLINE | {unknown.name: unknown.unit for unknown in fit.unknowns if np.isinf(unknown.error)}
    estimates = {name: Estimate(*median_and_interval(draws[name]), unit) for name, unit in units.items()}
    estimates |= sample.census.sun
    _warn_of_unfinished(analysis, reporter)
    converged, on_edge = analysis.converged(first), fit.on_edge(chain.samples)
    checked = all_checks(analysis, settings, reporter)
    diagnostics = {
        "stars": int(sample.cells.sums["stars"].sum()),
        "populations": sample.names,
        "converged": converged,
        "effective_samples": chain.effective_samples,
        "on_edge": on_edge,
        "tilt_included": GRADIENT in draws,
        "truth": {} if settings.data.file else truth(settings, sample.names),
        "notes": _notes(analysis, on_edge, converged, reporter),
    }
    systematic = checked["distance_test"]["rho_dm"]["error"] if "distance_test" in checked else 0.0
    combined, curves = combine(draws["rho_dm"], systematic, settings.published.rho_dm)
    if settings.published.rho_dm:
        estimates["rho_dm_combined"] = combined
    arrays = result_arrays(analysis, settings) | {f"dark_matter/{name}": part for name, part in curves.items()}
    return Result(estimates, diagnostics | checked, arrays, array_units(arrays, analysis))


def _warn_of_unfinished(analysis: Analysis, reporter: Reporter) -> None:
    for name, chain in analysis.chains.items():
        if not analysis.fits[name].tracers.settled:
            reporter.warn(f"the {name} fit found no best tracer model; look at profiles.png, and narrow volume.heights")
        elif not chain.converged:
            reporter.warn(
                f"the {name} chain has not converged in {chain.length:,} steps ({chain.effective_samples:,.0f} "
                f"effective samples, R-hat {chain.r_hat:.3g}); raise sampler.most_steps and add --resume"
            )


def _notes(analysis: Analysis, on_edge: list[str], converged: bool, reporter: Reporter) -> dict[str, str]:
    notes = dict.fromkeys(on_edge + ["rho_dm_gev"] * ("rho_dm" in on_edge), "at the edge")
    for name in on_edge:
        reporter.warn(f"the best {name} lies on the edge of its range in [priors], so read its interval as a limit")
    cells = analysis.sample.cells
    low, high = cells.middles[np.flatnonzero(cells.side("both")["stars"].sum(axis=0))[[0, -1]]]
    if not low < 1 < high + 0.02:
        notes["surface_density_1kpc"] = "extrapolated"
        reporter.warn(f"the stars span |z| = {low:.2f} to {high:.2f} kpc, so Σ(1 kpc) rests on the force law alone")
    return notes if converged else notes | dict.fromkeys(HEADLINE, "not converged")
