"""Stars, however they are given, as Galactocentric positions and velocities."""

from os import PathLike
from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.tables import Column, TableSource, is_table, peek, read_table
from hpcgal.io.tables.headings import matching
from hpcgal.observations import gaia
from hpcgal.observations.frames import direction, motion_axes
from hpcgal.observations.sun import GivenSun, Sun
from hpcgal.quantities import has_unit, holds_quantities, rows_of
from hpcgal.units import KMS_PER_KPC_MASYR

POSITION = dict.fromkeys("xyz", Column("kpc"))
VELOCITY = {f"v{axis}": Column("km/s", aliases=(f"v_{axis}",)) for axis in "xyz"}
# Each list holds the ways to give one thing, the preferred one first.
DIRECTIONS = [gaia.columns("ra", "dec"), gaia.columns("l", "b")]
DISTANCES = [{"distance": Column("kpc")}, gaia.columns("parallax")]
PROPER_MOTIONS = [
    {"pmra": Column("mas/yr", aliases=("pm_ra_cosdec",)), "pmdec": Column("mas/yr", aliases=("pm_dec", "pmDE"))},
    dict.fromkeys(("pm_l_cosb", "pm_b"), Column("mas/yr")),
]
RADIAL_VELOCITIES = [gaia.columns("radial_velocity")]


def phase_space(stars: Any, sun: GivenSun = None) -> np.ndarray:
    """Galactocentric positions and velocities of stars.

    Every library call that takes stars reads them this way. A star with a missing value, or with a parallax that is
    not positive, has NaN.

    Parameters
    ----------
    stars : array, table, path or SkyCoord
        An array has shape (n, 6) or (6,). A table is an astropy Table, a DataFrame or a dictionary. It has either
        `x y z vx vy vz`, or `ra dec` (or `l b`), `distance` (or `parallax`), `pmra pmdec` (or `pm_l_cosb pm_b`) and
        `radial_velocity`. Columns without units are in kpc, km/s, degrees, mas and mas/yr.
    sun : Sun, dict or Galactocentric frame, optional
        From where stars on the sky are seen.

    Returns
    -------
    array of shape (n, 6)
        x, y, z in kpc and vx, vy, vz in km/s. The Sun is at x < 0, and the disc has L_z < 0.

    Examples
    --------
    >>> star = {"l": [90], "b": [0], "parallax": [0.5], "pmra": [0], "pmdec": [0], "radial_velocity": [-20]}
    >>> phase_space(star, {"distance": 8, "height": 0, "velocity": [10, 240, 7]}).round(6) + 0
    array([[ -8.,   2.,   0.,  10., 220.,   7.]])
    """
    if _has_names(stars):
        return _converted(stars, Sun.of(sun), moving=True)
    if has_unit(stars) or holds_quantities(stars):
        raise InputError("stars: one unit cannot fit positions and velocities; give a table, or two arguments")
    return rows_of(6, stars, "", "stars")


def positions(stars: Any, sun: GivenSun = None) -> np.ndarray:
    """Galactocentric positions of stars, of shape (n, 3) and in kpc. See `phase_space`, which also needs velocities.

    Examples
    --------
    >>> positions({"l": [180], "b": [0], "distance": [2]}, {"distance": 8, "height": 0}).round(6) + 0
    array([[-10.,   0.,   0.]])
    """
    if _has_names(stars):
        return _converted(stars, Sun.of(sun), moving=False)
    return rows_of(3, stars, "kpc", "x")


def on_sky(stars: Any) -> bool:
    """Whether the stars are placed relative to the Sun, and so need a bar's angle before they meet a barred model.

    Examples
    --------
    >>> on_sky({"l": [15], "b": [0], "distance": [5]}), on_sky({"x": [3], "y": [0], "z": [0]})
    (True, False)
    """
    return _is_coordinate(stars) or (_has_names(stars) and not _Headings(stars).has(POSITION))


def _is_coordinate(stars: Any) -> bool:
    return hasattr(type(stars), "transform_to")


def _has_names(stars: Any) -> bool:
    return isinstance(stars, str | PathLike) or _is_coordinate(stars) or is_table(stars)


