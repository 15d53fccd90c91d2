"""From the particles' sums to the observables, their χ², and its gradient with respect to a weight."""

from dataclasses import dataclass

import numpy as np

from hpcgal.m2m.density import RINGS
from hpcgal.m2m.fields import OBSERVABLES, Fields
from hpcgal.m2m.kernels import FIRST_CELL, SPEED_UNIT
from hpcgal.m2m.settings import Weights
from hpcgal.m2m.sky import IMAGES, first_cells

KINDS = ("density", *OBSERVABLES)
FAINTEST = 0.05  # images in a cell, on average; fewer give no usable velocities
LEAST_COVERAGE = 0.5  # of a field's stars, that must lie at distances which the model reaches


@dataclass(frozen=True)
class Prediction:
    """What the models show. Every array starts with an axis over the models."""

    density: np.ndarray  # (models, RINGS): shares of the light
    fields: np.ndarray  # (models, fields, 3): light, mean velocity, dispersion; NaN where no particle visits


class Constraints:
    """All that is fitted. As in the paper, a dispersion is fitted through its square."""

    def __init__(self, fields: Fields, density: np.ndarray, density_error: float, weights: Weights, count: int) -> None:
        self.fields, self.density, self._density_error = fields, density, density_error * density
        self.lambdas = np.array([getattr(weights, f"lambda_{kind}") for kind in KINDS])
        self._error = fields.error.copy()
        self._error[:, 2] *= 2 * fields.value[:, 2]
        cells = first_cells(fields)
        self._firsts, self._owner = cells[:-1], np.repeat(np.arange(len(fields)), np.diff(cells))
        self._selection = np.concatenate([shells if shells.any() else [1.0] for shells in fields.selection])
        self._faintest = FAINTEST / count
        self.size = FIRST_CELL + 3 * int(cells[-1])

    def predict(self, sums: np.ndarray) -> Prediction:
        """`sums` has a row for each model, laid out as the kernels make it, in shares of the light."""
        return self._analyse(sums)[0]

    def residuals(self, prediction: Prediction) -> tuple[np.ndarray, np.ndarray]:
        """Equation 5, for the rings and for the fields. NaN where there is no datum or no model."""
        difference = prediction.fields - self.fields.value
        difference[..., 2] *= prediction.fields[..., 2] + self.fields.value[:, 2]
        return (prediction.density - self.density) / self._density_error, difference / self._error

    def chi2(self, prediction: Prediction) -> np.ndarray:
        """Equation 4: (models, KINDS), without the λs."""
        rings, fields = self.residuals(prediction)
        return np.column_stack([np.nansum(rings**2, axis=1), np.nansum(fields**2, axis=1)])

    def gradient(self, sums: np.ndarray) -> tuple[Prediction, np.ndarray]:
        """The prediction, and the derivative of ½ Σ λ χ² with respect to each sum."""
        prediction, leverage, mean, square = self._analyse(sums)
        rings, fields = self.residuals(prediction)
        pulls = np.nan_to_num(self.lambdas[1:] * fields / self._error)
        # σ² = ⟨v²⟩ − ⟨v⟩², so a pull on it is one on each of those moments.
        on_mean = (pulls[..., 1] - 2 * np.nan_to_num(prediction.fields[..., 1]) * pulls[..., 2]) * SPEED_UNIT
        on_mean = on_mean[:, self._owner] * leverage
        on_square = (pulls[..., 2] * SPEED_UNIT**2)[:, self._owner] * leverage
        gradient = np.zeros_like(sums)
        gradient[:, :RINGS] = np.nan_to_num(self.lambdas[0] * rings / self._density_error)
        gradient[:, FIRST_CELL::3] = (pulls[..., 0] / IMAGES)[:, self._owner] - on_mean * mean - on_square * square
        gradient[:, FIRST_CELL + 1 :: 3], gradient[:, FIRST_CELL + 2 :: 3] = on_mean, on_square
        return prediction, gradient

    def _analyse(self, sums: np.ndarray) -> tuple[Prediction, np.ndarray, np.ndarray, np.ndarray]:
        """A field's moments are its cells' moments, mixed in the proportions of its observed stars.

        Also returns, for each cell, that proportion over its light, and its two moments.
        """

        def by_field(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(values, self._firsts, axis=1)

        light = sums[:, FIRST_CELL::3]
        per_light = (light >= self._faintest) / np.maximum(light, self._faintest)
        mean, square = sums[:, FIRST_CELL + 1 :: 3] * per_light, sums[:, FIRST_CELL + 2 :: 3] * per_light
        mix = self._selection * (per_light > 0)
        coverage = by_field(mix)
        mix /= np.maximum(coverage, LEAST_COVERAGE)[:, self._owner]
        v_mean = by_field(mix * mean)
        v_sigma = np.sqrt(np.maximum(by_field(mix * square) - v_mean**2, 0))
        fields = np.stack([by_field(light) / IMAGES, v_mean * SPEED_UNIT, v_sigma * SPEED_UNIT], axis=-1)
        fields[coverage < LEAST_COVERAGE] = np.nan
        return Prediction(sums[:, :RINGS], fields), mix * per_light, mean, square
