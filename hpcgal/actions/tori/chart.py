"""A torus as a smooth map of the square |x|, |y| ≤ 1 into the meridional plane.

Two oscillators, x = −cos α with p_x = 2 J_r sin α and y = sin β with p_y = 2 J_z cos β, have the wanted actions. Any
map of their positions, with momenta carried along, keeps those actions exactly; the fit finds the one that makes the
energy constant. It leads to spheroidal coordinates, R = s cos ψ and z = √(s² + Δ²) sin ψ with τ = tan(ψ/2):

    s = Σ a T_n(x) T_m(w),    τ = y Σ b T_n(x) T_m(w),    w = 2y² − 1.

The edges of the orbit are the edges of the square, and its four velocities at a point are the signs of p_x and p_y.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from hpcgal.potentials.meridional import Real
from hpcgal.runtime.devices import Array
from hpcgal.runtime.kernels import scalar
from hpcgal.runtime.single import HALF, ONE, ZERO, f32

type Index = Any  # any integer; unsigned ones are the quickest

TWO, FOUR = f32(2), f32(4)
TURN = f32(6.28125), f32(0.0019353072), f32(1.02533766e-11)  # adds up to 2π, even in double precision
NO_ACTION = f32(1e-16)  # stands for zero, at which the map would be singular
SHAPE, RADIAL, VERTICAL, AZIMUTHAL = range(4)  # the series of a torus


class Chart(NamedTuple):
    """The map and its derivatives at one point."""

    s: Real
    s_x: Real
    s_y: Real
    tau: Real
    tau_x: Real
    tau_y: Real
    det: Real


class Spheroid(NamedTuple):
    s: Real
    major: Real  # √(s² + Δ²)
    cos: Real
    sin: Real
    size2: Real  # s² + Δ² cos²ψ


@scalar
def root(x: Real) -> Real:
    return type(x)(math.sqrt(type(x)(0) if x < ZERO else x))


@scalar
def cos_and_sin(angle: Real) -> tuple:
    """The GPU's own sine brings double precision into a kernel, and the CPU's is slower than this."""
    real = type(angle)
    turns = real(math.floor(angle * f32(0.5 / math.pi) + HALF)) if abs(angle) < f32(1e9) else real(math.nan)
    quarter = f32(0.25) * (angle - turns * TURN[0] - turns * TURN[1] - turns * TURN[2])
    square, cos, sin = quarter * quarter, real(1), real(1)
    for order in range(16, 0, -2):
        cos = ONE - cos * square * (real(1) / real(order * (order - 1)))
        sin = ONE - sin * square * (real(1) / real(order * (order + 1)))
    cos, sin = ONE - TWO * square * sin * sin, TWO * cos * sin * quarter
    return (cos - sin) * (cos + sin), TWO * cos * sin


@scalar
def series(terms: Array, sizes: Array, k: Index, part: int, x: Real, w: Real) -> tuple:
    """A pair of Chebyshev series of torus k: each one's value, and its derivatives by x and by w."""
    zero, one, at = type(x)(0), type(x)(1), np.uint64(0)
    a, a_x, a_w, b, b_x, b_w = zero, zero, zero, zero, zero, zero
    outer, outer_before, outer_derivative, outer_derivative_before = one, w, zero, one
    for _ in range(sizes[k, 1]):
        c, c_x, d, d_x = zero, zero, zero, zero
        now, before, derivative, derivative_before = one, x, zero, one
        for _ in range(sizes[k, 0]):
            first, second = terms[k, part, at, 0], terms[k, part, at, 1]
            c, c_x, d, d_x = c + first * now, c_x + first * derivative, d + second * now, d_x + second * derivative
            derivative, derivative_before = TWO * x * derivative + (TWO * now - derivative_before), derivative
            now, before = TWO * x * now - before, now
            at += np.uint64(1)
        a, a_x, a_w = a + c * outer, a_x + c_x * outer, a_w + c * outer_derivative
        b, b_x, b_w = b + d * outer, b_x + d_x * outer, b_w + d * outer_derivative
        outer_derivative, outer_derivative_before = (
            TWO * w * outer_derivative + (TWO * outer - outer_derivative_before),
            outer_derivative,
        )
        outer, outer_before = TWO * w * outer - outer_before, outer
    return a, a_x, a_w, b, b_x, b_w


@scalar
def chart_at(terms: Array, sizes: Array, k: Index, x: Real, y: Real) -> Chart:
    s, s_x, s_w, b, b_x, b_w = series(terms, sizes, k, SHAPE, x, TWO * y * y - ONE)
    s_y, tau_x, tau_y = FOUR * y * s_w, y * b_x, b + FOUR * y * y * b_w
    return Chart(s, s_x, s_y, y * b, tau_x, tau_y, s_x * tau_y - s_y * tau_x)


@scalar
def spheroid_at(s: Real, tau: Real, focal2: Real) -> Spheroid:
    scale = ONE / (ONE + tau * tau)
    cos = (ONE - tau) * (ONE + tau) * scale
    return Spheroid(s, root(s * s + focal2), cos, TWO * tau * scale, s * s + focal2 * cos * cos)


@scalar
def spheroidal_place(R: Real, z: Real, focal2: Real) -> tuple:
    """s and τ."""
    excess = R * R + z * z - focal2
    larger = HALF * (abs(excess) + root(excess * excess + FOUR * focal2 * R * R))
    s2 = larger if excess > ZERO else focal2 * R * R / larger
    return root(s2), z / (root(s2 + focal2) * (ONE + R / root(s2)))


@scalar
def momenta(chart: Chart, p_x: Real, p_y: Real) -> tuple:
    """p_s and p_τ."""
    return (chart.tau_y * p_x - chart.tau_x * p_y) / chart.det, (chart.s_x * p_y - chart.s_y * p_x) / chart.det


@scalar
def velocity(chart: Chart, at: Spheroid, p_x: Real, p_y: Real) -> tuple:
    """v_R and v_z."""
    p_s, p_tau = momenta(chart, p_x, p_y)
    out, up = at.major * p_s / at.size2, p_tau / ((ONE + at.cos) * at.size2)
    return at.major * at.cos * out - at.s * at.sin * up, at.s * at.sin * out + at.major * at.cos * up
