"""Estimates, diagnostics and arrays, from the fits. Sizes and masses follow Martinez et al. (2011), section 4."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from hpcgal.app.progress import Reporter
from hpcgal.dwarf.data.mock import mock_truth
from hpcgal.dwarf.fitting.priors import unit_of
from hpcgal.dwarf.fitting.sampling import DwarfFit
from hpcgal.dwarf.model.membership import ParameterValues
from hpcgal.dwarf.model.profiles import profile_of
from hpcgal.dwarf.output import curves
from hpcgal.dwarf.output.checks import check
from hpcgal.dwarf.output.diagnostics import DwarfDiagnostics
from hpcgal.dwarf.settings import MAIN, Settings, prior_key
from hpcgal.inference.posterior import effective_count, median_and_interval, mode, quantiles, shortest_interval
from hpcgal.results import Estimate, Findings, Result
from hpcgal.units import G

SIZES = {"r_half": "pc", "mass_half": "Msun", "density_half": "Msun/pc3"}
SHOWN = "sigma", "v_sys", *SIZES, "binary_fraction", "period_mean", "pmra", "pmdec", "third_sigma", "third_v_sys"
MEDIANS = "mass_half", "density_half", "binary_fraction"  # these often have no peak
STAR_UNITS = {"v": "km/s", "v_error": "km/s", "radius": "pc"}
DRAWS = 1024  # from the posterior, for each star's probabilities
NODES = 16  # of the quadrature over σ, on each side of the limit
DEPROJECTION = 4 / 3  # the 3-D half-light radius over the projected one
NEXT_TO_ZERO = 0.02  # of an interval's upper end: a dispersion below this is reported as zero


def make_result(settings: Settings, fits: dict[str, DwarfFit], reporter: Reporter) -> Result[DwarfDiagnostics]:
    """The main fit's result, with each variant's σ, diagnostics and arrays added."""

    def warner(name: str) -> Callable[[str], None]:
        """What holds for the main fit is not said again for each variant."""
        return lambda text: reporter.warn(text if text in reporter.warnings else f"{name}: {text}")

    findings, size_from, limit = Findings(reporter.warn), settings.report.size_from, settings.report.sigma_limit
    diagnostics, variants = _describe(fits[MAIN], limit, findings, quotes_size=size_from == MAIN), {}
    for name in settings.variants:
        own = Findings(warner(name))
        variants[name] = variant = own.result(_describe(fits[name], limit, own, quotes_size=True), _truth(fits[name]))
        for key in SIZES if name == size_from else ():
            findings.note(key, f"from {name}")
            _quote(findings, key, variant, key)
        _quote(findings, f"sigma_{name}", variant, "sigma")
        if _same_data(fits[MAIN], fits[name]):
            gain = variant.diagnostics["ln_evidence"] - diagnostics["ln_evidence"]
            findings.note(f"sigma_{name}", f"Δ ln Z = {gain:+.1f}")
        for key, values in variant.arrays.items():
            findings.store(f"variants/{name}/{key}", values, variant.units[key])
    for name in settings.given_priors:
        if not any(name in fit.priors for fit in fits.values()):
            findings.warn(f"priors.{name} is not used, since the model has no such parameter")

    diagnostics["variants"] = {name: variant.diagnostics for name, variant in variants.items()}
    result = findings.result(diagnostics, _truth(fits[MAIN]))
    # A variant may be a mock, or fail to converge, without making the main fit's estimates so.
    for name, each in diagnostics["variants"].items():
        result.diagnostics["converged"] &= each["converged"]
        if each["mock"]:
            result.diagnostics["truth"][f"sigma_{name}"] = each["truth"]["sigma"]
    return result


def _quote(findings: Findings, name: str, variant: Result[DwarfDiagnostics], key: str) -> None:
    """Report a variant's estimate `key`, which its own findings have judged, as `name`."""
    findings.estimates[name] = variant.estimates[key]
    findings.note(name, variant.diagnostics["notes"].get(key, ""))
    findings.on_edge += [name] * (key in variant.diagnostics["on_edge"])


def _same_data(one: DwarfFit, other: DwarfFit) -> bool:
    """Whether their evidences can be compared."""
    stars = one.model.stars, other.model.stars
    return one.detection.choice.full == other.detection.choice.full and all(
        np.asarray(getattr(stars[0], name), float).tobytes() == np.asarray(getattr(stars[1], name), float).tobytes()
        for name in ("errors", "v", "metallicity", "proper_motion")
    )


