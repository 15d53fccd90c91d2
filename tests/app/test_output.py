import errno
import fcntl
from pathlib import Path

import pytest

from hpcgal.app import output
from hpcgal.app.output import RECORD, claim_folder
from hpcgal.errors import InputError, StorageError


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(output, "LINGER_SECONDS", 0)


def used(chosen, name="bar", resume=False):
    with claim_folder(chosen, name, resume) as claim:
        (claim.folder / RECORD).touch()
        (claim.folder / "result.h5").touch()
    return claim.folder


def test_each_run_takes_the_next_number_of_its_own_name_and_resumes_the_newest():
    taken = [used(None, name) for name in ("bar", "bar", "bar-x", "bar_scan")]
    assert [folder.name for folder in taken] == ["bar-001", "bar-002", "bar-x-001", "bar_scan-001"]
    Path("runs/bar-999").mkdir()
    assert used(None) == used(None, resume=True) == Path("runs/bar-1000")
    assert used(None, "other", resume=True) == Path("runs/other-001")


@pytest.mark.parametrize("resume", [False, True])
def test_a_folder_of_other_files_is_refused_and_left_alone(resume):
    Path("old").mkdir()
    Path("old/notes").write_text("mine")
    with pytest.raises(InputError, match="--output old: already holds files, and no run"):
        used(Path("old"), resume=resume)
    assert [file.read_text() for file in Path("old").iterdir()] == ["mine"]


def test_a_used_folder_needs_resume():
    with pytest.raises(InputError, match="add --resume"):
        used(used(Path("run")))


@pytest.mark.parametrize("resume", [False, True])
def test_a_folder_serves_one_job_and_is_given_up_if_nothing_was_stored(resume):
    with claim_folder(Path("deep/new"), "bar") as first:
        with pytest.raises(InputError, match=r"is in use by another job \(process \d+ on"):
            used(first.folder, resume=resume)
        first.confirm()
    assert not first.folder.exists()


def refusing_locks(*arguments):
    raise OSError(errno.ENOLCK, "No locks available")


def test_a_file_system_without_locks_is_named_with_a_remedy(monkeypatch):
    monkeypatch.setattr(fcntl, "flock", refusing_locks)
    monkeypatch.delenv("HDF5_USE_FILE_LOCKING", raising=False)
    with pytest.raises(StorageError, match=r"cannot write to nfs: No locks .* HDF5_USE_FILE_LOCKING=FALSE"):
        used(Path("nfs"))


def test_without_locks_the_earlier_job_gives_way(monkeypatch):
    monkeypatch.setattr(fcntl, "flock", refusing_locks)
    monkeypatch.setenv("HDF5_USE_FILE_LOCKING", "FALSE")
    with claim_folder(Path("run"), "bar") as first, claim_folder(Path("run"), "bar") as second:
        second.confirm()
        with pytest.raises(StorageError, match="another job has taken over"):
            first.confirm()


def test_a_file_in_the_way_is_named():
    Path("file").touch()
    with pytest.raises(StorageError, match="cannot write to file/run: Not a directory"):
        used(Path("file/run"))
