"""Distances: from a colour-magnitude-metallicity table, from parallaxes, or as given."""

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.tables import Column, Rows, TableSource, read_table
from hpcgal.io.tables.headings import Heading, matching
from hpcgal.jeans.settings import DistancesSection
from hpcgal.observations import gaia
from hpcgal.observations.luminosity import distance_at

COLOURS = ("g_r", "g_i")
COLUMNS = (
    {name: Column("mag", required=False) for name in COLOURS}
    | gaia.columns("parallax", "parallax_error")
    | {"distance" + end: Column("kpc", required=False) for end in ("", "_error")}
)
SEQUENCE_COLUMNS = {"feh": Column(), "abs_mag": Column("mag")} | {name: COLUMNS[name] for name in COLOURS}
MAX_PARALLAX_ERROR = 0.2  # relative error, beyond which an inverse is no distance
MAX_MEDIAN_DISTANCE = 50.0  # kpc, for the median star


def g_minus_i(g_r: np.ndarray) -> np.ndarray:
    """The stellar locus, which is straight for dwarfs earlier than M0."""
    return g_r + (g_r - 0.07) / 2.34


def ivezic_magnitude(g_i: np.ndarray, feh: np.ndarray) -> np.ndarray:
    """M_r of a dwarf, by Ivezić et al. (2008)."""
    return np.polyval([0.0967, -1.267, 6.127, -12.97, 14.32, -5.06], g_i) + np.polyval([-0.18, -1.11, 4.5], feh)


def find_distances(rows: Rows, source: TableSource, section: DistancesSection) -> tuple[np.ndarray, np.ndarray]:
    """Distances and their errors; NaN where a star has none."""
    method = _method(rows, source, section)
    if method == "photometric":
        return _photometric(rows, section)
    name = "parallax" if method == "parallax" else "distance"
    if f"{name}_error" not in rows:
        raise InputError(f"{rows.file}: has {name} but no column {name}_error; name it in [data.columns]")
    value, error = rows[name], rows[f"{name}_error"]
    usable = (value > 0) & (error >= 0) & ((method == "given") | (error <= MAX_PARALLAX_ERROR * value))
    value = np.where(usable, value, np.nan)
    distance, error = (value, error) if method == "given" else (1 / value, error / value**2)
    if usable.any() and np.nanmedian(distance) > MAX_MEDIAN_DISTANCE:
        raise InputError(
            f"{rows.file}: the median distance is {np.nanmedian(distance):.3g} kpc; give the unit as data.units.{name}"
        )
    return distance, error


def _method(rows: Rows, source: TableSource, section: DistancesSection) -> str:
    needs = {"photometric": "feh, mag, and g_r or g_i", "parallax": "parallax", "given": "distance"}
    # Gaia's G stands in for a missing mag, but it is not the band of the main sequences.
    has_mag = "mag" in source.columns or ("mag" in rows and matching([Heading.parse(rows.file_names["mag"])], "mag"))
    coloured = has_mag and "feh" in rows and any(name in rows for name in COLOURS)
    possible = [
        name for name, has in zip(needs, (coloured, "parallax" in rows, "distance" in rows), strict=True) if has
    ]
    method = section.method or ("photometric" if section.file else None)
    if method and method not in possible:
        raise InputError(f"{rows.file}: distances.method = '{method}' needs the columns {needs[method]}")
    if not possible:
        raise InputError(f"{rows.file}: has no distances; they need the columns {'; or '.join(needs.values())}")
    if not method and len(possible) > 1:
        raise InputError(f"{rows.file}: allows {' and '.join(possible)} distances; choose one with distances.method")
    return method or possible[0]


def _photometric(rows: Rows, section: DistancesSection) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the distances that each colour gives, as in Zhang et al. (2013), section 3.1.1."""
    table = _sequences(section)
    colours = [name for name in COLOURS if name in rows and name in table]
    if not colours:
        raise InputError(f"{section.file}: shares no colour, g_r or g_i, with {rows.file}")
    each = np.array([distance_at(rows["mag"] - _look_up(table, name, rows[name], rows["feh"])) for name in colours])
    distance = each.mean(axis=0)
    return distance, np.hypot(section.scatter * distance, each.std(axis=0))


def _sequences(section: DistancesSection) -> dict[str, np.ndarray]:
    """Columns that trace the main sequence at several metallicities."""
    if not section.file:
        feh, g_r = (part.ravel() for part in np.meshgrid(np.linspace(-2.5, 0.6, 32), np.linspace(0.3, 1.2, 91)))
        return {"feh": feh, "g_r": g_r, "g_i": g_minus_i(g_r), "abs_mag": ivezic_magnitude(g_minus_i(g_r), feh)}
    rows = read_table(section.table_source("distances"), SEQUENCE_COLUMNS)
    for name in rows:
        rows.require(np.isfinite(rows[name]), name, "must be a number")
    _, sequence, lengths = np.unique(rows["feh"], return_inverse=True, return_counts=True)
    rows.require(lengths[sequence] > 1, "feh", "no other row has this value, but each feh needs a sequence of colours")
    if len(lengths) < 2:
        raise InputError(f"{rows.file}: needs sequences at two or more values of feh, to interpolate between")
    for name in set(COLOURS).intersection(rows):
        order = np.lexsort([rows[name], sequence])
        fading = np.ones(len(rows), bool)
        fading[order[1:]] = (np.diff(rows["abs_mag"][order]) > 0) | (np.diff(sequence[order]) > 0)
        rows.require(fading, "abs_mag", f"must rise with {name} at each feh; keep only the main sequence")
    return rows.arrays


def _look_up(table: dict[str, np.ndarray], name: str, colour: np.ndarray, feh: np.ndarray) -> np.ndarray:
    """Linear in colour along the two nearest sequences, then between them. NaN outside the table."""
    levels, found = np.unique(table["feh"]), np.full(len(feh), np.nan)
    upper = np.clip(np.searchsorted(levels, feh), 1, len(levels) - 1)
    for index in np.unique(upper):
        pair = levels[index - 1 : index + 1]
        stars = np.flatnonzero((upper == index) & (feh >= pair[0]) & (feh <= pair[1]))
        ends = []
        for level in pair:
            x, y = table[name][table["feh"] == level], table["abs_mag"][table["feh"] == level]
            ends.append(np.interp(colour[stars], np.sort(x), y[np.argsort(x)], np.nan, np.nan))
        found[stars] = ends[0] + (ends[1] - ends[0]) * (feh[stars] - pair[0]) / (pair[1] - pair[0])
    return found
