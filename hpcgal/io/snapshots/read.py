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


def read_snapshot(
    source: TableSource,
    part: int = 0,
    parts: int = 1,
    types: Sequence[int] | None = None,
    cosmological: bool | None = None,
) -> Snapshot:
    """Particles [total * part // parts, total * (part + 1) // parts), which may be none. NaNs are kept."""
    source = replace(source, file=Path(source.file), section="particles")
    if not source.in_memory and (snapshot := hdf5.read_part(source, part, parts, types, cosmological)):
        return snapshot
    whole = _read_whole(source, types, cosmological)
    first, last = whole.total * part // parts, whole.total * (part + 1) // parts
    return replace(whole, xv=whole.xv[first:last], mass=whole.mass[first:last], first=first)


def share_snapshot(
    source: TableSource, ranks: Ranks, types: Sequence[int] | None = None, cosmological: bool | None = None
) -> Snapshot:
    """Collective. Each rank reads its own part of Gadget HDF5. The root reads any other format for all."""
    source = replace(source, file=Path(source.file), section="particles")
    if not source.in_memory and (snapshot := hdf5.read_part(source, ranks.rank, ranks.size, types, cosmological)):
        return snapshot
    held = [empty := Snapshot(np.empty((0, 6)), np.empty(0), 0, 0)]
    ranks.on_root(lambda: held.append(_read_whole(source, types, cosmological)))
    xv, mass = ranks.recut(held[-1].xv), ranks.recut(held[-1].mass)
    described = ranks.broadcast(replace(held[-1], xv=empty.xv, mass=empty.mass))
    return replace(described, xv=xv, mass=mass, first=ranks.share(described.total).start)


def is_snapshot(file: Path) -> bool:
    """Whether the file is Gadget's or Tipsy's, and so not a table."""
    with reading(file):
        return hdf5.is_gadget(file) if is_hdf5(file) else binary.reader_of(file) is not None


def pieces_of(file: Path) -> list[Path]:
    """All the files of a snapshot that is split over several; otherwise none."""
    with reading(file):
        return hdf5.pieces_of(file) if is_hdf5(file) else binary.pieces_of(file)


def _read_whole(source: TableSource, types: Sequence[int] | None, cosmological: bool | None) -> Snapshot:
    with reading(source.file):
        if not source.in_memory and (reader := binary.reader_of(source.file)):
            return reader(source, types, cosmological)
    if types is not None:
        raise InputError(f"{source.file} is not a Gadget or Tipsy file, so particles.types does not apply to it.")
    if cosmological:
        raise InputError(f"{source.file} is not a Gadget file, so particles.cosmological does not apply to it.")
    units = {name: source.units[q.key] for name, q in COLUMNS.items() if q.key in source.units}
    wanted = {name: Column(quantity.unit) for name, quantity in COLUMNS.items()}
    rows = read_table(replace(source, units=units | dict(source.units)), wanted)
    values = np.column_stack([rows[name] for name in COLUMNS])
    return Snapshot(values[:, :6], values[:, 6], 0, len(values))
