import pickle
import shutil

import h5py
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import hpcgal
from hpcgal.app.output import set_result_aside
from hpcgal.errors import InputError
from hpcgal.io.parallel import Slices
from hpcgal.results import Result
from hpcgal.results.files import write_result, write_summary
from hpcgal.runtime.ranks import Ranks


def stored(folder, arrays, **settings):
    result = Result({}, {}, arrays, {name: ascii(name) for name in arrays}, "dwarf", settings)
    write_result(Ranks(), folder, result)
    (folder / "settings.json").touch()
    opened = hpcgal.load(folder)
    write_summary(result, folder)
    return opened


@given(names=st.lists(st.text("a/.%2F_σ\0 ", max_size=4), unique=True, max_size=6), sliced=st.booleans())
@example(names=["VLT", "VLT/FLAMES", "VLT%2FFLAMES", "VLT/FLAMES/UVES", "", ".", "/", "a//b"], sliced=True)
def test_any_text_in_an_arrays_name_is_kept(tmp_path_factory, names, sliced):
    arrays = {f"{start}{name}": np.array([i]) for i, name in enumerate(names) for start in ("a/offset_", "b/")}
    folder = tmp_path_factory.mktemp("names")
    result = stored(folder, {name: Slices(values) if sliced else values for name, values in arrays.items()})
    assert dict(result.arrays) == arrays
    assert result.units == {name: ascii(name) for name in arrays}


def test_only_a_name_that_hdf5_cannot_keep_is_encoded(tmp_path):
    stored(tmp_path, {"posterior/VLT": 1, "posterior/VLT/FLAMES": 2, "posterior/Keck σ": 3})
    with h5py.File(tmp_path / "result.h5") as file:
        assert set(file["posterior"]) == {"VLT", "VLT%2FFLAMES", "Keck σ"}


def test_a_result_keeps_its_own_arrays_while_its_run_goes_on(tmp_path):
    held = []
    for duration in (1, 2):
        held.append(stored(tmp_path, {"time": np.arange(duration)}, duration=duration))
        set_result_aside(tmp_path)
        assert len(held[-1].arrays["time"]) == duration
    held.append(stored(tmp_path, {"time": np.arange(3)}, duration=3))
    assert [len(result.arrays["time"]) for result in pickle.loads(pickle.dumps(held))] == [1, 2, 3]
    shutil.rmtree(tmp_path / "earlier-1")
    with pytest.raises(InputError, match="removed or replaced"):
        held[0].arrays["time"]
