"""What a user must know before trusting a fit: notes for the table of estimates, and warnings."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hpcgal.dwarf.binary_term import is_unexplained
from hpcgal.dwarf.likelihood import Model
from hpcgal.dwarf.priors import Space, Values, parameter
from hpcgal.dwarf.search import FEWEST_MEMBERS, Found
from hpcgal.dwarf.settings import Settings
from hpcgal.inference.nested import Posterior
from hpcgal.inference.posterior import density, quantiles

UNRESOLVED = float(np.exp(-2))  # the posterior's height at an edge, over its peak's: within 2σ for a Gaussian
STUCK = 0.7  # the correlation of a chain's end with its start
CLEAR_LEAD = 3.0
TOLERATED_ERROR = 5  # times `binaries.error`
Warn = Callable[[str], None]


class Fit(NamedTuple):
    settings: Settings
    model: Model
    found: Found
    space: Space
    posterior: Posterior


def check(fit: Fit, values: Values, table: Values, warn: Warn) -> dict[str, Any]:
    """Diagnostics, from the posterior's `values` and the `table` of stars."""
    diagnostics = _check_binaries(fit, table, warn) | _check_edges(fit, values, warn)
    # The foreground's Gaussians may mix slowly without harm to the galaxy's parameters.
    correlations, finished = dict(zip(fit.space.free, fit.posterior.correlations, strict=True)), fit.posterior.finished
    converged = finished and all(correlations.get(name, 0) < STUCK for name in ("sigma", "v_sys"))
    if not converged:
        diagnostics["notes"]["sigma"] = "did not converge"
        cause = "its chains mixed poorly; raise sampler.live_points, or narrow the priors"
        warn(f"the sampler did not converge: {cause if finished else 'it reached sampler.most_calls'}")
    if (members := table["p_member"].sum()) < FEWEST_MEMBERS and fit.found.layout.components:
        warn(f"no galaxy is clearly found: the best peak has {members:.1f} members")
    if fit.found.lead < CLEAR_LEAD:
        warn(f"a peak at {fit.found.rival:.0f} km/s fits about as well; if it is the galaxy, set priors.v_sys round it")
    return {"converged": converged} | diagnostics


def _check_binaries(fit: Fit, table: Values, warn: Warn) -> dict[str, Any]:
    """Only stars that may be members matter."""
    if not fit.model.table:
        return {}
    stars, term, start, matters = fit.model.stars, fit.model.table.members, fit.found.start, table["p_member"] > 0.05
    near = np.abs(stars.v - start["v_sys"]) < 3 * np.sqrt(start["sigma"] ** 2 + stars.variance)
    if unexplained := stars.labels[(matters | near) & is_unexplained(term.least_chi2, stars.epochs)].tolist():
        warn(f"no orbit explains the velocities of {_listed(unexplained)}; add pulsating stars to sample.exclude")
    errors = term.error * matters
    if noisy := stars.labels[errors > TOLERATED_ERROR * fit.settings.binaries.error].tolist():
        warn(f"the binary term of {_listed(noisy)} is good to only {errors.max():.0%}; a lower binaries.error helps")
    return {"binary_error": float(errors.max()), "unexplained_stars": unexplained}


def _listed(labels: list[str]) -> str:
    return ", ".join(labels[:5]) + f" and {len(labels) - 5} more" * (len(labels) > 5)


def _edges(fit: Fit, values: Values, name: str) -> tuple[bool, bool]:
    """Whether the posterior is still high at the low end, and at the high end, of the prior's range."""
    if name not in fit.space.free:
        return False, False
    scale = np.log if parameter(name).logarithmic else np.asarray
    grid, heights = density(scale(values[name]), fit.posterior.weights)
    low, high = scale(fit.space.free[name](np.array([0.0, 1.0])))
    reach, top = 0.03 * (grid[-1] - grid[0]), UNRESOLVED * heights.max()
    return bool(grid[0] - low < reach and heights[0] > top), bool(high - grid[-1] < reach and heights[-1] > top)


def _check_edges(fit: Fit, values: Values, warn: Warn) -> dict[str, Any]:
    notes, on_edge, resolved = dict[str, str](), [], not _edges(fit, values, "sigma")[0]
    # The radius that halves the members in the field is measured even where the scale radius is not.
    sized = {"scale_radius": "r_half"} if fit.settings.model.half_light_of == "profile" else {}
    for name, shown in ({"sigma": "sigma", "v_sys": "v_sys"} | sized).items():
        low, high = _edges(fit, values, name)
        if high or (low and (name != "sigma" or values[name].min() > 0.2)):
            on_edge.append(shown)
            notes[shown] = "reaches the edge of its prior"
            warn(f"the posterior of {name} reaches the edge of its prior, which priors.{name} sets")
    if "r_half" in on_edge:
        warn("so the size and mass are not measured; give a photometric radius as priors.scale_radius = {mean, sd}")
    if "r_half" in values and (loose := [name for name in ("sigma", "r_half") if name in on_edge]):
        notes |= dict.fromkeys(("mass_half", "density_half"), f"depends on the prior of {' and '.join(loose)}")
    if not resolved and "sigma" not in on_edge:
        for name in filter(values.__contains__, ("sigma", "mass_half", "density_half")):
            notes[name] = f"unresolved: below {quantiles(values[name], 0.95, fit.posterior.weights):.2g} (95%)"
    if "r_half" not in values:
        notes["r_half"] = "needs positions"
    elif fit.found.layout.full and fit.settings.model.likelihood is None:
        notes.setdefault("r_half", "takes the field to be evenly sampled")
    if all(_edges(fit, values, "binary_fraction")):
        notes["binary_fraction"] = "barely constrained"
    elif (
        "binary_fraction" in fit.space.free and quantiles(values["binary_fraction"], 0.05, fit.posterior.weights) > 0.5
    ):
        notes["binary_fraction"] = "high: are the errors too small?"
    return {"sigma_resolved": resolved, "on_edge": on_edge, "notes": notes}
