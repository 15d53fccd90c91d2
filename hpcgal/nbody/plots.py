"""Figures of a grown bar."""

from functools import partial
from pathlib import Path

import numpy as np

from hpcgal.app.old_run import Drawings
from hpcgal.io.figures import figure, log_map
from hpcgal.nbody.bar import faintest_bar
from hpcgal.nbody.maps import EDGE_ON, FACE_ON
from hpcgal.results import Result


def figures(result: Result) -> Drawings:
    yield partial(
        draw_particles, result.folder / "particles.png", result.arrays["maps/face_on"], result.arrays["maps/edge_on"]
    )
    yield partial(_history, result)


def _history(result: Result) -> None:
    time, strength = result.arrays["history/time"], result.arrays["history/bar_strength"]
    # A bar that has only just risen from the noise has no reliable direction yet.
    above = strength > faintest_bar(result.settings["particles"]["count"])
    barred = above & np.append(False, above[:-1])
    with figure(result.folder / "history.png", 4, 1, (6.5, 8), sharex=True) as axes:
        top, middle, lower, bottom = axes[:, 0]
        top.plot(time, strength)
        top.set(ylabel="bar strength A₂")
        middle.plot(time, np.where(barred, result.arrays["history/pattern_speed"], np.nan))
        middle.set(ylabel="pattern speed (km/s/kpc)")
        lower.plot(time, np.where(barred, result.arrays["history/twist"], np.nan))
        lower.axhline(0, color="0.7", linewidth=0.8)
        lower.set(ylabel="twist (°)")
        bottom.plot(time, 100 * result.arrays["history/energy_change"], label="energy, over the kinetic")
        bottom.plot(time, 100 * result.arrays["history/angular_momentum_change"], label="angular momentum")
        bottom.set(xlabel="time (Gyr)", ylabel="change (%)")
        bottom.legend()


def draw_particles(file: Path, face_on: np.ndarray, edge_on: np.ndarray) -> None:
    """Figure 2 of Long et al. (2013)."""
    with figure(file, 2, 1, (6, 7), height_ratios=(10, 3), sharex=True) as axes:
        top, bottom = axes[:, 0]
        log_map(top, face_on, FACE_ON, "log₁₀ share of particles")
        top.axhline(0, color="red", linewidth=0.8)
        top.set(ylabel="y (kpc)", title="The bar lies along x and turns clockwise")
        log_map(bottom, edge_on, EDGE_ON, "")
        bottom.set(xlabel="x (kpc)", ylabel="z (kpc)")
