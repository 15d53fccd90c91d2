"""A table of observables: its cuts (Zhang et al. (2013), section 2), and heights and velocities with errors."""

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.errors import InputError
from hpcgal.io.tables import Column, Rows, TableSource
from hpcgal.jeans.data import distances, populations
from hpcgal.jeans.data.complete import CompleteTracers
from hpcgal.jeans.data.plain import MAX_SPEED, MISSING_ADVICE, check_errors
from hpcgal.jeans.data.plates import PlateTracers, read_plates
from hpcgal.jeans.data.stars import SelectedTracers, TracerStars
from hpcgal.jeans.settings import Settings
from hpcgal.observations import gaia
from hpcgal.observations.frames import direction, motion_axes
from hpcgal.observations.luminosity import modulus
from hpcgal.units import KMS_PER_KPC_MASYR

MOTIONS = "pmra", "pmdec", "radial_velocity"
COLUMNS = (
    gaia.columns(*gaia.SKY)
    | gaia.columns(*(name + end for name in MOTIONS for end in ("", "_error")), required=True)
    | gaia.columns("pmra_pmdec_corr", "mag")
    | {name: Column(required=False) for name in ("snr", "logg")}
    | {"plate": Column(required=False, kind="label")}
    | distances.COLUMNS
    | populations.COLUMNS
)
MAX_SHARE_LOST = 0.05  # of the stars


class ObservedCatalogue:
    def __init__(
        self, rows: Rows, source: TableSource, plates: TableSource | None, settings: Settings, reporter: Reporter
    ) -> None:
        self._settings, self.sun_height, cuts = settings, settings.sun.height, settings.cuts
        l, b = gaia.galactic_positions(rows, source)
        distance, distance_error = distances.find_distances(rows, source, settings.distances)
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
        if np.sum(members & ~usable) > MAX_SHARE_LOST * members.sum():
            reporter.warn(
                f"{np.sum(members & ~usable):,} stars have no distance, the first at "
                f"{rows.place(np.argmax(members & ~usable))}: they lie outside the colour-magnitude table, or their "
                f"parallaxes are worse than {distances.MAX_PARALLAX_ERROR:.0%}. A loss that varies with z is a bias"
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
        slow[kept] = np.abs(stars.vz) < MAX_SPEED
        rows.require(
            slow, "radial_velocity", f"with the proper motion, gives a vz above {MAX_SPEED:g} km/s; {MISSING_ADVICE}"
        )
        check_errors(rows, stars.vz, stars.vz_error, "the errors of pmra, pmdec and radial_velocity")

    def tracers(self, scale: float, settings: Settings, reporter: Reporter) -> SelectedTracers:
        stars, radius = self._stars(scale)
        inner, outer = settings.volume.radii
        near = (radius >= inner) & (radius < outer)
        counts = np.bincount(stars.population[near], minlength=len(self.names))
        if counts.min() < 2:
            raise InputError(f"volume.radii: population {self.names[np.argmin(counts)]} has no stars in this range")
        if not self._plates:
            return CompleteTracers(stars[near], self.names, settings.seed, reporter)
        abs_mag = self._columns["mag"] - modulus(scale * self._columns["distance"])
        return PlateTracers(stars[near], radius[near], abs_mag[near], self._plates, settings)

    def _stars(self, scale: float) -> tuple[TracerStars, np.ndarray]:
        """The stars, and their Galactocentric radii (eq. 10). Errors are propagated linearly."""
        columns, axes, settings = self._columns, self._axes, self._settings
        distance = scale * columns["distance"]
        x, y, z = distance * axes[2]
        x = x - settings.sun.distance
        radius = np.hypot(x, y)
        speed = np.array([*[KMS_PER_KPC_MASYR * distance] * 2, np.ones_like(distance)])
        motion, error = (speed * [columns[name + end] for name in MOTIONS] for end in ("", "_error"))
        correlation = np.clip(np.nan_to_num(columns.get("pmra_pmdec_corr", 0.0)), -1, 1)

        def along(projection: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """A component of the velocity, and its change with each of four independent errors."""
            east, north, away = projection * error
            from_distance = (projection * motion)[:2].sum(axis=0) * columns["distance_error"] / columns["distance"]
            changes = [east + correlation * north, np.sqrt(1 - correlation**2) * north, away, from_distance]
            return (projection * motion).sum(axis=0), np.array(changes)

        vz, vz_changes = along(axes[:, 2])
        vR, vR_changes = along((axes[:, 0] * x + axes[:, 1] * y) / radius)
        vR += (settings.sun.velocity[0] * x + settings.sun.velocity[1] * y) / radius
        vz_error, covariance = np.linalg.norm(vz_changes, axis=0), (vz_changes * vR_changes).sum(axis=0)
        return TracerStars(self._numbers, z, vz, vz_error, vR, covariance), radius


def _has_motions(rows: Rows) -> np.ndarray:
    """SDSS marks a missing proper motion by an error that is not positive."""
    return np.all([np.isfinite(rows[n] + rows[f"{n}_error"]) & (rows[f"{n}_error"] > 0) for n in MOTIONS], axis=0)


def _within(rows: Rows, name: str, limits: tuple[float, float] | None) -> np.ndarray:
    if limits is None:
        return np.ones(len(rows), bool)
    if name not in rows:
        raise InputError(f"{rows.file}: has no column {name}, which [cuts] tests; name it in [data.columns]")
    return (rows[name] >= limits[0]) & (rows[name] <= limits[1])


def _above(rows: Rows, name: str, limit: float | None) -> np.ndarray:
    return _within(rows, name, None if limit is None else (np.nextafter(limit, np.inf), np.inf))
