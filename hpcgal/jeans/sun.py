"""The Sun's height and vertical velocity, from the symmetry of the stars about the plane."""

import numpy as np
from scipy.optimize import minimize_scalar

from hpcgal.jeans.catalogues.populations import LEAST_STARS
from hpcgal.jeans.catalogues.stars import Stars
from hpcgal.jeans.cells import Cells, velocity_weights
from hpcgal.jeans.models import splines
from hpcgal.results import Estimate

REACH = 0.15  # kpc, of the search
PROBE = 0.02  # kpc, over which the likelihood's curvature is taken
VAGUEST = 0.04  # kpc
NEWTON_STEPS = 6


def fit_velocity(stars: Stars) -> Estimate:
    """In equilibrium the stars have no mean vertical motion."""
    weights = velocity_weights(stars)
    vz, weights = stars.vz[weights > 0], weights[weights > 0] / weights.sum()
    mean = float(weights @ vz)
    error = float(np.linalg.norm(weights * (vz - mean)))
    return Estimate(-mean, -mean - error, -mean + error, "km/s")


def fit_height(cells: Cells, assumed: float) -> Estimate | None:
    """The plane about which any smooth densities are most symmetric; None if the stars do not show it."""
    sums, parts = cells.sums, []
    for number in np.flatnonzero(sums["stars"].sum(axis=(0, 2)) >= LEAST_STARS):
        counts, volume, moment = (sums[name][:, number] for name in ("stars", "volume", "volume_z"))
        seen = volume > 0
        z = (moment * [[-1], [1]])[seen] / volume[seen]
        knots = splines.knots(cells.middles, counts.sum(axis=0), 0, np.abs(z).max() + REACH + PROBE)
        parts.append((z, knots, counts[seen], volume[seen]))

    def misfit(shift: float) -> float:
        return sum(_misfit(splines.basis(np.abs(z + shift), knots), *rest) for z, knots, *rest in parts)

    best = minimize_scalar(misfit, bounds=(-REACH, REACH), method="bounded", options={"xatol": 5e-5})
    curvature = (misfit(best.x - PROBE) - 2 * best.fun + misfit(best.x + PROBE)) / PROBE**2
    if curvature < VAGUEST**-2 or abs(best.x) > 0.98 * REACH:
        return None
    height, error = float(assumed + best.x), float(curvature**-0.5)
    return Estimate(height, height - error, height + error, "kpc")


def _misfit(basis: np.ndarray, counts: np.ndarray, volume: np.ndarray) -> float:
    """Minus the Poisson log-likelihood of the best spline in ln ν."""
    expected = counts + 0.3
    for _ in range(NEWTON_STEPS):
        root = np.sqrt(expected)
        target = root * np.log(expected / volume) + (counts - expected) / root
        spline = basis @ np.linalg.lstsq(basis * root[:, None], target)[0]
        expected = np.maximum(volume * np.exp(np.minimum(spline, 50)), 1e-30)
    return float(np.sum(expected - counts * np.log(expected)))
