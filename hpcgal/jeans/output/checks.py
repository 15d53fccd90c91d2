"""The checks of a fit. Each says what it finds, and returns its diagnostics."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from scipy.special import chdtrc

from hpcgal.app.progress import Reporter
from hpcgal.inference.posterior import median_and_interval
from hpcgal.jeans.data.profiles import BinnedSample
from hpcgal.jeans.fitting.analysis import JeansAnalysis, tracer_model
from hpcgal.jeans.fitting.posterior import ForceFit, PosteriorSamples
from hpcgal.jeans.model.force_laws import MAIN_UNITS
from hpcgal.jeans.model.tilt import TILT_GRADIENT
from hpcgal.jeans.model.tracers import ChiSquare
from hpcgal.jeans.output.diagnostics import (
    DistanceTest,
    GoodnessOfFit,
    Interval,
    JeansDiagnostics,
    LawComparison,
    MainEstimates,
    NorthSouthTest,
    ThickGasTest,
)
from hpcgal.jeans.settings import Settings
from hpcgal.results import Findings

COMPARED = "surface_density_1kpc", "rho_dm"
WARNING_P_VALUE = 1e-3
POOR_FIT_P_VALUE = 1e-4  # lower, since sparse bins give χ² a long tail and a sound fit must keep its intervals
MAX_TENSION = 3.0  # standard errors
DECISIVE_AIC = 10.0
MIN_EXPECTED = 5  # stars on each side of a bin, for a χ²
GAS_HEIGHT = 0.1  # kpc


def run_checks(
    analysis: JeansAnalysis, settings: Settings, reporter: Reporter, findings: Findings, diagnostics: JeansDiagnostics
) -> None:
    """Collective. Adds to `findings` and `diagnostics`."""
    model, draws = settings.model, analysis.draws
    fit, flexible = analysis.fits[model.laws[0]], model.tracers == "flexible"
    diagnostics["laws"] = _compare_laws(analysis, model.laws, reporter)
    _judge_goodness(fit.goodness, flexible, findings)
    if flexible and (tracers := tracer_model(analysis.sample, "both", "exponential", settings)):
        diagnostics["exponential_tracers"] = goodness_of(exponential := ForceFit(fit.law, tracers))
        reporter.say(f"The exponential tracers of Zhang et al. (2013) would give {exponential.goodness}.")
    if model.gas and not model.gas_height:
        diagnostics["thick_gas"] = _thick_gas(fit, reporter)
    if TILT_GRADIENT in draws[model.laws[0]]:
        _tilt(analysis.sample, reporter)
    if {"south", "north"} <= draws.keys():
        diagnostics["north_south"] = sides = _north_south(analysis, reporter)
        diagnostics["north_south_p_value"] = sides["p_value"]
    if {"nearer", "farther"} <= draws.keys():
        diagnostics["distance_test"] = _distances(draws, settings, reporter)


def goodness_of(fit: ForceFit) -> GoodnessOfFit:
    found = fit.goodness
    return GoodnessOfFit(
        chi2=found.chi2,
        chi2_density=found.chi2_density,
        chi2_dispersion=found.chi2_dispersion,
        degrees_of_freedom=found.degrees_of_freedom,
        p_value=found.p_value,
    )


def _judge_goodness(goodness: ChiSquare, flexible: bool, findings: Findings) -> None:
    advice = "check model.gas, model.laws and the table's completeness" if flexible else "use flexible tracers"
    if goodness.p_value < POOR_FIT_P_VALUE:
        findings.poor_fit(f"the model does not fit ({goodness})", advice)
    elif goodness.p_value < WARNING_P_VALUE:
        findings.warn(
            f"the model may not fit ({goodness}), and the estimates would then be wrong by more than their "
            f"intervals; {advice}"
        )


def _compare_laws(analysis: JeansAnalysis, names: Sequence[str], reporter: Reporter) -> dict[str, LawComparison]:
    laws: dict[str, LawComparison] = {}
    for name in names:
        fit, estimates = analysis.fits[name], _main_estimates(analysis, name)
        delta_aic = fit.aic - analysis.fits[names[0]].aic
        laws[name] = {**estimates, **goodness_of(fit), "delta_aic": delta_aic, "converged": analysis.converged(name)}
        reporter.say(f"{_shown(name, estimates)}, χ² = {fit.goodness.chi2:.1f}, ΔAIC = {delta_aic:+.1f}")
    best = min(laws, key=lambda name: laws[name]["delta_aic"])
    if laws[best]["delta_aic"] < -DECISIVE_AIC:
        reporter.warn(f"the {best} law fits much better than {names[0]}; put it first in model.laws")
    return laws


def _thick_gas(fit: ForceFit, reporter: Reporter) -> ThickGasTest:
    thick = ForceFit(fit.law, fit.tracers, {"gas_height": GAS_HEIGHT})
    change, delta_aic = np.subtract(thick.best_values["rho_dm"], fit.best_values["rho_dm"]).item(), thick.aic - fit.aic
    effect = f"changes the best ρ_DM by {change:+.4f}, with ΔAIC = {delta_aic:+.1f}"
    if delta_aic < -DECISIVE_AIC:
        reporter.warn(f"the gas is no thin sheet of that mass: model.gas_height = {GAS_HEIGHT:g} {effect}")
    else:
        reporter.say(f"Gas with a scale height of {GAS_HEIGHT:g} kpc {effect}.")
    return ThickGasTest(gas_height=GAS_HEIGHT, delta_aic=delta_aic, rho_dm_change=change)


def _tilt(sample: BinnedSample, reporter: Reporter) -> None:
    reporter.say("The tilt term is included, from the Galactocentric radial velocities vR.")
    if sample.cells.sums["cross"].sum() < -MAX_TENSION * np.sqrt(sample.cells.sums["cross2"].sum()):
        reporter.warn(
            "the velocity ellipsoid tilts away from the Galactic centre, which lowers ρ_DM: vR must be positive "
            "outwards, unlike U, and vz must change sign if z is folded"
        )


def _north_south(analysis: JeansAnalysis, reporter: Reporter) -> NorthSouthTest:
    south, north, pulls = analysis.draws["south"], analysis.draws["north"], _asymmetries(analysis.sample)
    tension = {
        n: (np.median(north[n]) - np.median(south[n])) / np.hypot(north[n].std(), south[n].std()) for n in COMPARED
    }
    chi2, bins, worst = pulls @ pulls, len(pulls), max(map(abs, tension.values()))
    p_value = chdtrc(bins, chi2) if bins else np.nan
    southern, northern = (_main_estimates(analysis, side) for side in ("south", "north"))
    reporter.say(f"{_shown('south', southern)}\n{_shown('north', northern)}")
    if p_value < WARNING_P_VALUE or worst > MAX_TENSION:
        reporter.warn(
            f"north and south disagree (χ² = {chi2:.0f} for {bins} bins; estimates {worst:.1f} errors apart): "
            "the stars are out of equilibrium or unequally complete, or sun.height is wrong"
        )
    return NorthSouthTest(chi2=chi2, bins=bins, p_value=p_value, tension=tension, south=southern, north=northern)


def _asymmetries(sample: BinnedSample) -> np.ndarray:
    """Collective. The sides' differences in binned counts and dispersions, in standard errors, with no model."""
    cells, (south, north) = sample.cells, (sample.profile(side, "gaussian") for side in ("south", "north"))
    stars, volume = cells.sums["stars"], cells.sums["volume"]
    share = volume[1] / np.maximum(volume.sum(axis=0), 1e-300)
    excess, variance = (
        cells.binned(part) for part in (stars[1] - share * stars.sum(axis=0), share * (1 - share) * stars.sum(axis=0))
    )
    tested = variance > MIN_EXPECTED / 2
    counts = excess[tested] / np.sqrt(variance[tested])
    # Both sides take their errors from the pooled dispersion, so that a chance low one does not weigh more.
    both = sample.profile("both", "gaussian")
    error = both.dispersion_error * both.measured / np.sqrt(np.maximum(south.measured * north.measured, 1))
    widths = (north.dispersion - south.dispersion) / error
    return np.concatenate([counts, widths[np.isfinite(widths)]])


