"""A χ² surface that is known only on a grid of bar angles and pattern speeds."""

from collections.abc import Sequence

import numpy as np

FINE = 401


def refine(grids: Sequence[np.ndarray], values: np.ndarray, finer: Sequence[np.ndarray]) -> np.ndarray:
    """Interpolate along each axis that has more than one point. Three points give a parabola."""
    for axis, (known, wanted) in enumerate(zip(grids, finer, strict=True)):
        if len(known) > 1:
            from scipy.interpolate import CubicSpline

            values = CubicSpline(known, values, axis=axis)(wanted)
    return values


def lowest_point(angles: np.ndarray, speeds: np.ndarray, chi2: np.ndarray) -> tuple[float, float]:
    """The minimum of the parabolas through the best model and its neighbours.

    Farther models are not used: resonances make the surface rugged there, and a spline through them would ring.
    """
    rows, columns = (slice(max(best - 1, 0), best + 2) for best in divmod(int(np.argmin(chi2)), len(speeds)))
    grids = angles[rows], speeds[columns]
    finer = [np.unique(np.linspace(grid[0], grid[-1], FINE)) for grid in grids]
    fine = refine(grids, chi2[rows, columns], finer)
    angle, speed = np.unravel_index(np.argmin(fine), fine.shape)
    return float(finer[0][angle]), float(finer[1][speed])
