"""The counterparts of the figures of Long et al. (2013)."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection

from hpcgal.io.figures import as_text, figure, log_map
from hpcgal.io.results import Result
from hpcgal.m2m.fields import OBSERVABLES
from hpcgal.m2m.surface import refine
from hpcgal.nbody.maps import FACE_ON
from hpcgal.nbody.plots import draw_particles

LABELS = {"light": "share of the light", "v_mean": "mean velocity (km/s)", "v_sigma": "dispersion (km/s)"}
ANGLE, SPEED = "bar angle (°)", "pattern speed (km/s/kpc)"
MOST_STRIPS = 4


def draw(result: Result) -> None:
    arrays = result.arrays
    best = result.diagnostics["best_model"]
    angle, speed = (int(np.argmax(arrays[f"scan/{name}"] == best[name])) for name in ("bar_angle", "pattern_speed"))
    last = len(arrays["scan/pattern_speed"]) - 1
    _fields(result)
    draw_particles(result.folder / "start.png", arrays["maps/start_face_on"], arrays["maps/start_edge_on"])
    _weights(result)
    _history(result)
    if arrays["scan/chi2"].size > 1:
        _surfaces(result)
    for number, data_set in enumerate(dict.fromkeys(arrays["fields/data_set"]), start=1):
        suffix = f"_{number}" * (number > 1)  # a user's name for a data set may not be fit for a file
        _profiles(result, f"fit{suffix}.png", data_set, angle, {speed: "black"})
        if last:
            _profiles(result, f"fit_speeds{suffix}.png", data_set, angle, {0: "C0", last: "C3"} | {speed: "black"})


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
    if (kinematic := arrays["scan/chi2_v_mean"] + arrays["scan/chi2_v_sigma"]).any():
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
    shades = axes.contourf(*fine, refine(grids, np.log10(chi2), fine).T, 20, cmap="viridis")
    axes.figure.colorbar(shades, ax=axes, label="log₁₀ χ²", format="%.2f")
    axes.plot(*np.meshgrid(*grids), "w.", markersize=2)
    axes.plot(*(estimate.value for estimate in result.estimates.values()), "r+", markersize=12, label="estimate")
    if truth := result.diagnostics["truth"]:
        axes.plot(truth["bar_angle"], truth["pattern_speed"], "wx", label="mock's truth")
    axes.set(xlabel=ANGLE, ylabel=SPEED)
    axes.legend(loc="upper right", frameon=True, facecolor="0.75", fontsize=8)


def _profiles(result: Result, name: str, data_set: str, angle: int, speeds: dict[int, str]) -> None:
    """Figures 5 and 6: data and models along the minor axis and along strips of latitude."""
    arrays = result.arrays
    chosen = (arrays["fields/data_set"] == data_set) & arrays["fields/used"]
    shown = [kind for kind in OBSERVABLES[::-1] if not np.isnan(arrays[f"fields/{kind}"][chosen]).all()]
    if not shown:
        return
    cuts = _cuts(arrays["fields/bounds"], chosen)
    size = (max(2.8 * len(cuts), 6), 1 + 2.2 * len(shown))
    with figure(result.folder / name, len(shown), len(cuts), size, sharex="col", sharey="row") as axes:
        for row, kind in zip(axes, shown, strict=True):
            value, error, model = (arrays[f"fields/{kind}{part}"] for part in ("", "_error", "_model"))
            for panel, (_, _, members, place, is_line) in zip(row, cuts, strict=True):
                panel.errorbar(
                    place, value[members], error[members], fmt="o", color="0.55", markersize=3, linewidth=0.8
                )
                for speed, colour in speeds.items():
                    label = f"{arrays['scan/pattern_speed'][speed]:.4g} km/s/kpc"
                    panel.plot(
                        place,
                        model[angle, speed, members],
                        "-" if is_line else "x",
                        color=colour,
                        label=label,
                        zorder=3,
                    )
            row[0].set(ylabel=LABELS[kind], yscale="log" if kind == "light" else "linear")
        for column, (title, along, *_) in zip(axes.T, cuts, strict=True):
            column[0].set_title(title)
            column[-1].set_xlabel(f"{along} (°)")
        canvas = axes[0, 0].figure
        canvas.suptitle(
            f"{as_text(data_set)} (grey) and the model at a bar angle of {arrays['scan/bar_angle'][angle]:g}°"
        )
        canvas.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)


def _cuts(bounds: np.ndarray, chosen: np.ndarray) -> list[tuple[str, str, np.ndarray, np.ndarray, bool]]:
    """Title, abscissa, fields, their places, and whether they lie on one line."""
    l, b = bounds[:, :2].mean(axis=1), bounds[:, 2:].mean(axis=1)
    cuts = []

    def add(title: str, along: str, members: np.ndarray, is_line: bool) -> None:
        place = l if along == "l" else b
        order = np.flatnonzero(members)[np.argsort(place[members])]
        cuts.append((title, along, order, place[order], is_line))

    minor = chosen & (bounds[:, 0] < 0) & (bounds[:, 1] > 0)
    if minor.sum() >= 3:
        add("l = 0°", "b", minor, is_line=False)
    latitudes, counts = np.unique(b[chosen].round(2), return_counts=True)
    strips = [k for k in np.argsort(-counts, kind="stable")[:MOST_STRIPS] if counts[k] >= 6]
    if counts[strips].sum() >= 0.75 * chosen.sum():
        for latitude in sorted(latitudes[strips], reverse=True):
            add(f"b = {latitude:g}°", "l", chosen & (b.round(2) == latitude), is_line=True)
    else:
        for low, high in pairwise((0, 1, 3, 7, 90)):
            if (members := chosen & (np.abs(b) >= low) & (np.abs(b) < high)).any():
                add(f"|b| from {low}° to {high}°", "l", members, is_line=False)
    return cuts


def _weights(result: Result) -> None:
    """Figure 7."""
    angle = result.diagnostics["best_model"]["bar_angle"]
    ends = np.array([-5, 5])
    with figure(result.folder / "weights.png", 1, 1, (6.3, 5.2)) as ((axes,),):
        log_map(axes, result.arrays["maps/weights_face_on"], FACE_ON, "log₁₀ share of the weight")
        axes.plot(ends * np.cos(np.radians(angle)), -ends * np.sin(np.radians(angle)), color="red", linewidth=0.8)
        axes.plot(-result.settings["sun"]["distance"], 0, "*", color="gold", markersize=10)
        axes.set(xlim=FACE_ON[:2], xlabel="x (kpc)", ylabel="y (kpc), towards l = 90°")
        axes.set_title(f"The fitted model, with the Sun and the bar angle of {angle:g}°")


def _history(result: Result) -> None:
    with figure(result.folder / "chi2_history.png", 1, 1, (6.5, 4.2)) as ((axes,),):
        for kind, points in result.diagnostics["data_points"].items():
            if points:
                axes.semilogy(result.arrays["history/time"], result.arrays[f"history/chi2_{kind}"] / points, label=kind)
        axes.set(xlabel="time (Gyr)", ylabel="χ² per datum")
        axes.legend()
