"""What the launcher says about this job, and what must be set before BLAS and MPI start."""

import os
import sys
from contextlib import suppress
from pathlib import Path

# What MPICH's and Open MPI's launchers tell each process about the size of its job.
LAUNCHER_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
# Others give only its rank: PMIx, PMI, `mpiexec -pmi-port`, and Cray's aprun and PALS.
LAUNCHER_RANKS = ("PMIX_RANK", "PMI_RANK", "PMI_ID", "ALPS_APP_PE", "PALS_RANKID")
THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
NAP_NS = 30_000  # for each rank on a core, which keeps the cost of all their polling small


def launched() -> int:
    """How many processes a launcher started, at least, counting this one; 0 if there is no sign of one."""
    # What is typed at the shell of `srun -n 4 --pty bash` inherits the variables of that step, but is no task of it.
    if os.isatty(0) and os.environ.get("SLURM_TASK_PID", str(os.getpid())) != str(os.getpid()):
        return 0
    if sizes := [int(os.environ[name]) for name in LAUNCHER_SIZES if name in os.environ]:
        return max(sizes)
    tasks = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))
    ranks = [int(os.environ[name]) for name in LAUNCHER_RANKS if name in os.environ]
    if tasks == 1 and not ranks and "PMI_PORT" not in os.environ:
        return 0
    return max(tasks, max(ranks, default=0) + 1, int(os.environ.get("MPI_LOCALNRANKS", 1)))


def thread_setting() -> str:
    """What the environment asks of BLAS, if anything."""
    return " ".join(f"{name}={os.environ[name]}" for name in THREAD_COUNTS if name in os.environ)


def limit_threads() -> None:
    """BLAS starts a thread for each core as it loads, in every rank. The user's own setting wins."""
    knows_size = any(name in os.environ for name in (*LAUNCHER_SIZES, "SLURM_STEP_NUM_TASKS"))
    may_have_company = launched() > (1 if knows_size else 0)
    # Once NumPy has loaded it is too late, and the variable would pass for the user's.
    if may_have_company and "numpy" not in sys.modules and not thread_setting():
        os.environ["OMP_NUM_THREADS"] = "1"


def ranks_per_core() -> float:
    """On this node, under MPICH's launcher. Open MPI notices a crowded node by itself."""
    ranks = int(os.environ.get("MPI_LOCALNRANKS", 1))
    with suppress(AttributeError, OSError):
        # A rank may be bound to one core, so ask which cores the launcher may use.
        return ranks / len(os.sched_getaffinity(os.getppid()))
    return ranks / (os.cpu_count() or 1)


def sleep_when_waiting() -> None:
    """MPICH's ranks spin as they wait. With more ranks than cores, that starves the ones that they wait for."""
    crowding = ranks_per_core()
    if crowding > 1 and os.environ.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1") == "1":
        # MPICH asks for the shortest possible sleep, whose length on Linux is the timer's slack.
        with suppress(OSError):
            Path("/proc/self/timerslack_ns").write_text(str(round(NAP_NS * crowding)))
