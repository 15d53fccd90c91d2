"""Ranks, devices and restarts."""

import time

import pytest

import hpcgal
from hpcgal.runtime.devices import CPU
from hpcgal.runtime.kernels import Launcher
from studies.kills import kill_all
from tests.mixing.common import fit, settings
from tests.runtime.small_runs import assert_identical
from tests.runtime.stand_in import STAND_IN, unwrapped

BAR = "mock.count=301", "bootstrap.draws=10", "kernel.points=32", "averaging.snapshots=4", 'potential.fit=["speed"]'


def command(name, folder, *changes):
    return "-m", "hpcgal.mixing", f"inputs/mixing_{name}.toml", "--output", folder, *(f"--set={one}" for one in changes)


@pytest.fixture(scope="module")
def unbroken():
    """With errors and a selection."""
    return fit(settings("bar", *BAR))


@pytest.mark.slow
def test_a_killed_fit_resumes_on_other_ranks_to_the_same_bits(unbroken, start, python, tmp_path):
    words = command("bar", tmp_path, *BAR, "checkpoint.every=0")
    with start(*words) as process:
        while not list(tmp_path.glob("checkpoints/bootstrap-*.h5")) and process.poll() is None:
            time.sleep(0.005)
        kill_all(process.pid)
    assert not (tmp_path / "summary.json").exists()
    done = python(*words, "--resume", ranks=2)
    assert done.returncode == 0, done.stderr
    assert "Resuming from" in done.stdout
    assert_identical(hpcgal.load(tmp_path), unbroken)


@pytest.mark.slow
def test_the_shortcut_gives_the_same_bits_on_other_ranks(python, tmp_path):
    changes = "mock.count=5001", "bootstrap.draws=10", "kernel.points=32", "averaging.snapshots=4"
    done = python(*command("1d", tmp_path / "two", *changes), ranks=2)
    assert done.returncode == 0, done.stderr
    assert_identical(hpcgal.load(tmp_path / "two"), one := fit(settings("1d", *changes)))
    assert one.diagnostics["shortcut"]


def test_a_rank_may_own_no_star(python, tmp_path):
    (file := tmp_path / "star.csv").write_text("x,vx,vx_error\n1,0.5,0.1\n")
    changes = f"data.file={file}", "kernel.position_width=1", "kernel.velocity_width=1", "bootstrap.draws=10"
    changes += ("selection.distance=[0, 9]", "potential.ranges.alpha=[1, 2]", "kernel.points=8")
    done = python(*command("1d", tmp_path / "two", *changes), ranks=2)
    assert done.returncode == 0, done.stderr
    assert_identical(hpcgal.load(tmp_path / "two"), fit(settings("1d", *changes)))


def test_a_run_keeps_host_and_device_apart(unbroken, monkeypatch):
    launch = Launcher._launch

    def launch_on_cpu(launcher, device, count, *args):
        launch(launcher, CPU, count, *(unwrapped(args) if device is STAND_IN else args))

    monkeypatch.setattr(Launcher, "_launch", launch_on_cpu)
    monkeypatch.setattr("hpcgal.app.job.choose_device", lambda name, ranks: STAND_IN)
    assert_identical(fit(settings("bar", *BAR), device="gpu"), unbroken)


def test_a_finished_fit_can_be_given_more_draws(tmp_path):
    hpcgal.mixing.run(settings("1d", "mock.count=100", "bootstrap.draws=10"), tmp_path / "grown")
    more = settings("1d", "mock.count=100", "bootstrap.draws=15")
    assert_identical(hpcgal.mixing.run(more, tmp_path / "grown", resume=True), fit(more))
