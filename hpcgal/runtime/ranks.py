"""The processes of a job, and the few collectives that the methods need."""

from __future__ import annotations

import math
import os
import sys
import time
from collections.abc import Callable
from contextlib import chdir
from functools import cache
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import numpy as np

from hpcgal.errors import InputError
from hpcgal.runtime.launch import launched, sleep_when_waiting

T = TypeVar("T")


class Ranks:
    """A group of processes. Without a communicator it is this process alone, and needs no MPI library.

    Every method that communicates is collective: all ranks of the group call it, in the same order.
    """

    def __init__(self, comm: Any = None) -> None:
        self.rank: int = comm.rank if comm else 0
        self.size: int = comm.size if comm else 1
        self.is_root = self.rank == 0
        self._comm = comm if self.size > 1 else None

    def share(self, count: int) -> range:
        """This rank's part of `count` items. It may be empty."""
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def sum(self, integers: np.ndarray) -> np.ndarray:
        """Add arrays of integers, in place. Unlike a sum of floats, the order cannot matter."""
        if self._comm:
            from mpi4py import MPI

            self._comm.Allreduce(MPI.IN_PLACE, integers)
        return integers

    def count(self, local: int | np.integer) -> int:
        return int(self.sum(np.array([local], np.int64))[0])

    def count_before(self, local: int) -> int:
        """The sum of `local` over the lower ranks."""
        return (self._comm.exscan(local) or 0) if self._comm else 0

    def max(self, values: np.ndarray | float) -> np.ndarray:
        largest = np.array(values, np.float64)
        if self._comm:
            from mpi4py import MPI

            self._comm.Allreduce(MPI.IN_PLACE, largest.reshape(-1), MPI.MAX)
        return largest

    def total(self, values: np.ndarray, bins: np.ndarray | None = None, size: int = 0) -> np.ndarray:
        """Sum finite floats over their last axis and over ranks, or a 1-D array into `size` `bins`.

        The sum is made in fixed point, so it does not depend on how the values are shared out.
        """
        largest = self.max(np.abs(values).max(axis=-1, initial=0))
        bits = 62 - self.count(values.shape[-1]).bit_length()
        scale = np.ldexp(1.0, np.minimum(bits - np.frexp(largest)[1], 1000))
        integers = np.rint(values * np.expand_dims(scale, -1)).astype(np.int64)
        if bins is None:
            sums = np.array(integers.sum(axis=-1))
        else:
            sums = np.zeros(size, np.int64)
            np.add.at(sums, bins, integers)
        self.sum(sums.reshape(-1))
        return sums / scale

    def mean(self, values: np.ndarray) -> float:
        count = self.count(len(values))
        return float(self.total(values)) / count if count else math.nan

    def broadcast(self, value: T, root: int = 0) -> T:
        return self._comm.bcast(value, root) if self._comm else value

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on the root; an empty list elsewhere."""
        return (self._comm.gather(value) or []) if self._comm else [value]

    def deal(self, rows: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """Send each row to its owner. Rows arrive in order of their sender, then in the sender's order."""
        if not self._comm:
            return rows
        width = rows.shape[1]
        sent = np.bincount(owners, minlength=self.size)
        received = np.empty_like(sent)
        self._comm.Alltoall(sent, received)
        mine = np.empty((received.sum(), width), rows.dtype)
        self._comm.Alltoallv([rows[np.argsort(owners, kind="stable")], sent * width], [mine, received * width])
        return mine

    def on_root(self, job: Callable[[], T]) -> T:
        """Run `job` on the root alone. All ranks get its result, or raise its exception."""
        if not self._comm:
            return job()
        outcome: Any = None
        if self.is_root:
            try:
                outcome = job()
            except Exception as error:
                self.broadcast(error)
                raise
        outcome = self.broadcast(outcome)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def split(self, groups: int) -> tuple[int, Ranks]:
        """Divide into `groups` runs of neighbouring ranks. Returns this rank's group and its number."""
        number = self.rank * groups // self.size
        return number, Ranks(self._comm.Split(number, self.rank) if self._comm else None)

    def duplicate(self) -> Ranks:
        """The same ranks, on a channel whose messages cannot be mistaken for this one's."""
        return Ranks(self._comm.Dup() if self._comm else None)

    def meet(self, timeout: float) -> bool:
        """Whether all ranks arrive here within `timeout` seconds."""
        deadline = time.monotonic() + timeout
        request = self._comm.Ibarrier() if self._comm else None
        while request and not request.Test():
            if time.monotonic() > deadline:
                return False
            time.sleep(1e-3)
        return True

    def write_at(self, file: Path, offset: int, array: np.ndarray) -> None:
        """Each rank writes its array, which may be empty, at its own byte offset in one existing file."""
        array = np.ascontiguousarray(array)
        if not self._comm:
            with file.open("r+b") as stream:
                stream.seek(offset)
                array.tofile(stream)
            return
        from mpi4py import MPI

        # ROMIO reads what comes before a colon as the name of a file system, so open from the folder.
        with chdir(file.parent):
            shared = MPI.File.Open(self._comm, file.name, MPI.MODE_WRONLY)
            shared.Write_at_all(offset, array)
            shared.Close()

    def free(self) -> None:
        """Give back the communicator of a group made from another."""
        if self._comm:
            self._comm.Free()

    def on_node(self) -> Ranks:
        """Those of the ranks that share this one's memory."""
        if not self._comm:
            return Ranks()
        from mpi4py import MPI

        return Ranks(self._comm.Split_type(MPI.COMM_TYPE_SHARED))

    def abort(self, status: int) -> NoReturn:
        """End the whole job now, whatever the other ranks are waiting for."""
        sys.stdout.flush()
        sys.stderr.flush()
        if self._comm:
            time.sleep(0.1)  # lets the launcher pass on the last words
            self._comm.Abort(status)
        sys.exit(status)


@cache
def world() -> Ranks:
    """All the ranks of this job."""
    # Starting MPI takes time and needs a library, so a process that no launcher started goes without.
    if launched() == 1 and not {"PMIX_RANK", "PMI_RANK"} & set(os.environ) and "mpi4py.MPI" not in sys.modules:
        return Ranks()
    sleep_when_waiting()
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            "a launcher started this job, but no MPI library loads: "
            "load your site's MPI module, or run `pip install mpich`"
        ) from error
    if MPI.COMM_WORLD.size == 1 < launched():
        raise InputError(
            f"the launcher started {launched()} processes, but each believes that it is alone: "
            f"use the launcher that belongs to {mpi_library()}"
        )
    return Ranks(MPI.COMM_WORLD)


def mpi_library() -> str | None:
    """The name and version of the MPI library, if there is one."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        return None
    name, version = MPI.get_vendor()
    return f"{name} {'.'.join(map(str, version))}"
