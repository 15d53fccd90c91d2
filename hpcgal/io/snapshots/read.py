"""Choose a snapshot's reader, and share its particles out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.snapshots import binary, hdf5
from hpcgal.io.snapshots.gadget import LENGTH, MASS, VELOCITY, Snapshot
from hpcgal.io.tables import Column, TableSource, read_table
from hpcgal.io.tables.formats import is_hdf5, reading
from hpcgal.runtime.ranks import Ranks

COLUMNS = dict.fromkeys(("x", "y", "z"), LENGTH) | dict.fromkeys(("vx", "vy", "vz"), VELOCITY) | {"mass": MASS}


def read_snapshot(source: TableSource, part: int = 0, parts: int = 1, types: Sequence[int] | None = None) -> Snapshot:
    """Particles [total * part // parts, total * (part + 1) // parts), which may be none. NaNs are kept."""
    source = replace(source, file=Path(source.file), section="particles")
    if not source.in_memory and (snapshot := hdf5.read_part(source, part, parts, types)):
        return snapshot
    rows = _read_whole(source, types)
    first, last = len(rows) * part // parts, len(rows) * (part + 1) // parts
    return Snapshot(rows[first:last, :6], rows[first:last, 6], first, len(rows))


def share_snapshot(source: TableSource, ranks: Ranks, types: Sequence[int] | None = None) -> Snapshot:
    """Collective. Each rank reads its own part of Gadget HDF5. The root reads any other format for all."""
    source = replace(source, file=Path(source.file), section="particles")
    if not source.in_memory and (snapshot := hdf5.read_part(source, ranks.rank, ranks.size, types)):
        return snapshot
    held = [np.empty((0, len(COLUMNS)))]
    ranks.on_root(lambda: held.append(_read_whole(source, types)))
    total, rows = ranks.count(len(held[-1])), ranks.recut(held[-1])
    return Snapshot(rows[:, :6], rows[:, 6], ranks.share(total).start, total)


def is_snapshot(file: Path) -> bool:
    """Whether the file is Gadget's or Tipsy's, and so not a table."""
    with reading(file):
        return hdf5.is_gadget(file) if is_hdf5(file) else binary.reader_of(file) is not None


def pieces_of(file: Path) -> list[Path]:
    """All the files of a snapshot that is split over several; otherwise none."""
    with reading(file):
        return hdf5.pieces_of(file) if is_hdf5(file) else binary.pieces_of(file)


def _read_whole(source: TableSource, types: Sequence[int] | None) -> np.ndarray:
    """A row of COLUMNS for each particle."""
    with reading(source.file):
        if not source.in_memory and (reader := binary.reader_of(source.file)):
            return reader(source, types)
    if types is not None:
        raise InputError(f"{source.file} is not a Gadget or Tipsy file, so particles.types does not apply to it.")
    units = {name: source.units[q.key] for name, q in COLUMNS.items() if q.key in source.units}
    wanted = {name: Column(quantity.unit) for name, quantity in COLUMNS.items()}
    rows = read_table(replace(source, units=units | dict(source.units)), wanted)
    return np.column_stack([rows[name] for name in COLUMNS])
