"""How a weight changes: Long et al. (2013), eqs. 2, 7 and 8. `weights` and `prior` are in units of 1/N."""

import math

import numpy as np

from hpcgal.m2m.model.observables.batch import RESCALE, BatchArrays, pick_model
from hpcgal.runtime.devices import Array
from hpcgal.runtime.kernels import each_row, scalar
from hpcgal.runtime.single import HALF, ONE, ZERO, f32
from hpcgal.runtime.sums import add_to

TOTAL, CAPPED = 0, 1  # the sums that `apply_forces` makes
# Further columns of a batch's table: the sum constraint's factor to apply before the entropy term, or 0 if there is
# none; and exp(−ε μ Δt), the part of ln(w / prior) that this term leaves.
RELAXING, DECAY = RESCALE + 1, RESCALE + 2
MIN_WEIGHT, MAX_WEIGHT = f32(1e-15), f32(1e12)


@scalar
def _pick_forces(row: int, thread: int, arrays: BatchArrays, span: tuple, steps: f32) -> tuple:
    sums, sample, _ = pick_model(row, thread, arrays, span)
    return sums, sample.weights, sample.force_of_change, arrays.table[row, RESCALE], steps


@each_row(_pick_forces)
def apply_forces(i: int, sums: Array, weights: Array, forces: Array, rescale: f32, steps: f32) -> None:
    """Adds up the new weights, of `steps` each, and counts the forces of change that were too large."""
    force = forces[i]
    forces[i] = ZERO
    if not abs(force) <= ONE:
        add_to(sums, CAPPED, 1)
        force = ONE if force > ONE else -ONE
    # This ratio is exp(−force) to second order, and positive.
    weight = min(max(weights[i] * rescale * (ONE - HALF * force) / (ONE + HALF * force), MIN_WEIGHT), MAX_WEIGHT)
    weights[i] = weight
    add_to(sums, TOTAL, np.int64(weight * steps))


@scalar
def _pick_decay(model: int, thread: int, weights: Array, table: Array, priors: Array, offset: f32) -> tuple:
    return weights[model], priors, table[model, RELAXING], table[model, DECAY], offset


@each_row(_pick_decay)
def relax_to_prior(i: int, weights: Array, priors: Array, rescale: f32, decay: f32, offset: f32) -> None:
    """The exact solution of d ln w/dt = −ε μ (ln(w / prior) + offset). A single prior serves all particles."""
    if rescale != ZERO:
        prior = priors[i] if len(priors) > 1 else priors[0]
        weights[i] = prior * f32(math.exp((f32(math.log(weights[i] * rescale / prior)) + offset) * decay - offset))


@scalar
def _pick_range(model: int, thread: int, weights: Array, ranges: Array, rescale: Array) -> tuple:
    return weights[model], ranges[model, 0], ranges[model, 1], ranges[model, 2], rescale[model]


@each_row(_pick_range)
def track_range(i: int, weights: Array, low: Array, high: Array, total: Array, rescale: f32) -> None:
    weight = weights[i] * rescale
    low[i], high[i] = min(low[i], weight), max(high[i], weight)
    total[i] += weight
