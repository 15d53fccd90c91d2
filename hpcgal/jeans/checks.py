"""The checks of a fit. Each says what it finds, and returns its diagnostics."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import chdtrc

from hpcgal.app.progress import Reporter
from hpcgal.inference.posterior import median_and_interval
from hpcgal.jeans.analysis import Analysis, tracer_model
from hpcgal.jeans.models.fits import Draws, Fit
from hpcgal.jeans.models.laws import HEADLINE
from hpcgal.jeans.models.tilt import GRADIENT
from hpcgal.jeans.sample import Sample
from hpcgal.jeans.settings import Settings

COMPARED = "surface_density_1kpc", "rho_dm"
UNLIKELY, TENSE, DECISIVE = 1e-3, 3.0, 10.0  # a p-value, standard errors, and a difference in AIC
LEAST_EXPECTED = 5  # stars on each side of a bin, for a χ²
GAS_HEIGHT = 0.1  # kpc


def all_checks(analysis: Analysis, settings: Settings, reporter: Reporter) -> dict[str, Any]:
    """Collective."""
    model, draws = settings.model, analysis.draws
    fit = analysis.fits[model.laws[0]]
    found: dict[str, Any] = {"laws": _laws(analysis, model.laws, reporter)}
    found |= _goodness(fit, analysis.sample, settings, reporter)
    if model.gas and not model.gas_height:
        found["thick_gas"] = _thick_gas(fit, reporter)
    if GRADIENT in draws[model.laws[0]]:
        _tilt(analysis.sample, reporter)
    if {"south", "north"} <= draws.keys():
        found["north_south"] = sides = _sides(analysis, reporter)
        found["north_south_p_value"] = sides["p_value"]
    if {"nearer", "farther"} <= draws.keys():
        found["distance_test"] = _distances(draws, settings, reporter)
    return found


def _laws(analysis: Analysis, names: Sequence[str], reporter: Reporter) -> dict[str, Any]:
    laws: dict[str, Any] = {}
    for name in names:
        fit, draws = analysis.fits[name], analysis.draws[name]
        worse = fit.aic - analysis.fits[names[0]].aic
        laws[name] = _summaries(draws) | fit.goodness.summary()
        laws[name] |= {"delta_aic": worse, "converged": analysis.converged(name)}
        reporter.say(f"{_shown(name, draws)}, χ² = {fit.goodness.chi2:.1f}, ΔAIC = {worse:+.1f}")
    best = min(laws, key=lambda name: laws[name]["delta_aic"])
    if laws[best]["delta_aic"] < -DECISIVE:
        reporter.warn(f"the {best} law fits much better than {names[0]}; put it first in model.laws")
    return laws


def _goodness(fit: Fit, sample: Sample, settings: Settings, reporter: Reporter) -> dict[str, Any]:
    """Of the fit, and of the paper's exponential tracers beside it."""
    flexible, template = (
        settings.model.tracers == "flexible",
        "χ² = {chi2:.1f} for {degrees_of_freedom} degrees of freedom",
    )
    found: dict[str, Any] = fit.goodness.summary()
    if fit.goodness.p_value < UNLIKELY:
        advice = "check model.gas, model.laws and the table's completeness" if flexible else "use flexible tracers"
        reporter.warn(
            f"the model does not fit ({template.format_map(found)}), so the estimates may be wrong by more than their "
            f"intervals; {advice}"
        )
    if flexible and (tracers := tracer_model(sample, "both", "exponential", settings)):
        found["exponential_tracers"] = papers = Fit(fit.law, tracers).goodness.summary()
        reporter.say(f"The paper's exponential tracers would give {template.format_map(papers)}.")
    return found


def _thick_gas(fit: Fit, reporter: Reporter) -> dict[str, float]:
    thick = Fit(fit.law, fit.tracers, {"gas_height": GAS_HEIGHT})
    change, worse = (thick.best_values["rho_dm"] - fit.best_values["rho_dm"]).item(), thick.aic - fit.aic
    effect = f"changes the best ρ_DM by {change:+.4f}, with ΔAIC = {worse:+.1f}"
    if worse < -DECISIVE:
        reporter.warn(f"the gas is no thin sheet of that mass: model.gas_height = {GAS_HEIGHT:g} {effect}")
    else:
        reporter.say(f"Gas with a scale height of {GAS_HEIGHT:g} kpc {effect}.")
    return {"gas_height": GAS_HEIGHT, "delta_aic": worse, "rho_dm_change": change}


