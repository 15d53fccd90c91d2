"""Tables to a catalogue of the stars that the survey's model can hold."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.tables import MemoryTable, Rows, read_table, refuse_copies, refuse_placeholders
from hpcgal.observations import gaia
from hpcgal.observations.gaia import CORRELATIONS, MEASURED
from hpcgal.runtime.ranks import Ranks
from hpcgal.survey.data.catalogue import CORRELATED, NO_IDENTIFIER, StarCatalogue
from hpcgal.survey.data.observer import Survey
from hpcgal.survey.settings import DataSection

KINDS = dict(zip(MEASURED, ("parallax", "proper_motion", "proper_motion", "radial_velocity"), strict=True))
MAX_VALUE = 3e5  # no star has such a value in any of the measured units
MAX_PARALLAX_ERROR = 0.05  # of the parallax at selection.distance_max
COLUMNS = gaia.columns(*gaia.UNITS) | {"source_id": gaia.SOURCE_ID}


@dataclass
class StarCounts:
    """What was read, what was left out and why, and the messages that say so."""

    used: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    lines: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_stars(data_sets: dict[str, DataSection], survey: Survey, ranks: Ranks) -> tuple[StarCatalogue, StarCounts]:
    """Collective. This rank's share of the stars in data sets, which are named by their sections."""
    parts = [StarCatalogue.empty()]

    def read() -> StarCounts:
        star_counts, tables = StarCounts(), []
        for number, (key, data) in enumerate(data_sets.items()):
            rows = read_table(source := data.table_source(key), COLUMNS)
            ignored = [name + end for name in MEASURED if KINDS[name] in data.ignore for end in ("", "_error")]
            tables.append(rows.without(ignored))
            refuse_placeholders(tables[-1], source)
            stars = _usable(_catalogue(rows, number, key, data, star_counts), rows, survey, star_counts)
            measured = zip(MEASURED, np.sum(~np.isnan(stars.values), axis=1), strict=True)
            counts = ", ".join(f"{count:,} {name}" for name, count in measured)
            filtered = f"; `where` left out {rows.filtered:,} rows" * bool(rows.filtered)
            star_counts.lines.append(f"{rows.file.name}: {len(stars):,} stars, with {counts}{filtered}")
            if renamed := [f"{theirs} as {ours}" for ours, theirs in rows.file_names.items() if theirs.lower() != ours]:
                star_counts.lines.append(f"{rows.file.name}: read {', '.join(renamed)}")
            star_counts.used += len(stars)
            parts.append(stars)
        _refuse_repeats(np.concatenate([part.origin[2] for part in parts]), [data.file for data in data_sets.values()])
        refuse_copies(tables)
        return star_counts

    star_counts = ranks.on_root(read)
    return StarCatalogue.joined(parts).dealt(ranks), star_counts


def _catalogue(rows: Rows, number: int, key: str, data: DataSection, star_counts: StarCounts) -> StarCatalogue:
    l, b = gaia.galactic_positions(rows, data.table_source(key))
    if "mag" not in rows:
        raise InputError(
            f'{rows.file}: has no column mag; name the apparent magnitude in [{key}.columns]: mag = "NAME"'
        )
    values, errors = _measurements(rows, key, data, star_counts)
    correlations = np.zeros((len(CORRELATED), len(rows)))
    for correlation, name, pair in zip(correlations, CORRELATIONS, CORRELATED, strict=True):
        if name in rows:
            matters = (errors[list(pair)] > 0).all(axis=0) & ~np.isnan(rows[name])
            rows.require(~matters | (np.abs(rows[name]) <= 1), name, "must be between −1 and 1")
            correlation[matters] = rows[name][matters]
    determinant = 1 + 2 * correlations.prod(axis=0) - (correlations**2).sum(axis=0)
    rows.require(determinant > -1e-2, CORRELATIONS[-1], f"is impossible together with {' and '.join(CORRELATIONS[:2])}")
    origin = np.array([np.full(len(rows), number), rows.origins, _identifiers(rows, star_counts)])
    return StarCatalogue(l, b, rows["mag"], values, errors, correlations, origin)


