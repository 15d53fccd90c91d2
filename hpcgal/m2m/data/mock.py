"""The shipped mocks, and the settings that a mock table carries with it.

Settings import this module, so it must stay light.
"""

from __future__ import annotations

from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from astropy.table import Table

    from hpcgal.app.job import Job
    from hpcgal.m2m.settings import Settings


MOCKS = Path(__file__).with_name("mocks")
SHIPPED_MOCK = MOCKS / "fields.ecsv"
# The distance is that of Long et al. (2013), section 3.5.
MOCK_SUN: dict[str, Any] = {"distance": 8.5, "height": 0.0, "velocity": [11.1, 256.6, 7.25]}
ABSOLUTE_MAG, MAG_SCATTER = -1.6, 0.2  # of the red clump
DESCRIPTIONS: dict[str, dict[str, Any]] = {
    "fields": {"frame": "galactocentric"},
    "motions": {"frame": "heliocentric", "absolute_mag": ABSOLUTE_MAG, "mag_scatter": MAG_SCATTER},
    "stars": {"frame": "heliocentric", "distances": "measured"},
}
MOCK_FILES = {
    "fields": (SHIPPED_MOCK, DESCRIPTIONS["fields"]),
    "motions": (MOCKS / "motions.ecsv.gz", DESCRIPTIONS["motions"]),
    "stars": (MOCKS / "stars.ecsv.gz", DESCRIPTIONS["stars"]),
    "other_bar": (MOCKS / "other_bar.ecsv.gz", DESCRIPTIONS["motions"]),
}


def mock_table(settings: Settings, job: Job) -> Table:
    from astropy.table import Table

    file, keys = MOCK_FILES[settings.data.mock or "fields"]
    table = Table.read(file, format="ascii.ecsv")
    table.meta["settings"] = deepcopy({"sun": MOCK_SUN, "data": keys})
    return table
