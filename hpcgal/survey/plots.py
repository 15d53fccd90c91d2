"""Counterparts of the paper's Figures 1 and 2, and of a panel of its Figures 9 and 10."""

from functools import partial
from typing import Any

import numpy as np

from hpcgal.app.old_run import Drawings
from hpcgal.io.figures import as_text, figure
from hpcgal.results import Result

SYMBOLS = {"mag": "$m$", "z_d": "$z_d$", "R_d": "$R_d$", "v_R": "$v_R$", "v_phi": r"$v_\phi$", "v_z": "$v_z$"}
# How much of a profile is shown, in ln L. With several parameters, few potentials are tried far along the ridge.
DEEPEST_ALONE, DEEPEST_JOINT = 12, 2.5


def figures(result: Result) -> Drawings:
    yield partial(_stars, result)
    yield partial(_luminosity, result)
    if result.diagnostics.get("scanned"):
        yield partial(_likelihood, result)


def _luminosity(result: Result) -> None:
    with figure(result.folder / "luminosity.png", 1, 1, (5, 3.5)) as axes:
        axes[0, 0].plot(result.arrays["luminosity/M"], result.arrays["luminosity/density"], "k")
        axes[0, 0].set(xlabel="Absolute magnitude", ylabel="Share of stars per magnitude", ylim=(0, None))


def _stars(result: Result) -> None:
    with figure(result.folder / "stars.png", 2, 4, (13, 6)) as axes:
        for panel, name in zip(axes.flat, result.diagnostics["histogram_gaps"], strict=True):
            _histogram(panel, result, name)
        legend_above(axes[0, 0])


def _likelihood(result: Result) -> None:
    names = result.diagnostics["scanned"]
    side = 1.5 + 3.2 * len(names)
    with figure(result.folder / "likelihood.png", len(names), len(names), (side + 1, side - 0.5)) as axes:
        for (row, column), panel in np.ndenumerate(axes):
            if row == column:
                draw_profile(panel, result, names[row])
            elif row > column:
                _ellipses(panel, result, column, row)
            else:
                panel.set_axis_off()
        legend_above(axes[0, 0])


def legend_above(panel: Any) -> None:
    panel.figure.legend(*panel.get_legend_handles_labels(), loc="outside upper center", ncols=4)


def label(name: str, unit: str | None) -> str:
    return SYMBOLS.get(name, as_text(name)) + f" ({unit})" * bool(unit)


def mark_truth(panel: Any, result: Result, name: str) -> None:
    if name in result.diagnostics["truth"]:
        panel.axvline(result.diagnostics["truth"][name], color="C3", ls="--", lw=1, label="Mock's truth")


def _histogram(panel: Any, result: Result, name: str) -> None:
    edges, data, model = (result.arrays[f"histograms/{name}/{part}"] for part in ("edges", "data", "model"))
    panel.stairs(data, edges, fill=True, color="0.8", label="Catalogue")
    panel.stairs(model, edges, color="C3", label="Best model")
    panel.set(xlabel=label(name, result.units[f"histograms/{name}/edges"]), ylabel="Stars")


def draw_profile(panel: Any, result: Result, name: str) -> None:
    """The log-likelihood, at its highest over all else; with one parameter, also the potentials that were tried."""
    estimate, diagnostics = result.estimates[name], result.diagnostics
    grid, profile = (result.arrays[f"profile/{name}/{part}"] for part in ("value", "ln_likelihood"))
    panel.axvspan(estimate.low, estimate.high, color="C0", alpha=0.15, lw=0, label="68% interval")
    panel.plot(grid, profile, "C0")
    alone = len(diagnostics["scanned"]) == 1
    deepest = DEEPEST_ALONE if alone else DEEPEST_JOINT
    if alone:
        tried = result.arrays["scan/ln_likelihood"] - diagnostics["ln_likelihood"]
        errors = result.arrays["scan/numerical_error"]
        panel.errorbar(result.arrays[f"scan/{name}"], tried, errors, fmt="k.", label="Tried ± numerical error")
    mark_truth(panel, result, name)
    shown, depth = np.flatnonzero(profile > -deepest), min(max(-1.1 * profile.min(), 1), deepest)
    left, right = grid[np.clip([shown[0] - 1, shown[-1] + 1], 0, len(grid) - 1)]
    margin = 0.03 * (right - left)
    panel.set(xlim=(left - margin, right + margin), ylim=(-depth, 0.06 * depth))
    panel.set(xlabel=label(name, estimate.unit), ylabel=r"$\Delta \ln \mathcal{L}$")


def _ellipses(panel: Any, result: Result, first: int, second: int) -> None:
    names = [result.diagnostics["scanned"][index] for index in (first, second)]
    centre = np.array([[result.estimates[name].value] for name in names])
    covariance = result.arrays["covariance"][np.ix_([first, second], [first, second])]
    angle = np.linspace(0, 2 * np.pi, 200)
    circle = np.linalg.cholesky(covariance) @ [np.cos(angle), np.sin(angle)]
    for share in (0.68, 0.95):
        panel.plot(*(centre + np.sqrt(-2 * np.log(1 - share)) * circle), "C0")
    panel.plot(*(result.arrays[f"scan/{name}"] for name in names), "k.", ms=3)
    if set(names) <= set(truth := result.diagnostics["truth"]):
        panel.plot(*(truth[name] for name in names), "C3+", ms=12)
    (left, right), (bottom, top) = centre + 4 * np.sqrt(np.diag(covariance))[:, None] * [-1, 1]
    labels = [label(name, result.estimates[name].unit) for name in names]
    panel.set(xlabel=labels[0], ylabel=labels[1], xlim=(left, right), ylim=(bottom, top))
    panel.set_title("68% and 95% ellipses; dots were tried")
