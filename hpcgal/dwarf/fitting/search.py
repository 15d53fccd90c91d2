"""Finding the galaxy: the cold peak among the foreground, how many Gaussians that needs, and the zero points.

Martinez et al. (2011) set their priors by hand for Segue 1. This search places them for any galaxy.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from hpcgal.dwarf.data.stars import MultiEpochStars
from hpcgal.dwarf.fitting.priors import (
    MIN_FOREGROUND_SIGMA,
    ModelChoice,
    choose_priors,
    nearest_cube,
    offset_priors,
    parameter_space,
)
from hpcgal.dwarf.fitting.scan import MAX_LN_L_DEFICIT, VelocityPeak, middle_and_spread, scan
from hpcgal.dwarf.model.binary_orbits import FIELD_PERIOD_MEAN
from hpcgal.dwarf.model.gaussian_mixtures import fit_velocities
from hpcgal.dwarf.model.membership import FOREGROUND, THIRD, MembershipModel
from hpcgal.dwarf.settings import MAX_COMPONENTS, Settings

MAX_SIGMA = 20.0  # km/s; the prior on σ reaches at least this far
MIN_MEMBERS, MIN_FOREGROUND = 2.5, 5  # stars: for a detection, and for the conditional likelihood
MIN_SEARCH_SIGMA = 1.0  # km/s, in the search; below it, chance clumps make high peaks
MAX_SIGMA_ALL_MEMBERS = 25.0  # km/s; a sample that is warmer as a whole is not taken to be all members
TYPICAL_VALUES = {  # at which the search holds these parameters
    "binary_fraction": 0.5,
    "period_mean": FIELD_PERIOD_MEAN,
    "period_width": 2.3,
    "slope": 5.0,
    "sersic_index": 1.0,
}
FINITE_DIFFERENCE_STEP = 3e-4  # in the unit cube
CUBE_SCALE = 30  # stretches the cube, so that the optimiser's first step, of unit length, stays on the peak


class Detection(NamedTuple):
    """`start` is the best fit. The next cold peak lies at `second_v_sys`, and is `ln_odds` lower in log evidence."""

    choice: ModelChoice
    start: dict[str, float]
    second_v_sys: float
    ln_odds: float


def find_zero_points(stars: MultiEpochStars, settings: Settings) -> np.ndarray:
    """Rough offsets, from stars that several instruments saw. The loss is Student's t, since some are binaries."""
    space = parameter_space(offset_priors(settings, stars))

    def offsets(deviates: np.ndarray) -> np.ndarray:
        values = space.named((1 + np.tanh(deviates[None])) / 2)
        return np.array([values[each.name][0] for each in space.parameters])

    def loss(deviates: np.ndarray) -> float:
        chi2 = replace(stars, velocities=stars.velocities - offsets(deviates) @ stars.instrument_flags).chi2
        return float(np.sum((stars.epochs + 3) / 2 * np.log1p(chi2 / 4)) + 2 * np.log(np.cosh(deviates)).sum())

    start = np.zeros(len(space.free))
    return offsets(minimize(loss, start, bounds=[(-8, 8)] * len(start)).x if space.free else start)


