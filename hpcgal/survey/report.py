"""What the fits say: estimates, diagnostics, warnings and arrays."""

import inspect
from typing import Any

import numpy as np
from astropy.units import Quantity

from hpcgal.app.potential_settings import unit_of
from hpcgal.inference.parameters import Space
from hpcgal.inference.surface import Surface
from hpcgal.io.parallel import Slices
from hpcgal.potentials import mcmillan2011
from hpcgal.results import Estimate
from hpcgal.survey.comparison import QUANTITIES, compare
from hpcgal.survey.findings import Findings
from hpcgal.survey.guess import SHARES
from hpcgal.survey.likelihood import Fit, Likelihood
from hpcgal.survey.problem import Problem
from hpcgal.survey.settings import Settings

MANY_OUTLIERS = 0.05
FEW_STARS = 100
LEAST_GAP, RARE_GAP = 0.01, 2.2  # a histogram's gap is a misfit if above the first, and above the second over √N


def add_potential(found: Findings, names: list[str], surface: Surface, fits: list[Fit]) -> None:
    """`fits` go with the surface's points."""
    noise = np.array([fit.noise for fit in fits])
    # Noise that tilts the surface by one unit along an axis moves the peak by that axis.
    numerical_errors = np.linalg.norm(surface.axes @ surface.slopes(noise), axis=1)
    for index, name in enumerate(names):
        value, (low, high), unit = surface.peak[index], surface.intervals[index], unit_of(name)
        edges, numerical = (surface.low[index], surface.high[index]), numerical_errors[index]
        found.estimates[name], found.numerical_errors[name] = Estimate(value, low, high, unit), numerical
        found.notes[name] = f"± {numerical:.2g} numerical"
        advice = f"the edge of the scan, so it is only a limit; widen scan.{name}, or use more stars"
        if value in edges:
            found.at_edge(name, f"the best {name} is at {advice}")
        elif low in edges or high in edges:
            found.at_edge(name, f"the interval of {name} reaches {advice}", "interval cut by the edge")
        grid, drops = surface.profiles[index]
        found.store(f"profile/{name}/value", grid, unit)
        found.store(f"profile/{name}/ln_likelihood", -drops)
        found.store(f"scan/{name}", surface.points[:, index], unit)
    found.store("scan/ln_likelihood", surface.values)
    found.store("scan/numerical_error", np.linalg.norm(noise - surface.through(noise)(surface.peak), axis=1))
    found.store("scan/absolute_numerical_error", np.linalg.norm(noise, axis=1))
    found.store("scan/converged", [fit.converged for fit in fits])
    found.store("covariance", surface.axes @ surface.axes.T)


