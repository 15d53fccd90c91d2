"""Turn the fits into a result: estimates, diagnostics, warnings and arrays."""

import inspect
from typing import Any, NamedTuple

import numpy as np
from astropy.units import Quantity

from hpcgal.app.potential_settings import unit_of
from hpcgal.app.progress import Reporter
from hpcgal.inference.parameters import Space
from hpcgal.inference.surface import Surface
from hpcgal.io.parallel import Slices
from hpcgal.io.results import Estimate, Result
from hpcgal.potentials import mcmillan2011
from hpcgal.survey.comparison import QUANTITIES, Comparison
from hpcgal.survey.data import Census
from hpcgal.survey.guess import OUTLIERS
from hpcgal.survey.likelihood import Fit
from hpcgal.survey.samples import Samples
from hpcgal.survey.settings import Settings

NOISY = 1 / 3  # of the statistical error
MANY_OUTLIERS = 0.05
FEW_STARS = 100
LEAST_GAP, RARE_GAP = 0.01, 2.2  # a histogram's gap is a misfit if above the first, and above the second over √N
SHARES = [f"{name}_fraction" for name in OUTLIERS]


class Outcome(NamedTuple):
    """`fits` go with the surface's points. The members after `settled` are for the potential at its peak."""

    space: Space
    fits: list[Fit]
    surface: Surface | None
    settled: bool
    best: Fit
    axes: np.ndarray  # these two are `Likelihood.uncertainty`
    shifts: np.ndarray
    speed: float


class Findings:
    def __init__(self, reporter: Reporter) -> None:
        self.warn = reporter.warn
        self.estimates: dict[str, Estimate] = {}
        self.notes: dict[str, str] = {}
        self.numerical_errors: dict[str, float] = {}
        self.on_edge: list[str] = []
        self.arrays: dict[str, Any] = {}
        self.units: dict[str, str] = {}

    def store(self, name: str, values: Any, unit: str = "") -> None:
        self.arrays[name], self.units[name] = values, unit

    def hold(self, name: str, value: float, unit: str) -> None:
        self.estimates[name], self.notes[name] = Estimate(value, unit=unit), "held fixed"


def summarise(
    settings: Settings, outcome: Outcome, samples: Samples, census: Census, comparison: Comparison, reporter: Reporter
) -> Result:
    found = Findings(reporter)
    if outcome.surface:
        _report_potential(found, list(settings.scanned), outcome.surface, outcome.fits)
    for name, value in (_named_values(settings) | settings.middle).items():
        if name not in settings.scanned:
            found.hold(name, value, unit_of(name))
    _report_df(found, outcome)
    _report_stars(found, comparison, samples)
    _warn_of_noise(found)
    if settings.data.file and list(settings.scanned) == ["z_d"]:
        found.warn(
            "z_d's interval holds sun.distance and the disc's mass fixed, and 0.1 kpc in the first moves z_d by about "
            "30 pc; to fit the mass too, start from survey_joint.toml"
        )
    misfits = _misfits(found, comparison, census)
    unconverged = sum(not fit.converged for fit in [*outcome.fits, outcome.best])
    if unconverged:
        found.warn(
            f"not converged: the distribution function's peak was not reached in {unconverged} of "
            f"{len(outcome.fits) + 1} potentials; start it nearer, or hold some of it with df.fixed"
        )
    if not outcome.settled:
        found.warn("not converged: the likelihood is too rough to locate its peak; narrow the scan")
    converged = outcome.settled and not unconverged
    for fault in ["poor fit"] * bool(misfits) + ["not converged"] * (not converged):
        found.notes |= {name: f"{fault}; {found.notes[name]}" for name in settings.scanned}
    diagnostics = {
        "stars_used": census.used,
        **{
            f"stars_{kind}": census.left_out[kind] for kind in ("outside_selection", "outside_luminosity", "incomplete")
        },
        "sample_points": samples.point_count,
        "potentials": len(outcome.fits) + 1,
        "ln_likelihood": outcome.best.ln_likelihood,
        "circular_speed": outcome.speed,
        "converged": converged,
        "on_edge": bool(found.on_edge),
        "poor_fit": bool(misfits),
        "mock": settings.data.file is None,
        "parameters_on_edge": found.on_edge,
        "numerical_error": found.numerical_errors,
        "histogram_gaps": {name: histogram.gap for name, histogram in comparison.histograms.items()},
        "scanned": list(settings.scanned),
        "notes": found.notes,
        "truth": {} if settings.data.file else _truth(settings, outcome.space),
    }
    return Result(found.estimates, diagnostics, found.arrays, found.units)


def _named_values(settings: Settings) -> dict[str, float]:
    """z_d and R_d as the potential's section gives them, if it is the paper's."""
    section, defaults = settings.potential, inspect.signature(mcmillan2011).parameters
    if section.parts or section.function:
        return {}
    return {name: _number(section.parameters.get(name, defaults[name].default), name) for name in ("z_d", "R_d")}


def _number(value: Any, name: str) -> float:
    quantity = Quantity(value)
    return float(quantity.to_value(unit_of(name)) if str(quantity.unit) else quantity)


def _truth(settings: Settings, space: Space) -> dict[str, float]:
    given = settings.potential.build().parameters | settings.potential.parameters
    potential = {name: _number(given[name], name) for name in settings.scan if given.get(name) is not None}
    return potential | _named_values(settings) | {p.name: p.start for p in space.parameters} | dict.fromkeys(SHARES, 0)


