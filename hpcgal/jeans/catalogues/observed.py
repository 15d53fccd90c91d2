"""A table of observables: its cuts, and heights and velocities with their errors."""

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.errors import InputError
from hpcgal.io.tables import Column, Rows, TableSource
from hpcgal.jeans.catalogues import distances, populations
from hpcgal.jeans.catalogues.complete import CompleteTracers
from hpcgal.jeans.catalogues.plain import FASTEST, MARKER, check_errors
from hpcgal.jeans.catalogues.plates import PlateTracers, read_plates
from hpcgal.jeans.catalogues.stars import Stars, Tracers
from hpcgal.jeans.settings import Settings
from hpcgal.observations.frames import direction, motion_axes, to_galactic
from hpcgal.units import KMS_PER_KPC_MASYR

MOTIONS = {"pmra": "mas/yr", "pmdec": "mas/yr", "radial_velocity": "km/s"}
COLUMNS = (
    {name: Column("deg", required=False) for name in ("l", "b", "ra", "dec")}
    | {name + end: Column(unit) for name, unit in MOTIONS.items() for end in ("", "_error")}
    | {name: Column(required=False) for name in ("pmra_pmdec_corr", "snr", "logg")}
    | {"mag": Column("mag", required=False), "plate": Column(required=False, kind="label")}
    | distances.COLUMNS
    | populations.COLUMNS
)
SUN_HEIGHT = 0.0208  # kpc, astropy's
SUN_IN_PLANE = (10.0, 5.2)  # km/s, the paper's U and V
MANY = 0.05  # of the stars


