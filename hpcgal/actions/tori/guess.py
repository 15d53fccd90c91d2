"""A first torus, from a planar orbit and a vertical oscillation that are taken to be independent."""

from __future__ import annotations

import math

from hpcgal.actions.tori.chart import TWO, cos_and_sin, root
from hpcgal.actions.tori.table import look_up
from hpcgal.potentials.meridional import Real
from hpcgal.runtime.devices import Array
from hpcgal.runtime.kernels import Map, scalar
from hpcgal.runtime.single import HALF, ONE, ZERO, f32

MAX_STEPS, CONVERGED = 60, f32(3e-3)
NODES = 4
PI = f32(math.pi)


@scalar
def _potential(s: Real, sin: Real, focal2: Real, cells: Array) -> Real:
    r = root(s * s + focal2 * sin * sin)
    return look_up(r, root(s * s + focal2) * sin / r, cells)[0]


@scalar
def _log_ratio(wanted: Real, found: Real) -> Real:
    return type(found)(math.log(min(max(wanted / found, f32(0.2)), f32(5))))


@scalar
def _planar_orbit(J_r: Real, L: Real, cells: Array) -> tuple:
    """The mean and half the difference of the logarithms of the apsides, and the energy."""
    real, zero = type(L), type(L)(0)
    middle, half, energy = zero, min(root(J_r / L), real(1)), zero
    for _ in range(MAX_STEPS):
        inner, outer = real(math.exp(middle - half)), real(math.exp(middle + half))
        low, high = _potential(inner, zero, zero, cells), _potential(outer, zero, zero, cells)
        L2 = TWO * (high - low) / (ONE / (inner * inner) - ONE / (outer * outer))
        energy, action = high + HALF * L2 / (outer * outer), zero
        for node in range(NODES):
            x = cos_and_sin(PI * real(node + 1) / real(NODES + 1))[0]
            r = real(math.exp(middle + half * x))
            p2 = TWO * r * r * (energy - _potential(r, zero, zero, cells)) - L2
            action += half * root(p2 * (ONE - x * x)) / real(NODES + 1)
        outward, wider = _log_ratio(L, root(L2)), _log_ratio(J_r / L, action / root(L2))
        middle += f32(0.7) * outward
        half *= real(math.exp(wider / (TWO + TWO * half)))
        if abs(outward) / half + abs(wider) < CONVERGED:
            break
    return middle, half, energy


@scalar
def _vertical_well(sin: Real, s: Real, L_z: Real, energy: Real, focal2: Real, cells: Array) -> Real:
    cos2 = ONE - sin * sin
    return TWO * (s * s + focal2 * cos2) * (_potential(s, sin, focal2, cells) - energy) + L_z * L_z / cos2


@scalar
def _latitude(J_z: Real, L_z: Real, s: Real, energy: Real, focal2: Real, cells: Array) -> Real:
    """The largest ψ."""
    real = type(s)
    tan = root(J_z / abs(L_z))
    for _ in range(MAX_STEPS):
        top, action = real(math.atan(tan)), real(0)
        rim = _vertical_well(cos_and_sin(top)[1], s, L_z, energy, focal2, cells)
        for node in range(NODES):
            y = cos_and_sin(PI * real(node + 1) / real(2 * NODES + 1))[0]
            p2 = rim - _vertical_well(cos_and_sin(top * y)[1], s, L_z, energy, focal2, cells)
            action += TWO * top * root(p2 * (ONE - y * y)) / real(2 * NODES + 1)
        higher = _log_ratio(J_z, action)
        tan *= real(math.exp(f32(0.6) * higher))
        if abs(higher) < CONVERGED:
            break
    return real(math.atan(tan))


@scalar
def _lift(s: Real, sin: Real, focal2: Real, cells: Array) -> Real:
    low, high = _potential(s, type(s)(0), focal2, cells), _potential(s, sin, focal2, cells)
    return (s * s + focal2) * (high - low) - focal2 * sin * sin * high


@scalar
def _focal_square(s: Real, half: Real, top: Real, cells: Array) -> Real:
    """The Δ² that makes the potential separable at the corners of the orbit."""
    real = type(s)
    spread, height = real(math.exp(max(f32(0.7) * half, f32(0.1)))), s * cos_and_sin(max(top, real(f32(0.02))))[1]
    focal, step = TWO * s, s
    for _ in range(8):
        sin = height / root(s * s + focal * focal)
        twist = _lift(s * spread, sin, focal * focal, cells) - _lift(s / spread, sin, focal * focal, cells)
        focal += step if twist > ZERO else -step
        step *= HALF
    return focal * focal


@Map
def guess(i: int, actions: Array, cells: Array, out: Array) -> None:
    """Writes Δ², the least, middle and largest s, and the largest τ."""
    J_r, J_z, L_z = actions[i, 0], actions[i, 1], actions[i, 2]
    real = type(J_r)
    middle, half, energy = _planar_orbit(J_r, abs(L_z) + J_z, cells)
    inner, outer = real(math.exp(middle - half)), real(math.exp(middle + half))
    s, focal2 = f32(0.25) * (inner + outer) + HALF * root(inner * outer), real(0)
    focal2 = _focal_square(s, half, _latitude(J_z, L_z, s, energy, focal2, cells), cells)
    top = _latitude(J_z, L_z, s, energy, focal2, cells)
    cos, sin = cos_and_sin(top)
    out[i, 0], out[i, 1], out[i, 2], out[i, 3], out[i, 4] = focal2, inner, s, outer, sin / (ONE + cos)
