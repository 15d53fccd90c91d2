"""Estimates, diagnostics and arrays, from the fits."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import softmax

from hpcgal.app.progress import Reporter
from hpcgal.dwarf import curves
from hpcgal.dwarf.checks import Fit, check
from hpcgal.dwarf.mock import mock_truth
from hpcgal.dwarf.priors import Values, parameter
from hpcgal.dwarf.profiles import profile_of
from hpcgal.dwarf.settings import MAIN, Settings
from hpcgal.inference.posterior import effective_count, median_and_interval, mode, quantiles, shortest_interval
from hpcgal.results import Estimate, Result
from hpcgal.units import G

SIZES = {"r_half": "pc", "mass_half": "Msun", "density_half": "Msun/pc3"}
SHOWN = "sigma", "v_sys", *SIZES, "binary_fraction", "period_mean", "pmra", "pmdec", "third_sigma", "third_v_sys"
MEDIANS = "mass_half", "density_half", "binary_fraction"  # these often have no peak
STAR_UNITS = {"v": "km/s", "v_error": "km/s", "radius": "pc"}
DRAWS = 1024  # from the posterior, for each star's probabilities
NODES = 16  # of σ, on each side of the limit
DEPROJECTION = 4 / 3  # the 3-D half-light radius over the projected one
NEXT_TO_ZERO = 0.02


def make_result(settings: Settings, fits: dict[str, Fit], reporter: Reporter) -> Result:
    def warner(name: str) -> Callable[[str], None]:
        """What holds for the main fit is not said again for each variant."""
        return lambda text: reporter.warn(text if name == MAIN or text in reporter.warnings else f"{name}: {text}")

    results = {name: _describe(fit, settings.report.sigma_limit, warner(name)) for name, fit in fits.items()}
    used = {name for fit in fits.values() for name in fit.space.priors}
    for name in settings.given_priors:
        if name not in used:
            reporter.warn(f"priors.{name} is not used, since the model has no such parameter")
    main, sized = results.pop(MAIN), settings.report.size_from
    estimates, diagnostics, arrays, units = dict(main.estimates), main.diagnostics, dict(main.arrays), main.units
    if sized != MAIN:
        for key in SIZES:
            estimates[key] = results[sized].estimates[key]
            diagnostics["notes"][key] = "; ".join(
                filter(None, [f"from {sized}", results[sized].diagnostics["notes"].get(key)])
            )
    diagnostics["variants"] = {}
    for name, result in results.items():
        gain = result.diagnostics["ln_evidence"] - diagnostics["ln_evidence"]
        estimates[f"sigma_{name}"] = result.estimates["sigma"]
        notes = [result.diagnostics["notes"].get("sigma"), f"Δ ln Z = {gain:+.1f}" * _same_data(fits[MAIN], fits[name])]
        diagnostics["notes"][f"sigma_{name}"] = "; ".join(filter(None, notes))
        if "truth" in result.diagnostics:
            diagnostics.setdefault("truth", {})[f"sigma_{name}"] = result.diagnostics["truth"]["sigma"]
        diagnostics["variants"][name] = result.diagnostics
        diagnostics["converged"] &= result.diagnostics["converged"]
        arrays |= {f"variants/{name}/{key}": values for key, values in result.arrays.items()}
        units |= {f"variants/{name}/{key}": unit for key, unit in result.units.items()}
    return Result(estimates, diagnostics, arrays, units)


def _same_data(one: Fit, other: Fit) -> bool:
    """Whether their evidences can be compared."""
    stars = one.model.stars, other.model.stars
    return one.found.layout.full == other.found.layout.full and all(
        np.asarray(getattr(stars[0], name), float).tobytes() == np.asarray(getattr(stars[1], name), float).tobytes()
        for name in ("errors", "v", "metallicity", "proper_motion")
    )


def _describe(fit: Fit, sigma_limit: float, warn: Callable[[str], None]) -> Result:
    stars, posterior, layout = fit.model.stars, fit.posterior, fit.found.layout
    values, weights = fit.space.values(posterior.cube), posterior.weights
    chosen = np.searchsorted(np.cumsum(weights), (np.arange(DRAWS) + 0.5) / DRAWS)
    draws = {name: column[chosen] for name, column in values.items()}
    table, sizes = _star_table(fit, draws), _sizes(fit, values)
    samples = {name: values[name] for name in fit.space.free} | sizes
    units = {name: SIZES.get(name) or _unit(name, stars.metallicity_unit) for name in values | sizes}
    every = {name: _estimate(name, column, weights, units[name]) for name, column in (values | sizes).items()}
    names = [*SHOWN, *(f"offset_{name}" for name in stars.instruments)]
    estimates = {name: every.get(name) or Estimate(None, unit=SIZES[name]) for name in names if name in every | SIZES}
    likely = table["p_member"] > 0.5
    grid, clipped, estimates["sigma_clipped"] = curves.clipped(stars.v[likely], stars.variance[likely], draws["sigma"])

    diagnostics: dict[str, Any] = {
        "stars": len(stars),
        "members": float(table["p_member"].sum()),
        "sigma_upper_limit_95": float(quantiles(values["sigma"], 0.95, weights)),
        "sigma_limit": sigma_limit,
        "p_sigma_below_limit": _below(fit, values["sigma"], chosen, sigma_limit),
        "ln_evidence": posterior.ln_evidence,
        "ln_evidence_error": posterior.ln_evidence_error,
        "effective_samples": round(effective_count(weights)),
        "likelihood_calls": posterior.calls,
        "foreground_components": layout.components,
        "likelihood": "full" if layout.full else "conditional",
        "half_light": fit.settings.model.half_light_of,
        "priors": fit.space.priors,
        "parameters": {name: vars(every[name]) for name in samples},
    }
    diagnostics = check(fit, values | sizes, table, warn) | diagnostics
    if fit.settings.is_mock:
        diagnostics["truth"] = _truth(fit)
    arrays = {f"posterior/{name}": column for name, column in samples.items()} | {"posterior/weight": weights}
    arrays |= {f"stars/{name}": column for name, column in table.items()}
    arrays |= {"clipped/sigma": grid, "clipped/density": clipped}
    arrays |= curves.for_figures(fit.model, fit.space, draws, table, fit.settings)
    stored_units = {f"posterior/{name}": units[name] for name in samples} | {"clipped/sigma": "km/s"}
    stored_units |= {f"stars/{name}": unit for name, unit in STAR_UNITS.items() if name in table}
    stored_units |= {"histograms/v/edges": "km/s", "histograms/metallicity/edges": stars.metallicity_unit}
    return Result(estimates, diagnostics, arrays, stored_units)


def _below(fit: Fit, sigma: np.ndarray, chosen: np.ndarray, limit: float) -> float:
    """P(σ < limit). Few samples lie in a tail, so σ is integrated anew at the `chosen` ones' other parameters."""
    if not sigma.min() < limit <= sigma.max():
        return float(sigma.max() < limit)
    axis, cube, parts = list(fit.space.free).index("sigma"), fit.posterior.cube[chosen], []
    levels = np.sort(fit.posterior.cube[:, axis])
    middle, (nodes, widths) = np.interp(limit, np.sort(sigma), levels), np.polynomial.legendre.leggauss(NODES)
    for low, high in ((levels[0], middle), (middle, levels[-1])):
        for node, width in zip(low + (high - low) * (nodes + 1) / 2, (high - low) * widths, strict=True):
            cube[:, axis] = node
            parts.append(
                fit.model.ln_likelihood(fit.space.values(cube), fit.found.layout.full) + np.log(width + 1e-300)
            )
    return float(softmax(parts, axis=0)[:NODES].sum(axis=0).mean())


