"""Lines that start with #, but have the shape of a row: a star named #1, or a row that was commented out."""

import re
from collections.abc import Collection, Sequence

from hpcgal.io.tables.layout import Layout, split, trimmed
from hpcgal.io.tables.values import to_number

_NUMBERED = re.compile(r" *(#\d+[A-Za-z]?)(?=[\s,;|])")
_UNSPACED = re.compile(r" *#[^\s#]")
_STARTS_AS_NUMBER = re.compile(r' *"?[-+.]?\d[\d.]*[A-Za-z]?"?[\s,;|]')


def numbered_names(lines: Sequence[str], comments: Collection[int], content: Collection[int]) -> dict[int, str]:
    """By line number, those that start with a name such as #1, now in quotes.

    There are none if other rows start with a plain number, since #1 may then be row 1, commented out.
    """
    found = {n: _NUMBERED.sub(r'"\1"', lines[n - 1], count=1) for n in comments if _NUMBERED.match(lines[n - 1])}
    return {} if found and any(_STARTS_AS_NUMBER.match(lines[n - 1]) for n in content) else found


def shaped_as_rows(lines: Sequence[str], comments: Collection[int], layout: Layout) -> list[int]:
    """The comments below the header that have no space after #, a cell for each column, and a number."""

    def is_row(line: str) -> bool:
        cells = split(line.lstrip(" #"), layout.separator)
        counts_columns = cells == [str(i + 1) for i in range(len(cells))]
        fits = len(trimmed(cells)) <= len(layout.headings) <= len(cells)
        return fits and not counts_columns and any(to_number(cell) is not None for cell in cells[len(cells) > 1 :])

    return [n for n in comments if n > (layout.header or 0) and _UNSPACED.match(lines[n - 1]) and is_row(lines[n - 1])]
