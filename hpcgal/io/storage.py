"""Files that are either whole or absent, and plain words for a file system's refusals."""

import ctypes
import errno
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hpcgal.errors import InputError, StorageError

PARTIAL = ".partial"
NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, 524)  # Cray's DVS gives the kernel's own ENOTSUPP


def partial_name(file: Path) -> Path:
    return file.with_name(file.name + PARTIAL)


def require_format(file: Path, stored: int, newest: int) -> None:
    if stored > newest:
        raise InputError(f"{file}: has format {stored}, which needs a newer hpcgal")


def system_errno(error: Exception) -> int | None:
    """HDF5 sometimes gives the number only in its text."""
    quoted = re.search(r"errno = (\d+)", str(error))
    return getattr(error, "errno", None) or (int(quoted[1]) if quoted else None)


@contextmanager
def writing(target: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:  # h5py and mpi4py raise both
        number = system_errno(error)
        cause = os.strerror(number) if number else str(error).strip().splitlines()[-1]
        if number in NO_LOCKS or "lock" in cause.lower().split():
            advice = (
                "Its file system seems to have no locks: choose another with --output, or set "
                "HDF5_USE_FILE_LOCKING=FALSE (and, for MPI-IO on Lustre, have it mounted with flock)"
            )
        elif number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, None):
            advice = "Earlier checkpoints are whole: see that disk and quota have room, then add --resume"
        else:
            advice = "Choose another folder with --output"
        raise StorageError(f"cannot write to {target}: {cause}. {advice}") from None


class _Unfailing(io.FileIO):
    """Keeps an error for later. HDF5 cannot close a file that it fails to write, and then crashes the process."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error
            return 0


@contextmanager
def writable_hdf5(file: Path, mode: str) -> Iterator[Any]:
    """An h5py file, with mode "w" or "r+", for `flush` or `publish` to put on disk."""
    import h5py

    with _Unfailing(file, mode.removesuffix("+") + "+") as stream:
        try:
            # From the format of HDF5 1.8 on, a file's own structure carries checksums.
            with h5py.File(stream, mode, libver=("v108", "v108")) as stored:
                yield stored
        finally:
            if stream.error:
                raise stream.error


def reserve(file: Path) -> None:
    """Give a sparse file its blocks at once, so that writers do not queue for them.

    Only where the file system can: `os.posix_fallocate` would otherwise write the whole file.
    """
    if fallocate := getattr(ctypes.CDLL(None), "fallocate64", None):
        with file.open("r+b") as stream:
            fallocate(stream.fileno(), 0, ctypes.c_int64(0), ctypes.c_int64(file.stat().st_size))


def flush(file: Path) -> None:
    with file.open("r+b") as stream:
        os.fsync(stream.fileno())


def publish(file: Path) -> None:
    """Give a partial file its name once it is on disk, and make sure that the name is too before older files go."""
    flush(partial_name(file))
    partial_name(file).replace(file)
    folder = os.open(file.parent, os.O_RDONLY)
    with suppress(OSError):  # some network file systems cannot flush a folder, and need not
        os.fsync(folder)
    os.close(folder)


def write_text(file: Path, text: str) -> None:
    with writing(file):
        partial_name(file).write_text(text, encoding="utf-8")
        publish(file)
