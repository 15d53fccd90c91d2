"""A potential's values and forces at points of shape (n, 3) or (3,), in float64."""

from typing import Any

import numpy as np

from hpcgal.potentials.base import Potential


class Evaluator:
    def __init__(self, model: Potential) -> None:
        self._model = model

    def potential(self, points: np.ndarray) -> Any:
        return self._model.potential_xyz(points[..., 0], points[..., 1], points[..., 2])[()]

    def acceleration(self, points: np.ndarray) -> np.ndarray:
        return -np.stack(self._model.gradient_xyz(points[..., 0], points[..., 1], points[..., 2]), axis=-1)
