"""What a fit to a star catalogue says of itself."""

from typing import TypedDict

from hpcgal.results import Diagnostics


class ToriScan(TypedDict):
    """The scanned parameter, the values that the numerical noise allows, and the one at which f is reported."""

    name: str
    allowed: list[float]
    df_fitted_at: float


class SurveyDiagnostics(Diagnostics, total=False):
    """The diagnostics of `hpcgal.survey`, beside those of every method.

    Attributes
    ----------
    ln_likelihood : float
        At the best fit, with the prior of f's parameters in the coordinates of the fit.
    circular_speed : float
        At the Sun in the best potential, in km/s.
    numerical_error : dict of float
        Each estimate's scatter between seeds, in its own unit.
    histogram_gaps : dict of float
        The Kolmogorov-Smirnov distance between the stars and the model, in each quantity of the figure `stars`.
    scanned, parameters_on_edge : list of str
        The potential's fitted parameters, on the Stäckel route; and the same as `on_edge`.
    potentials, sample_points : int
        How many were used.
    stars_used, stars_outside_selection, stars_outside_luminosity, stars_incomplete : int
        The stars that were fitted, and those left out for each reason.
    tori, tori_inexact, tori_dropped : int
        The library's size, the tori that miss `tori.tolerance`, and those that could not be fitted. These and all
        below are for the torus route.
    share_on_inexact_tori, visibility_error : float
        The fraction of the model's stars on such tori, and the rms relative error of the visibilities φ.
    median_n_eff : float
        Of the stars' effective numbers of tori.
    stars_unreached, stars_by_staeckel : int
        Stars that no torus reaches, and those below `tori.least_n_eff`.
    too_few_tori : bool
        Whether over 1% of the stars are fitted from an N_eff below 3.
    table_entries, table_entries_lost : int
        The line-of-sight integrals that were kept, and those whose torus could not be located.
    table_megabytes : float
        The size of the table's arrays.
    tori_scan : dict
        For a scan by tori: `name`, the values `allowed`, and `df_fitted_at`.
    """

    ln_likelihood: float
    circular_speed: float
    numerical_error: dict[str, float]
    histogram_gaps: dict[str, float]
    scanned: list[str]
    parameters_on_edge: list[str]
    potentials: int
    sample_points: int
    stars_used: int
    stars_outside_selection: int
    stars_outside_luminosity: int
    stars_incomplete: int
    tori: int
    tori_inexact: int
    tori_dropped: int
    stars_unreached: int
    stars_by_staeckel: int
    table_entries: int
    table_entries_lost: int
    share_on_inexact_tori: float
    visibility_error: float
    median_n_eff: float
    table_megabytes: float
    too_few_tori: bool
    tori_scan: ToriScan