class _Headings:
    def __init__(self, stars: Any) -> None:
        self.source = TableSource.of(stars, "stars")
        self.table = peek(self.source, [*POSITION, *gaia.SKY])

    def has(self, columns: dict[str, Column]) -> bool:
        headings = self.table.headings
        return all(any(matching(headings, n) for n in (name, *column.aliases)) for name, column in columns.items())

    def first(self, choices: list[dict[str, Column]]) -> dict[str, Column]:
        return next((columns for columns in choices if self.has(columns)), {})


def _converted(stars: Any, sun: Sun, moving: bool) -> np.ndarray:
    if _is_coordinate(stars):
        return _from_coordinate(stars, sun, moving)
    found, cartesian = _Headings(stars), POSITION | (VELOCITY if moving else {})
    needs = [DIRECTIONS, DISTANCES, *[PROPER_MOTIONS, RADIAL_VELOCITIES] * moving]
    chosen, name = [found.first(choices) for choices in needs], found.source.file
    if found.has(POSITION) and all(chosen):
        raise InputError(f"{name} has x, y, z and sky coordinates too, which may disagree. Keep one set of columns.")
    if found.has(cartesian):
        rows = read_table(found.source, cartesian, found.table)
        return np.column_stack([rows[column] for column in cartesian])
    if not all(chosen):
        absent = [choices for choices, columns in zip(needs, chosen, strict=True) if not columns]
        lacking = "; ".join(" or ".join(" and ".join(columns) for columns in choices) for choices in absent)
        raise InputError(
            f"{name} needs the columns {' '.join(cartesian)}, or else sky coordinates, for which it lacks: {lacking}. "
            f"Its columns are: {', '.join(heading.name for heading in found.table.headings)}."
        )
    rows = read_table(found.source, {key: column for part in chosen for key, column in part.items()}, found.table)
    l, b = gaia.galactic_positions(rows, found.source)
    length = rows["distance" if "distance" in rows else "parallax"]
    if "distance" in rows:
        rows.require(~(length < 0), "distance", "must not be negative")
    distance = length if "distance" in rows else 1 / np.where(length > 0, length, np.nan)
    away = direction(l, b)
    position = sun.position(sun.level(away), distance)
    if not moving:
        return position.T
    if "pmra" in rows:
        (east, north, _), motions = motion_axes(l, b), (rows["pmra"], rows["pmdec"])
    else:
        (east, north), motions = (direction(l + 90, 0 * b), direction(l, b + 90)), (rows["pm_l_cosb"], rows["pm_b"])
    velocity = KMS_PER_KPC_MASYR * distance * (motions[0] * east + motions[1] * north) + rows["radial_velocity"] * away
    return np.hstack([position.T, sun.level(velocity).T + sun.velocity])


def _from_coordinate(stars: Any, sun: Sun, moving: bool) -> np.ndarray:
    """Astropy would take a missing distance as 1 and a missing motion as 0, so they are looked for first."""
    data = stars.data
    if len(data.components) < 3 or not data.to_cartesian().x.unit.is_equivalent("kpc"):
        raise InputError("stars: the SkyCoord has no distance")
    if moving and len(getattr(data.differentials.get("s"), "components", ())) < 3:
        raise InputError("stars: the SkyCoord needs both proper motions and a radial velocity")
    if hasattr(stars, "galcen_distance") and getattr(stars, "frame", stars).name == "galactocentric":
        parts = [stars.cartesian.xyz.to_value("kpc"), *([stars.velocity.d_xyz.to_value("km/s")] if moving else [])]
        return np.moveaxis(np.concatenate(parts), 0, -1)
    from astropy.coordinates import ICRS

    seen = stars.transform_to(ICRS()).ravel()
    seen.set_representation_cls("spherical", s="sphericalcoslat")
    names = "ra", "dec", "distance", *("pm_ra_cosdec", "pm_dec", "radial_velocity") * moving
    return _converted({name: getattr(seen, name) for name in names}, sun, moving).reshape(*stars.shape, -1)
