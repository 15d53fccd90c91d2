"""Orbits by Dormand and Prince's Runge-Kutta method of order 8, with its interpolant of order 7, in float64.

The method is DOP853 of Hairer, Nørsett & Wanner, with SciPy's coefficients. Each star chooses its own steps. Its state
is its position, and its inertial velocity along axes that turn clockwise at the pattern speed Ω. There it keeps the
Jacobi integral E + Ω L_z, which is called its energy here. An orbit stops as soon as that errs by more than is allowed.
"""

from __future__ import annotations

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from hpcgal.orbits.status import Status
from hpcgal.potentials.field import gravity
from hpcgal.runtime.devices import Array
from hpcgal.runtime.elementwise import Real, Truth, anywhere, larger, over, put, smaller, sqrt, take, where
from hpcgal.runtime.kernels import scalar
from hpcgal.runtime.packed import Packed

type State = tuple[Real, Real, Real, Real, Real, Real]

STAGES, END = 16, 12  # the stage at the step's end is the next step's first; the last three serve the interpolant
ERROR_5, ERROR_3, DENSE = 16, 17, 18  # further rows of the tableau
INTERPOLANT = 6 * STAGES  # where its 7 coefficients start in `work`, after the stages' derivatives
ROOM = INTERPOLANT + 6 * 7

# Columns of `plan`, after the start: the energy error allowed in the whole orbit, and the share of it in one step.
ALLOWED, STEP_SHARE = 6, 7
STATUS, OUTPUTS, STEPS, REACHED, ERROR, PERICENTRE, APOCENTRE, Z_MAX = COLUMNS = range(8)  # of `summary`
OK, INACCURATE, TOO_MANY_STEPS, SINGULAR = map(
    float, (Status.OK, Status.INACCURATE, Status.TOO_MANY_STEPS, Status.SINGULAR)
)

IDLE = 0.01, 0.0, 0.3, 0.0, 0.0, 0.0  # where a lane that needs no force waits: near the axis, a bar has few terms
SAFETY = 0.8  # of the step that the error estimate would allow
JUMP = 10.0  # budgets, by which one step may change the energy
NEAR = 0.05  # of a step: a star as near the plane as this has crossed it
ROUNDING = 2e-15  # of the terms of the energy
# A star has met a singularity if its step is shorter than these shares of the whole time, or of its crossing time.
SHORTEST, SHORTEST_LOCALLY = 1e-19, 5e-15


class Course(NamedTuple):
    """What all stars share."""

    times: Array  # a column that rises from 0
    direction: float  # −1 to go back in time
    pattern_speed: float
    tolerance: float
    max_steps: float
    tableau: Array


@cache
def tableau() -> np.ndarray:
    """Weights of the derivatives: a row for each stage, each error estimate and each term of the interpolant."""
    from scipy.integrate import DOP853 as method

    rows = [*method.A, method.B, *method.A_EXTRA, method.E5, method.E3, *method.D]
    return np.array([np.pad(row, (0, STAGES - len(row))) for row in rows])


