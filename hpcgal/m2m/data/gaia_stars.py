"""Single stars with Gaia's columns, turned into Galactic ones."""

from dataclasses import replace

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.tables import Column, Rows, TableSource, read_table, refuse_placeholders
from hpcgal.io.tables.raw import RawTable
from hpcgal.observations import gaia
from hpcgal.observations.frames import motion_axes

MOTIONS = "pmra", "pmdec", "radial_velocity"
COLUMNS = gaia.columns(*gaia.SKY, *MOTIONS, *(f"{name}_error" for name in MOTIONS), "pmra_pmdec_corr")
COLUMNS |= dict.fromkeys(("distance", "distance_error"), Column("kpc", required=False))
MOTION_NAMES = [spelling for name in MOTIONS for spelling in (name, *COLUMNS[name].aliases)]
RENAMED = {"radial_velocity": "v", "radial_velocity_error": "v_error"}


def are_named(source: TableSource) -> bool:
    return bool({*source.columns, *source.units} & set(COLUMNS) - {"l", "b", "distance", "distance_error"})


def read(source: TableSource, peeked: RawTable | None = None) -> Rows:
    """With the columns of any table of stars: l, b, v, pm_l, pm_b, distance and their errors."""
    rows = read_table(source, COLUMNS, peeked)
    refuse_placeholders(rows, source)
    l, b = gaia.galactic_positions(rows, source)
    kept = {RENAMED.get(name, name): name for name in (*RENAMED, "distance", "distance_error") if name in rows}
    arrays = {"l": l, "b": b} | {ours: rows[name] for ours, name in kept.items()}
    if "pmra" in rows or "pmdec" in rows:
        arrays |= _galactic_proper_motions(rows, l, b)
    units = {name: "mas/yr" if name.startswith("pm") else rows.units.get(kept.get(name, ""), "deg") for name in arrays}
    return replace(
        rows,
        arrays=arrays,
        units=units,
        file_names={ours: rows.file_names.get(name, name) for ours, name in kept.items()},
    )


def _galactic_proper_motions(rows: Rows, l: np.ndarray, b: np.ndarray) -> dict[str, np.ndarray]:
    for pair in (("pmra", "pmdec"), ("pmra_error", "pmdec_error")):
        if (pair[0] in rows) != (pair[1] in rows):
            raise InputError(f"{rows.file}: has only one of {' and '.join(pair)}; both are needed")
    # The cosine and sine of the angle between the two systems, from the unit vector along l.
    east, north, _ = motion_axes(l, b)
    cos, sin = (axis[1] * np.cos(np.radians(l)) - axis[0] * np.sin(np.radians(l)) for axis in (east, north))
    motions = {"pm_l": cos * rows["pmra"] + sin * rows["pmdec"], "pm_b": cos * rows["pmdec"] - sin * rows["pmra"]}
    if "pmra_error" not in rows:
        return motions
    for name in ("pmra_error", "pmdec_error"):
        rows.require(~(rows[name] < 0) & ~np.isinf(rows[name]), name, "must be finite and not negative")
    correlation = np.nan_to_num(rows["pmra_pmdec_corr"]) if "pmra_pmdec_corr" in rows else np.zeros(len(rows))
    rows.require(np.abs(correlation) <= 1, "pmra_pmdec_corr", "must be from −1 to 1")
    ra, dec = rows["pmra_error"], rows["pmdec_error"]
    cross = correlation * ra * dec
    error_l = np.sqrt(np.maximum((cos * ra) ** 2 + (sin * dec) ** 2 + 2 * cos * sin * cross, 0))
    error_b = np.sqrt(np.maximum((sin * ra) ** 2 + (cos * dec) ** 2 - 2 * cos * sin * cross, 0))
    covariance = cos * sin * (dec**2 - ra**2) + (cos**2 - sin**2) * cross
    correlation = np.clip(covariance / np.maximum(error_l * error_b, 1e-300), -1, 1)
    return motions | {"pm_l_error": error_l, "pm_b_error": error_b, "pm_correlation": correlation}
