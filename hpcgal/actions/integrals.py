"""The kernels that give actions, by a quadrature along each line between its turning points."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from hpcgal.actions.spheroidal import OK, UNRESOLVED, ZERO, Model, Orbit, Stop, level_at, root, visit, weighted_p2
from hpcgal.actions.turning import Extent, with_extent
from hpcgal.potentials.meridional import Real, f32
from hpcgal.runtime.devices import Array
from hpcgal.runtime.kernels import Staged, look_up, scalar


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
def _visit_node(node: Real, extent: Extent, orbit: Orbit, is_vertical: bool, model: Model) -> Stop:
    """`node` runs from 0 to 1, and the `measure` is by it. Nodes even in √s resolve a close pericentre."""
    width = extent.root_outer - extent.root_inner
    y = extent.root_inner + node * width
    stop = visit(node * extent.top if is_vertical else y * y, orbit, is_vertical, model)
    stretch = extent.top if is_vertical else f32(2) * y * width
    return Stop(stop.cell, stop.along_r, stop.along_mu, stop.size2, stop.weight, stop.measure * stretch)


@scalar
def _no_sums(orbit: Orbit) -> Sums:
    return Sums(type(orbit.s)(0), type(orbit.s)(0))


@scalar
def _add(sums: Sums, weight: Real, stop: Stop, level: Real, orbit: Orbit, is_vertical: bool) -> Sums:
    term = weight * stop.measure * root(weighted_p2(stop, level, orbit, is_vertical) / stop.weight)
    return Sums(sums.radial + (ZERO if is_vertical else term), sums.vertical + (term if is_vertical else ZERO))


@look_up
def _write(i: int, sums: Sums, extent: Extent, orbit: Orbit, out: Array, status: Array, model: Model) -> bool:
    is_central = extent.root_inner * extent.root_inner < model.inner
    is_coarse = is_central & (sums.radial + sums.vertical + abs(orbit.L_z) < model.least_action)
    status[i] = outcome = UNRESOLVED if is_coarse & (extent.status == OK) else extent.status
    spoilt = ZERO if outcome == OK else f32(math.nan)
    out[0, i], out[1, i], out[2, i] = sums.radial + spoilt, sums.vertical + spoilt, orbit.L_z + spoilt
    return True


@scalar
def _integrate(
    i: int,
    each: Callable,
    update: Callable,
    orbit: Orbit,
    extent: Extent,
    model: Model,
    rule: Array,
    out: Array,
    status: Array,
) -> None:
    sums = each(_no_sums, (orbit,))
    for line in range(2):
        for node in range(rule.shape[2]):
            stop = each(_visit_node, (rule[line, 0, node], extent, orbit, line == 1, model))
            sums = update(_add, (sums, rule[line, 1, node], stop, each(level_at, (stop, model)), orbit, line == 1))
    each(_write, (i, sums, extent, orbit, out, status, model))


@Staged
def single_actions(
    i: int, each: Callable, update: Callable, some: Callable, xv: Array, model: Model, args: tuple
) -> None:
    """In float32, with a star in each column. `args` are the rule, the actions and the statuses."""
    with_extent(i, each, update, some, xv, model, _integrate, args)


@Staged
def double_actions(
    i: int, each: Callable, update: Callable, some: Callable, xv: Array, model: Model, args: tuple
) -> None:
    """In float64, with a star in each row, as users hold them."""
    rule, out, status = args
    with_extent(i, each, update, some, xv.T, model, _integrate, (rule, out.T, status))
