"""What the torus route adds to a result: how well tori cover the stars, the library, the posterior and the scan."""

import numpy as np

from hpcgal.app.potential_settings import unit_of
from hpcgal.inference.space import UnboundedSpace
from hpcgal.io.parallel import Slices
from hpcgal.results import Estimate
from hpcgal.survey.data.catalogue import StarCatalogue
from hpcgal.survey.fitting.objective import DfFit
from hpcgal.survey.fitting.tori.objective import TorusLikelihood
from hpcgal.survey.fitting.tori.table import BYTES_PER_ENTRY
from hpcgal.survey.model.populations import OUTLIER_FRACTIONS
from hpcgal.survey.output.findings import SurveyFindings

FEW_TORI = 3  # as N_eff
N_EFF_EDGES = np.geomspace(1, 1e8, 801)
MANY_WEAK = 0.01  # of the stars
LISTED = 5  # stars
FEW_DRAWS = 30
MANY_DROPPED, MANY_LOST, ROUGH_VISIBILITY = 2e-3, 1e-4, 0.1
MIN_SIGNIFICANCE = 2.5  # numerical errors


def add_stars(found: SurveyFindings, likelihood: TorusLikelihood, x: np.ndarray, stars: StarCatalogue) -> None:
    """Collective."""
    ranks, count, back = likelihood.samples.ranks, likelihood.samples.star_count, np.argsort(likelihood.samples.order)
    (n_eff, tori), by_staeckel = likelihood.effective_tori(x), likelihood.by_staeckel[back]
    ratio = likelihood.by_tori_alone(x).likelihood / likelihood.staeckel.terms(x).likelihood
    columns = {"n_eff": n_eff, "tori": tori, "by_staeckel": by_staeckel.astype(int), "ln_ratio": np.log(ratio)[back]}
    for name, values in columns.items():
        found.store(f"stars/{name}", Slices(values))
    missed, fallback, weak = (
        ranks.count(np.count_nonzero(chosen)) for chosen in (tori == 0, by_staeckel, (n_eff < FEW_TORI) & ~by_staeckel)
    )
    if missed:
        first = [row for part in ranks.allgather(stars.origin[1, tori == 0][:LISTED]) for row in part]
        found.warn(
            f"no torus reaches {missed:,} of {count:,} stars (rows {', '.join(map(str, first[:LISTED]))}"
            f"{', ...' * (missed > LISTED)}; stars/n_eff is 0). "
            + (
                f"Stäckel actions serve the {fallback:,} stars below tori.least_n_eff"
                if fallback
                else "They count as outliers"
            )
        )
    if fallback > count / 2:
        found.warn(f"Stäckel actions, not tori, serve {fallback / count:.0%} of the stars; raise tori.count")
    if weak > MANY_WEAK * count:
        for name in found.numerical_errors:
            found.note(name, "too few tori")
        found.warn(
            f"{weak:,} stars are fitted with N_eff below {FEW_TORI}, which biases the estimates; "
            "raise tori.least_n_eff or tori.count"
        )
    below = ranks.sum(np.bincount(np.digitize(n_eff, N_EFF_EDGES), minlength=len(N_EFF_EDGES) + 1)).cumsum()
    found.diagnostics |= {
        "too_few_tori": weak > MANY_WEAK * count,
        "stars_unreached": missed,
        "stars_by_staeckel": fallback,
        "median_n_eff": float(np.append(0, N_EFF_EDGES)[np.searchsorted(below, count / 2)]),
    }


