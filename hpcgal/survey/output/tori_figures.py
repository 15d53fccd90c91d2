"""The torus route's figures: the stars' N_eff, the posterior, and Figure 7 of McMillan & Binney (2013)."""

import math
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hpcgal.io.figures import subplots
from hpcgal.results import Drawings, Result
from hpcgal.survey.model.populations import OUTLIER_FRACTIONS
from hpcgal.survey.output.annotations import label, legend_above, mark_interval, mark_truth

MAX_DOTS = 10_000


def tori_figures(result: Result) -> Drawings:
    drawings = {"likelihood": partial(_scan, result)} if "tori_scan" in result.diagnostics else {}
    fitted = dict.fromkeys(name.removeprefix("df_") for name in result.estimates if name not in OUTLIER_FRACTIONS)
    if names := [name for name in fitted if f"posterior/{name}" in result.arrays]:
        drawings["posterior"] = partial(_posterior, result, names)
    return drawings | {"coverage": partial(_coverage, result)}


def _posterior(result: Result, names: list[str]) -> Figure:
    rows = math.ceil(len(names) / 3)
    figure, axes = subplots(rows, 3, (10, 0.5 + 2.3 * rows))
    for panel, name in zip(axes.flat, names, strict=False):
        _marginal(panel, result, name)
    for panel in axes.flat[len(names) :]:
        panel.set_axis_off()
    legend_above(axes[0, 0])
    return figure


def _coverage(result: Result) -> Figure:
    n_eff, ratio = result.arrays["stars/n_eff"], result.arrays["stars/ln_ratio"]
    reached, edges = n_eff > 0, np.geomspace(0.99, max(n_eff.max(), 10), 40)
    figure, ((left, right),) = subplots(1, 2, (10, 3.8), sharex=True)
    left.hist(n_eff[reached], edges, color="0.7")
    left.set(xscale="log", xlabel=r"$N_\mathrm{eff}$", ylabel="Stars")
    left.set_title(f"No torus reaches {np.sum(~reached):,} of {len(n_eff):,} stars")
    right.plot(n_eff[reached][:MAX_DOTS], ratio[reached][:MAX_DOTS], "k.", ms=1.5, alpha=0.4)
    right.plot(edges, np.outer(edges**-0.5, [1, -1]), "C3")
    right.set(xlabel=r"$N_\mathrm{eff}$", ylabel=r"$\ln \mathcal{L}_*$, tori − Stäckel", ylim=(-2.5, 2.5))
    right.set_title(r"The lines are $\pm N_\mathrm{eff}^{-1/2}$")
    return figure


def _scan(result: Result) -> Figure:
    figure, axes = subplots(1, 1, (5.5, 4))
    draw_scan(axes[0, 0], result)
    axes[0, 0].legend()
    return figure


def _marginal(panel: Axes, result: Result, name: str) -> None:
    values, weights = result.arrays[f"posterior/{name}"], result.arrays["posterior_weights"]
    key = f"df_{name}" if f"df_{name}" in result.estimates else name
    estimate, is_wide = result.estimates[key], values.min() > 0 and values.max() > 100 * values.min()
    ends = np.quantile(values, [0.002, 0.998], weights=weights, method="inverted_cdf")
    edges = (np.geomspace if is_wide else np.linspace)(ends[0], ends[1], 16)
    panel.stairs(np.histogram(values, edges, weights=weights)[0], edges, color="k", label="Weighted draws")
    mark_interval(panel, estimate)
    panel.axvline(result.arrays[f"staeckel/{name}"], color="C2", lw=1, label="Stäckel route")
    mark_truth(panel, result, key)
    panel.set(xlabel=label(name, estimate.unit), xscale="log" if is_wide else "linear", yticks=[])
    if not is_wide:
        panel.locator_params("x", nbins=5)


def draw_scan(panel: Axes, result: Result) -> None:
    name = result.diagnostics["tori_scan"]["name"]
    grid, values, errors, others = (
        result.arrays[f"scan/{part}"]
        for part in (name, "ln_likelihood", "absolute_numerical_error", "staeckel_ln_likelihood")
    )
    panel.errorbar(grid, values - values.max(), errors, fmt="ko", capsize=3, label="Tori ± numerical error")
    panel.plot(grid, others - others.max(), "C2.-", label="Stäckel route")
    mark_truth(panel, result, name)
    panel.set(xlabel=label(name, result.estimates[name].unit), ylabel=r"$\Delta \ln \mathcal{L}$")
