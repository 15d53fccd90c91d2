"""The best model's particles, scaled as it was fitted."""

from pathlib import Path

import numpy as np

from hpcgal.io.parallel import Slices
from hpcgal.io.snapshot_writer import write_snapshot
from hpcgal.m2m.fitting.evolution import ModelParticles, in_order
from hpcgal.m2m.fitting.stage import Stage
from hpcgal.m2m.model.plan import ANGLE, view_of
from hpcgal.m2m.output.diagnostics import M2MDiagnostics
from hpcgal.m2m.settings import Settings
from hpcgal.nbody.output.export import SNAPSHOT
from hpcgal.nbody.output.maps import FACE_ON, project
from hpcgal.observations.frames import at_bar_angle
from hpcgal.results import Result
from hpcgal.runtime.ranks import Ranks

PARTS = "position", "velocity", "weight"


def particle_arrays(
    world: Ranks, particles: ModelParticles, final: Stage, settings: Settings
) -> dict[str, np.ndarray | Slices]:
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


def export(result: Result[M2MDiagnostics], folder: Path) -> None:
    """For a result that is saved. A run has already written its own, from all ranks."""
    if result.settings["export"]["snapshot"] and not (folder / SNAPSHOT).exists():
        write_best_model(folder, result, Ranks())


def write_best_model(folder: Path, result: Result[M2MDiagnostics], ranks: Ranks) -> None:
    """Collective. Writes Gadget HDF5, with the bar along x as `hpcgal.nbody` has it."""
    best, parts = result.diagnostics["best_model"], (result.arrays[f"particles/{name}"] for name in PARTS)
    position, velocity, weight = (part.values if isinstance(part, Slices) else part for part in parts)
    xv = at_bar_angle(np.hstack([position, velocity]).T, -best["bar_angle"]).T
    masses = weight * np.float64(best.get("stellar_mass", result.diagnostics["snapshot"]["mass"]))
    write_snapshot(folder / SNAPSHOT, xv, masses, time=0, pattern_speed=best["pattern_speed"], ranks=ranks)
