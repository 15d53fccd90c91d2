"""What a caller asks for: the user's file, and the columns that a method wants from it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Literal

from hpcgal.errors import InputError
from hpcgal.io.tables.memory import MemoryTable


@dataclass(frozen=True)
class Column:
    """A wanted column. Values are converted to `unit`; with no unit they stay as the file has them."""

    unit: str = ""
    required: bool = True
    kind: Literal["number", "label"] = "number"
    aliases: tuple[str, ...] = ()  # tried in turn if the file lacks our name and the user gave none


@dataclass(frozen=True)
class TableSource:
    """A table and how to read it. `section` is where the input file describes it, for use in messages."""

    file: Path
    columns: Mapping[str, str | int] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    missing: Sequence[float | str] = ()
    where: Sequence[str] = ()
    section: str = "data"
    in_memory: MemoryTable | None = None  # then `file` is only its label
    not_missing: Sequence[float] = ()  # real values that look like placeholders

    @classmethod
    def of(cls, table: object, section: str = "data") -> "TableSource":
        """From a path, or from any table with named columns."""
        if isinstance(table, str | PathLike):
            return cls(Path(table), section=section)
        in_memory = table if isinstance(table, MemoryTable) else MemoryTable(table)
        return cls(in_memory.label, section=section, in_memory=in_memory)

    def check_keys(self, known: Collection[str]) -> None:
        for group, keys in (("columns", self.columns), ("units", self.units)):
            for key in keys:
                if key not in known:
                    raise InputError(
                        f"{self.file}: unknown key {self.section}.{group}.{key}.{suggestion(key, known)} "
                        f"The keys are: {', '.join(known)}."
                    )


def suggestion(name: str, known: Collection[str]) -> str:
    spellings = {other.casefold(): other for other in known}
    nearest = get_close_matches(name.casefold(), spellings, n=1, cutoff=0.5)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
