"""A table of stars, or a mock, checked and shared out to the ranks."""

from dataclasses import dataclass, replace

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.errors import InputError
from hpcgal.io.tables import Column, Rows, TableSource, peek, read_table, refuse_copies, refuse_placeholders
from hpcgal.io.tables.headings import matching
from hpcgal.mixing.data.columns import COLUMNS, NAMES, UNITS, phase_rows
from hpcgal.mixing.data.degeneracy import degeneracy
from hpcgal.mixing.data.selection import PhaseSpaceSelection
from hpcgal.mixing.data.stars import DistributedStars, SampleScales
from hpcgal.mixing.settings import Settings
from hpcgal.runtime.memory import require_memory
from hpcgal.runtime.ranks import Ranks

MAX_OVER_MEDIAN = 1e5  # in median radii or speeds: where the tables of potentials end
OFF_CENTRE_SIGMAS = 5  # of the balance between a coordinate's signs, beyond which the stars are off centre
BYTES_PER_STAR = 400
GIVE_BANDWIDTHS = "give kernel.position_width and kernel.velocity_width"


@dataclass(frozen=True)
class ObservedStars:
    """`errors` are the Gaussian errors of this rank's stars, in the same units; None if no star has any."""

    stars: DistributedStars
    errors: np.ndarray | None
    scales: SampleScales


def load_sample(settings: Settings, ranks: Ranks, reporter: Reporter) -> ObservedStars:
    """Collective."""
    if not (settings.data.file or settings.data.source):
        require_memory(ranks, BYTES_PER_STAR * settings.mock.count * ranks.is_root, "mock.count")
    whole, warnings = np.empty((12, 0)), list[str]()

    def prepare() -> tuple[SampleScales, int, bool, list[str]]:
        nonlocal whole
        whole = _whole_sample(settings, warnings)
        return SampleScales.of(whole[:6], settings.dimensions), whole.shape[1], bool(whole[6:].any()), warnings

    scales, count, has_errors, warnings = ranks.on_root(prepare)
    for warning in warnings:
        reporter.warn(warning)
    mine = np.ascontiguousarray(ranks.recut(whole[: 12 if has_errors else 6].T).T)
    errors = mine[6:] / scales.rows if has_errors else None
    return ObservedStars(DistributedStars(mine[:6] / scales.rows, count, ranks), errors, scales)


def _whole_sample(settings: Settings, warnings: list[str]) -> np.ndarray:
    """Six rows of positions and velocities, then six of their errors."""
    data, used = settings.data, phase_rows(settings.dimensions)
    if data.file or data.source:
        whole, origin = _read(settings, warnings), str(data.file)
    else:
        from hpcgal.mixing.data.mock import draw_mock  # loads numba

        whole, origin = np.pad(draw_mock(settings), [(0, 6), (0, 0)]), "mock"
    for row in used:
        if (error := data.position_error if row < 3 else data.velocity_error) is not None:
            whole[6 + row] = error
    selection = PhaseSpaceSelection(settings.selection, settings.dimensions, SampleScales(1, 1, (), 1))
    if not (seen := selection.probability(whole[:6]) > 0).all():
        if not seen.any():
            raise InputError(f"{origin}: no star lies within the selection")
        warnings.append(f"{np.sum(~seen):,} of {len(seen):,} stars lie outside the selection, and are left out")
        whole = whole[:, seen]
    if not settings.kernel.position_width and (cause := degeneracy(whole[used], [NAMES[row] for row in used])):
        raise InputError(
            f"{origin}: no bandwidth can be chosen, since {cause}. Check the columns and dimensions, "
            f"or {GIVE_BANDWIDTHS}"
        )
    symmetric = settings.potential.is_built_in or settings.potential.symmetry in ("mirrored", "spherical")
    if symmetric and selection.is_complete and (offset := _offset(whole, settings)):
        warnings.append(f"{origin}: the stars are off centre, with {offset}")
    if whole[6:].any() and not settings.bootstrap.draws:
        raise InputError("bootstrap.draws = 0 conflicts with the stars' errors, which the bootstrap allows for")
    return whole


def _offset(whole: np.ndarray, settings: Settings) -> str:
    """The coordinates whose signs are too uneven for stars about the origin, and the keys that would centre them."""
    used = phase_rows(settings.dimensions)
    if not (uneven := [row for row in used if np.sign(whole[row]).sum() ** 2 > OFF_CENTRE_SIGMAS**2 * whole.shape[1]]):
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
    rows = _rows(source := data.table_source("data"), used, warnings)
    refuse_placeholders(rows, source)
    refuse_copies([rows])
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
        _refuse_outliers(rows, row, whole, complete)
        name = f"{NAMES[row]}_error"
        if name in rows and (data.position_error if row < 3 else data.velocity_error) is None:
            rows.require(~complete | (np.isfinite(rows[name]) & (rows[name] >= 0)), name, "must be a number, 0 or more")
            whole[6 + row] = rows[name]
    return whole[:, complete]


def _rows(source: TableSource, used: list[int], warnings: list[str]) -> Rows:
    wanted = {NAMES[row]: COLUMNS[NAMES[row]] for row in used}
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


def _refuse_outliers(rows: Rows, row: int, whole: np.ndarray, complete: np.ndarray) -> None:
    typical = np.median(np.linalg.norm(whole[row // 3 * 3 :][:3, complete], axis=0))
    rows.require(
        ~(abs(whole[row]) > MAX_OVER_MEDIAN * (typical or np.inf)),
        NAMES[row],
        f"is over {MAX_OVER_MEDIAN:,.0f} times the usual size; if it marks a missing value, list it in data.missing",
    )
