"""Give each particle the longest step that holds the Jacobi error to a tolerance.

The Jacobi error is the mean over particles of max |ΔE_J| / (200 km/s)². Each particle keeps one step for
its whole orbit, so that its leapfrog stays symplectic.
"""

from dataclasses import dataclass

import numpy as np

from hpcgal.orbits.leapfrog import MAX_TURN, jacobi_integral, jacobi_of, leapfrog
from hpcgal.potentials.table import Field, evaluate
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.kernels import Map
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.single import f32
from hpcgal.units import MYR

ENERGY_SCALE = 200.0**2
TRIAL_INTERVALS, TRIAL_STEPS, TRIAL_STEP = 12, 10, 0.7 * MYR
GROWTH = 2.0  # a first guess at how much larger a whole orbit's error is than the trial's, at equal steps
PILOTS = 4096  # orbits that are followed to the end, to calibrate the steps
AIM = 0.9  # of the tolerance, which leaves room for the scatter of the pilots
MIN_STEP = 0.002 * MYR
CHUNK = 2**18


@dataclass(frozen=True)
class RotatingFrame:
    """A potential that turns clockwise, with the disc, at `pattern_speed`."""

    device: Device
    field: Field
    pattern_speed: float

    def advance(self, xv: Array, dt: Array, steps: Array) -> None:
        leapfrog(self.device, xv, dt, steps, self.field, f32(-self.pattern_speed))

    def jacobi(self, xv: Array) -> Array:
        return jacobi_integral(self.device, self.field, xv, -self.pattern_speed)

    def min_steps(self, interval: float) -> int:
        return int(abs(self.pattern_speed) * interval / MAX_TURN) + 1


class JacobiMonitor:
    """Keeps each particle's largest relative change in the Jacobi integral."""

    def __init__(self, frame: RotatingFrame, xv: Array) -> None:
        self._frame, self.start = frame, frame.jacobi(xv)
        self.largest = frame.device.xp.zeros_like(self.start)

    def see(self, xv: Array) -> None:
        device, spin = self._frame.device, f32(-self._frame.pattern_speed)
        potentials = evaluate(device, self._frame.field, xv)
        _keep_largest_change(device, len(self.start), self.largest, self.start, xv, potentials, spin)

    def change(self, frame: RotatingFrame, xv: Array) -> None:
        """Go on in a new potential or at a new speed. The jump that this gives the integral is not counted."""
        self._frame, self.start = frame, self.start + (frame.jacobi(xv) - self._frame.jacobi(xv))

    def errors(self) -> np.ndarray:
        return np.nan_to_num(self._frame.device.get(self.largest) / ENERGY_SCALE, nan=1e3, posinf=1e3)


@Map
def _keep_largest_change(i: int, largest: Array, start: Array, xv: Array, potentials: Array, spin: f32) -> None:
    change, before = abs(jacobi_of(i, xv, potentials, spin) - start[i]), largest[i]
    largest[i] = change if (change > before) | (change != change) else before  # a NaN stays


def jacobi_errors(frame: RotatingFrame, xv: Array, steps: np.ndarray, interval: float, intervals: int) -> np.ndarray:
    """Each orbit's error over `intervals` intervals of `steps` steps each."""
    put, xp = frame.device.put, frame.device.xp
    order = xp.argsort(put(steps), kind="stable")
    steps = put(steps, np.int32)[order]
    xv, dt = put(xp.asarray(xv)[:, order]), put(interval / steps, f32)
    monitor = JacobiMonitor(frame, xv)
    for _ in range(intervals):
        frame.advance(xv, dt, steps)
        monitor.see(xv)
    errors = np.empty(len(order))
    errors[frame.device.get(order)] = monitor.errors()
    return errors


def even_sample(ranks: Ranks, ids: np.ndarray, size: int) -> np.ndarray:
    """Where this rank holds an even sample of at least `size` of all the particles, numbered by `ids`."""
    # An odd stride spreads the sample over the ranks, which hold the particles in rotation.
    stride = (max(ranks.count(len(ids)) // size, 1) - 1) | 1
    return np.flatnonzero(ids % stride == 0)


def choose_steps(
    frame: RotatingFrame,
    ranks: Ranks,
    xv: Array,
    ids: np.ndarray,
    interval: float,
    intervals: int,
    tolerance: float,
) -> np.ndarray:
    """How many steps each particle takes in each of `intervals` intervals.

    An orbit's error is c dt², so the cheapest steps for a given mean error go as c^(−1/3). A short trial of
    every orbit gives its c, and a few pilot orbits, followed to the end, fix the common factor.
    """
    xv, step_rate = frame.device.xp.asarray(xv), np.empty(len(ids))
    trial_steps = max(TRIAL_STEPS, frame.min_steps(TRIAL_STEPS * TRIAL_STEP))
    for start in range(0, len(ids), CHUNK):
        part = xv[:, start : start + CHUNK]
        errors = jacobi_errors(
            frame, part, np.full(part.shape[1], trial_steps), TRIAL_STEPS * TRIAL_STEP, TRIAL_INTERVALS
        )
        step_rate[start : start + CHUNK] = np.cbrt(errors)

    def steps_for(step_rate: np.ndarray, factor: float) -> np.ndarray:
        min_steps = frame.min_steps(interval)
        return np.clip(np.rint(factor * step_rate), min_steps, max(interval / MIN_STEP, min_steps)).astype(np.int32)

    trial_step = TRIAL_STEPS * TRIAL_STEP / trial_steps
    factor = interval / trial_step * np.sqrt(GROWTH * ranks.mean(step_rate) / (AIM * tolerance))
    pilots = even_sample(ranks, ids, PILOTS)
    pilot_xv = xv[:, frame.device.put(pilots)]
    for _ in range(4):
        errors = jacobi_errors(frame, pilot_xv, steps_for(step_rate[pilots], factor), interval, intervals)
        excess = ranks.mean(errors) / (AIM * tolerance)
        factor *= np.clip(excess, 0.1, 10) ** 0.55
        if 0.7 < excess < 1.4:
            break
    return steps_for(step_rate, factor)
