"""The keys of a made-to-measure result's `diagnostics`."""

from typing import TypedDict

from hpcgal.results import Diagnostics


class FailedPoint(TypedDict):
    pattern_speed: float
    reason: str


class M2MDiagnostics(Diagnostics, total=False):
    """What `hpcgal.m2m` says of its best model, besides the keys of `Diagnostics`.

    For each KIND of datum, such as `v_mean` or one of your own, there are also `chi2_per_datum_KIND`; with
    validation, `held_out_chi2_KIND`; and after a test of stability, `drift_KIND`.

    Attributes
    ----------
    chi2 : float
        Σ λ χ²: Long et al. (2013), eq. 3.
    data_points : dict of int
        The number of measurements of each kind.
    fields_left_out : int
        Those that too few particles visit.
    best_model : dict of float
        The parameters of the one model with the least χ², by the estimates' names.
    preferred_size : float
        In a fixed potential, the factor on the starting bar's lengths that the data would choose.
    halo : dict of float
        `v_c` in km/s and `r_c` in kpc, scaled as the best model is. With `[potential]`, the factors `mass` and `size`.
    snapshot : dict of float
        What was measured of the starting bar.
    prior : str
        Says so, if the starting bar's density was a target of a scan.
    converged_fraction, capped_fraction : float
        The share of the weights that settled, and of their changes that were too large and were cut.
    effective_particles, weight_sum, least_weight, greatest_weight : float
        (Σw)² / Σw², Σw, and the extremes of w.
    resamplings : int
        How often the particles were drawn anew.
    jacobi_error, mean_step : float
        The mean of max |ΔE_J| / (200 km/s)², at the worst speed; and the leapfrog's mean step in Myr.
    failed_points : list of dict
        Pattern speeds that raised an error, each with the `reason`.
    mu : float
        The entropy weight that validation chose.
    stable, bar_strength_fitted, bar_strength_evolved, pattern_speed_evolved
        Whether no observable drifted by 10% in free evolution; A₂ before and after; and the last speed.
    """

    chi2: float
    data_points: dict[str, int]
    fields_left_out: int
    best_model: dict[str, float]
    preferred_size: float
    halo: dict[str, float]
    snapshot: dict[str, float]
    prior: str
    converged_fraction: float
    capped_fraction: float
    effective_particles: float
    weight_sum: float
    least_weight: float
    greatest_weight: float
    resamplings: int
    jacobi_error: float
    mean_step: float
    failed_points: list[FailedPoint]
    mu: float
    stable: bool
    bar_strength_fitted: float
    bar_strength_evolved: float
    pattern_speed_evolved: float
