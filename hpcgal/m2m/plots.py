"""The counterparts of the figures of Long et al. (2013)."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection

from hpcgal.app.old_run import Drawings
from hpcgal.io.figures import as_text, figure, log_map
from hpcgal.m2m.check_plots import check_figures
from hpcgal.m2m.fields import OBSERVABLES
from hpcgal.m2m.fit_plots import fit_figures
from hpcgal.m2m.surface import refine
from hpcgal.nbody.maps import FACE_ON
from hpcgal.nbody.plots import draw_particles
from hpcgal.results import Result

ANGLE, SPEED = "bar angle (°)", "pattern speed (km/s/kpc)"


def figures(result: Result) -> Drawings:
    arrays = result.arrays
    yield partial(
        draw_particles, result.folder / "start.png", arrays["maps/start_face_on"], arrays["maps/start_edge_on"]
    )
    yield partial(_weights, result)
    yield partial(_history, result)
    if arrays["scan/chi2"].size > 1:
        yield partial(_surfaces, result)
    if "fields/bounds" in arrays:
        yield partial(_fields, result)
        yield from fit_figures(result)
    yield from check_figures(result)


def _fields(result: Result) -> None:
    """Figure 1."""
    bounds, data_sets, used = (result.arrays[f"fields/{name}"] for name in ("bounds", "data_set", "used"))
    corners = bounds[:, [[0, 2], [1, 2], [1, 3], [0, 3]]]
    with figure(result.folder / "fields.png", 1, 1, (8, 5)) as ((axes,),):
        for number, name in enumerate(dict.fromkeys(data_sets)):
            chosen = corners[(data_sets == name) & used]
            axes.add_collection(
                PolyCollection(chosen, facecolors=f"C{number}", edgecolors="k", alpha=0.4, label=as_text(name))
            )
        if not used.all():
            axes.add_collection(PolyCollection(corners[~used], facecolors="none", edgecolors="red", label="left out"))
        axes.autoscale()
        axes.set(xlabel="l (°)", ylabel="b (°)", aspect="equal", xlim=axes.get_xlim()[::-1])
        axes.figure.legend(loc="outside upper center", ncols=4)


def _surfaces(result: Result) -> None:
    """Figure 4, with the least χ² at each value drawn beside the paper's mean over the other parameter."""
    arrays = result.arrays
    grids = arrays["scan/bar_angle"], arrays["scan/pattern_speed"]
    scanned = [axis for axis in (0, 1) if len(grids[axis]) > 1]
    surfaces = {"λ-weighted χ² of all constraints": arrays["scan/chi2"]}
    moving = [f"scan/chi2_{kind}" for kind in (*OBSERVABLES[1:], "stars") if f"scan/chi2_{kind}" in arrays]
    if (kinematic := np.sum([arrays[name] for name in moving], axis=0)).any():
        surfaces["χ² of the velocities alone"] = kinematic
    rows = 2 * len(scanned) - 1
    heights = (2, 1, 1)[:rows]
    size = (5 * len(surfaces), 1.5 + 1.9 * sum(heights))
    with figure(result.folder / "chi2_surface.png", rows, len(surfaces), size, height_ratios=heights) as axes:
        for column, (title, chi2) in zip(axes.T, surfaces.items(), strict=True):
            column[0].set_title(title)
            if len(scanned) == 2:
                _surface(column[0], result, grids, chi2)
            for panel, axis in zip(column[-len(scanned) :], scanned, strict=True):
                panel.plot(grids[axis], chi2.min(axis=1 - axis), "o-", color="C3", label="least")
                if len(scanned) == 2:
                    panel.plot(grids[axis], chi2.mean(axis=1 - axis), "s:", color="C0", markersize=3, label="mean")
                    panel.legend()
                panel.set(xlabel=(ANGLE, SPEED)[axis], ylabel="χ²")


def _surface(axes: Any, result: Result, grids: tuple[np.ndarray, np.ndarray], chi2: np.ndarray) -> None:
    fine = [np.linspace(grid[0], grid[-1], 100) for grid in grids]
    shades = axes.contourf(
        *fine, refine(grids, np.log10(np.maximum(chi2, 1e-3 * chi2.max())), fine).T, 20, cmap="viridis"
    )
    axes.figure.colorbar(shades, ax=axes, label="log₁₀ χ²", format="%.3g")
    axes.plot(*np.meshgrid(*grids), "w.", markersize=2)
    axes.plot(
        result.estimates["bar_angle"].value,
        result.estimates["pattern_speed"].value,
        "r+",
        markersize=12,
        label="estimate",
    )
    if truth := result.diagnostics["truth"]:
        axes.plot(truth["bar_angle"], truth["pattern_speed"], "wx", label="mock's truth")
    axes.set(xlabel=ANGLE, ylabel=SPEED)
    axes.legend(loc="upper right", frameon=True, facecolor="0.75", fontsize=8)


def _weights(result: Result) -> None:
    """Figure 7."""
    angle = result.diagnostics["best_model"]["bar_angle"]
    ends = np.array([-5, 5])
    with figure(result.folder / "weights.png", 1, 1, (6.3, 5.2)) as ((axes,),):
        log_map(axes, result.arrays["maps/weights_face_on"], FACE_ON, "log₁₀ share of the weight")
        axes.plot(ends * np.cos(np.radians(angle)), -ends * np.sin(np.radians(angle)), color="red", linewidth=0.8)
        axes.plot(-result.settings["sun"]["distance"], 0, "*", color="gold", markersize=10)
        axes.set(xlim=FACE_ON[:2], xlabel="x (kpc)", ylabel="y (kpc), towards l = 90°")
        axes.set_title(f"The best model, with the Sun and the bar angle of {angle:.3g}°")


def _history(result: Result) -> None:
    with figure(result.folder / "chi2_history.png", 1, 1, (6.5, 4.2)) as ((axes,),):
        for kind, points in result.diagnostics["data_points"].items():
            if points:
                axes.semilogy(
                    result.arrays["history/time"], result.arrays[f"history/chi2_{kind}"] / points, label=as_text(kind)
                )
        if not (fitting := result.arrays["history/fitting"]).all():
            shade = {"color": "0.9", "transform": axes.get_xaxis_transform(), "label": "free N-body"}
            axes.fill_between(result.arrays["history/time"], 0, 1, where=~fitting, **shade)
        axes.set(xlabel="time (Gyr)", ylabel="χ² per datum")
        axes.legend()
