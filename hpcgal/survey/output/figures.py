"""The figures of a result: counterparts of Figures 1, 2, 9 and 10 of McMillan & Binney (2013), and those of tori."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hpcgal.io.figures import subplots
from hpcgal.results import Drawings, Result
from hpcgal.survey.output.annotations import label, legend_above, mark_interval, mark_truth
from hpcgal.survey.output.tori_figures import tori_figures

# How much of a profile is shown, in ln L. With several parameters, few potentials are tried far along the ridge.
MAX_DROP_ALONE, MAX_DROP_JOINT = 12, 2.5


def figures(result: Result) -> Drawings:
    first = {"likelihood": partial(_likelihood, result)} if result.diagnostics.get("scanned") else {}
    by_tori = tori_figures(result) if result.settings["tori"] else {}
    return {**first, **by_tori, "stars": partial(_stars, result), "luminosity": partial(_luminosity, result)}


def _luminosity(result: Result) -> Figure:
    figure, axes = subplots(1, 1, (5, 3.5))
    axes[0, 0].plot(result.arrays["luminosity/M"], result.arrays["luminosity/density"], "k")
    axes[0, 0].set(xlabel="Absolute magnitude", ylabel="Share of stars per magnitude", ylim=(0, None))
    return figure


def _stars(result: Result) -> Figure:
    figure, axes = subplots(2, 4, (13, 6))
    for panel, name in zip(axes.flat, result.diagnostics["histogram_gaps"], strict=True):
        _histogram(panel, result, name)
    legend_above(axes[0, 0])
    return figure


def _likelihood(result: Result) -> Figure:
    names = result.diagnostics["scanned"]
    side = 1.5 + 3.2 * len(names)
    figure, axes = subplots(len(names), len(names), (side + 1, side - 0.5))
    for (row, column), panel in np.ndenumerate(axes):
        if row == column:
            draw_profile(panel, result, names[row])
        elif row > column:
            _ellipses(panel, result, column, row)
        else:
            panel.set_axis_off()
    legend_above(axes[0, 0])
    return figure


def _histogram(panel: Axes, result: Result, name: str) -> None:
    edges, data, model = (result.arrays[f"histograms/{name}/{part}"] for part in ("edges", "data", "model"))
    panel.stairs(data, edges, fill=True, color="0.8", label="Catalogue")
    panel.stairs(model, edges, color="C3", label="Best model")
    panel.set(xlabel=label(name, result.units[f"histograms/{name}/edges"]), ylabel="Stars")


def draw_profile(panel: Axes, result: Result, name: str) -> None:
    """The profile likelihood; with one parameter, also the potentials that were tried."""
    estimate, diagnostics = result.estimates[name], result.diagnostics
    grid, profile = (result.arrays[f"profile/{name}/{part}"] for part in ("value", "ln_likelihood"))
    mark_interval(panel, estimate)
    panel.plot(grid, profile, "C0")
    alone = len(diagnostics["scanned"]) == 1
    max_drop = MAX_DROP_ALONE if alone else MAX_DROP_JOINT
    if alone:
        tried = result.arrays["scan/ln_likelihood"] - diagnostics["ln_likelihood"]
        errors = result.arrays["scan/numerical_error"]
        panel.errorbar(result.arrays[f"scan/{name}"], tried, errors, fmt="k.", label="Tried ± numerical error")
    mark_truth(panel, result, name)
    shown, depth = np.flatnonzero(profile > -max_drop), min(max(-1.1 * profile.min(), 1), max_drop)
    left, right = grid[np.clip([shown[0] - 1, shown[-1] + 1], 0, len(grid) - 1)]
    margin = 0.03 * (right - left)
    panel.set(xlim=(left - margin, right + margin), ylim=(-depth, 0.06 * depth))
    panel.set(xlabel=label(name, estimate.unit), ylabel=r"$\Delta \ln \mathcal{L}$")


def _ellipses(panel: Axes, result: Result, first: int, second: int) -> None:
    names = [result.diagnostics["scanned"][index] for index in (first, second)]
    centre = np.array([[result.estimates[name].value] for name in names])
    covariance = result.arrays["covariance"][np.ix_([first, second], [first, second])]
    angle = np.linspace(0, 2 * np.pi, 200)
    circle = np.linalg.cholesky(covariance) @ [np.cos(angle), np.sin(angle)]
    poor_fit = result.diagnostics["poor_fit"]
    for share in () if poor_fit else (0.68, 0.95):
        panel.plot(*(centre + np.sqrt(-2 * np.log(1 - share)) * circle), "C0")
    panel.plot(*(result.arrays[f"scan/{name}"] for name in names), "k.", ms=3)
    if set(names) <= set(truth := result.diagnostics["truth"]):
        panel.plot(*(truth[name] for name in names), "C3+", ms=12)
    (left, right), (bottom, top) = centre + 4 * np.sqrt(np.diag(covariance))[:, None] * [-1, 1]
    labels = [label(name, result.estimates[name].unit) for name in names]
    panel.set(xlabel=labels[0], ylabel=labels[1], xlim=(left, right), ylim=(bottom, top))
    panel.set_title(("Poor fit" if poor_fit else "68% and 95% ellipses") + "; dots were tried")
