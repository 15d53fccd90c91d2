"""This rank's particles in a turning potential, each with its own step: Long et al. (2013), section 3.5."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.checkpoints import State
from hpcgal.io.parallel import Slices
from hpcgal.m2m.settings import EvolutionSection
from hpcgal.orbits.stepping import PILOTS, JacobiMonitor, RotatingFrame, choose_steps, even_sample, jacobi_errors
from hpcgal.runtime.devices import Array
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.single import f32
from hpcgal.units import MYR

WATCHED = 2**13  # particles whose Jacobi integral is followed, at the least; their mean is good to 1%
MAX_JACOBI_ERROR = 0.05  # Jacobi error


class ParticleOrbits:
    """The particles are in order of their `steps` in an update."""

    def __init__(
        self, frame: RotatingFrame, ranks: Ranks, interval: float, xv: Array, ids: np.ndarray, steps: Array
    ) -> None:
        put = frame.device.put
        self.frame, self._ranks, self._interval, self.ids = frame, ranks, interval, ids
        self.xv, self._steps, self._dt = put(xv), put(steps), put(interval * MYR / steps, f32)
        watched = even_sample(ranks, ids, WATCHED)
        self._watched = put(watched[np.argsort(ids[watched])])
        self._monitor = JacobiMonitor(frame, self.xv.take(self._watched, axis=1))

    @classmethod
    def restored(cls, frame: RotatingFrame, ranks: Ranks, interval: float, stored: Mapping[str, np.ndarray]) -> Self:
        orbits = cls(frame, ranks, interval, *(stored[f"particles/{name}"] for name in ("xv", "ids", "steps")))
        orbits._monitor.start, orbits._monitor.largest = (frame.device.put(row) for row in stored["watched/jacobi"])
        return orbits

    def advance(self) -> None:
        self.frame.advance(self.xv, self._dt, self._steps)
        self._monitor.see(self.xv.take(self._watched, axis=1))

    def change(self, frame: RotatingFrame) -> None:
        self.frame = frame
        self._monitor.change(frame, self.xv.take(self._watched, axis=1))

    def state(self) -> State:
        get = self.frame.device.get
        sliced = {
            "particles/xv": get(self.xv),
            "particles/ids": self.ids,
            "particles/steps": get(self._steps),
            "watched/ids": self.ids[get(self._watched)],
            "watched/jacobi": np.stack([get(self._monitor.start), get(self._monitor.largest)]),
        }
        return {name: Slices(values, axis=-1) for name, values in sliced.items()}

    def jacobi_error(self) -> float:
        return self._ranks.mean(self._monitor.errors())

    def mean_step(self) -> float:
        return self._interval / self._ranks.mean(self.frame.device.get(self._steps))


def count_steps(
    evolution: EvolutionSection, updates: int, frame: RotatingFrame, xv: Array, ids: np.ndarray, ranks: Ranks
) -> np.ndarray:
    """Each particle's steps in an update, for a run of this many `updates`."""
    interval = evolution.update_interval * MYR
    if evolution.step is None:
        return choose_steps(frame, ranks, xv, ids, interval, updates, evolution.tolerance)
    each = max(int(np.ceil(evolution.update_interval / evolution.step - 1e-9)), frame.min_steps(interval))
    steps, pilots = np.full(len(ids), each, np.int32), even_sample(ranks, ids, PILOTS)
    error = ranks.mean(jacobi_errors(frame, xv[:, frame.device.put(pilots)], steps[pilots], interval, updates))
    if error > MAX_JACOBI_ERROR:
        raise InputError(
            f"evolution.step: {evolution.step:g} Myr is unstable (the Jacobi error is {error:.2g}); "
            "shorten it, or leave it out to have steps chosen"
        )
    return steps
