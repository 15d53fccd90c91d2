"""The keys of a Jeans result's `diagnostics`."""

from typing import TypedDict

from hpcgal.results import Diagnostics


class Interval(TypedDict):
    """A posterior's median and 68% interval. A poor fit has no interval."""

    value: float
    low: float | None
    high: float | None


class MainEstimates(TypedDict):
    surface_density_1kpc: Interval
    surface_density_stars: Interval
    z_h: Interval
    rho_dm: Interval
    rho_dm_gev: Interval


class GoodnessOfFit(TypedDict):
    """Zhang et al. (2013), eq. 28, at the best fit."""

    chi2: float
    chi2_density: float
    chi2_dispersion: float
    degrees_of_freedom: int
    p_value: float


class LawComparison(MainEstimates, GoodnessOfFit):
    """`delta_aic` is this law's AIC less that of the first."""

    delta_aic: float
    converged: bool


class ThickGasTest(TypedDict):
    """What gas with a scale height of `gas_height` kpc would change."""

    gas_height: float
    delta_aic: float
    rho_dm_change: float


class NorthSouthTest(TypedDict):
    """A χ² of the sides' binned counts and dispersions; and north less south in each estimate, in standard errors."""

    chi2: float
    bins: int
    p_value: float
    tension: dict[str, float]
    south: MainEstimates
    north: MainEstimates


class DistanceTest(TypedDict):
    """An estimate's median with all distances shorter and longer, and half of the difference."""

    nearer: float
    farther: float
    error: float
    relative_error: float


class JeansDiagnostics(Diagnostics, GoodnessOfFit, total=False):
    """What `hpcgal.jeans` says of its fit, besides the keys of `Diagnostics`.

    Attributes
    ----------
    stars : int
        The number that were fitted.
    populations : list of str
        Their names, in the order of the arrays' rows.
    effective_samples : float
        In the first law's chain.
    tilt_included : bool
        Whether the tilt term was part of the model.
    chi2, chi2_density, chi2_dispersion, degrees_of_freedom, p_value
        The first law's goodness of fit.
    laws : dict
        The estimates and goodness of fit of each of `model.laws`.
    exponential_tracers : dict
        Beside flexible tracers, the goodness of fit that exponential ones would have.
    thick_gas : dict
        Beside a thin sheet of gas, what a thick one would change.
    north_south : dict
        The two sides of the plane compared, if both have stars. `north_south_p_value` repeats its p-value.
    distance_test : dict
        With `checks.distance_error`, its effect on `surface_density_1kpc` and on `rho_dm`.
    """

    stars: int
    populations: list[str]
    effective_samples: float
    tilt_included: bool
    laws: dict[str, LawComparison]
    exponential_tracers: GoodnessOfFit
    thick_gas: ThickGasTest
    north_south: NorthSouthTest
    north_south_p_value: float
    distance_test: dict[str, DistanceTest]
