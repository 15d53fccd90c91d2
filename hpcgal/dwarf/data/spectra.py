"""The user's tables, checked and joined into one row a velocity, in the units of the fit."""

import re
from dataclasses import replace
from unicodedata import normalize

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.app.settings import TableSection
from hpcgal.dwarf.settings import GalaxySection, SampleSection, Settings, SpectraSection
from hpcgal.errors import InputError
from hpcgal.io.tables import Column, Rows, read_table, refuse_placeholders
from hpcgal.io.tables.headings import folded
from hpcgal.observations import gaia
from hpcgal.observations.luminosity import modulus

SpectrumColumns = dict[str, np.ndarray]

PROPER_MOTION = "pmra", "pmdec", "pmra_error", "pmdec_error", "pmra_pmdec_corr"
GAIA_COLUMNS = gaia.columns("ra", "dec", *PROPER_MOTION)
# Gaia's other names are not taken: its G is not the V that `mag` means.
OWN_UNITS = {"radius": "pc", "separation": "arcmin", "mag": "mag", "mag_red": "mag", "abs_mag": "mag"}
METALLICITY_UNITS = {"ew": "Angstrom", "ew_error": "Angstrom", "feh": "", "feh_error": ""}
PER_STAR = *OWN_UNITS, *GAIA_COLUMNS, "ra_icrs", "dec_icrs"
STAR_COLUMNS = (
    {"star": Column(kind="label", aliases=("source_id", *gaia.SOURCE_ID.aliases))}
    | {name: Column(unit, required=False) for name, unit in (OWN_UNITS | METALLICITY_UNITS).items()}
    | GAIA_COLUMNS
)
SPECTRUM_COLUMNS = STAR_COLUMNS | {
    "v": Column("km/s"),
    "v_error": Column("km/s"),
    "mjd": Column("d", required=False),
    "instrument": Column(required=False, kind="label"),
}
LIMITS: dict[str, tuple[float, float]] = {
    **{"radius": (0, 1e6), "separation": (0, 1e4), "ra": (-360, 360), "dec": (-90, 90)},
    **{"mag": (0, 40), "mag_red": (0, 40), "abs_mag": (-12, 20), "ew": (-8, 50), "feh": (-8, 3)},
    **{"pmra": (-2e4, 2e4), "pmdec": (-2e4, 2e4), "pmra_pmdec_corr": (-0.9999, 0.9999)},
}
MAX_SPEED, MAX_CENTRE_OFFSET = 5000.0, 3.0  # km/s; and degrees from the centre to the nearest star
BRIGHTEST_SAMPLE, FAINTEST_SAMPLE = -7.0, 13.0  # absolute V: a sample wholly beyond either has a wrong distance
MAX_SPECTRA, MAX_EPOCHS = 500_000, 200
MAX_GAP = 40_000  # days between dates: less than MJD and JD − 2450000, the closest of the usual zeros, differ by


def read_spectra(settings: Settings, reporter: Reporter) -> SpectrumColumns:
    """Always `star mjd v v_error instrument`; the other columns hold NaN where a star has no value."""
    sections = {"data": settings.data} | {f"extra_data.{name}": data for name, data in settings.extra_data.items()}
    parts = [_read_one(section, key, reporter) for key, section in sections.items()]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    for label in sorted(set(settings.sample.exclude) - set(columns["star"].tolist())):
        reporter.warn(f"sample.exclude names {label}, which is not among the stars")
    columns = _rows(columns, ~np.isin(columns["star"], settings.sample.exclude))
    if settings.star_data.file:
        columns = _join(columns, settings.star_data, reporter)
    if not 1 <= len(columns["star"]) <= MAX_SPECTRA:
        raise InputError(f"data.file: {len(columns['star']):,} velocities are left; dwarf takes 1 to {MAX_SPECTRA:,}")
    _check_repeats(columns)
    _check_dates(columns)
    _check_spellings(columns, reporter)
    _, star = np.unique(columns["star"], return_inverse=True)
    for name in PER_STAR:
        known = np.flatnonzero(np.isfinite(columns[name]))[::-1]
        first = np.full(star.max() + 1, np.nan)
        first[star[known]] = columns[name][known]
        columns[name] = first[star]
    if settings.sample.colour_cut:
        columns = _rows(columns, _passes_cut(columns, settings.sample))
    apparent = _visual(columns, settings.sample)
    return (
        {name: columns[name] for name in ("star", "mjd", "v", "v_error", "instrument", *PROPER_MOTION)}
        | {"radius": _radius(columns, settings), "abs_mag": _absolute(columns, apparent, settings.galaxy, reporter)}
        | _metallicity(columns, apparent, settings, reporter)
    )


