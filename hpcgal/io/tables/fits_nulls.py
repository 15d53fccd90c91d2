"""FITS columns with every kind of null masked. Astropy reads several kinds as 0 or false."""

import warnings
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import MaskedColumn
from astropy.units import UnrecognizedUnit

from hpcgal.io.tables.values import to_number


def masked_column(data: fits.FITS_rec, position: int, null: Any = None) -> MaskedColumn:
    """`null` is the header's TNULL, for a column on which astropy has dropped it."""
    column, stored = data.columns[position], data.view(np.ndarray)[data.dtype.names[position]]
    null = column.null if null is None else null
    scale, zero = column.bscale or 1, column.bzero or 0
    if stored.dtype.kind == "S":  # text, or any column of an ASCII table
        values = np.strings.strip(stored)
        absent = (stored.astype("S1") == b"") | (values == b"")
        if null is not None:
            absent |= values == str(null).strip().encode()
        if (scale, zero) != (1, 0):
            values = np.strings.replace(np.where(absent, b"0", values), b"D", b"E").astype(float) * scale + zero
    else:
        with warnings.catch_warnings(action="ignore"):  # about the logical nulls that are masked here
            values = np.asarray(data.field(position))
        absent = np.zeros(values.shape, bool)
        if column.format.format == "L" and stored.dtype.kind == "i":
            absent = stored == 0
        elif null is not None and stored.shape == values.shape:
            marker = null if isinstance(null, int) else to_number(str(null))
            absent = stored == marker  # TNULL is the value before scaling
            if values.dtype.kind == "u" and not absent.any():
                absent = values == marker  # but astropy writes it after, for unsigned integers
    return MaskedColumn(values, mask=absent, unit=UnrecognizedUnit(column.unit) if column.unit else None, copy=False)
