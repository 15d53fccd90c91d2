"""Finding the galaxy: the cold peak among the foreground, how many Gaussians that needs, and the zero points."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from hpcgal.dwarf.data import Stars
from hpcgal.dwarf.likelihood import FOREGROUND, Model
from hpcgal.dwarf.mixtures import fit_velocities
from hpcgal.dwarf.orbits import FIELD_PERIOD_MEAN
from hpcgal.dwarf.priors import NARROWEST_FOREGROUND, Layout, Space, choose_priors, offset_priors
from hpcgal.dwarf.scan import FAR_BEHIND, Peak, middle_and_spread, scan
from hpcgal.dwarf.settings import MOST_COMPONENTS, Settings

SIGMA_TOP = 20.0  # km/s; the prior reaches at least this far
FEWEST_MEMBERS, FEW_FOREGROUND = 2.5, 5
COLDEST = 1.0  # km/s, in the search; below it, chance clumps make high peaks
WARMEST_ALONE = 25.0  # km/s; a sample that is warmer as a whole is not taken to be all members
HELD = {
    "binary_fraction": 0.5,
    "period_mean": FIELD_PERIOD_MEAN,
    "period_width": 2.3,
    "slope": 5.0,
    "sersic_index": 1.0,
}
STEP = 3e-4  # of the unit cube, for gradients
SCALE = 30  # of the cube, so that the optimiser's first step, of unit length, does not leave the peak


class Found(NamedTuple):
    """`start` is the best fit. `rival` is the velocity of the next cold peak, `lead` lower in log evidence."""

    layout: Layout
    start: dict[str, float]
    rival: float
    lead: float


def find_zero_points(stars: Stars, settings: Settings) -> np.ndarray:
    """Rough offsets, from stars that several instruments saw. The loss grows slowly, because some are binaries."""
    space = Space(offset_priors(settings, stars))

    def offsets(deviates: np.ndarray) -> np.ndarray:
        values = space.values((1 + np.tanh(deviates[None])) / 2)
        return np.array([values[name][0] for name in space.priors])

    def loss(deviates: np.ndarray) -> float:
        chi2 = replace(stars, velocities=stars.velocities - offsets(deviates) @ stars.marks).chi2
        return float(np.sum((stars.epochs + 3) / 2 * np.log1p(chi2 / 4)) + 2 * np.log(np.cosh(deviates)).sum())

    start = np.zeros(len(space.free))
    return offsets(minimize(loss, start, bounds=[(-8, 8)] * len(start)).x if space.free else start)


def find_galaxy(model: Model, settings: Settings, asked: int | None) -> Found:
    """`asked` is the number of the foreground's Gaussians, if that is settled."""
    stars, asked = model.stars, 1 if model.sample else asked
    usual = asked if asked is not None else 1 + (len(stars) >= 30) + (len(stars) >= 150)
    climb = partial(_climb, model, settings)

    def with_best_foreground(peak: Peak) -> Peak:
        others = [climb(peak, count) for count in range(1, MOST_COMPONENTS + 1) if count != usual]
        return max([peak, *others], key=lambda fit: _score(fit, stars))

    guesses = scan(stars, settings.given_priors.get("v_sys"), usual) if usual else [_all_members(stars)]
    peaks = [climb(guess, usual) for guess in guesses]
    if asked is None:
        top = max(peak.ln_likelihood for peak in peaks)
        peaks = [with_best_foreground(peak) if peak.ln_likelihood > top - FAR_BEHIND else peak for peak in peaks]
    # A population can always be bent to fit one or two odd stars.
    best = max(peaks, key=lambda peak: (np.sum(1 - peak.foreground) >= FEWEST_MEMBERS, _rough_evidence(peak, stars)))
    rival, lead = np.nan, np.inf
    if others := [peak for peak in peaks if abs(peak.values["v_sys"] - best.values["v_sys"]) > best.window]:
        second = max(others, key=lambda peak: _rough_evidence(peak, stars))
        rival, lead = second.values["v_sys"], _rough_evidence(best, stars) - _rough_evidence(second, stars)
    if asked is None:
        alone = climb(_all_members(stars), 0)
        if alone.values["sigma"] < WARMEST_ALONE and _score(alone, stars) > _score(best, stars):
            best, lead = alone, np.inf
    full = stars.radius is not None and bool(best.foreground.sum() < FEW_FOREGROUND)
    full = full if settings.model.likelihood is None else settings.model.likelihood == "full"
    if full:
        best = climb(best, best.components, full=True)
    return Found(_layout(best, full), best.values, rival, lead)


