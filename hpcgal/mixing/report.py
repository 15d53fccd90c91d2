"""The estimates, diagnostics and arrays of a finished fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.inference.least_squares import Fit
from hpcgal.mixing.bootstrap import Draws
from hpcgal.mixing.intervals import EDGE, MASS, Quantities, mixed_probability
from hpcgal.mixing.kinds import KINDS
from hpcgal.mixing.likelihood import Likelihood, Problem
from hpcgal.mixing.mock import true_model
from hpcgal.mixing.pictures import pictures
from hpcgal.mixing.search import Scan
from hpcgal.mixing.settings import TrialPotential
from hpcgal.results import Estimate, Result

UNMIXED = 0.01  # the probability below which a sample is flagged
ENERGY_ERROR = 0.03
UNFINISHED = 0.1  # of the draws


@dataclass(frozen=True)
class Outcome:
    likelihood: Likelihood
    peak: Fit
    scan: Scan
    draws: Draws

    @property
    def problem(self) -> Problem:
        return self.likelihood.problem


def report(outcome: Outcome, reporter: Reporter) -> Result:
    """Collective."""
    problem, draws, quantities = outcome.problem, outcome.draws, Quantities(outcome.problem.family.box, outcome.draws)
    values, drawn = quantities.named(quantities.value), bool(len(draws.found))
    low, high = map(quantities.named, quantities.ends()) if drawn else ({}, {})
    diagnostics = _checks(outcome, quantities, reporter)
    for name in diagnostics["no_interval"] if drawn else ():
        del low[name], high[name]
    estimates = {
        name: Estimate(values[name], low.get(name), high.get(name), unit) for name, unit in quantities.units.items()
    }
    diagnostics["notes"] = _notes(outcome, quantities, diagnostics)
    if not problem.settings.data.file:
        diagnostics["truth"] = _truth(outcome)
    arrays, units = pictures(problem, outcome.likelihood.stars, outcome.peak.places)
    arrays |= {"scan/parameters": np.array(list(outcome.scan.axes)), "scan/ln_likelihood": outcome.scan.ln_likelihood}
    arrays |= {f"scan/values/{name}": axis for name, axis in outcome.scan.axes.items()}
    units |= {f"scan/values/{name}": quantities.units[name] for name in outcome.scan.axes}
    if drawn:
        arrays |= {"bootstrap/misfits": draws.misfits, "bootstrap/observed_misfits": draws.observed_misfits}
        for (name, unit), column in zip(quantities.units.items(), quantities.plain(quantities.found).T, strict=True):
            arrays[f"bootstrap/values/{name}"], units[f"bootstrap/values/{name}"] = column, unit
    return Result(estimates, diagnostics, arrays, units)


def _checks(outcome: Outcome, quantities: Quantities, reporter: Reporter) -> dict[str, Any]:
    problem, peak, draws, box = outcome.problem, outcome.peak, outcome.draws, outcome.problem.family.box
    outermost = np.maximum(abs(peak.places - 0.5), abs(quantities.value[: len(box.names)] - 0.5))
    checks: dict[str, Any] = {
        "stars": problem.count,
        "ln_likelihood": -peak.squares / 2,
        "converged": peak.converged,
        "on_edge": [name for name, place in zip(box.names, outermost, strict=True) if place > 0.5 - EDGE],
        "unmeasured": np.array(box.names)[outcome.draws.unmeasured].tolist(),
        "mixed": None,
        "mixed_probability": None,
        "neighbours": outcome.likelihood.neighbours,
        "sum_error": outcome.likelihood.sum_error(peak.places),
        "energy_error": _energy_error(outcome),
        "peak": quantities.named(quantities.peak),
        "fixed": problem.family.fixed,
    }
    checks["no_interval"] = _without_interval(problem.settings.potential, checks["unmeasured"], checks["on_edge"])
    if MASS in quantities.units:
        checks["report_radius"] = outcome.draws.radius
    if len(draws.found):
        probability = mixed_probability(draws.observed_misfits, draws.misfits)
        checks |= {"mixed": probability >= UNMIXED, "mixed_probability": probability, "shortcut": draws.shortcut}
        biases = quantities.bias / np.maximum(quantities.ends()[1] - quantities.value, 1e-12)
        checks["bias_in_errors"] = dict(zip(quantities.units, biases.tolist(), strict=True))
        if probability < UNMIXED:
            reporter.warn(
                f"the stars are not phase-mixed in any trial potential (p = {probability:.1g}), so the estimates and "
                "their intervals are not to be trusted. Look for streams, a wrong centre, a selection or errors that "
                "were not given, or too narrow a family of potentials"
            )
        if (unfinished := np.mean(~draws.converged)) > UNFINISHED:
            reporter.warn(f"{unfinished:.0%} of the bootstrap's fits did not converge, so intervals may be too narrow")
    if not peak.converged:
        reporter.warn("the optimiser did not converge; fit fewer parameters, or narrow their ranges")
    for name in [name for name in checks["on_edge"] if name not in checks["unmeasured"]]:
        reporter.warn(f"{name} lies on the edge of its range; widen potential.ranges.{name}, or fix it")
    if checks["energy_error"] > ENERGY_ERROR:
        reporter.warn(
            f"orbits change their energy by {checks['energy_error']:.1%}; raise averaging.steps or, if the potential "
            "is your own, give its symmetry or smooth its finest features"
        )
    return checks


def _without_interval(section: TrialPotential, unmeasured: list[str], on_edge: list[str]) -> list[str]:
    """Those that may trade off with an unmeasured parameter, further than draws about one peak can show."""
    if not section.is_built_in:
        return [name for name in section.fitted if unmeasured and name not in unmeasured]
    return [name for name in section.fitted if {*unmeasured, *on_edge} & set(KINDS[section.kind][name].rests_on)]


def _energy_error(outcome: Outcome) -> float:
    """The mean change over the averaging time, as a share of the star's kinetic energy. A lost star counts as 1."""
    problem, start = outcome.problem, outcome.likelihood.stars.pilots
    trial = problem.family.at(outcome.peak.places)
    end = problem.flow(outcome.peak.places).moved(start, problem.periods / 2)
    # By the virial theorem this is the kinetic energy on average, and it does not vanish at a turning point.
    kinetic = ((start[3:] ** 2).sum(axis=0) + abs(trial.shape.virial(start[:3]))) / 4
    return float(np.mean(np.fmin(abs(trial.jacobi(end) - trial.jacobi(start)) / np.maximum(kinetic, 1e-12), 1)))


