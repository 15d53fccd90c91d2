"""Drift-kick-drift leapfrog in a frame that turns about z.

Points are columns of x, y, z and the *inertial* velocity along the frame's axes. `spin` is the frame's angular
velocity in plain right-handed terms, in km/s/kpc. The drift is exact, so the scheme is symplectic at any spin.
"""

from hpcgal.potentials.table import Field, evaluate, gravity, look_up, place
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.kernels import Map, Stepper, scalar, unfused
from hpcgal.runtime.single import HALF, ONE, f32

type Point = tuple[f32, f32, f32, f32, f32, f32]

MAX_TURN = 0.4  # radians a step; up to here the series in `drift` are exact in float32


@scalar
def drift(point: Point, dt: f32, spin: f32) -> Point:
    x, y, z, vx, vy, vz = point
    x, y, z = x + dt * vx, y + dt * vy, z + dt * vz
    angle = spin * dt
    square = angle * angle
    sine = angle * (ONE - square * f32(1 / 6) * (ONE - square * f32(1 / 20)))
    # With a rounded cosine every turn would stretch the orbit a little; 1 − cos keeps its precision.
    versine = HALF * square * (ONE - square * f32(1 / 12) * (ONE - square * f32(1 / 30)))
    return (
        x + (sine * y - versine * x),
        y - (sine * x + versine * y),
        z,
        vx + (sine * vy - versine * vx),
        vy - (sine * vx + versine * vy),
        vz,
    )


@scalar
def _fetch(carried: tuple, field: Field, spin: f32) -> tuple:
    return look_up(carried[6], field)


@scalar
def _kick_and_drift(carried: tuple, words: tuple, dt: f32, field: Field, spin: f32) -> Point:
    x, y, z, vx, vy, vz = carried[:6]
    _, ax, ay, az = gravity(x, y, z, carried[6:], words, field)
    return drift((x, y, z, vx + dt * ax, vy + dt * ay, vz + dt * az), HALF * dt, spin)


def _drift_and_place(point: Point, dt: f32, field: Field, spin: f32) -> tuple:
    point = drift(point, HALF * dt, spin)
    return point + place(point[0], point[1], point[2], field)


def _place(point: Point, dt: f32, field: Field, spin: f32) -> tuple:
    return point + place(point[0], point[1], point[2], field)


leapfrog = Stepper(_drift_and_place, _fetch, _kick_and_drift)
# Under self-gravity the first half drift must come before the field can be found.
finish_step = Stepper(_place, _fetch, _kick_and_drift)


def jacobi_integral(device: Device, field: Field, xv: Array, spin: float) -> Array:
    """E − spin × L_z, in (km/s)²."""
    xv, integrals = device.put(xv, f32), device.xp.empty(xv.shape[1], f32)
    _find_jacobi(device, len(integrals), integrals, xv, evaluate(device, field, xv), f32(spin))
    return integrals


@unfused
def jacobi_of(i: int, xv: Array, potentials: Array, spin: f32) -> f32:
    """`potentials` are the rows that `evaluate` gives."""
    x, y, vx, vy, vz = xv[0, i], xv[1, i], xv[3, i], xv[4, i], xv[5, i]
    return potentials[0, i] + potentials[1, i] + HALF * (vx * vx + vy * vy + vz * vz) - spin * (x * vy - y * vx)


@Map
def _find_jacobi(i: int, integrals: Array, xv: Array, potentials: Array, spin: f32) -> None:
    integrals[i] = jacobi_of(i, xv, potentials, spin)
