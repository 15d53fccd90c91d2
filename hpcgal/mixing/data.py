"""A table of stars, or a mock, checked and shared out to the ranks."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.errors import InputError
from hpcgal.io.tables import Column, Rows, TableSource, peek, read_table
from hpcgal.io.tables.headings import matching
from hpcgal.mixing.coordinates import phase_rows
from hpcgal.mixing.mock import draw_mock
from hpcgal.mixing.selection import Visibility
from hpcgal.mixing.settings import Settings
from hpcgal.mixing.spread import degeneracy
from hpcgal.mixing.stars import Scales, Stars
from hpcgal.runtime.memory import require_memory
from hpcgal.runtime.ranks import Ranks

if TYPE_CHECKING:
    from astropy.table import Table

NAMES, UNITS = ("x", "y", "z", "vx", "vy", "vz"), ("kpc",) * 3 + ("km/s",) * 3
FURTHEST = 1e5  # in median radii or speeds: where the tables of potentials end
LOPSIDED = 5  # standard deviations
BYTES_PER_STAR = 400
WIDTHS = "give kernel.position_width and kernel.velocity_width"


@dataclass(frozen=True)
class Sample:
    """`errors` go with this rank's stars, in the same units."""

    stars: Stars
    errors: np.ndarray | None
    scales: Scales


def as_table(xv: np.ndarray, dimensions: int) -> "Table":
    from astropy.table import Table

    rows = phase_rows(dimensions)
    return Table(xv[rows].T, names=[NAMES[row] for row in rows], units=[UNITS[row] for row in rows])


def load_sample(settings: Settings, ranks: Ranks, reporter: Reporter) -> Sample:
    """Collective."""
    if not (settings.data.file or settings.data.source):
        require_memory(ranks, BYTES_PER_STAR * settings.mock.count * ranks.is_root, "mock.count")
    whole, warnings = np.empty((12, 0)), list[str]()

    def prepare() -> tuple[Scales, int, bool, list[str]]:
        nonlocal whole
        whole = _whole_sample(settings, warnings)
        return Scales.of(whole[:6], settings.dimensions), whole.shape[1], bool(whole[6:].any()), warnings

    scales, count, has_errors, warnings = ranks.on_root(prepare)
    for warning in warnings:
        reporter.warn(warning)
    mine = np.ascontiguousarray(ranks.recut(whole[: 12 if has_errors else 6].T).T)
    errors = mine[6:] / scales.rows if has_errors else None
    return Sample(Stars(mine[:6] / scales.rows, count, ranks), errors, scales)


def _whole_sample(settings: Settings, warnings: list[str]) -> np.ndarray:
    """Six rows of positions and velocities, then six of their errors."""
    data, used = settings.data, phase_rows(settings.dimensions)
    if data.file or data.source:
        whole, origin = _read(settings, warnings), str(data.file)
    else:
        whole, origin = np.pad(draw_mock(settings), [(0, 6), (0, 0)]), "mock"
    for row in used:
        if (error := data.position_error if row < 3 else data.velocity_error) is not None:
            whole[6 + row] = error
    visibility = Visibility(settings.selection, settings.dimensions, Scales(1, 1, (), 1))
    if not (seen := visibility.chance(whole[:6]) > 0).all():
        if not seen.any():
            raise InputError(f"{origin}: no star lies within the selection")
        warnings.append(f"{np.sum(~seen):,} of {len(seen):,} stars lie outside the selection, and are left out")
        whole = whole[:, seen]
    if not settings.kernel.position_width and (cause := degeneracy(whole[used], [NAMES[row] for row in used])):
        raise InputError(
            f"{origin}: no bandwidth can be chosen, since {cause}. Check the columns and dimensions, or {WIDTHS}"
        )
    symmetric = settings.potential.is_built_in or settings.potential.symmetry in ("mirrored", "spherical")
    if symmetric and visibility.is_complete and (offset := _offset(whole, settings)):
        warnings.append(f"{origin}: the stars are off centre, with {offset}")
    if whole[6:].any() and not settings.bootstrap.draws:
        raise InputError("bootstrap.draws = 0 conflicts with the stars' errors, which the bootstrap allows for")
    return whole


