"""Reading the wanted columns from any table."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.tables.cautions import caution
from hpcgal.io.tables.formats import open_table, reading
from hpcgal.io.tables.headings import folded, matching
from hpcgal.io.tables.raw import RawTable
from hpcgal.io.tables.rows import Rows
from hpcgal.io.tables.source import Column, TableSource, suggestion
from hpcgal.io.tables.units import ratio
from hpcgal.io.tables.values import FileColumn
from hpcgal.io.tables.where import Condition


def peek(source: TableSource, names: Iterable[str]) -> RawTable:
    """The table that has most of our `names`, for a method that chooses its columns by the headings."""
    if source.in_memory:
        return source.in_memory.open()
    sought = [source.columns.get(name, name) for name in names]
    with reading(file := Path(source.file)):
        return open_table(file, {folded(name) for name in sought if isinstance(name, str)})


def read_table(source: TableSource, wanted: Mapping[str, Column], peeked: RawTable | None = None) -> Rows:
    """The wanted columns, in the rows that pass the filter: at least one. Any fault is an InputError."""
    file = Path(source.file)
    source.check_keys(wanted)
    conditions = [Condition.parse(text, source) for text in source.where]
    aliases = [alias for column in wanted.values() for alias in column.aliases]
    table = peeked or peek(source, [*wanted, *aliases, *(c.name for c in conditions)])
    with reading(file):
        ours = _locate_wanted(table, source, wanted)
        _require_units_of_errors(source, {name: table.headings[i].unit for name, i in ours.items()}, wanted)
        conditions = [replace(c, name=_our_spelling(c.name, table, ours)) for c in conditions]
        positions = {c.name: _locate_tested(table, source, c) for c in conditions if c.name not in ours} | ours
        columns = {name: wanted[name] if name in ours else Column() for name in positions}
        # Astropy can store a column's mask beside it.
        names = [heading.name for heading in table.headings]
        masks = {i: names.index(f"{names[i]}.mask") for i in positions.values() if f"{names[i]}.mask" in names}
        textual = {i for name, i in positions.items() if columns[name].kind == "label"}
        textual |= {positions[c.name] for c in conditions if not c.compares_numbers(columns[c.name])}
        loaded = {*positions.values(), *masks.values()}
        cells = table.load(loaded, set(positions.values()) - textual)

    total = len(next(iter(cells.columns.values())))
    if not total:
        raise InputError(f"{file} has no rows of data.")
    for i, mask in masks.items():
        hidden = np.isin(np.strings.strip(cells.columns[mask].astype(str)), ["True", "1"])
        cells.columns[i] = np.ma.masked_array(cells.columns[i], hidden)
    rows = Rows(file, np.arange(1, total + 1), "row") if cells.lines is None else Rows(file, cells.lines, "line")
    rows, kept = replace(rows, in_memory=bool(source.in_memory)), np.arange(total)

    def column(name: str) -> FileColumn:
        values = cells.columns[positions[name]]
        return FileColumn(
            source, rows, name, table.headings[positions[name]], values[kept] if rows.filtered else values
        )

    for condition in conditions:
        tested = column(condition.name)
        holds = condition.holds(tested, columns[condition.name])
        if not holds.any():
            examples = ", ".join(list(dict.fromkeys(map(str, tested.cells[:10_000])))[:6])
            raise InputError(
                f"{file}: no row is left after {condition.text!r} in {source.section}.where. "
                f"The column has values such as {examples}."
            )
        kept = kept[holds]
        rows = replace(rows, origins=rows.origins[holds], filtered=total - len(kept))
    arrays, factors = {}, {}
    for name in ours:
        if wanted[name].kind == "label":
            arrays[name] = column(name).labels()
        else:
            arrays[name], factors[name] = column(name).converted(wanted[name].unit)
    for text in table.cautions:
        caution(text)
    units = {name: wanted[name].unit for name in factors}
    file_names = {name: names[i] or str(i + 1) for name, i in ours.items()}
    unused = tuple(name for i, name in enumerate(names) if name and i not in loaded)
    return replace(rows, arrays=arrays, file_names=file_names, unused=unused, units=units, factors=factors)


def _locate_wanted(table: RawTable, source: TableSource, wanted: Mapping[str, Column]) -> dict[str, int]:
    found = {}
    for name, column in wanted.items():
        theirs = source.columns.get(name, name)
        if isinstance(theirs, int):
            if not 1 <= theirs <= len(table.headings):
                raise InputError(
                    f"{source.file}: {source.section}.columns.{name} = {theirs}, "
                    f"but the columns are numbered from 1 to {len(table.headings)}."
                )
            _require_no_clash(table, source, name, theirs - 1, wanted)
            found[name] = theirs - 1
        elif (position := _find(table, source, theirs, *column.aliases * (name not in source.columns))) is not None:
            found[name] = position
        elif column.required or name in source.columns:
            raise _absent(table, source, name, wanted)
    if not found:
        raise _absent(table, source, next(iter(wanted)), wanted)
    return found


def _require_units_of_errors(source: TableSource, stated: Mapping[str, str], wanted: Mapping[str, Column]) -> None:
    """Beside a value in another unit than ours, an error with none might be in either."""
    units = {**stated, **source.units}
    for name in stated:
        theirs, ours, error = units[name], wanted[name].unit, f"{name}_error"
        if theirs and units.get(error) == "" and wanted[error].unit == ours and ratio(theirs, ours) not in (None, 1):
            raise InputError(
                f"{source.file}: {name} is in {theirs}, but {error} has no unit. "
                f'State it, as in {source.section}.units.{error} = "{theirs}".'
            )


def _require_no_clash(table: RawTable, source: TableSource, name: str, at: int, wanted: Mapping[str, Column]) -> None:
    """Positions that were written for another file would read, say, mean velocities as dispersions."""
    named = matching(table.headings, name)
    if named and at not in named and any(at in matching(table.headings, other) for other in wanted):
        raise InputError(
            f"{source.file}: {source.section}.columns.{name} = {at + 1}, but that column is headed "
            f"{table.headings[at].name!r}, and column {named[0] + 1} is headed {name!r}. Correct the position."
        )


def _our_spelling(name: str, table: RawTable, ours: Mapping[str, int]) -> str:
    """A condition may spell our name in another case, unless the file has a column of that name."""
    if name in ours or matching(table.headings, name):
        return name
    return next((our for our in ours if folded(our) == folded(name)), name)


def _locate_tested(table: RawTable, source: TableSource, condition: Condition) -> int:
    position = _find(table, source, condition.name)
    if position is None:
        known = [*source.columns, *(heading.name for heading in table.headings if heading.name)]
        raise InputError(
            f"{source.file} has no column {condition.name!r}, which {source.section}.where tests."
            f"{suggestion(condition.name, known)} The columns are: {', '.join(dict.fromkeys(known))}."
        )
    return position


def _find(table: RawTable, source: TableSource, *names: str) -> int | None:
    name = next((name for name in names if matching(table.headings, name)), names[0])
    positions = matching(table.headings, name)
    if len(positions) > 1:
        listed = " and ".join(f"{i + 1} ({table.headings[i].name})" for i in positions)
        line = f", line {table.header_line}" if table.header_line else ""
        raise InputError(
            f"{source.file}{line}: the name {name!r} fits more than one column: {listed}. "
            f"Rename one, or choose by position under [{source.section}.columns]."
        )
    return positions[0] if positions else None


def _absent(table: RawTable, source: TableSource, name: str, wanted: Mapping[str, Column]) -> InputError:
    section = f"[{source.section}.columns]"
    if table.no_header:
        needed = [key for key in wanted if wanted[key].required or key in source.columns] or list(wanted)
        example = "".join(f"\n{key} = {i}" for i, key in enumerate(needed, 1))
        return InputError(
            f"{source.file} has no header ({table.no_header}), so {name!r} cannot be found. "
            f"Give each column's position, counted from 1, in this form:\n{section}{example}"
        )
    theirs = str(source.columns.get(name, name))
    names = [heading.name for heading in table.headings if heading.name]
    taken = {i for other in source.columns.values() for i in matching(table.headings, str(other))}
    free = [heading.name for i, heading in enumerate(table.headings) if heading.name and i not in taken]
    return InputError(
        f"{source.file} has no column {theirs!r}.{suggestion(theirs, free)} Its columns are: "
        f'{", ".join(names)}. Name the right one under {section}, as {name} = "NAME".'
    )