def _report_potential(found: Findings, names: list[str], surface: Surface, fits: list[Fit]) -> None:
    noise = np.array([fit.noise for fit in fits])
    # Noise that tilts the surface by one unit along an axis moves the peak by that axis.
    numerical_errors = np.linalg.norm(surface.axes @ surface.slopes(noise), axis=1)
    for index, name in enumerate(names):
        value, (low, high), unit = surface.peak[index], surface.intervals[index], unit_of(name)
        edges, numerical = (surface.low[index], surface.high[index]), numerical_errors[index]
        found.estimates[name], found.numerical_errors[name] = Estimate(value, low, high, unit), numerical
        found.notes[name] = f"± {numerical:.2g} numerical"
        if low in edges or high in edges:
            found.on_edge.append(name)
            found.notes[name] = "at the edge" if value in edges else "interval cut by the edge"
            cause = f"the best {name} is at" if value in edges else f"the interval of {name} reaches"
            found.warn(f"{cause} the edge of the scan, so it is only a limit; widen scan.{name}, or use more stars")
        grid, drops = surface.profiles[index]
        found.store(f"profile/{name}/value", grid, unit)
        found.store(f"profile/{name}/ln_likelihood", -drops)
        found.store(f"scan/{name}", surface.points[:, index], unit)
    found.store("scan/ln_likelihood", surface.values)
    found.store("scan/numerical_error", np.linalg.norm(noise - surface.through(noise)(surface.peak), axis=1))
    found.store("scan/absolute_numerical_error", np.linalg.norm(noise, axis=1))
    found.store("scan/converged", [fit.converged for fit in fits])
    found.store("covariance", surface.axes @ surface.axes.T)


def _report_df(found: Findings, outcome: Outcome) -> None:
    space, x, surface = outcome.space, outcome.best.x, outcome.surface
    spread, shifts = outcome.axes, outcome.shifts
    if surface and len(x):
        # The parameters are also uncertain through the potential.
        follow = surface.slopes(np.array([fit.x for fit in outcome.fits])).T
        spread = np.hstack([spread, follow])
        shifts = shifts + follow @ surface.slopes(np.array([fit.noise for fit in outcome.fits]))
    numerical_errors = np.zeros(len(space.parameters))
    numerical_errors[space.free] = np.linalg.norm(shifts, axis=1) * space.slopes(x)
    error, on_edge = np.linalg.norm(spread, axis=1), np.zeros(len(space.parameters), bool)
    on_edge[space.free] = space.on_edge(x)
    values = np.array([space.values(x + step * error) for step in (0, -1, 1)])
    along_scan = np.array([space.values(fit.x) for fit in outcome.fits])
    for index, parameter in enumerate(space.parameters):
        name = parameter.name if parameter.name not in found.estimates else f"df_{parameter.name}"
        if not space.free[index]:
            found.hold(name, values[0, index], parameter.unit)
            continue
        value, low, high = values[:, index].tolist()
        found.estimates[name] = Estimate(value, low, high, parameter.unit)
        found.numerical_errors[name] = numerical_errors[index]
        if surface:
            found.store(f"scan/{name}", along_scan[:, index], parameter.unit)
        if on_edge[index] and name not in SHARES:
            found.on_edge.append(name)
            found.notes[name] = "at the edge"
            found.warn(f"{name} is at the edge of its range, {parameter.low:g} to {parameter.high:g}")
    if (share := values[0, -len(SHARES) :].sum()) > MANY_OUTLIERS:
        found.warn(
            f"{share:.0%} of the stars fit only as halo stars or bad measurements; check the table's units, "
            "errors and markers of missing values, and the distribution function"
        )


def _report_stars(found: Findings, comparison: Comparison, samples: Samples) -> None:
    luminosity = samples.volume.survey.luminosity
    found.store("luminosity/M", luminosity.magnitudes[::8], "mag")
    found.store("luminosity/density", luminosity.values[::8], "1/mag")
    for name, values in comparison.stars.items():
        found.store(f"stars/{name}", Slices(values), "kpc" * (name == "distance"))
    for name, histogram in comparison.histograms.items():
        for part, values in histogram._asdict().items():
            found.store(f"histograms/{name}/{part}", values, QUANTITIES[name] * (part == "edges"))


def _warn_of_noise(found: Findings) -> None:
    shares = {
        name: 2 * noise / (estimate.high - estimate.low)
        for name, noise in found.numerical_errors.items()
        if (estimate := found.estimates[name]).low is not None
        and estimate.high is not None
        and name not in found.on_edge
    }
    if noisy := [f"{name} ({share:.0%})" for name, share in shares.items() if share > NOISY]:
        found.warn(
            f"the numerical error, which no interval includes, is a large share of the statistical one for "
            f"{', '.join(noisy)}; raise the numbers of points in [sampling]"
        )


def _misfits(found: Findings, comparison: Comparison, census: Census) -> list[str]:
    if census.used < FEW_STARS:
        found.warn(f"there are only {census.used} stars; the intervals need about {FEW_STARS} or more to be trusted")
    allowed = max(LEAST_GAP, RARE_GAP / np.sqrt(census.used))
    gaps = {name: histogram.gap for name, histogram in comparison.histograms.items() if histogram.gap > allowed}
    if gaps:
        found.warn(
            f"the best model misplaces {', '.join(f'{gap:.0%} of the stars in {name}' for name, gap in gaps.items())} "
            "(see stars.png), so the estimates are biased; check [selection], [luminosity] and [df] against the survey"
        )
    return list(gaps)
