"""What `hpcgal.mixing` says of its fit."""

from hpcgal.results import Diagnostics


class MixingDiagnostics(Diagnostics, total=False):
    """The `diagnostics` of a phase-mixing fit, beside those that every method gives.

    Attributes
    ----------
    stars : int
        How many were fitted.
    ln_likelihood : float
        At the peak. It would be 0 if the density did not change at all.
    mixed_probability : float or None
        The probability that phase-mixed stars would fit this badly. None without a bootstrap.
    mixed : bool or None
        Whether that is at least 0.01. If not, this is a `poor_fit`, and has no intervals.
    peak : dict of float
        The likelihood's peak, before the bootstrap's bias is taken off.
    bias_in_errors : dict of float
        That bias, over the half-width of the 68% interval.
    fixed : dict of float
        The parameters that were not fitted, with a galaxy's own `pattern_speed` and `bar_angle`.
    symmetry : str
        What all trial potentials were taken to have: "spherical", "axial", "mirrored", "barred" or "none"; or
        "unknown" for one that turns and has none.
    unmeasured : list of str
        Parameters in which the likelihood is nearly flat. Their interval is their whole range.
    no_interval : list of str
        Parameters that trade off with an unmeasured one, so that the bootstrap's interval would be too narrow.
    shortcut : bool
        Whether the bootstrap took its shortcut for many stars.
    neighbours : float
        The median number of stars within a kernel.
    sum_error : float
        The largest relative error of the fast kernel sum, over some of the stars.
    energy_error : float
        The mean change in an orbit's energy or Jacobi integral, over its kinetic energy.
    report_radius : float
        In 3-D, the radius of `enclosed_mass`, in kpc.
    """

    stars: int
    ln_likelihood: float
    mixed_probability: float | None
    mixed: bool | None
    peak: dict[str, float]
    bias_in_errors: dict[str, float]
    fixed: dict[str, float]
    symmetry: str
    unmeasured: list[str]
    no_interval: list[str]
    shortcut: bool
    neighbours: float
    sum_error: float
    energy_error: float
    report_radius: float
