import os
import subprocess
import sys
from pathlib import Path

import pytest

from hpcgal.runtime.launch import launched

UNSET = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MPIR_CVAR_ENABLE_HEAVY_YIELD"])


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"PMI_SIZE": 4}, "1"),
        ({"PMI_SIZE": 1}, "None"),
        ({"PMIX_RANK": 0}, "1"),
        ({"ALPS_APP_PE": 0}, "1"),
        ({"PMI_SIZE": 4, "OMP_NUM_THREADS": 2}, "2"),
        ({}, "None"),
    ],
)
def test_ranks_get_one_thread_unless_the_user_chose(python, variables, expected):
    script = "import os, hpcgal.runtime; print(os.environ.get('OMP_NUM_THREADS'))"
    assert python("-c", script, **UNSET | variables).stdout.strip() == expected


@pytest.mark.parametrize(
    ("variables", "is_typed", "expected"),
    [
        ({}, False, 4),  # srun, with or without an MPI plugin
        ({"SLURM_STEP_NUM_TASKS": 1}, False, 0),
        ({"SLURM_TASK_PID": "own"}, True, 4),  # srun --pty hpcgal
        ({"PMI_SIZE": 4, "PMI_RANK": 0}, True, 0),  # at the shell of srun --pty bash
        ({"OMPI_COMM_WORLD_SIZE": 1}, False, 1),  # mpirun -n 1 at that shell
    ],
)
def test_a_slurm_step_counts_only_for_its_own_tasks(monkeypatch, variables, is_typed, expected):
    variables = {"SLURM_STEP_NUM_TASKS": 4, "SLURM_TASK_PID": os.getppid()} | variables
    monkeypatch.setattr(os, "environ", {k: str(os.getpid() if v == "own" else v) for k, v in variables.items()})
    monkeypatch.setattr(os, "isatty", lambda _: is_typed)
    assert launched() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
@pytest.mark.parametrize(("extra", "chosen", "expected"), [(0, None, "None"), (1, None, "1"), (1, "0", "0")])
def test_ranks_sleep_only_on_a_crowded_node(python, extra, chosen, expected):
    script = """
import os
from hpcgal.runtime.launch import sleep_when_waiting

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # binding a rank to its core is not crowding
sleep_when_waiting()
print(os.environ.get("MPIR_CVAR_ENABLE_HEAVY_YIELD"))
"""
    ranks = len(os.sched_getaffinity(0)) + extra
    done = python("-c", script, MPI_LOCALNRANKS=ranks, MPIR_CVAR_ENABLE_HEAVY_YIELD=chosen)
    assert done.stdout.strip() == expected, done.stderr


def test_a_serial_run_holds_even_libraries_that_it_loads_late_to_one_thread(python, tmp_path):
    script = """
import sys
from threadpoolctl import threadpool_info
import hpcgal
from hpcgal.jeans.fitting import driver

def compute(settings, job):
    import scipy.linalg
    sys.exit(str({pool["num_threads"] for pool in threadpool_info()}))

driver.compute = compute
hpcgal.jeans.run({}, sys.argv[1], quiet=True)
"""
    assert python("-c", script, tmp_path / "run", **UNSET).stderr.strip() == "{1}"


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"PMIX_RANK": "0"}, 1),
        ({"PMIX_RANK": "2"}, 3),
        ({"ALPS_APP_PE": "1"}, 2),
        ({"PMI_PORT": "unused"}, 1),
        ({"PMI_PORT": "unused", "PMI_ID": "0", "MPI_LOCALNRANKS": "2"}, 2),
    ],
)
def test_a_rank_alone_shows_how_many_there_are_at_least(monkeypatch, variables, expected):
    monkeypatch.setattr(os, "environ", variables)
    assert launched() == expected


def test_a_later_rank_that_finds_no_others_is_refused(python):
    done = python("-m", "hpcgal", "info", ALPS_APP_PE=1)
    assert done.returncode == 2
    assert "each believes that it is alone" in done.stderr


def test_ranks_that_are_given_only_a_port_find_each_other():
    if not (hydra := Path(sys.executable).with_name("mpiexec.hydra")).exists():
        pytest.skip("needs MPICH's launcher")
    script = "from hpcgal.runtime.ranks import world; print(world().size, end='')"
    command = [hydra, "-pmi-port", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1", "-n", "2", sys.executable]
    assert subprocess.run([*command, "-c", script], capture_output=True, text=True, timeout=60).stdout == "22"
