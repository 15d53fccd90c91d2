"""Figures of the stars alone: Figures 1, 3, 4 and 5 of Zhang et al. (2013), and north against south."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from hpcgal.io.figures import as_text, subplots
from hpcgal.jeans.output.diagnostics import JeansDiagnostics
from hpcgal.results import Drawings, Result

MAX_PANELS = 6  # populations that get panels of their own
HEIGHT = "$|z|$ (kpc)"


def data_figures(result: Result[JeansDiagnostics]) -> Drawings:
    """Those for which the table had the columns."""
    possible = {
        "abundances": ("abundances/stars", _abundances),
        "velocity_errors": ("errors/stars", _errors),
        "density_maps": ("maps/stars", _maps),
        "velocities": ("example/vz", _velocities),
        "north_south": ("profiles/north/stars", _sides),
    }
    return {name: partial(draw, result) for name, (array, draw) in possible.items() if array in result.arrays}


def group(result: Result[JeansDiagnostics], name: str, *parts: str) -> list[np.ndarray]:
    return [result.arrays[f"{name}/{part}"] for part in parts]


def population_labels(result: Result[JeansDiagnostics]) -> list[str]:
    return [f"Population {as_text(name)}" for name in result.diagnostics["populations"]]


def _shade(
    panels: list[Axes], x: np.ndarray, y: np.ndarray, maps: np.ndarray, label: str, scale: str = "linear"
) -> None:
    """A map in each panel, with one scale of colours for all."""
    limits = {"vmin": maps[maps > 0].min(initial=maps.max()), "vmax": maps.max()}
    for panel, values in zip(panels, np.where(maps > 0, maps, np.nan), strict=True):
        mesh = panel.pcolormesh(x, y, values.T, cmap="viridis", norm=scale, **limits)
    panel.figure.colorbar(mesh, ax=panels, label=label, aspect=20 * len(maps))


def _abundances(result: Result[JeansDiagnostics]) -> Figure:
    stars, feh, alpha = group(result, "abundances", "stars", "feh", "alpha")
    figure, axes = subplots(1, 1, (6, 4))
    panel = axes[0, 0]
    _shade([panel], feh, alpha, stars[None], "Stars")
    for name, box in result.settings["populations"].items():
        (left, right), (bottom, top) = np.clip(box["feh"], *feh[[0, -1]]), np.clip(box["alpha"], *alpha[[0, -1]])
        panel.add_patch(Rectangle((left, bottom), right - left, top - bottom, fill=False, color="C3", lw=1.5))
        label = {"bbox": {"color": "w", "pad": 1}, "textcoords": "offset points", "va": "top", "color": "C3"}
        panel.annotate(as_text(name), (left, top), (4, -4), **label)
    panel.set(xlabel="[Fe/H]", ylabel="[α/Fe]")
    return figure


def _errors(result: Result[JeansDiagnostics]) -> Figure:
    stars, z, error = group(result, "errors", "stars", "z", "vz_error")
    limits, centres = result.arrays["profiles/edges"][[0, -1]], (z[1:] + z[:-1]) / 2
    figure, axes = subplots(1, 2, (7.5, 3.8), sharey=True, width_ratios=[3, 1])
    spread, side = axes[0]
    _shade([spread], z, error, stars[None], "Stars; contours hold 68% and 95%")
    ranked = np.sort(stars.ravel())[::-1]
    levels = np.unique(ranked[np.searchsorted(np.cumsum(ranked), np.array([0.68, 0.95]) * ranked.sum())])
    spread.contour(centres, (error[1:] + error[:-1]) / 2, stars.T, levels, colors="w", linewidths=0.7)
    for limit in limits:
        spread.axvline(limit, color="C3", ls="--")
    spread.set(xlabel=HEIGHT, ylabel="Error of $v_z$ (km/s)")
    fitted = stars[(centres > limits[0]) & (centres < limits[1])].sum(axis=0)
    side.stairs(fitted, error, orientation="horizontal", fill=True, color="0.6")
    side.set(xlabel="Stars in the fit")
    return figure


def _maps(result: Result[JeansDiagnostics]) -> Figure:
    stars, volume, radii = group(result, "maps", "stars", "volume", "R")
    labels, edges = population_labels(result)[:MAX_PANELS], result.arrays["profiles/edges"]
    density = stars / np.where(volume > 0, volume, np.inf)
    titles = "Stars", "Effective volume (kpc³)", "Stars per kpc³"
    size = 10.5, 0.6 + 2.2 * len(labels)
    figure, axes = subplots(len(labels), 3, size, sharex=True, sharey=True)
    for column, values, title in zip(axes.T, (stars, volume, density), titles, strict=True):
        _shade(list(column), radii, edges, values[: len(labels)], title, "log" if values is density else "linear")
        column[-1].set(xlabel="$R$ (kpc)")
    for panel, label in zip(axes[:, 0], labels, strict=True):
        panel.set(ylabel=f"{label}\n{HEIGHT}")
    return figure


def _velocities(result: Result[JeansDiagnostics]) -> Figure:
    rows = list(zip(*group(result, "example", "population", "z", "vz", "histogram", "fits"), strict=True))[:MAX_PANELS]
    names = "Gaussian, errors ignored", "Gauss-Hermite to $h_3$, deconvolved", "To $h_4$, deconvolved"
    figure, axes = subplots(1, len(rows), (max(3.5 * len(rows), 7.5), 3.4))
    for panel, (number, (low, high), vz, histogram, fits) in zip(axes[0], rows, strict=True):
        panel.stairs(histogram, np.linspace(vz[0], vz[-1], len(histogram) + 1), fill=True, color="0.8")
        for curve, name, colour in zip(fits, names, ("C3", "C2", "C0"), strict=True):
            panel.plot(vz, curve, colour, label=name)
        panel.set(xlabel="$v_z$ (km/s)", title=f"{population_labels(result)[number]}, {low:.3g} to {high:.3g} kpc")
    axes[0, 0].set(ylabel="Share of stars per km/s")
    figure.legend(*panel.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def _sides(result: Result[JeansDiagnostics]) -> Figure:
    parts = "star_height", "stars", "density", "dispersion", "dispersion_error", "mean_vz"
    south, north = (
        dict(zip(parts, group(result, f"profiles/{side}", *parts), strict=True)) for side in ("south", "north")
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        z, both = (
            (south["star_height"] + north["star_height"]) / 2,
            np.hypot(*(s["dispersion_error"] for s in (south, north))),
        )
        rows = {
            "ln(north / south) in density": (
                np.where(np.isfinite(both), np.log(north["density"] / south["density"]), np.nan),
                np.sqrt(1 / north["stars"] + 1 / south["stars"]),
            ),
            r"North − south in $\sigma_z$ (km/s)": (north["dispersion"] - south["dispersion"], both),
            "North − south in mean $v_z$ (km/s)": (north["mean_vz"] - south["mean_vz"], np.sqrt(2) * both),
        }
    figure, axes = subplots(1, 3, (11, 3.5))
    for panel, (title, (values, errors)) in zip(axes[0], rows.items(), strict=True):
        panel.axhline(0, color="k", lw=0.7)
        for number, label in enumerate(population_labels(result)[:MAX_PANELS]):
            panel.errorbar(z[number], values[number], errors[number], fmt=".", lw=0.8, label=label)
        panel.set(xlabel=HEIGHT, ylabel=title)
    figure.legend(*panel.get_legend_handles_labels(), loc="outside upper center", ncols=MAX_PANELS)
    return figure