def stars_where(section: SpectraSection, key: str, conditions: list[str], conditions_key: str) -> np.ndarray:
    """The stars of which a row meets all the conditions."""
    source = section.table_source(key)
    try:
        return read_table(replace(source, where=[*source.where, *conditions]), SPECTRUM_COLUMNS)["star"]
    except InputError as error:
        raise InputError(str(error).replace(f"{key}.where", conditions_key)) from None


def _read_one(section: SpectraSection, key: str, reporter: Reporter) -> SpectrumColumns:
    rows = read_table(section.table_source(key), SPECTRUM_COLUMNS)
    used = np.ones(len(rows), bool)
    if section.star_where:
        used = np.isin(rows["star"], stars_where(section, key, section.star_where, f"{key}.star_where"))
    for lacking, what in ((rows["star"] == "", "name"), (np.isnan(rows["v"]), "velocity")):
        if (bad := np.flatnonzero(lacking & used)).size:
            who = f"star {rows['star'][bad[0]]}" if rows["star"][bad[0]] else "the star"
            more = f" ({bad.size - 1} more like it)" * (bad.size > 1)
            reporter.warn(f"{rows.place(bad[0])}: {who} has no {what}, so the row is left out{more}")
        used &= ~lacking
    rows.require(~used | (np.abs(rows["v"]) < MAX_SPEED), "v", f"not a star's velocity in km/s; see {key}.missing")
    rows.require(~used | ((rows["v_error"] > 0) & (rows["v_error"] < MAX_SPEED)), "v_error", "must be above zero")
    columns = _checked(rows, used, section, key)
    columns["instrument"] = rows["instrument"] if "instrument" in rows else np.full(len(rows), key.split(".")[-1])
    rows.require(~used | (columns["instrument"] != ""), "instrument", "every spectrum needs one, or none does")
    columns |= {"v": rows["v"], "v_error": rows["v_error"], "mjd": rows.arrays.get("mjd", np.full(len(rows), np.nan))}
    columns["place"], columns["row"] = np.full(len(rows), rows.place, object), np.arange(len(rows))
    return _rows(columns, used)


def _checked(rows: Rows, used: np.ndarray, section: TableSection, key: str) -> SpectrumColumns:
    """The columns that a table of stars may have too."""
    columns = {name: rows.arrays.get(name, np.full(len(rows), np.nan)) for name in STAR_COLUMNS}

    def require(ok: np.ndarray, name: str, cause: str, wherever: str = "") -> None:
        rows.require(ok | ~used | np.isnan(columns[wherever or name]), name, cause)

    for name, (low, high) in LIMITS.items():
        cause = f"must lie between {low:g} and {high:g}; if it marks a missing value, add it to {key}.missing"
        require((columns[name] >= low) & (columns[name] <= high), name, cause)
    for name in ("ew", "feh", "pmra", "pmdec"):
        if (error := f"{name}_error") in rows or name.startswith("pm"):
            require((columns[error] > 0) & (columns[error] < 1e4), error, f"must be above zero beside a {name}", name)
    for one, other in (("ra", "dec"), ("dec", "ra"), ("pmra", "pmdec"), ("pmdec", "pmra")):
        require(np.isfinite(columns[other]), other, f"is needed beside {one}", one)
    refuse_placeholders(rows, section.table_source(key), np.where(used, rows["star"], ""))
    found = {name: folded(theirs) for name, theirs in rows.file_names.items() if name not in section.columns}
    if found.get("star") == "source":  # in other tables than VizieR's copy of Gaia, it may cite a paper
        is_id = np.strings.isdecimal(rows["star"]) & (np.strings.str_len(rows["star"]) >= 10)
        cause = f'not a Gaia source_id; name the column of stars under [{key}.columns], as star = "NAME"'
        rows.require(is_id | (rows["star"] == ""), "star", cause)
    # Positions that were found under VizieR's names are kept apart, since they give way to any others.
    columns["ra_icrs"] = columns["dec_icrs"] = np.full(len(rows), np.nan)
    if found.get("ra", "").startswith("ra_icrs"):
        for name in ("ra", "dec"):
            columns[name], columns[f"{name}_icrs"] = columns[f"{name}_icrs"], columns[name]
    return columns


