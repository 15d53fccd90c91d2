"""The parameters of a model, and the coordinates in which optimisers and samplers move through them."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hpcgal.inference.priors import Prior

EDGE = 0.02  # of the prior's probability: a parameter this near an end of its range lies on the edge


@dataclass(frozen=True)
class Parameter:
    """A parameter of a model.

    Attributes
    ----------
    name : str
    start : float
        Where a fit starts, and the value that a likelihood takes if it is given none.
    prior : Prior
        With `low`, `high`, `quantile` and `ln_density`.
    unit : str
    limits : tuple of two floats
        Beyond these the model has no meaning, whatever the prior.
    """

    name: str
    start: float
    prior: Prior
    unit: str = ""
    limits: tuple[float, float] = (-math.inf, math.inf)

    @property
    def low(self) -> float:
        return self.prior.low

    @property
    def high(self) -> float:
        return self.prior.high


class ParameterSpace:
    """The unit cube of the free parameters: each coordinate is a quantile of its prior. `fixed` ones keep their start.

    Coordinates run along the last axis of an array.
    """

    def __init__(self, parameters: Sequence[Parameter], fixed: Collection[str] = ()) -> None:
        self.parameters = list(parameters)
        self.is_free = np.array([parameter.name not in fixed for parameter in parameters], bool)
        self.free = [parameter for parameter in parameters if parameter.name not in fixed]
        self.names = [parameter.name for parameter in self.free]
        self.fixed = {parameter.name: parameter.start for parameter in parameters if parameter.name in fixed}

    @property
    def start(self) -> np.ndarray:
        return self.cube([min(max(parameter.start, parameter.low), parameter.high) for parameter in self.free])

    def values(self, cube: np.ndarray) -> np.ndarray:
        """Of the free parameters."""
        values = np.empty(np.shape(cube))
        for index, parameter in enumerate(self.free):
            values[..., index] = parameter.prior.quantile(cube[..., index])
        return values

    def cube(self, values: ArrayLike) -> np.ndarray:
        """The inverse of `values`."""
        cube = np.array(values, float)
        for index, parameter in enumerate(self.free):
            cube[..., index] = parameter.prior.cdf(cube[..., index])
        return cube

    def named(self, cube: np.ndarray) -> dict[str, np.ndarray]:
        """The values of all parameters, the fixed ones too."""
        free = {each.name: each.prior.quantile(cube[..., index]) for index, each in enumerate(self.free)}
        return free | {name: np.full(np.shape(cube)[:-1], value) for name, value in self.fixed.items()}

    def on_edge(self, cube: np.ndarray) -> list[str]:
        """The free parameters that lie at an end of their range."""
        return [name for name, share in zip(self.names, cube, strict=True) if not EDGE <= share <= 1 - EDGE]


class UnboundedSpace:
    """The logits of a `ParameterSpace`'s cube, for optimisers that know no bounds. Values include the fixed ones."""

    def __init__(self, bounded: ParameterSpace) -> None:
        self.bounded, start = bounded, bounded.start.clip(EDGE, 1 - EDGE)
        self.start: np.ndarray = np.log(start / (1 - start))

    @staticmethod
    def cube(x: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -x))

    def values(self, x: np.ndarray) -> np.ndarray:
        values = np.array([parameter.start for parameter in self.bounded.parameters], float)
        values[self.bounded.is_free] = self.bounded.values(self.cube(x))
        return values

    def derivatives(self, x: np.ndarray) -> np.ndarray:
        """Of each free value by its coordinate."""
        pairs = zip(self.bounded.free, self.bounded.values(self.cube(x)), strict=True)
        return self.cube(x) * self.cube(-x) / [parameter.prior.density(value) for parameter, value in pairs]

    def ln_prior(self, x: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The prior in these coordinates: its logarithm, the gradient of that, and minus the second derivatives."""
        density = self.cube(x) * self.cube(-x)
        return -float(np.sum(np.logaddexp(0, x) + np.logaddexp(0, -x))), -np.tanh(x / 2), np.diag(2 * density)
