"""The kernel of `BinaryOrbits.sums`. Phases and sums are in double precision, and Kepler's equation in single."""

import math
from typing import Any

import numpy as np

from hpcgal.runtime.devices import Array
from hpcgal.runtime.elementary import cbrt, cos_and_sin
from hpcgal.runtime.kernels import Staged, look_up, scalar
from hpcgal.runtime.single import HALF, ONE, f32

ROUNDER = 1.5 * 2**52  # adding it rounds a number to an integer


@Staged
def double_curve_sums(i: Any, each: Any, update: Any, _: Any, sums: Array, orbits: tuple, epochs: Array) -> None:
    orbit, totals = each(_orbit, (i, orbits)), each(_nothing, (i,))
    for k in range(len(epochs)):
        anomaly = each(_first_guess, (each(_mean_anomaly, (orbit, epochs[k, 0])),))
        totals = update(_added, (totals, each(_velocities, (anomaly,)), epochs[k, 1], epochs[k, 2]))
    each(_store, (i, totals, sums))


@look_up
def _orbit(i: int, orbits: tuple) -> tuple:
    return orbits[0][i], orbits[1][i], orbits[2][i]


@scalar
def _nothing(_: int) -> tuple:
    return 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0


@scalar
def _mean_anomaly(orbit: tuple, day: float) -> tuple[f32, f32]:
    frequency, phase, e = orbit
    turns = day * frequency + phase
    return f32(2 * math.pi * (turns - (turns + ROUNDER - ROUNDER))), e


@scalar
def _first_guess(anomaly: tuple[f32, f32]) -> tuple[f32, f32, f32]:
    """Adds E − M to a mean anomaly M within ±π and an eccentricity, by Mikkola's cubic, which is good to 0.004."""
    mean_anomaly, e = anomaly
    alpha, beta = (ONE - e) / (f32(4) * e + HALF), abs(mean_anomaly) / (f32(8) * e + ONE)
    z = cbrt(beta + f32(math.sqrt(beta * beta + alpha * alpha * alpha)))
    s = z - alpha / z if mean_anomaly > 0 else alpha / z - z
    s -= f32(0.078) * s * s * s * s * s / (ONE + e)
    return mean_anomaly, e, e * s * (f32(3) - f32(4) * s * s)


@scalar
def _velocities(anomaly: tuple[f32, f32, f32]) -> tuple[f32, f32]:
    """Edge on, for pericentres at 0° and at 90°, after one step of Halley's method."""
    mean_anomaly, e, e_minus_m = anomaly
    cos, sin = cos_and_sin(mean_anomaly + e_minus_m)
    residual, derivative = e_minus_m - e * sin, ONE - e * cos
    step = residual * derivative / (HALF * residual * e * sin - derivative * derivative)
    cos, sin = cos - step * (sin + HALF * step * cos), sin + step * (cos - HALF * step * sin)
    scale = ONE / (ONE - e * cos)
    return f32(math.sqrt(ONE - e * e)) * cos * scale, -sin * scale


@scalar
def _added(totals: tuple, curves: tuple[f32, f32], w: float, v: float) -> tuple:
    f, s = np.float64(curves[0]), np.float64(curves[1])
    linear = totals[0] + w * f, totals[1] + w * s
    squares = totals[2] + w * f * f, totals[3] + w * f * s, totals[4] + w * s * s
    return (*linear, *squares, totals[5] + w * v * f, totals[6] + w * v * s)


@look_up
def _store(i: int, totals: tuple, sums: Array) -> int:
    for row in range(7):
        sums[row, i] = totals[row]
    return 0