def _notes(outcome: Outcome, quantities: Quantities, checks: dict[str, Any]) -> dict[str, str]:
    notes: dict[str, list[str]] = {name: [] for name in quantities.units}
    family, drawn = outcome.problem.family, len(outcome.draws.found)
    for number, name in enumerate(family.box.names):
        if name in checks["no_interval"]:
            notes[name].append("no interval until the unmeasured parameters are fixed")
        elif name in checks["unmeasured"]:
            notes[name].append("not measured by these stars")
        if name in checks["on_edge"]:
            notes[name].append("on the edge of its range")
        if drawn and not notes[name] and abs(quantities.ends()[:, number] - 0.5).max() > 0.5:
            notes[name].append("the interval is cut by the range")
    if MASS in notes:
        notes[MASS].append(f"within {checks['report_radius']:.4g} kpc")
    if "speed" in notes and family.section.is_built_in and "radius" in family.fixed:
        notes["speed"].append(f"at {family.fixed['radius']:.4g} kpc")
    for name, (low, high) in outcome.problem.settings.report.published.items():
        if drawn and name not in checks["no_interval"]:
            notes[name].append(
                "95%: " + " to ".join(f"{quantities.named(end)[name]:.4g}" for end in quantities.ends(0.95))
            )
        notes[name].append(f"published 95%: {low:.4g} to {high:.4g}")
    faults = ["not mixed"] * (checks["mixed"] is False) + ["not converged"] * (not checks["converged"])
    return {name: "; ".join(faults + words) for name, words in notes.items() if faults + words}


def _truth(outcome: Outcome) -> dict[str, float]:
    fitted, (family, values) = outcome.problem.family, true_model(outcome.problem.settings)
    trial, truth = family.build(values), {name: values[name] for name in fitted.box.names}
    if "speed" in truth and fitted.section.is_built_in and "radius" in fitted.fixed:
        pivot = np.eye(3)[:, :1] * fitted.fixed["radius"] / family.scales.length
        truth["speed"] = float(np.sqrt(trial.shape.virial(pivot)[0]))
    if fitted.dimensions == 3:
        truth[MASS] = family.enclosed_mass(trial, outcome.draws.radius)
    return truth
