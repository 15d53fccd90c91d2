"""What a fit of a dwarf galaxy reports beside its estimates."""

from __future__ import annotations

from typing import Literal

from hpcgal.dwarf.settings import PriorSetting
from hpcgal.results import Diagnostics


class DwarfDiagnostics(Diagnostics, total=False):
    """The `diagnostics` of `hpcgal.dwarf`. `converged` is true only if every variant converged too.

    Attributes
    ----------
    stars : int
        How many were fitted.
    members : float
        The sum of their membership probabilities.
    sigma_resolved : bool
        Whether the posterior at the lowest σ is below e⁻² of its peak. If not, quote `sigma_upper_limit_95`.
    sigma_upper_limit_95 : float
        In km/s.
    sigma_limit, p_sigma_below_limit : float
        `report.sigma_limit` in km/s, and the probability that σ is below it.
    ln_evidence, ln_evidence_error : float
        ln Z from nested sampling, and its standard error.
    effective_samples, likelihood_calls : int
        The effective size of the weighted posterior sample, and its cost.
    foreground_components : int
        The Gaussians that describe the Milky Way's velocities.
    likelihood : "conditional" or "full"
        Whether the stars' positions were taken as given, or fitted too.
    half_light : "profile" or "field"
        What `r_half` holds half of; see `model.half_light`.
    binary_error : float
        The largest relative Monte Carlo error of a possible member's binary term. Only with binaries.
    unexplained_stars : list of str
        Possible members whose velocities no orbit fits. Only with binaries.
    priors : dict
        Each parameter's prior, as [priors] takes it. `{"from": x}` is the exponential prior on the mean log period.
    parameters : dict
        The `value`, `low`, `high` and `unit` of every free parameter, and of the size, mass and density.
    variants : dict
        These diagnostics for each variant, by its name.
    """

    stars: int
    members: float
    sigma_resolved: bool
    sigma_upper_limit_95: float
    sigma_limit: float
    p_sigma_below_limit: float
    ln_evidence: float
    ln_evidence_error: float
    effective_samples: int
    likelihood_calls: int
    foreground_components: int
    likelihood: Literal["conditional", "full"]
    half_light: Literal["profile", "field"]
    binary_error: float
    unexplained_stars: list[str]
    priors: dict[str, PriorSetting]
    parameters: dict[str, dict[str, float | str | None]]
    variants: dict[str, DwarfDiagnostics]
