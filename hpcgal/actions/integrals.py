"""The kernel that gives actions: three turning points, then a quadrature along each line."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from hpcgal.actions import spheroidal, turning
from hpcgal.actions.spheroidal import OK, UNRESOLVED, ZERO, Model, Orbit, Stop, level_at, root, visit, weighted_p2
from hpcgal.actions.turning import INWARD, MOST_STEPS, OUTWARD, UPWARD, Search
from hpcgal.potentials.meridional import Real, f32
from hpcgal.runtime.devices import Array
from hpcgal.runtime.kernels import Staged, scalar


class Extent(NamedTuple):
    """The radial line is integrated in √s, which puts more nodes near a close pericentre."""

    root_inner: Real
    root_outer: Real
    top: Real  # τ
    status: np.int32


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
def no_extent(orbit: Orbit) -> Extent:
    return Extent(orbit.s, orbit.s, orbit.tau, orbit.status)


@scalar
def extend(extent: Extent, search: Search, way: int, model: Model) -> Extent:
    x = turning.position(search, way)
    is_lost = turning.is_searching(search) | ((way == OUTWARD) & (not x < model.outer))
    return Extent(
        root(x) if way == INWARD else extent.root_inner,
        root(x) if way == OUTWARD else extent.root_outer,
        x if way == UPWARD else extent.top,
        UNRESOLVED if is_lost & (extent.status == OK) else extent.status,
    )


@scalar
def find_extent(extent: Extent, orbit: Orbit, each: Callable, update: Callable, some: Callable, model: Model) -> Extent:
    for way in range(3):
        search = each(turning.begin, (orbit, way, model))
        count = 0
        while count < MOST_STEPS and some(turning.is_searching, (search,)):
            stop = each(turning.visit_trial, (search, orbit, way, model))
            search = update(turning.improve, (search, stop, each(level_at, (stop, model)), orbit, way, count, model))
            count += 1
        extent = update(extend, (extent, search, way, model))
    return extent


@scalar
def visit_node(node: Real, extent: Extent, orbit: Orbit, is_vertical: bool, model: Model) -> Stop:
    """`node` runs from 0 to 1 across the orbit, and the `measure` is by it."""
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


@scalar
def _write(i: int, sums: Sums, extent: Extent, orbit: Orbit, out: Array, status: Array, model: Model) -> bool:
    is_tiny = extent.root_outer * extent.root_outer + root(orbit.focal2) * extent.top < model.inner
    status[i] = outcome = UNRESOLVED if is_tiny & (extent.status == OK) else extent.status
    spoilt = ZERO if outcome == OK else f32(math.nan)
    out[0, i], out[1, i], out[2, i] = sums.radial + spoilt, sums.vertical + spoilt, orbit.L_z + spoilt
    return True


@Staged
def find_actions(
    i: int,
    each: Callable,
    update: Callable,
    some: Callable,
    xv: Array,
    out: Array,
    status: Array,
    rule: Array,
    model: Model,
) -> None:
    star = each(spheroidal.to_cylindrical, (each(spheroidal.read, (i, xv)), model))
    here = each(spheroidal.look_around, (star, each(spheroidal.place_star, (star, model)), model))
    orbit = each(spheroidal.to_spheroidal, (star, here, each(spheroidal.choose_focus, (here, model)), model))
    extent = find_extent(each(no_extent, (orbit,)), orbit, each, update, some, model)
    sums = each(_no_sums, (orbit,))
    for line in range(2):
        for node in range(rule.shape[2]):
            stop = each(visit_node, (rule[line, 0, node], extent, orbit, line == 1, model))
            sums = update(_add, (sums, rule[line, 1, node], stop, each(level_at, (stop, model)), orbit, line == 1))
    each(_write, (i, sums, extent, orbit, out, status, model))
