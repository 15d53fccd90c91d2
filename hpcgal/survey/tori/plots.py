"""The torus route's figures: how well tori cover the stars, the posterior, and a panel of the paper's Figure 7."""

import math
from functools import partial
from typing import Any

import numpy as np

from hpcgal.app.old_run import Drawings
from hpcgal.io.figures import figure
from hpcgal.results import Result
from hpcgal.survey.guess import SHARES
from hpcgal.survey.plots import label, legend_above, mark_truth

MOST_DOTS = 10_000


def figures(result: Result) -> Drawings:
    fitted = dict.fromkeys(name.removeprefix("df_") for name in result.estimates if name not in SHARES)
    if names := [name for name in fitted if f"posterior/{name}" in result.arrays]:
        yield partial(_posterior, result, names)
    yield partial(_coverage, result)
    if "tori_scan" in result.diagnostics:
        yield partial(_scan, result)


def _posterior(result: Result, names: list[str]) -> None:
    rows = math.ceil(len(names) / 3)
    with figure(result.folder / "posterior.png", rows, 3, (10, 0.5 + 2.3 * rows)) as axes:
        for panel, name in zip(axes.flat, names, strict=False):
            _marginal(panel, result, name)
        for panel in axes.flat[len(names) :]:
            panel.set_axis_off()
        legend_above(axes[0, 0])


def _coverage(result: Result) -> None:
    n_eff, ratio = result.arrays["stars/n_eff"], result.arrays["stars/ln_ratio"]
    reached, edges = n_eff > 0, np.geomspace(0.99, max(n_eff.max(), 10), 40)
    with figure(result.folder / "coverage.png", 1, 2, (10, 3.8), sharex=True) as ((left, right),):
        left.hist(n_eff[reached], edges, color="0.7")
        left.set(xscale="log", xlabel=r"$N_\mathrm{eff}$", ylabel="Stars")
        left.set_title(f"No torus reaches {np.sum(~reached):,} of {len(n_eff):,} stars")
        right.plot(n_eff[reached][:MOST_DOTS], ratio[reached][:MOST_DOTS], "k.", ms=1.5, alpha=0.4)
        right.plot(edges, np.outer(edges**-0.5, [1, -1]), "C3")
        right.set(xlabel=r"$N_\mathrm{eff}$", ylabel=r"$\ln \mathcal{L}_*$, tori − Stäckel", ylim=(-2.5, 2.5))
        right.set_title(r"The lines are $\pm N_\mathrm{eff}^{-1/2}$")


def _scan(result: Result) -> None:
    with figure(result.folder / "likelihood.png", 1, 1, (5.5, 4)) as axes:
        draw_scan(axes[0, 0], result)
        axes[0, 0].legend()


def _marginal(panel: Any, result: Result, name: str) -> None:
    values, weights = result.arrays[f"posterior/{name}"], result.arrays["posterior_weights"]
    key = f"df_{name}" if f"df_{name}" in result.estimates else name
    estimate, is_wide = result.estimates[key], values.min() > 0 and values.max() > 100 * values.min()
    ends = np.quantile(values, [0.002, 0.998], weights=weights, method="inverted_cdf")
    edges = (np.geomspace if is_wide else np.linspace)(ends[0], ends[1], 16)
    panel.stairs(np.histogram(values, edges, weights=weights)[0], edges, color="k", label="Weighted draws")
    panel.axvspan(estimate.low, estimate.high, color="C0", alpha=0.2, lw=0, label="68% interval")
    panel.axvline(result.arrays[f"staeckel/{name}"], color="C2", lw=1, label="Stäckel route")
    mark_truth(panel, result, name)
    panel.set(xlabel=label(name, estimate.unit), xscale="log" if is_wide else "linear", yticks=[])
    if not is_wide:
        panel.locator_params("x", nbins=5)


def draw_scan(panel: Any, result: Result) -> None:
    name = result.diagnostics["tori_scan"]["name"]
    grid, values, errors, others = (
        result.arrays[f"scan/{part}"]
        for part in (name, "ln_likelihood", "absolute_numerical_error", "staeckel_ln_likelihood")
    )
    panel.errorbar(grid, values - values.max(), errors, fmt="ko", capsize=3, label="Tori ± numerical error")
    panel.plot(grid, others - others.max(), "C2.-", label="Stäckel route")
    mark_truth(panel, result, name)
    panel.set(xlabel=label(name, result.estimates[name].unit), ylabel=r"$\Delta \ln \mathcal{L}$")
