"""Which parameters a model has, and their priors, as maps from the unit interval."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hpcgal.dwarf.data import Stars
from hpcgal.dwarf.orbits import FIELD_PERIOD_MEAN, truncated_normal
from hpcgal.dwarf.prior_settings import OFFSET, PARAMETERS, Parameter
from hpcgal.dwarf.settings import Settings

NARROWEST_FOREGROUND = 20.0  # km/s: the thin disc's. Anything colder is a population of its own
DRIFT = 0.25  # its least width, over its mean velocity: stars that lag the Sun are hot
OFFSET_SD = 5.0  # km/s
WEEK = float(np.log10(7 / 365.25))
PERIOD_PRIORS: dict[str, Any] = {
    "composite": {"mean": FIELD_PERIOD_MEAN, "sd": 1.7},
    "flat": [WEEK, 2 * FIELD_PERIOD_MEAN - WEEK],
    "exponential": {"from": WEEK},
}
Values = dict[str, np.ndarray]


class Layout(NamedTuple):
    """What the search for the galaxy settles. Each range is the prior, unless the input gives one."""

    gaussians: list[tuple[float, float]]  # the foreground's means and widths
    full: bool
    v_sys: tuple[float, float]
    sigma: tuple[float, float]

    @property
    def components(self) -> int:
        return len(self.gaussians)


def parameter(name: str) -> Parameter:
    return OFFSET if name.startswith("offset_") else PARAMETERS[name]


def choose_priors(settings: Settings, stars: Stars, layout: Layout) -> dict[str, Any]:
    """Each parameter's prior, in the form that the input takes."""
    given, own = settings.given_priors, _population(settings, stars, layout)
    priors, third = dict(own), settings.model.third
    if not layout.components:
        priors["density_ratio"] = 1.0  # a third population's is then relative to the galaxy's
    if third:
        spatial = ("scale_radius", "slope", "sersic_index") if third == "stream" else ()
        priors |= {f"third_{name}": given.get(name, prior) for name, prior in own.items() if name not in spatial}
        if not layout.components or stars.radius is None:
            priors["third_density_ratio"] = [1e-3, 1e3]
    if settings.binaries.enabled:
        period_mean = PERIOD_PRIORS[settings.binaries.period_prior]
        priors |= {"binary_fraction": [0.0, 1.0], "period_mean": period_mean, "period_width": [0.5, 2.3]}
    if layout.components:
        priors |= _foreground(stars, layout.gaussians, own, settings.foreground.metallicities == "separate")
    return {name: given.get(name, prior) for name, prior in priors.items()} | offset_priors(settings, stars)


def offset_priors(settings: Settings, stars: Stars) -> dict[str, Any]:
    names = [f"offset_{name}" for name in stars.instruments]
    return {name: settings.given_priors.get(name, {"mean": 0.0, "sd": OFFSET_SD}) for name in names}


def _population(settings: Settings, stars: Stars, layout: Layout) -> dict[str, Any]:
    priors: dict[str, Any] = {"sigma": list(layout.sigma), "v_sys": list(layout.v_sys), "density_ratio": [1e-3, 1e3]}
    if stars.radius is not None:
        radii = np.sort(stars.radius[stars.radius > 0])
        # A galaxy far smaller than this would have next to no stars in the sample.
        least = min(max(np.quantile(radii, 0.9) / 20, radii[:3].max() / 2), np.median(radii) / 3)
        priors |= {"density_ratio": [0.1, 1e6], "scale_radius": [float(least), 3 * float(radii[-1])]}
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
    stars: Stars, gaussians: list[tuple[float, float]], own: dict[str, Any], separate: bool
) -> dict[str, Any]:
    shared = ("metallicity", "metallicity_spread", "pmra", "pmdec")
    priors = {f"foreground_{name}": own[name] for name in shared if name in own}
    if stars.proper_motion is not None:
        priors["foreground_pm_spread"] = [0.3, 50.0]
    if stars.foreground_sample is not None:
        return priors | {"foreground_shift": [-100.0, 100.0], "foreground_stretch": [1 / 3, 3.0]}
    # Each Gaussian stays near the one that was found, so that they cannot swap places.
    for k, (mean, width) in enumerate(gaussians, start=1):
        priors[f"foreground_v_{k}"] = [float(round(mean - 1.5 * width)), float(round(mean + 1.5 * width))]
        least = max(width / 2, NARROWEST_FOREGROUND, DRIFT * abs(mean))
        priors[f"foreground_sigma_{k}"] = [float(round(least)), float(round(2.5 * max(width, least)))]
        if k > 1:
            priors[f"foreground_share_{k}"] = [0.0, 1.0]
            priors |= {f"foreground_{name}_{k}": own[name] for name in shared[:2] if separate and name in own}
    return priors


def quantile_function(name: str, prior: Any) -> Callable[[np.ndarray], np.ndarray]:
    low, high = parameter(name).limits
    if isinstance(prior, list):
        first, last = prior
        if parameter(name).logarithmic:
            return lambda quantile: first * (last / first) ** quantile
        return lambda quantile: first + (last - first) * quantile
    if "from" in prior:  # falls tenfold with each factor of ten in the period
        return lambda quantile: prior["from"] - np.log10(1 - quantile * (1 - 10 ** (prior["from"] - high)))
    mean, sd = prior["mean"], prior["sd"]
    low = max(low, mean - 8 * sd, 1e-3 * mean if parameter(name).logarithmic else low)
    return partial(truncated_normal, mean=mean, sd=sd, low=low, high=min(high, mean + 8 * sd))


class Space:
    """The unit cube of the parameters that are not fixed."""

    def __init__(self, priors: dict[str, Any]) -> None:
        self.priors = priors
        self._fixed = {name: prior for name, prior in priors.items() if not isinstance(prior, list | dict)}
        self.free = {name: quantile_function(name, prior) for name, prior in priors.items() if name not in self._fixed}

    def values(self, cube: np.ndarray) -> Values:
        fixed = {name: np.full(len(cube), value) for name, value in self._fixed.items()}
        return {name: value_at(cube[:, i]) for i, (name, value_at) in enumerate(self.free.items())} | fixed

    def locate(self, values: dict[str, float]) -> np.ndarray:
        """The nearest point of the cube, with NaN for the parameters that are not given."""
        grid = np.linspace(0.002, 0.998, 499)
        return np.array([np.interp(values.get(name, np.nan), at(grid), grid) for name, at in self.free.items()])