@partial(Packed, room=ROOM)
def double_orbits(i: Real, work: Any, plan: Array, xv: Array, summary: Array, field: Any, course: Course) -> None:
    """Follow the star in row `i` of `plan`. It has a row of `xv` for each time, and one of `summary`."""
    state = take(plan, i, 0), take(plan, i, 1), take(plan, i, 2), take(plan, i, 3), take(plan, i, 4), take(plan, i, 5)
    share, allowed = take(plan, i, STEP_SHARE), take(plan, i, ALLOWED)
    count, span = len(course.times), course.times[len(course.times) - 1, 0]
    first_energy, terms = _derive(work, 0, state, field, course)
    energy, inner2 = first_energy, _radius2(state)
    outer2, highest = inner2, abs(state[2])
    t = output = steps = worst = 0.0
    status, running = OK, i >= 0
    length = 0.05 * _crossing_time(state, work)
    length = where(length > 0, length, 1e-4 * span)

    while anywhere(running):
        wanted = _to_plane(state, work, length, course.direction)
        last = wanted >= span - t
        taken = where(running, where(last, span - t, wanted), 0.0)
        h, end, end_energy, end_terms = course.direction * taken, state, energy, terms
        later, needed = where(last, span, t + taken), running
        for stage in range(1, STAGES):
            point = _choose(needed, _along(state, h, _weighted(work, course.tableau, stage, stage)), IDLE)
            found = _derive(work, stage, point, field, course)
            if stage == END:
                end, end_energy, end_terms = point, found[0], found[1]
                turns = (_outward(state) * _outward(end) < 0) | (state[5] * end[5] < 0)
                needed = running & (turns | (take(course.times, smaller(output, count - 1), 0) <= later))

        error = _step_error(state, end, work, course, taken, share, allowed)
        # The energy shows what the estimate can miss: a cusp that lay between the stages.
        jump = over(abs(end_energy - energy), JUMP * share * allowed + ROUNDING * (terms + end_terms))
        error = where(error + jump < np.inf, larger(error, jump), np.inf)  # NaN is too large
        accepted = running & (error <= 1)
        # A step that was cut short says little of how long the next may be.
        grown = taken * smaller(larger(SAFETY / sqrt(sqrt(sqrt(error))), 0.2), 5.0)
        length = where(accepted & (taken < length), larger(grown, length), grown)

        _fit_interpolant(work, state, end, h, course.tableau)
        turns = accepted & (_outward(state) * _outward(end) < 0)
        if anywhere(turns):
            r2 = where(turns, _radius2(_turning_point(work, state, end, True)), inner2)
            inner2, outer2 = smaller(r2, inner2), larger(r2, outer2)
        turns = accepted & (state[5] * end[5] < 0)
        if anywhere(turns):
            highest = larger(where(turns, abs(_turning_point(work, state, end, False)[2]), 0.0), highest)

        worst = where(accepted, larger(abs(end_energy - first_energy), worst), worst)
        while True:
            time = take(course.times, smaller(output, count - 1), 0)
            due = accepted & (output < count) & (time <= later) & (worst <= allowed)
            if not anywhere(due):
                break
            point = _interpolate(work, state, where(due, over(time - t, taken), 0.0))
            place = _choose(due, point, IDLE)
            potential = gravity(place[0], place[1], place[2], field)[0]
            missed = smaller(abs(energy_terms(point, potential, course.pattern_speed)[0] - first_energy), np.inf)
            worst, r2 = where(due, larger(missed, worst), worst), _radius2(point)
            inner2, outer2, highest = smaller(r2, inner2), larger(r2, outer2), larger(abs(point[2]), highest)
            for axis in range(6):
                put(xv, i * count + output, axis, point[axis], due)
            output = where(due & (worst <= allowed), output + 1, output)

        state, t = _choose(accepted, end, state), where(accepted, later, t)
        energy, terms = where(accepted, end_energy, energy), where(accepted, end_terms, terms)
        for axis in range(6):
            work[axis] = where(accepted, work[6 * END + axis], work[axis])
        steps, running = where(running, steps + 1, steps), running & (output < count)
        status = where(running & (steps >= course.max_steps), TOO_MANY_STEPS, status)
        stuck = (length < SHORTEST * span) | (length < SHORTEST_LOCALLY * _crossing_time(state, work))
        status = where(running & stuck, SINGULAR, status)
        status = where(running & (worst > allowed), INACCURATE, status)
        running = running & (status == OK)

    put(summary, i, STATUS, status, True)
    put(summary, i, OUTPUTS, output, True)
    put(summary, i, STEPS, steps, True)
    put(summary, i, REACHED, t, True)
    put(summary, i, ERROR, worst, True)
    put(summary, i, PERICENTRE, sqrt(inner2), True)
    put(summary, i, APOCENTRE, sqrt(outer2), True)
    put(summary, i, Z_MAX, highest, True)


@scalar
def energy_terms(state: State, potential: Real, pattern_speed: float) -> tuple[Real, Real]:
    """The Jacobi integral, and the sum of its terms' sizes, which sets its rounding."""
    x, y, _, vx, vy, vz = state
    kinetic, turning = (vx * vx + vy * vy + vz * vz) / 2, (pattern_speed * x * vy, pattern_speed * y * vx)
    return kinetic + potential + (turning[0] - turning[1]), kinetic + abs(potential) + abs(turning[0]) + abs(turning[1])


@scalar
def _derive(work: Any, stage: int, state: State, field: Any, course: Course) -> tuple[Real, Real]:
    """Store Hamilton's equations at `state` as a stage's derivative. Return the energy and the size of its terms."""
    x, y, z, vx, vy, vz = state
    (potential, by_x, by_y, by_z), spin = gravity(x, y, z, field), course.pattern_speed
    _store(work, 6 * stage, (vx - spin * y, vy + spin * x, vz, -by_x - spin * vy, spin * vx - by_y, -by_z))
    energy, terms = energy_terms(state, potential, spin)
    return energy, terms + abs(x * by_x + y * by_y + z * by_z)


@scalar
def _crossing_time(state: State, work: Any) -> Real:
    r = sqrt(_radius2(state))
    speed = sqrt(_square(work[0], work[1], work[2]) + r * sqrt(_square(work[3], work[4], work[5])))
    return over(r, speed)


