"""The peak of a log-probability whose gradient is known, and the integral around that peak."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

type Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]

TOLERANCE = 0.03  # the distance from the peak at which to stop, in standard errors
MAX_LOSS = 0.05  # by how much a step may lower the objective, which has rounding errors
MAX_STEPS, RESTART_EVERY = 150, 25
MAX_STEP_SIZE = 1.0  # in any coordinate
MAX_ERROR = 3.0  # the largest standard error, so that flat directions give finite steps


class Peak(NamedTuple):
    x: np.ndarray
    value: float
    converged: bool


def error_axes(curvature: np.ndarray) -> np.ndarray:
    """Columns that are one standard error long, along the axes of the error ellipsoid."""
    eigenvalues, eigenvectors = np.linalg.eigh(curvature)
    return eigenvectors / np.sqrt(np.maximum(eigenvalues, MAX_ERROR**-2))


def maximise(objective: Objective, information: Callable[[np.ndarray], np.ndarray], start: np.ndarray) -> Peak:
    """BFGS from the rough curvature `information(x)`, so that a good start needs few steps.

    SciPy's line searches stall on the rounding of a large sum in float32; here the gradient alone decides when to stop.
    """
    x, (value, gradient) = start, objective(start)
    for count in range(MAX_STEPS):
        if count % RESTART_EVERY == 0:
            axes = error_axes(information(x))
            covariance = axes @ axes.T
        step = covariance @ gradient
        if gradient @ step < TOLERANCE**2:
            return Peak(x, value, True)
        step /= max(1, np.abs(step).max() / MAX_STEP_SIZE)
        while not (found := objective(x + step))[0] > value - MAX_LOSS:
            step /= 4
            if np.abs(step).max() < 1e-9:
                return Peak(x, value, False)
        change = gradient - found[1]
        if (curvature_along := step @ change) > 0:
            mix = np.eye(len(x)) - np.outer(step, change) / curvature_along
            covariance = mix @ covariance @ mix.T + np.outer(step, step) / curvature_along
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
