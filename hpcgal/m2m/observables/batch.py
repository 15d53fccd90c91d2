"""Several models, observed in one launch. Each is a row of one table, which is all that an update uploads."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from hpcgal.runtime.devices import Array
from hpcgal.runtime.kernels import scalar
from hpcgal.runtime.single import f32
from hpcgal.runtime.sums import own_copy

# The table's columns, after the six of a `View`: `Sample.steps_per_weight`; the model whose weights the row sees; and
# the factor that those weights still lack as they are observed.
STEPS, MODEL, RESCALE = 6, 7, 8


class View(NamedTuple):
    """How a model is turned and scaled before it is observed."""

    cos: f32  # of the bar angle
    sin: f32
    sun: f32  # the Sun's distance, in the model's own lengths
    size: f32  # factor on lengths
    speed: f32  # factor on velocities
    mass: f32  # of all stars, in solar masses


class Sample(NamedTuple):
    """This rank's particles in one model, with the bar along x."""

    xv: Array
    weights: Array
    steps_per_weight: f32  # of the fixed-point sums
    pushes: Array  # the force of change, as −Δ ln w, to which each observable adds
    viewing: View


class Arrays(NamedTuple):
    """What a batch keeps on the device."""

    xv: Array
    weights: Array  # (models, n)
    forces: Array  # of change: (at least the batch's rows, n), which the rows take in rotation
    table: Array  # (all rows, columns)
    gradient: Array  # (models, all sums)
    sums: Array  # from `new_sums`, for all rows


@dataclass(frozen=True)
class Batch:
    """Some `rows` of the `table`, and the `span` of the sums that belongs to one observable."""

    arrays: Arrays
    table: np.ndarray  # the host's copy
    rows: range
    span: tuple[int, int]

    @property
    def count(self) -> int:
        return self.arrays.xv.shape[1]

    def alone(self, row: int) -> Self:
        return replace(self, rows=range(row, row + 1))

    def sample(self, row: int) -> Sample:
        arrays, numbers = self.arrays, self.table[row]
        weights, forces = arrays.weights[int(numbers[MODEL])], arrays.forces[row % len(arrays.forces)]
        return Sample(arrays.xv, weights, numbers[STEPS], forces, View(*numbers[:STEPS]))


@scalar
def view_in(table: Array, row: int) -> View:
    return View(table[row, 0], table[row, 1], table[row, 2], table[row, 3], table[row, 4], table[row, 5])


@scalar
def pick_model(row: int, thread: int, arrays: Arrays, span: tuple[int, int]) -> tuple[Array, Sample, Array]:
    """Within a kernel: the row's sums, its sample and its gradient."""
    table, (start, stop) = arrays.table, span
    model, forces = np.int32(table[row, MODEL]), arrays.forces[row % len(arrays.forces)]
    sample = Sample(arrays.xv, arrays.weights[model], table[row, STEPS], forces, view_in(table, row))
    sums = arrays.sums[own_copy(arrays.sums, thread), row]
    return sums[start:stop], sample, arrays.gradient[model][start:stop]
