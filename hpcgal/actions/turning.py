"""The turning points of an orbit: the roots of G = w p² that are nearest to the star along each line.

At a distance d from the star, G = G₀ + G₁d + h(d) d², with G₀ and G₁ known. h changes slowly, so each step takes it as
linear through the last two trials and solves for the root at which G falls. That is right even for a star that sits on
the other turning point. A bracket guards each step.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hpcgal.actions import spheroidal
from hpcgal.actions.spheroidal import (
    OK,
    TWO,
    UNRESOLVED,
    LinePoint,
    SpheroidalOrbit,
    StaeckelModel,
    cos_and_sin,
    point_on_line,
    potential_at,
    root,
    weighted_p2,
)
from hpcgal.potentials.meridional import Real
from hpcgal.runtime.devices import Array
from hpcgal.runtime.kernels import scalar
from hpcgal.runtime.single import HALF, ONE, ZERO, f32

INWARD, OUTWARD, UPWARD = range(3)
MAX_STEPS, SECANT_AFTER = 120, 6
LOCAL = f32(0.1)  # of the distance to the star or to the end
BISECT_AFTER = 30  # steps; from then on, every other one is a bisection


class RootSearch(NamedTuple):
    start: Real  # s or τ of the star
    end: Real  # the distance to the axis, or to the edge of the table
    value: Real  # G₀
    derivative: Real  # G₁
    noise: Real  # of p²
    allowed: Real  # the bracket
    forbidden: Real
    trial: Real
    last_trial: Real
    last_found: Real
    last_curvature: Real
    searching: Real


class TurningPoints(NamedTuple):
    """The turning points. The radial ones are given as √s, the variable of the radial action's quadrature."""

    root_inner: Real
    root_outer: Real
    top: Real  # τ
    status: np.int32


@scalar
def _to_root(value: Real, derivative: Real, curvature: Real) -> Real:
    """The step to the root where a parabola falls, or towards its peak if it has none."""
    both = abs(derivative) + root(derivative * derivative - f32(4) * curvature * value)
    return (TWO * value if derivative < ZERO else both) / (both if derivative < ZERO else -TWO * curvature)


@scalar
def _max_trial(search_end: Real, start: Real, trial: Real, way: int) -> Real:
    """The furthest next trial. G can vanish on the axis too, so the search closes on it by steps."""
    room = search_end - trial
    return trial + min(f32(0.75) * room, f32(3) * (start + trial) if way == OUTWARD else room)


@scalar
def _begin(orbit: SpheroidalOrbit, way: int, model: StaeckelModel) -> RootSearch:
    s, focal2, is_vertical = orbit.s, orbit.focal2, way == UPWARD
    cos, sin = cos_and_sin(orbit.tau)
    size2, per_major2 = s * s + focal2 * cos * cos, ONE / (s * s + focal2)
    turn = -TWO * cos * sin * (ONE + cos)
    weight = cos * cos if is_vertical else s * s * per_major2
    weight_derivative = turn if is_vertical else TWO * s * focal2 * per_major2 * per_major2
    size2_derivative = turn * focal2 if is_vertical else TWO * s
    p, constant = (orbit.p_vertical, orbit.c_vertical) if is_vertical else (orbit.p_radial, orbit.c_radial)
    potential_derivative = orbit.by_tau if is_vertical else orbit.by_s

    value = weight * p * p
    derivative = weight_derivative * (constant + TWO * size2 * orbit.kinetic)
    derivative += TWO * weight * (size2_derivative * orbit.kinetic - size2 * potential_derivative)
    derivative = -derivative if way == INWARD else derivative
    curvature = (
        -(f32(12) * size2 if is_vertical else type(s)(2)) * orbit.speed2
    )  # as in a disc with a flat rotation curve

    start, zero = orbit.tau if is_vertical else s, type(s)(0)
    end = ONE - start if is_vertical else (s if way == INWARD else TWO * model.outer)
    searching = (orbit.status == OK) & ((value > ZERO) | (derivative > ZERO)) & (end > ZERO)
    trial = min(_to_root(value, derivative, curvature), _max_trial(end, start, zero, way)) if searching else zero
    # From beside the axis, growing by steps to the size of the orbit would take long.
    leap = f32(1e-3) * (root(focal2) + model.inner)
    trial = max(trial, leap) if searching & (way == OUTWARD) & (s < leap) else trial
    noise = model.rounding * (abs(orbit.Phi) + orbit.kinetic)
    return RootSearch(
        start,
        end,
        value,
        derivative,
        noise,
        zero,
        end,
        trial,
        zero,
        value,
        curvature,
        type(s)(searching & (trial > ZERO)),
    )


@scalar
def _is_searching(search: RootSearch) -> bool:
    return search.searching > ZERO