@scalar
def _to_plane(state: State, work: Any, length: Real, direction: float) -> Real:
    """End a step where the star crosses the plane, since an exponential disc's force is not smooth there."""
    height, approach = abs(state[2]), where(state[2] > 0, -direction, direction) * state[5]
    # The pull falls to nothing on the way, so two thirds of it act.
    crossing = 2 * height / (approach + sqrt(approach * approach + 4 / 3 * height * abs(work[5])))
    near = (crossing > NEAR * length) & (crossing < 2 * length)
    return where(near, where(crossing < length, crossing, crossing / 2), length)


@scalar
def _step_error(state: State, end: State, work: Any, course: Course, taken: Real, share: Real, allowed: Real) -> Real:
    """The step's error over its budget. Errors in every direction count, as if each changed the energy."""
    weights, r2 = course.tableau, larger(_radius2(state), _radius2(end))
    speed2 = _square(end[3], end[4], end[5]) + sqrt(r2 * _square(work[3], work[4], work[5]))
    fifth, third = _weighted(work, weights, ERROR_5, END + 1), _weighted(work, weights, ERROR_3, END + 1)
    per_position = over(speed2, r2)
    fifth2 = per_position * _radius2(fifth) + _square(fifth[3], fifth[4], fifth[5])
    third2 = per_position * _radius2(third) + _square(third[3], third[4], third[5])
    in_speed = taken * over(fifth2, sqrt(fifth2 + 0.01 * third2))
    # Deep in a well the energy says little about the path, so the star's own speed sets the scale.
    budget = larger(share * smaller(2 * course.tolerance * speed2, allowed), 1e-17 * speed2)
    return over(in_speed * sqrt(speed2), budget)


@scalar
def _fit_interpolant(work: Any, state: State, end: State, h: Real, weights: Array) -> None:
    for axis in range(6):
        change = end[axis] - state[axis]
        work[INTERPOLANT + axis] = change
        work[INTERPOLANT + 6 + axis] = h * work[axis] - change
        work[INTERPOLANT + 12 + axis] = 2 * change - h * (work[axis] + work[6 * END + axis])
    for term in range(4):
        rate = _weighted(work, weights, DENSE + term, STAGES)
        _store(work, INTERPOLANT + 6 * (3 + term), _along((0.0, 0.0, 0.0, 0.0, 0.0, 0.0), h, rate))


@scalar
def _interpolate(work: Any, state: State, share: Real) -> State:
    total = _load(work, INTERPOLANT + 36)
    for term in range(5, -1, -1):
        total = _along(_load(work, INTERPOLANT + 6 * term), share if term % 2 else 1 - share, total)
    return _along(state, share, total)


@scalar
def _turning_point(work: Any, state: State, end: State, radial: bool) -> State:
    """Where r, or else z, is extreme within the step, by the Illinois method of false position."""
    old, new, point = 0.0, 1.0, end
    at_old, at_new = (_outward(state), _outward(end)) if radial else (state[5], end[5])
    for _ in range(4):
        share = new - over(at_new * (new - old), at_new - at_old)
        point = _interpolate(work, state, share)
        found = _outward(point) if radial else point[5]
        crossed = found * at_new < 0
        old, at_old, new, at_new = where(crossed, new, old), where(crossed, at_new, at_old / 2), share, found
    return point


@scalar
def _weighted(work: Any, weights: Array, row: int, stages: int) -> State:
    total = _along((0.0, 0.0, 0.0, 0.0, 0.0, 0.0), weights[row, 0], _load(work, 0))
    for stage in range(1, stages):
        if weights[row, stage] != 0:
            total = _along(total, weights[row, stage], _load(work, 6 * stage))
    return total


@scalar
def _along(a: State, h: Real, b: State) -> State:
    return a[0] + h * b[0], a[1] + h * b[1], a[2] + h * b[2], a[3] + h * b[3], a[4] + h * b[4], a[5] + h * b[5]


@scalar
def _choose(first: Truth, a: State, b: State) -> State:
    x, y, z = where(first, a[0], b[0]), where(first, a[1], b[1]), where(first, a[2], b[2])
    return x, y, z, where(first, a[3], b[3]), where(first, a[4], b[4]), where(first, a[5], b[5])


@scalar
def _load(work: Any, at: int) -> State:
    return work[at], work[at + 1], work[at + 2], work[at + 3], work[at + 4], work[at + 5]


@scalar
def _store(work: Any, at: int, state: State) -> None:
    work[at], work[at + 1], work[at + 2], work[at + 3], work[at + 4], work[at + 5] = state


@scalar
def _square(x: Real, y: Real, z: Real) -> Real:
    return x * x + y * y + z * z


@scalar
def _radius2(state: State) -> Real:
    return _square(state[0], state[1], state[2])


@scalar
def _outward(state: State) -> Real:
    """r dr/dt, which the turning of the axes does not change."""
    return state[0] * state[3] + state[1] * state[4] + state[2] * state[5]
