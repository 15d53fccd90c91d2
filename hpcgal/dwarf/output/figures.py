"""Counterparts of Figures 1 to 10 of Martinez et al. (2011), and a corner plot."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hpcgal.dwarf.model.binary_orbits import FIELD_PERIOD_MEAN, FIELD_PERIOD_WIDTH
from hpcgal.dwarf.model.gaussian_mixtures import normal
from hpcgal.dwarf.output.diagnostics import DwarfDiagnostics
from hpcgal.dwarf.settings import MAIN
from hpcgal.inference.posterior import density, quantiles
from hpcgal.io.corner import contours, corner_plot
from hpcgal.io.figures import as_text, subplots
from hpcgal.results import Drawings, Result

LABELS = {
    "sigma": r"$\sigma$ (km/s)",
    "v_sys": r"$v_\mathrm{sys}$ (km/s)",
    "r_half": "$R_{1/2}$ (pc)",
    "binary_fraction": "Binary fraction",
    "period_mean": r"Mean $\log_{10}(P$/yr)",
    "period_width": r"Width in $\log_{10} P$",
    "metallicity": "Members' mean metallicity",
}
POPULATIONS = {"galaxy": "C2", "foreground": "C0", "third": "C1"}
STYLES = "--", "-.", ":"
DENSITY = "Probability density"


def figures(result: Result[DwarfDiagnostics]) -> Drawings:
    """Those that the result has the arrays for."""
    drawings: dict[str, Callable[[], Figure]] = {}
    if names := _sampled(result, "sigma", "r_half", "period_mean"):
        drawings["posterior"] = partial(_posteriors, result, names, [])
        groups: dict[str, list[str]] = {}
        for name, changes in result.settings["variants"].items():
            groups.setdefault(changes.get("figure", "variants"), []).append(name)
        drawings |= {f"compare_{group}": partial(_posteriors, result, names, fits) for group, fits in groups.items()}
    drawings["data"] = partial(_data, result)
    if "changes/data" in result.arrays:
        drawings["changes"] = partial(_changes, result)
    if "prior/period_mean" in result.arrays:
        drawings["period_prior"] = partial(_period_prior, result)
    names = _sampled(result, "sigma", "period_width", "metallicity", "binary_fraction")
    if names and "posterior/period_mean" in result.arrays:
        drawings["binaries"] = partial(_joint, result, names)
    if names := _sampled(result, "sigma", "v_sys", "r_half", "binary_fraction", "period_mean"):
        drawings["corner"] = partial(_corner, result, names)
    return drawings


def _corner(result: Result[DwarfDiagnostics], names: list[str]) -> Figure:
    samples = np.transpose([result.arrays[f"posterior/{name}"] for name in names])
    truths = [result.diagnostics.get("truth", {}).get(name) for name in names]
    return corner_plot(samples, [LABELS[name] for name in names], result.arrays["posterior/weight"], truths)


def _sampled(result: Result[DwarfDiagnostics], *names: str) -> list[str]:
    return [name for name in names if np.ptp(result.arrays.get(f"posterior/{name}", 0)) > 0]


def _data(result: Result[DwarfDiagnostics]) -> Figure:
    """Figure 1, and where the members lie."""
    arrays = result.arrays
    names = [name for name in ("v", "metallicity") if f"histograms/{name}/data" in arrays]
    count = len(names) + ("stars/radius" in arrays)
    figure, axes = subplots(1, count, (4.2 * count, 3.5))
    for panel, name in zip(axes[0], names, strict=False):
        edges, total = arrays[f"histograms/{name}/edges"], 0
        panel.stairs(arrays[f"histograms/{name}/data"], edges, fill=True, color="0.85", label="Stars")
        middles = (edges[1:] + edges[:-1]) / 2
        for population, colour in POPULATIONS.items():
            if (counts := arrays.get(f"histograms/{name}/{population}")) is not None:
                panel.plot(middles, counts, colour, label=population.capitalize())
                total = total + counts
        panel.plot(middles, total, "k:", label="Sum")
        quantity = "Mean velocity" if name == "v" else "Metallicity"
        panel.set(xlabel=f"{quantity} ({result.units[f'histograms/{name}/edges']})", ylabel="Stars")
        panel.locator_params(axis="x", nbins=6)
    axes[0, 0].legend()
    if "stars/radius" in arrays:
        radius, v, p_member = (arrays[f"stars/{name}"] for name in ("radius", "v", "p_member"))
        dots = axes[0, -1].scatter(radius, v, c=p_member, s=10 if len(v) < 500 else 3, vmin=0, vmax=1, cmap="copper")
        axes[0, -1].set(xlabel="Radius (pc)", ylabel="Mean velocity (km/s)")
        figure.colorbar(dots, label="Probability of membership")
    return figure


def _posteriors(result: Result[DwarfDiagnostics], names: list[str], variants: list[str]) -> Figure:
    """Figures 3 and 7 without variants; with them, 5, 6, 9 and 10."""
    fits = {MAIN: ("", result.diagnostics)}
    fits |= {name: (f"variants/{name}/", each) for name, each in result.diagnostics["variants"].items()}
    figure, axes = subplots(1, len(names), (4.2 * len(names), 3.5))
    for panel, name in zip(axes[0], names, strict=True):
        ends = []
        quoted = result.settings["report"]["size_from"] if name == "r_half" and not variants else MAIN
        for number, fit in enumerate([quoted, *variants]):
            prefix, diagnostics = fits[fit]
            if np.ptp(samples := result.arrays.get(f"{prefix}posterior/{name}", 0)) > 0:
                weights = result.arrays[f"{prefix}posterior/weight"]
                look = {"color": f"C{number - 1}", "ls": STYLES[(number - 1) % 3]} if number else {"color": "k"}
                panel.plot(*density(samples, weights), label=as_text(fit) if variants else "Posterior", **look)
                ends += quantiles(samples, [0.001, 0.995], weights).tolist()
                if (truth := diagnostics.get("truth", {}).get(name)) is not None:
                    panel.axvline(truth, color="C3", lw=0.8, label=None if number else "Mock's truth")
                    ends.append(truth)
        if not variants:
            ends += _comparisons(panel, result, name)
        margin = 0.05 * np.ptp(ends)
        left = min(ends) - margin if name == "period_mean" or min(ends) > max(ends) / 2 else 0
        top = panel.get_ylim()[1] * (1.05 if variants and name != names[0] else 1.25)
        panel.set(xlabel=LABELS[name], ylabel=DENSITY, xlim=(left, max(ends) + margin), ylim=(0, top))
        if not variants or name == names[0]:
            panel.legend(fontsize=8, loc="upper right")
    return figure


def _comparisons(panel: Axes, result: Result[DwarfDiagnostics], name: str) -> list[float]:
    """Draw the clipped σ, or the period's prior and conditional posteriors. Returns values to keep in view."""
    arrays = result.arrays
    if name == "sigma" and (clipped := result.estimates["sigma_clipped"]).high is not None:
        panel.plot(arrays["clipped/sigma"], arrays["clipped/density"], "C0--", label=r"3$\sigma$ clipping")
        return [clipped.low or 0, 1.2 * clipped.high]
    if name == "period_mean":
        panel.plot(*density(arrays["prior/period_mean"]), color="0.5", ls=":", label="Prior")
        if "posterior/sigma" in arrays:
            limit, weights = result.diagnostics["sigma_limit"], arrays["posterior/weight"]
            cold = arrays["posterior/sigma"] < limit
            for chosen, sign, style in ((cold, "<", "C0--"), (~cold, ">", "C1-.")):
                if weights[chosen].sum() > 0.005 and chosen.sum() > 30:
                    curve = density(arrays["posterior/period_mean"][chosen], weights[chosen])
                    panel.plot(*curve, style, lw=1, label=rf"If $\sigma$ {sign} {limit:g} km/s")
    return []


