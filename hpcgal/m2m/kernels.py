"""How a weight changes. `weights` and `prior` are in units of 1/N."""

import math
from typing import Any

import numpy as np

from hpcgal.runtime.devices import Array
from hpcgal.runtime.kernels import Map, ScatterAdd
from hpcgal.runtime.single import HALF, ONE, ZERO, f32

TOTAL, CAPPED = 0, 1  # the sums that `apply_pushes` makes
LIGHTEST, HEAVIEST = f32(1e-15), f32(1e12)


@ScatterAdd
def apply_pushes(i: int, add: Any, sums: Array, weights: Array, pushes: Array, rescale: f32, steps: f32) -> None:
    """Adds up the new weights, of `steps` each, and counts the pushes that were too large."""
    push = pushes[i]
    pushes[i] = ZERO
    if not abs(push) <= ONE:
        add(sums, CAPPED, 1)
        push = ONE if push > ONE else -ONE
    # This ratio is exp(−push) to second order, and positive.
    weight = min(max(weights[i] * rescale * (ONE - HALF * push) / (ONE + HALF * push), LIGHTEST), HEAVIEST)
    weights[i] = weight
    add(sums, TOTAL, np.int64(weight * steps))


@Map
def relax_to_prior(i: int, weights: Array, prior: Array, rescale: f32, decay: f32, offset: f32) -> None:
    """The exact solution of d ln w/dt = −ε μ (ln(w / prior) + offset)."""
    weights[i] = prior[i] * f32(math.exp((f32(math.log(weights[i] * rescale / prior[i])) + offset) * decay - offset))


@Map
def track_range(i: int, weights: Array, least: Array, greatest: Array, total: Array, rescale: f32) -> None:
    weight = weights[i] * rescale
    least[i], greatest[i] = min(least[i], weight), max(greatest[i], weight)
    total[i] += weight
