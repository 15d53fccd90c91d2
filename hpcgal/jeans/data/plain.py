"""A plain table of heights and vertical velocities."""

from dataclasses import replace

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.errors import InputError
from hpcgal.io.tables import Column, Rows
from hpcgal.jeans.data import populations
from hpcgal.jeans.data.complete import CompleteTracers
from hpcgal.jeans.data.stars import SelectedTracers, TracerStars
from hpcgal.jeans.settings import CutsSection, Settings

COLUMNS = populations.COLUMNS | {
    "z": Column("kpc"),
    "vz": Column("km/s", aliases=("v_z",)),
    "vz_error": Column("km/s", required=False, aliases=("v_z_error", "e_vz", "vz_err")),
    "vR": Column("km/s", required=False, aliases=("v_R",)),
    "vR_error": Column("km/s", required=False, aliases=("v_R_error", "e_vR", "vR_err")),
    "vR_vz_corr": Column(required=False),
}
MAX_SPEED = 900.0  # km/s, well above the escape speed
TYPICAL = {"z": (0.005, 10.0), "vz": (1.0, 200.0)}  # the median absolute deviations that a disc can have
MAX_CORRELATION = 0.5  # a correlation of vR with vz, far above any disc's
MISSING_ADVICE = "set data.missing if it marks a missing value"


class PlainCatalogue:
    sun_height = 0.0  # its heights may already be measured from the plane

    def __init__(self, rows: Rows, settings: Settings, reporter: Reporter) -> None:
        _check(rows, settings)
        if settings.cuts != CutsSection():
            reporter.say(f"{rows.file.name} is a plain table, so [cuts] do not apply; data.where can choose rows.")
        zeros = np.zeros(len(rows))
        error, radial_error, correlation = (
            rows.arrays.get(name, zeros) for name in ("vz_error", "vR_error", "vR_vz_corr")
        )
        placed, moving = np.isfinite(rows["z"]), np.isfinite(rows["vz"] + error)
        if "vz_error" not in rows:
            reporter.warn(f"{rows.file.name} has no column vz_error, so its velocities are taken as exact")
        for lacking, text in (
            (~placed, "have no z, and are left out"),
            (placed & ~moving, "have no vz or no vz_error, and count only towards the density"),
        ):
            if lacking.any():
                reporter.warn(f"{lacking.sum():,} stars {text}; the first is at {rows.place(np.argmax(lacking))}")
        names, numbers = populations.assign(rows, settings.populations, reporter)
        self.names, numbers = populations.renumbered(numbers, placed & moving, names, f"in {rows.file.name}", reporter)
        check_errors(rows, rows["vz"][moving], error[moving], "vz_error")
        radial = rows.arrays.get("vR", zeros + np.nan)
        covariance = np.nan_to_num(correlation * radial_error * error)
        stars = TracerStars(numbers, rows["z"], np.where(moving, rows["vz"], np.nan), error, radial, covariance)
        self._stars = stars[placed & (numbers != populations.NONE)]
        self.arrays = populations.abundance_map(rows, placed)

    def tracers(self, scale: float, settings: Settings, reporter: Reporter) -> SelectedTracers:
        """How a velocity depends on its distance is not known here, so only heights are scaled."""
        return CompleteTracers(replace(self._stars, z=scale * self._stars.z), self.names, settings.seed, reporter)


def check_errors(rows: Rows, vz: np.ndarray, error: np.ndarray, columns: str) -> None:
    """Velocities scatter by at least their errors, so far larger ones have the wrong unit."""
    # For Gaussian errors alone, this median would be 0.67.
    if np.median(np.abs(vz - np.median(vz)) / np.maximum(error, 1e-6)) < 0.4:
        raise InputError(
            f"{rows.file}: vz scatters by less than its error, typically {np.median(error):.3g} km/s; "
            f"check {columns}: give standard deviations, and their unit in [data.units]"
        )


def _check(rows: Rows, settings: Settings) -> None:
    for name, (low, high) in TYPICAL.items():
        values = rows[name][np.isfinite(rows[name])]
        spread = np.median(np.abs(values - np.median(values))) if len(values) else 0.0
        if len(values) >= populations.MIN_STARS and not low <= spread <= high:
            raise InputError(
                f"{rows.file}: {name} spreads over {spread:.3g} {COLUMNS[name].unit}, which no disc's stars do; "
                f"check the column, and give its unit as data.units.{name}"
            )
    # NaN fails every comparison, so these let missing values through.
    for name in {"vz", "vR"}.intersection(rows):
        rows.require(~(np.abs(rows[name]) > MAX_SPEED), name, f"is too fast for a star of the Galaxy; {MISSING_ADVICE}")
    for name in {"vz_error", "vR_error"}.intersection(rows):
        rows.require(
            ~(rows[name] < 0) & ~np.isinf(rows[name]), name, f"must be positive, or 0 if exact; {MISSING_ADVICE}"
        )
    if "vR" in rows and settings.tilt.include:
        _check_radial(rows)
    if "vR_vz_corr" in rows:
        rows.require(~(np.abs(rows["vR_vz_corr"]) > 1), "vR_vz_corr", "must be between −1 and 1")
    if (rows["vz"] > 0).any() and not (rows["vz"] < 0).any() and "vertical_velocity" in settings.sun.fit:
        raise InputError(f"{rows.file}: no vz is negative; if these are speeds |vz|, set sun.vertical_velocity = 0")


def _check_radial(rows: Rows) -> None:
    """A column named vr is as often the velocity along the line of sight, which would pass for a huge tilt."""
    pairs = np.array([rows["vR"], np.sign(rows["z"]) * rows["vz"]])
    pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
    if pairs.shape[1] >= populations.MIN_STARS and np.cov(pairs)[0, 1] > MAX_CORRELATION * pairs.std(axis=1).prod():
        raise InputError(
            f"{rows.file}: column {rows.file_names['vR']} follows vz as a line-of-sight velocity does, but vR must be "
            "the Galactocentric radial velocity; rename the column, or set tilt.include = false"
        )
