"""FITS, VOTable and HDF5 tables."""

import re
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
from astropy.io import fits, votable
from astropy.table import Column, MaskedColumn, Table, represent_mixins_as_columns

from hpcgal.errors import InputError
from hpcgal.io.tables.cautions import cut_short
from hpcgal.io.tables.fits_nulls import masked_column
from hpcgal.io.tables.headings import Heading, count_sought
from hpcgal.io.tables.raw import Cells, RawTable
from hpcgal.io.tables.units import unit_attribute


def open_fits(file: Path, sought: Collection[str]) -> RawTable:
    with _parsing(file, "FITS"), fits.open(file) as hdus:
        tables = {f"HDU {i}": hdu for i, hdu in enumerate(hdus) if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)}
        chosen = _choose(file, {key: hdu.columns.names for key, hdu in tables.items()}, sought)
        hdu = tables[chosen]
        is_ascii = isinstance(hdu, fits.TableHDU)
        own = {
            column.name: masked_column(hdu.data, i, null)
            for i, column in enumerate(hdu.columns)
            if (null := hdu.header.get(f"TNULL{i + 1}")) is not None or is_ascii or column.format.format == "L"
        }
        if is_ascii:
            return _from_astropy(Table(own, copy=False))
        # Astropy's reader also restores the units, descriptions and masks that it keeps in comments.
        table = Table.read(hdu, unit_parse_strict="silent")
        for name in own.keys() & set(table.colnames):
            column, mask = table[name], own[name].mask
            if isinstance(column, Column):
                kept = f"{name}.mask" in hdu.columns.names and getattr(column, "mask", False)
                table[name] = MaskedColumn(column, copy=False)
                table[name].mask = mask | kept
        return _from_astropy(table)


def open_votable(file: Path, sought: Collection[str]) -> RawTable:
    with _parsing(file, "VOTable"):
        # Astropy only warns about text in a column of numbers, and masks it.
        warnings.simplefilter("error", votable.exceptions.W30)
        document = votable.parse(file, verify="warn")
        tables = {f"table {i}": t for i, t in enumerate(document.iter_tables(), 1)}
        chosen = _choose(file, {key: [f.name for f in table.fields] for key, table in tables.items()}, sought)
        table = _from_astropy(tables[chosen].to_table(use_names_over_ids=True))
    # ERROR beside rows means that the query failed part of the way through.
    statuses = {str(info.value).upper() for info in document.iter_info() if str(info.name).upper() == "QUERY_STATUS"}
    return replace(table, cautions=[cut_short(file, status) for status in sorted(statuses & {"OVERFLOW", "ERROR"})])


def open_hdf5(file: Path, sought: Collection[str]) -> RawTable:
    tables: dict[str, list[str]] = {}

    def collect(path: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.ndim == 1 and "__table_column_meta__" not in path:
            group, _, name = f"/{path}".rpartition("/")
            if item.dtype.names:
                tables[f"/{path}"] = list(item.dtype.names)
            else:
                tables.setdefault(group or "/", []).append(name)

    with _parsing(file, "HDF5"), h5py.File(file) as root:
        root.visititems(collect)
        path = _choose(file, tables, sought)
        if isinstance(root[path], h5py.Dataset):
            return _from_astropy(Table.read(root, path=path, format="hdf5"))
        names = tables[path]
        headings = [Heading.parse(name, unit_attribute(root[path][name].attrs)) for name in names]

    def load(positions: Collection[int], _: Collection[int]) -> Cells:
        with h5py.File(file) as root:
            columns = {i: root[path][names[i]][()] for i in positions}
        if len({len(column) for column in columns.values()}) > 1:
            lengths = ", ".join(f"{names[i]} has {len(column)}" for i, column in columns.items())
            raise InputError(f"{file}: the datasets in {path} differ in length: {lengths}.")
        return Cells(columns)

    return RawTable(headings, load)


@contextmanager
def _parsing(file: Path, kind: str) -> Iterator[None]:
    # Archives' files draw many warnings about standards that have no bearing on the values.
    with warnings.catch_warnings(action="ignore"):
        try:
            yield
        except InputError:
            raise
        except votable.exceptions.W30 as error:
            line, value = re.findall(r":(\d+):\d+: W30: .*?('.*')", str(error))[0]
            raise InputError(f"{file}, line {line}: {value} is not a number.") from error
        except (OSError, ValueError, TypeError, KeyError, IndexError, fits.VerifyError) as error:
            raise InputError(f"{file} is a damaged or incomplete {kind} file: {error}") from error


def _choose(file: Path, tables: Mapping[str, Sequence[str]], sought: Collection[str]) -> str:
    """The table that has most of the sought columns."""
    if not tables:
        raise InputError(f"{file} holds no table.")
    counts = {key: count_sought(names, sought) for key, names in tables.items()}
    best = [key for key, count in counts.items() if count == max(counts.values())]
    if len(best) > 1:
        listed = "; ".join(f"{key} ({', '.join(tables[key][:8])})" for key in best)
        raise InputError(f"{file} holds several tables that fit equally well: {listed}. Save one by itself.")
    return best[0]


def _from_astropy(table: Table) -> RawTable:
    columns = list(represent_mixins_as_columns(table).itercols())
    headings = [Heading.of_column(column.info.name, column) for column in columns]
    return RawTable(headings, lambda positions, _: Cells({i: columns[i].value for i in positions}))
