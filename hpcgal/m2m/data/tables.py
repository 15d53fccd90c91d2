"""Read every data set: fields (Long et al. 2013, section 3.1), stars and densities."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcgal.app.observation_settings import SunSection
from hpcgal.errors import InputError
from hpcgal.io.tables import Column, Rows, TableSource, peek, read_table, refuse_copies, refuse_placeholders
from hpcgal.io.tables.headings import matching
from hpcgal.m2m.data import gaia_stars
from hpcgal.m2m.data.binning import COMPONENTS, as_averages, as_catalogue
from hpcgal.m2m.data.catalogue import StarCatalogue
from hpcgal.m2m.data.density_table import DensityMap, read_density
from hpcgal.m2m.data.distances import BIN_COLUMNS, field_bins
from hpcgal.m2m.data.fields import LINE_OF_SIGHT, OBSERVABLES, PROPER_MOTIONS, Fields, square_bounds
from hpcgal.m2m.data.mock import MOCK_FILES, MOCKS
from hpcgal.m2m.settings import DataSetSection, Settings
from hpcgal.observations.frames import signed_longitude, solar_reflex
from hpcgal.observations.sun import HEIGHT

MAX_FIELDS, MAX_SIGHTLINES = 100_000, 10_000  # a line of sight of single stars costs more, being cut into shells
MAX_NAMED = 12  # of the columns that are not fitted
MAX_MOTION = {"km/s": 2000, "mas/yr": 1000}
MEASURED = {"light": "", "v_mean": "km/s", "v_sigma": "km/s", "v": "km/s", "distance": "kpc"}
MEASURED |= dict.fromkeys((*PROPER_MOTIONS, *COMPONENTS[1:]), "mas/yr")
OPTIONAL = {name + suffix: unit for name, unit in MEASURED.items() for suffix in ("", "_error")}
OPTIONAL |= BIN_COLUMNS | {"size": "deg", "pm_noise": "mas/yr", "pm_correlation": ""}
COLUMNS = {"l": Column("deg"), "b": Column("deg")} | {name: Column(u, required=False) for name, u in OPTIONAL.items()}


@dataclass(frozen=True)
class BulgeData:
    fields: Fields | None
    catalogues: list[StarCatalogue]
    density: DensityMap | None
    truth: dict[str, float]  # if a shipped mock is fitted
    lines: list[str]  # one about each data set
    warnings: list[str]  # of what was left out


def read_data(settings: Settings) -> BulgeData:
    data_sets: dict[str, DataSetSection] = {"data": settings.data} if settings.data.file else {}
    data_sets |= {f"extra_data.{name}": data for name, data in settings.extra_data.items()}
    parts, catalogues, lines, warnings = [], [], [], list[str]()
    mock, sun = None, settings.sun
    if sun.height not in (0, HEIGHT):
        warnings.append("sun.height: is not used, since m2m observes its models from the Galactic plane")
    if settings.mock:
        mock, keys = MOCK_FILES[settings.mock]
        if settings.data.frame not in (None, keys["frame"]):
            raise InputError(f"data.frame: the shipped mock is {keys['frame']}; give your own table as data.file")
        fits_stars = {"distances": settings.data.distances} if settings.data.fit != "stars" else {}
        data_sets["data"] = settings.data.model_copy(update=keys | fits_stars)
    star_tables = []
    for key, data in data_sets.items():
        rows = _read_rows(data.table_source(key, mock))
        _check_rows(rows, key)
        if any(name in rows for name in COMPONENTS):
            star_tables.append(rows)
        else:
            refuse_copies([rows])
        reflex = _reflex(rows, key, data, settings.sun)
        distances = f"{'with' if 'distance' in rows else 'without'} distances"
        if not any(name in rows for name in COMPONENTS):
            parts.append(_as_fields(rows, reflex, key, data, warnings))
            kind = "fields"
        elif data.fit == "stars":
            catalogues.append(as_catalogue(rows, reflex, key, data, warnings))
            kind = f"single stars on {len(catalogues[-1].bounds):,} lines of sight, {distances}"
            if len(catalogues[-1].bounds) > MAX_SIGHTLINES:
                raise InputError(f"{rows.file}: has {kind}, and the limit is {MAX_SIGHTLINES:,}; raise {key}.size")
        else:
            parts.append(as_averages(rows, reflex, key, data, warnings))
            kind = f"stars in {len(parts[-1]):,} fields, {distances}"
        motions = "; with proper motions" * any(name.startswith(("pm_l", "pm_b")) for name in rows)
        frame = f"; {data.frame} velocities" if data.frame else ""
        filtered = f"; `where` left out {rows.filtered:,} rows" if rows.filtered else ""
        lines.append(f"{rows.file.name}: {len(rows):,} {'mock ' * (not data.file)}{kind}{motions}{frame}{filtered}")
        if rows.unused:
            lines[-1] += f"; not fitted: {rows.list_unused(MAX_NAMED)}"
    refuse_copies(star_tables)
    lines.append(f"The Sun is at {sun.distance:g} kpc, and moves at {list(sun.velocity)} km/s")
    fields = Fields.joined(parts) if parts else None
    if fields and len(fields) > MAX_FIELDS:
        raise InputError(f"the data hold {len(fields):,} fields, and the limit is {MAX_FIELDS:,}")
    density = read_density(settings.density, MOCKS / "density.ecsv.gz", lines) if settings.density.is_given else None
    return BulgeData(fields, catalogues, density, _truth(mock) if mock else {}, lines, warnings)


def _read_rows(source: TableSource) -> Rows:
    """Gaia's columns are read if the user names one, or if the table has none of our own measurements."""
    if gaia_stars.are_named(source):
        return gaia_stars.read(source)
    table = peek(source, [*COLUMNS, *gaia_stars.COLUMNS])

    def has(names: Iterable[str]) -> bool:
        return any(name in source.columns or matching(table.headings, name) for name in names)

    if not has((*OBSERVABLES, *COMPONENTS)) and has(gaia_stars.MOTION_NAMES):
        return gaia_stars.read(source, table)
    rows = read_table(source, COLUMNS, table)
    refuse_placeholders(rows, source)
    return rows


