"""The lowest point of a χ² surface that is known only on a grid."""

import numpy as np

FINE = 201


def refine(angles: np.ndarray, speeds: np.ndarray, chi2: np.ndarray, at: list[np.ndarray]) -> np.ndarray:
    """Interpolate `chi2`, indexed [angle, speed], onto the grid `at`. Its logarithm is the smoother."""
    logs = np.log(np.maximum(chi2, 1e-300))
    for axis, (known, wanted) in enumerate(zip((angles, speeds), at, strict=True)):
        if len(known) > 1:
            from scipy.interpolate import CubicSpline

            logs = CubicSpline(known, logs, axis=axis)(wanted)
    return np.exp(logs)


def lowest_point(angles: np.ndarray, speeds: np.ndarray, chi2: np.ndarray) -> tuple[float, float]:
    """Looks only between the neighbours of the best model, where a spline cannot invent a minimum."""
    best = divmod(int(np.argmin(chi2)), len(speeds))
    near = [
        np.unique(np.linspace(values[max(index - 1, 0)], values[min(index + 1, len(values) - 1)], FINE))
        for values, index in zip((angles, speeds), best, strict=True)
    ]
    fine = refine(angles, speeds, chi2, near)
    angle, speed = np.unravel_index(np.argmin(fine), fine.shape)
    return float(near[0][angle]), float(near[1][speed])
