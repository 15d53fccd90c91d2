"""What a user must know before trusting a fit: whether it converged, found a galaxy, and stayed within its priors."""

from typing import NamedTuple

import numpy as np

from hpcgal.dwarf.fitting.sampling import DwarfFit
from hpcgal.dwarf.fitting.search import MIN_MEMBERS
from hpcgal.dwarf.model.binary_term import is_unexplained
from hpcgal.dwarf.model.membership import ParameterValues
from hpcgal.dwarf.output.diagnostics import DwarfDiagnostics
from hpcgal.dwarf.settings import prior_key
from hpcgal.inference.posterior import density, quantiles
from hpcgal.results import Findings

EDGE_HEIGHT = float(np.exp(-2))  # of the posterior's peak: an edge that is higher is within 2σ, for a Gaussian
MAX_CHAIN_CORRELATION = 0.7  # of a chain's end with its start
CLEAR_LN_ODDS = 3.0  # of the galaxy's peak over the next
TOLERATED_ERROR = 5  # times `binaries.error`
NEAR_ZERO_SIGMA = 0.2  # km/s: a posterior that reaches below this is limited by the data, and not by its prior
MASSES = "mass_half", "density_half"


class PriorEdges(NamedTuple):
    """Whether a marginal posterior is still high at each end of its prior's range, and whether it peaks at one."""

    low: bool = False
    high: bool = False
    peaks_there: bool = False


def check(
    fit: DwarfFit, values: ParameterValues, p_member: np.ndarray, findings: Findings, quotes_size: bool
) -> DwarfDiagnostics:
    """Judge a fit by its posterior's `values`. Its size and mass are judged only if it `quotes_size`."""
    diagnostics = _check_binaries(fit, p_member, findings)
    diagnostics["sigma_resolved"] = _check_dispersion(fit, values, findings, quotes_size and "r_half" in values)
    if (edges := _edges(fit, values, "v_sys")).low or edges.high:
        findings.at_edge("v_sys", "widen priors.v_sys", only_interval=not edges.peaks_there)
    if quotes_size:
        _check_size(fit, values, findings)
    _check_binary_fraction(fit, values, findings)
    _check_convergence(fit, findings)
    detection = fit.detection
    if (members := p_member.sum()) < MIN_MEMBERS and detection.choice.components:
        findings.warn(f"no galaxy is clearly found: the best peak has {members:.1f} members")
    if detection.ln_odds < CLEAR_LN_ODDS:
        findings.warn(
            f"a peak at {detection.second_v_sys:.0f} km/s fits about as well; "
            "if it is the galaxy, set priors.v_sys round it"
        )
    return diagnostics


def _check_convergence(fit: DwarfFit, findings: Findings) -> None:
    """The foreground's Gaussians may mix slowly without harm to the galaxy's parameters."""
    correlations = dict(zip(fit.space.names, fit.posterior.correlations, strict=True))
    if not fit.posterior.finished:
        findings.not_converged("the sampler reached its limit of likelihood calls", "raise sampler.most_calls")
    elif not all(correlations.get(name, 0) < MAX_CHAIN_CORRELATION for name in ("sigma", "v_sys")):
        findings.not_converged("the sampler's chains mixed poorly", "raise sampler.live_points, or narrow the priors")


def _check_binaries(fit: DwarfFit, p_member: np.ndarray, findings: Findings) -> DwarfDiagnostics:
    """Only stars that may be members matter."""
    if not fit.model.table:
        return {}
    stars, term, start, matters = fit.model.stars, fit.model.table.members, fit.detection.start, p_member > 0.05
    near = np.abs(stars.v - start["v_sys"]) < 3 * np.sqrt(start["sigma"] ** 2 + stars.variance)
    warn, errors = findings.warn, term.error * matters
    if unexplained := stars.labels[(matters | near) & is_unexplained(term.min_chi2, stars.epochs)].tolist():
        warn(f"no orbit explains the velocities of {_listed(unexplained)}; add pulsating stars to sample.exclude")
    if noisy := stars.labels[errors > TOLERATED_ERROR * fit.settings.binaries.error].tolist():
        warn(f"the binary term of {_listed(noisy)} is good to only {errors.max():.0%}; a lower binaries.error helps")
    return {"binary_error": float(errors.max()), "unexplained_stars": unexplained}


def _listed(labels: list[str]) -> str:
    return ", ".join(labels[:5]) + f" and {len(labels) - 5} more" * (len(labels) > 5)


def _edges(fit: DwarfFit, values: ParameterValues, name: str) -> PriorEdges:
    if name not in fit.space.names:
        return PriorEdges()
    parameter, scale = (
        fit.space.free[fit.space.names.index(name)],
        np.log if prior_key(name).logarithmic else np.asarray,
    )
    grid, heights = density(scale(values[name]), fit.posterior.weights)
    gaps = np.array([grid[0] - scale(parameter.low), scale(parameter.high) - grid[-1]])
    ends = heights[[0, -1]] * (gaps < 0.03 * (grid[-1] - grid[0])) / heights.max()
    return PriorEdges(bool(ends[0] > EDGE_HEIGHT), bool(ends[1] > EDGE_HEIGHT), bool(ends.max() == 1))


def _check_dispersion(fit: DwarfFit, values: ParameterValues, findings: Findings, with_masses: bool) -> bool:
    """Returns whether σ is resolved."""
    edges, derived = _edges(fit, values, "sigma"), MASSES if with_masses else ()
    if edges.high or (edges.low and values["sigma"].min() > NEAR_ZERO_SIGMA):
        findings.at_edge("sigma", "widen priors.sigma", only_interval=not edges.peaks_there, derived=derived)
    elif edges.low:
        for name in ("sigma", *derived):
            findings.note(name, f"unresolved: below {quantiles(values[name], 0.95, fit.posterior.weights):.2g} (95%)")
    return not edges.low


def _check_size(fit: DwarfFit, values: ParameterValues, findings: Findings) -> None:
    edges = _edges(fit, values, "scale_radius")
    if "r_half" not in values:
        findings.note("r_half", "needs positions")
    # The radius that halves the members in the field is measured even where the scale radius is not.
    elif fit.settings.model.half_light_of == "profile" and (edges.low or edges.high):
        advice = "the size and mass are not measured, so give a photometric radius as priors.scale_radius = {mean, sd}"
        findings.at_edge("r_half", advice, only_interval=not edges.peaks_there, derived=MASSES)
    elif fit.detection.choice.full and fit.settings.model.likelihood is None:
        findings.note("r_half", "takes the field to be evenly sampled")


def _check_binary_fraction(fit: DwarfFit, values: ParameterValues, findings: Findings) -> None:
    if (edges := _edges(fit, values, name := "binary_fraction")).low and edges.high:
        findings.note(name, "barely constrained")
    elif name in fit.space.names and quantiles(values[name], 0.05, fit.posterior.weights) > 0.5:
        findings.note(name, "high: are the errors too small?")
