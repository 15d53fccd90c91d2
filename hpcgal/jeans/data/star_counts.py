"""From a catalogue to the cells that the models fit, with heights measured from the fitted mid-plane."""

from dataclasses import dataclass

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.jeans.data import sun
from hpcgal.jeans.data.cells import HeightCells, count_cells
from hpcgal.jeans.data.histograms import error_map, example_bins
from hpcgal.jeans.data.populations import large_enough
from hpcgal.jeans.data.stars import TracerCatalogue
from hpcgal.jeans.settings import Settings
from hpcgal.results import Estimate


@dataclass(frozen=True)
class StarCounts:
    """What every rank knows of the stars."""

    names: list[str]
    cells: HeightCells
    sun: dict[str, Estimate]  # those of its height and velocity that were fitted
    sun_height: float
    volume_unit: str
    arrays: dict[str, np.ndarray]


def count_stars(
    catalogue: TracerCatalogue, settings: Settings, reporter: Reporter, scale: float
) -> tuple[StarCounts, np.ndarray]:
    """With all distances multiplied by `scale`. Also returns the rows of single stars that `count_cells` gives."""
    tracers, names, volume = catalogue.tracers(scale, settings, reporter), catalogue.names, settings.volume
    fitted, velocity = {}, settings.sun.velocity[2]
    if "vertical_velocity" in settings.sun.fit:
        fitted["sun_vertical_velocity"] = sun.fit_velocity(tracers.stars)
        velocity = fitted["sun_vertical_velocity"].value or 0.0
    height_is_free = "height" in settings.sun.fit
    height = catalogue.sun_height if height_is_free else settings.sun.height
    cells, stars = count_cells(tracers, len(names), volume, height, velocity)
    if height_is_free and cells.two_sided:
        if found := sun.fit_height(cells, height):
            fitted["sun_height"], height = found, found.value or 0.0
            cells, stars = count_cells(tracers, len(names), volume, height, velocity)
        else:
            reporter.warn(f"the stars do not show where the plane lies, so sun.height is taken as {height:g} kpc")
    elif height_is_free:
        reporter.say(f"The stars lie mostly on one side of the plane, so sun.height is taken as {height:g} kpc.")
    where = "between {:g} and {:g} kpc from the plane".format(*volume.heights)
    large_enough(cells.side("both")["measured"].sum(axis=1), names, where, reporter)
    counts = cells.side("both")["stars"].sum(axis=1)
    listed = ", ".join(f"{count:,.0f} in population {name}" for name, count in zip(names, counts, strict=True))
    reporter.say(f"{counts.sum():,.0f} stars lie {where}: {listed}.")
    if above := np.sum(np.abs(tracers.stars.z + height) > volume.heights[1]):
        reporter.say(f"{above:,} higher stars are left out by volume.heights.")
    arrays = catalogue.arrays | error_map(tracers.stars, height) | example_bins(stars, cells, settings)
    return StarCounts(names, cells, fitted, height, tracers.volume_unit, arrays), stars
