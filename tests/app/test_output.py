from pathlib import Path

import pytest

from hpcgal.app.output import claim_folder, release_if_unused
from hpcgal.errors import InputError


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_each_run_takes_the_next_number_of_its_own_name():
    taken = [claim_folder(None, name, "{}") for name in ("bar", "bar", "bar-x", "bar_scan")]
    assert [folder.name for folder in taken] == ["bar-001", "bar-002", "bar-x-001", "bar_scan-001"]
    Path("runs/bar-999").mkdir()
    assert claim_folder(None, "bar", "{}") == Path("runs/bar-1000")


def test_a_used_folder_is_refused_and_left_alone():
    Path("old").mkdir()
    Path("old/notes").write_text("mine")
    with pytest.raises(InputError, match="--output old: already holds files"):
        claim_folder(Path("old"), "bar", "{}")
    release_if_unused(Path("old"))
    assert [file.read_text() for file in Path("old").iterdir()] == ["mine"]


def test_a_folder_serves_one_job_but_is_free_again_after_a_failure():
    folder = claim_folder(Path("deep/new"), "bar", "first")
    with pytest.raises(InputError, match="already holds files"):
        claim_folder(folder, "bar", "second")
    release_if_unused(folder)
    assert (claim_folder(folder, "bar", "third") / "settings.json").read_text() == "third"


def test_a_file_in_the_way_is_named():
    Path("file").touch()
    with pytest.raises(InputError, match="cannot write results to file"):
        claim_folder(Path("file/run"), "bar", "{}")
