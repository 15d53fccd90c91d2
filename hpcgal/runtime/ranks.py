"""The processes of a job, and the few collectives that the methods need."""

from __future__ import annotations

import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, chdir, contextmanager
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
        self.comm: Any = comm if self.size > 1 else None

    def share(self, count: int) -> range:
        """This rank's part of `count` items. It may be empty."""
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def sum(self, integers: np.ndarray) -> np.ndarray:
        """Add arrays of integers, in place. Unlike a sum of floats, the order cannot matter."""
        if self.comm:
            from mpi4py import MPI

            self.comm.Allreduce(MPI.IN_PLACE, integers)
        return integers

    def count(self, local: int | np.integer) -> int:
        return int(self.sum(np.array([local], np.int64))[0])

    def sum_before(self, integers: np.ndarray) -> np.ndarray:
        """The sum of `integers` over the lower ranks."""
        before = np.zeros_like(integers)
        if self.comm:
            self.comm.Exscan(integers, before)
        return before * (self.rank > 0)  # MPI leaves the first rank's undefined

    def count_before(self, local: int) -> int:
        return int(self.sum_before(np.array([local], np.int64))[0])

    def max(self, values: np.ndarray | float) -> np.ndarray:
        largest = np.array(values, np.float64)
        if self.comm:
            from mpi4py import MPI

            self.comm.Allreduce(MPI.IN_PLACE, largest.reshape(-1), MPI.MAX)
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
        return self._for_objects.bcast(value, root) if self.comm else value

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on the root; an empty list elsewhere."""
        return (self._for_objects.gather(value) or []) if self.comm else [value]

    def allgather(self, value: T) -> list[T]:
        """Every rank's value, on all of them."""
        return self.broadcast(self.gather(value))

    @property
    def _for_objects(self) -> Any:
        from mpi4py.util import pkl5

        return pkl5.Intracomm(self.comm)  # before MPI 4, the plain one's messages end at 2 GiB

    def deal(self, rows: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """Send each row to its owner. Rows arrive in order of their sender, then in the sender's order."""
        if not self.comm:
            return rows
        return self._exchange(rows[np.argsort(owners, kind="stable")], np.bincount(owners, minlength=self.size))

    def recut(self, rows: np.ndarray, wanted: int | None = None) -> np.ndarray:
        """Rows that follow each other over the ranks, cut anew so that this one has `wanted`, or else its `share`."""
        if not self.comm:
            return rows
        wanted = len(self.share(self.count(len(rows)))) if wanted is None else wanted
        ends = self.sum(wanted * (np.arange(self.size + 1) > self.rank))
        return self._exchange(rows, np.diff(np.clip(ends - self.count_before(len(rows)), 0, len(rows))))

    def _exchange(self, rows: np.ndarray, sent: np.ndarray) -> np.ndarray:
        """Each rank in turn gets the next `sent` rows."""
        from mpi4py import MPI

        received = np.empty_like(sent)
        self.comm.Alltoall(sent, received)
        mine = np.empty((received.sum(), *rows.shape[1:]), rows.dtype)
        # Before MPI 4, counts and offsets are 32-bit, so they are given in whole rows.
        row = MPI.BYTE.Create_contiguous(rows.itemsize * math.prod(rows.shape[1:])).Commit()
        self.comm.Alltoallv([np.ascontiguousarray(rows), sent, row], [mine, received, row])
        row.Free()
        return mine

    def on_root(self, job: Callable[[], T]) -> T:
        """Run `job` on the root alone. All ranks get its result, or raise its exception."""
        if not self.comm:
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

    @contextmanager
    def agreeing(self) -> Iterator[Callable[..., None]]:
        """Yields `attempt(function, *arguments)`, which puts off an error, so that this rank still takes part in
        the collective calls that follow. At the end, all ranks raise the first error of the lowest that had one."""
        errors: list[Exception] = []

        def attempt(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> None:
            try:
                function(*arguments, **keywords)
            except Exception as error:
                errors.append(error)

        yield attempt
        first = self.size - int(self.max((self.size - self.rank) * bool(errors)))
        if first < self.size:
            raise self.broadcast(errors[0] if errors else Exception(), root=first)

    def split(self, groups: int) -> tuple[int, Ranks]:
        """Divide into `groups` runs of neighbouring ranks. Returns this rank's group and its number."""
        number = self.rank * groups // self.size
        return number, Ranks(self.comm.Split(number, self.rank) if self.comm else None)

    def roots(self, groups: int) -> list[int]:
        """The first rank of each group that `split` makes."""
        return [-(-number * self.size // groups) for number in range(groups)]

    def duplicate(self) -> Ranks:
        """The same ranks, on a channel whose messages cannot be mistaken for this one's."""
        return Ranks(self.comm.Dup() if self.comm else None)

    def meet(self, timeout: float) -> bool:
        """Whether all ranks arrive here within `timeout` seconds."""
        deadline = time.monotonic() + timeout
        request = self.comm.Ibarrier() if self.comm else None
        while request and not request.Test():
            if time.monotonic() > deadline:
                return False
            time.sleep(1e-3)
        return True

    @contextmanager
    def beside(self, file: Path) -> Iterator[None]:
        """Work in the file's folder, since ROMIO reads a path up to its colon as the name of a file system."""
        with ExitStack() as inside:
            with self.agreeing() as attempt:
                attempt(lambda: inside.enter_context(chdir(file.parent)))  # fails on a node that does not share it
            yield

    def write_at(self, file: Path, runs: Iterable[tuple[int, np.ndarray]]) -> None:
        """Write contiguous arrays at their byte offsets in one existing file, and flush it to disk.

        Every rank gives equally many arrays, which may be empty.
        """
        if not self.comm:
            _write_plainly(file, runs)
            return
        from mpi4py import MPI

        def write(offset: int, array: np.ndarray) -> None:
            status = MPI.Status()
            try:
                shared.Write_at_all(offset, array, status)
                if array.size and status.Get_count(MPI.BYTE) not in (array.nbytes, MPI.UNDEFINED):
                    raise OSError("MPI-IO wrote only a part")  # Open MPI raises nothing
            except (OSError, MPI.Exception):
                _write_plainly(file, [(offset, array)])  # MPI loses the cause, so ask the system
                raise

        with self.beside(file):
            shared = MPI.File.Open(self.comm, file.name, MPI.MODE_WRONLY)
        with self.agreeing() as attempt:
            for offset, array in runs:
                attempt(write, offset, array)
            attempt(shared.Sync)
            attempt(shared.Close)

    def free(self) -> None:
        """Give back the communicator of a group made from another."""
        if self.comm:
            self.comm.Free()

    def on_node(self) -> Ranks:
        """Those of the ranks that share this one's memory."""
        if not self.comm:
            return Ranks()
        from mpi4py import MPI

        return Ranks(self.comm.Split_type(MPI.COMM_TYPE_SHARED))

    def abort(self, status: int) -> NoReturn:
        """End the whole job now, whatever the other ranks are waiting for."""
        sys.stdout.flush()
        sys.stderr.flush()
        if self.comm:
            time.sleep(0.1)  # lets the launcher pass on the last words
            world().comm.Abort(status)
        sys.exit(status)


def _write_plainly(file: Path, runs: Iterable[tuple[int, np.ndarray]]) -> None:
    with file.open("r+b") as stream:
        for offset, array in runs:
            stream.seek(offset)
            stream.write(array.data)
        stream.flush()
        os.fsync(stream.fileno())


@cache
def world() -> Ranks:
    """All the ranks of this job."""
    # Starting MPI takes time and needs a library, so a process that no launcher started goes without.
    if not launched() and "mpi4py.MPI" not in sys.modules:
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
            f"the launcher started {launched()} or more processes, but each believes that it is alone: "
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
