"""Figures of what goes beyond the paper: refits, held-out fields, stability, and further observables."""

from functools import partial

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from hpcgal.io.figures import as_text, subplots
from hpcgal.m2m.output.diagnostics import M2MDiagnostics
from hpcgal.results import Drawings, Result

AXES = {"bar_angle": "bar angle (°)", "pattern_speed": "pattern speed (km/s/kpc)", "stellar_mass": "stellar mass (M☉)"}


def check_figures(result: Result[M2MDiagnostics]) -> Drawings:
    arrays, drawings = result.arrays, {}
    if "refits/bar_angle" in arrays or len(arrays.get("refinement/pattern_speed", ())) > 1:
        drawings["refinement"] = partial(_refinement, result)
    for stem, key, draw in (
        ("validation", "validation/mu", _validation),
        ("stability", "stability/time", _stability),
        ("density", "density_map/x", _density),
    ):
        if key in arrays:
            drawings[stem] = partial(draw, result)
    for key in arrays:
        folder, _, name = key.rpartition("/")
        if name == "chi2_per_measurement":
            drawings[folder] = partial(_stars, result, folder)
        elif (
            name == "value"
            and folder.startswith("observables/")
            and {f"{folder}/error", f"{folder}/model"} <= {*arrays}
        ):
            drawings[folder.replace("observables/", "observable_")] = partial(_own, result, folder)
    return drawings


def _refinement(result: Result[M2MDiagnostics]) -> Figure:
    arrays, truth, speed = result.arrays, result.diagnostics["truth"], result.estimates["pattern_speed"]
    others = [name for name in ("bar_angle", "stellar_mass") if f"refits/{name}" in arrays]
    canvas, (axes,) = subplots(1, 1 + len(others), (4.2 * (1 + len(others)), 3.8))
    speeds, chi2 = arrays["refinement/fitted_pattern_speed"][0], arrays["refinement/chi2"]
    axes[0].plot(speeds, (chi2[1:] - chi2[1:].mean(axis=1, keepdims=True) + chi2[0].mean()).T, color="0.8")
    axes[0].plot(speeds, chi2[0], "ko-")
    axes[0].set(xlabel=AXES["pattern_speed"], ylabel="λ-weighted χ²", title="The fit, and its refits (grey)")
    for panel, name in zip(axes[1:], others, strict=True):
        panel.plot(arrays["refits/pattern_speed"], arrays[f"refits/{name}"], ".", color="0.6", label="refits")
        found = result.estimates[name]
        x, y = ([[e.value - e.low], [e.high - e.value]] if e.low is not None else None for e in (speed, found))  # type: ignore[operator]
        panel.errorbar(speed.value, found.value, y, x, "ko", label="estimate")
        if name in truth:
            panel.plot(truth["pattern_speed"], truth[name], "x", color="C3", markersize=9, label="mock's truth")
        panel.set(xlabel=AXES["pattern_speed"], ylabel=AXES[name])
        panel.legend()
    return canvas


def _validation(result: Result[M2MDiagnostics]) -> Figure:
    mu = result.arrays["validation/mu"]
    canvas, ((axes,),) = subplots(1, 1, (6, 4))
    for name, label in (("held_out", "held-out fields"), ("fitted", "fitted fields")):
        axes.plot(result.arrays[f"validation/chi2_{name}"], "o-", label=label)
    axes.axvline(np.argmax(mu == result.diagnostics["mu"]), color="0.6", linestyle=":", label="chosen")
    axes.set_xticks(range(len(mu)), [f"{value:g}" for value in mu])
    axes.set(xlabel="entropy weight μ", ylabel="λ-weighted mean of χ² per datum")
    axes.legend()
    return canvas


