"""The look of all figures. Nothing here touches pyplot, so a notebook's own plots are left alone."""

from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from hpcgal.io.storage import writing

STYLE: Any = {
    "text.usetex": False,
    "font.size": 10,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "axes.titley": 1.0,  # or each pass measures the axes to find room for the title
    "figure.dpi": 110,
    "savefig.dpi": "figure",
}


class NotebookFigure(Figure):
    """Shows in Jupyter even if pyplot has never been imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := BytesIO(), format="png")
        return picture.getvalue()


def subplots(rows: int, columns: int, size: tuple[float, float], **grid: Any) -> tuple[Figure, np.ndarray]:
    """A new figure of `size` inches, and its (rows, columns) array of axes."""
    canvas = NotebookFigure(figsize=size, layout="constrained")
    FigureCanvasAgg(canvas)  # so that the layout and the picture share their measurements of text
    return canvas, canvas.subplots(rows, columns, squeeze=False, **grid)


def styled(draw: Callable[[], Figure]) -> Figure:
    with matplotlib.rc_context(STYLE):
        return draw()


def save_figure(draw: Callable[[], Figure], file: Path) -> None:
    with matplotlib.rc_context(STYLE):
        canvas = draw()
        if layout := canvas.get_layout_engine():
            layout.execute(canvas)
            canvas.set_layout_engine(None)  # or saving would draw the figure twice
        with writing(file):
            canvas.savefig(file)


def as_text(words: str) -> str:
    """A user's words, which matplotlib would read as mathematics between dollar signs."""
    return words.replace("$", r"\$")


def log_map(axes: Any, values: np.ndarray, extent: np.ndarray, label: str, decades: float = 3) -> None:
    """Show log₁₀ of a histogram, indexed [horizontal, vertical], with contours."""
    logs = np.log10(np.maximum(values.T, values.max() / 10**decades))
    image = axes.imshow(logs, origin="lower", extent=extent, cmap="magma")
    axes.contour(logs, logs.max() - np.arange(2, 0, -0.3), extent=extent, colors="w", linewidths=0.4, linestyles="-")
    axes.figure.colorbar(image, ax=axes, label=label, shrink=0.8)