def _layout(peak: Peak, full: bool) -> Layout:
    centre, reach = round(peak.values["v_sys"]), float(np.ceil(peak.window))
    # A foreground of very few stars is as narrow as can be, by chance.
    least = max(NARROWEST_FOREGROUND, 200 / max(peak.foreground.sum(), 2))
    gaussians = [
        (peak.values.get(f"foreground_v_{k}", 0.0), max(peak.values.get(f"foreground_sigma_{k}", 0.0), least))
        for k in range(1, peak.components + 1)
    ]
    return Layout(gaussians, full, (centre - reach, centre + reach), (0.0, max(SIGMA_TOP, reach)))


def _price(stars: Stars) -> float:
    """In ln L, of a further Gaussian: a little more than its parameters. Too few would bias σ."""
    return 4.5 if stars.metallicity is None else 6.5


def _score(peak: Peak, stars: Stars) -> float:
    return peak.ln_likelihood - 2.5 * min(peak.components, 1) - _price(stars) * max(peak.components - 1, 0)


def _rough_evidence(peak: Peak, stars: Stars) -> float:
    """A narrow peak is more easily a chance clump, so its height is discounted by its width in v_sys and σ."""
    precision = np.sum((1 - peak.foreground) / (peak.values["sigma"] ** 2 + stars.variance))
    like_the_disc = peak.values["sigma"] > 0.9 * NARROWEST_FOREGROUND  # then it may be one more Gaussian in disguise
    return _score(peak, stars) - _price(stars) * like_the_disc - float(np.log(precision + 1 / SIGMA_TOP**2))


def _all_members(stars: Stars) -> Peak:
    low, middle, high = np.quantile(stars.v, [0.16, 0.5, 0.84]).tolist()
    values = {"v_sys": middle, "sigma": max((high - low) / 2, 1.0)}
    radius = {} if stars.radius is None else {"scale_radius": float(np.median(stars.radius))}
    return Peak(0.0, values | radius, np.zeros(len(stars)))


def _climb(model: Model, settings: Settings, guess: Peak, components: int, full: bool = False) -> Peak:
    """The nearest maximum of the likelihood, with typical binaries and no third population."""
    stars, held = model.stars, HELD | model.zero_points
    guess = guess._replace(components=components, values=guess.values | _moments(stars, guess.foreground, components))
    layout = _layout(guess, full)._replace(sigma=(COLDEST, SIGMA_TOP if components else 5 * SIGMA_TOP))
    priors = choose_priors(settings, stars, layout)
    if (spread := priors.get("metallicity_spread")) and "metallicity_spread" not in settings.given_priors:
        priors["metallicity_spread"] = [spread[1] / 20, spread[1]]  # or two like stars would make a high peak
    space = Space({name: held.get(name, prior) for name, prior in priors.items() if not name.startswith("third_")})
    start = np.nan_to_num(space.locate(guess.values), nan=0.5)
    steps = STEP * np.vstack([np.zeros(len(start)), np.eye(len(start)), -np.eye(len(start))])

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        values = -model.ln_likelihood(space.values(scaled / SCALE + steps), full)
        return values[0], (values[1 : len(start) + 1] - values[len(start) + 1 :]) / (2 * STEP * SCALE)

    if space.free:
        bounds, options = [(SCALE * STEP, SCALE * (1 - STEP))] * len(start), {"maxfun": 80, "ftol": 1e-4 / len(stars)}
        start = minimize(loss, SCALE * start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x / SCALE
    values = space.values(start[None])
    foreground = np.maximum(1 - np.exp(model.ln_memberships(values)).sum(axis=(0, 1)), 0)
    best = {name: float(value[0]) for name, value in values.items() if name not in held}
    return Peak(float(model.ln_likelihood(values, full)[0]), best, foreground, components)


def _moments(stars: Stars, foreground: np.ndarray, components: int) -> dict[str, float]:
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
        shares, means, variances = fit_velocities(stars.v, foreground + 1e-6, components, NARROWEST_FOREGROUND)
        for k in range(components):
            for name in ("foreground_metallicity", "foreground_metallicity_spread"):
                values[f"{name}_{k + 1}"] = values.get(name, 0)
            values[f"foreground_v_{k + 1}"] = means[k]
            values[f"foreground_sigma_{k + 1}"] = variances[k] ** 0.5
            values[f"foreground_share_{k + 1}"] = shares[k:].sum() / (shares[k - 1 :].sum() + 1e-12)
    return values
