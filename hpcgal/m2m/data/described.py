"""The settings that a mock brings with it: the Sun that it was observed from, and the keys that describe its columns.

They are the defaults of any fit to it. A mock states them in `meta["settings"]`. A DataFrame or a CSV file loses
those, so a shipped mock is also known by its rows.
"""

import gzip
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.tables import Column, MemoryTable, TableSource, peek, read_table
from hpcgal.m2m.data.mock import MOCK_FILES, MOCK_SUN

MAX_BYTES = 2**22  # a larger file is no copy of a shipped mock, and is not read twice to find that out
TRUTH = {"bar_angle", "pattern_speed", "stellar_mass"}

type Keys = dict[str, Any]


def description(table: Path | MemoryTable) -> tuple[Keys, Keys]:
    """The keys of [sun], and those of the table's own section. Both are empty unless it is a mock."""
    meta = table.meta if isinstance(table, MemoryTable) else _ecsv_meta(table)
    match meta:
        case {"settings": {"sun": dict(sun), "data": dict(keys)}}:
            return sun, keys
    if isinstance(table, MemoryTable) or (table.is_file() and table.stat().st_size < MAX_BYTES):
        with suppress(InputError):  # reading the data will report it
            if keys := _keys_of_shipped(TableSource.of(table)):
                return MOCK_SUN, keys
    # Release 0.1 wrote only the truth, and observed every mock from one Sun.
    is_mock = isinstance(truth := meta.get("truth"), dict) and set(truth) == TRUTH
    return (MOCK_SUN if is_mock else {}), {}


def _keys_of_shipped(source: TableSource) -> Keys:
    """Those of the shipped mock that holds the table's first row, if one does."""
    peeked = peek(source, "lb")
    for file, keys in MOCK_FILES.values():
        names = next(line for line in _lines(file) if not line.startswith("#")).split()
        if set(names) <= {heading.name for heading in peeked.headings}:
            wanted = dict.fromkeys(names, Column())
            rows, shipped = read_table(source, wanted), read_table(TableSource(file), wanted)
            if np.all([np.isclose(shipped[name], rows[name][0], rtol=1e-6, atol=0) for name in names], axis=0).any():
                return keys
    return {}


def _lines(file: Path) -> Iterator[str]:
    with (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8") as lines:
        yield from lines


def _ecsv_meta(file: Path) -> Keys:
    if ".ecsv" not in file.suffixes:
        return {}
    from astropy.table.meta import YamlParseError, get_header_from_yaml

    with suppress(OSError, EOFError, ValueError, YamlParseError):  # reading the data will report it
        header = [line[2:].rstrip() for line in takewhile(lambda line: line.startswith("#"), _lines(file))]
        match get_header_from_yaml(header[1:]):
            case {"meta": dict(meta)}:
                return meta
    return {}