def _measurements(rows: Rows, key: str, data: DataSection, star_counts: StarCounts) -> tuple[np.ndarray, np.ndarray]:
    wanted = [name for name in MEASURED if KINDS[name] not in data.ignore]
    for name in wanted:
        hints = {f"{name}_error", *(other for other in MEASURED if KINDS[other] == KINDS[name])}
        if name not in rows and (hint := min(hints.intersection(rows), default=None)):
            raise InputError(f"{rows.file}: has {hint} but no column {name}; name it in [{key}.columns]")
    used = [name for name in wanted if name in rows]
    if not set(used) - {"parallax"}:
        raise InputError(
            f"{rows.file}: has no velocities to fit; it needs pmra and pmdec, or radial_velocity. "
            f"Name the file's own columns in [{key}.columns], or shorten {key}.ignore"
        )
    stated = {name: getattr(data.errors, KINDS[name]) for name in used}
    exact = data.exact or not any(f"{name}_error" in rows or stated[name] is not None for name in used)
    if exact and not data.exact:
        star_counts.warnings.append(
            f"{rows.file.name} has no columns of errors, so its values are taken as exact; "
            f"if they are not, set {key}.errors or name the columns in [{key}.columns]"
        )
    values, errors = np.full((2, len(MEASURED), len(rows)), np.nan)
    for index, name in enumerate(MEASURED):
        if name not in used:
            continue
        error, absent = f"{name}_error", np.isnan(rows[name])
        marker = f"set {key}.missing if it marks a missing value"
        rows.require(~(np.abs(rows[name]) > MAX_VALUE), name, f"is too large for a star; {marker}")
        if exact or stated[name] is not None:
            errors[index] = stated[name] or 0
        elif error in rows:
            rows.require(absent | (rows[error] >= 0), error, f"must be positive, or 0 if {name} is exact; {marker}")
            rows.require((rows[name] != 0) | (rows[error] != 0), name, f"so is its error; {marker}")
            errors[index] = rows[error]
        else:
            raise InputError(
                f"{rows.file}: has {name} but no column {error}; "
                f"name it in [{key}.columns], or give all stars one error with {key}.errors.{KINDS[name]}"
            )
        absent |= errors[index] > MAX_VALUE  # such an error says nothing
        values[index], errors[index] = np.where(absent, np.nan, [rows[name], errors[index]])
    return values, errors


def _identifiers(rows: Rows, star_counts: StarCounts) -> np.ndarray:
    numbers = np.full(len(rows), NO_IDENTIFIER)
    if "source_id" in rows:
        labels = rows["source_id"]
        digits = np.strings.isdecimal(labels) & (np.strings.str_len(labels) <= 19)
        digits &= np.strings.zfill(labels, 19) < str(2**63)
        numbers[digits] = labels[digits].astype(np.int64)
        if not digits.all():
            star_counts.warnings.append(
                f"source_id is blank or not a whole number in {np.sum(~digits):,} of {len(rows):,} rows, "
                f"the first at {rows.place(np.argmin(digits))}; the result has {NO_IDENTIFIER} for these"
            )
    return numbers


def _usable(stars: StarCatalogue, rows: Rows, survey: Survey, star_counts: StarCounts) -> StarCatalogue:
    """Each star is counted under the first reason to leave it out."""
    near, far = stars.distance_limits(survey.luminosity)
    selection = survey.selection.failures(stars.l, stars.b, stars.mag, stars.values[0])
    faults = [("incomplete", "with no position or magnitude", ~np.isfinite(stars.l + stars.b + stars.mag))]
    faults += [("outside_selection", f"outside selection.{key}", failed) for key, failed in selection.items()]
    nowhere = (near > far) | ((near == far) & (stars.errors[0] != 0))
    faults += [("outside_luminosity", "with a parallax and magnitude outside the luminosity function", nowhere)]
    keep, reasons = np.ones(len(stars), bool), []
    for kind, reason, failed in faults:
        if count := int(np.sum(keep & failed)):
            reasons.append(f"{count:,} {reason} (first: {rows.counted_in} {rows.origins[np.argmax(keep & failed)]})")
            star_counts.left_out[kind] += count
            keep &= ~failed
    if not keep.any():
        raise InputError(
            f"{rows.file}: no star is left: {'; '.join(reasons)}. State the survey's own limits and luminosity "
            "function, with keys such as selection.b = [-90, 90], selection.mag_max = 21 and luminosity.points"
        )
    if reasons:
        star_counts.warnings.append(
            f"{rows.file.name}: left out {np.sum(~keep):,} of {len(keep):,} stars: {'; '.join(reasons)}"
        )
    stars = stars[keep]
    limit = survey.selection.distance_max
    if limit and np.median(stars.errors[0]) * limit > MAX_PARALLAX_ERROR:
        raise InputError(
            f"selection.distance_max: parallaxes at {limit:g} kpc are uncertain by more than {MAX_PARALLAX_ERROR:.0%}, "
            "so a cut on them is not a cut in distance; lower it, or select by magnitude alone"
        )
    return stars


def _refuse_repeats(identifiers: np.ndarray, files: list[Path | MemoryTable | None]) -> None:
    values, counts = np.unique(identifiers[identifiers != NO_IDENTIFIER], return_counts=True)
    if (counts > 1).any():
        raise InputError(
            f"{', '.join(map(str, files))}: source_id {values[np.argmax(counts > 1)]} occurs more than once "
            f"({np.sum(counts > 1):,} such stars), which would make the errors too small; keep one row for each star"
        )
