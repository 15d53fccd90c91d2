"""What the exports share: the test of an exported force."""

import numpy as np

from hpcgal.potentials.shape import force_errors, scattered_points

CHECKED = scattered_points(300, 0.01, 100)


def worst_error(forces: np.ndarray, true: np.ndarray) -> float:
    """Of forces at the points `CHECKED`."""
    return float(np.nan_to_num(force_errors(forces, true, CHECKED), nan=np.inf).max())