def _changes(result: Result[DwarfDiagnostics]) -> Figure:
    """Figure 4, with any variants that are mocks."""
    mocks = [name for name, diagnostics in result.diagnostics["variants"].items() if diagnostics.get("truth")]
    threshold = result.arrays["changes/threshold"]
    figure, axes = subplots(1, 1, (5, 3.5))
    panel = axes[0, 0]
    panel.semilogy(threshold, result.arrays["changes/errors_alone"], "C6", label="Errors alone")
    panel.plot(threshold, result.arrays["changes/data"], "k--", label="Members")
    for name in mocks:
        if (shares := result.arrays.get(f"variants/{name}/changes/data")) is not None:
            panel.plot(threshold, shares, ":", label=as_text(name))
    panel.set(xlabel="Change in velocity, over its error", ylabel="Share that changes more", ylim=(2e-3, 1.1))
    panel.legend()
    return figure


def _period_prior(result: Result[DwarfDiagnostics]) -> Figure:
    """Figure 2."""
    grid = np.linspace(-5, 9, 281)
    means, widths = (result.arrays[f"prior/{name}"][:, None] for name in ("period_mean", "period_width"))
    populations = normal(grid - means, widths**2)
    figure, axes = subplots(1, 1, (5, 3.5))
    panel = axes[0, 0]
    panel.plot(grid, populations[:6].T, color="0.7", lw=1)[0].set_label("Drawn from the prior")
    panel.plot(grid, populations.mean(axis=0), "C0--", label="Mean of many")
    panel.plot(grid, normal(grid - FIELD_PERIOD_MEAN, FIELD_PERIOD_WIDTH**2), "k", label="Solar neighbourhood")
    panel.set(xlabel=r"$\log_{10}(P$/yr)", ylabel=DENSITY, ylim=(0, None))
    panel.legend(fontsize=8)
    return figure


def _joint(result: Result[DwarfDiagnostics], names: list[str]) -> Figure:
    """Figure 8."""
    period, weights = result.arrays["posterior/period_mean"], result.arrays["posterior/weight"]
    figure, axes = subplots(1, len(names), (3.2 * len(names), 3.2))
    for panel, name in zip(axes[0], names, strict=True):
        contours(panel, period, result.arrays[f"posterior/{name}"], weights)
        panel.set(xlabel=LABELS["period_mean"], ylabel=LABELS[name])
    return figure
