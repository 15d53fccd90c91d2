"""The shipped mocks, and the settings that a mock table carries with it.

A mock states in `meta["settings"]` the Sun that it was observed from, and the keys that describe its columns. Those
are the defaults of any fit to it. Settings import this module, so it must stay light.
"""

from __future__ import annotations

import gzip
from contextlib import suppress
from copy import deepcopy
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from hpcgal.io.tables import MemoryTable

if TYPE_CHECKING:
    from astropy.table import Table

    from hpcgal.app.job import Job
    from hpcgal.m2m.settings import Settings


class StatedSettings(TypedDict, total=False):
    sun: dict[str, Any]
    data: dict[str, Any]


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
MOCK_ROWS = {
    "fields": 78,
    "motions": 208,
    "stars": 9998,
    "other_bar": 200,
}  # spares reading a mock to see whether a table is a copy


def mock_table(settings: Settings, job: Job) -> Table:
    from hpcgal.m2m.data.described import MockTable

    file = MOCK_FILES[settings.data.mock or "fields"][0]
    table = MockTable.read(file, format="ascii.ecsv")
    table.meta["settings"] = deepcopy(stated_settings(file))
    return table


def stated_settings(table: Path | MemoryTable | None) -> StatedSettings:
    """Nothing, unless the table is a mock: in memory, shipped, or written as ECSV."""
    for file, keys in MOCK_FILES.values():
        if isinstance(table, Path) and table.resolve() == file.resolve():
            return {"sun": MOCK_SUN, "data": keys}
    meta = table.meta if isinstance(table, MemoryTable) else _ecsv_meta(table) if table else {}
    stated = meta.get("settings")
    is_ours = isinstance(stated, dict) and all(isinstance(stated.get(name), dict) for name in ("sun", "data"))
    return stated if is_ours else {}  # type: ignore[return-value]


def _ecsv_meta(file: Path) -> dict[str, Any]:
    header = []
    if ".ecsv" in file.suffixes:
        # The table's reader will say what is wrong with a file that cannot be read.
        with (
            suppress(OSError, EOFError, ValueError),
            (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8") as lines,
        ):
            header = [line[2:].rstrip() for line in takewhile(lambda line: line.startswith("#"), lines)]
    if not any("settings:" in line for line in header):
        return {}
    from astropy.table.meta import YamlParseError, get_header_from_yaml

    with suppress(YamlParseError):
        return dict(get_header_from_yaml(header[1:]).get("meta", {}))
    return {}