def find_galaxy(model: MembershipModel, settings: Settings, components: int | None) -> Detection:
    """`components` is the number of the foreground's Gaussians, if that is settled."""
    stars, components = model.stars, 1 if model.sample else components
    usual = components if components is not None else 1 + (len(stars) >= 30) + (len(stars) >= 150)
    maximise = partial(_maximise, model, settings)

    def with_best_foreground(peak: VelocityPeak) -> VelocityPeak:
        others = [maximise(peak, count) for count in range(1, MAX_COMPONENTS + 1) if count != usual]
        return max([peak, *others], key=lambda fit: _penalised_ln_l(fit, stars))

    guesses = scan(stars, settings.given_priors.get("v_sys"), usual) if usual else [_all_members(stars)]
    peaks = [maximise(guess, usual) for guess in guesses]
    if components is None:
        top = max(peak.ln_likelihood for peak in peaks)
        peaks = [with_best_foreground(peak) if peak.ln_likelihood > top - MAX_LN_L_DEFICIT else peak for peak in peaks]
    # A population can always be bent to fit one or two odd stars.
    best = max(peaks, key=lambda peak: (np.sum(1 - peak.foreground) >= MIN_MEMBERS, _rough_evidence(peak, stars)))
    second_v_sys, ln_odds = np.nan, np.inf
    if others := [peak for peak in peaks if abs(peak.values["v_sys"] - best.values["v_sys"]) > best.window]:
        second = max(others, key=lambda peak: _rough_evidence(peak, stars))
        second_v_sys, ln_odds = second.values["v_sys"], _rough_evidence(best, stars) - _rough_evidence(second, stars)
    if components is None:
        alone = maximise(_all_members(stars), 0)
        if alone.values["sigma"] < MAX_SIGMA_ALL_MEMBERS and _penalised_ln_l(alone, stars) > _penalised_ln_l(
            best, stars
        ):
            best, ln_odds = alone, np.inf
    full = stars.radius is not None and bool(best.foreground.sum() < MIN_FOREGROUND)
    full = full if settings.model.likelihood is None else settings.model.likelihood == "full"
    if full:
        best = maximise(best, best.components, full=True)
    return Detection(_model_choice(best, full), best.values, second_v_sys, ln_odds)


def starting_values(model: MembershipModel, detection: Detection) -> dict[str, float]:
    """The search's best fit. It has no third population, which starts as a faint copy of the galaxy's profile."""
    values = TYPICAL_VALUES | model.zero_points | detection.start
    third: dict[str, float] = {
        name: values[name] for name in ("scale_radius", "slope", "sersic_index") if name in values
    }
    third["density_ratio"] = values["density_ratio"] / 10
    return values | {THIRD + name: value for name, value in third.items()}


def _model_choice(peak: VelocityPeak, full: bool) -> ModelChoice:
    centre, reach = round(peak.values["v_sys"]), float(np.ceil(peak.window))
    # A foreground of very few stars is as narrow as can be, by chance.
    min_sigma = max(MIN_FOREGROUND_SIGMA, 200 / max(peak.foreground.sum(), 2))
    gaussians = [
        (peak.values.get(f"foreground_v_{k}", 0.0), max(peak.values.get(f"foreground_sigma_{k}", 0.0), min_sigma))
        for k in range(1, peak.components + 1)
    ]
    return ModelChoice(gaussians, full, (centre - reach, centre + reach), (0.0, max(MAX_SIGMA, reach)))


def _component_penalty(stars: MultiEpochStars) -> float:
    """The gain in ln L that a further Gaussian must bring: a little over 1 a parameter, since too few bias σ."""
    return 4.5 if stars.metallicity is None else 6.5


def _penalised_ln_l(peak: VelocityPeak, stars: MultiEpochStars) -> float:
    return peak.ln_likelihood - 2.5 * min(peak.components, 1) - _component_penalty(stars) * max(peak.components - 1, 0)


def _rough_evidence(peak: VelocityPeak, stars: MultiEpochStars) -> float:
    """A narrow peak is more easily a chance clump, so its height is discounted by its width in v_sys and σ."""
    precision = np.sum((1 - peak.foreground) / (peak.values["sigma"] ** 2 + stars.variance))
    like_the_disc = peak.values["sigma"] > 0.9 * MIN_FOREGROUND_SIGMA  # then it may be one more Gaussian in disguise
    return (
        _penalised_ln_l(peak, stars)
        - _component_penalty(stars) * like_the_disc
        - float(np.log(precision + 1 / MAX_SIGMA**2))
    )