def _describe(fit: DwarfFit, sigma_limit: float, findings: Findings, quotes_size: bool) -> DwarfDiagnostics:
    """Put one fit's estimates, arrays and faults in `findings`."""
    stars, posterior, choice = fit.model.stars, fit.posterior, fit.detection.choice
    values, weights = fit.space.named(posterior.cube), posterior.weights
    chosen = np.searchsorted(np.cumsum(weights), (np.arange(DRAWS) + 0.5) / DRAWS)
    draws = {name: column[chosen] for name, column in values.items()}
    table, sizes = _star_table(fit, draws), _sizes(fit, values)
    samples = {name: values[name] for name in fit.space.names} | sizes
    units = SIZES | {name: unit_of(name, stars.metallicity_unit) for name in values}
    every = {name: _estimate(name, column, weights, units[name]) for name, column in (values | sizes).items()}
    for name in (*SHOWN, *fit.model.zero_points):
        if name in fit.space.fixed:
            findings.hold(name, fit.space.fixed[name], units[name])
        elif name in units:
            findings.estimates[name] = every.get(name) or Estimate(None, unit=units[name])
    likely = table["p_member"] > 0.5
    grid, heights, clipped = curves.clipped(stars.v[likely], stars.variance[likely], draws["sigma"])
    findings.estimates["sigma_clipped"] = clipped

    for name, column in (samples | {"weight": weights}).items():
        findings.store(f"posterior/{name}", column, units.get(name, ""))
    for name, column in table.items():
        findings.store(f"stars/{name}", column, STAR_UNITS.get(name, ""))
    findings.store("clipped/sigma", grid, "km/s")
    findings.store("clipped/density", heights)
    edge_units = {"histograms/v/edges": "km/s", "histograms/metallicity/edges": stars.metallicity_unit}
    for name, curve in curves.for_figures(fit, draws, table).items():
        findings.store(name, curve, edge_units.get(name, ""))

    return check(fit, values | sizes, table["p_member"], findings, quotes_size) | DwarfDiagnostics(
        stars=len(stars),
        members=float(table["p_member"].sum()),
        sigma_upper_limit_95=float(quantiles(values["sigma"], 0.95, weights)),
        sigma_limit=sigma_limit,
        p_sigma_below_limit=_below(fit, values["sigma"], chosen, sigma_limit),
        ln_evidence=posterior.ln_evidence,
        ln_evidence_error=posterior.ln_evidence_error,
        effective_samples=round(effective_count(weights)),
        likelihood_calls=posterior.calls,
        foreground_components=choice.components,
        likelihood="full" if choice.full else "conditional",
        half_light=fit.settings.model.half_light_of,
        priors=fit.priors,
        parameters={name: vars(every[name]) for name in samples},
    )


def _below(fit: DwarfFit, sigma: np.ndarray, chosen: np.ndarray, limit: float) -> float:
    """P(σ < limit). Few samples lie in a tail, so σ is integrated anew at the `chosen` ones' other parameters."""
    if not sigma.min() < limit <= sigma.max():
        return float(sigma.max() < limit)
    axis, cube, parts = fit.space.names.index("sigma"), fit.posterior.cube[chosen], []
    levels = np.sort(fit.posterior.cube[:, axis])
    middle, (nodes, widths) = np.interp(limit, np.sort(sigma), levels), np.polynomial.legendre.leggauss(NODES)
    for low, high in ((levels[0], middle), (middle, levels[-1])):
        for node, width in zip(low + (high - low) * (nodes + 1) / 2, (high - low) * widths, strict=True):
            cube[:, axis] = node
            parts.append(
                fit.model.ln_likelihood(fit.space.named(cube), fit.detection.choice.full) + np.log(width + 1e-300)
            )
    return float(softmax(parts, axis=0)[:NODES].sum(axis=0).mean())


def _estimate(name: str, samples: np.ndarray, weights: np.ndarray, unit: str) -> Estimate:
    """The peak and the shortest 68% interval, as in Table 1 of Martinez et al.; of the logarithm, for scales."""
    if samples.min() == samples.max():
        return Estimate(float(samples[0]), unit=unit)
    if name in MEDIANS:
        return Estimate(*median_and_interval(samples, weights), unit)
    logarithmic = name in SIZES or prior_key(name).logarithmic
    scaled = np.log(samples) if logarithmic else samples
    peak, (low, high) = mode(scaled, weights), shortest_interval(scaled, weights)
    if name.endswith("sigma") and low < NEXT_TO_ZERO * high:  # only the sampling keeps these from zero
        low, peak = 0.0, peak * (peak >= NEXT_TO_ZERO * high)
    undo = math.exp if logarithmic else float
    return Estimate(undo(min(max(peak, low), high)), undo(low), undo(high), unit)


def _sizes(fit: DwarfFit, values: ParameterValues) -> ParameterValues:
    if (radius := fit.model.stars.radius) is None:
        return {}
    scale = values["scale_radius"]
    edge = radius.max() / scale if fit.settings.model.half_light_of == "field" else np.inf
    return _wolf_mass(values["sigma"], scale * profile_of(values).half_radius(edge))


def _wolf_mass[T: (float, np.ndarray)](sigma: T, r_half: T) -> dict[str, T]:
    """M½ = 3σ²r½/G of Wolf et al. (2010), and the mean density within r½, from the projected `r_half` in pc."""
    radius = DEPROJECTION * r_half
    mass = 3 * sigma**2 * radius / (1000 * G)
    return {"r_half": r_half, "mass_half": mass, "density_half": mass / (4 / 3 * np.pi * radius**3)}


def _truth(fit: DwarfFit) -> dict[str, float] | None:
    if not fit.settings.is_mock:
        return None
    truth = mock_truth(fit.settings.mock)
    if (r_half := truth.pop("r_half", None)) and (radius := fit.model.stars.radius) is not None:
        edge = radius.max() / r_half if fit.settings.model.half_light_of == "field" else np.inf
        truth |= _wolf_mass(truth["sigma"], r_half * float(profile_of({}).half_radius(edge)))
    return truth


def _star_table(fit: DwarfFit, draws: ParameterValues) -> dict[str, np.ndarray]:
    """`p_member` is eq. 10, averaged over the posterior. `p_binary` is the probability that a member is a binary."""
    stars, ((single, binary), *third) = fit.model.stars, fit.model.ln_memberships(draws)
    table = {"star": stars.labels, "epochs": stars.epochs, "v": stars.v, "v_error": stars.variance**0.5}
    table |= {"chi2": stars.chi2} | ({} if stars.radius is None else {"radius": stars.radius})
    table["p_member"] = np.minimum(np.exp(np.logaddexp(single, binary)), 1)
    table["p_binary"] = np.exp(binary - np.logaddexp(single, binary))
    if third:
        table["p_third"] = np.exp(third[0]).sum(axis=0)
    if fit.model.table:
        table["binary_error"] = fit.model.table.members.error
    return table | {f"true_{name}": flags for name, flags in stars.truth.items()}
