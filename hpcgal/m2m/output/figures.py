"""The counterparts of the figures of Long et al. (2013)."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from hpcgal.io.figures import as_text, log_map, subplots
from hpcgal.m2m.data.fields import OBSERVABLES
from hpcgal.m2m.fitting.surface import refine
from hpcgal.m2m.output.check_figures import check_figures
from hpcgal.m2m.output.diagnostics import M2MDiagnostics
from hpcgal.m2m.output.field_figures import field_figures
from hpcgal.nbody.output.figures import draw_particles
from hpcgal.nbody.output.maps import FACE_ON
from hpcgal.results import Drawings, Result

ANGLE, SPEED = "bar angle (°)", "pattern speed (km/s/kpc)"


def figures(result: Result[M2MDiagnostics]) -> Drawings:
    arrays, drawings = result.arrays, dict[str, Callable[[], Figure]]()
    if "fields/bounds" in arrays:
        drawings |= field_figures(result)
        drawings["fields"] = partial(_fields, result)
    if arrays["scan/chi2"].size > 1:
        drawings["chi2_surface"] = partial(_surfaces, result)
    drawings |= check_figures(result)
    return drawings | {
        "weights": partial(_weights, result),
        "chi2_history": partial(_history, result),
        "start": partial(draw_particles, arrays["maps/start_face_on"], arrays["maps/start_edge_on"]),
    }


def _fields(result: Result[M2MDiagnostics]) -> Figure:
    """Long et al. (2013), figure 1."""
    bounds, data_sets, used = (result.arrays[f"fields/{name}"] for name in ("bounds", "data_set", "used"))
    corners = bounds[:, [[0, 2], [1, 2], [1, 3], [0, 3]]]
    canvas, ((axes,),) = subplots(1, 1, (8, 5))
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
    return canvas


def _surfaces(result: Result[M2MDiagnostics]) -> Figure:
    """Long et al. (2013), figure 4, with the least χ² at each value beside their mean over the other parameter."""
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
    canvas, axes = subplots(rows, len(surfaces), size, height_ratios=heights)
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
    return canvas


def _surface(
    axes: Axes, result: Result[M2MDiagnostics], grids: tuple[np.ndarray, np.ndarray], chi2: np.ndarray
) -> None:
    fine = [np.linspace(grid[0], grid[-1], 100) for grid in grids]
    shades = axes.contourf(
        *fine, refine(grids, np.log10(np.maximum(chi2, 1e-3 * chi2.max())), fine).T, 20, cmap="viridis"
    )
    axes.figure.colorbar(shades, ax=axes, label="log₁₀ χ²", format="%.3g")
    axes.plot(*np.meshgrid(*grids), "w.", markersize=2)
    axes.plot(
        *np.array([result.estimates[name].value for name in ("bar_angle", "pattern_speed")]),
        "r+",
        markersize=12,
        label="estimate",
    )
    if truth := result.diagnostics["truth"]:
        axes.plot(truth["bar_angle"], truth["pattern_speed"], "wx", label="mock's truth")
    axes.set(xlabel=ANGLE, ylabel=SPEED)
    axes.legend(loc="upper right", frameon=True, facecolor="0.75", fontsize=8)


def _weights(result: Result[M2MDiagnostics]) -> Figure:
    """Long et al. (2013), figure 7."""
    angle = result.diagnostics["best_model"]["bar_angle"]
    ends = np.array([-5, 5])
    canvas, ((axes,),) = subplots(1, 1, (6.3, 5.2))
    log_map(axes, result.arrays["maps/weights_face_on"], FACE_ON, "log₁₀ share of the weight")
    axes.plot(ends * np.cos(np.radians(angle)), -ends * np.sin(np.radians(angle)), color="red", linewidth=0.8)
    axes.plot(-result.settings["sun"]["distance"], 0, "*", color="gold", markersize=10)
    axes.set(xlim=FACE_ON[:2], xlabel="x (kpc)", ylabel="y (kpc), towards l = 90°")
    axes.set_title(f"The best model, with the Sun and the bar angle of {angle:.3g}°")
    return canvas


def _history(result: Result[M2MDiagnostics]) -> Figure:
    canvas, ((axes,),) = subplots(1, 1, (6.5, 4.2))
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
    return canvas
