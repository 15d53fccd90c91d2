"""Gadget's binary formats 1 and 2, and Tipsy. pynbody reads the stored numbers; their units are settled here."""

import math
import re
import struct
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from os import SEEK_CUR, SEEK_END
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.snapshots.gadget import LENGTH, MASS, VELOCITY, Conventions, Scale, Snapshot, refuse_table_keys
from hpcgal.io.tables import TableSource
from hpcgal.io.tables.formats import is_gzipped, opened
from hpcgal.io.tables.units import conversion
from hpcgal.runtime.memory import require_memory
from hpcgal.runtime.ranks import Ranks
from hpcgal.units import G

GADGET_HEADER = 256
NEMO_MARKS = (0x0992, 0x0B92)
TIPSY_HEADER, TIPSY_BYTES = 32, {0: 48, 1: 36, 4: 44}  # for gas, dark matter and stars, under Gadget's numbers
TIPSY_PRECISIONS = {0: "", 12: "bDoublePos = 1\n", 24: "bDoublePos = 1\nbDoubleVel = 1\n"}  # by the further bytes
MEMORY_PER_BYTE = 6  # of a file
USE_HDF5 = "one rank reads all of this format, so convert it to Gadget HDF5"


def reader_of(file: Path) -> Callable[[TableSource, Sequence[int] | None, bool | None], Snapshot] | None:
    """By the file's first bytes, in either order."""
    with opened(file) as stream:
        start = stream.read(1024).ljust(1024, b" ")
    for order in "<>":
        first, _, total, dimensions, *counts, _ = words = struct.unpack_from(f"{order}8i", start)
        if dimensions == 3 and total == sum(counts):
            return _read_tipsy
        # Gadget's header is a Fortran record, with its length on both sides. In format 2 a name comes first.
        at, length = (16, words[4]) if first == 8 and start[4:8] == b"HEAD" else (0, first)
        if length == GADGET_HEADER:
            return _read_gadget
        if 0 < length < 1000 and start[at : at + 4] == start[at + 4 + length :][:4]:
            raise InputError(
                f"{file} looks like Gadget-4's binary format: its header has {length} bytes, not Gadget-2's "
                f"{GADGET_HEADER}. Save the snapshot as HDF5 (SnapFormat 3)."
            )
        if struct.unpack_from(f"{order}H", start)[0] in NEMO_MARKS:
            raise InputError(
                f"{file} is a NEMO file, which hpcgal does not read. Save its particles as a table with the columns "
                "x y z vx vy vz mass, and state their units under [particles.units]."
            )
    return None


def pieces_of(file: Path) -> list[Path]:
    if not file.suffix[1:].isdecimal() or reader_of(file) is not _read_gadget:
        return []
    pattern = re.escape(file.stem) + r"\.\d+"
    return sorted(other for other in file.parent.iterdir() if re.fullmatch(pattern, other.name))


def _read_gadget(source: TableSource, types: Sequence[int] | None, cosmological: bool | None) -> Snapshot:
    if is_gzipped(file := source.file):
        raise InputError(f"{file} is gzipped Gadget binary, which cannot be read in place. Unpack it with gunzip.")
    with _pynbody(source, "Gadget binary") as pynbody:
        gadget = pynbody.snapshot.gadget
        header = gadget.GadgetSnap(file).header
        files = [file.with_suffix(f".{n}") for n in range(header.num_files)] if header.num_files > 1 else [file]
        if absent := [piece for piece in files if not piece.is_file()]:
            raise InputError(f"{file} is one of {len(files)} files of a snapshot, but {absent[0]} is missing.")
        require_memory(Ranks(), MEMORY_PER_BYTE * sum(piece.stat().st_size for piece in files), str(file), USE_HDF5)
        pieces = [gadget.GadgetSnap(piece) for piece in files]
        orders = [gadget.gadget_type(piece.families()) for piece in pieces]
        kinds = np.hstack([np.repeat(o, p.header.npart[o].astype(int)) for o, p in zip(orders, pieces, strict=True)])
        settings = {name: getattr(header, name) for name in ("BoxSize", "Omega0", "HubbleParam")}
        settings |= {"Time": header.time, "Redshift": header.redshift}
        conventions = Conventions(source, settings, cosmological)
        kept = np.flatnonzero(np.isin(kinds, chosen := conventions.types(_counts(kinds), types)))
        masses = [_masses_by_type(name, piece.header) for name, piece in zip(files, pieces, strict=True)]
        mass = np.hstack([by_type[kind] for by_type, order in zip(masses, orders, strict=True) for kind in order])
        rows = np.column_stack([np.vstack([_stored(piece, "pos", "vel") for piece in pieces]), mass])
    rows = rows[kept[np.argsort(kinds[kept], kind="stable")]].astype(float)
    return _scaled(rows, conventions, chosen, [conventions.scale(quantity) for quantity in (LENGTH, VELOCITY, MASS)])


def _scaled(rows: np.ndarray, conventions: Conventions, types: list[int], scales: list[Scale]) -> Snapshot:
    rows *= np.repeat([conventions.factor(scale) for scale in scales], (3, 3, 1))
    return Snapshot(
        rows[:, :6], rows[:, 6], 0, len(rows), None, conventions.reading(types, scales), conventions.doubt()
    )