def _join(columns: SpectrumColumns, section: TableSection, reporter: Reporter) -> SpectrumColumns:
    """With `where`, only the stars that meet it are kept."""
    rows = read_table(section.table_source("star_data"), STAR_COLUMNS)
    labels, first = np.unique(rows["star"], return_index=True)
    used = np.isin(rows["star"], columns["star"])
    rows.require(np.isin(np.arange(len(rows)), first) | ~used, "star", "a duplicate; star_data has one row a star")
    stars, listed = _checked(rows, used, section, "star_data"), np.isin(columns["star"], labels)
    if not listed.any():
        raise InputError(f"{_place(columns, 0)}: star {columns['star'][0]} is not in {rows.file}, nor is any other")
    if section.where:
        columns, listed = _rows(columns, listed), listed[listed]
    elif absent := np.unique(columns["star"][~listed]).tolist():
        reporter.warn(f"{rows.file} lacks {len(absent)} of the stars, such as {absent[0]}; they are fitted without it")
    match = first[np.searchsorted(labels, columns["star"]) * listed]
    joined = {name: np.where(listed, stars[name][match], np.nan) for name in (*PER_STAR, *METALLICITY_UNITS)}
    for name in PER_STAR:
        columns[name] = np.where(np.isnan(joined[name]), columns[name], joined[name])
    # A star's own metallicity replaces those of its spectra, and counts once.
    once = np.isin(np.arange(len(match)), np.unique(columns["star"], return_index=True)[1])
    for name in METALLICITY_UNITS:
        given = np.isfinite(joined[name.removesuffix("_error")])
        columns[name] = np.where(given, np.where(once, joined[name], np.nan), columns[name])
    return columns


def _check_spellings(columns: SpectrumColumns, reporter: Reporter) -> None:
    for column in ("star", "instrument"):
        seen: dict[str, str] = {}
        for name in np.unique(columns[column]).tolist():
            if (other := seen.setdefault(re.sub(r"[\s_]|\.$", "", normalize("NFKC", name).casefold()), name)) != name:
                reporter.warn(f"{other!r} and {name!r} count as two {column}s; if they are one, spell them alike")
                break


def _check_repeats(columns: SpectrumColumns) -> None:
    star, mjd, v = columns["star"], columns["mjd"], columns["v"]
    order = np.lexsort((v, mjd, star))
    earlier, later = order[:-1], order[1:]
    same_date = (mjd[earlier] == mjd[later]) | (np.isnan(mjd[earlier]) & np.isnan(mjd[later]))
    if (copies := np.flatnonzero((star[earlier] == star[later]) & same_date & (v[earlier] == v[later]))).size:
        one, other = earlier[copies[0]], later[copies[0]]
        raise InputError(
            f"{_place(columns, other)}: is a duplicate of {_place(columns, one)} (star {star[one]}, with the same date "
            f"and velocity), and would count twice. Remove it{f', and {copies.size - 1} more' * (copies.size > 1)}"
        )
    _, index, counts = np.unique(star, return_inverse=True, return_counts=True)
    for bad, cause in (
        ((counts[index] > 1) & ~np.isfinite(mjd), "has several velocities, so each needs its date in the column mjd"),
        (counts[index] > MAX_EPOCHS, f"has more than {MAX_EPOCHS} velocities; does the column star name the stars?"),
    ):
        if bad.any():
            raise InputError(f"{_place(columns, int(bad.argmax()))}: star {star[bad.argmax()]} {cause}")


def _check_dates(columns: SpectrumColumns) -> None:
    mjd = columns["mjd"]
    order = np.argsort(mjd)[: np.count_nonzero(~np.isnan(mjd))]
    if (gaps := np.flatnonzero(mjd[order[1:]] > mjd[order[:-1]] + MAX_GAP)).size:
        few, many = sorted(np.split(order, gaps[:1] + 1), key=len)
        one, other = int(few.min()), int(many.min())
        raise InputError(
            f"{_place(columns, one)}: mjd is {mjd[one]:.10g}, but {mjd[other]:.10g} at {_place(columns, other)}, over "
            f"a century apart ({len(few):,} and {len(many):,} rows). Count all dates from one zero: "
            "MJD is JD − 2400000.5"
        )


