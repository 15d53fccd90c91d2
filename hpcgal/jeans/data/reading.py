"""Tables to a catalogue: which kind of table it is, and where it comes from."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcgal.app.job import Job
from hpcgal.app.progress import Reporter
from hpcgal.errors import InputError
from hpcgal.io.tables import Rows, TableSource, peek, read_table, refuse_copies, refuse_placeholders
from hpcgal.io.tables.headings import matching
from hpcgal.jeans.data import observed, plain
from hpcgal.jeans.data.stars import BYTES_PER_STAR, TracerCatalogue
from hpcgal.jeans.settings import Settings
from hpcgal.runtime.memory import require_memory

MAX_LISTED = 8  # unused columns


def read_catalogue(settings: Settings, job: Job) -> TracerCatalogue | None:
    """Collective. Only the root gets the catalogue."""
    if not settings.data.file:
        require_memory(job.ranks, job.ranks.is_root * BYTES_PER_STAR * settings.mock.count, "mock.count")
    found = []
    job.ranks.on_root(lambda: found.append(_read(settings, job)))
    return found[0] if found else None


def _read(settings: Settings, job: Job) -> TracerCatalogue:
    if settings.data.file:
        stars = settings.data.table_source("data")
        plates = settings.plates.table_source("plates") if settings.plates.file else None
    else:
        stars, plates = _mock_sources(settings, job.folder)
    rows = read_stars(stars, job.reporter, on_plates=bool(plates))
    refuse_placeholders(rows, stars)
    refuse_copies([rows])
    if "vz" in rows:
        return plain.PlainCatalogue(rows, settings, job.reporter)
    if not (plates or settings.volume.complete) and not (plates := _plates_if_mock(rows, settings)):
        raise InputError(
            f"{stars.file} has observables in place of z and vz, so its survey's volume must be known: give "
            "plates.file, or set volume.complete = true if its stars are an equal share of all at every height"
        )
    return observed.ObservedCatalogue(rows, stars, plates, settings, job.reporter)


def _mock_sources(settings: Settings, folder: Path | None) -> tuple[TableSource, TableSource | None]:
    """The mock's stars and any plates, which a run also leaves in its folder."""
    from hpcgal.jeans.data.mock import mock_tables, write_mock

    tables = mock_tables(settings)
    if folder:
        write_mock(tables, folder)
    sources = {
        key: replace(TableSource.of(table, key), file=Path(f"<mock {key}>"), where=getattr(settings, key).where)
        for key, table in tables.items()
    }
    return sources["data"], sources.get("plates")


def _plates_if_mock(rows: Rows, settings: Settings) -> TableSource | None:
    """`mock_table` gives a survey's stars alone. When those very stars come back, they get their plates."""
    if not settings.mock.survey or "l" not in rows:
        return None
    stars, plates = _mock_sources(settings, None)
    return plates if np.isin(rows["l"], read_table(stars, observed.COLUMNS)["l"]).all() else None


def read_stars(source: TableSource, reporter: Reporter, on_plates: bool = False) -> Rows:
    """A table of observables, if it has proper motions and no vz; otherwise a plain one."""
    table = peek(source, plain.COLUMNS | observed.COLUMNS)
    named = {name for name in ("z", "vz", "pmra") if name in source.columns}
    found = named or {name for name in ("vz", "pmra") if matching(table.headings, name)}
    if on_plates or "pmra" in named or found == {"pmra"}:
        return read_table(source, observed.COLUMNS, table)
    if table.no_header and len(table.headings) == 2 and not named:
        reporter.warn(f"{source.file.name} has no header, so its two columns are taken to be z and vz")
        source = replace(source, columns={"z": 1, "vz": 2})
    rows = read_table(source, plain.COLUMNS, table)
    if rows.unused and (absent := [name for name in ("vz_error", "population", "vR") if name not in rows]):
        listed = rows.list_unused(MAX_LISTED)
        reporter.say(
            f"{source.file.name}: not used are {listed}. [data.columns] can name one as {' or '.join(absent)}."
        )
    return rows
