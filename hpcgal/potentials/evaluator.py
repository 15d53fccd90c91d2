"""A potential's values and forces at points of shape (..., 3), in float64.

Closed forms run as compiled formulas, and solved parts as one table. Any other part is called as it is.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from hpcgal.potentials import formulas
from hpcgal.potentials.analytic import ClosedForm
from hpcgal.potentials.base import Potential, is_built_in, leaves_of
from hpcgal.potentials.disc import Disc
from hpcgal.potentials.expansion import Expansion
from hpcgal.potentials.field import CONSTANTS, Field, double_evaluate
from hpcgal.potentials.harmonics import EMPTY, Harmonics
from hpcgal.potentials.solved import Solved, SolvedMean
from hpcgal.potentials.tabulation import tabulate
from hpcgal.runtime.devices import CPU
from hpcgal.runtime.patches import PATCH

SOLVED = Disc, Expansion, Solved, SolvedMean
FLATTEST = 1e-5  # d ln Φ / d ln r


class Evaluator:
    def __init__(self, model: Potential) -> None:
        parts = leaves_of(model)
        own = [part for part in parts if is_built_in(part)]
        self._closed = [part for part in own if isinstance(part, ClosedForm)]
        self._solved = [part for part in own if isinstance(part, SOLVED)]
        self.others = [part for part in parts if not any(part is known for known in self._closed + self._solved)]
        forms = np.zeros((len(self._closed), 1 + CONSTANTS))
        for row, part in zip(forms, self._closed, strict=True):
            row[: 1 + len(part.constants)] = formulas.ALL.index(type(part).formula), *part.constants
        self._field = Field(forms, tabulate(self._solved, []) if self._solved else EMPTY)
        # Outside these radii, the solved parts are called as they are.
        self._inner, self._outer = self._field.table.inner, self._field.table.outer
        self._inner_for_forces = _steep_from(self._field.table) if self._solved else 0.0

    def potential(self, points: np.ndarray) -> Any:
        return self._evaluate(points.reshape(-1, 3), 1).reshape(points.shape[:-1])[()]

    def acceleration(self, points: np.ndarray) -> np.ndarray:
        return self._evaluate(points.reshape(-1, 3), 3).reshape(points.shape)

    def gravity(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, ...]:
        """What `field.gravity` gives, for a kernel that Python runs."""
        points = np.column_stack([x, y, z])
        return self.potential(points), *-self.acceleration(points).T

    @cached_property
    def whole_field(self) -> Field:
        """The model for kernels, with the `others` in its table too."""
        return self._field._replace(table=tabulate(self._solved, self.others)) if self.others else self._field

    def is_exact(self, inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
        """Whether `potential` gives the very values of `whole_field` between these radii."""
        return (inner >= self._inner) & (outer <= self._outer) & (not self.others)

    def _evaluate(self, points: np.ndarray, width: int) -> np.ndarray:
        if not (self._closed or self._solved):
            return _as_they_are(self.others, points, width)
        found, strays = np.empty((len(points), width)), np.zeros((1, 1))
        inner = self._inner if width == 1 else self._inner_for_forces
        double_evaluate(CPU, len(points), points, found, strays, self._field, inner, self._outer)
        if strays.item():
            missing = np.isnan(found[:, 0])
            found[missing] = _as_they_are(self._closed + self._solved, points[missing], width)
        return found + _as_they_are(self.others, points, width) if self.others else found


def _as_they_are(parts: Sequence[Potential], points: np.ndarray, width: int) -> np.ndarray:
    if width == 1:
        return np.sum([part.potential_xyz(*points.T) for part in parts], axis=0)[:, None]
    return -np.sum([np.stack(part.gradient_xyz(*points.T), axis=-1) for part in parts], axis=0)


def _steep_from(table: Harmonics) -> float:
    """The radius inside which the table's Φ is too flat for its gradient to survive rounding, as in a core."""
    in_plane = table.patches[: int(table.rows * table.sides * table.columns) : int(table.sides * table.columns)]
    steep = np.abs(in_plane[:, PATCH]) * table.per_u >= FLATTEST * np.abs(in_plane[:, 0])
    return table.inner * math.exp((steep.argmax() + 1) / table.per_u)