def _distances(draws: dict[str, PosteriorSamples], settings: Settings, reporter: Reporter) -> dict[str, DistanceTest]:
    """Each estimate's median with nearer and farther stars, and half of the difference."""
    found = {}
    for name in COMPARED:
        nearer, main, farther = (np.median(draws[key][name]) for key in ("nearer", settings.model.laws[0], "farther"))
        error = abs(farther - nearer) / 2
        found[name] = DistanceTest(nearer=nearer, farther=farther, error=error, relative_error=error / abs(main))
    changes = " and ".join(f"{name} by {found[name]['relative_error']:.0%}" for name in COMPARED)
    reporter.say(f"An error of {settings.checks.distance_error:.0%} in all distances changes {changes}.")
    return found


def _main_estimates(analysis: JeansAnalysis, name: str) -> MainEstimates:
    """Of the fit of this name, which has no intervals if it fails its own test of goodness."""
    is_poor = analysis.fits[name].goodness.p_value < POOR_FIT_P_VALUE

    def interval(key: str) -> Interval:
        value, low, high = median_and_interval(analysis.draws[name][key])
        return Interval(value=value, low=None if is_poor else low, high=None if is_poor else high)

    return cast(MainEstimates, {key: interval(key) for key in MAIN_UNITS})


def _shown(name: str, estimates: MainEstimates) -> str:
    def text(found: Interval, digits: int) -> str:
        low, high = found["low"], found["high"]
        error = "" if low is None or high is None else f" ± {(high - low) / 2:.{digits}f}"
        return f"{found['value']:.{digits}f}{error}"

    total, rho_dm = text(estimates["surface_density_1kpc"], 1), text(estimates["rho_dm"], 4)
    return f"{name + ':':<13}Σ(1 kpc) = {total}, ρ_DM = {rho_dm}"