def through_potential(
    found: Findings, space: Space, surface: Surface, fits: list[Fit], axes: np.ndarray, shifts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Store how f follows the potential, and widen `Likelihood.uncertainty` by that."""
    if not len(axes):
        return axes, shifts
    along_scan = np.array([space.values(fit.x) for fit in fits]).T
    for parameter, values, is_free in zip(space.parameters, along_scan, space.free, strict=True):
        if is_free:
            found.store(f"scan/{_own_name(found, parameter.name)}", values, parameter.unit)
    follow = surface.slopes(np.array([fit.x for fit in fits])).T
    return np.hstack([axes, follow]), shifts + follow @ surface.slopes(np.array([fit.noise for fit in fits]))


def add_held(found: Findings, settings: Settings, values: dict[str, float]) -> None:
    """The potential's parameters that have no estimate yet."""
    for name, value in (_named_values(settings) | values).items():
        if name not in found.estimates:
            found.hold(name, value, unit_of(name))


def add_df(found: Findings, space: Space, x: np.ndarray, axes: np.ndarray, shifts: np.ndarray) -> None:
    """`axes` give the intervals, and `shifts` the numerical errors."""
    numerical_errors, on_edge = np.zeros((2, len(space.parameters)))
    numerical_errors[space.free] = np.linalg.norm(shifts, axis=1) * space.slopes(x)
    on_edge[space.free] = space.on_edge(x)
    values = np.array([space.values(x + step * np.linalg.norm(axes, axis=1)) for step in (0, -1, 1)])
    for index, parameter in enumerate(space.parameters):
        name, (value, low, high) = _own_name(found, parameter.name), values[:, index].tolist()
        if not space.free[index]:
            found.hold(name, value, parameter.unit)
            continue
        found.estimates[name] = Estimate(value, low, high, parameter.unit)
        found.numerical_errors[name] = numerical_errors[index]
        if name in SHARES and high > 10 * low:
            found.notes[name] = "an upper limit"
        elif name not in SHARES and on_edge[index]:
            found.at_edge(name, f"{name} is at the edge of its range, {parameter.low:g} to {parameter.high:g}")
    if (share := values[0, -len(SHARES) :].sum()) > MANY_OUTLIERS:
        found.warn(
            f"{share:.0%} of the stars fit only as halo stars or bad measurements; check the table's units, "
            "errors and markers of missing values, and the distribution function"
        )


def add_catalogue(found: Findings, problem: Problem, likelihood: Likelihood, best: Fit) -> None:
    """Collective. The stars, and how well the best model matches them."""
    settings, census, luminosity = problem.settings, problem.census, problem.survey.luminosity
    columns, histograms = compare(problem.stars, likelihood, best.x, settings.seed)
    found.store("luminosity/M", luminosity.magnitudes[::8], "mag")
    found.store("luminosity/density", luminosity.values[::8], "1/mag")
    for name, values in columns.items():
        found.store(f"stars/{name}", Slices(values), "kpc" * (name == "distance"))
    for name, histogram in histograms.items():
        for part, values in histogram._asdict().items():
            found.store(f"histograms/{name}/{part}", values, QUANTITIES[name] * (part == "edges"))
    if census.used < FEW_STARS:
        found.warn(f"there are only {census.used} stars; the intervals need about {FEW_STARS} or more to be trusted")
    gaps, allowed = {name: each.gap for name, each in histograms.items()}, max(LEAST_GAP, RARE_GAP / census.used**0.5)
    if misfits := ", ".join(f"{gap:.0%} of the stars in {name}" for name, gap in gaps.items() if gap > allowed):
        found.faults.append("poor fit")
        found.warn(
            f"the best model misplaces {misfits} (see stars.png), so the estimates are biased; "
            "check [selection], [luminosity] and [df] against the survey"
        )
    found.diagnostics |= {
        "stars_used": census.used,
        **{f"stars_{why}": census.left_out[why] for why in ("outside_selection", "outside_luminosity", "incomplete")},
        "sample_points": problem.samples.point_count,
        "ln_likelihood": best.ln_likelihood,
        "circular_speed": likelihood.galaxy.speed,
        "poor_fit": bool(misfits),
        "mock": settings.data.file is None,
        "histogram_gaps": gaps,
        "truth": {} if settings.data.file else _truth(settings, problem.space),
    }


def add_convergence(found: Findings, fits: list[Fit], settled: bool = True) -> None:
    """`settled` is whether the search among potentials did."""
    if unconverged := sum(not fit.converged for fit in fits):
        found.warn(
            f"not converged: the distribution function's peak was not reached in {unconverged} of "
            f"{len(fits)} potentials; start it nearer, or hold some of it with df.fixed"
        )
    if not settled:
        found.warn("not converged: the likelihood is too rough to locate its peak; narrow the scan")
    if unconverged or not settled:
        found.faults.insert(0, "not converged")
    found.diagnostics |= {"potentials": len(fits), "converged": settled and not unconverged}


def _own_name(found: Findings, name: str) -> str:
    """A parameter of the user's f may be named like one of the potential's."""
    return f"df_{name}" if name in found.estimates else name


def _named_values(settings: Settings) -> dict[str, float]:
    """z_d and R_d as the potential's section gives them, if it is the paper's."""
    section, defaults = settings.potential, inspect.signature(mcmillan2011).parameters
    if section.parts or section.function or section.model != "mcmillan2011":
        return {}
    return {name: _number(section.parameters.get(name, defaults[name].default), name) for name in ("z_d", "R_d")}


def _number(value: Any, name: str) -> float:
    quantity = Quantity(value)
    return float(quantity.to_value(unit_of(name)) if str(quantity.unit) else quantity)


def _truth(settings: Settings, space: Space) -> dict[str, float]:
    given = settings.potential.build().parameters | settings.potential.parameters
    potential = {name: _number(given[name], name) for name in settings.scan if given.get(name) is not None}
    return potential | _named_values(settings) | {p.name: p.start for p in space.parameters} | dict.fromkeys(SHARES, 0)