def _stability(result: Result[M2MDiagnostics]) -> Figure:
    arrays, time = result.arrays, result.arrays["stability/time"]
    canvas, axes = subplots(3, 1, (7.5, 7.5), sharex=True)
    drift, strength, speed = axes[:, 0]
    for key in arrays:
        if key.startswith("stability/drift_"):
            drift.plot(time, 100 * arrays[key], label=as_text(key.removeprefix("stability/drift_")))
    drift.set(ylabel="rms change (%)", title="The fitted model, left to itself", ylim=(0, None))
    drift.legend(loc="upper left", bbox_to_anchor=(1, 1))
    strength.plot(time, arrays["stability/bar_strength"])
    strength.axhline(result.diagnostics["bar_strength_fitted"], color="0.6", linestyle=":", label="as fitted")
    strength.set(ylabel="bar strength A₂")
    strength.legend()
    speed.plot(time, arrays["stability/pattern_speed"])
    speed.axhline(result.diagnostics["best_model"]["pattern_speed"], color="0.6", linestyle=":")
    speed.set(xlabel="time (Gyr)", ylabel=AXES["pattern_speed"])
    return canvas


def _density(result: Result[M2MDiagnostics]) -> Figure:
    x, y, z, value, error, model = (
        result.arrays[f"density_map/{name}"] for name in (*"xyz", "value", "error", "model")
    )
    grid = {"sharex": True, "sharey": "row", "subplot_kw": {"aspect": "equal"}}
    canvas, axes = subplots(2, 3, (12, 4), **grid)
    for row, axis, up, label in ((axes[0], 2, y, "y (kpc)"), (axes[1], 1, z, "z (kpc)")):
        nearest = np.argmin(np.abs(z if axis == 2 else y))
        given, spread, found = (part.take(nearest, axis).T for part in (value, error, model))
        logs = np.log10(np.where(given > 0, np.maximum([given, found], 1), np.nan))
        scale = {"cmap": "magma", "vmin": np.nanmin(logs, initial=8), "vmax": np.nanmax(logs, initial=8.1)}
        shades = [panel.pcolormesh(x, up, part, **scale) for panel, part in zip(row, logs, strict=False)]
        row[0].figure.colorbar(shades[0], ax=row[1], label="log₁₀ M☉/kpc³")
        residual = row[2].pcolormesh(x, up, (found - given) / spread, cmap="RdBu_r", vmin=-4, vmax=4)
        row[0].figure.colorbar(residual, ax=row[2], label="errors")
        row[0].set_ylabel(label)
    for column, title in zip(axes.T, ("Given", "Model", "Model − given"), strict=True):
        column[0].set_title(title)
        column[1].set_xlabel("x (kpc), along the bar")
    return canvas


def _stars(result: Result[M2MDiagnostics], folder: str) -> Figure:
    bounds, chi2 = result.arrays[f"{folder}/bounds"], result.arrays[f"{folder}/chi2_per_measurement"]
    canvas, ((axes,),) = subplots(1, 1, (8, 5))
    corners = bounds[:, [[0, 2], [1, 2], [1, 3], [0, 3]]]
    boxes = PolyCollection(corners, array=chi2, cmap="RdBu_r", clim=(0.5, 1.5), edgecolors="0.5")
    axes.add_collection(boxes)
    axes.autoscale()
    axes.figure.colorbar(boxes, ax=axes, label="χ² per measurement", shrink=0.7, extend="both")
    axes.set(xlabel="l (°)", ylabel="b (°)", aspect="equal", xlim=axes.get_xlim()[::-1])
    axes.set_title("Single stars: below 1, the model beats each box's own Gaussian")
    return canvas


def _own(result: Result[M2MDiagnostics], folder: str) -> Figure:
    value, error, model = (result.arrays[f"{folder}/{name}"] for name in ("value", "error", "model"))
    name = folder.removeprefix("observables/")
    canvas, ((axes,),) = subplots(1, 1, (6.5, 4))
    axes.errorbar(range(len(value)), value, error, fmt="o", color="0.55", markersize=3, label="data")
    axes.plot(model, color="black", label="model")
    axes.set(xlabel="bin", ylabel=name)
    axes.legend()
    return canvas