def _masses_by_type(file: Path, header: Any) -> list[np.ndarray]:
    """By Gadget's rule, the mass block holds the types that have no mass in the header.

    pynbody guesses them from the block's length, and errs if two types have equal counts.
    """
    counts = header.npart.astype(int)
    masses = np.repeat(header.mass, counts)
    if listed := np.count_nonzero(masses == 0):
        block = _mass_block(file, header.endian)
        if len(block) not in (4 * listed, 8 * listed):
            raise ValueError(f"its mass block has {len(block)} bytes for {listed} particles")
        masses[masses == 0] = np.frombuffer(block, f"{header.endian}f{len(block) // listed}")
    return np.split(masses, np.cumsum(counts)[:-1])


def _mass_block(file: Path, byte_order: str) -> bytes:
    """Format 1's fifth Fortran record, or the one that format 2 names MASS; empty if there is none."""
    with file.open("rb") as stream:
        named = stream.read(8)[4:] == b"HEAD"
        stream.seek(0)
        names = iter([b"HEAD", b"POS ", b"VEL ", b"ID  ", b"MASS"])
        while True:
            name = stream.read(16)[4:8] if named else next(names)
            if len(mark := stream.read(4)) < 4:
                return b""
            (length,) = struct.unpack(f"{byte_order}I", mark)
            if name == b"MASS":
                return stream.read(length)
            stream.seek(length + 4, SEEK_CUR)


def _read_tipsy(source: TableSource, types: Sequence[int] | None, cosmological: bool | None) -> Snapshot:
    file, conventions = source.file, Conventions(source, {})
    if cosmological:
        raise InputError(
            f"{file} is Tipsy, so particles.cosmological does not apply to it. Give particles.units.x and vx, "
            "each times the scale factor."
        )
    with _pynbody(source, "Tipsy") as pynbody, TemporaryDirectory() as scratch:
        with opened(file) as stream:
            size = stream.seek(0, SEEK_END)
        require_memory(Ranks(), MEMORY_PER_BYTE * size, str(file), USE_HDF5)
        # pynbody goes by the name for gzip, and by any *.param file nearby for the precision, so give it ours.
        link, parameters = Path(scratch, "snapshot" + ".gz" * is_gzipped(file)), Path(scratch, "run.param")
        link.symlink_to(file.absolute())
        snapshot = pynbody.snapshot.tipsy.TipsySnap(link, paramfile=parameters)
        counts = [len(family) for family in (snapshot.gas, snapshot.dm, snapshot.star)]
        further = (size - TIPSY_HEADER - np.dot(counts, list(TIPSY_BYTES.values()))) / max(sum(counts), 1)
        if further not in TIPSY_PRECISIONS:
            raise InputError(f"{file} is cut short, or is not Tipsy: its size belies its header.")
        parameters.write_text(TIPSY_PRECISIONS[further])
        snapshot = pynbody.snapshot.tipsy.TipsySnap(link, paramfile=parameters)
        kinds = np.repeat(list(TIPSY_BYTES), counts)
        kept = np.isin(kinds, chosen := conventions.types(_counts(kinds), types))
        if not {LENGTH.key, MASS.key} <= set(source.units):
            raise InputError(
                f"{file} is Tipsy, which stores no units. Give the run's dKpcUnit and dMsolUnit, as in "
                '[particles.units] x = "1 kpc", mass = "2.3e5 Msun"; velocities then follow from G = 1.'
            )
        rows = _stored(snapshot, "pos", "vel", "mass")[kept].astype(float)
    length, speed, mass = (
        conversion("", source.units.get(quantity.key, ""), quantity.unit, str(file), f"particles.units.{quantity.key}")
        for quantity in (LENGTH, VELOCITY, MASS)
    )
    speed = speed if VELOCITY.key in source.units else math.sqrt(G * mass / length)
    scales = [Scale(length, LENGTH.unit), Scale(speed, VELOCITY.unit), Scale(mass, MASS.unit)]
    return _scaled(rows, conventions, chosen, scales)


@contextmanager
def _pynbody(source: TableSource, kind: str) -> Iterator[Any]:
    refuse_table_keys(source, kind)
    try:
        import pynbody
    except ImportError:
        raise InputError(
            f"{source.file} is {kind}, which needs pynbody: with Python 3.14, run `pip install pynbody`, or "
            "`pip install '.[snapshots]'` in hpcgal's folder."
        ) from None
    # Its warnings are about the units that it would assume, and about blocks that are not used.
    with warnings.catch_warnings(action="ignore"):
        try:
            yield pynbody
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{source.file} is a damaged or incomplete {kind} file: {error}") from error


def _stored(snapshot: Any, *names: str) -> np.ndarray:
    return np.column_stack([np.asarray(snapshot[name]) for name in names])


def _counts(kinds: np.ndarray) -> dict[int, int]:
    return {kind: int(count) for kind, count in enumerate(np.bincount(kinds)) if count}
