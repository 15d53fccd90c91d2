"""The turning points of an orbit: the roots of G = w p² that are nearest to the star along each line.

At a distance d from the star, G = G₀ + G₁d + h(d) d², with G₀ and G₁ known. h changes slowly, so each step takes it as
linear through the last two trials and solves for the root at which G falls. That is right even for a star that sits on
the other turning point. A bracket guards each step.
"""

from __future__ import annotations

from typing import NamedTuple

from hpcgal.actions.spheroidal import (
    HALF,
    OK,
    ONE,
    TWO,
    ZERO,
    Model,
    Orbit,
    Stop,
    cos_and_sin,
    root,
    visit,
    weighted_p2,
)
from hpcgal.potentials.meridional import Real, f32
from hpcgal.runtime.kernels import scalar

INWARD, OUTWARD, UPWARD = range(3)
MOST_STEPS = 80
BISECT_AFTER = 24  # steps; from then on, every other one is a bisection
NEAR_END = f32(1e-7)  # of the way from the star to the axis, which counts as reaching it


class Search(NamedTuple):
    start: Real  # s or τ of the star
    end: Real  # the distance to the axis, or to the edge of the table
    value: Real  # G₀
    slope: Real  # G₁
    noise: Real  # of p²
    allowed: Real  # the bracket
    forbidden: Real
    trial: Real
    last_trial: Real
    last_bend: Real
    searching: Real


@scalar
def _to_root(value: Real, slope: Real, bend: Real) -> Real:
    """The step to the root where a parabola falls, or towards its peak if it has none."""
    both = abs(slope) + root(slope * slope - f32(4) * bend * value)
    return (TWO * value if slope < ZERO else both) / (both if slope < ZERO else -TWO * bend)


@scalar
def _reach(search_end: Real, start: Real, trial: Real, way: int) -> Real:
    """The furthest next trial. G can vanish on the axis too, so the search closes on it by steps."""
    room = search_end - trial
    return trial + min(f32(0.75) * room, f32(3) * (start + trial) if way == OUTWARD else room)


@scalar
def begin(orbit: Orbit, way: int, model: Model) -> Search:
    s, focal2, is_vertical = orbit.s, orbit.focal2, way == UPWARD
    cos, sin = cos_and_sin(orbit.tau)
    size2, per_major2 = s * s + focal2 * cos * cos, ONE / (s * s + focal2)
    turn = -TWO * cos * sin * (ONE + cos)
    weight = cos * cos if is_vertical else s * s * per_major2
    weight_slope = turn if is_vertical else TWO * s * focal2 * per_major2 * per_major2
    size2_slope = turn * focal2 if is_vertical else TWO * s
    p, constant = (orbit.p_vertical, orbit.c_vertical) if is_vertical else (orbit.p_radial, orbit.c_radial)
    pull = orbit.by_tau if is_vertical else orbit.by_s

    value = weight * (p * p + model.least_heat * size2 * orbit.speed2)
    slope = weight_slope * (constant + TWO * size2 * orbit.kinetic)
    slope += TWO * weight * (size2_slope * orbit.kinetic - size2 * pull)
    slope = -slope if way == INWARD else slope
    bend = -(f32(12) * size2 if is_vertical else type(s)(2)) * orbit.speed2  # as in a disc with a flat rotation curve

    start, zero = orbit.tau if is_vertical else s, type(s)(0)
    end = ONE - start if is_vertical else (s if way == INWARD else TWO * model.outer)
    searching = (orbit.status == OK) & ((value > ZERO) | (slope > ZERO)) & (end > ZERO)
    trial = min(_to_root(value, slope, bend), _reach(end, start, zero, way)) if searching else zero
    noise = model.rounding * (abs(orbit.level) + orbit.kinetic)
    return Search(start, end, value, slope, noise, zero, end, trial, zero, bend, type(s)(searching & (trial > ZERO)))


@scalar
def is_searching(search: Search) -> bool:
    return search.searching > ZERO


@scalar
def position(search: Search, way: int) -> Real:
    return search.start - search.trial if way == INWARD else search.start + search.trial


@scalar
def visit_trial(search: Search, orbit: Orbit, way: int, model: Model) -> Stop:
    return visit(position(search, way), orbit, way == UPWARD, model)


@scalar
def improve(search: Search, stop: Stop, level: Real, orbit: Orbit, way: int, count: int, model: Model) -> Search:
    start, end, value, slope, noise, allowed, forbidden, trial, last_trial, last_bend, searching = search
    found = weighted_p2(stop, level, orbit, way == UPWARD)
    allowed, forbidden = (trial, forbidden) if found > ZERO else (allowed, trial)

    bend = (found - value - slope * trial) / (trial * trial)
    twist = trial * (bend - last_bend) / (trial - last_trial) if count > 0 else type(bend)(0)
    proposal = trial + _to_root(found, slope + trial * (TWO * bend + twist), bend + TWO * twist)
    is_safe = (proposal >= allowed) & (proposal <= forbidden) & ((count < BISECT_AFTER) | (count % 2 == 0))
    is_noise = abs(found) <= noise * stop.weight * stop.size2
    fallback = trial if is_noise else HALF * (allowed + forbidden)
    proposal = min(proposal if is_safe else fallback, _reach(end, start, trial, way))

    room = end - proposal
    is_close = abs(proposal - trial) <= model.tolerance * min(proposal, room)
    goes_on = (searching > ZERO) & (not is_noise) & (not is_close) & (room > NEAR_END * end)
    proposal = proposal if searching > ZERO else trial
    return Search(start, end, value, slope, noise, allowed, forbidden, proposal, trial, bend, type(bend)(goes_on))
