"""The light, mean velocities and dispersions of fields: Long et al. (2013), eqs. 14 to 17.

As there, a dispersion is fitted through its square.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from hpcgal.m2m.data.fields import Fields
from hpcgal.m2m.model.observables.base import IMAGES, Comparison, Observable
from hpcgal.m2m.model.observables.batch import Batch
from hpcgal.m2m.model.observables.cells import MOTION_UNIT, SPEED_UNIT, SkyCells
from hpcgal.runtime.devices import Device
from hpcgal.runtime.ranks import Ranks

MIN_COVERAGE = 0.5  # of a field's stars, that must lie at distances which the model reaches


class FieldMoments(Observable):
    """A field pools the particles of its cells, or else mixes the cells' moments in the proportions of its own stars.

    The data are `fields.value`, row by row.
    """

    def __init__(self, fields: Fields, lambdas: Mapping[str, ArrayLike], sun_velocity: Sequence[float]) -> None:
        self.fields, width = fields, len(fields.observables)
        binned, shelled = ~np.isnan(fields.bins[:, 0]), fields.selection.sum(axis=1) > 0
        # The bins along one line of sight share its cells, so a particle is added once however many there are.
        keys = np.column_stack([np.where(binned, -1, np.arange(len(fields))), fields.bounds, fields.moving])
        _, firsts, self._box = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        self._cells = cells = SkyCells(
            fields.bounds[firsts], shelled[firsts], fields.moving[firsts], sun_velocity, width
        )

        def matrix(shares: np.ndarray) -> csr_array:
            row, shell = np.nonzero(shares)
            return csr_array(
                (shares[row, shell], (row, cells.first[self._box[row]] + shell)), (len(fields), cells.count)
            )

        self._mixed = (shelled & ~binned)[:, None]
        shares = np.where(shelled[:, None], fields.selection, np.arange(fields.selection.shape[1]) == 0)
        self._pooling, self._mixing = matrix(shares * ~self._mixed), matrix(shares * self._mixed)
        self._counting = matrix(np.where(self._mixed, 1.0, shares) / IMAGES)
        self._units = np.array([SPEED_UNIT, MOTION_UNIT, MOTION_UNIT][: width // 2])
        self._noise = np.outer(fields.pm_noise**2, [0, 1, 1][: width // 2])

        self.size, self.slow = cells.count * width, bool(width > 3 or binned.any())
        self.kinds = np.tile(fields.observables, len(fields))
        self.lambdas = np.column_stack([np.full(len(fields), lambdas[kind]) for kind in fields.observables]).ravel()
        self.points = 1 * ~np.isnan(fields.value.ravel())
        self.groups = np.repeat(self._box, width)

    def start(self, device: Device, ranks: Ranks, count: int) -> None:
        super().start(device, ranks, count)
        self._cells.start(device)

    def see_all(self, batch: Batch) -> None:
        self._cells.see_all(batch)

    def compare(self, sums: np.ndarray, lambdas: np.ndarray) -> Comparison:
        models, width, fields = len(sums), self._cells.width, self.fields
        sums = sums.reshape(models, -1, width)
        light = sums[..., :1]
        per_light = (light >= self.min_light) / np.maximum(light, self.min_light)
        totals = _apply(self._pooling, sums) + _apply(self._mixing, sums * per_light)
        covered = totals[..., :1] >= np.where(self._mixed, MIN_COVERAGE, self.min_light)
        per_total = 1 / np.where(covered, totals[..., :1], np.nan)
        moments = totals[..., 1:] * per_total

        model = np.empty_like(totals)
        model[..., :1] = np.where(covered, _apply(self._counting, light), np.nan)
        model[..., 1::2] = mean = moments[..., ::2] * self._units
        model[..., 2::2] = np.sqrt(np.maximum(moments[..., 1::2] * self._units**2 - mean**2, 0) + self._noise)
        difference, error = model - fields.value, fields.error.copy()
        difference[..., 2::2] *= model[..., 2::2] + fields.value[:, 2::2]
        error[:, 2::2] *= 2 * fields.value[:, 2::2]
        residual = difference / error

        # The chain rule: `on_X` is the gradient of ½ Σ λ χ² with respect to X.
        on_model = lambdas.reshape(model.shape) * np.nan_to_num(residual / error)
        on_moments = np.empty_like(moments)
        # Eq. 17: σ² = ⟨v²⟩ − ⟨v⟩², so the gradient passes to both moments.
        on_moments[..., ::2] = (on_model[..., 1::2] - 2 * mean * on_model[..., 2::2]) * self._units
        on_moments[..., 1::2] = on_model[..., 2::2] * self._units**2
        on_total = -(on_moments * moments).sum(axis=-1, keepdims=True)
        on_totals = np.nan_to_num(np.concatenate([on_total, on_moments], axis=-1) * per_total)
        gradient = _apply(self._mixing.T, on_totals) * per_light
        gradient[..., :1] -= (gradient * sums).sum(axis=-1, keepdims=True) * per_light
        gradient += _apply(self._pooling.T, on_totals)
        gradient[..., :1] += _apply(self._counting.T, on_model[..., :1])
        return Comparison(*(part.reshape(models, -1) for part in (model, residual**2, gradient)))

    def scale(self, model: np.ndarray) -> np.ndarray:
        """A mean is judged by its dispersion."""
        scale = model.reshape(len(self.fields), -1).copy()
        scale[:, 1::2] = scale[:, 2::2]
        return scale.ravel()


def _apply(matrix: csr_array, values: np.ndarray) -> np.ndarray:
    """Multiply each model's table of values by the matrix."""
    return np.stack([matrix @ table for table in values])
