"""Mock tables, and their truth."""

from pathlib import Path

import numpy as np
from astropy.table import Table

from hpcgal.app.job import Job
from hpcgal.io.storage import writing
from hpcgal.jeans.data.equilibrium import (
    MOCK_SUN_HEIGHT,
    MOCK_SUN_VZ,
    EquilibriumPopulation,
    counts_of,
    draw_from,
    true_values,
)
from hpcgal.jeans.data.mock_survey import BOXES, draw_survey
from hpcgal.jeans.data.stars import BYTES_PER_STAR
from hpcgal.jeans.model.force_laws import GEV_PER_DENSITY, ForceLaw
from hpcgal.jeans.settings import Settings
from hpcgal.runtime.memory import require_memory

FILES = {"data": "mock.fits", "plates": "mock_plates.fits"}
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
    return values | {"sun_height": MOCK_SUN_HEIGHT, "sun_vertical_velocity": MOCK_SUN_VZ}


def draw_plain(settings: Settings) -> Table:
    """Complete within `mock.z_max` of the Sun, and as seen from it."""
    mock, random, parts = settings.mock, np.random.default_rng([settings.seed, 1]), []
    grid = np.linspace(-mock.z_max, mock.z_max, 40_001)
    for number, (scale, count) in enumerate(zip(mock.scales, counts_of(settings), strict=True), start=1):
        population = EquilibriumPopulation(settings, scale)
        z = draw_from(grid, population.density(grid + MOCK_SUN_HEIGHT), count, random)
        error = mock.vz_error * random.lognormal(0, ERROR_SPREAD, count)
        vz = population.velocities(z + MOCK_SUN_HEIGHT, random) - MOCK_SUN_VZ + error * random.standard_normal(count)
        parts.append([z, vz, error, np.full(count, number)])
    z, vz, error, numbers = np.concatenate(parts, axis=1)
    columns = {"z": z, "vz": vz, "vz_error": error, "population": numbers.astype(np.int16)}
    return Table(columns, units={"z": "kpc", "vz": "km/s", "vz_error": "km/s"})


def mock_tables(settings: Settings) -> dict[str, Table]:
    """The stars and any plates, by the sections that would name their files."""
    tables = draw_survey(settings) if settings.mock.survey else (draw_plain(settings),)
    return dict(zip(FILES, tables, strict=False))


def mock_table(settings: Settings, job: Job) -> Table:
    require_memory(job.ranks, BYTES_PER_STAR * settings.mock.count, "mock.count")
    return mock_tables(settings)["data"]


def write_mock(tables: dict[str, Table], folder: Path) -> None:
    """As patterns for the user's own tables."""
    for section, table in tables.items():
        with writing(file := folder / FILES[section]):
            table.write(file, overwrite=True)
