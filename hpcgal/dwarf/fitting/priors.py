"""Which parameters a model has, and their priors, after Martinez et al. (2011), Table 1 and section 3.2."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hpcgal.dwarf.data.stars import MultiEpochStars
from hpcgal.dwarf.model.binary_orbits import FIELD_PERIOD_MEAN
from hpcgal.dwarf.settings import PriorSetting, Settings, prior_key
from hpcgal.inference.priors import Exponential, LogUniform, Normal, Prior, Uniform
from hpcgal.inference.space import Parameter, ParameterSpace

MIN_FOREGROUND_SIGMA = 20.0  # km/s: the thin disc's. Anything colder is a population of its own
MIN_SIGMA_OVER_MEAN = 0.25  # for a foreground Gaussian: by asymmetric drift, stars that lag the Sun are hot
OFFSET_SD = 5.0  # km/s
WEEK = float(np.log10(7 / 365.25))  # log₁₀ years
INNER_QUANTILES = np.linspace(0.002, 0.998, 499)  # starting points keep off the ends of a prior
PERIOD_PRIORS: dict[str, PriorSetting] = {
    "composite": {"mean": FIELD_PERIOD_MEAN, "sd": 1.7},
    "flat": [WEEK, 2 * FIELD_PERIOD_MEAN - WEEK],
    "exponential": {"from": WEEK},
}


class ModelChoice(NamedTuple):
    """What the search for the galaxy settles. Each range is the prior, unless the input gives one."""

    gaussians: list[tuple[float, float]]  # the foreground's means and widths
    full: bool  # whether the likelihood is the full one (eq. 2), or conditional on position (eq. 4)
    v_sys: tuple[float, float]
    sigma: tuple[float, float]

    @property
    def components(self) -> int:
        return len(self.gaussians)


def choose_priors(settings: Settings, stars: MultiEpochStars, choice: ModelChoice) -> dict[str, PriorSetting]:
    """Each parameter's prior, as [priors] takes it. Stored samplers rely on this order."""
    given, own = settings.given_priors, _population(settings, stars, choice)
    priors, third = dict(own), settings.model.third
    if not choice.components:
        priors["density_ratio"] = 1.0  # a third population's is then relative to the galaxy's
    if third:
        spatial = ("scale_radius", "slope", "sersic_index") if third == "stream" else ()
        priors |= {f"third_{name}": given.get(name, prior) for name, prior in own.items() if name not in spatial}
        if not choice.components or stars.radius is None:
            priors["third_density_ratio"] = [1e-3, 1e3]
    if settings.binaries.enabled:
        period_mean = PERIOD_PRIORS[settings.binaries.period_prior]
        priors |= {"binary_fraction": [0.0, 1.0], "period_mean": period_mean, "period_width": [0.5, 2.3]}
    if choice.components:
        priors |= _foreground(stars, choice.gaussians, own, settings.foreground.metallicities == "separate")
    return {name: given.get(name, prior) for name, prior in priors.items()} | offset_priors(settings, stars)


def offset_priors(settings: Settings, stars: MultiEpochStars) -> dict[str, PriorSetting]:
    names = [f"offset_{name}" for name in stars.instruments]
    return {name: settings.given_priors.get(name, {"mean": 0.0, "sd": OFFSET_SD}) for name in names}


def _population(settings: Settings, stars: MultiEpochStars, choice: ModelChoice) -> dict[str, PriorSetting]:
    priors: dict[str, PriorSetting] = {
        "sigma": list(choice.sigma),
        "v_sys": list(choice.v_sys),
        "density_ratio": [1e-3, 1e3],
    }
    if stars.radius is not None:
        radii = np.sort(stars.radius[stars.radius > 0])
        # A galaxy far smaller than this would have next to no stars in the sample.
        smallest = min(max(np.quantile(radii, 0.9) / 20, radii[:3].max() / 2), np.median(radii) / 3)
        priors |= {"density_ratio": [0.1, 1e6], "scale_radius": [float(smallest), 3 * float(radii[-1])]}
        shapes = {"modified_plummer": {"slope": [3.0, 10.0]}, "sersic": {"sersic_index": [0.5, 3.0]}}
        priors |= shapes.get(settings.model.profile, {})
    if stars.metallicity is not None:
        low, high = np.nanquantile(stars.metallicity[0], [0.002, 0.998]).tolist()
        span = max(high - low, float(np.nanmedian(stars.metallicity[1])))
        priors |= {"metallicity": [low - span / 4, high + span / 4], "metallicity_spread": [span / 100, span]}
    if stars.proper_motion is not None:
        for name, values in zip(("pmra", "pmdec"), stars.proper_motion, strict=False):
            low, high = np.nanquantile(values, [0.05, 0.95]).tolist()
            priors[name] = [min(low, 0) - 5, max(high, 0) + 5]
    return priors


