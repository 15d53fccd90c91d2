"""The Sun's height and vertical velocity, from the symmetry of the stars about the plane."""

import numpy as np
from scipy.optimize import minimize_scalar

from hpcgal.jeans.data import splines
from hpcgal.jeans.data.cells import HeightCells, velocity_weights
from hpcgal.jeans.data.populations import MIN_STARS
from hpcgal.jeans.data.stars import TracerStars
from hpcgal.results import Estimate

SEARCH_RANGE = 0.15  # kpc, of the search
DIFFERENCE_STEP = 0.02  # kpc, over which the likelihood's curvature is taken
MAX_HEIGHT_ERROR = 0.04  # kpc
NEWTON_STEPS = 6


def fit_velocity(stars: TracerStars) -> Estimate:
    """In equilibrium the stars have no mean vertical motion."""
    weights = velocity_weights(stars)
    vz, weights = stars.vz[weights > 0], weights[weights > 0] / weights.sum()
    mean = float(weights @ vz)
    error = float(np.linalg.norm(weights * (vz - mean)))
    return Estimate(-mean, -mean - error, -mean + error, "km/s")


def fit_height(cells: HeightCells, assumed: float) -> Estimate | None:
    """The plane about which any smooth densities are most symmetric; None if the stars do not show it."""
    sums, parts = cells.sums, []
    for number in np.flatnonzero(sums["stars"].sum(axis=(0, 2)) >= MIN_STARS):
        counts, volume, moment = (sums[name][:, number] for name in ("stars", "volume", "volume_z"))
        seen = volume > 0
        z = (moment * [[-1], [1]])[seen] / volume[seen]
        knots = splines.knots(cells.centres, counts.sum(axis=0), 0, np.abs(z).max() + SEARCH_RANGE + DIFFERENCE_STEP)
        parts.append((z, knots, counts[seen], volume[seen]))

    def deviance(shift: float) -> float:
        return sum(_deviance(splines.basis(np.abs(z + shift), knots), *rest) for z, knots, *rest in parts)

    best = minimize_scalar(deviance, bounds=(-SEARCH_RANGE, SEARCH_RANGE), method="bounded", options={"xatol": 5e-5})
    curvature = (
        deviance(best.x - DIFFERENCE_STEP) - 2 * best.fun + deviance(best.x + DIFFERENCE_STEP)
    ) / DIFFERENCE_STEP**2
    if curvature < MAX_HEIGHT_ERROR**-2 or abs(best.x) > 0.98 * SEARCH_RANGE:
        return None
    height, error = float(assumed + best.x), float(curvature**-0.5)
    return Estimate(height, height - error, height + error, "kpc")


def _deviance(basis: np.ndarray, counts: np.ndarray, volume: np.ndarray) -> float:
    """Minus the Poisson log-likelihood of the best spline in ln ν."""
    expected = counts + 0.3
    for _ in range(NEWTON_STEPS):
        root = np.sqrt(expected)
        target = root * np.log(expected / volume) + (counts - expected) / root
        spline = basis @ np.linalg.lstsq(basis * root[:, None], target)[0]
        expected = np.maximum(volume * np.exp(np.minimum(spline, 50)), 1e-30)
    return float(np.sum(expected - counts * np.log(expected)))
