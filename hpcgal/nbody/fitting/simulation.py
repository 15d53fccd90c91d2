"""Evolve the disc under its own gravity, and keep watch on its bar and on what should be conserved."""

from collections.abc import Callable, Mapping
from itertools import takewhile

import numpy as np

from hpcgal.app.job import Job
from hpcgal.errors import InputError
from hpcgal.io.checkpoints import State
from hpcgal.io.parallel import Slices
from hpcgal.nbody.model.bar import Bar, mean_pattern_speed, measure_bar, min_bar_strength
from hpcgal.nbody.model.disc import disc_moments, sample_disc
from hpcgal.nbody.model.gravity import Gravity
from hpcgal.nbody.settings import Settings
from hpcgal.observations.frames import turn
from hpcgal.runtime.memory import require_card_memory, require_memory
from hpcgal.runtime.single import f32
from hpcgal.units import MYR

SPEED_RECORDS = 21  # the pattern speed is the mean over these: 400 Myr, or two beats between bar and arms
BAR_REACH = 2.5  # scale lengths
MAX_PHASE_STEP = 1.5  # radians of the fastest oscillation; leapfrog is unstable beyond 2
BYTES_PER_PARTICLE, CARD_BYTES_PER_PARTICLE = 150, 100


class Simulation:
    """This rank's particles, and the records of the whole disc. All methods but `aligned` are collective."""

    def __init__(self, settings: Settings, job: Job) -> None:
        self.settings, self.ranks, self.device = settings, job.ranks, job.device
        self.steps = round(1000 * settings.evolution.duration / settings.evolution.step)
        self.step_myr = settings.evolution.step
        self.gravity = Gravity(job.device, job.ranks, settings.mesh, settings.rigid, settings.disc.mass)
        moments = disc_moments(settings.disc, self.gravity)
        longest = MAX_PHASE_STEP / moments.fastest_frequency / MYR
        if self.step_myr > longest:
            raise InputError(
                f"evolution.step: {self.step_myr:.3g} Myr is unstable at the centre of this disc; "
                f"it must be under {longest:.2g} Myr"
            )
        self.mine = job.ranks.share(settings.particles.count)
        require_memory(job.ranks, len(self.mine) * BYTES_PER_PARTICLE, "particles.count")
        require_card_memory(job.ranks, job.device, len(self.mine) * CARD_BYTES_PER_PARTICLE, "particles.count")
        self.xv = job.device.put(sample_disc(settings.disc, moments, settings.seed, self.mine))
        self.shares = job.device.xp.full(len(self.mine), 1 / settings.particles.count, f32)
        self.times: list[float] = []  # Myr
        self.bars: list[Bar] = []
        self.conserved: list[np.ndarray] = []

    def step(self) -> None:
        self.gravity.step(self.xv, self.shares, self.step_myr * MYR)

    def record(self, step: int) -> None:
        xv, reach = self.xv, BAR_REACH * self.settings.disc.scale_length
        kinetic = (xv[3] ** 2 + xv[4] ** 2 + xv[5] ** 2) / 2
        parts = (kinetic, self.gravity.potential_energy(xv, self.shares), xv[0] * xv[4] - xv[1] * xv[3])
        self.times.append(step * self.step_myr)
        self.conserved.append(np.array([self.device.mean_over(self.ranks, part) for part in parts]))
        self.bars.append(measure_bar(self.ranks, xv, self.shares, reach, self.device))

    def state(self) -> State:
        xv = Slices(self.device.get(self.xv), axis=-1)
        return {"xv": xv, "times": self.times, "bars": self.bars, "conserved": self.conserved}

    def restore(self, state: Mapping[str, np.ndarray], is_recorded: Callable[[int], bool]) -> None:
        """A run that is lengthened drops the records which it made only because its end was near."""
        self.xv = self.device.put(state["xv"])
        kept = [is_recorded(round(time / self.step_myr)) for time in state["times"]]
        self.times, self.conserved = state["times"][kept].tolist(), list(state["conserved"][kept])
        self.bars = [Bar(*row) for row in state["bars"][kept].tolist()]

    def pattern_speed(self) -> float | None:
        """Over the latest records that show a bar; None while there is none."""
        noise = min_bar_strength(self.settings.particles.count)
        barred = len(list(takewhile(lambda bar: bar.strength > noise, self.bars[: -SPEED_RECORDS - 1 : -1])))
        if not barred:
            return None
        return mean_pattern_speed(np.array(self.times[-barred:]) * MYR, self.bars[-barred:])

    def aligned(self) -> np.ndarray:
        """This rank's particles with the bar along x."""
        return turn(self.device.get(self.xv), -self.bars[-1].phase)

    def own_part(self, chosen: range) -> np.ndarray:
        """Those of the `aligned` particles whose numbers are `chosen`, as rows."""
        first = self.mine.start
        return self.aligned()[:, max(chosen.start - first, 0) : max(chosen.stop - first, 0)].T
