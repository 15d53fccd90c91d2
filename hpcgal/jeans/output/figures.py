"""Figures of the fit: counterparts of Figures 6 to 13 of Zhang et al. (2013)."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from hpcgal.io.corner import corner_plot
from hpcgal.io.figures import as_text, subplots
from hpcgal.jeans.model.force_laws import FORCE_PER_SURFACE, GEV_PER_DENSITY, ForceLaw
from hpcgal.jeans.output.data_figures import HEIGHT, data_figures, group, population_labels
from hpcgal.jeans.output.diagnostics import JeansDiagnostics
from hpcgal.jeans.settings import Settings
from hpcgal.results import Drawings, Result

SHOWN_LAWS, MAX_IN_LEGEND = 2, 10
DARK = r"$\rho_{\rm DM}$ (M$_\odot$/pc³)"
LABELS = {"surface_density_stars": r"$\Sigma_\star$ (M$_\odot$/pc²)", "z_h": "$z_h$ (kpc)", "rho_dm": DARK}


def figures(result: Result[JeansDiagnostics]) -> Drawings:
    laws = result.settings["model"]["laws"]
    of_the_fit = {
        "profiles": partial(_profiles, result, laws[:SHOWN_LAWS]),
        "force": partial(_force, result, laws[:SHOWN_LAWS]),
        **{f"posterior_{law}": partial(_posterior, result, law) for law in laws[:SHOWN_LAWS]},
        "surface_density": partial(_surface_density, result, laws),
        "dark_matter": partial(_dark_matter, result),
    }
    if result.diagnostics.get("poor_fit"):
        of_the_fit = {name: partial(_marked_as_poor, draw) for name, draw in of_the_fit.items()}
    return {**of_the_fit, **data_figures(result)}


def _marked_as_poor(draw: Callable[[], Figure]) -> Figure:
    figure = draw()
    figure.supxlabel("Poor fit: the widths shown here are not valid errors", color="C3", fontsize="medium")
    return figure


def _profiles(result: Result[JeansDiagnostics], laws: list[str]) -> Figure:
    measured = {
        "density": np.array(group(result, "profiles/both", "height", "density", "density_error")),
        "dispersion": np.array(group(result, "profiles/both", "star_height", "dispersion", "dispersion_error")),
    }
    (_, density, _), (_, dispersion, _), z = *measured.values(), result.arrays["model/z"]
    density[density <= 0] = np.nan
    size = 2 + 4 * len(laws), 6.5
    figure, axes = subplots(2, len(laws), size, sharex=True, sharey="row")
    for column, law in zip(axes.T, laws, strict=True):
        goodness = result.diagnostics["laws"][law]
        chi2 = {"density": goodness["chi2_density"], "dispersion": goodness["chi2_dispersion"]}
        for panel, (name, points) in zip(column, measured.items(), strict=True):
            bands = result.arrays[f"model/{law}/{name}"]
            for number, label in enumerate(population_labels(result)):
                colour, (low, middle, high) = f"C{number}", bands[:, number]
                panel.errorbar(*points[:, number], fmt=".", color=colour, lw=0.8, label=label)
                panel.plot(z, middle, color=colour, ls="--", lw=1)
                panel.fill_between(z, low, high, color=colour, alpha=0.25, lw=0)
            panel.set_title(f"Force law {law}: χ² = {chi2[name]:.1f}")
        column[1].set(xlabel=HEIGHT)
    per = "kpc³" if "maps/R" in result.arrays else "kpc"
    limits = np.nanmin(density) / 3, 2 * np.nanmax(density)
    axes[0, 0].set(ylabel=f"Stars per {per}", yscale="log", ylim=limits)
    axes[1, 0].set(ylabel=r"$\sigma_z$ (km/s)")
    if np.isfinite(dispersion).any():
        axes[1, 0].set_ylim(0.6 * np.nanmin(dispersion), 1.25 * np.nanmax(dispersion))
    if len(density) <= MAX_IN_LEGEND:
        figure.legend(*panel.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def _force(result: Result[JeansDiagnostics], laws: list[str]) -> Figure:
    z, truth = result.arrays["force/z"], result.diagnostics["truth"]
    figure, axes = subplots(1, len(laws), (2 + 4 * len(laws), 3.8), sharey=True)
    for panel, law in zip(axes[0], laws, strict=True):
        (low, _, high), best = group(result, f"force/{law}", "force", "best_force")
        panel.fill_between(z, low, high, color="0.75", lw=0, label="68% interval")
        panel.plot(z, best, "k--", label="Best fit")
        if truth:
            mock = Settings.of({key: result.settings[key] for key in ("model", "rotation", "sun")})
            panel.plot(z, ForceLaw("kg89", mock).force(z, truth), "C3", lw=1, label="Mock's truth")
        panel.set(xlabel=HEIGHT, title=law, xlim=(0, z[-1]), ylim=(0, None))
    axes[0, 0].set(ylabel="$|K_z|$ (km² s⁻² kpc⁻¹)")
    axes[0, 0].legend()
    return figure


def _posterior(result: Result[JeansDiagnostics], law: str) -> Figure:
    labels, truth = dict(LABELS), result.diagnostics["truth"]
    for name in [name for name in result.estimates if name.startswith("h_")][:1]:
        labels[name] = f"$h$ of {as_text(name[2:])} (kpc)"
    # Release 0.1 stored a slash in a population's name as an underscore.
    names = (name if f"samples/{law}/{name}" in result.arrays else name.replace("/", "_") for name in labels)
    samples = np.column_stack(group(result, f"samples/{law}", *names))
    marks = [truth.get(name) for name in labels] if truth and law == "kg89" else None
    return corner_plot(samples, list(labels.values()), truths=marks)


def _surface_density(result: Result[JeansDiagnostics], laws: list[str]) -> Figure:
    z, edges, published = result.arrays["force/z"], result.arrays["profiles/edges"], result.settings["published"]
    filled = np.flatnonzero(result.arrays["profiles/both/stars"].sum(axis=0))
    observed = (z >= edges[filled[0]]) & (z <= edges[filled[-1] + 1])
    figure, axes = subplots(1, 1, (7, 4.5))
    panel = axes[0, 0]
    for number, law in enumerate(laws):
        low, middle, high = result.arrays[f"force/{law}/surface_density"]
        marks = slice(20 + number, None, 25)
        panel.plot(z, middle, f"C{number}", lw=0.6)
        panel.plot(z[observed], middle[observed], f"C{number}", lw=2, label=law)
        panel.vlines(z[marks], low[marks], high[marks], f"C{number}")
    for name in list(published["rho_dm"])[:1]:
        label = rf"{laws[0]}, with $\rho_{{\rm DM}}$ of {as_text(name)}"
        panel.plot(z, result.arrays["force/held_surface_density"], "k--", lw=1, label=label)
    for number, (name, point) in enumerate(published["surface_density"].items()):
        panel.errorbar(*point, fmt="osD^v"[number % 5], color="k", mfc="w", capsize=3, label=as_text(name))
    panel.set(xlabel=HEIGHT, ylabel=r"$\Sigma(<|z|)$ (M$_\odot$/pc²)", xlim=(0, z[-1]), ylim=(0, None))
    if not (result.settings["rotation"]["slope"] or result.settings["rotation"]["slope_error"]):
        scales = (lambda mass: mass * FORCE_PER_SURFACE, lambda force: force / FORCE_PER_SURFACE)
        panel.secondary_yaxis("right", functions=scales).set_ylabel("$|K_z|$ (km² s⁻² kpc⁻¹)")
    panel.legend(loc="lower right")
    return figure


def _dark_matter(result: Result[JeansDiagnostics]) -> Figure:
    rho, ours, joint, others = group(result, "dark_matter", "rho_dm", "this_fit", "joint", "published")
    figure, axes = subplots(1, 1, (6.5, 4))
    panel = axes[0, 0]
    label = "This fit" + ", with the error of its distances" * ("distance_test" in result.diagnostics)
    panel.fill_between(rho, ours, color="C3", alpha=0.35, lw=0, label=label)
    for name, curve in zip(result.settings["published"]["rho_dm"], others, strict=True):
        panel.plot(rho, curve, "--", label=as_text(name))
    if len(others):
        panel.plot(rho, joint, "k", lw=2, label="Joint")
    if result.diagnostics["truth"]:
        panel.axvline(result.diagnostics["truth"]["rho_dm"], color="C3", lw=1, label="Mock's truth")
    panel.set(xlabel=DARK, ylabel="Probability density", xlim=rho[[0, -1]], ylim=(0, None))
    scales = (lambda mass: mass * GEV_PER_DENSITY, lambda energy: energy / GEV_PER_DENSITY)
    panel.secondary_xaxis("top", functions=scales).set_xlabel("GeV/cm³")
    panel.legend()
    return figure
