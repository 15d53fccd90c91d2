"""What the figures need of single stars, which a result does not keep."""

import numpy as np

from hpcgal.jeans.data.cells import HeightCells
from hpcgal.jeans.data.dispersions import VelocityGroups, convolved, fit_gauss_hermite, fit_gaussian
from hpcgal.jeans.data.stars import TracerStars
from hpcgal.jeans.settings import Settings

EXAMPLE_HEIGHT = 0.65  # kpc, the bin of Figure 5 of Zhang et al. (2013)


def error_map(stars: TracerStars, sun_height: float) -> dict[str, np.ndarray]:
    """The histogram of heights and velocity errors: Zhang et al. (2013), Figure 3."""
    points = np.array([np.abs(stars.z + sun_height), stars.vz_error])[:, np.isfinite(stars.vz)]
    if not points[1].any():
        return {}
    limits = [(0, 1.1 * top + 0.01) for top in np.quantile(points, 0.995, axis=1)]
    counts, z, error = np.histogram2d(points[0], points[1], bins=40, range=limits)
    return {"errors/stars": counts, "errors/z": z, "errors/vz_error": error}


def example_bins(stars: np.ndarray, cells: HeightCells, settings: Settings) -> dict[str, np.ndarray]:
    """One bin of each population, as in Zhang et al. (2013), Figure 5: its histogram, and three fits."""
    edges, rows = cells.bin_edges, []
    for number, counts in enumerate(cells.binned(cells.side("both")["measured"])):
        full = np.flatnonzero(counts >= settings.volume.least_stars)
        if not len(full):
            continue
        chosen = full[np.argmin(np.abs((edges[full] + edges[full + 1]) / 2 - EXAMPLE_HEIGHT))]
        v, error = stars[(stars[:, 1] == number) & (stars[:, 2] == chosen), 3:].T
        group, grid = VelocityGroups.one(v, error), np.linspace(-4, 4, 161) * (v.std() + 1)
        start = fit_gaussian(group)
        start[1] = np.maximum(start[1], 0.1 * v.std() + 0.1)
        fits = [
            np.array([[v.mean()], [v.std() + 1e-3], [0], [0]]),
            *(fit_gauss_hermite(group, start, n) for n in (3, 4)),
        ]
        curves = [np.exp(convolved(VelocityGroups.one(grid, 0 * grid), fit)[0]) for fit in fits]
        rows.append((number, edges[chosen : chosen + 2], grid, np.histogram(v, grid[::5], density=True)[0], curves))
    names = "population", "z", "vz", "histogram", "fits"
    return {f"example/{name}": np.array(part) for name, part in zip(names, zip(*rows, strict=True), strict=False)}
