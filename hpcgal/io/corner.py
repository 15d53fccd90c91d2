"""Corner plots of posterior samples."""

from collections.abc import Sequence
from typing import Any

import corner
import numpy as np
from matplotlib.figure import Figure

from hpcgal.io.figures import NotebookFigure

LEVELS = 0.68, 0.95
LEFT_OUT = 1e-3  # of the weight, at each end of an axis
BINS, INCHES_A_PANEL = 30, 1.5
LOOK: Any = {"levels": LEVELS, "smooth": 1.0, "color": "C0", "plot_datapoints": False, "fill_contours": True}


def corner_plot(
    samples: np.ndarray,
    labels: Sequence[str],
    weights: np.ndarray | None = None,
    truths: Sequence[float | None] | None = None,
) -> Figure:
    """Histograms and 68% and 95% contours of `samples`, shape (n, parameters).

    Labels may hold mathematics, so pass a user's words through `as_text`.
    """
    marks = truths or [None] * len(labels)
    ranges = [_span(values, weights, truth) for values, truth in zip(samples.T, marks, strict=True)]
    side = 1.6 + INCHES_A_PANEL * len(labels)
    canvas = NotebookFigure(figsize=(side, side))
    corner.corner(
        samples,
        bins=BINS,
        range=ranges,
        weights=weights,
        labels=list(labels),
        truths=truths,
        truth_color="C3",
        max_n_ticks=4,
        labelpad=0.12,
        quiet=True,
        fig=canvas,
        **LOOK,
    )
    canvas.subplots_adjust(left=1.05 / side, bottom=1.05 / side, right=1 - 0.2 / side, top=1 - 0.2 / side)
    return canvas


def contours(panel: Any, x: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> None:
    """One panel of such a plot, on axes of the caller's."""
    ranges = [_span(values, weights) for values in (x, y)]
    corner.hist2d(x, y, bins=BINS, range=ranges, weights=weights, ax=panel, quiet=True, **LOOK)


def _span(values: np.ndarray, weights: np.ndarray | None, truth: float | None = None) -> tuple[float, float]:
    low, high = np.quantile(values, [LEFT_OUT, 1 - LEFT_OUT], weights=weights, method="inverted_cdf")
    margin = 0.05 * (high - low or abs(high) or 1)
    if truth is not None:
        low, high = min(low, truth - margin), max(high, truth + margin)
    return (low, high) if low < high else (low - margin, high + margin)
