"""Several models, observed in one launch. Each is a row of one table, which is all that an update uploads."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from hpcgal.runtime.devices import Array
from hpcgal.runtime.kernels import scalar
from hpcgal.runtime.single import f32
from hpcgal.runtime.sums import own_copy

# The table's columns, after the six of a `View`: `steps_per_weight`; the model whose weights the row observes; and
# the sum constraint's factor on those weights, which has yet to be applied.
STEPS, MODEL, RESCALE = 6, 7, 8


class View(NamedTuple):
    """How a model is turned and scaled before it is observed."""

    cos: f32  # of the bar angle
    sin: f32
    sun: f32  # the Sun's distance, in the model's own lengths
    size: f32  # factor on lengths
    speed: f32  # factor on velocities
    mass: f32  # of all stars, in solar masses


class WeightedParticles(NamedTuple):
    """This rank's particles in one model, with the bar along x."""

    xv: Array
    weights: Array
    steps_per_weight: f32  # the sums are integers, and a weight of 1 adds this much
    force_of_change: Array  # −Δ ln w = ε G Δt (Long et al. 2013, eq. 2); each observable adds its term
    viewing: View


class BatchArrays(NamedTuple):
    """What a batch keeps on the device."""

    xv: Array
    weights: Array  # (models, n)
    forces: Array  # of change, (at least the batch's rows, n); row k uses k modulo their number
    table: Array  # (all rows, columns)
    gradient: Array  # (models, all sums)
    sums: Array  # from `new_sums`, for all rows


@dataclass(frozen=True)
class Batch:
    """Some `rows` of the `table`, and the `span` of the sums that belongs to one observable."""

    arrays: BatchArrays
    table: np.ndarray  # the host's copy
    rows: range
    span: tuple[int, int]

    @property
    def count(self) -> int:
        return self.arrays.xv.shape[1]

    def alone(self, row: int) -> Self:
        return replace(self, rows=range(row, row + 1))

    def sample(self, row: int) -> WeightedParticles:
        arrays, numbers = self.arrays, self.table[row]
        weights, forces = arrays.weights[int(numbers[MODEL])], arrays.forces[row % len(arrays.forces)]
        return WeightedParticles(arrays.xv, weights, numbers[STEPS], forces, View(*numbers[:STEPS]))


@scalar
def view_in(table: Array, row: int) -> View:
    return View(table[row, 0], table[row, 1], table[row, 2], table[row, 3], table[row, 4], table[row, 5])


@scalar
def pick_model(
    row: int, thread: int, arrays: BatchArrays, span: tuple[int, int]
) -> tuple[Array, WeightedParticles, Array]:
    """Within a kernel: the row's sums, its sample and its gradient."""
    table, (start, stop) = arrays.table, span
    model, forces = np.int32(table[row, MODEL]), arrays.forces[row % len(arrays.forces)]
    sample = WeightedParticles(arrays.xv, arrays.weights[model], table[row, STEPS], forces, view_in(table, row))
    sums = arrays.sums[own_copy(arrays.sums, thread), row]
    return sums[start:stop], sample, arrays.gradient[model][start:stop]
