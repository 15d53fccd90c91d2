"""Finding the separator, the header and the first row of data in a text table."""

import csv
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from statistics import mode

from hpcgal.io.tables.headings import ABUNDANCE, Heading, count_sought
from hpcgal.io.tables.units import parse_unit

SEPARATORS = (";", "|", "\t", ",", " ")  # in order of preference; " " stands for any run of blanks
_NUMBER = re.compile(r"[-+−]?((\d+[.,]?\d*|\.\d+)([ed][-+]?\d+)?|nan|inf|\d+[: ]\d\d[: ][\d.]+)", re.I)
_DECIMAL_COMMA = re.compile(r"(^|\s)[-+]?\d+,\d+(e[-+]?\d+)?\s|\s[-+]?\d+,\d+(e[-+]?\d+)?$", re.I)
_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')
_BRACKETS = r"\[[^\]]*\]|\([^)]*\)"
_NAME_AND_UNIT = re.compile(rf'"([^"]*)"|((?:{_BRACKETS}|\S)+(?:\s+(?!{ABUNDANCE})(?:{_BRACKETS})(?!\S))?)')
_SPREADSHEET_ERROR = re.compile(r" *#(N/A\b|(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC)!|NAME\?)")
_RULE = re.compile(r"[-=+:\s,;|]*(---|===)[-=+:\s,;|]*")


@dataclass(frozen=True)
class Layout:
    separator: str
    headings: list[Heading]
    start: int  # rows of data have this line number or a later one
    header: int | None = None  # the header's line number
    merit: tuple[int, ...] = ()


def is_comment(line: str) -> bool:
    return line.lstrip(" ").startswith("#") and not _SPREADSHEET_ERROR.match(line)


def split(line: str, separator: str) -> list[str]:
    if separator == " ":
        if '"' not in line:
            return line.split()
        return [quoted.replace('""', '"') or word for quoted, word in _WORD.findall(line)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells that trailing separators leave."""
    return cells[: max((i + 1 for i, cell in enumerate(cells) if cell), default=0)]


def find_layout(sample: Mapping[int, str], sought: Collection[str]) -> Layout:
    """`sample` holds the first lines that are not blank, by number. One at least is not a comment."""
    content = [line for line in sample.values() if not is_comment(line)]
    later = content[len(content) // 2 :]  # clear of any title
    present = [s for s in SEPARATORS if s == " " or 2 * sum(s in line for line in later) >= len(later)]
    return max((_layout(sample, separator, sought) for separator in present), key=lambda found: found.merit)


def _layout(sample: Mapping[int, str], separator: str, sought: Collection[str]) -> Layout:
    rows = {number: split(line, separator) for number, line in sample.items() if not is_comment(line)}
    data = {number: cells for number, cells in rows.items() if _numbers(cells)} or rows
    later = list(data.values())[(len(data) - 1) // 2 :]
    typical = mode(len(cells) for cells in later)
    filled = mode(len(trimmed(cells)) for cells in later)
    numbers = mode(_numbers(cells) for cells in later)
    # A title may hold a number too, but a ragged first row must not pass for a title.
    start = next(
        number
        for number, cells in data.items()
        if len(cells) == typical or 2 * _numbers(cells) > min(numbers, len(trimmed(cells)))
    )

    headers = []
    for number, line in sample.items():
        cells = _names(line, separator, typical)
        if number >= start and _numbers(cells) >= numbers > 0:
            continue
        names = cells if len(cells) == typical and len(trimmed(cells)) < filled else trimmed(cells)
        fits, hits = filled <= len(names) <= typical, count_sought(names, sought)
        distinct = len(set(names) - {""})
        if hits > _numbers(names) and (fits or not is_comment(line)):
            headers.append(((fits, hits, not is_comment(line), distinct, -number), number, names))
        elif fits and number <= start and not _numbers(names) and 2 * distinct > len(names):
            plain = not (_are_units(names) or _RULE.fullmatch(line))
            headers.append(((plain, 0, not is_comment(line), distinct, number), number, names))

    # Cells that end in another separator show that the lines were cut in the wrong places.
    clean = 2 * sum(any(cell.endswith((",", ";")) for cell in cells) for cells in later) <= len(later)
    regular = 4 * sum(len(cells) == typical for cells in later) >= 3 * len(later)
    if not headers:
        clean &= not (separator == "," and all(_DECIMAL_COMMA.search(sample[n]) for n in data))
        clean &= not (separator == "\t" and all("" in trimmed(cells) for cells in later))
        unnamed = [Heading("", "")] * typical
        return Layout(separator, unnamed, start, merit=(0, clean and typical > 1, numbers > 0, 0, regular))
    (fits, hits, *_), number, names = max(headers)
    merit = (hits, clean and typical > 1, numbers > 0, fits, regular)
    numeric = {i for cells in later for i, cell in enumerate(cells) if _NUMBER.fullmatch(cell)}
    layout = Layout(separator, [Heading.parse(name) for name in names], number + 1, number, merit)
    return _below_header(layout, sample, numeric)


def _below_header(layout: Layout, sample: Mapping[int, str], numeric: set[int]) -> Layout:
    """Take in a row of units and a ruled line, as VizieR puts under the names."""
    for number, line in sample.items():
        if number < layout.start:
            continue
        cells = split(line.lstrip(" #"), layout.separator) if line.strip(" #") else []
        count = len(layout.headings)
        above_numbers = [cell for i, cell in enumerate(cells) if i in numeric]
        if _RULE.fullmatch(line):
            layout = replace(layout, start=number + 1)
        elif len(trimmed(cells)) <= count <= len(cells) and not _numbers(cells) and _are_units(above_numbers):
            pairs = zip(layout.headings, cells, strict=False)
            headings = [replace(heading, unit=_unit(cell) or heading.unit) for heading, cell in pairs]
            layout = replace(layout, headings=headings, start=number + 1)
        elif set(cells) - {""} == {"-"} and not is_comment(line):  # a row of units that gives none
            layout = replace(layout, start=number + 1)
        elif not is_comment(line):
            break
    return layout


def _names(line: str, separator: str, width: int) -> list[str]:
    line = re.sub(r"(?i)^ *#+ *((columns?|fields) *:)?", "", line) or " "
    cells = split(line, separator)
    if separator != " " or len(cells) == width:
        return cells
    with_units = [quoted or name for quoted, name in _NAME_AND_UNIT.findall(line)]
    aligned = re.split(r"\s{2,}|\t", line.strip())
    return aligned if len(with_units) != width == len(aligned) > 1 else with_units


def _numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _unit(cell: str) -> str:
    return cell.strip("[]()-\"' ")


def _are_units(cells: list[str]) -> bool:
    # Single letters and "na" parse as units, but are likelier to be names or markers.
    units = [unit for unit in map(_unit, cells) if len(unit) > 1 and unit.lower() != "na"]
    return 2 * sum(parse_unit(unit) is not None for unit in units) > len(units)
