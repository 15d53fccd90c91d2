"""The figure of a few orbits."""

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from hpcgal.io.figures import STYLE, NotebookFigure

MOST_IN_LEGEND = 10


def draw(times: np.ndarray, xv: np.ndarray, numbers: np.ndarray, pattern_speed: float) -> Figure:
    """A dot marks each start."""
    with matplotlib.rc_context(STYLE):
        figure = NotebookFigure(figsize=(12, 4), layout="constrained")
        above, meridional, history = figure.subplots(1, 3)
        for number, (x, y, z) in zip(numbers, xv[..., :3].transpose(0, 2, 1), strict=True):
            R = np.hypot(x, y)
            for axes, curve in ((above, (x, y)), (meridional, (R, z)), (history, (times, np.hypot(R, z)))):
                axes.plot(*curve, linewidth=0.6, marker="o", markersize=4, markevery=[0], label=f"star {number}")
        title = f"Axes that turn at {pattern_speed:g} km/s/kpc" if pattern_speed else "Fixed axes"
        above.set(xlabel="x (kpc)", ylabel="y (kpc)", title=title)
        above.set_aspect("equal", adjustable="datalim")
        meridional.set(xlabel="R (kpc)", ylabel="z (kpc)", title="Meridional plane")
        history.set(xlabel="time (Gyr)", ylabel="r (kpc)", title="Distance from the centre")
        if 1 < len(numbers) <= MOST_IN_LEGEND:
            figure.legend(handles=history.lines, loc="outside right upper")
    return figure
