"""The particles' own gravity: averaged and turning steadily while weights are fitted, or whole in a free phase."""

from collections.abc import Mapping

import numpy as np

from hpcgal.io.checkpoints import State
from hpcgal.nbody.model.bar import Bar, mean_pattern_speed, measure_bar
from hpcgal.nbody.model.gravity import Gravity
from hpcgal.observations.frames import turn
from hpcgal.orbits.stepping import RotatingFrame
from hpcgal.potentials.symmetry import TRIAXIAL
from hpcgal.potentials.table import evaluate
from hpcgal.runtime.devices import Array
from hpcgal.runtime.single import f32
from hpcgal.units import MYR

POISSON_INTERVAL, MEMORY = 20.0, 100.0  # Myr. Averaging lowers the noise, and keeps the mesh's modes from ringing
MAX_RAMP, RAMP_TIME = 0.025, 60.0  # km/s/kpc a Myr; Myr. A bar keeps its stars if its speed changes slowly
MAX_STEP, PHASE_STEP = 1.0 * MYR, 0.6  # of a free phase: in time, and in radians of the fastest oscillation
SPEED_TIME = 400.0  # Myr over which a free bar's speed is averaged: two beats between bar and arms


class SelfGravity:
    """Holds the bar along x. `interval` is an update's, in Myr. The bar is measured within the radius `reach`."""

    def __init__(self, gravity: Gravity, interval: float, reach: float, speed: float) -> None:
        self._gravity, self._interval, self._reach, self.speed = gravity, interval, reach, speed
        self.every = max(round(POISSON_INTERVAL / interval), 1)
        self._deposit, self._memory = gravity.device.xp.zeros(gravity.mesh.shape), 0.0
        self.bars: list[Bar] = []  # at each update of the latest free phase, with their angles unwrapped

    def update_potential(self, xv: Array, shares: Array, afresh: bool = False) -> None:
        self._memory = 1 + self._memory * np.exp(-self.every * self._interval / MEMORY) * (not afresh)
        self._deposit += (self._gravity.deposit(xv, shares) - self._deposit) / self._memory
        self._field = self._gravity.of_deposit(self._deposit, TRIAXIAL)

    def approach(self, speed: float) -> None:
        change = (speed - self.speed) * -np.expm1(-self._interval / RAMP_TIME)
        self.speed += float(np.clip(change, -MAX_RAMP * self._interval, MAX_RAMP * self._interval))

    def frame(self) -> RotatingFrame:
        return RotatingFrame(self._gravity.device, self._field, self.speed)

    def evolve_freely(self, xv: Array, shares: Array) -> None:
        """One update as a plain N-body system. The particles are then turned back, so the Sun keeps its bar angle."""
        gravity, device, height = self._gravity, self._gravity.device, self._gravity.softening / 2
        vertical_force = device.get(evaluate(device, self._field, device.put(np.array([[0], [0], [height]]), f32)))[
            4, 0
        ]
        longest = min(MAX_STEP, PHASE_STEP / np.sqrt(abs(vertical_force) / height))
        steps = int(np.ceil(self._interval * MYR / longest - 1e-6))
        for _ in range(steps):
            gravity.step(xv, shares, self._interval * MYR / steps)
        bar = measure_bar(gravity.ranks, xv, shares, self._reach, device)
        xv[:] = turn(xv, -bar.phase)
        self.bars.append(bar._replace(phase=bar.phase + (self.bars[-1].phase if self.bars else 0)))
        self.speed = self.mean_speed(len(self.bars))

    def mean_speed(self, end: int) -> float:
        """The pattern speed over the time that leads up to this update of the free phase."""
        bars = self.bars[max(end - round(SPEED_TIME / self._interval), 0) : end]
        return mean_pattern_speed(np.arange(len(bars)) * self._interval * MYR, bars)

    def state(self) -> State:
        parts = {"deposit": self._gravity.device.get(self._deposit), "memory": self._memory, "speed": self.speed}
        return {f"gravity/{name}": part for name, part in (parts | {"bars": np.reshape(self.bars, (-1, 4))}).items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._deposit = self._gravity.device.put(state["gravity/deposit"])
        self._memory, self.speed = float(state["gravity/memory"]), float(state["gravity/speed"])
        self.bars = [Bar(*row) for row in state["gravity/bars"].tolist()]
        self._field = self._gravity.of_deposit(self._deposit, TRIAXIAL)
