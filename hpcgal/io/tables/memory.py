"""Tables that are in memory already: an astropy Table, a DataFrame, a structured array or a dictionary of columns."""

import hashlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.tables.headings import Heading
from hpcgal.io.tables.raw import Cells, RawTable


def is_table(value: object) -> bool:
    """Whether `value` has named columns. None of the libraries that make such tables is imported."""
    named_fields = getattr(getattr(value, "dtype", None), "names", None)
    is_row = getattr(getattr(value, "index", None), "inferred_type", None) == "string"  # of a DataFrame
    return isinstance(value, Mapping | MemoryTable) or hasattr(value, "columns") or bool(named_fields) or is_row


class MemoryTable:
    """Stands wherever the path of a table may. Messages call it by its type, as in `<DataFrame>`."""

    def __init__(self, table: Any) -> None:
        self.name = f"<{type(table).__name__}>"
        meta = getattr(table, "meta", None)
        self.meta: dict[str, Any] = dict(meta) if isinstance(meta, Mapping) else {}
        if any(getattr(getattr(table, "index", None), "names", ())):
            # pandas keeps a column such as source_id apart once it is the index.
            table = table.reset_index(level=[name for name in table.index.names if name and name not in table.columns])
        if any(kind.__name__ == "FITS_rec" for kind in type(table).__mro__):  # its own columns lack nulls and units
            from hpcgal.io.tables.fits_nulls import masked_column

            table = {name: masked_column(table, i) for i, name in enumerate(table.names)}
        if hasattr(table, "items"):
            self._columns = [(str(name), column) for name, column in table.items()]
        else:
            names = getattr(getattr(table, "dtype", None), "names", None) or getattr(table, "column_names", None)
            self._columns = [(name, table[name]) for name in names or table.columns]

    def __repr__(self) -> str:
        return self.name

    @property
    def label(self) -> Path:
        return Path(self.name)

    def open(self) -> RawTable:
        if not self._columns:
            raise InputError(f"{self.name} has no columns.")
        columns = [part for name, column in self._columns for part in _plain_columns(name, column)]

        def load(positions: Collection[int], _: Collection[int]) -> Cells:
            loaded = {i: _cells(columns[i][1], f"{self.name}, column {columns[i][0]}") for i in positions}
            if len({len(cells) for cells in loaded.values()}) > 1:
                lengths = ", ".join(f"{columns[i][0]} has {len(cells)}" for i, cells in loaded.items())
                raise InputError(f"{self.name}: the columns differ in length: {lengths}.")
            return Cells(loaded)

        return RawTable([Heading.of_column(name, column) for name, column in columns], load)

    def digest(self) -> str:
        """Tells a resumed run whether these are the data that it began with."""
        table, digest = self.open(), hashlib.sha256()
        for position, heading in enumerate(table.headings):
            cells = table.load({position}, ()).columns[position]
            digest.update(f"{heading.name} {heading.unit}".encode())
            digest.update(np.ma.getdata(cells).tobytes() + np.ma.getmaskarray(cells).tobytes())
        return digest.hexdigest()


def _plain_columns(name: str, column: Any) -> list[tuple[str, Any]]:
    """A column of coordinates or times is split as astropy would save it, into `name.ra`, `name.dec` and so on."""
    if not hasattr(column, "frame") and not hasattr(column, "jd"):
        return [(name, column)]
    from astropy.table import Table, represent_mixins_as_columns

    return list(represent_mixins_as_columns(Table({name: column})).items())


def _cells(column: Any, subject: str) -> np.ndarray:
    """Numbers or text, masked where the table has no value."""
    if hasattr(column, "isna"):  # pandas, whose integers would lose digits beside a missing value
        absent = np.asarray(column.isna())
        present = column[~absent].to_numpy()
        values = np.zeros(len(absent), present.dtype)
        values[~absent] = present
    else:
        absent = np.asarray(getattr(column, "mask", False))
        try:
            values = np.atleast_1d(np.asarray(getattr(column, "unmasked", column)))
        except (TypeError, ValueError):
            raise InputError(f"{subject}: must be one array or quantity, with a value for each row.") from None
    if values.dtype.kind == "O":
        absent = absent | np.array([value is None for value in values.flat], bool).reshape(values.shape)
        values = np.array([str(value) for value in values.flat]).reshape(values.shape)
    return np.ma.masked_array(values, np.broadcast_to(absent, values.shape))