@scalar
def _position(search: RootSearch, way: int) -> Real:
    return search.start - search.trial if way == INWARD else search.start + search.trial


@scalar
def _trial_point(search: RootSearch, orbit: SpheroidalOrbit, way: int, model: StaeckelModel) -> LinePoint:
    return point_on_line(_position(search, way), orbit, way == UPWARD, model)


@scalar
def _improve(
    search: RootSearch, point: LinePoint, Phi: Real, orbit: SpheroidalOrbit, way: int, count: int, model: StaeckelModel
) -> RootSearch:
    (
        start,
        end,
        value,
        derivative,
        noise,
        allowed,
        forbidden,
        trial,
        last_trial,
        last_found,
        last_curvature,
        searching,
    ) = search
    found = weighted_p2(point, Phi, orbit, way == UPWARD)
    allowed, forbidden = (trial, forbidden) if found > ZERO else (allowed, trial)

    curvature = (found - value - derivative * trial) / (trial * trial)
    curvature_change = trial * (curvature - last_curvature) / (trial - last_trial) if count > 0 else type(curvature)(0)
    step = _to_root(
        found, derivative + trial * (TWO * curvature + curvature_change), curvature + TWO * curvature_change
    )
    # Near the axis G is linear in the square of the room left, and too small for the cubic to give its derivative.
    room = end - trial
    shrink = found * (trial - last_trial) * (room + end - last_trial) / (last_found - found)
    secant_step = min(shrink / (room + root(room * room - shrink)), room)
    is_secant = (count >= SECANT_AFTER) | ((count > 0) & (room < f32(0.2) * end))
    proposal = trial + (secant_step if is_secant else step)
    # A small step proves nothing unless its derivative was estimated close by.
    is_local = abs(trial - last_trial) <= LOCAL * min(trial, room)
    is_safe = (proposal >= allowed) & (proposal <= forbidden) & (is_local | (proposal != trial))
    is_safe &= (count < BISECT_AFTER) | (count % 2 == 0)
    proposal = min(proposal if is_safe else HALF * (allowed + forbidden), _max_trial(end, start, trial, way))
    # A first trial within a few times the noise would give a curvature that is noise too.
    is_noise = abs(found) <= noise * point.weight * point.size2 * (ONE if count > 0 else f32(4))
    proposal = proposal if (searching > ZERO) & (not is_noise) else trial

    room = end - proposal
    tolerance = model.tolerance * min(proposal, room) * (ONE if is_safe else f32(0.01)) if is_local else ZERO
    goes_on = (abs(proposal - trial) > tolerance) & (room > model.axis_tolerance * end)
    goes_on &= forbidden - allowed > model.rounding * start
    return RootSearch(
        start,
        end,
        value,
        derivative,
        noise,
        allowed,
        forbidden,
        proposal,
        trial,
        found,
        curvature,
        type(curvature)(goes_on),
    )


@scalar
def _no_extent(orbit: SpheroidalOrbit) -> TurningPoints:
    return TurningPoints(orbit.s, orbit.s, orbit.tau, orbit.status)


@scalar
def _extend(extent: TurningPoints, search: RootSearch, way: int, model: StaeckelModel) -> TurningPoints:
    x = _position(search, way)
    is_lost = _is_searching(search) | ((way == OUTWARD) & (not x < model.outer))
    return TurningPoints(
        root(x) if way == INWARD else extent.root_inner,
        root(x) if way == OUTWARD else extent.root_outer,
        x if way == UPWARD else extent.top,
        UNRESOLVED if is_lost & (extent.status == OK) else extent.status,
    )


@scalar
def with_extent(
    i: int,
    each: Callable,
    update: Callable,
    some: Callable,
    xv: Array,
    model: StaeckelModel,
    finish: Callable,
    args: tuple,
) -> None:
    """The stages that lead to star i's turning points; then `finish(i, each, update, orbit, extent, model, *args)`."""
    star = each(spheroidal.to_cylindrical, (each(spheroidal.read, (i, xv)), model))
    here = each(spheroidal.local_potential, (star, each(spheroidal.place_star, (star, model)), model))
    orbit = each(spheroidal.to_spheroidal, (star, here, each(spheroidal.choose_focus, (here, model)), model))
    extent = each(_no_extent, (orbit,))
    for way in range(3):
        search, count = each(_begin, (orbit, way, model)), 0
        while count < MAX_STEPS and some(_is_searching, (search,)):
            point = each(_trial_point, (search, orbit, way, model))
            search = update(_improve, (search, point, each(potential_at, (point, model)), orbit, way, count, model))
            count += 1
        extent = update(_extend, (extent, search, way, model))
    finish(i, each, update, orbit, extent, model, *args)
