"""What every file format is reduced to, before columns are chosen and converted."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from hpcgal.io.tables.headings import Heading


@dataclass(frozen=True)
class Cells:
    """Columns by position, each numeric or text and perhaps masked, and a text file's line for each row."""

    columns: dict[int, np.ndarray]
    lines: np.ndarray | None = None


@dataclass(frozen=True)
class RawTable:
    """`load(positions, numeric)` reads some columns. Those outside `numeric` keep their exact text."""

    headings: list[Heading]
    load: Callable[[Collection[int], Collection[int]], Cells]
    header_line: int | None = None
    no_header: str = ""  # why the columns have no names, if they have none
    cautions: Sequence[str] = ()  # signs that rows are missing
