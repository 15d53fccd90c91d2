"""Angles and frequencies, from the derivatives of the generating function by E, I₃ and L_z.

Each derivative is an integral of 1/p along a line. The variable is ln s or artanh(sin ψ), which resolves a close pass
by the axis. As a function of the phase between the turning points the integrand is a cosine series, so one set of
samples gives both the whole integral and the part up to the star. The vertical line is sampled only below the plane.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hpcgal.actions.spheroidal import (
    OK,
    LinePoint,
    SpheroidalOrbit,
    StaeckelModel,
    point_on_line,
    potential_at,
    weighted_p2,
)
from hpcgal.actions.turning import TurningPoints, with_extent
from hpcgal.runtime.devices import Array
from hpcgal.runtime.kernels import Staged, look_up, scalar

Triple = tuple[float, float, float]

MIN_ACTION = 1e-8  # of r|v|; below it, rounding would swamp an oscillation
MIN_MOMENTUM, MIN_RADIUS = 1e-9, 1e-5  # of r|v| and of r


class Line(NamedTuple):
    """y = `middle` − `half` cos θ. The integrand is a series in cos(m · `fold` · θ), with one term for each node."""

    middle: float
    half: float
    fold: float
    nodes: float
    phase: float  # `fold` times the star's θ
    cos_phase: float
    sin_phase: float
    cos_step: float  # of half of the step in θ between nodes
    sin_step: float


class Sums(NamedTuple):
    """∫ ∂p/∂(E, I₃, L_z) from one turning point to the other, then from the first to the star; and the next node."""

    whole_E: float
    whole_I: float
    whole_L: float
    part_E: float
    part_I: float
    part_L: float
    cos: float
    sin: float


def without_degeneracy(xv: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Perturb circular, planar and polar orbits, so that they get the frequencies of their neighbours."""
    xv = np.where(np.isnan(actions[:, :1]), np.nan, xv)
    x, y, z, v_x, v_y, v_z = xv.T
    J_r, J_z, L_z = np.abs(actions.T)
    R2 = x * x + y * y
    r2 = R2 + z * z
    scale = np.maximum(np.sqrt(r2 * (v_x * v_x + v_y * v_y + v_z * v_z)), J_r + J_z + L_z)
    rare = (np.minimum(np.minimum(J_r, J_z), L_z) < MIN_ACTION * scale) | (MIN_RADIUS**2 * r2 > R2)
    if rare.any():
        xv[rare] = _perturbed(xv[rare], actions[rare], scale[rare])
    return xv


