"""The peak of a log-probability whose gradient is known, and the integral around that peak."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

type Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]

CLOSE = 0.03  # to the peak, in standard errors
ROUNDING = 0.05  # the most that a step may lose
MOST_STEPS, RENEWAL = 150, 25
LONGEST = 1.0  # step in any coordinate
WIDEST = 3.0  # the largest standard error that steps are scaled by


class Peak(NamedTuple):
    x: np.ndarray
    value: float
    converged: bool


def error_axes(curvature: np.ndarray) -> np.ndarray:
    """Columns that are one standard error long, along the axes of the error ellipsoid."""
    strengths, directions = np.linalg.eigh(curvature)
    return directions / np.sqrt(np.maximum(strengths, WIDEST**-2))


def maximise(objective: Objective, information: Callable[[np.ndarray], np.ndarray], start: np.ndarray) -> Peak:
    """BFGS from the rough curvature `information(x)`, so that a good start needs few steps.

    SciPy's line searches stall on the rounding of a large sum in float32; here the gradient alone ends the climb.
    """
    x, (value, gradient) = start, objective(start)
    for count in range(MOST_STEPS):
        if count % RENEWAL == 0:
            axes = error_axes(information(x))
            covariance = axes @ axes.T
        step = covariance @ gradient
        if gradient @ step < CLOSE**2:
            return Peak(x, value, True)
        step /= max(1, np.abs(step).max() / LONGEST)
        while not (found := objective(x + step))[0] > value - ROUNDING:
            step /= 4
            if np.abs(step).max() < 1e-9:
                return Peak(x, value, False)
        change = gradient - found[1]
        if (bend := step @ change) > 0:
            mix = np.eye(len(x)) - np.outer(step, change) / bend
            covariance = mix @ covariance @ mix.T + np.outer(step, step) / bend
        x, (value, gradient) = x + step, found
    return Peak(x, value, False)


def curvature(objective: Objective, x: np.ndarray, information: np.ndarray) -> np.ndarray:
    """Minus the Hessian at a peak, from the gradient a fifth of a standard error to each side."""
    steps = 0.2 * error_axes(information)
    changes = np.array([objective(x - step)[1] - objective(x + step)[1] for step in steps.T]).reshape(steps.shape) / 2
    matrix = np.linalg.solve(steps.T, changes)
    return (matrix + matrix.T) / 2


def ln_volume(curvature: np.ndarray) -> float:
    """What turns the height of a peak into the logarithm of its integral, by Laplace's method."""
    return float(np.linalg.slogdet(np.sqrt(2 * np.pi) * error_axes(curvature))[1])
