"""Mock tables, and their truth."""

from pathlib import Path

import numpy as np
from astropy.table import Table

from hpcgal.io.storage import writing
from hpcgal.io.tables import TableSource
from hpcgal.jeans.equilibrium import SUN_HEIGHT, SUN_VELOCITY, Equilibrium, counts_of, draw_from, true_values
from hpcgal.jeans.mock_survey import BOXES, draw_survey
from hpcgal.jeans.models.laws import GEV_PER_DENSITY, ForceLaw
from hpcgal.jeans.settings import Settings

STARS_FILE, PLATES_FILE = "mock.fits", "mock_plates.fits"
ERROR_SPREAD = 0.4  # in the logarithm


def truth(settings: Settings, names: list[str]) -> dict[str, float]:
    """Of the mock, as fitted with the populations `names`."""
    values, mock = true_values(settings), settings.mock
    total = float(ForceLaw("kg89", settings).surface_density(np.ones(1), values)[0])
    values |= {"surface_density_1kpc": total, "rho_dm_gev": GEV_PER_DENSITY * mock.rho_dm}
    if mock.tracers == "exponential":
        boxes = {name: BOXES.index(box) for name, box in settings.populations.items() if box in BOXES}
        own = boxes if mock.survey else {str(number + 1): number for number in range(len(mock.heights))}
        values |= {f"h_{name}": mock.heights[own[name]] for name in names if name in own}
    return values | {"sun_height": SUN_HEIGHT, "sun_vertical_velocity": SUN_VELOCITY}


def draw_plain(settings: Settings) -> Table:
    """Complete within `mock.z_max` of the Sun, and as seen from it."""
    mock, random, parts = settings.mock, np.random.default_rng([settings.seed, 1]), []
    grid = np.linspace(-mock.z_max, mock.z_max, 40_001)
    for number, (scale, count) in enumerate(zip(mock.scales, counts_of(settings), strict=True), start=1):
        population = Equilibrium(settings, scale)
        z = draw_from(grid, population.density(grid + SUN_HEIGHT), count, random)
        error = mock.vz_error * random.lognormal(0, ERROR_SPREAD, count)
        vz = population.velocities(z + SUN_HEIGHT, random) - SUN_VELOCITY + error * random.standard_normal(count)
        parts.append([z, vz, error, np.full(count, number)])
    z, vz, error, numbers = np.concatenate(parts, axis=1)
    columns = {"z": z, "vz": vz, "vz_error": error, "population": numbers.astype(np.int16)}
    return Table(columns, units={"z": "kpc", "vz": "km/s", "vz_error": "km/s"})


def write_mock(settings: Settings, folder: Path) -> tuple[TableSource, TableSource | None]:
    """The stars and any plates. They go in the run's folder, as a pattern for the user's own tables."""
    tables = draw_survey(settings) if settings.mock.survey else (draw_plain(settings),)
    for table, name in zip(tables, (STARS_FILE, PLATES_FILE), strict=False):
        with writing(folder / name):
            table.write(folder / name, overwrite=True)
    plates = TableSource(folder / PLATES_FILE, where=settings.plates.where, section="plates")
    return TableSource(folder / STARS_FILE, where=settings.data.where), plates if settings.mock.survey else None
