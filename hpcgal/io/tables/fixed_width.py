"""Journals' machine-readable tables (AAS and CDS) and IPAC tables, whose headers and rows astropy parses."""

import re
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.tables.headings import Heading, unit_text
from hpcgal.io.tables.raw import Cells, RawTable
from hpcgal.io.tables.values import to_number

_MARKS = {
    "CDS": re.compile(rb"(?:^|[\r\n]) *Byte-by-byte Description", re.I),
    # Only the header has bars, unlike in a table that bars separate.
    "IPAC": re.compile(rb"\A(?:[^|\r\n]*[\r\n])*+(?:\|[^\r\n]*\|[ \t]*[\r\n]+){1,4}+\s*+[^|\r\n#]++(?:[\r\n]|\Z)"),
}
_NULL = re.compile(r"^\*?\s*(?:[\[\]]\S*[\[\]])?\s*\?=(\S+)")  # astropy misses one after a footnote's star


def fixed_width_kind(start: bytes) -> str | None:
    """From a file's first bytes."""
    return next((kind for kind, mark in _MARKS.items() if mark.search(start.removeprefix(b"\xef\xbb\xbf"))), None)


def open_fixed_width(file: Path, lines: list[str], kind: str) -> RawTable:
    from astropy.io import ascii

    first = next(i for i, line in enumerate(lines) if kind == "CDS" or line.startswith("|"))
    numbers = [n for n, line in enumerate(lines, 1) if n > first and line.strip() and not line.startswith(("\\", "#"))]
    # Cells stay text, so that identifiers keep their zeros and a bad number is reported with its line.
    as_text = {"*": [(np.array, ascii.AllType)]}
    reader = ascii.get_reader(reader_cls=ascii.Cds if kind == "CDS" else ascii.Ipac, converters=as_text)
    try:
        with warnings.catch_warnings(action="ignore"):  # an unknown unit matters only in a wanted column
            table = reader.read([lines[n - 1] for n in numbers])
    except (ValueError, IndexError) as error:
        raise InputError(f"{file} is a damaged or incomplete {kind} table: {error}") from error
    fields, numbers = reader.header.cols, numbers[len(numbers) - len(table) :]
    units = [getattr(field, "unit", None) for field in fields]
    headings = [
        Heading.parse(field.name, unit if isinstance(unit, str) else unit_text(unit), getattr(field, "description", ""))
        for field, unit in zip(fields, units, strict=True)
    ]

    def load(positions: Collection[int], numeric: Collection[int]) -> Cells:
        for i in numeric:
            _require_aligned(file, lines, numbers, fields, i)
        nulls = {name: null for null, _, name in (fill for fill in reader.data.fill_values if len(fill) == 3)}
        columns = {}
        for i in positions:
            noted = _NULL.match(headings[i].notes)
            columns[i] = _masked(table.columns[i], noted[1] if noted else nulls.get(fields[i].name, ""))
        return Cells(columns, np.array(numbers))

    return RawTable(headings, load)


def _masked(column: Any, null: str) -> np.ndarray:
    """Astropy compares a null as text, but -99.0 is as null as -99."""
    cells, absent = np.asarray(column).astype(str), np.ma.getmaskarray(column)
    absent = absent | (cells == null)
    if (number := to_number(null)) is not None:
        absent |= np.array([to_number(cell) == number for cell in cells.tolist()], bool)
    return np.ma.masked_array(cells, absent)


def _require_aligned(file: Path, lines: list[str], numbers: list[int], fields: list[Any], position: int) -> None:
    """A number that spills out of its column would lose its sign or a digit."""
    field = fields[position]
    for edge, spilt in ((field.start - 1, set("-.0123456789")), (field.end, set("0123456789"))):
        if edge < 0 or any(other.start <= edge < other.end for other in fields):
            continue
        if number := next((n for n in numbers if lines[n - 1][edge : edge + 1] in spilt), None):
            raise InputError(
                f"{file}, line {number}: {field.name} spills out of characters {field.start + 1} to {field.end}, "
                "where the header puts it. Align the row."
            )
