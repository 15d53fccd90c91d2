"""Figures of a grown bar."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from hpcgal.io.figures import log_map, subplots
from hpcgal.nbody.model.bar import min_bar_strength
from hpcgal.nbody.output.diagnostics import NbodyDiagnostics
from hpcgal.nbody.output.maps import EDGE_ON, FACE_ON
from hpcgal.results import Drawings, Result


def figures(result: Result[NbodyDiagnostics]) -> Drawings:
    return {
        "particles": partial(draw_particles, result.arrays["maps/face_on"], result.arrays["maps/edge_on"]),
        "history": partial(_history, result),
    }


def _history(result: Result[NbodyDiagnostics]) -> Figure:
    time, strength = result.arrays["history/time"], result.arrays["history/bar_strength"]
    # A bar that has only just risen from the noise has no reliable direction yet.
    above = strength > min_bar_strength(result.settings["particles"]["count"])
    barred = above & np.append(False, above[:-1])
    canvas, axes = subplots(4, 1, (6.5, 8), sharex=True)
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
    return canvas


def draw_particles(face_on: np.ndarray, edge_on: np.ndarray) -> Figure:
    """Figure 2 of Long et al. (2013)."""
    canvas, axes = subplots(2, 1, (6, 7), height_ratios=(10, 3), sharex=True)
    top, bottom = axes[:, 0]
    log_map(top, face_on, FACE_ON, "log₁₀ share of particles")
    top.axhline(0, color="red", linewidth=0.8)
    top.set(ylabel="y (kpc)", title="The bar lies along x and turns clockwise")
    log_map(bottom, edge_on, EDGE_ON, "")
    bottom.set(xlabel="x (kpc)", ylabel="z (kpc)")
    return canvas
