import fcntl
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from gpu_checks import runner, steps


def script(text, limit=60):
    return [sys.executable, "-c", f"from gpu_checks.runner import measure\n{text}"], limit


def test_no_step_hides_the_next(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(runner.__file__).parents[1]))
    file, lock = tmp_path / "report.json", tmp_path / "lock"
    hang = f"""
import fcntl, os, signal
signal.signal(signal.SIGTERM, signal.SIG_IGN)
held = open({str(lock)!r}, "w")
fcntl.flock(held, fcntl.LOCK_EX)
if os.fork():
    measure("before the hang", 1)
signal.pause()
"""
    reads = f"import json; assert json.load(open({str(file)!r}))['steps']['wrong']['outcome'] == 'failed'"
    commands = {
        "hangs": script(hang, limit=3),
        "crashes": script("import os; print('last words', flush=True); os.kill(os.getpid(), 9)"),
        "wrong": script("measure('large', 2, 1); measure('undefined', float('nan'), 1); measure('small', 0.5, 1)"),
        "sound": script(reads),
    }
    assert not runner.run_steps(commands, file, {})
    report = json.loads(file.read_text())
    found = report["steps"]
    assert not report["passed"]
    assert [step["outcome"] for step in found.values()] == ["timed out", "crashed", "failed", "passed"]
    assert found["hangs"]["measures"][0]["name"] == "before the hang"
    assert found["crashes"]["output"] == ["last words"]
    assert [row["passed"] for row in found["wrong"]["measures"]] == [False, False, True]
    with lock.open() as held:  # the hanging step's child would hold it still
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert runner.run_steps({"sound": script("measure('small', 0.5, 1)")}, file, {})


@pytest.mark.parametrize(
    ("array", "value", "passed"),
    [
        ([10.05, np.nan], 5.1, [True, True]),
        ([10.2, np.nan], 5.3, [False, False]),
        ([np.nan, np.nan], None, [False, False]),
        ([10, 1], 5, [False, True]),
    ],
)
def test_a_wrong_result_is_noticed(array, value, passed, tmp_path, monkeypatch):
    def result(array, value):
        return SimpleNamespace(
            arrays={"model": np.array(array)}, estimates={"mass": SimpleNamespace(value=value, low=4, high=6)}
        )

    monkeypatch.chdir(tmp_path)
    steps.compare("GPU", result(array, value), result([10, np.nan], 5), {"model": 0.01})
    assert [json.loads(line)["passed"] for line in Path(runner.MEASURES).read_text().splitlines()] == passed


def test_without_a_card_it_says_so_in_one_line(python, tmp_path):
    done = python("tools/gpu_report", "--output", tmp_path / "report.json", CUDA_VISIBLE_DEVICES="")
    assert (done.returncode, done.stderr) == (2, "There is no GPU that CuPy can use, so nothing was run.\n")
    assert not list(tmp_path.iterdir())
