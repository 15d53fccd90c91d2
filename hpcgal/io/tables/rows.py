"""The result of reading a table: arrays that remember where each row came from."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from hpcgal.errors import InputError


@dataclass(frozen=True, eq=False)
class Rows:
    """Columns by our names: float64 with NaN for missing values, or labels with "" for missing ones."""

    file: Path
    origins: np.ndarray  # of each row, counted from 1
    counted_in: str  # "line" or "row"
    filtered: int = 0
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    file_names: dict[str, str] = field(default_factory=dict)
    unused: tuple[str, ...] = ()  # the file's other columns
    in_memory: bool = False
    units: dict[str, str] = field(default_factory=dict)  # of the columns of numbers
    factors: dict[str, float] = field(default_factory=dict)  # by which the file's numbers were multiplied

    def __len__(self) -> int:
        return len(self.origins)

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def place(self, row: int | np.integer) -> str:
        index = f" (index {self.origins[row] - 1})" * self.in_memory  # Python counts from 0
        return f"{self.file}, {self.counted_in} {self.origins[row]}{index}"

    def list_unused(self, most: int) -> str:
        return ", ".join(self.unused[:most]) + ", …" * (len(self.unused) > most)

    def subject(self, column: str) -> str:
        theirs = self.file_names.get(column, column)
        return column if theirs.casefold() == column.casefold() else f"{column} (column {theirs})"

    def without(self, columns: Collection[str]) -> "Rows":
        arrays = {name: values for name, values in self.arrays.items() if name not in columns}
        return replace(self, arrays=arrays, units={name: unit for name, unit in self.units.items() if name in arrays})

    def require(self, ok: np.ndarray, column: str, cause: str) -> None:
        """Raise an InputError about the first row where `ok` is false."""
        bad = np.flatnonzero(np.logical_not(ok))
        if not bad.size:
            return
        subject = self.subject(column)
        if column in self:
            subject += f" is {_shown(self[column][bad[0]])}"
        others = bad.size - 1
        more = f" ({others} more {'row' if others == 1 else 'rows'} like it)" if others else ""
        raise InputError(f"{self.place(bad[0])}: {subject}: {cause}{more}")


def _shown(value: str | float) -> str:
    if isinstance(value, str):
        return repr(str(value)) if value else "missing"
    return "missing" if np.isnan(value) else f"{value:.10g}"
