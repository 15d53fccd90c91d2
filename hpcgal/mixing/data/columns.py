"""The columns of a table of stars, and how many dimensions they span."""

from hpcgal.io.tables import Column, TableSource, peek
from hpcgal.io.tables.headings import matching

NAMES, UNITS = ("x", "y", "z", "vx", "vy", "vz"), ("kpc",) * 3 + ("km/s",) * 3
COLUMNS = {NAMES[row]: Column(UNITS[row], aliases=(f"v_{NAMES[row - 3]}",) * (row >= 3)) for row in range(6)}


def phase_rows(dimensions: int) -> list[int]:
    """Which of the six `NAMES` are used."""
    return [*range(dimensions), *range(3, 3 + dimensions)]


def dimensions_of(source: TableSource) -> int:
    """2 if the table has y and vy, and 3 if it also has z and vz; otherwise 1."""
    headings = peek(source, NAMES).headings
    renamed = {
        index
        for target in source.columns.values()
        for index in ([target - 1] if isinstance(target, int) else matching(headings, target))
    }
    found = {
        name: indices[0]
        for name, column in COLUMNS.items()
        for spelling in (*column.aliases, name)
        if name not in source.columns and (indices := matching(headings, spelling))
    }
    # A user who reads the table's z as x has chosen the axes, and wants no others.
    present = {*source.columns, *(() if renamed & set(found.values()) else found)}
    return 1 if not {"y", "vy"} <= present else 3 if {"z", "vz"} <= present else 2
