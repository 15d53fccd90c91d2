"""What the fits say: estimates, diagnostics, warnings and arrays."""

import numpy as np

from hpcgal.app.potential_settings import unit_of
from hpcgal.inference.space import UnboundedSpace
from hpcgal.inference.surface import Surface
from hpcgal.io.parallel import Slices
from hpcgal.results import Estimate
from hpcgal.survey.fitting.objective import DfFit, StaeckelLikelihood
from hpcgal.survey.fitting.potential_values import disc_scales, stated_values
from hpcgal.survey.fitting.problem import SurveyProblem
from hpcgal.survey.model.populations import OUTLIER_FRACTIONS
from hpcgal.survey.output.comparison import QUANTITIES, compare
from hpcgal.survey.output.findings import SurveyFindings
from hpcgal.survey.settings import Settings

MANY_OUTLIERS = 0.05
FEW_STARS = 100
# A histogram fits poorly if its Kolmogorov-Smirnov distance is above the first, and above the second over √N.
MIN_KS_DISTANCE, KS_THRESHOLD = 0.01, 2.2


def add_potential(found: SurveyFindings, names: list[str], surface: Surface, fits: list[DfFit]) -> None:
    """`fits` go with the surface's points."""
    noise = np.array([fit.noise for fit in fits])
    # Noise that tilts the surface by one unit along an axis moves the peak by that axis.
    numerical_errors = np.linalg.norm(surface.axes @ surface.gradients(noise), axis=1)
    for index, name in enumerate(names):
        value, (low, high), unit = surface.peak[index], surface.intervals[index], unit_of(name)
        edges, numerical = (surface.low[index], surface.high[index]), numerical_errors[index]
        found.estimates[name], found.numerical_errors[name] = Estimate(value, low, high, unit), numerical
        if {value, low, high} & set(edges):
            found.at_edge(name, f"widen scan.{name}, or use more stars", only_interval=value not in edges)
        else:
            found.note(name, f"± {numerical:.2g} numerical")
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
    found: SurveyFindings,
    space: UnboundedSpace,
    surface: Surface,
    fits: list[DfFit],
    axes: np.ndarray,
    shifts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Store how f follows the potential, and widen `StaeckelLikelihood.uncertainty` by that."""
    if not len(axes):
        return axes, shifts
    along_scan = np.array([space.values(fit.x) for fit in fits]).T
    for parameter, values, is_free in zip(space.bounded.parameters, along_scan, space.bounded.is_free, strict=True):
        if is_free:
            found.store(f"scan/{_own_name(found, parameter.name)}", values, parameter.unit)
    follow = surface.gradients(np.array([fit.x for fit in fits])).T
    return np.hstack([axes, follow]), shifts + follow @ surface.gradients(np.array([fit.noise for fit in fits]))


def add_held(found: SurveyFindings, settings: Settings, values: dict[str, float]) -> None:
    """The potential's parameters that have no estimate yet."""
    for name, value in (disc_scales(settings) | values).items():
        if name not in found.estimates:
            found.hold(name, value, unit_of(name))


def add_df(found: SurveyFindings, space: UnboundedSpace, x: np.ndarray, axes: np.ndarray, shifts: np.ndarray) -> None:
    """`axes` give the intervals, and `shifts` the numerical errors."""
    numerical_errors, on_edge = np.zeros(len(space.bounded.parameters)), space.bounded.on_edge(space.cube(x))
    numerical_errors[space.bounded.is_free] = np.linalg.norm(shifts, axis=1) * space.derivatives(x)
    values = np.array([space.values(x + step * np.linalg.norm(axes, axis=1)) for step in (0, -1, 1)])
    for index, parameter in enumerate(space.bounded.parameters):
        name, (value, low, high) = _own_name(found, parameter.name), values[:, index].tolist()
        if not space.bounded.is_free[index]:
            found.hold(name, value, parameter.unit)
            continue
        found.estimates[name] = Estimate(value, low, high, parameter.unit)
        found.numerical_errors[name] = numerical_errors[index]
        if name in OUTLIER_FRACTIONS and high > 10 * low:
            found.note(name, "an upper limit")
        elif name not in OUTLIER_FRACTIONS and parameter.name in on_edge:
            found.at_edge(name, f"that range is {parameter.low:g} to {parameter.high:g}; check [df], or use more stars")
    if (share := values[0, -len(OUTLIER_FRACTIONS) :].sum()) > MANY_OUTLIERS:
        found.warn(
            f"{share:.0%} of the stars fit only as halo stars or bad measurements; check the table's units, "
            "errors and markers of missing values, and the distribution function"
        )


