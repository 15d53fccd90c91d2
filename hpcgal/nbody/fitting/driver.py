"""A whole run: the steps, the records, the snapshots and the result."""

import numpy as np

from hpcgal.app.job import Job
from hpcgal.io.parallel import Slices
from hpcgal.io.snapshot_writer import write_snapshot
from hpcgal.io.snapshots import snapshot_time
from hpcgal.nbody.fitting.simulation import Simulation
from hpcgal.nbody.output.diagnostics import NbodyDiagnostics
from hpcgal.nbody.output.export import SNAPSHOT
from hpcgal.nbody.output.maps import EDGE_ON, FACE_ON, project
from hpcgal.nbody.settings import Settings
from hpcgal.results import Estimate, Result
from hpcgal.results.findings import Findings
from hpcgal.units import MYR

RECORD_INTERVAL = 20  # Myr
MAX_DRIFT = 0.01  # of energy or angular momentum, without a warning
SERIES, OTHERS = "disc", "other_particles.hdf5"


def compute(settings: Settings, job: Job) -> Result[NbodyDiagnostics]:
    with job.timed("setup"):
        simulation = Simulation(settings, job)
    count, steps = settings.particles.count, simulation.steps
    kept = min(settings.snapshot.count or count, count)
    others_step = max(steps - round(settings.snapshot.others_before / simulation.step_myr), 1) if kept < count else -1
    between = max(round(RECORD_INTERVAL / simulation.step_myr), 1)

    def is_recorded(step: int) -> bool:
        return step % between == 0 or step in (steps, others_step)

    def save_others() -> None:
        _save(simulation, job, OTHERS, range(kept, count), compact=False)

    def step_of_others() -> int:
        if not job.folder or not (file := job.folder / OTHERS).exists():
            return 0
        return round(snapshot_time(file) / MYR / simulation.step_myr)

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
    _save(simulation, job, SNAPSHOT, range(kept), settings.snapshot.compact)
    return _result(simulation, job, kept)


def _save(simulation: Simulation, job: Job, name: str, chosen: range, compact: bool) -> None:
    """The chosen particles, a random sample, carry the whole mass of the disc."""
    if not job.folder:
        return
    xv, mass = simulation.own_part(chosen), simulation.settings.disc.mass / len(chosen)
    time, speed = simulation.times[-1] * MYR, simulation.pattern_speed()
    write_snapshot(job.folder / name, xv, mass, time=time, pattern_speed=speed, compact=compact, ranks=job.ranks)


def _result(simulation: Simulation, job: Job, kept: int) -> Result[NbodyDiagnostics]:
    kinetic, potential, momentum = np.array(simulation.conserved).T
    strength, _, speeds, twist = np.array(simulation.bars).T
    # The total energy depends on the halo's zero point, so its change is measured against the kinetic.
    energy_change = (kinetic + potential - kinetic[0] - potential[0]) / kinetic[0]
    momentum_change = momentum / momentum[0] - 1
    energy_error, momentum_error = np.abs(energy_change).max(), np.abs(momentum_change).max()
    if (drift := max(energy_error, momentum_error)) > MAX_DRIFT:
        job.reporter.warn(
            f"energy or angular momentum drifted by {drift:.1%}; shorten evolution.step or raise particles.count"
        )
    speed = simulation.pattern_speed()
    if speed is None:
        job.reporter.warn("no bar stands out from the noise, so there is no pattern speed")
    x, y, z = simulation.aligned()[:3]
    shares = job.device.get(simulation.shares)
    findings, xv = Findings(job.reporter.warn), simulation.own_part(range(kept))
    findings.estimates["pattern_speed"] = Estimate(speed, unit="km/s/kpc")
    findings.estimates["bar_strength"] = Estimate(strength[-1])
    findings.store("history/time", np.array(simulation.times) / 1000, "Gyr")
    findings.store("history/bar_strength", strength)
    findings.store("history/pattern_speed", speeds, "km/s/kpc")
    findings.store("history/twist", twist, "deg")
    findings.store("history/energy_change", energy_change)
    findings.store("history/angular_momentum_change", momentum_change)
    findings.store("maps/face_on", project(job.ranks, x, y, shares, FACE_ON))
    findings.store("maps/edge_on", project(job.ranks, x, z, shares, EDGE_ON))
    findings.store("particles/position", Slices(xv[:, :3]), "kpc")
    findings.store("particles/velocity", Slices(xv[:, 3:]), "km/s")
    return findings.result(
        NbodyDiagnostics(energy_error=energy_error, angular_momentum_error=momentum_error, twist=twist[-1])
    )