def _foreground(
    stars: MultiEpochStars, gaussians: list[tuple[float, float]], own: dict[str, PriorSetting], separate: bool
) -> dict[str, PriorSetting]:
    shared = ("metallicity", "metallicity_spread", "pmra", "pmdec")
    priors = {f"foreground_{name}": own[name] for name in shared if name in own}
    if stars.proper_motion is not None:
        priors["foreground_pm_spread"] = [0.3, 50.0]
    if stars.foreground_sample is not None:
        return priors | {"foreground_shift": [-100.0, 100.0], "foreground_stretch": [1 / 3, 3.0]}
    # Each Gaussian stays near the one that was found, so that they cannot swap places.
    for k, (mean, width) in enumerate(gaussians, start=1):
        priors[f"foreground_v_{k}"] = [float(round(mean - 1.5 * width)), float(round(mean + 1.5 * width))]
        smallest = max(width / 2, MIN_FOREGROUND_SIGMA, MIN_SIGMA_OVER_MEAN * abs(mean))
        priors[f"foreground_sigma_{k}"] = [float(round(smallest)), float(round(2.5 * max(width, smallest)))]
        if k > 1:
            priors[f"foreground_share_{k}"] = [0.0, 1.0]
            priors |= {f"foreground_{name}_{k}": own[name] for name in shared[:2] if separate and name in own}
    return priors


def prior_from(name: str, setting: PriorSetting) -> Prior:
    """The distribution that a setting stands for. That of a fixed number has no width."""
    key = prior_key(name)
    low, high = key.limits
    if isinstance(setting, list):
        return LogUniform(*setting) if key.logarithmic else Uniform(*setting)
    if not isinstance(setting, dict):
        return Uniform(setting, setting)
    if "from" in setting:  # in log₁₀ P, a density that falls as 1/P
        return Exponential(setting["from"], high, scale=1 / np.log(10))
    mean, sd = setting["mean"], setting["sd"]
    return Normal(max(low, mean - 8 * sd, 1e-3 * mean if key.logarithmic else low), min(high, mean + 8 * sd), mean, sd)


def parameter_space(
    priors: Mapping[str, PriorSetting], starts: Mapping[str, float] | None = None, metallicity_unit: str = ""
) -> ParameterSpace:
    """With the axes in the order of `priors`. Starts are moved inside their priors, and are the medians by default."""
    parameters = []
    for name, setting in priors.items():
        prior = prior_from(name, setting)
        low, median, high = prior.quantile(np.array([INNER_QUANTILES[0], 0.5, INNER_QUANTILES[-1]])).tolist()
        start = min(max((starts or {}).get(name, median), low), high)
        parameters.append(Parameter(name, start, prior, unit_of(name, metallicity_unit), prior_key(name).limits))
    return ParameterSpace(
        parameters, [name for name, setting in priors.items() if not isinstance(setting, list | dict)]
    )


def unit_of(name: str, metallicity_unit: str) -> str:
    return metallicity_unit if "metallicity" in name and not name.startswith("offset_") else prior_key(name).unit


def nearest_cube(space: ParameterSpace, values: Mapping[str, float]) -> np.ndarray:
    """The nearest point well inside the unit cube, with NaN for the parameters that are not given."""
    grid = INNER_QUANTILES
    return np.array([np.interp(values.get(each.name, np.nan), each.prior.quantile(grid), grid) for each in space.free])