def _unit(name: str, metallicity_unit: str) -> str:
    return metallicity_unit if "metallicity" in name else parameter(name).unit


def _estimate(name: str, samples: np.ndarray, weights: np.ndarray, unit: str) -> Estimate:
    """The peak and the shortest 68% interval, as in the paper; of the logarithm, for sizes and other scales."""
    if samples.min() == samples.max():
        return Estimate(float(samples[0]), unit=unit)
    if name in MEDIANS:
        return Estimate(*median_and_interval(samples, weights), unit)
    logarithmic = name in SIZES or parameter(name).logarithmic
    scaled = np.log(samples) if logarithmic else samples
    peak, (low, high) = mode(scaled, weights), shortest_interval(scaled, weights)
    if name.endswith("sigma") and low < NEXT_TO_ZERO * high:  # only the sampling keeps these from zero
        low, peak = 0.0, peak * (peak >= NEXT_TO_ZERO * high)
    undo = math.exp if logarithmic else float
    return Estimate(undo(min(max(peak, low), high)), undo(low), undo(high), unit)


def _sizes(fit: Fit, values: Values) -> Values:
    if (radius := fit.model.stars.radius) is None:
        return {}
    scale = values["scale_radius"]
    edge = radius.max() / scale if fit.settings.model.half_light_of == "field" else np.inf
    return _weighed(values["sigma"], scale * profile_of(values).half_radius(edge))


def _weighed(sigma: Any, r_half: Any) -> Values:
    """Wolf's estimator."""
    radius = DEPROJECTION * r_half
    mass = 3 * sigma**2 * radius / (1000 * G)
    return {"r_half": r_half, "mass_half": mass, "density_half": mass / (4 / 3 * np.pi * radius**3)}


def _truth(fit: Fit) -> dict[str, Any]:
    truth: dict[str, Any] = mock_truth(fit.settings.mock)
    if (r_half := truth.pop("r_half", None)) and (radius := fit.model.stars.radius) is not None:
        edge = radius.max() / r_half if fit.settings.model.half_light_of == "field" else np.inf
        truth |= _weighed(truth["sigma"], r_half * float(profile_of({}).half_radius(edge)))
    return truth


def _star_table(fit: Fit, draws: Values) -> dict[str, np.ndarray]:
    """`p_binary` is the probability of being a binary, if the star is a member."""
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
