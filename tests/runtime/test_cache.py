import errno
import fcntl
from contextlib import nullcontext
from pathlib import Path

import numba
import pytest

import hpcgal
from hpcgal.runtime import cache

folder_now = cache.cache_folder.__wrapped__


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HPCGAL_CACHE", str(tmp_path))


def test_each_kind_of_cpu_has_its_own_folder(tmp_path, monkeypatch):
    here = folder_now()
    assert (here, here.parent) == (folder_now(), tmp_path)
    monkeypatch.setattr(cache.binding, "get_host_cpu_name", lambda: "another")
    assert folder_now() != here


def test_a_cache_that_cannot_be_made_is_replaced_by_a_private_one(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HPCGAL_CACHE", str(tmp_path / "file"))
    assert folder_now().is_dir()


def test_a_cache_without_locks_is_not_shared(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    assert tmp_path not in folder_now().parents


def test_every_new_signature_is_compiled_under_the_lock_and_only_once(tmp_path, monkeypatch):
    locked = []
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(cache, "FileLock", lambda file: nullcontext(locked.append(file)))
    for _ in range(2):
        double = cache.compile_in_turn(numba.njit(lambda x: 2 * x))
        assert (double(1), double(1.5), double(2)) == (2, 3, 4)
        assert len(locked) == 2 and locked[0] == locked[1]


def test_nothing_is_cached_inside_the_install():
    from hpcgal.m2m.fitting.kernels import track_range

    before = numba.config.CACHE_DIR
    kernel = Path(track_range._cpu.stats.cache_path)
    assert cache.cache_folder() in kernel.parents
    assert Path(hpcgal.__file__).parent not in kernel.parents
    assert before == numba.config.CACHE_DIR
