"""Tests that start mpirun themselves. They cannot live in tests/mpi: pytest-mpi skips a folder of that name."""

import re

import h5py
import numpy as np
import pytest

import hpcgal
from tests.runtime.small_runs import assert_identical

RUNS = {
    1: ["scan", "disc", "two_particles"],
    2: ["scan", "one_group", "disc"],
    3: ["scan", "two_groups", "disc", "two_particles"],
}


@pytest.mark.parametrize("ranks", [2, 4])
def test_collectives(python, ranks):
    # Under `-m mpi4py`, a failure on one rank ends the others too.
    options = ("-xq", "--only-mpi", "-p", "no:cacheprovider", "tests/mpi/test_collectives.py")
    done = python("-m", "mpi4py", "-m", "pytest", *options, ranks=ranks)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(re.findall(r"\d+ passed", done.stdout)) == ranks
    assert "skipped" not in done.stdout


@pytest.fixture(scope="module")
def folders(python, tmp_path_factory):
    folders = {ranks: tmp_path_factory.mktemp("runs") for ranks in RUNS}
    for ranks, names in RUNS.items():
        done = python("-m", "tests.runtime.small_runs", folders[ranks], *names, ranks=ranks)
        assert done.returncode == 0, done.stderr
    return folders


@pytest.mark.parametrize(("ranks", "name"), [(ranks, name) for ranks in (2, 3) for name in RUNS[ranks]])
def test_results_do_not_depend_on_the_ranks(folders, ranks, name):
    found = hpcgal.load(folders[ranks] / name)
    assert found.versions["ranks"] == str(ranks)
    assert_identical(found, hpcgal.load(folders[1] / ("scan" if "group" in name else name)))


@pytest.mark.parametrize("ranks", [2, 3])
def test_snapshots_do_not_depend_on_the_ranks(folders, ranks):
    with h5py.File(folders[1] / "disc/snapshot.hdf5") as one, h5py.File(folders[ranks] / "disc/snapshot.hdf5") as many:
        (particles,) = (name for name in one if name.startswith("PartType"))
        for name in ("Coordinates", "Velocities"):
            np.testing.assert_array_equal(many[particles][name], one[particles][name])


@pytest.mark.parametrize(("failing", "thread"), [([1], False), ([1], True), ([0, 1], False)])
def test_a_failing_rank_ends_the_job(python, failing, thread):
    script = f"""
import threading
from hpcgal.app.command import exit_status
from hpcgal.runtime.faults import failing_together
from hpcgal.runtime.ranks import world

def work():
    with failing_together(world()):
        if {thread}:
            threading.Thread(target=threading.Event().wait).start()
        if world().rank in {failing}:
            1 / 0  # a traceback quotes this line, so it must not name the error
        world().count(1)

raise SystemExit(exit_status(work))
"""
    done = python("-c", script, ranks=len(failing) + 1)
    assert done.returncode != 0
    assert re.findall(r"rank (\d) of \d: Traceback", done.stderr) == [str(failing[0])]
    assert done.stderr.count("ZeroDivisionError") == 1


@pytest.mark.parametrize("setting", ["particles.cuont=5", "data.file=absent.csv", "scan.groups=3"])
def test_bad_input_gives_one_message(python, setting, tmp_path):
    done = python("-m", "hpcgal.m2m", "inputs/bar.toml", "--set", setting, "--output", tmp_path / "run", ranks=2)
    assert done.returncode == 2
    assert done.stderr.count("error:") == 1
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "run").exists()


def test_a_launcher_from_another_mpi_is_caught(python):
    # A foreign launcher sets its variables, but the library does not hear from it.
    done = python("-m", "hpcgal", "info", ranks=1, OMPI_COMM_WORLD_SIZE=2, SLURM_STEP_NUM_TASKS=2)
    assert done.returncode == 2
    assert "each believes that it is alone" in done.stderr


def test_a_launcher_without_a_library_says_what_to_install(python, tmp_path):
    done = python("-m", "hpcgal", "info", PMI_SIZE=2, MPI4PY_LIBMPI=tmp_path / "absent.so")
    assert done.returncode == 2
    assert "pip install mpich" in done.stderr