class ObservedCatalogue:
    sun_height = SUN_HEIGHT

    def __init__(self, rows: Rows, plates: TableSource | None, settings: Settings, reporter: Reporter) -> None:
        self._settings, cuts = settings, settings.cuts
        l, b = _galactic(rows)
        distance, distance_error = distances.find_distances(rows, settings.distances)
        targeted = _within(rows, "mag", cuts.mag) & _within(rows, "g_r", cuts.g_r)
        measured = targeted & _above(rows, "snr", cuts.snr_min) & np.isfinite(l + b) & _has_motions(rows)
        dwarfs = measured & _above(rows, "logg", cuts.logg_min)
        names, numbers = populations.assign(rows, settings.populations, reporter)
        members = dwarfs & (numbers != populations.NONE)
        usable = members & np.isfinite(distance + distance_error)
        reporter.say(
            f"{rows.file.name}: of {len(rows):,} stars, {targeted.sum():,} pass the colour and magnitude cuts, "
            f"{measured.sum():,} are well measured, {dwarfs.sum():,} are dwarfs, {members.sum():,} are in a "
            f"population, and {usable.sum():,} have a distance."
        )
        if np.sum(members & ~usable) > MANY * members.sum():
            reporter.warn(
                f"{np.sum(members & ~usable):,} stars have no distance, the first at "
                f"{rows.place(np.argmax(members & ~usable))}: they lie outside the colour-magnitude table, or their "
                f"parallaxes are worse than {distances.WORST_PARALLAX:.0%}. A loss that varies with z is a bias"
            )
        self.names, numbers = populations.renumbered(numbers, usable, names, "after the cuts", reporter)
        kept = usable & (numbers != populations.NONE)
        self.arrays = populations.abundance_map(rows, dwarfs)
        self._plates = None
        if plates:
            self._plates = read_plates(plates, rows, direction(l, b), measured, settings, reporter)
            self.arrays |= {f"plates/{name}": getattr(self._plates, name) for name in ("name", "l", "b", "weight")}
        self._columns = {name: rows[name][kept] for name in rows if COLUMNS[name].kind == "number"}
        self._columns |= {"distance": distance[kept], "distance_error": distance_error[kept]}
        self._numbers, self._axes = numbers[kept], motion_axes(l[kept], b[kept])
        stars, slow = self._stars(1.0)[0], np.ones(len(rows), bool)
        slow[kept] = np.abs(stars.vz) < FASTEST
        rows.require(slow, "radial_velocity", f"with the proper motion, gives a vz above {FASTEST:g} km/s; {MARKER}")
        check_errors(rows, stars.vz, stars.vz_error, "the errors of pmra, pmdec and radial_velocity")

    def tracers(self, scale: float, settings: Settings, reporter: Reporter) -> Tracers:
        stars, radius = self._stars(scale)
        inner, outer = settings.volume.radii
        near = (radius >= inner) & (radius < outer)
        counts = np.bincount(stars.population[near], minlength=len(self.names))
        if counts.min() < 2:
            raise InputError(f"volume.radii: population {self.names[np.argmin(counts)]} has no stars in this range")
        if not self._plates:
            return CompleteTracers(stars[near], self.names, settings.seed, reporter)
        abs_mag = self._columns["mag"] - distances.modulus(scale * self._columns["distance"])
        return PlateTracers(stars[near], radius[near], abs_mag[near], self._plates, settings)

    def _stars(self, scale: float) -> tuple[Stars, np.ndarray]:
        """The stars, and their Galactocentric radii. Errors are propagated linearly."""
        columns, axes, settings = self._columns, self._axes, self._settings
        distance = scale * columns["distance"]
        x, y, z = distance * axes[2]
        x = x - settings.sun.distance
        radius = np.hypot(x, y)
        speed = np.array([*[KMS_PER_KPC_MASYR * distance] * 2, np.ones_like(distance)])
        motion, error = (speed * [columns[name + end] for name in MOTIONS] for end in ("", "_error"))
        correlation = np.clip(np.nan_to_num(columns.get("pmra_pmdec_corr", 0.0)), -1, 1)

        def along(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """A component of the velocity, and its change with each of four independent errors."""
            east, north, away = shares * error
            stretch = (shares * motion)[:2].sum(axis=0) * columns["distance_error"] / columns["distance"]
            changes = [east + correlation * north, np.sqrt(1 - correlation**2) * north, away, stretch]
            return (shares * motion).sum(axis=0), np.array(changes)

        vz, vz_changes = along(axes[:, 2])
        vR, vR_changes = along((axes[:, 0] * x + axes[:, 1] * y) / radius)
        vR += (SUN_IN_PLANE[0] * x + (SUN_IN_PLANE[1] + settings.rotation.speed) * y) / radius
        vz_error, covariance = np.linalg.norm(vz_changes, axis=0), (vz_changes * vR_changes).sum(axis=0)
        return Stars(self._numbers, z, vz, vz_error, vR, covariance), radius


def _galactic(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    longitude, latitude = ("l", "b") if "l" in rows and "b" in rows else ("ra", "dec")
    if longitude not in rows or latitude not in rows:
        raise InputError(f"{rows.file}: needs columns l and b, or ra and dec; name them in [data.columns]")
    rows.require(~(np.abs(rows[longitude]) > 360), longitude, "must be within ±360°")
    rows.require(~(np.abs(rows[latitude]) > 90), latitude, "must be within ±90°")
    return (rows["l"], rows["b"]) if longitude == "l" else to_galactic(rows["ra"], rows["dec"])


def _has_motions(rows: Rows) -> np.ndarray:
    """SDSS marks a missing proper motion by an error that is not positive."""
    return np.all([np.isfinite(rows[n] + rows[f"{n}_error"]) & (rows[f"{n}_error"] > 0) for n in MOTIONS], axis=0)


def _within(rows: Rows, name: str, limits: tuple[float, float] | None) -> np.ndarray:
    if limits is None:
        return np.ones(len(rows), bool)
    if name not in rows:
        raise InputError(f"{rows.file}: has no column {name}, which [cuts] tests; name it in [data.columns]")
    return (rows[name] >= limits[0]) & (rows[name] <= limits[1])


def _above(rows: Rows, name: str, least: float | None) -> np.ndarray:
    return _within(rows, name, None if least is None else (np.nextafter(least, np.inf), np.inf))