def _all_members(stars: MultiEpochStars) -> VelocityPeak:
    low, middle, high = np.quantile(stars.v, [0.16, 0.5, 0.84]).tolist()
    values = {"v_sys": middle, "sigma": max((high - low) / 2, 1.0)}
    radius = {} if stars.radius is None else {"scale_radius": float(np.median(stars.radius))}
    return VelocityPeak(0.0, values | radius, np.zeros(len(stars)))


def _maximise(
    model: MembershipModel, settings: Settings, guess: VelocityPeak, components: int, full: bool = False
) -> VelocityPeak:
    """The nearest maximum of the likelihood, with typical binaries and no third population."""
    stars, held = model.stars, TYPICAL_VALUES | model.zero_points
    guess = guess._replace(components=components, values=guess.values | _moments(stars, guess.foreground, components))
    choice = _model_choice(guess, full)._replace(sigma=(MIN_SEARCH_SIGMA, MAX_SIGMA if components else 5 * MAX_SIGMA))
    priors = choose_priors(settings, stars, choice)
    if (
        isinstance(spread := priors.get("metallicity_spread"), list)
        and "metallicity_spread" not in settings.given_priors
    ):
        priors["metallicity_spread"] = [spread[1] / 20, spread[1]]  # or two like stars would make a high peak
    space = parameter_space(
        {name: held.get(name, prior) for name, prior in priors.items() if not name.startswith(THIRD)}
    )
    start = np.nan_to_num(nearest_cube(space, guess.values), nan=0.5)
    steps = FINITE_DIFFERENCE_STEP * np.vstack([np.zeros(len(start)), np.eye(len(start)), -np.eye(len(start))])

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        values = -model.ln_likelihood(space.named(scaled / CUBE_SCALE + steps), full)
        return values[0], (values[1 : len(start) + 1] - values[len(start) + 1 :]) / (
            2 * FINITE_DIFFERENCE_STEP * CUBE_SCALE
        )

    if space.free:
        bounds, options = (
            [(CUBE_SCALE * FINITE_DIFFERENCE_STEP, CUBE_SCALE * (1 - FINITE_DIFFERENCE_STEP))] * len(start),
            {"maxfun": 80, "ftol": 1e-4 / len(stars)},
        )
        start = (
            minimize(loss, CUBE_SCALE * start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
            / CUBE_SCALE
        )
    values = space.named(start[None])
    foreground = np.maximum(1 - np.exp(model.ln_memberships(values)).sum(axis=(0, 1)), 0)
    best = {name: float(value[0]) for name, value in values.items() if name not in held}
    return VelocityPeak(float(model.ln_likelihood(values, full)[0]), best, foreground, components)


def _moments(stars: MultiEpochStars, foreground: np.ndarray, components: int) -> dict[str, float]:
    """Starting values for what the scan does not try."""
    values: dict[str, float] = {}
    for prefix, weights in (("", 1 - foreground + 1e-6), (FOREGROUND, foreground + 1e-6)):
        if stars.metallicity is not None:
            middle, spread = middle_and_spread(stars.metallicity[0], weights)
            values |= {f"{prefix}metallicity": middle, f"{prefix}metallicity_spread": spread}
        if stars.proper_motion is not None:
            for name, motion in zip(("pmra", "pmdec"), stars.proper_motion, strict=False):
                values[prefix + name], values["foreground_pm_spread"] = middle_and_spread(motion, weights)
    if components:
        shares, means, variances = fit_velocities(stars.v, foreground + 1e-6, components, MIN_FOREGROUND_SIGMA)
        for k in range(components):
            for name in ("foreground_metallicity", "foreground_metallicity_spread"):
                values[f"{name}_{k + 1}"] = values.get(name, 0)
            values[f"foreground_v_{k + 1}"] = means[k]
            values[f"foreground_sigma_{k + 1}"] = variances[k] ** 0.5
            values[f"foreground_share_{k + 1}"] = shares[k:].sum() / (shares[k - 1 :].sum() + 1e-12)
    return values
