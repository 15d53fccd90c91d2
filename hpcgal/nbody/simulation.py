"""Evolve the disc under its own gravity, and keep watch on its bar and on what should be conserved."""

from collections.abc import Callable, Mapping
from itertools import takewhile

import numpy as np

from hpcgal.app.job import Job
from hpcgal.errors import InputError
from hpcgal.io.checkpoints import State
from hpcgal.io.parallel import Slices
from hpcgal.io.snapshot_writer import write_snapshot
from hpcgal.io.snapshots import snapshot_time
from hpcgal.nbody.bar import Bar, faintest_bar, mean_pattern_speed, measure_bar
from hpcgal.nbody.disc import disc_moments, sample_disc
from hpcgal.nbody.gravity import Gravity
from hpcgal.nbody.maps import EDGE_ON, FACE_ON, project
from hpcgal.nbody.settings import Settings
from hpcgal.observations.frames import turn
from hpcgal.potentials.symmetry import HALF_TURN
from hpcgal.potentials.table import evaluate
from hpcgal.results import Estimate, Result
from hpcgal.runtime.memory import require_card_memory, require_memory
from hpcgal.runtime.single import f32
from hpcgal.units import MYR

MYR_BETWEEN_RECORDS = 20
SPEED_RECORDS = 21  # the pattern speed is the mean over these: 400 Myr, or two beats between bar and arms
BAR_REACH = 2.5  # scale lengths
LARGEST_PHASE_STEP = 1.5  # radians of the fastest oscillation; leapfrog is unstable beyond 2
LARGEST_DRIFT = 0.01
BYTES_PER_PARTICLE, CARD_BYTES_PER_PARTICLE = 150, 100
SERIES, OTHERS = "disc", "other_particles.hdf5"


class Simulation:
    def __init__(self, settings: Settings, job: Job) -> None:
        self.settings, self.ranks, self.device = settings, job.ranks, job.device
        self.steps = round(1000 * settings.evolution.duration / settings.evolution.step)
        self.step_myr = settings.evolution.step
        self.gravity = Gravity(job.device, job.ranks, settings.mesh, settings.halo, settings.disc.mass)
        moments = disc_moments(settings.disc, self.gravity)
        longest = LARGEST_PHASE_STEP / moments.fastest_frequency / MYR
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
        field = self.gravity.on_mesh(self.xv, self.shares, HALF_TURN)
        stars, halo = evaluate(self.device, field, self.xv)[:2]
        xv, reach = self.xv, BAR_REACH * self.settings.disc.scale_length
        kinetic = (xv[3] ** 2 + xv[4] ** 2 + xv[5] ** 2) / 2
        parts = (kinetic, stars / 2 + halo, xv[0] * xv[4] - xv[1] * xv[3])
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
        noise = faintest_bar(self.settings.particles.count)
        barred = len(list(takewhile(lambda bar: bar.strength > noise, self.bars[: -SPEED_RECORDS - 1 : -1])))
        if not barred:
            return None
        return mean_pattern_speed(np.array(self.times[-barred:]) * MYR, self.bars[-barred:])

    def aligned(self) -> np.ndarray:
        """This rank's particles with the bar along x."""
        return turn(self.device.get(self.xv), -self.bars[-1].phase)


def simulate(settings: Settings, job: Job) -> Result:
    with job.timed("setup"):
        simulation = Simulation(settings, job)
    count, steps = settings.particles.count, simulation.steps
    kept = min(settings.snapshot.count or count, count)
    others_step = max(steps - round(settings.snapshot.others_before / simulation.step_myr), 1) if kept < count else -1
    between = max(round(MYR_BETWEEN_RECORDS / simulation.step_myr), 1)

    def is_recorded(step: int) -> bool:
        return step % between == 0 or step in (steps, others_step)

    def save_others() -> None:
        _save(simulation, job, OTHERS, range(kept, count), compact=False)

    def step_of_others() -> int:
        file = job.folder / OTHERS
        return round(snapshot_time(file) / MYR / simulation.step_myr) if file.exists() else 0

    done, stored = job.checkpoints.latest(SERIES, job.ranks)
    if stored:
        simulation.restore(stored, is_recorded)
    del stored
    # A run that is lengthened only a little is already past the time for the other particles.
    late = 0 < others_step <= done and job.ranks.on_root(step_of_others) < others_step
    if (late or is_recorded(done)) and done * simulation.step_myr not in simulation.times:
        simulation.record(done)
    if late:
        job.reporter.warn(f"{OTHERS} is only {(steps - done) * simulation.step_myr:g} Myr before the end")
        save_others()
    with job.timed("evolve"), job.reporter.progress("Evolving the disc", steps) as advance:
        for step in job.checkpoints.steps(SERIES, job.ranks, done, steps, simulation.state, advance):
            simulation.step()
            if is_recorded(step):
                simulation.record(step)
            if step == others_step:
                save_others()
    _save(simulation, job, "snapshot.hdf5", range(kept), settings.snapshot.compact)
    return _result(simulation, job)


def _save(simulation: Simulation, job: Job, name: str, chosen: range, compact: bool) -> None:
    """The chosen particles, a random sample, carry the whole mass of the disc."""
    first = simulation.mine.start
    xv = simulation.aligned()[:, max(chosen.start - first, 0) : max(chosen.stop - first, 0)].T
    mass = simulation.settings.disc.mass / len(chosen)
    time, speed = simulation.times[-1] * MYR, simulation.pattern_speed()
    write_snapshot(job.folder / name, xv, mass, time=time, pattern_speed=speed, compact=compact, ranks=job.ranks)


def _result(simulation: Simulation, job: Job) -> Result:
    kinetic, potential, momentum = np.array(simulation.conserved).T
    strength, _, speeds, twist = np.array(simulation.bars).T
    # The total energy depends on the halo's zero point, so its change is measured against the kinetic.
    energy_change = (kinetic + potential - kinetic[0] - potential[0]) / kinetic[0]
    momentum_change = momentum / momentum[0] - 1
    diagnostics = {
        "energy_error": np.abs(energy_change).max(),
        "angular_momentum_error": np.abs(momentum_change).max(),
    }
    if max(diagnostics.values()) > LARGEST_DRIFT:
        job.reporter.warn(
            f"energy or angular momentum drifted by {max(diagnostics.values()):.1%}; "
            "shorten evolution.step or raise particles.count"
        )
    speed = simulation.pattern_speed()
    if speed is None:
        job.reporter.warn("no bar stands out from the noise, so there is no pattern speed")
    x, y, z = simulation.aligned()[:3]
    shares = job.device.get(simulation.shares)
    arrays = {
        "history/time": np.array(simulation.times) / 1000,
        "history/bar_strength": strength,
        "history/pattern_speed": speeds,
        "history/twist": twist,
        "history/energy_change": energy_change,
        "history/angular_momentum_change": momentum_change,
        "maps/face_on": project(job.ranks, x, y, shares, FACE_ON),
        "maps/edge_on": project(job.ranks, x, z, shares, EDGE_ON),
    }
    estimates = {"pattern_speed": Estimate(speed, unit="km/s/kpc"), "bar_strength": Estimate(strength[-1])}
    units = {"history/time": "Gyr", "history/pattern_speed": "km/s/kpc", "history/twist": "deg"}
    return Result(estimates, diagnostics | {"twist": twist[-1]}, arrays, units)
