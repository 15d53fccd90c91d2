"""Read every data set into one list of fields."""

from pathlib import Path

import numpy as np

from hpcgal.errors import InputError
from hpcgal.frames import signed_longitude, solar_reflex
from hpcgal.io.tables import Column, Rows, read_table
from hpcgal.m2m.fields import OBSERVABLES, SHELLS, Fields, square_bounds
from hpcgal.m2m.settings import DataSet, Settings, Sun
from hpcgal.m2m.stars import bin_stars

SHIPPED_MOCK = Path(__file__).with_name("mock_fields.ecsv")
MOST_FIELDS = 100_000
FASTEST = 2000  # km/s
MEASURED = {"light": "", "v_mean": "km/s", "v_sigma": "km/s", "v": "km/s", "distance": "kpc"}
COLUMNS = {"l": Column("deg"), "b": Column("deg"), "size": Column("deg", required=False)} | {
    name + suffix: Column(unit, required=False) for name, unit in MEASURED.items() for suffix in ("", "_error")
}


def read_fields(settings: Settings) -> tuple[Fields, list[str], list[str]]:
    """The fields; a line about each data set; and warnings about what was left out."""
    data_sets = {"data": settings.data} | {f"extra_data.{name}": data for name, data in settings.extra_data.items()}
    parts, lines, warnings = [], [], list[str]()
    if settings.extra_data and not settings.data.file:
        warnings.append("extra_data are fitted together with the shipped mock; give one of your tables as data.file")
    for key, data in data_sets.items():
        rows = read_table(data.table_source(key, SHIPPED_MOCK if key == "data" else None), COLUMNS)
        _check_rows(rows, key)
        reflex = _reflex(rows, key, data, settings.sun)
        if "v" in rows:
            part = bin_stars(rows, rows["v"] + reflex, key, data, warnings)
            kind = f"stars in {len(part):,} fields, {'with' if part.selection.any() else 'without'} distances"
        else:
            part = _as_fields(rows, reflex, key, data, warnings)
            kind = "fields" if data.file else "mock fields"
        frame = f"; {data.frame} velocities" if data.frame else ""
        filtered = f"; `where` left out {rows.filtered:,} rows" if rows.filtered else ""
        lines.append(f"{rows.file.name}: {len(rows):,} {kind}{frame}{filtered}")
        parts.append(part)
    fields = Fields.joined(parts)
    if len(fields) > MOST_FIELDS:
        raise InputError(f"the data hold {len(fields):,} fields, and the limit is {MOST_FIELDS:,}")
    return fields, lines, warnings


def mock_truth(settings: Settings) -> dict[str, float]:
    """The true values, if the shipped mock is fitted."""
    from astropy.table import Table

    return {} if settings.data.file else dict(Table.read(SHIPPED_MOCK, format="ascii.ecsv").meta["truth"])


def _check_rows(rows: Rows, key: str) -> None:
    averages = [name for name in OBSERVABLES if name in rows]
    if "v" in rows and averages:
        raise InputError(f"{rows.file}: has both v, a star's velocity, and {averages[0]}, a field's; use two data sets")
    for name in MEASURED:
        error = f"{name}_error"
        if error in rows and name not in rows:
            raise InputError(f"{rows.file}: has {error} but no column {name}; name it in [{key}.columns]")
        if name in OBSERVABLES and name in rows and error not in rows:
            raise InputError(f"{rows.file}: has {name} but no column {error}; name it in [{key}.columns]")
    if "v" not in rows and not averages:
        raise InputError(
            f"{rows.file}: has nothing to fit. Fields need a column v_mean, v_sigma or light, and single stars "
            f'a column v; name the file\'s own in [{key}.columns], as in v = "vlos"'
        )
    # NaN fails every comparison, so these let missing values through.
    rows.require(~(np.abs(rows["l"]) > 360), "l", "must be within ±360°")
    rows.require(~(np.abs(rows["b"]) > 90), "b", "must be within ±90°")
    for name in {"v", "v_mean", "v_sigma"} & set(rows):
        cause = f"is beyond {FASTEST} km/s; set {key}.units, or {key}.missing if it marks a missing value"
        rows.require(~(np.abs(rows[name]) > FASTEST), name, cause)


def _reflex(rows: Rows, key: str, data: DataSet, sun: Sun) -> np.ndarray:
    """What turns the rows' velocities into galactocentric ones."""
    if data.file is None:
        if data.frame == "heliocentric":
            raise InputError("data.frame: the shipped mock is galactocentric; give your own table as data.file")
    elif data.frame is None and ("v" in rows or "v_mean" in rows):
        raise InputError(
            f'{key}.frame: say whether the velocities in {rows.file} are "heliocentric" or "galactocentric"'
        )
    return solar_reflex(rows["l"], rows["b"], sun.velocity) if data.frame == "heliocentric" else np.zeros(len(rows))


def _as_fields(rows: Rows, reflex: np.ndarray, key: str, data: DataSet, warnings: list[str]) -> Fields:
    value, error = np.full((2, len(rows), 3), np.nan)
    for column, name in enumerate(OBSERVABLES):
        if name in rows:
            value[:, column], error[:, column] = rows[name], rows[f"{name}_error"]
            usable = (error[:, column] > 0) & np.isfinite(error[:, column])
            rows.require(usable | np.isnan(rows[name]), f"{name}_error", "must be a positive number")
    rows.require(~((value[:, 0] < 0) | (value[:, 0] > 1)), "light", "must be a fraction of the Galaxy's total, 0 to 1")
    rows.require(~(value[:, 2] <= 0), "v_sigma", "must be positive")
    value[:, 1] += reflex
    if "distance" in rows:
        warnings.append(f"{rows.file}: its column distance is ignored, since only single stars can have one")

    keep = ~np.isnan(value).all(axis=1)
    if not keep.any():
        raise InputError(f"{rows.file}: every measurement is missing")
    if not keep.all():
        warnings.append(
            f"left out {np.sum(~keep)} fields with no measurement, the first at {rows.place(np.argmin(keep))}"
        )
    if "size" not in rows and data.size is None:
        raise InputError(f"{rows.file}: has no column size; add one, or give all fields one side with {key}.size")
    size = rows["size"] if "size" in rows else np.full(len(rows), np.nan)
    size = np.where(np.isnan(size), data.size or np.nan, size)
    rows.require(((size > 0) & (size <= 90)) | ~keep, "size", "must be above 0° and at most 90°")
    for name in "lb":
        rows.require(~np.isnan(rows[name]) | ~keep, name, "a field needs a position")
    bounds = square_bounds(signed_longitude(rows["l"]), rows["b"], size)
    places = np.array([rows.place(row) for row in np.flatnonzero(keep)])
    sees_all = np.zeros((len(places), SHELLS))
    return Fields(np.full(len(places), key), places, bounds[keep], value[keep], error[keep], sees_all)