def _perturbed(xv: np.ndarray, actions: np.ndarray, scale: np.ndarray) -> np.ndarray:
    x, v = xv[:, :3], xv[:, 3:]
    r = np.linalg.norm(x, axis=1)
    x[:, 0] += np.where(np.hypot(x[:, 0], x[:, 1]) < MIN_RADIUS * r, 2 * MIN_RADIUS * r, 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        outward, around = x / r[:, None], np.cross([0, 0, 1], x)
        around /= np.linalg.norm(around, axis=1)[:, None]
        kick = (2 * math.sqrt(MIN_ACTION) * scale / r)[:, None]
        for action, direction in zip(actions.T, (outward, np.cross(outward, around)), strict=False):
            v += np.where((action < MIN_ACTION * scale)[:, None], kick * direction, 0)
        L_z, least = np.cross(x, v)[:, 2], MIN_MOMENTUM * scale
        missing = np.where(np.abs(L_z) < least, np.where(L_z < 0, -least, least) - L_z, 0)
        v += (missing / np.hypot(x[:, 0], x[:, 1]))[:, None] * around
    return xv


@scalar
def _is_regular(extent: TurningPoints) -> bool:
    return extent.status == OK and 0 < extent.root_inner < extent.root_outer and 0 < extent.top < 1


@look_up
def _line(i: int, orbit: SpheroidalOrbit, extent: TurningPoints, is_vertical: bool, min_nodes: int, xv: Array) -> Line:
    if not _is_regular(extent):
        return Line(0.0, 0.0, 1.0, 0.0, 0.0, 1.0, 0.0, 1.0, 0.0)
    if is_vertical:
        middle, half, fold = 0.0, 2 * math.atanh(extent.top), 2.0
        star = (-2 if xv[i, 2] < 0 else 2) * math.atanh(orbit.tau)
    else:
        low, high = math.log(extent.root_inner), math.log(extent.root_outer)
        middle, half, fold, star = high + low, high - low, 1.0, math.log(orbit.s)
    nodes = float(math.ceil(min_nodes * (1 + half / 2) / fold))
    phase, step = fold * math.acos(min(max((middle - star) / half, -1.0), 1.0)), math.pi / (2 * fold * nodes)
    return Line(middle, half, fold, nodes, phase, math.cos(phase), math.sin(phase), math.cos(step), math.sin(step))


@scalar
def _has_node(line: Line, node: int) -> bool:
    return node < line.nodes


@scalar
def _no_sums(line: Line) -> Sums:
    return Sums(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, line.cos_step, line.sin_step)


@look_up
def _position(sums: Sums, line: Line, is_vertical: bool) -> float:
    """τ or s at the next node."""
    grown = np.float64(math.exp(line.middle - line.half * sums.cos))  # the simulator needs the type
    return abs(1 - grown) / (1 + grown) if is_vertical else grown


@scalar
def _no_terms(sums: Sums, line: Line) -> tuple:
    """Of Σ cos(m node) sin(m phase)/m: the sum so far, and both factors for this m and the last."""
    cos = sums.cos if line.fold < 2 else 2 * sums.cos * sums.cos - 1
    return 0.0, cos, 1.0, line.sin_phase, 0.0, 2 * cos


@scalar
def _add_term(series: tuple, line: Line, m: int, per_m: float) -> tuple:
    total, cos, last_cos, sin, last_sin, twice_node = series
    total += cos * sin * (per_m if m < line.nodes else 0.0)
    return total, twice_node * cos - last_cos, cos, 2 * line.cos_phase * sin - last_sin, sin, twice_node


@scalar
def _add_node(
    sums: Sums,
    line: Line,
    node: int,
    x: float,
    point: LinePoint,
    Phi: float,
    series: tuple,
    orbit: SpheroidalOrbit,
    is_vertical: bool,
) -> Sums:
    p2 = weighted_p2(point, Phi, orbit, is_vertical) / point.weight
    length = math.pi / line.nodes * line.half * sums.sin * point.measure * ((1 - x * x) / 2 if is_vertical else x)
    weight = length / math.sqrt(p2 if p2 > 0 else math.nan)
    counts = node < line.nodes
    by_E = weight * (orbit.focal2 * point.weight if is_vertical else x * x) if counts else 0.0
    by_I = (weight if is_vertical else -weight) if counts else 0.0
    by_L = -weight * orbit.L_z * (1.0 if is_vertical else orbit.focal2) / (point.weight if is_vertical else x * x)
    by_L = by_L if counts else 0.0
    before = (line.phase + 2 * series[0]) / (line.fold * math.pi)  # the part of this node that precedes the star
    cos, sin = 1 - 2 * line.sin_step * line.sin_step, 2 * line.sin_step * line.cos_step
    return Sums(
        sums.whole_E + by_E, sums.whole_I + by_I, sums.whole_L + by_L,
        sums.part_E + before * by_E, sums.part_I + before * by_I, sums.part_L + before * by_L,
        sums.cos * cos - sums.sin * sin, sums.sin * cos + sums.cos * sin,
    )  # fmt: skip


@scalar
def _by_actions(gradient: Triple, radial: Triple, vertical: Triple) -> Triple:
    """Turn derivatives by (E, I₃, L_z) into those by (J_r, J_z, L_z), given those of πJ_r and πJ_z."""
    determinant = radial[0] * vertical[1] - radial[1] * vertical[0]
    by_r = (gradient[0] * vertical[1] - gradient[1] * vertical[0]) / determinant
    by_z = (gradient[1] * radial[0] - gradient[0] * radial[1]) / determinant
    return math.pi * by_r, math.pi * by_z, gradient[2] - by_r * radial[2] - by_z * vertical[2]


@scalar
def _copy(sums: Sums) -> Sums:
    return sums


@look_up
def _write(i: int, orbit: SpheroidalOrbit, extent: TurningPoints, along: Sums, up: Sums, xv: Array, out: Array) -> bool:
    angles = frequencies = math.nan, math.nan, math.nan
    if _is_regular(extent):
        radial, vertical = (along.whole_E, along.whole_I, along.whole_L), (up.whole_E, up.whole_I, up.whole_L)
        outwards = -1.0 if orbit.p_radial < 0 else 1.0
        upwards = -1.0 if (-orbit.p_vertical if xv[i, 2] < 0 else orbit.p_vertical) < 0 else 1.0
        gradient = (
            outwards * along.part_E + upwards * up.part_E - up.whole_E / 2,
            outwards * along.part_I + upwards * up.part_I - up.whole_I / 2,
            outwards * along.part_L + upwards * up.part_L - up.whole_L / 2 + math.atan2(xv[i, 1], xv[i, 0]),
        )
        angles, frequencies = _by_actions(gradient, radial, vertical), _by_actions((1.0, 0.0, 0.0), radial, vertical)
    for column in range(3):
        out[i, column], out[i, column + 3] = angles[column], frequencies[column]
    return True


@scalar
def _integrate(
    i: int,
    each: Callable,
    update: Callable,
    orbit: SpheroidalOrbit,
    extent: TurningPoints,
    model: StaeckelModel,
    some: Callable,
    args: tuple,
) -> None:
    xv, min_nodes, out = args
    for way in range(2):
        line, max_nodes = each(_line, (i, orbit, extent, way == 1, min_nodes, xv)), 0
        while some(_has_node, (line, max_nodes)):
            max_nodes += 1
        sums = each(_no_sums, (line,))
        for node in range(max_nodes):
            series = each(_no_terms, (sums, line))
            for m in range(1, max_nodes):
                series = update(_add_term, (series, line, m, 1 / m))
            x = each(_position, (sums, line, way == 1))
            point = each(point_on_line, (x, orbit, way == 1, model))
            Phi = each(potential_at, (point, model))
            sums = update(_add_node, (sums, line, node, x, point, Phi, series, orbit, way == 1))
        if way == 0:
            radial = each(_copy, (sums,))
    each(_write, (i, orbit, extent, radial, sums, xv, out))


@Staged
def double_angles(
    i: int, each: Callable, update: Callable, some: Callable, xv: Array, model: StaeckelModel, args: tuple
) -> None:
    """In float64, with a star in each row. `args` are a line's minimum of nodes, and the angles and frequencies."""
    with_extent(i, each, update, some, xv.T, model, _integrate, (some, (xv, args[0], args[1])))
