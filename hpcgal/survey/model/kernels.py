"""The quasi-isothermal disc of McMillan & Binney (2013), eqs. 2-5, at sample points, and its derivatives."""

import math
from typing import NamedTuple

import numpy as np

from hpcgal.runtime import elementary
from hpcgal.runtime.devices import Array
from hpcgal.runtime.kernels import Map, scalar
from hpcgal.runtime.single import f32

L_0 = 10.0  # kpc km/s: the width of cut(L_z), eq. 4
# The table of circular orbits is even in √L / (√L + KNEE), and ends near L = 1e5 kpc km/s.
KNEE, CELLS_IN_ALL, CELLS = 40.0, 2304, 2048
TERMS = 5
LN_ZERO = f32(-1e30)  # the logarithm of zero


class DiscShape(NamedTuple):
    """`ln_norm` holds all of f's constant factors. The others are 1/R_d, 1/R_σ, 1/σ_r0², 1/σ_z0² and R₀."""

    ln_norm: f32
    per_length: f32
    per_sigma_length: f32
    per_radial: f32
    per_vertical: f32
    sun: f32


@scalar
def exp(x: f32) -> f32:
    """Exactly 0 for an unbound point, and small enough for float32 to sum."""
    return elementary.exp(min(x, f32(60))) if x > f32(-80) else f32(0)


@Map
def describe_orbits(i: int, orbits: Array, actions: Array, ln_weight: Array, table: Array) -> None:
    """All that f needs of a point, whatever its parameters: ln(weight · cut · Ων/κ), R_c, κ J_r and ν J_z."""
    radial, vertical, momentum = actions[0, i], actions[1, i], actions[2, i]
    if not radial + vertical + abs(momentum) < f32(1e9):  # unbound
        orbits[0, i], orbits[1, i], orbits[2, i], orbits[3, i] = LN_ZERO, f32(0), f32(0), f32(0)
        return
    root = f32(math.sqrt(abs(momentum)))
    place = min(f32(CELLS_IN_ALL) * root / (root + f32(KNEE)), f32(CELLS - 1))
    node = np.uint32(place)
    after, above = np.uint32(node + np.uint32(1)), place - f32(node)
    below = f32(1) - above
    counter_rotation = f32(2 / L_0) * max(momentum, f32(0))  # the disc has L_z < 0
    orbits[0, i] = ln_weight[i] - counter_rotation + below * table[node, 0] + above * table[after, 0]
    orbits[1, i] = below * table[node, 1] + above * table[after, 1]
    orbits[2, i] = radial * (below * table[node, 2] + above * table[after, 2])
    orbits[3, i] = vertical * (below * table[node, 3] + above * table[after, 3])


@Map
def disc_terms(i: int, terms: Array, orbits: Array, disc: DiscShape) -> None:
    """Weight times f, then its derivatives by ln R_d, ln σ_r0, ln σ_z0 and ln R_σ."""
    lengths = orbits[1, i] * disc.per_length
    # ln(σ₀/σ) at R_c, by eq. 5
    ln_sigma_ratio = min((orbits[1, i] - disc.sun) * disc.per_sigma_length, f32(15))
    variance_ratio = exp(f32(2) * ln_sigma_ratio)
    radial, vertical = (
        variance_ratio * disc.per_radial * orbits[2, i],
        variance_ratio * disc.per_vertical * orbits[3, i],
    )
    f = exp(orbits[0, i] + disc.ln_norm - lengths + f32(4) * ln_sigma_ratio - radial - vertical)
    terms[0, i] = f
    terms[1, i] = f * (lengths - f32(2))
    terms[2, i] = f * (f32(2) * radial - f32(2))
    terms[3, i] = f * (f32(2) * vertical - f32(2))
    terms[4, i] = f * ln_sigma_ratio * (f32(2) * (radial + vertical) - f32(4))
