"""The output folder, which one job holds at a time and which a run never shares with an earlier one."""

import fcntl
import os
import platform
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hpcgal.errors import InputError, StorageError
from hpcgal.io.storage import NO_LOCKS, PARTIAL, writing
from hpcgal.results.files import EARLIER, LOCK, SETTINGS, SUMMARY

RECORD, CHECKPOINTS = "physics.json", "checkpoints"
LINGER_SECONDS = 2.0  # the ranks of a job that was just killed may still hold the lock


@dataclass(frozen=True)
class Claim:
    """A folder, and the words by which its holder signed the lock."""

    folder: Path
    signature: str

    def confirm(self) -> None:
        """Some file systems lock only within a node. There the later job wins, and the earlier writes no more."""
        with writing(self.folder):
            holder = (self.folder / LOCK).read_text(encoding="utf-8")
        if holder != self.signature:
            raise StorageError(f"{self.folder}: another job has taken over this folder ({holder}), so this one ends")


@contextmanager
def claim_folder(chosen: Path | None, name: str, resume: bool = False) -> Iterator[Claim]:
    """Hold `chosen`, or else the next of runs/NAME-001, … or, to resume, the newest.

    A folder in which nothing was stored is given up, so that a corrected run can take it.
    """
    with writing(chosen or Path("runs")):
        folder = chosen or _numbered(name, resume)
        folder.mkdir(parents=True, exist_ok=True)
        _require_usable(folder, resume)
        lock = os.open(folder / LOCK, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        claim = Claim(folder, f"process {os.getpid()} on {platform.node()}, {uuid.uuid4().hex[:8]}")
        with writing(folder):
            _lock(lock, folder)
            _require_usable(folder, resume)  # another job may have come and gone meanwhile
            os.ftruncate(lock, 0)
            os.write(lock, claim.signature.encode())
            os.fsync(lock)
            for leftover in folder.rglob(f"*{PARTIAL}"):
                leftover.unlink()
        try:
            yield claim
        finally:
            with suppress(OSError, StorageError):
                claim.confirm()
                _release_if_unused(folder)
    finally:
        os.close(lock)


def is_finished(folder: Path) -> bool:
    return (folder / SUMMARY).exists()


def set_result_aside(folder: Path) -> Path:
    """Keep a finished run's files in earlier-1, earlier-2, …, before the run goes on."""
    aside = folder / f"{EARLIER}{len(list(folder.glob(f'{EARLIER}*'))) + 1}"
    with writing(aside):
        aside.mkdir()
        shutil.copy(folder / SETTINGS, aside)
        for pattern in ("*.png", "*.hdf5", "*.h5", SUMMARY):  # the summary, which marks a finished run, goes last
            for file in sorted(folder.glob(pattern)):
                file.rename(aside / file.name)
    return aside


def _numbered(name: str, resume: bool) -> Path:
    runs = Path("runs")
    runs.mkdir(exist_ok=True)
    named = {old: old.name.rpartition("-") for old in runs.iterdir()}
    taken = {int(suffix): old for old, (stem, _, suffix) in named.items() if stem == name and suffix.isdecimal()}
    number = max(taken, default=0)
    if resume and taken:
        return taken[number]
    while True:
        number += 1
        with suppress(FileExistsError):
            (folder := runs / f"{name}-{number:03d}").mkdir()
            return folder


def _require_usable(folder: Path, resume: bool) -> None:
    names = {file.name for file in folder.iterdir()} - {LOCK, RECORD + PARTIAL}
    if RECORD in names and not resume:
        raise InputError(f"--output {folder}: already holds files of a run; add --resume, or choose a new folder")
    if names and RECORD not in names:
        raise InputError(f"--output {folder}: already holds files, and no run to resume; choose a new or empty folder")


def _lock(lock: int, folder: Path) -> None:
    """The system lets go of this lock however its holder dies, so it is never stale."""
    deadline = time.monotonic() + LINGER_SECONDS
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            if time.monotonic() > deadline:
                holder = os.read(lock, 200).decode(errors="replace")
                raise InputError(f"{folder}: is in use by another job ({holder}); wait, or choose another") from None
            time.sleep(0.05)
        except OSError as error:
            if error.errno in NO_LOCKS and os.environ.get("HDF5_USE_FILE_LOCKING") in ("FALSE", "0"):
                return  # the signature still guards the folder
            raise


def _release_if_unused(folder: Path) -> None:
    with suppress(OSError):
        (folder / CHECKPOINTS).rmdir()
    if {file.name for file in folder.iterdir()} <= {SETTINGS, RECORD, LOCK}:
        for name in (SETTINGS, RECORD, LOCK):
            (folder / name).unlink(missing_ok=True)
        folder.rmdir()