def add_catalogue(found: SurveyFindings, problem: SurveyProblem, likelihood: StaeckelLikelihood, best: DfFit) -> None:
    """Collective. The stars, and how well the best model matches them."""
    settings, star_counts, luminosity = problem.settings, problem.star_counts, problem.survey.luminosity
    columns, histograms = compare(problem.stars, likelihood, best.x, settings.seed)
    found.store("luminosity/M", luminosity.magnitudes[::8], "mag")
    found.store("luminosity/density", luminosity.values[::8], "1/mag")
    for name, values in columns.items():
        found.store(f"stars/{name}", Slices(values), "kpc" * (name == "distance"))
    for name, histogram in histograms.items():
        for part, values in histogram._asdict().items():
            found.store(f"histograms/{name}/{part}", values, QUANTITIES[name] * (part == "edges"))
    if star_counts.used < FEW_STARS:
        found.warn(
            f"there are only {star_counts.used} stars; the intervals need about {FEW_STARS} or more to be trusted"
        )
    gaps, allowed = (
        {name: each.ks_distance for name, each in histograms.items()},
        max(MIN_KS_DISTANCE, KS_THRESHOLD / star_counts.used**0.5),
    )
    if misfits := ", ".join(
        f"{ks_distance:.0%} of the stars in {name}" for name, ks_distance in gaps.items() if ks_distance > allowed
    ):
        found.poor_fit(
            f"the best model misplaces {misfits} (see the figure 'stars')",
            "check [selection], [luminosity], [sun], [potential] and [df] against the survey",
        )
    found.diagnostics |= {
        "stars_used": star_counts.used,
        "stars_outside_selection": star_counts.left_out["outside_selection"],
        "stars_outside_luminosity": star_counts.left_out["outside_luminosity"],
        "stars_incomplete": star_counts.left_out["incomplete"],
        "sample_points": problem.samples.point_count,
        "ln_likelihood": best.ln_likelihood,
        "circular_speed": likelihood.trial.circular_speed,
        "histogram_gaps": gaps,
    }


def add_convergence(found: SurveyFindings, fits: list[DfFit], search_converged: bool = True) -> None:
    """`search_converged` is whether the search among potentials did."""
    if unconverged := sum(not fit.converged for fit in fits):
        found.not_converged(
            f"the distribution function's peak was not reached in {unconverged} of {len(fits)} potentials",
            "start it nearer, or hold some of it with df.fixed",
        )
    if not search_converged:
        found.not_converged("the likelihood is too rough to locate its peak", "narrow the scan")
    found.diagnostics["potentials"] = len(fits)


def mock_truth(problem: SurveyProblem) -> dict[str, float] | None:
    """None for the user's own stars."""
    if (settings := problem.settings).data.file:
        return None
    potential = stated_values(settings, settings.potential.build())
    taken = {*settings.scan, *potential}
    df = {"df_" * (each.name in taken) + each.name: each.start for each in problem.df.parameters}
    return potential | df | dict.fromkeys(OUTLIER_FRACTIONS, 0)


def _own_name(found: SurveyFindings, name: str) -> str:
    """A parameter of the user's f may be named like one of the potential's."""
    return f"df_{name}" if name in found.estimates else name
