"""Fields' data beside the models: Figures 5 and 6 of Long et al. (2013)."""

from functools import partial
from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure

from hpcgal.io.figures import as_text, subplots
from hpcgal.m2m.data.fields import OBSERVABLES
from hpcgal.m2m.output.diagnostics import M2MDiagnostics
from hpcgal.results import Drawings, Result

LABELS = {"light": "share of the light", "v_mean": "mean v, Sun at rest (km/s)", "v_sigma": "dispersion (km/s)"}
LABELS |= {f"pm_{axis}_mean": f"mean μ in {axis} (mas/yr)" for axis in "lb"}
LABELS |= {f"pm_{axis}_sigma": f"σ(μ) in {axis} (mas/yr)" for axis in "lb"}
ORDER = (*OBSERVABLES[2::-1], *OBSERVABLES[3:])
MAX_STRIPS, MAX_BINS = 4, 10

type Curves = dict[str, tuple[str, dict[str, np.ndarray]]]  # by label: a colour, and the values of each observable


def field_figures(result: Result[M2MDiagnostics]) -> Drawings:
    arrays, best = result.arrays, result.diagnostics["best_model"]
    speeds, angle = arrays["scan/pattern_speed"], int(np.argmin(arrays["scan/chi2"].min(axis=1)))
    kinds = [kind for kind in ORDER if f"fields/{kind}" in arrays]
    fitted = {
        f"{best['pattern_speed']:.4g} km/s/kpc": ("black", {kind: arrays[f"fields/{kind}_best"] for kind in kinds})
    }
    extremes = {
        f"{speeds[end]:.4g} km/s/kpc ": (colour, {kind: arrays[f"fields/{kind}_model"][angle, end] for kind in kinds})
        for end, colour in ((0, "C0"), (-1, "C3"))
    }
    drawings = {}
    for number, data_set in enumerate(dict.fromkeys(arrays["fields/data_set"]), start=1):
        chosen = (arrays["fields/data_set"] == data_set) & arrays["fields/used"]
        if shown := [kind for kind in kinds if not np.isnan(arrays[f"fields/{kind}"][chosen]).all()]:
            suffix = f"_{number}" * (number > 1)  # a user's name for a data set may not be fit for a file
            drawings[f"fit{suffix}"] = partial(_profiles, result, data_set, chosen, shown, fitted)
            if len(speeds) > 1:
                drawings[f"fit_speeds{suffix}"] = partial(_profiles, result, data_set, chosen, shown, extremes | fitted)
    return drawings


def _profiles(
    result: Result[M2MDiagnostics], data_set: str, chosen: np.ndarray, shown: list[str], models: Curves
) -> Figure:
    """Along the minor axis and along strips of latitude. Each bin of distance has its own colour and line."""
    arrays = result.arrays
    ranges = np.nan_to_num(arrays["fields/bins"], nan=0, posinf=np.inf)
    bins = np.unique(ranges[chosen], axis=0)
    in_bins = [(ranges == ends).all(axis=1) for ends in bins] if len(bins) <= MAX_BINS else [chosen]
    cuts, several = _cuts(arrays["fields/bounds"], chosen), len(in_bins) > 1
    size = (max(2.8 * len(cuts), 6), 1 + 2.2 * len(shown))
    canvas, axes = subplots(len(shown), len(cuts), size, sharex="col", sharey="row")
    for row, kind in zip(axes, shown, strict=True):
        value, error = arrays[f"fields/{kind}"], arrays[f"fields/{kind}_error"]
        for panel, (_, _, members, places, is_line) in zip(row, cuts, strict=True):
            for k, in_bin in enumerate(in_bins):
                own, place = members[in_bin[members]], places[in_bin[members]]
                colour, label = (f"C{k}", f"{bins[k, 0]:.3g} to {bins[k, 1]:.3g} kpc") if several else ("0.55", None)
                panel.plot(*_error_bars(place, value[own], error[own]), color=colour, linewidth=0.8)
                panel.plot(place, value[own], "o", color=colour, markersize=3, label=label)
                for title, (ink, model) in models.items():
                    line = {"color": colour if several and len(models) == 1 else ink, "label": title * (k == 0)}
                    joined = is_line and len(bins) <= MAX_BINS
                    panel.plot(place, model[kind][own], "-" if joined else "x", zorder=3, **line)
        row[0].set(ylabel=LABELS[kind], yscale="log" if kind == "light" else "linear")
    for column, (title, along, *_) in zip(axes.T, cuts, strict=True):
        column[0].set_title(title)
        column[-1].set_xlabel(f"{along} (°)")
    angle = result.diagnostics["best_model"]["bar_angle"]
    canvas.suptitle(f"{as_text(data_set)} (dots) and the best model, at {angle:.3g}°")
    canvas.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return canvas


def _error_bars(place: np.ndarray, value: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As one broken line, since `errorbar` takes seconds over thousands of fields."""
    return np.repeat(place, 3), (value[:, None] + np.outer(error, [-1, 1, np.nan])).ravel()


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
    strips = [k for k in np.argsort(-counts, kind="stable")[:MAX_STRIPS] if counts[k] >= 6]
    if counts[strips].sum() >= 0.75 * chosen.sum():
        for latitude in sorted(latitudes[strips], reverse=True):
            add(f"b = {latitude:g}°", "l", chosen & (b.round(2) == latitude), is_line=True)
    else:
        for low, high in pairwise((0, 1, 3, 7, 90)):
            if (members := chosen & (np.abs(b) >= low) & (np.abs(b) < high)).any():
                add(f"|b| from {low}° to {high}°", "l", members, is_line=False)
    return cuts
