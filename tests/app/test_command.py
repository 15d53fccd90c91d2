import json
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import h5py
import numpy as np
import pytest

import hpcgal
from hpcgal.__main__ import main
from hpcgal.app.examples import INPUTS
from hpcgal.m2m.data.mock import SHIPPED_MOCK

SMALL = ["--set", "particles.count=5000", "--set", "evolution.duration=0.1"]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_example_runs_and_leaves_the_documented_files(capsys):
    assert main(["example", "bar"]) == 0
    assert main(["m2m", "bar.toml", *SMALL]) == 0
    assert "Mock's truth" in capsys.readouterr().out
    summary = json.loads(Path("runs/bar-001/summary.json").read_text())
    assert summary["estimates"]["bar_angle"] == {"value": 27, "low": None, "high": None, "unit": "deg"}
    assert summary["diagnostics"]["truth"]["bar_angle"] == 27
    assert 0 < summary["diagnostics"]["jacobi_error"] < 1e-3

    result = hpcgal.load("runs/bar-001")
    assert (result.diagnostics, result.timing) == (summary["diagnostics"], summary["timing"])
    assert (result.settings["particles"]["count"], result.versions["hpcgal"]) == (5000, hpcgal.__version__)
    assert result.arrays["particles/weight"].sum() == pytest.approx(1, abs=1e-4)
    assert (result.arrays["particles/velocity"].shape, result.units["particles/velocity"]) == ((5000, 3), "km/s")

    # The stored settings give the same run again, from Python.
    again = hpcgal.m2m.run(result.settings)
    assert again.folder == Path("runs/m2m-001")
    np.testing.assert_array_equal(again.arrays["particles/weight"], result.arrays["particles/weight"])


def test_own_data_are_no_mock_and_odd_names_stay_text(capsys):
    shutil.copy(SHIPPED_MOCK, "mine.csv")
    name = "$\\oops$ [red] a/b"
    data = {"file": "mine.csv", "frame": "galactocentric"}
    settings = {"data": data, "extra_data": {name: data}, "particles": {"count": 5000}, "evolution": {"duration": 0.1}}
    result = hpcgal.m2m.run(settings, output="a:b")
    assert "Mock's truth" not in capsys.readouterr().out
    assert (result.diagnostics["mock"], result.diagnostics["truth"]) == (False, {})
    assert set(result.arrays["fields/data_set"]) == {"data", f"extra_data.{name}"}
    assert {"fit.png", "fit_2.png", "fields.png"} <= {file.name for file in Path("a:b").iterdir()}


def test_bad_input_is_one_line_with_status_2_and_leaves_no_folder(capsys):
    assert main(["m2m", str(INPUTS / "bar.toml"), "--set", "data.file=absent.csv"]) == 2
    assert capsys.readouterr().err == f"error: data.file: there is no file {Path('absent.csv').absolute()}.\n"
    assert not list(Path("runs").iterdir())


def test_a_run_that_cannot_fit_in_memory_is_refused(capsys):
    angles = list(range(180))
    assert main(["m2m", str(INPUTS / "bar.toml"), "--set=particles.count=2e9", f"--set=scan.bar_angle={angles}"]) == 2
    assert "particles.count: the run needs about" in capsys.readouterr().err


def test_examples_are_listed_and_never_overwrite(capsys):
    assert main(["example"]) == 0
    assert {line.split()[0] for line in capsys.readouterr().out.splitlines()} >= {"bar", "bar_scan", "grow_bar"}
    Path("bar.toml").write_text("mine")
    assert (main(["example", "bar"]), main(["example", "../bar"])) == (2, 2)
    assert Path("bar.toml").read_text() == "mine"


def test_help_loads_no_heavy_library():
    methods = ", ".join(f"hpcgal.{method}" for method in hpcgal.METHODS if find_spec(f"hpcgal.{method}"))
    script = f"import sys, hpcgal.__main__, {methods}; print({{'numba', 'astropy', 'matplotlib'}} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_an_absent_table_is_refused_before_the_method_starts(monkeypatch):
    monkeypatch.delattr("hpcgal.survey.fitting.driver.compute")
    Path("stars.csv").touch()
    with pytest.raises(hpcgal.InputError, match=r"extra_data\.more\.file: there is no file .*lost\.csv"):
        hpcgal.survey.run({"data": {"file": "stars.csv"}, "extra_data": {"more": {"file": "lost.csv"}}})


def test_what_is_no_result_is_refused_by_name():
    with pytest.raises(hpcgal.InputError, match="does not exist; did the run finish"):
        hpcgal.load(".")
    Path("result.h5").write_text("junk")
    with pytest.raises(hpcgal.InputError, match="is not a whole hpcgal result"):
        hpcgal.load(".")
    with h5py.File("result.h5", "w") as file:
        file.attrs["format"] = 99
    with pytest.raises(hpcgal.InputError, match="format 99, which needs a newer hpcgal"):
        hpcgal.load(".")


def test_the_command_finds_a_users_module_in_the_working_folder(python, tmp_path):
    (tmp_path / "mine.py").write_text("def make(): ...")
    (tmp_path / "in.toml").write_text('observables = {own = "mine:make"}')
    # Like the installed command, -P leaves the working folder off the path.
    done = python("-P", "-m", "hpcgal", "m2m", "in.toml", cwd=tmp_path)
    assert "observables.own: must make" in done.stderr