def _radius(columns: SpectrumColumns, settings: Settings) -> np.ndarray:
    """The projected radius in pc: from ra and dec if the centre is given, else as the table has it."""
    galaxy, has = settings.galaxy, {name: np.isfinite(columns[name]).any() for name in ("ra", "separation", "radius")}
    if galaxy.ra is not None and not any(has.values()):
        columns = columns | {"ra": columns["ra_icrs"], "dec": columns["dec_icrs"]}
        has["ra"] = np.isfinite(columns["ra"]).any()
    if "position" in settings.sample.ignore or not any(has.values()):
        return np.full(len(columns["star"]), np.nan)
    if has["ra"] and galaxy.ra is not None and galaxy.dec is not None and galaxy.distance:
        from astropy.coordinates import angular_separation

        angle = angular_separation(*np.radians([columns["ra"], columns["dec"]]), *np.radians([galaxy.ra, galaxy.dec]))
        if (nearest := np.degrees(np.nanmin(angle))) > MAX_CENTRE_OFFSET:
            raise InputError(f"galaxy.ra, galaxy.dec: the nearest star is {nearest:.1f}° away; are they in degrees?")
        radius = 1000 * galaxy.distance * angle
    elif has["radius"]:
        radius = columns["radius"]
    elif has["separation"] and galaxy.distance:
        radius = 1000 * galaxy.distance * np.radians(columns["separation"] / 60)
    else:
        needs = "separation, which needs" if has["separation"] else "ra and dec, which need galaxy.ra, galaxy.dec and"
        raise InputError(f"{settings.data.file}: positions are given as {needs} galaxy.distance")
    if np.isnan(radius).any():
        row = int(np.isnan(radius).argmax())
        raise InputError(f"{_place(columns, row)}: star {columns['star'][row]} has no position, though others have")
    return radius


def _passes_cut(columns: SpectrumColumns, sample: SampleSection) -> np.ndarray:
    """A star with no colour is kept."""
    from matplotlib.path import Path

    places = np.column_stack([columns["mag"] - columns["mag_red"], columns["mag"]])
    inside = np.any([Path(corners).contains_points(places) for corners in sample.colour_cut], axis=0)
    if not inside.any():
        raise InputError("sample.colour_cut: holds no star. It needs mag and mag_red, and corners of [colour, mag]")
    return inside | np.isnan(places[:, 0])


def _visual(columns: SpectrumColumns, sample: SampleSection) -> np.ndarray:
    if not sample.colour_term:
        return columns["mag"]
    if np.isnan(columns["mag_red"]).all():
        raise InputError("sample.colour_term: needs the column mag_red")
    colour = columns["mag"] - columns["mag_red"]
    return columns["mag"] - sample.colour_term * np.where(np.isnan(colour), np.nanmedian(colour), colour)


def _absolute(columns: SpectrumColumns, apparent: np.ndarray, galaxy: GalaxySection, reporter: Reporter) -> np.ndarray:
    if galaxy.distance:
        absolute = apparent - modulus(np.asarray(galaxy.distance))
        known = absolute[np.isfinite(absolute)]
        if known.size and (known.max() < BRIGHTEST_SAMPLE or known.min() > FAINTEST_SAMPLE):
            raise InputError(
                f"galaxy.distance: {galaxy.distance:g} kpc gives absolute magnitudes from {known.min():.1f} to "
                f"{known.max():.1f}. Is it in kpc? If the column mag is absolute already, name it abs_mag"
            )
        return np.where(np.isnan(columns["abs_mag"]), absolute, columns["abs_mag"])
    if np.any(np.isfinite(apparent) & np.isnan(columns["abs_mag"])):
        reporter.warn("the column mag is not used, since galaxy.distance is not given; stars may be giants or dwarfs")
    return columns["abs_mag"]


def _metallicity(
    columns: SpectrumColumns, apparent: np.ndarray, settings: Settings, reporter: Reporter
) -> SpectrumColumns:
    """The reduced equivalent width w of Martinez et al. (2011), section 2; or `feh` if there is no `ew`."""
    sample = settings.sample
    if np.isnan(columns["ew"]).all():
        return {name: columns[name] for name in ("feh", "feh_error")}
    ew = columns["ew"]
    if sample.ew_slope and sample.horizontal_branch is not None:
        if lacking := len(set(columns["star"][np.isfinite(ew) & np.isnan(apparent)])):
            reporter.warn(f"{lacking} stars have no mag with which to reduce their ew, so it is not used")
        ew = ew + sample.ew_slope * (apparent - sample.horizontal_branch)
    return {"ew": ew, "ew_error": columns["ew_error"]}


def _rows(columns: SpectrumColumns, chosen: np.ndarray) -> SpectrumColumns:
    return {name: values[chosen] for name, values in columns.items()}


def _place(columns: SpectrumColumns, row: int) -> str:
    return columns["place"][row](columns["row"][row])
