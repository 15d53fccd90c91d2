"""Gadget HDF5, of which each rank reads only its own part."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.snapshots.gadget import (
    LENGTH,
    MASS,
    PATTERN_SPEED,
    VELOCITY,
    Quantity,
    Snapshot,
    choose_types,
    factor,
    number,
    refuse_table_keys,
)
from hpcgal.io.tables import TableSource
from hpcgal.io.tables.formats import is_hdf5, reading


def read_part(source: TableSource, part: int, parts: int, types: Sequence[int] | None) -> Snapshot | None:
    """None if the file is not Gadget HDF5."""
    with reading(source.file), ExitStack() as stack:
        if not is_hdf5(source.file) or not _types_in(root := stack.enter_context(h5py.File(source.file))):
            return None
        others = [stack.enter_context(h5py.File(file)) for file in _pieces(source.file, root)]
        return _read_gadget(source, others or [root], part, parts, types)


def pieces_of(file: Path) -> list[Path]:
    with h5py.File(file) as root:
        return _pieces(file, root) if _types_in(root) else []


def snapshot_time(file: Path) -> float:
    with h5py.File(file) as root:
        return float(root["Header"].attrs["Time"])


def _read_gadget(
    source: TableSource, roots: list[h5py.File], part: int, parts: int, types: Sequence[int] | None
) -> Snapshot:
    refuse_table_keys(source, "Gadget HDF5")
    blocks = list(_blocks(source.file, roots, types))
    total = sum(count for *_, count in blocks)
    first, last = total * part // parts, total * (part + 1) // parts
    xv, mass = np.empty((last - first, 6)), np.empty(last - first)
    offset = 0
    # Every part visits every block, even to read nothing, so that all ranks meet the same errors.
    for kind, group, count in blocks:
        low, high = (min(max(index - offset, 0), count) for index in (first, last))
        start = max(offset - first, 0)
        into = slice(start, start + high - low)
        targets = {LENGTH: xv[into, :3], VELOCITY: xv[into, 3:], MASS: mass[into]}
        attributes = {quantity: getattr(_dataset(group, quantity), "attrs", {}) for quantity in targets}
        for quantity, target in targets.items():
            dataset = _dataset(group, quantity)
            if dataset is None and quantity is MASS:
                target[:] = _tabulated_mass(group, kind)
            elif getattr(dataset, "shape", None) == (count, *target.shape[1:]):
                target[:] = dataset[low:high]
            else:
                shape = (count, *target.shape[1:])
                raise InputError(f"{group.file.filename}: {group.name} needs {quantity.dataset} of shape {shape}.")
            target *= factor(source, quantity, _settings(group.file), attributes)
        offset += count
    return Snapshot(xv, mass, first, total, number(_settings(roots[0]), [PATTERN_SPEED]))


def is_gadget(file: Path) -> bool:
    with h5py.File(file) as root:
        return bool(_types_in(root))


def _types_in(root: h5py.File) -> list[int]:
    return [int(name[8:]) for name in root if re.fullmatch(r"PartType\d+", name)]


def _pieces(file: Path, root: h5py.File) -> list[Path]:
    """All the files of a snapshot that is split over several; otherwise none."""
    count = int(number(_settings(root), ["NumFilesPerSnapshot"]) or 1)
    if count == 1:
        return []
    match = re.fullmatch(r"(.*\.)\d+(\.\w+)", file.name)
    if not match:
        raise InputError(f"{file} is one of {count} files of a snapshot. Name them NAME.0.hdf5, NAME.1.hdf5, ...")
    pieces = [file.with_name(f"{match[1]}{i}{match[2]}") for i in range(count)]
    for piece in pieces:
        if not piece.is_file():
            raise InputError(f"{file} is one of {count} files of a snapshot, but {piece} is missing.")
    return pieces


def _blocks(file: Path, roots: list[h5py.File], types: Sequence[int] | None) -> Iterator[tuple[int, Any, int]]:
    """The type, group and particle count of each block to read, ordered by type and then by file."""
    present: dict[int, list[tuple[int, Any, int]]] = {}
    for root in roots:
        for kind in _types_in(root):
            group = root[f"PartType{kind}"]
            datasets = (group.get(name) for name in ("Coordinates", "Velocities", "ParticleIDs"))
            if count := next((len(dataset) for dataset in datasets if getattr(dataset, "shape", ())), 0):
                present.setdefault(kind, []).append((kind, group, count))
    counts = {kind: sum(count for *_, count in present[kind]) for kind in sorted(present)}
    header = _settings(roots[0])
    totals, here = (np.ravel(header.get(key, [])) for key in ("NumPart_Total", "NumPart_ThisFile"))
    split = len(roots) > 1 or (here.size and not np.array_equal(totals, here))
    for kind in choose_types(file, counts, types, header):
        # The high word of a count is stored apart.
        if split and kind < totals.size and int(totals[kind]) % 2**32 > counts[kind] % 2**32:
            raise InputError(
                f"{file} is only part of a snapshot: it has {counts[kind]} of {totals[kind]} particles of type {kind}."
            )
        yield from present[kind]


def _dataset(group: h5py.Group, quantity: Quantity) -> Any:
    singular = {"Velocities": "Velocity", "Masses": "Mass"}.get(quantity.dataset, quantity.dataset)  # EAGLE's
    return group.get(quantity.dataset, group.get(singular))


def _tabulated_mass(group: h5py.Group, kind: int) -> float:
    table = np.ravel(_settings(group.file).get("MassTable", []))
    if kind >= table.size or not table[kind] > 0:
        raise InputError(f"{group.file.filename}: {group.name} has no Masses, and no mass in Header/MassTable.")
    return float(table[kind])


def _settings(root: h5py.File) -> dict[str, Any]:
    groups = [root[name].attrs for name in ("Header", "Units", "Parameters") if name in root]
    return {key: value for attributes in groups for key, value in attributes.items()}
