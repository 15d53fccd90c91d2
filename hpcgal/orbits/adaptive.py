"""Kick-drift-kick leapfrog whose step follows the local frequency, for orbits of any size and eccentricity.

Steps are cut short to end on each snapshot, so an orbit is a continuous function of the potential. The scheme is not
symplectic: it is meant for a few periods. Points and `spin` are as in `orbits.leapfrog`.
"""

import math
from collections.abc import Callable
from types import ModuleType

import numpy as np

from hpcgal.orbits.leapfrog import drift
from hpcgal.potentials import ellipsoidal, lattice
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.kernels import Staged, look_up, scalar
from hpcgal.runtime.lanes import column, set_column
from hpcgal.runtime.single import HALF, ZERO, f32

Table = ellipsoidal.EllipsoidalTable | lattice.LatticeTable

# A step is at least this much of the time to the next snapshot, so that float32 counts it and every orbit ends.
MIN_STEP_FRACTION = f32(2e-7)

# A state is x, y, z, vx, vy, vz; the acceleration; then these:
LEFT, STEP, LONGEST = 9, 10, 11  # the time to the next snapshot, the next step's size, and the limit on that


@look_up
def _load(i: int, xv: Array, longest: Array) -> tuple:
    """The first step has no length, and finds the force."""
    return column(xv, i) + (ZERO, ZERO, ZERO, ZERO, ZERO, longest[i])  # noqa: RUF005  # numba cannot unpack here


@look_up
def _wind(state: tuple, i: int, gaps: Array) -> tuple:
    return state[:LEFT] + (gaps[i], state[STEP], state[LONGEST])  # noqa: RUF005


@scalar
def _unfinished(state: tuple) -> bool:
    return abs(state[LEFT]) > ZERO


@scalar
def _step(state: tuple) -> f32:
    return max(min(state[LEFT], state[STEP]), -state[STEP])


@scalar
def _kicked(state: tuple, dt: f32, ax: f32, ay: f32, az: f32) -> tuple:
    x, y, z, vx, vy, vz = state[:6]
    return x, y, z, vx + HALF * dt * ax, vy + HALF * dt * ay, vz + HALF * dt * az


@scalar
def _kick_and_drift(state: tuple, spin: f32) -> tuple:
    dt = _step(state)
    return drift(_kicked(state, dt, state[6], state[7], state[8]), dt, spin) + state[6:]


@scalar
def _kick(state: tuple, pull: tuple, turn: f32) -> tuple:
    dt, longest = _step(state), state[LONGEST]
    step = max(
        min(longest, turn / f32(math.sqrt(pull[3] + f32(1e-30)))), MIN_STEP_FRACTION * max(abs(state[LEFT]), longest)
    )
    return _kicked(state, dt, pull[0], pull[1], pull[2]) + pull[:3] + (state[LEFT] - dt, step, longest)


@look_up
def _store(state: tuple, i: int, first: int, snapshots: Array) -> f32:
    set_column(snapshots, np.uint64(first) + np.uint64(i), state[:6])
    return ZERO


def _launcher(form: ModuleType) -> Staged:
    place, fetch, force = form.place, form.fetch, form.force

    def body(
        i: int,
        each: Callable,
        update: Callable,
        some: Callable,
        snapshots: Array,
        first: int,
        count: int,
        xv: Array,
        gaps: Array,
        longest: Array,
        table: Table,
        spin: f32,
        turn: f32,
    ) -> None:
        state = each(_load, (i, xv, longest))
        for number in range(count):
            state = update(_wind, (state, i, gaps))
            while some(_unfinished, (state,)):
                state = update(_kick_and_drift, (state, spin))
                placed = each(place, (state, table))
                pull = each(force, (state, placed, each(fetch, (placed, table)), table))
                state = update(_kick, (state, pull, turn))
            each(_store, (state, i, first + number * xv.shape[1], snapshots))

    body.__name__ = body.__qualname__ = f"follow_{form.__name__.rpartition('.')[2]}"
    return Staged(body)


_follow_ellipsoidal, _follow_lattice = _launcher(ellipsoidal), _launcher(lattice)


def follow(
    device: Device,
    table: Table,
    spin: float,
    turn: float,
    xv: Array,
    gaps: Array,
    longest: Array,
    snapshots: Array,
    places: range,
) -> None:
    """Store each star after every one of its `gaps` of time, which may be negative.

    With n stars, snapshot k fills the n columns of `snapshots` from k n, for each k in `places`. A step is `turn`
    radians at the local frequency, but at most `longest`.
    """
    launcher = _follow_lattice if isinstance(table, lattice.LatticeTable) else _follow_ellipsoidal
    count = xv.shape[1]
    launcher(
        device, count, snapshots, places.start * count, len(places), xv, gaps, longest, table, f32(spin), f32(turn)
    )
