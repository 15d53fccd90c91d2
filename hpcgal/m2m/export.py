"""The best model's particles, scaled as it was fitted."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hpcgal.app.job import Job
from hpcgal.io.parallel import Slices
from hpcgal.io.snapshot_writer import write_snapshot
from hpcgal.m2m.model import Particles, in_order
from hpcgal.m2m.plan import ANGLE, MASS, view_of
from hpcgal.m2m.settings import Settings
from hpcgal.m2m.stage import Stage
from hpcgal.nbody.maps import FACE_ON, project
from hpcgal.observations.frames import at_bar_angle
from hpcgal.runtime.ranks import Ranks


def particle_arrays(world: Ranks, particles: Particles, final: Stage, settings: Settings) -> dict[str, Any]:
    """Collective. In Galactic axes, and in order of the particles' numbers."""
    setting = final.setting[final.best]
    view, rows = view_of(setting, 1, 1), np.empty((len(particles.ids), 7), np.float32)
    rows[:, :6], rows[:, 6] = at_bar_angle(particles.xv, setting[ANGLE]).T, particles.shares
    rows[:, :6] *= np.repeat([view.size, view.speed], 3)
    rows = in_order(world, rows, particles.ids, settings.particles.count)
    return {
        "maps/weights_face_on": project(world, rows[:, 0], rows[:, 1], rows[:, 6], FACE_ON),
        "particles/position": Slices(rows[:, :3]),
        "particles/velocity": Slices(rows[:, 3:6]),
        "particles/weight": Slices(rows[:, 6]),
    }


def export(job: Job, arrays: Mapping[str, Any], final: Stage, mass: float) -> None:
    """Collective. Writes Gadget HDF5, with the bar along x as `hpcgal.nbody` has it."""
    setting = final.setting[final.best]
    position, velocity, weight = (arrays[f"particles/{name}"].values for name in ("position", "velocity", "weight"))
    xv = at_bar_angle(np.hstack([position, velocity]).T, -setting[ANGLE]).T
    masses = weight * (mass * np.exp(setting[MASS]))
    write_snapshot(
        job.folder / "snapshot.hdf5", xv, masses, time=0, pattern_speed=final.speed[final.best], ranks=job.ranks
    )
