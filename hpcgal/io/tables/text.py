"""Delimited text and ECSV.

NumPy splits the rows. Astropy's fast reader pads short rows in silence, drops the leading zeros of
identifiers, refuses text that is not ASCII and does not know line numbers.
"""

import csv
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.tables.cautions import cut_short
from hpcgal.io.tables.hash_rows import numbered_names, shaped_as_rows
from hpcgal.io.tables.headings import Heading
from hpcgal.io.tables.layout import Layout, find_layout, is_comment, split, trimmed
from hpcgal.io.tables.raw import Cells, RawTable

_SAMPLED_ROWS = 100
_SUMMARY = re.compile(r'[\s,;|"]*(grand total|totals?|sum|mean|average):?([\s,;|"]|$)', re.I)
_OVERFLOW = re.compile(r"#INFO\s+QUERY_STATUS\W+OVERFLOW")  # a VOTable's mark, kept as a comment
_BLANK = " \t,;|\x0c\x1a\xa0"


def open_text(file: Path, lines: list[str], sought: Collection[str]) -> RawTable:
    comments = [n for n, line in enumerate(lines, 1) if "#" in line and is_comment(line)]
    is_content = np.array([False, *(bool(line.strip(_BLANK)) for line in lines)])
    is_content[comments] = False
    content = np.flatnonzero(is_content)
    names = numbered_names(lines, comments, content)
    if names:
        trial = _find_layout(file, lines, np.union1d(content, list(names)), names, sought)
        names = {n: names[n] for n in shaped_as_rows(lines, names, trial)}
        content = np.union1d(content, np.array(list(names), int))
    layout = _find_layout(file, lines, content, names, sought)
    numbers = content[content >= layout.start]
    if not numbers.size:
        raise InputError(f"{file} has no rows of data.")
    if _SUMMARY.match(lines[numbers[-1] - 1]):
        raise InputError(f"{file}, line {numbers[-1]}: this looks like a row of totals. Put # and a space before it.")
    cautions = [cut_short(file, "OVERFLOW")] * any(_OVERFLOW.match(lines[n - 1]) for n in comments)
    if skipped := shaped_as_rows(lines, [n for n in comments if n not in names], layout):
        cautions.append(
            f"{file}: rows that start with # are left out as comments: {len(skipped):,}, the first on line "
            f"{skipped[0]}. If # is part of a name, put the name in quotes; if not, put a space after #"
        )
    body = _Body(file, layout, numbers, [lines[number - 1] for number in numbers.tolist()])
    why = "" if layout.header else f"no line above line {numbers[0]} names its {len(layout.headings)} columns"
    return RawTable(layout.headings, body.load, layout.header, why, cautions)


def _find_layout(
    file: Path, lines: list[str], content: np.ndarray, quoted: Mapping[int, str], sought: Collection[str]
) -> Layout:
    if not content.size:
        raise InputError(f"{file} has no rows of data.")
    first = enumerate(lines[: content[:_SAMPLED_ROWS][-1]], 1)
    sample = {n: quoted.get(n, line) for n, line in first if line.strip(_BLANK)}
    try:
        if next(iter(sample.values())).lstrip("# ").startswith("%ECSV"):
            return _ecsv_layout(file, lines, int(content[0]))
        return find_layout(sample, sought)
    except csv.Error as error:
        raise InputError(f"{file} is not a table: {error}.") from error


def _ecsv_layout(file: Path, lines: list[str], header: int) -> Layout:
    from astropy.table.meta import YamlParseError, get_header_from_yaml

    try:
        comments = [line.strip()[1:] for line in lines[: header - 1] if line.strip("# \t")]
        meta = get_header_from_yaml(line for line in comments[1:] if not line.startswith("#"))
        separator = meta.get("delimiter", " ")
        headings = [Heading.parse(str(c["name"]), str(c.get("unit") or ""), str(c)) for c in meta["datatype"]]
    except (YamlParseError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{file}: the ECSV header above line {header} is damaged.") from error
    names = [heading.name for heading in headings]
    if [name.strip() for name in trimmed(split(lines[header - 1], separator))] != names:
        raise InputError(f"{file}, line {header}: the ECSV header promises the names {separator.join(names)!r} here.")
    return Layout(separator, headings, header + 1, header)


@dataclass(frozen=True)
class _Body:
    file: Path
    layout: Layout
    numbers: np.ndarray
    lines: list[str]

    def load(self, positions: Collection[int], numeric: Collection[int]) -> Cells:
        """Try the quickest way first: plain numbers, numbers with gaps, cells as text, then row by row."""
        separator, width = self.layout.separator, len(self.layout.headings)
        first = split(self.lines[0], separator)
        spare = len(first) - width if len(trimmed(first)) <= width else 0
        for lines, floats in ((self.lines, numeric), (self._gaps_filled(), numeric), (self.lines, ())):
            # Unused columns are read too, one character each, so that every row's length is checked.
            kinds = ["f8" if i in floats else "O" if i in positions else "U1" for i in range(width)]
            dtype = [(str(i), kind) for i, kind in enumerate(kinds + ["O"] * spare)]
            with suppress(ValueError):
                table = np.loadtxt(
                    lines,
                    dtype,
                    comments=None,
                    delimiter=separator.strip(" ") or None,
                    quotechar='"',
                    ndmin=1,
                )
                if len(table) == len(self.lines) and not any(table[n].any() for n, _ in dtype[width:]):
                    return Cells({i: table[str(i)] for i in positions}, self.numbers)
        numbers, rows = [], []
        for number, cells in self._records():
            if len(cells) != width:
                self._check_width(number, cells)
            numbers.append(number)
            rows.append([cells[i] for i in positions])
        return Cells(dict(zip(positions, np.array(rows, object).T, strict=True)), np.array(numbers))

    def _gaps_filled(self) -> Iterator[str]:
        """The lines with "nan" in their empty cells, which NumPy would otherwise refuse as numbers."""
        mark = self.layout.separator
        gap = mark * 2
        for line in self.lines:
            if (gap in line or line[0] == mark or line[-1] == mark) and mark != " " and '"' not in line:
                line = mark.join([cell or "nan" for cell in line.split(mark)])
            yield line

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        if self.layout.separator == " ":
            yield from zip(self.numbers, (split(line, " ") for line in self.lines), strict=True)
            return
        lines = (line.rstrip(" ") for line in self.lines)
        reader = csv.reader(lines, delimiter=self.layout.separator, skipinitialspace=True, strict=True)
        done = 0
        try:
            for cells in reader:
                yield self.numbers[done], cells
                done = reader.line_num  # a quoted cell may span lines
        except csv.Error as error:
            raise InputError(f"{self.file}, line {self.numbers[done]}: quotes do not pair up: {error}.") from error

    def _check_width(self, number: int, cells: list[str]) -> None:
        width = len(self.layout.headings)
        extra = "".join(cells[width:]).strip()
        if len(cells) > width and (not extra or cells[width].startswith("#")):
            return
        expected = f"the header on line {self.layout.header} names" if self.layout.header else "other rows have"
        if len(cells) < width:
            advice = "Give every column a value or a marker of a missing one, and start comments with #."
        elif self.layout.separator == ",":
            advice = "Write numbers with a decimal point and no commas, and quote text that holds a comma."
        else:
            advice = "Quote text that holds a space or the separator, and start comments with #."
        raise InputError(
            f"{self.file}, line {number}: this row has {len(cells)} values, but {expected} {width}. {advice}"
        )
