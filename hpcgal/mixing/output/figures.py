"""The counterparts of Figures 1 to 3 of Chu (2015), and the test of mixing, from a result alone."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.interpolate import RectBivariateSpline

from hpcgal.io.figures import as_text, subplots
from hpcgal.mixing.output.diagnostics import MixingDiagnostics
from hpcgal.results import Drawings, Result


def figures(result: Result[MixingDiagnostics]) -> Drawings:
    drawings = {"likelihood": _likelihood, "trials": _trials, "mixing": _mixing}
    return {name: partial(draw, result) for name, draw in drawings.items()}


def _label(result: Result[MixingDiagnostics], name: str) -> str:
    unit = result.estimates[name].unit
    return as_text(f"{name} ({unit})" if unit else name)


def _plane(result: Result[MixingDiagnostics], name: str, radial: bool) -> np.ndarray:
    """x and v_x, or r and v_r, along the first axis."""
    x, v = (result.arrays[f"{name}/{part}"].astype(float) for part in ("position", "velocity"))
    if not radial:
        return np.array([x[..., 0], v[..., 0]])
    r = np.maximum(np.linalg.norm(x, axis=-1), 1e-30)
    return np.array([r, (x * v).sum(axis=-1) / r])


def _panels(titles: list[str], clouds: list[np.ndarray], radial: bool) -> Figure:
    canvas, (panels,) = subplots(1, len(clouds), (11, 3), sharex=True, sharey=True)
    for panel, title, (x, v) in zip(panels, titles, clouds, strict=True):
        panel.scatter(x, v, s=np.clip(1500 / len(x), 1.5, 20), linewidths=0)
        panel.set(title=title, xlabel="r (kpc)" if radial else "x (kpc)", xscale="log" if radial else "linear")
    panels[0].set_ylabel(f"$v_{'r' if radial else 'x'}$ (km/s)")
    # Stars that a wrong potential does not hold would otherwise set the scale.
    ends = np.array([np.nanquantile(cloud, [0.002, 0.998], axis=1) for cloud in clouds])
    low, high = ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
    if (low < high).all():
        x, v = np.transpose([low - (high - low) / 8, high + (high - low) / 8])
        panels[0].set(xlim=(low[0] / 1.5, 3 * np.median(ends[:, 1, 0])) if radial else x, ylim=v)
    return canvas


def _mixing(result: Result[MixingDiagnostics]) -> Figure:
    """Figure 1: a clump that mixes."""
    titles = [
        f"after {turns:g} periods" if turns else "a clump in the best potential"
        for turns in result.arrays["clump/periods"]
    ]
    return _panels(titles, list(_plane(result, "clump", False).swapaxes(0, 1)), radial=False)


def _trials(result: Result[MixingDiagnostics]) -> Figure:
    """Figure 2: the stars, evolved in three potentials."""
    radial, (name, estimate) = result.settings["dimensions"] > 1, next(iter(result.estimates.items()))
    titles = [
        as_text(f"evolved: {name} = {value:.3g} {estimate.unit}".strip() + " (best)" * (number == 1))
        for number, value in enumerate(result.arrays["trials/value"])
    ]
    clouds = [_plane(result, "stars", radial), *_plane(result, "trials", radial).swapaxes(0, 1)]
    return _panels(["observed", *titles], clouds, radial)


def _likelihood(result: Result[MixingDiagnostics]) -> Figure:
    """Figure 3, and the test of mixing."""
    tested = "bootstrap/misfits" in result.arrays
    names, ln_likelihood = list(result.arrays["scan/parameters"]), result.arrays["scan/ln_likelihood"]
    # The two longest axes are shown, with the highest value over the others.
    shown = sorted(
        sorted(range(len(names)), key=lambda axis: -ln_likelihood.shape[axis])[
            : 1 + (sum(np.array(ln_likelihood.shape) > 1) > 1)
        ]
    )
    ln_likelihood = ln_likelihood.max(axis=tuple(set(range(len(names))) - set(shown)))
    canvas, (panels,) = subplots(1, 1 + tested, (5 + 4.5 * tested, 3.8))
    (_curve if len(shown) == 1 else _surface)(panels[0], result, [names[axis] for axis in shown], ln_likelihood)
    panels[0].legend(fontsize=8, frameon=True)
    if tested:
        _test(panels[1], result)
    return canvas


def _curve(panel: Axes, result: Result[MixingDiagnostics], names: list[str], ln_likelihood: np.ndarray) -> None:
    (name,) = names
    estimate, truth = result.estimates[name], result.diagnostics.get("truth", {})
    panel.plot(result.arrays[f"scan/values/{name}"], ln_likelihood, "k.-")
    if estimate.value is not None:
        panel.axvline(estimate.value, label="estimate")
    if estimate.low is not None and estimate.high is not None:
        panel.axvspan(estimate.low, estimate.high, alpha=0.2, label="68% interval")
    if name in truth:
        panel.axvline(truth[name], color="r", linestyle=":", label="truth")
    panel.set(xlabel=_label(result, name), ylabel="ln L")


def _surface(panel: Axes, result: Result[MixingDiagnostics], names: list[str], ln_likelihood: np.ndarray) -> None:
    across, up = (result.arrays[f"scan/values/{name}"] for name in names)
    if 3 < min(ln_likelihood.shape) < 10:  # contours of a coarse grid would be polygons
        spline = RectBivariateSpline(across, up, ln_likelihood)
        across, up = (np.unique(np.linspace(values[:-1], values[1:], 9)) for values in (across, up))
        ln_likelihood = spline(across, up)
    # Levels that are even in the square root are as close near the peak as far from it.
    levels = ln_likelihood.max() - (np.ptp(ln_likelihood) + 1e-9) * np.linspace(1, 0, 13) ** 2
    image = panel.contourf(across, up, ln_likelihood.T, levels, cmap="Blues")
    panel.figure.colorbar(image, ax=panel, label="ln L", format="%.3g")
    if "bootstrap/misfits" in result.arrays:
        panel.plot(
            *(result.arrays[f"bootstrap/values/{name}"] for name in names),
            "w.",
            markersize=3,
            markeredgecolor="0.6",
            markeredgewidth=0.3,
            label="bootstrap",
        )
    panel.plot(*np.array([result.estimates[name].value for name in names]), "o", color="orange", label="estimate")
    if truth := result.diagnostics.get("truth"):
        panel.plot(*(truth[name] for name in names), "r+", markersize=12, label="truth")
    scales = ["log" if 0 < 30 * values[0] < values[-1] else "linear" for values in (across, up)]
    panel.set(xlabel=_label(result, names[0]), ylabel=_label(result, names[1]), xscale=scales[0], yscale=scales[1])
    panel.set(xlim=across[[0, -1]], ylim=up[[0, -1]])


def _test(panel: Axes, result: Result[MixingDiagnostics]) -> None:
    drawn, observed = (result.arrays[f"bootstrap/{name}"] for name in ("misfits", "observed_misfits"))
    panel.plot(*drawn.T, ".", color="0.6", label="with new phases")
    panel.plot(*observed, "o", color="orange", label="observed")
    verdict = "mixed" if result.diagnostics["mixed"] else "NOT mixed"
    panel.set(xlabel="−2 ln L, as fitted", ylabel="−2 ln L, with no symmetry assumed")
    panel.set_title(f"{verdict}: p = {result.diagnostics['mixed_probability']:.2g}")
    panel.legend(fontsize=8, frameon=True)
