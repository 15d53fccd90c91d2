"""Gadget HDF5, of which each rank reads only its own part."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.snapshots.gadget import (
    EVERY_TYPE,
    GAS,
    LENGTH,
    MASS,
    PATTERN_SPEED,
    VELOCITY,
    Conventions,
    Quantity,
    Snapshot,
    number,
    refuse_table_keys,
)
from hpcgal.io.tables import TableSource
from hpcgal.io.tables.formats import is_hdf5, reading

FORMATION_TIME = "GFM_StellarFormationTime"  # Arepo keeps wind cells among its stars, with a negative one
ROWS_AT_ONCE = 2**22


@dataclass(frozen=True)
class _Block:
    """The particles of one type in one file, less the rows `winds`."""

    kind: int
    group: Any
    stored: int
    winds: np.ndarray

    def __len__(self) -> int:
        return self.stored - len(self.winds)

    def read(self, dataset: Any, low: int, high: int) -> np.ndarray:
        """`low` and `high` count only the particles that are kept."""
        before, through = np.searchsorted(self.winds - np.arange(len(self.winds)), [low, high], side="right")
        rows = dataset[low + before : high + through]
        return np.delete(rows, self.winds[before:through] - low - before, axis=0) if through > before else rows


def read_part(
    source: TableSource, part: int, parts: int, types: Sequence[int] | None, cosmological: bool | None
) -> Snapshot | None:
    """None if the file is not Gadget HDF5."""
    with reading(source.file), ExitStack() as stack:
        if not is_hdf5(source.file) or not _types_in(root := stack.enter_context(h5py.File(source.file))):
            return None
        others = [stack.enter_context(h5py.File(file)) for file in _pieces(source.file, root)]
        return _read_gadget(source, others or [root], part, parts, types, cosmological)


def pieces_of(file: Path) -> list[Path]:
    with h5py.File(file) as root:
        return _pieces(file, root) if _types_in(root) else []


def corrected_reading(source: TableSource, types: Sequence[int] | None) -> str:
    """Empty, unless release 0.1 read other particles from this file. Its checkpoints then belong to another galaxy."""
    with reading(source.file), ExitStack() as stack:
        if not is_hdf5(source.file) or not _types_in(root := stack.enter_context(h5py.File(source.file))):
            return ""
        roots = [stack.enter_context(h5py.File(file)) for file in _pieces(source.file, root)] or [root]
        conventions = Conventions(source, _settings(roots[0]))
        if any(len(block.winds) for block in _blocks(source.file, roots, conventions, types)):
            return "Arepo's winds left out"
        return conventions.correction([kind for piece in roots for kind in _types_in(piece)], types)


def snapshot_time(file: Path) -> float:
    with h5py.File(file) as root:
        return float(root["Header"].attrs["Time"])


def _read_gadget(
    source: TableSource,
    roots: list[h5py.File],
    part: int,
    parts: int,
    types: Sequence[int] | None,
    cosmological: bool | None,
) -> Snapshot:
    refuse_table_keys(source, "Gadget HDF5")
    conventions = Conventions(source, header := _settings(roots[0]), cosmological)
    blocks = list(_blocks(source.file, roots, conventions, types))
    total = sum(map(len, blocks))
    first, last = total * part // parts, total * (part + 1) // parts
    xv, mass = np.empty((last - first, 6)), np.empty(last - first)
    offset, scales = 0, []
    # Every part visits every block, even to read nothing, so that all ranks meet the same errors.
    for block in blocks:
        group = block.group
        low, high = (min(max(index - offset, 0), len(block)) for index in (first, last))
        start = max(offset - first, 0)
        into = slice(start, start + high - low)
        targets = {LENGTH: xv[into, :3], VELOCITY: xv[into, 3:], MASS: mass[into]}
        attributes = {quantity: getattr(_dataset(group, quantity), "attrs", {}) for quantity in targets}
        for quantity, target in targets.items():
            dataset, shape = _dataset(group, quantity), (block.stored, *target.shape[1:])
            if dataset is None and quantity is MASS:
                target[:] = _tabulated_mass(group, block.kind)
            elif getattr(dataset, "shape", None) == shape:
                target[:] = block.read(dataset, low, high)
            else:
                raise InputError(f"{group.file.filename}: {group.name} needs {quantity.dataset} of shape {shape}.")
            scales.append(conventions.scale(quantity, attributes))
            target *= conventions.factor(scales[-1])
        offset += len(block)
    taken = conventions.reading(sorted({block.kind for block in blocks}), scales)
    if winds := sum(len(block.winds) for block in blocks):
        taken += f"; left out {winds:,} wind cell{'s' * (winds > 1)}"
    return Snapshot(xv, mass, first, total, number(header, [PATTERN_SPEED]), taken, conventions.doubt(attributes))


def is_gadget(file: Path) -> bool:
    with h5py.File(file) as root:
        return bool(_types_in(root))


def _types_in(root: h5py.File) -> list[int]:
    return [int(name[8:]) for name in root if re.fullmatch(r"PartType\d+", name)]


def _pieces(file: Path, root: h5py.File) -> list[Path]:
    """All the files of a snapshot that is split over several; otherwise none."""
    # Parameters says how the run wrote its files, which may have been merged since.
    count = int(number(getattr(root.get("Header"), "attrs", {}), ["NumFilesPerSnapshot"]) or 1)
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


def _blocks(
    file: Path, roots: list[h5py.File], conventions: Conventions, types: Sequence[int] | None
) -> Iterator[_Block]:
    """The blocks to read, ordered by type and then by file. Winds are gas, and are kept only along with it."""
    with_gas = types is EVERY_TYPE or GAS in (types or ())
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
    for kind in conventions.types(counts, types):
        # The high word of a count is stored apart.
        if split and kind < totals.size and int(totals[kind]) % 2**32 > counts[kind] % 2**32:
            raise InputError(
                f"{file} is only part of a snapshot: it has {counts[kind]} of {totals[kind]} particles of type {kind}."
            )
        for _, group, count in present[kind]:
            yield _Block(kind, group, count, np.empty(0, int) if with_gas else _winds(group, count))


def _winds(group: h5py.Group, count: int) -> np.ndarray:
    if (times := group.get(FORMATION_TIME)) is None:
        return np.empty(0, int)
    if getattr(times, "shape", None) != (count,):
        raise InputError(f"{group.file.filename}: {group.name} needs {FORMATION_TIME} of shape {(count,)}.")
    starts = range(0, count, ROWS_AT_ONCE)
    return np.concatenate([start + np.flatnonzero(times[start : start + ROWS_AT_ONCE] < 0) for start in starts])


def _dataset(group: h5py.Group, quantity: Quantity) -> Any:
    singular = {"Velocities": "Velocity", "Masses": "Mass"}.get(quantity.dataset, quantity.dataset)  # EAGLE's
    return group.get(quantity.dataset, group.get(singular))


def _tabulated_mass(group: h5py.Group, kind: int) -> float:
    table = np.ravel(_settings(group.file).get("MassTable", []))
    if kind >= table.size or not table[kind] > 0:
        raise InputError(f"{group.file.filename}: {group.name} has no Masses, and no mass in Header/MassTable.")
    return float(table[kind])


def _settings(root: h5py.File) -> dict[str, Any]:
    """Where the groups differ, the later wins."""
    groups = [root[name].attrs for name in ("Cosmology", "Parameters", "Units", "Header") if name in root]
    return {key: value for attributes in groups for key, value in attributes.items()}