def _truth(mock: Path) -> dict[str, float]:
    from astropy.table import Table

    return dict(Table.read(mock, format="ascii.ecsv").meta["truth"])


def _check_rows(rows: Rows, key: str) -> None:
    averages = [name for name in OBSERVABLES if name in rows]
    single = [name for name in COMPONENTS if name in rows]
    if single and averages:
        raise InputError(
            f"{rows.file}: has both {single[0]}, a star's velocity, and {averages[0]}, a field's; use two data sets"
        )
    for name in MEASURED:
        error = f"{name}_error"
        if error in rows and name not in rows:
            raise InputError(f"{rows.file}: has {error} but no column {name}; name it in [{key}.columns]")
        if name in OBSERVABLES and name in rows and error not in rows:
            raise InputError(f"{rows.file}: has {name} but no column {error}; name it in [{key}.columns]")
    if not single and not averages:
        raise InputError(
            f"{rows.file}: has nothing to fit. Fields need a column such as v_mean, v_sigma, pm_l_mean or light, and "
            f'single stars a column v, pm_l or pm_b; name the file\'s own in [{key}.columns], as in v = "vlos"'
        )
    # NaN fails every comparison, so these let missing values through.
    rows.require(~(np.abs(rows["l"]) > 360), "l", "must be within ±360°")
    rows.require(~(np.abs(rows["b"]) > 90), "b", "must be within ±90°")
    for name, unit in MEASURED.items():
        if name in rows and unit in MAX_MOTION:
            cause = (
                f"is beyond {MAX_MOTION[unit]} {unit}; set {key}.units, or {key}.missing if it marks a missing value"
            )
            rows.require(~(np.abs(rows[name]) > MAX_MOTION[unit]), name, cause)


def _reflex(rows: Rows, key: str, data: DataSetSection, sun: SunSection) -> np.ndarray:
    """What turns the rows' velocities into galactocentric ones."""
    if not data.frame and any(name in ("v_mean", *COMPONENTS, *PROPER_MOTIONS) for name in rows):
        raise InputError(
            f'{key}.frame: say whether the velocities in {rows.file} are "heliocentric" or "galactocentric"'
        )
    return solar_reflex(rows["l"], rows["b"], sun.velocity) if data.frame == "heliocentric" else np.zeros(len(rows))


def _as_fields(rows: Rows, reflex: np.ndarray, key: str, data: DataSetSection, warnings: list[str]) -> Fields:
    if data.fit == "stars":
        raise InputError(f'{key}.fit: is "stars", but {rows.file} lists fields')
    kinds = OBSERVABLES if any(name in rows for name in PROPER_MOTIONS) else LINE_OF_SIGHT
    value, error = np.full((2, len(rows), len(kinds)), np.nan)
    for column, name in enumerate(kinds):
        if name in rows:
            rows.require(~(rows[name] <= 0) | (not name.endswith("_sigma")), name, "must be positive")
            value[:, column], error[:, column] = rows[name], rows[f"{name}_error"]
            usable = (error[:, column] > 0) & np.isfinite(error[:, column])
            rows.require(usable | np.isnan(rows[name]), f"{name}_error", "must be a positive number")
    rows.require(~((value[:, 0] < 0) | (value[:, 0] > 1)), "light", "must be a fraction of the Galaxy's total, 0 to 1")
    noise = np.nan_to_num(rows["pm_noise"]) if "pm_noise" in rows else np.zeros(len(rows))
    rows.require((noise >= 0) & (noise < MAX_MOTION["mas/yr"]), "pm_noise", "must be finite and not negative")
    value[:, 1] += reflex
    if "distance" in rows:
        warnings.append(f"{rows.file}: its column distance is ignored; fields take distance_min and distance_max")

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
    bins, selection = field_bins(rows, key, data)
    moving = np.full(len(rows), data.frame == "heliocentric")
    return Fields(
        np.full(len(places), key),
        places,
        *(part[keep] for part in (bounds, value, error, selection, bins, moving, noise)),
    )
