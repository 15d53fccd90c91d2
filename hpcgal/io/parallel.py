"""One HDF5 file that all ranks write at once, and that takes its name only when it is whole.

The root lays out contiguous datasets. The ranks then fill them, through h5py's `mpio` driver if it was built with
one, and otherwise through MPI-IO at the datasets' offsets. The file is the same.
"""

import errno
import math
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hpcgal.io.storage import partial_name, publish, reserve, writable_hdf5, writing
from hpcgal.runtime.ranks import Ranks

METADATA_BYTES = 2**16


@dataclass(frozen=True)
class Slices:
    """This rank's part of an array that is too large for one rank. The parts follow each other along `axis`."""

    values: np.ndarray
    axis: int = 0


@dataclass(frozen=True)
class _Placed:
    """Slices that know their place in the whole array."""

    values: np.ndarray
    axis: int
    start: int
    total: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.values.shape[: self.axis], self.total, *self.values.shape[self.axis + 1 :])

    def runs(self, offset: int) -> Iterator[tuple[int, np.ndarray]]:
        """The stretches that are unbroken in the file, with their byte offsets. Every rank has equally many."""
        item = self.values.itemsize * math.prod(self.shape[self.axis + 1 :])
        for number, index in enumerate(np.ndindex(self.shape[: self.axis])):
            yield offset + (number * self.total + self.start) * item, np.ascontiguousarray(self.values[index])


def has_mpio() -> bool:
    import h5py

    return bool(h5py.get_config().mpi)


def write_hdf5(ranks: Ranks, file: Path, sliced: Mapping[str, Slices], describe: Callable[[Any], None]) -> None:
    """Collective. On the root, `describe` gets the open file, with `sliced` laid out, and adds everything else.

    Any failure to write is a StorageError on all ranks, and leaves an earlier `file` as it was.
    """
    partial = partial_name(file)
    lengths = np.array([part.values.shape[part.axis] for part in sliced.values()], np.int64)
    starts, totals = ranks.sum_before(lengths), ranks.sum(lengths.copy())
    placed = {
        name: _Placed(part.values, part.axis % part.values.ndim, int(start), int(total))
        for (name, part), start, total in zip(sliced.items(), starts, totals, strict=True)
    }
    try:
        with writing(file):
            offsets = ranks.on_root(lambda: _lay_out(partial, placed, describe))
            filled = {name: part for name, part in placed.items() if math.prod(part.shape)}
            if ranks.size > 1 and has_mpio():
                _fill_through_h5py(ranks, partial, filled)
            else:
                ranks.write_at(partial, (run for name, part in filled.items() for run in part.runs(offsets[name])))
            ranks.on_root(lambda: publish(file))
    finally:
        if ranks.is_root:
            with suppress(OSError):
                partial.unlink()


def try_out(ranks: Ranks, folder: Path) -> None:
    """Collective. Find out now, not hours later, whether all ranks can write one file in `folder` and open it."""
    import h5py

    file = folder / "trial"
    write_hdf5(ranks, file, {"rank": Slices(np.array([ranks.rank]))}, lambda stored: None)
    try:
        with writing(folder):
            ranks.on_root(lambda: h5py.File(file).close())
    finally:
        ranks.on_root(file.unlink)


def _lay_out(file: Path, placed: Mapping[str, _Placed], describe: Callable[[Any], None]) -> dict[str, int]:
    import h5py

    needed = sum(math.prod(part.shape) * part.values.itemsize for part in placed.values()) + METADATA_BYTES
    disk = shutil.disk_usage(file.parent)
    if disk.total and disk.free < needed:  # before the ranks fill the disk for everybody else
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    plan = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plan.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    plan.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    with writable_hdf5(file, "w") as stored:
        offsets = {
            name: stored.create_dataset(name, part.shape, part.values.dtype, dcpl=plan).id.get_offset()
            for name, part in placed.items()
        }
        describe(stored)
    reserve(file)
    return offsets


def _fill_through_h5py(ranks: Ranks, file: Path, placed: Mapping[str, _Placed]) -> None:
    import h5py

    # Each rank writes independently: after one rank fails in a collective write, HDF5 hangs the others.
    with ranks.beside(file), ranks.agreeing() as attempt:
        stored = h5py.File(file.name, "r+", driver="mpio", comm=ranks.comm)
        for name, part in placed.items():
            mine = (slice(None),) * part.axis + (slice(part.start, part.start + part.values.shape[part.axis]),)
            attempt(stored[name].__setitem__, mine, part.values)
        attempt(stored.flush)
        attempt(stored.close)