def add_library(found: SurveyFindings, likelihood: TorusLikelihood, x: np.ndarray, tolerance: float) -> None:
    """Collective."""
    blocks, ranks = likelihood.blocks, likelihood.samples.ranks
    error, halves = (np.concatenate([getattr(block, name) for block in blocks]) for name in ("error", "visibility"))
    weights = likelihood.weights(likelihood.df_values(x))[0]
    seen, dropped = weights * likelihood.visibility, int(np.isnan(error).sum())
    roughness = float(np.linalg.norm(weights * (halves[:, 0] - halves[:, 1]) / 2) / np.linalg.norm(seen))
    entries, lost = ranks.count(sum(block.losi.nnz for block in blocks)), sum(int(block.lost) for block in blocks)
    size = BYTES_PER_ENTRY * entries + sum(
        4 * likelihood.samples.star_count + sum(part.nbytes for part in block[1:]) for block in blocks
    )
    if dropped > MANY_DROPPED * len(error):
        found.warn(
            f"{dropped:,} of {len(error):,} tori could not be fitted, and the model lacks their "
            "orbits; the Stäckel route has no such gaps"
        )
    if lost > MANY_LOST * entries:
        found.warn(
            f"{lost:,} integrals are left out, since their tori were not found on the sightline; lower tori.step"
        )
    if roughness > ROUGH_VISIBILITY:
        found.warn(f"the tori's visibilities are uncertain by {roughness:.0%}; raise tori.visibility_points")
    found.diagnostics |= {
        "tori": len(error),
        "tori_inexact": int(np.sum(error > tolerance)),
        "tori_dropped": dropped,
        "share_on_inexact_tori": float(seen[error > tolerance].sum() / seen.sum()),
        "visibility_error": roughness,
        "table_entries": entries,
        "table_entries_lost": lost,
        "table_megabytes": size / 1e6,
    }


def add_check(found: SurveyFindings, space: UnboundedSpace, best: DfFit, check: DfFit, axes: np.ndarray) -> None:
    """Too few tori bias a fit in a way that its own noise does not show, so the other route's peak is set beside it."""
    free = [
        parameter for parameter, is_free in zip(space.bounded.parameters, space.bounded.is_free, strict=True) if is_free
    ]
    offsets, apart = (best.x - check.x) / np.linalg.norm(axes, axis=1), []
    for parameter, value, offset in zip(free, space.values(check.x)[space.bounded.is_free], offsets, strict=True):
        found.store(f"staeckel/{parameter.name}", value, parameter.unit)
        if abs(offset) > 1 and parameter.name not in OUTLIER_FRACTIONS:
            found.note(parameter.name, f"Stäckel route: {value:.4g}")
            apart.append(f"{parameter.name} ({offset:+.1f})")
    if apart:
        found.warn(
            f"tori and Stäckel actions differ by more than one standard error in {', '.join(apart)}; "
            "raise tori.count until the estimates stop moving"
        )


def add_draws(found: SurveyFindings, space: UnboundedSpace, points: np.ndarray, weights: np.ndarray) -> None:
    draws = np.transpose([space.values(x) for x in points])
    for parameter, values, is_free in zip(space.bounded.parameters, draws, space.bounded.is_free, strict=True):
        if is_free:
            found.store(f"posterior/{parameter.name}", values, parameter.unit)
    found.store("posterior_weights", weights)
    if (effective := 1 / np.sum(weights**2)) < FEW_DRAWS:
        found.warn(f"the posterior's draws are worth only {effective:.0f} of equal weight; raise tori.draws")


def add_scan(found: SurveyFindings, name: str, grid: list[float], fits: list[DfFit], checks: list[DfFit]) -> None:
    """A value is given only if its lead over every other potential stands clear of the noise, in both routes."""
    values, noise = np.array([fit.ln_likelihood for fit in fits]), np.array([fit.noise for fit in fits])
    best = int(np.argmax(values))
    errors, unit = np.linalg.norm(noise - noise[best], axis=1), unit_of(name)
    others = np.array([fit.ln_likelihood for fit in checks])
    leads = np.minimum(values[best] - values - MIN_SIGNIFICANCE * errors, others[best] - others)
    allowed = np.array(grid)[leads <= 0.5].tolist()
    found.store(f"scan/{name}", grid, unit)
    found.store("scan/ln_likelihood", values)
    found.store("scan/numerical_error", errors)
    found.store("scan/absolute_numerical_error", np.linalg.norm(noise, axis=1))
    found.store("scan/staeckel_ln_likelihood", others)
    listed = ", ".join(f"{value:g}" for value in allowed)
    found.estimates[name] = Estimate(grid[best] if len(allowed) == 1 else None, unit=unit)
    found.note(name, "best of the scan" if len(allowed) == 1 else f"noise allows {listed}")
    if len(allowed) > 1:
        found.warn(
            f"this scan does not measure {name}: ln L has a numerical error of {errors.max():.2g} between potentials, "
            f"which allows {listed}. Take [tori] out of the settings to use the Stäckel route"
        )
    elif best in (0, len(grid) - 1):
        found.at_edge(name, f"widen scan.{name}")
    found.diagnostics["tori_scan"] = {"name": name, "allowed": allowed, "df_fitted_at": grid[best]}
