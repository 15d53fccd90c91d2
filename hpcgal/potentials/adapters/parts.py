"""What the exports share: a model's single parts, and the test of an exported force."""

import numpy as np

from hpcgal.errors import InputError
from hpcgal.potentials.base import Composite, Potential
from hpcgal.potentials.shape import force_errors, scattered_points

CHECKED = scattered_points(300, 0.01, 100)


def leaves_of(model: Potential) -> list[Potential]:
    if not isinstance(model, Potential):
        raise InputError("model: must be one of hpcgal's potentials")
    return (
        [leaf for part in model.parts.values() for leaf in leaves_of(part)] if isinstance(model, Composite) else [model]
    )


def worst_error(forces: np.ndarray, true: np.ndarray) -> float:
    """Of forces at the points `CHECKED`."""
    return float(np.nan_to_num(force_errors(forces, true, CHECKED), nan=np.inf).max())
