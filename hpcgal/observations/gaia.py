"""Gaia's columns, under the archive's names and VizieR's, for every method that reads stars on the sky."""

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.tables import Column, Rows, TableSource
from hpcgal.observations.frames import to_galactic

MEASURED = {"parallax": "mas", "pmra": "mas/yr", "pmdec": "mas/yr", "radial_velocity": "km/s"}
CORRELATIONS = "parallax_pmra_corr", "parallax_pmdec_corr", "pmra_pmdec_corr"
SKY = "ra", "dec", "l", "b"
UNITS = dict.fromkeys(SKY, "deg") | {"mag": "mag"} | dict.fromkeys(CORRELATIONS, "")
UNITS |= {name + end: unit for name, unit in MEASURED.items() for end in ("", "_error")}
ALIASES = {
    "ra": "RA_ICRS", "dec": "DE_ICRS", "l": "GLON", "b": "GLAT", "mag": "phot_g_mean_mag Gmag",
    "parallax": "Plx", "pmdec": "pmDE", "radial_velocity": "RV",
    "parallax_error": "e_Plx", "pmra_error": "e_pmRA", "pmdec_error": "e_pmDE", "radial_velocity_error": "e_RV",
    "parallax_pmra_corr": "PlxpmRAcor", "parallax_pmdec_corr": "PlxpmDEcor", "pmra_pmdec_corr": "pmRApmDEcor",
}  # fmt: skip
SOURCE_ID = Column(required=False, kind="label", aliases=("Source",))


def columns(*names: str, required: bool = False) -> dict[str, Column]:
    """What `read_table` should look for, with each column's unit and other names."""
    return {name: Column(UNITS[name], required, aliases=tuple(ALIASES.get(name, "").split())) for name in names}


def galactic_positions(rows: Rows, source: TableSource) -> tuple[np.ndarray, np.ndarray]:
    """l from 0 to 360°, and b: from ra and dec if the table has them, unless the user has named l or b."""
    equatorial = "ra" in rows and "dec" in rows and not {"l", "b"} & set(source.columns)
    longitude, latitude = ("ra", "dec") if equatorial else ("l", "b")
    if longitude not in rows or latitude not in rows:
        raise InputError(
            f'{rows.file}: needs columns ra and dec, or l and b; name them in [{source.section}.columns]: ra = "NAME"'
        )
    # NaN fails every comparison, so these let missing values through.
    rows.require(~(np.abs(rows[longitude]) > 360), longitude, "must be within ±360°")
    rows.require(~(np.abs(rows[latitude]) > 90), latitude, "must be within ±90°")
    return to_galactic(rows["ra"], rows["dec"]) if equatorial else (rows["l"] % 360, rows["b"])
