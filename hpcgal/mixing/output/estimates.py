"""The estimates, diagnostics and arrays of a finished fit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hpcgal.inference.least_squares import LeastSquaresFit
from hpcgal.mixing.data.mock import true_model
from hpcgal.mixing.fitting.bootstrap import BootstrapDraws
from hpcgal.mixing.fitting.search import LikelihoodScan
from hpcgal.mixing.model.kinds import KINDS
from hpcgal.mixing.model.likelihood import FitSetup, MixingLikelihood
from hpcgal.mixing.output.diagnostics import MixingDiagnostics
from hpcgal.mixing.output.evolved_stars import evolved_stars
from hpcgal.mixing.output.intervals import MASS, BootstrapEstimates, mixed_probability
from hpcgal.mixing.settings import TrialPotentialSection
from hpcgal.potentials.base import TURNING
from hpcgal.results import Estimate, Result
from hpcgal.results.findings import AT_EDGE, Findings

MIN_MIXED_PROBABILITY = 0.01
MAX_ENERGY_ERROR = 0.03
MAX_UNCONVERGED = 0.1  # of the bootstrap's fits


@dataclass(frozen=True)
class FitOutcome:
    likelihood: MixingLikelihood
    peak: LeastSquaresFit
    scan: LikelihoodScan
    draws: BootstrapDraws

    @property
    def setup(self) -> FitSetup:
        return self.likelihood.setup


def result_of(outcome: FitOutcome, warn: Callable[[str], None]) -> Result[MixingDiagnostics]:
    """Collective."""
    findings, estimates = Findings(warn), BootstrapEstimates(outcome.setup.family.space, outcome.draws)
    diagnostics = _diagnostics(outcome, estimates)
    values, drawn = estimates.named(estimates.value), bool(len(outcome.draws.found))
    low, high = map(estimates.named, estimates.ends()) if drawn else ({}, {})
    for name, unit in estimates.units.items():
        interval = (None, None) if name in diagnostics["no_interval"] else (low.get(name), high.get(name))
        findings.estimates[name] = Estimate(values[name], *interval, unit)
    if MASS in values and set(values) <= {MASS, *TURNING}:  # turning a model does not change its mass
        findings.hold(MASS, values[MASS], estimates.units[MASS])
    with_interval = [name for name, each in findings.estimates.items() if diagnostics["mixed"] and each.low is not None]
    _judge_fit(findings, outcome, diagnostics)
    _judge_parameters(findings, outcome, estimates, diagnostics, with_interval)
    _add_notes(findings, outcome, estimates, with_interval)
    _store_arrays(findings, outcome, estimates)
    return findings.result(diagnostics, None if outcome.setup.settings.data.file else _truth(outcome))


def _diagnostics(outcome: FitOutcome, estimates: BootstrapEstimates) -> MixingDiagnostics:
    setup, peak, draws, family = outcome.setup, outcome.peak, outcome.draws, outcome.setup.family
    unmeasured = np.array(family.space.names)[draws.unmeasured].tolist()
    diagnostics = MixingDiagnostics(
        stars=setup.count,
        ln_likelihood=-peak.sum_squares / 2,
        unmeasured=unmeasured,
        mixed=None,
        mixed_probability=None,
        neighbours=outcome.likelihood.neighbours,
        sum_error=outcome.likelihood.sum_error(peak.cube),
        energy_error=_energy_error(outcome),
        peak=estimates.named(estimates.peak),
        fixed=family.not_fitted(peak.cube),
        symmetry=family.symmetry,
        no_interval=_without_interval(setup.settings.potential, unmeasured, estimates.on_edge),
    )
    if MASS in estimates.units:
        diagnostics["report_radius"] = draws.radius
    if len(draws.found):
        diagnostics["mixed_probability"] = probability = mixed_probability(draws.observed_misfits, draws.misfits)
        diagnostics["mixed"], diagnostics["shortcut"] = probability >= MIN_MIXED_PROBABILITY, draws.shortcut
        biases = estimates.bias / np.maximum(estimates.ends()[1] - estimates.value, 1e-12)
        diagnostics["bias_in_errors"] = dict(zip(estimates.units, biases.tolist(), strict=True))
    return diagnostics


def _judge_fit(findings: Findings, outcome: FitOutcome, diagnostics: MixingDiagnostics) -> None:
    if diagnostics["mixed"] is False:
        findings.poor_fit(
            f"the stars are not phase-mixed in any trial potential (p = {diagnostics['mixed_probability']:.1g})",
            "look for streams, a wrong centre, a selection or errors that were not given, or too narrow a family of "
            "potentials",
            note="not mixed",
        )
    advice = "fit fewer parameters, or narrow their ranges"
    if not outcome.peak.converged:
        findings.not_converged("the optimiser did not reach the likelihood's peak", advice)
    if len(outcome.draws.found) and (share := np.mean(~outcome.draws.converged)) > MAX_UNCONVERGED:
        findings.not_converged(f"{share:.0%} of the bootstrap's fits ended early, so intervals may be narrow", advice)
    if diagnostics["energy_error"] > MAX_ENERGY_ERROR:
        findings.warn(
            f"orbits change their energy by {diagnostics['energy_error']:.1%}; raise averaging.steps or, if the "
            "potential is your own, give its symmetry or smooth its finest features"
        )


def _judge_parameters(
    findings: Findings,
    outcome: FitOutcome,
    estimates: BootstrapEstimates,
    diagnostics: MixingDiagnostics,
    with_interval: list[str],
) -> None:
    for index, name in enumerate(outcome.setup.family.space.names):
        advice = f"widen potential.ranges.{name}, or fix it"
        if name in diagnostics["no_interval"]:
            findings.note(name, "no interval until the unmeasured parameters are fixed")
        elif name in diagnostics["unmeasured"]:
            findings.note(name, "not measured by these stars")
        if name in diagnostics["unmeasured"]:
            if name in estimates.on_edge:  # where the likelihood is flat this is no limit, and needs no warning
                findings.on_edge.append(name)
                findings.note(name, AT_EDGE)
        elif name in estimates.on_edge:
            findings.at_edge(name, advice)
        elif name in with_interval and abs(estimates.ends()[:, index] - 0.5).max() > 0.5:
            findings.at_edge(name, advice, only_interval=True)


def _add_notes(
    findings: Findings, outcome: FitOutcome, estimates: BootstrapEstimates, with_interval: list[str]
) -> None:
    family = outcome.setup.family
    if MASS in estimates.units:
        findings.note(MASS, f"within {outcome.draws.radius:.4g} kpc")
    if "speed" in estimates.units and family.section.is_built_in and "radius" in family.fixed:
        findings.note("speed", f"at {family.fixed['radius']:.4g} kpc")
    for name, (low, high) in outcome.setup.settings.report.published.items():
        if name in with_interval:
            ends = (estimates.named(end)[name] for end in estimates.ends(0.95))
            findings.note(name, "95%: " + " to ".join(f"{end:.4g}" for end in ends))
        findings.note(name, f"published 95%: {low:.4g} to {high:.4g}")


def _store_arrays(findings: Findings, outcome: FitOutcome, estimates: BootstrapEstimates) -> None:
    scan, draws = outcome.scan, outcome.draws
    for name, (values, unit) in evolved_stars(outcome.setup, outcome.likelihood.stars, outcome.peak.cube).items():
        findings.store(name, values, unit)
    findings.store("scan/parameters", np.array(list(scan.axes)))
    findings.store("scan/ln_likelihood", scan.ln_likelihood)
    for name, axis in scan.axes.items():
        findings.store(f"scan/values/{name}", axis, estimates.units[name])
    if len(draws.found):
        findings.store("bootstrap/misfits", draws.misfits)
        findings.store("bootstrap/observed_misfits", draws.observed_misfits)
        for (name, unit), column in zip(estimates.units.items(), estimates.physical(estimates.found).T, strict=True):
            findings.store(f"bootstrap/values/{name}", column, unit)


def _without_interval(section: TrialPotentialSection, unmeasured: list[str], on_edge: list[str]) -> list[str]:
    """Parameters that may trade off with an unmeasured one, further than draws about one peak can show."""
    if not section.is_built_in:
        return [name for name in section.fitted if unmeasured and name not in unmeasured]
    loose = {*unmeasured, *on_edge}
    return [name for name in section.fitted if loose & set(KINDS[section.kind][name].degenerate_with)]


def _energy_error(outcome: FitOutcome) -> float:
    """The mean change over the averaging time, as a share of the star's kinetic energy. A lost star counts as 1."""
    setup, start = outcome.setup, outcome.likelihood.stars.pilots
    trial = setup.family.at(outcome.peak.cube)
    end = setup.flow_in(trial).moved(start, setup.periods / 2)
    # By the virial theorem this is the kinetic energy on average, and it does not vanish at a turning point.
    kinetic = ((start[3:] ** 2).sum(axis=0) + abs(trial.shape.virial(start[:3]))) / 4
    return float(np.mean(np.fmin(abs(trial.jacobi(end) - trial.jacobi(start)) / np.maximum(kinetic, 1e-12), 1)))


def _truth(outcome: FitOutcome) -> dict[str, float]:
    fitted, (family, values) = outcome.setup.family, true_model(outcome.setup.settings)
    trial, truth = family.build(values), {name: values[name] for name in fitted.space.names}
    if "speed" in truth and fitted.section.is_built_in and "radius" in fitted.fixed:
        pivot = np.eye(3)[:, :1] * fitted.fixed["radius"] / family.scales.length
        truth["speed"] = float(np.sqrt(trial.shape.virial(pivot)[0]))
    if fitted.dimensions == 3:
        truth[MASS] = family.enclosed_mass(trial, outcome.draws.radius)
    return truth
