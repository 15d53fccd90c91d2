"""The kernels that give actions, by a quadrature along each line between its turning points."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from hpcgal.actions.spheroidal import (
    OK,
    UNRESOLVED,
    LinePoint,
    SpheroidalOrbit,
    StaeckelModel,
    point_on_line,
    potential_at,
    root,
    weighted_p2,
)
from hpcgal.actions.turning import TurningPoints, with_extent
from hpcgal.potentials.meridional import Real
from hpcgal.runtime.devices import Array
from hpcgal.runtime.kernels import Staged, look_up, scalar
from hpcgal.runtime.single import ZERO, f32


class Sums(NamedTuple):
    radial: Real
    vertical: Real


def action_rule(order: int) -> np.ndarray:
    """Shape (2, 2, order): for each line, nodes and weights on [0, 1] that suit square-root turning points."""
    angles = np.arange(1, order + 1) * np.pi / (order + 1)
    radial = (1 - np.cos(angles)) / 2, np.sin(angles) / (2 * (order + 1))
    nodes, weights = roots_legendre(order)
    x = (nodes + 1) / 2
    vertical = 1 - x**2, 2 / np.pi * x * weights
    return np.array([radial, vertical])


@scalar
def _node_point(
    node: Real, extent: TurningPoints, orbit: SpheroidalOrbit, is_vertical: bool, model: StaeckelModel
) -> LinePoint:
    """`node` runs from 0 to 1, and the `measure` is by it. Nodes even in √s resolve a close pericentre."""
    width = extent.root_outer - extent.root_inner
    y = extent.root_inner + node * width
    point = point_on_line(node * extent.top if is_vertical else y * y, orbit, is_vertical, model)
    stretch = extent.top if is_vertical else f32(2) * y * width
    return LinePoint(point.cell, point.along_r, point.along_mu, point.size2, point.weight, point.measure * stretch)


@scalar
def _no_sums(orbit: SpheroidalOrbit) -> Sums:
    return Sums(type(orbit.s)(0), type(orbit.s)(0))


@scalar
def _add(sums: Sums, weight: Real, point: LinePoint, Phi: Real, orbit: SpheroidalOrbit, is_vertical: bool) -> Sums:
    term = weight * point.measure * root(weighted_p2(point, Phi, orbit, is_vertical) / point.weight)
    return Sums(sums.radial + (ZERO if is_vertical else term), sums.vertical + (term if is_vertical else ZERO))


@look_up
def _write(
    i: int, sums: Sums, extent: TurningPoints, orbit: SpheroidalOrbit, out: Array, status: Array, model: StaeckelModel
) -> bool:
    is_central = extent.root_inner * extent.root_inner < model.inner
    is_coarse = is_central & (sums.radial + sums.vertical + abs(orbit.L_z) < model.min_action)
    status[i] = outcome = UNRESOLVED if is_coarse & (extent.status == OK) else extent.status
    nan_if_failed = ZERO if outcome == OK else f32(math.nan)
    out[0, i], out[1, i], out[2, i] = (
        sums.radial + nan_if_failed,
        sums.vertical + nan_if_failed,
        orbit.L_z + nan_if_failed,
    )
    return True


@scalar
def _integrate(
    i: int,
    each: Callable,
    update: Callable,
    orbit: SpheroidalOrbit,
    extent: TurningPoints,
    model: StaeckelModel,
    rule: Array,
    out: Array,
    status: Array,
) -> None:
    sums = each(_no_sums, (orbit,))
    for line in range(2):
        for node in range(rule.shape[2]):
            point = each(_node_point, (rule[line, 0, node], extent, orbit, line == 1, model))
            sums = update(
                _add, (sums, rule[line, 1, node], point, each(potential_at, (point, model)), orbit, line == 1)
            )
    each(_write, (i, sums, extent, orbit, out, status, model))


@Staged
def single_actions(
    i: int, each: Callable, update: Callable, some: Callable, xv: Array, model: StaeckelModel, args: tuple
) -> None:
    """In float32, with a star in each column. `args` are the rule, the actions and the statuses."""
    with_extent(i, each, update, some, xv, model, _integrate, args)


@Staged
def double_actions(
    i: int, each: Callable, update: Callable, some: Callable, xv: Array, model: StaeckelModel, args: tuple
) -> None:
    """In float64, with a star in each row, as users hold them."""
    rule, out, status = args
    with_extent(i, each, update, some, xv.T, model, _integrate, (rule, out.T, status))
