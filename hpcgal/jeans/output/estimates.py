"""From the chains to the estimates, diagnostics and warnings of a result."""

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.inference.posterior import median_and_interval
from hpcgal.jeans.data.cells import HeightCells
from hpcgal.jeans.data.mock import truth
from hpcgal.jeans.fitting.analysis import JeansAnalysis
from hpcgal.jeans.model.force_laws import MAIN_UNITS, is_nuisance
from hpcgal.jeans.model.tilt import TILT_GRADIENT
from hpcgal.jeans.output.arrays import array_units, result_arrays
from hpcgal.jeans.output.checks import goodness_of, run_checks
from hpcgal.jeans.output.diagnostics import JeansDiagnostics
from hpcgal.jeans.output.published import combine
from hpcgal.jeans.settings import Settings
from hpcgal.results import Estimate, Findings, Result

PRIOR_KEYS = {"surface_density_stars": "stars", "z_h": "z_h", "rho_dm": "rho_dm"}


def report(analysis: JeansAnalysis, settings: Settings, reporter: Reporter) -> Result[JeansDiagnostics]:
    """Collective."""
    sample, first, findings = analysis.sample, settings.model.laws[0], Findings(reporter.warn)
    fit, chain, draws = analysis.fits[first], analysis.chains[first], analysis.draws[first]
    units = MAIN_UNITS | {parameter.name: parameter.unit for parameter in fit.parameters if not is_nuisance(parameter)}
    findings.estimates |= {name: Estimate(*median_and_interval(draws[name]), unit) for name, unit in units.items()}
    findings.estimates |= sample.star_counts.sun
    _judge_convergence(analysis, first, findings)
    diagnostics = JeansDiagnostics(
        stars=int(sample.cells.sums["stars"].sum()),
        populations=sample.names,
        effective_samples=chain.effective_samples,
        tilt_included=TILT_GRADIENT in draws,
        **goodness_of(fit),
    )
    run_checks(analysis, settings, reporter, findings, diagnostics)
    for name in fit.on_edge(chain.samples):
        advice = (
            f"look at its posterior, and at priors.{PRIOR_KEYS[name]}"
            if name in PRIOR_KEYS
            else "look at its posterior"
        )
        findings.at_edge(name, advice, derived=["rho_dm_gev"] * (name == "rho_dm"))
    _note_extrapolation(sample.cells, findings)

    systematic = diagnostics["distance_test"]["rho_dm"]["error"] if "distance_test" in diagnostics else 0.0
    combined, curves = combine(draws["rho_dm"], systematic, settings.published.rho_dm)
    if settings.published.rho_dm:
        findings.estimates["rho_dm_combined"] = combined
    arrays = result_arrays(analysis, settings) | {f"dark_matter/{name}": part for name, part in curves.items()}
    for name, unit in array_units(arrays, analysis).items():
        findings.store(name, arrays[name], unit)
    return findings.result(diagnostics, None if settings.data.file else truth(settings, sample.names))


def _judge_convergence(analysis: JeansAnalysis, first: str, findings: Findings) -> None:
    """The estimates rest on the first law's fit alone; any other gets only a warning."""
    for name, chain in analysis.chains.items():
        if analysis.converged(name):
            continue
        if analysis.fits[name].tracers.converged:
            evidence = (
                f"the {name} chain has {chain.effective_samples:,.0f} effective samples and an R-hat of "
                f"{chain.r_hat:.3g} after {chain.length:,} steps"
            )
            advice = "raise sampler.most_steps; a run in a folder can then be resumed"
        else:
            evidence = f"the {name} fit found no best tracer model"
            advice = "look at the figure 'profiles', and narrow volume.heights"
        if name == first:
            findings.not_converged(evidence, advice)
        else:
            findings.warn(f"{evidence}, so that comparison has not converged; {advice}")


def _note_extrapolation(cells: HeightCells, findings: Findings) -> None:
    low, high = cells.centres[np.flatnonzero(cells.side("both")["stars"].sum(axis=0))[[0, -1]]]
    if not low < 1 < high + 0.02:
        findings.note("surface_density_1kpc", "extrapolated")
        findings.warn(f"the stars span |z| = {low:.2f} to {high:.2f} kpc, so Σ(1 kpc) rests on the force law alone")
