"""Labels, legends and marks that the figures of both routes share."""

from matplotlib.axes import Axes

from hpcgal.io.figures import as_text
from hpcgal.results import Estimate, Result

SYMBOLS = {"mag": "$m$", "z_d": "$z_d$", "R_d": "$R_d$", "v_R": "$v_R$", "v_phi": r"$v_\phi$", "v_z": "$v_z$"}


def legend_above(panel: Axes) -> None:
    panel.figure.legend(*panel.get_legend_handles_labels(), loc="outside upper center", ncols=4)


def label(name: str, unit: str | None) -> str:
    return SYMBOLS.get(name, as_text(name)) + f" ({unit})" * bool(unit)


def mark_truth(panel: Axes, result: Result, name: str) -> None:
    if name in result.diagnostics["truth"]:
        panel.axvline(result.diagnostics["truth"][name], color="C3", ls="--", lw=1, label="Mock's truth")


def mark_interval(panel: Axes, estimate: Estimate) -> None:
    """A poor fit has none."""
    if estimate.low is not None and estimate.high is not None:
        panel.axvspan(estimate.low, estimate.high, color="C0", alpha=0.15, lw=0, label="68% interval")