def _tilt(sample: Sample, reporter: Reporter) -> None:
    reporter.say("The tilt term is included, from the Galactocentric radial velocities vR.")
    if sample.cells.sums["cross"].sum() < -TENSE * np.sqrt(sample.cells.sums["cross2"].sum()):
        reporter.warn(
            "the velocity ellipsoid tilts away from the Galactic centre, which lowers ρ_DM: vR must be positive "
            "outwards, unlike U, and vz must change sign if z is folded"
        )


def _sides(analysis: Analysis, reporter: Reporter) -> dict[str, Any]:
    south, north, pulls = analysis.draws["south"], analysis.draws["north"], _asymmetries(analysis.sample)
    tension = {
        n: (np.median(north[n]) - np.median(south[n])) / np.hypot(north[n].std(), south[n].std()) for n in COMPARED
    }
    chi2, bins, worst = pulls @ pulls, len(pulls), max(map(abs, tension.values()))
    p_value = chdtrc(bins, chi2) if bins else np.nan
    reporter.say(f"{_shown('south', south)}\n{_shown('north', north)}")
    if p_value < UNLIKELY or worst > TENSE:
        reporter.warn(
            f"north and south disagree (χ² = {chi2:.0f} for {bins} bins; estimates {worst:.1f} errors apart): "
            "the stars are out of equilibrium or unequally complete, or sun.height is wrong"
        )
    found = {"chi2": chi2, "bins": bins, "p_value": p_value, "tension": tension}
    return found | {"south": _summaries(south), "north": _summaries(north)}


def _asymmetries(sample: Sample) -> np.ndarray:
    """Collective. The sides' differences in binned counts and dispersions, in standard errors, with no model."""
    cells, (south, north) = sample.cells, (sample.profile(side, "gaussian") for side in ("south", "north"))
    stars, volume = cells.sums["stars"], cells.sums["volume"]
    share = volume[1] / np.maximum(volume.sum(axis=0), 1e-300)
    excess, variance = (
        cells.binned(part) for part in (stars[1] - share * stars.sum(axis=0), share * (1 - share) * stars.sum(axis=0))
    )
    tested = variance > LEAST_EXPECTED / 2
    counts = excess[tested] / np.sqrt(variance[tested])
    # Both sides take their errors from the pooled dispersion, so that a chance low one does not weigh more.
    both = sample.profile("both", "gaussian")
    error = both.dispersion_error * both.measured / np.sqrt(np.maximum(south.measured * north.measured, 1))
    widths = (north.dispersion - south.dispersion) / error
    return np.concatenate([counts, widths[np.isfinite(widths)]])


def _distances(draws: dict[str, Draws], settings: Settings, reporter: Reporter) -> dict[str, Any]:
    """Each estimate's median with nearer and farther stars, and half of the difference."""
    found = {}
    for name in COMPARED:
        nearer, main, farther = (np.median(draws[key][name]) for key in ("nearer", settings.model.laws[0], "farther"))
        error = abs(farther - nearer) / 2
        found[name] = {"nearer": nearer, "farther": farther, "error": error, "relative_error": error / abs(main)}
    changes = " and ".join(f"{name} by {found[name]['relative_error']:.0%}" for name in COMPARED)
    reporter.say(f"An error of {settings.checks.distance_error:.0%} in all distances changes {changes}.")
    return found


def _summaries(draws: Draws) -> dict[str, Any]:
    return {n: dict(zip(("value", "low", "high"), median_and_interval(draws[n]), strict=True)) for n in HEADLINE}


def _shown(name: str, draws: Draws) -> str:
    (total, low, high), (rho, least, most) = (median_and_interval(draws[key]) for key in COMPARED)
    return (
        f"{name + ':':<13}Σ(1 kpc) = {total:.1f} ± {(high - low) / 2:.1f}, ρ_DM = {rho:.4f} ± {(most - least) / 2:.4f}"
    )
