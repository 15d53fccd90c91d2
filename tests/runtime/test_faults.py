"""Real processes, signalled and killed."""

import json
import resource
import signal
import time
from functools import partial

import psutil
import pytest

import hpcgal
from studies.kills import trials
from tests.runtime.small_runs import assert_identical, run

SMALL_RUNS = ("-m", "tests.runtime.small_runs")
UPDATES = 250
ENDLESS = {"evolution": {"duration": 1}, "scan": {"pattern_speed": [30 + k / 100 for k in range(1000)]}}
HANG_SECONDS = 120


@pytest.fixture
def running(start, small_bar, tmp_path):
    """A scan that would go on for minutes."""
    changes = json.dumps(ENDLESS | {"particles": {"file": str(small_bar)}, "resume": True})
    return partial(start, *SMALL_RUNS, tmp_path, CHANGES=changes)


def stored_steps(folder):
    return [int(file.stem.partition("-")[2]) for file in folder.glob("*/checkpoints/*.h5")]


def wait_for_checkpoints(process, folder, series=1):
    deadline = time.monotonic() + HANG_SECONDS
    while len(stored_steps(folder)) < series:
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.02)


def ranks_of(launcher):
    return [child for child in psutil.Process(launcher.pid).children(recursive=True) if "python" in child.name()]


@pytest.mark.parametrize(
    ("number", "name", "ranks"),
    [
        (signal.SIGTERM, "SIGTERM", None),
        (signal.SIGINT, "Ctrl-C", None),
        (signal.SIGTERM, "SIGTERM", 2),
        (signal.SIGINT, "Ctrl-C", 2),
        (signal.SIGUSR1, "SIGUSR1", 2),
    ],
)
def test_a_signal_writes_a_checkpoint_and_gives_status_75(running, tmp_path, number, name, ranks):
    with running("one_group" if ranks else "scan", ranks=ranks) as process:
        wait_for_checkpoints(process, tmp_path)
        process.send_signal(number)
        out, err = process.communicate(timeout=HANG_SECONDS)
    assert (process.returncode, out.count(f"Stopped by {name}")) == (75, 1), out + err
    assert min(stored_steps(tmp_path)) < UPDATES
    assert "Traceback" not in err


def test_a_signal_to_one_rank_stops_every_group(running, tmp_path):
    with running("two_groups", ranks=2) as process:
        wait_for_checkpoints(process, tmp_path, series=2)
        ranks_of(process)[-1].terminate()
        out, _ = process.communicate(timeout=HANG_SECONDS)
    assert (process.returncode, out.count("Stopped by SIGTERM")) == (75, 1)
    assert not list(tmp_path.glob("*/STOP"))


def test_a_second_job_is_refused_and_a_killed_rank_ends_the_first(running, tmp_path):
    with running("one_group", ranks=2) as first:
        wait_for_checkpoints(first, tmp_path)
        with running("one_group") as second:
            _, err = second.communicate(timeout=HANG_SECONDS)
        assert (second.returncode, first.poll()) == (2, None)
        assert "is in use by another job" in err
        ranks = ranks_of(first)
        ranks[-1].kill()
        first.communicate(timeout=HANG_SECONDS)
    assert first.returncode not in (0, 75)
    assert all(rank.status() == psutil.STATUS_ZOMBIE for rank in psutil.wait_procs(ranks, timeout=1)[1])


@pytest.mark.parametrize("name", ["scan", "disc"])
@pytest.mark.slow
def test_a_run_resumes_on_any_number_of_ranks(python, small_bar, tmp_path, name):
    changes = {"particles": {"file": str(small_bar)}} if name == "scan" else {}
    for ranks, wall_time, status in ((2, 0, 75), (None, 0, 75), (3, None, 0)):
        stopping = json.dumps(changes | {"resume": True, "checkpoint": {"wall_time": wall_time}})
        done = python(*SMALL_RUNS, tmp_path, name, ranks=ranks, CHANGES=stopping)
        assert done.returncode == status, done.stderr
    assert "Resuming from" in done.stdout
    assert_identical(hpcgal.load(tmp_path / name), run(name, tmp_path / "unbroken", **changes))


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_refused_write_is_one_message_and_loses_nothing(python, small_bar, tmp_path, ranks):
    changes = {"particles": {"file": str(small_bar)}, "resume": True}
    with pytest.raises(hpcgal.Stopped):
        run("one_group", tmp_path / "one_group", checkpoint={"wall_time": 0}, **changes)
    run("one_group", tmp_path / "unbroken", **changes)
    # MPI's own shared memory is a file too, so the limit is set once MPI has started.
    limited = (
        "import resource, runpy; from hpcgal.runtime.ranks import world; world(); "
        f"resource.setrlimit({resource.RLIMIT_FSIZE}, (10**5, 10**5)); "
        "runpy.run_module('tests.runtime.small_runs', run_name='__main__')"
    )
    done = python("-c", limited, tmp_path, "one_group", ranks=ranks, CHANGES=json.dumps(changes))
    assert (done.returncode, done.stderr.count("error: cannot write to")) == (2, 1), done.stderr
    assert "Traceback" not in done.stderr
    assert [file.name for file in (tmp_path / "one_group/checkpoints").iterdir()] == ["speed_1-000001.h5"]
    assert_identical(run("one_group", tmp_path / "one_group", **changes), hpcgal.load(tmp_path / "unbroken"))


@pytest.mark.slow
def test_killed_runs_resume_to_the_unbroken_result(tmp_path):
    assert [agrees for _, agrees in trials(tmp_path, "scan", 3)] == [True] * 3