def _offset(whole: np.ndarray, settings: Settings) -> str:
    """The coordinates whose signs are too uneven for stars about the origin, and the keys that would centre them."""
    used = phase_rows(settings.dimensions)
    if not (uneven := [row for row in used if np.sign(whole[row]).sum() ** 2 > LOPSIDED**2 * whole.shape[1]]):
        return ""
    medians = np.median(whole[:6], axis=1)
    offsets = ", ".join(f"a median {NAMES[row]} of {medians[row]:.4g} {UNITS[row]}" for row in uneven)
    x, v = (", ".join(f"{value:.6g}" for value in part) for part in (medians + _centre(settings))[used].reshape(2, -1))
    return f"{offsets}; to centre them on their medians, set data.centre = [{x}] and data.centre_velocity = [{v}]"


def _centre(settings: Settings) -> np.ndarray:
    data = settings.data
    return np.hstack([np.pad(part, (0, 3 - len(part))) for part in (data.centre, data.centre_velocity)])


def _read(settings: Settings, warnings: list[str]) -> np.ndarray:
    data, used = settings.data, phase_rows(settings.dimensions)
    rows = _rows(data.table_source("data"), used, warnings)
    whole, centre = np.zeros((12, len(rows))), _centre(settings)
    for row in used:
        rows.require(~np.isinf(rows[NAMES[row]]), NAMES[row], "must be finite")
        whole[row] = rows[NAMES[row]] - centre[row]
    complete = ~np.isnan(whole.sum(axis=0))
    if not complete.any():
        raise InputError(f"{rows.file}: no row has all of {', '.join(NAMES[row] for row in used)}")
    if not complete.all():
        warnings.append(
            f"{rows.place(np.argmin(complete))}: lacks a coordinate; {np.sum(~complete):,} such rows are left out"
        )
    for row in used:
        _refuse_strays(rows, row, whole, complete)
        name = f"{NAMES[row]}_error"
        if name in rows and (data.position_error if row < 3 else data.velocity_error) is None:
            rows.require(~complete | (np.isfinite(rows[name]) & (rows[name] >= 0)), name, "must be a number, 0 or more")
            whole[6 + row] = rows[name]
    return whole[:, complete]


def _rows(source: TableSource, used: list[int], warnings: list[str]) -> Rows:
    wanted = {NAMES[row]: Column(UNITS[row], aliases=(f"v_{NAMES[row - 3]}",) * (row >= 3)) for row in used}
    table = peek(source, wanted)
    if not source.columns:
        if table.no_header and len(table.headings) == len(wanted):
            source = replace(source, columns={name: place for place, name in enumerate(wanted, 1)})
        if unused := [name for name in NAMES[3:] if name not in wanted and matching(table.headings, name)]:
            warnings.append(
                f"{source.file} has {' and '.join(unused)} too, but dimensions = {len(used) // 2}. The fit is right "
                "only if the motion that it sees does not depend on the rest"
            )
    # As in a snapshot, the units of x and vx serve for all components.
    units = {NAMES[row]: unit for row in used if (unit := source.units.get(NAMES[row // 3 * 3]))} | dict(source.units)
    errors = {f"{NAMES[row]}_error": Column(UNITS[row], required=False) for row in used}
    return read_table(replace(source, units=units), wanted | errors, table)


def _refuse_strays(rows: Rows, row: int, whole: np.ndarray, complete: np.ndarray) -> None:
    typical = np.median(np.linalg.norm(whole[row // 3 * 3 :][:3, complete], axis=0))
    rows.require(
        ~(abs(whole[row]) > FURTHEST * (typical or np.inf)),
        NAMES[row],
        f"is over {FURTHEST:,.0f} times the usual size; if it marks a missing value, list it in data.missing",
    )
