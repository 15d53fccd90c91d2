"""Angles and frequencies, from the derivatives of the generating function by E, I₃ and L_z.

Each derivative is an integral of 1/p along a line. The variable is ln s or artanh(sin ψ), which resolves a close pass
by the axis. As a function of the phase between the turning points the integrand is a cosine series, so one set of
samples gives both the whole integral and the part up to the star.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from hpcgal.actions.spheroidal import OK, Model, Orbit, level_at, visit, weighted_p2
from hpcgal.actions.turning import Extent, with_extent
from hpcgal.runtime.devices import Array
from hpcgal.runtime.kernels import Staged, scalar

Triple = tuple[float, float, float]

LEAST_ACTION = 1e-8  # of r|v|; below it, rounding would swamp an oscillation
LEAST_MOMENTUM, LEAST_RADIUS = 1e-9, 1e-5  # of r|v| and of r


def without_degeneracy(xv: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Nudge circular, planar and polar orbits, so that they get the frequencies of their neighbours."""
    xv = np.where(np.isnan(actions[:, :1]), np.nan, xv)
    x, v = xv[:, :3], xv[:, 3:]
    r = np.linalg.norm(x, axis=1)
    x[:, 0] += np.where(np.hypot(x[:, 0], x[:, 1]) < LEAST_RADIUS * r, 2 * LEAST_RADIUS * r, 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        outward, around = x / r[:, None], np.cross([0, 0, 1], x)
        around /= np.linalg.norm(around, axis=1)[:, None]
        scale = np.maximum(r * np.linalg.norm(v, axis=1), np.abs(actions).sum(axis=1))
        kick = (2 * math.sqrt(LEAST_ACTION) * scale / r)[:, None]
        for action, direction in zip(actions.T, (outward, np.cross(outward, around)), strict=False):
            v += np.where((action < LEAST_ACTION * scale)[:, None], kick * direction, 0)
        L_z, least = np.cross(x, v)[:, 2], LEAST_MOMENTUM * scale
        missing = np.where(np.abs(L_z) < least, np.where(L_z < 0, -least, least) - L_z, 0)
        v += (missing / np.hypot(x[:, 0], x[:, 1]))[:, None] * around
    return xv


@scalar
def _share_before(phase: float, node: float, nodes: int) -> float:
    """The part of a node's weight that belongs to the integral from 0 to `phase`."""
    twice_node, twice_phase = 2 * math.cos(node), 2 * math.cos(phase)
    cos, last_cos, sin, last_sin, total = twice_node / 2, 1.0, math.sin(phase), 0.0, 0.0
    for m in range(1, nodes):
        total += cos * sin / m
        cos, last_cos, sin, last_sin = twice_node * cos - last_cos, cos, twice_phase * sin - last_sin, sin
    return (phase + 2 * total) / math.pi


@scalar
def _plus(sums: Triple, weight: float, terms: Triple) -> Triple:
    return sums[0] + weight * terms[0], sums[1] + weight * terms[1], sums[2] + weight * terms[2]


@scalar
def _along_line(
    low: float, star: float, high: float, is_vertical: bool, fewest: int, orbit: Orbit, model: Model
) -> tuple[Triple, Triple]:
    """∫ ∂p/∂(E, I₃, L_z), from one turning point to the other, and from the first to the star."""
    half = (high - low) / 2
    nodes, phase = int(fewest * (1 + half / 2)), math.acos(min(max((low + half - star) / half, -1.0), 1.0))
    whole = part = 0.0, 0.0, 0.0
    for k in range(nodes):
        node = (k + 0.5) * math.pi / nodes
        y = low + half * (1 - math.cos(node))
        x = np.float64(abs(math.tanh(y / 2)) if is_vertical else math.exp(y))  # the simulator needs the type
        stop = visit(x, orbit, is_vertical, model)
        p2 = weighted_p2(stop, level_at(stop, model), orbit, is_vertical) / stop.weight
        length = math.pi / nodes * half * math.sin(node) * stop.measure * ((1 - x * x) / 2 if is_vertical else x)
        weight = length / math.sqrt(p2) if p2 > 0 else math.nan
        if is_vertical:
            terms = orbit.focal2 * stop.weight, 1.0, -orbit.L_z / stop.weight
        else:
            terms = x * x, -1.0, -orbit.L_z * orbit.focal2 / (x * x)
        whole, part = _plus(whole, weight, terms), _plus(part, weight * _share_before(phase, node, nodes), terms)
    return whole, part


@scalar
def _by_actions(slopes: Triple, radial: Triple, vertical: Triple) -> Triple:
    """Turn derivatives by (E, I₃, L_z) into those by (J_r, J_z, L_z), given those of πJ_r and πJ_z."""
    determinant = radial[0] * vertical[1] - radial[1] * vertical[0]
    by_r = (slopes[0] * vertical[1] - slopes[1] * vertical[0]) / determinant
    by_z = (slopes[1] * radial[0] - slopes[0] * radial[1]) / determinant
    return math.pi * by_r, math.pi * by_z, slopes[2] - by_r * radial[2] - by_z * vertical[2]


@scalar
def _write(i: int, orbit: Orbit, extent: Extent, model: Model, xv: Array, fewest: int, out: Array) -> bool:
    angles = frequencies = math.nan, math.nan, math.nan
    if extent.status == OK and 0 < extent.root_inner < extent.root_outer and 0 < extent.top < 1:
        side, top = -1.0 if xv[i, 2] < 0 else 1.0, 2 * math.atanh(extent.top)
        low, high = 2 * math.log(extent.root_inner), 2 * math.log(extent.root_outer)
        radial, outward = _along_line(low, math.log(orbit.s), high, False, fewest, orbit, model)
        vertical, upward = _along_line(-top, side * 2 * math.atanh(orbit.tau), top, True, fewest, orbit, model)
        slopes = _plus((0.0, 0.0, math.atan2(xv[i, 1], xv[i, 0])), -0.5, vertical)
        slopes = _plus(slopes, -1.0 if orbit.p_radial < 0 else 1.0, outward)
        slopes = _plus(slopes, -1.0 if side * orbit.p_vertical < 0 else 1.0, upward)
        angles, frequencies = _by_actions(slopes, radial, vertical), _by_actions((1.0, 0.0, 0.0), radial, vertical)
    for column in range(3):
        out[i, column], out[i, column + 3] = angles[column], frequencies[column]
    return True


@scalar
def _finish(
    i: int, each: Callable, update: Callable, orbit: Orbit, extent: Extent, model: Model, xv: Array, args: tuple
) -> None:
    each(_write, (i, orbit, extent, model, xv, args[0], args[1]))


@Staged
def double_angles(
    i: int, each: Callable, update: Callable, some: Callable, xv: Array, model: Model, args: tuple
) -> None:
    """In float64, with a star in each row. `args` are the fewest nodes on a line, and the angles and frequencies."""
    with_extent(i, each, update, some, xv.T, model, _finish, (xv, args))
