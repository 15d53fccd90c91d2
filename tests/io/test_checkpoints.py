import errno
import shutil

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcgal.errors import InputError, StorageError
from hpcgal.io.checkpoints import Damaged, read_checkpoint, write_checkpoint
from hpcgal.io.parallel import Slices
from tests.helpers import ALONE

XV = np.random.default_rng(1).normal(size=(6, 50)).astype(np.float32)
VALUES = {"particles/xv": XV, "particles/ids": np.arange(50), "smoothed": np.linspace(1, 2, 40), "memory": 2.5}
STATE = VALUES | {name: Slices(VALUES[name], axis=-1) for name in ("particles/xv", "particles/ids")}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    file = tmp_path_factory.mktemp("checkpoint") / "whole.h5"
    write_checkpoint(ALONE, file, STATE)
    return file


def assert_as_written(state):
    assert state.keys() == VALUES.keys()
    for name, values in VALUES.items():
        np.testing.assert_array_equal(state[name], values, strict=True)


def test_a_checkpoint_is_plain_hdf5(whole):
    assert_as_written(read_checkpoint(ALONE, whole))
    with h5py.File(whole) as stored:
        assert stored.attrs["format"] == 1
        np.testing.assert_array_equal(stored["particles/xv"], XV)


@settings(max_examples=300)
@given(place=st.floats(0, 1, exclude_max=True), noise=st.binary(min_size=1, max_size=8), cut=st.booleans())
def test_damage_anywhere_is_found_or_touches_nothing(whole, place, noise, cut):
    data, file = whole.read_bytes(), whole.with_name("damaged.h5")
    at = int(place * len(data))
    file.write_bytes(data[:at] if cut else data[:at] + noise + data[at + len(noise) :])
    try:
        state = read_checkpoint(ALONE, file)
    except Damaged:
        return
    assert_as_written(state)


def test_a_later_format_is_refused_rather_than_called_damaged(whole, tmp_path):
    with h5py.File(file := shutil.copy(whole, tmp_path), "r+") as stored:
        stored.attrs["format"] = 99
    with pytest.raises(InputError, match="format 99, which needs a newer hpcgal"):
        read_checkpoint(ALONE, file)


def test_a_failing_file_system_is_not_called_damage(whole, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(h5py, "File", fail)
    with pytest.raises(StorageError, match="cannot read"):
        read_checkpoint(ALONE, whole)
