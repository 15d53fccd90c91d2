"""This fit's ρ_DM together with other people's."""

import numpy as np

from hpcgal.inference.posterior import density, median_and_interval
from hpcgal.jeans.model.force_laws import DENSITY
from hpcgal.results import Estimate

GRID = 2000  # points of a combined density


def combine(
    samples: np.ndarray, systematic: float, published: dict[str, tuple[float, float, float]]
) -> tuple[Estimate, dict[str, np.ndarray]]:
    """The product of this posterior for ρ_DM, blurred by a systematic error, with published ones.

    This is Figure 13 of Zhang et al. (2013). A published value stands for two half Gaussians that meet at it.
    """
    values, below, above = np.reshape(list(published.values()), (-1, 3)).T[..., None]
    spread = np.hypot(samples.std(), systematic)
    low = min(samples.mean() - 5 * spread, (values - 4 * below).min(initial=np.inf))
    high = max(samples.mean() + 5 * spread, (values + 4 * above).max(initial=-np.inf))
    own, heights = density(samples)
    grid = np.union1d(np.linspace(low, high, GRID), own)
    grid = grid[grid >= min(samples.min(), 0)]
    blur = max(systematic, 2 * (own[1] - own[0]))
    ours = np.exp(-0.5 * ((grid[:, None] - own) / blur) ** 2) @ heights
    others = np.exp(-0.5 * ((grid - values) / np.where(grid < values, below, above)) ** 2)
    joint = ours * others.prod(axis=0)
    curves = np.vstack([ours, joint, others])
    curves /= np.maximum(np.trapezoid(curves, grid)[:, None], 1e-300)
    arrays = {"rho_dm": grid, "this_fit": curves[0], "joint": curves[1], "published": curves[2:]}
    if not joint.any():
        return Estimate(None, unit=DENSITY), arrays
    return Estimate(*median_and_interval(grid, joint * np.gradient(grid)), DENSITY), arrays
