import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import settings

from hpcgal.runtime.threads import one_thread
from studies.kills import kill_all

ROOT = Path(__file__).resolve().parents[1]
HANG_SECONDS = 240
# Open MPI 5 and 4 refuse more ranks than cores unless told.
OPEN_MPI = {"PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe", "OMPI_MCA_rmaps_base_oversubscribe": 1}
# Tests run side by side, so a rank that waits should leave its core to another.
os.environ.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def without_threads():
    """On a busy machine, the threads of BLAS spend most of their time waiting for each other."""
    with one_thread():
        yield


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("needs the public data in ../shared")
    return folder


@pytest.fixture(scope="session")
def reference_folder():
    return ROOT / "tests/reference"


@pytest.fixture(scope="session")
def start():
    """Start Python in a process of its own, or in `ranks` of them under mpirun. A variable set to None is removed."""
    mpirun = shutil.which("mpirun", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))

    @contextmanager
    def started(*arguments, ranks=None, cwd=ROOT, **variables):
        if ranks and not mpirun:
            pytest.skip("needs mpirun")
        command = [*([mpirun, "-n", ranks] if ranks else []), sys.executable, *arguments]
        variables = OPEN_MPI | dict(os.environ) | variables
        with subprocess.Popen(
            list(map(str, command)),
            cwd=cwd,
            env={name: str(value) for name, value in variables.items() if value is not None},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    kill_all(process.pid)

    return started


@pytest.fixture(scope="session")
def python(start):
    """The same, run to its end."""

    def run(*arguments, **options):
        with start(*arguments, **options) as process:
            out, err = process.communicate(timeout=HANG_SECONDS)
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    return run


@pytest.fixture(scope="session")
def small_bar(tmp_path_factory):
    """A few of the shipped bar's particles, for runs that must start quickly."""
    from hpcgal.io.snapshot_writer import write_snapshot
    from tests.helpers import shipped_bar

    file, bar = tmp_path_factory.mktemp("bar") / "bar.hdf5", shipped_bar()
    write_snapshot(file, bar.xv.T[:6000], bar.mass / 6000, time=0, pattern_speed=bar.pattern_speed)
    return file


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Tests marked `mpi` are run by the test that starts mpirun, so they should not show as skipped."""
    if not config.getoption("markexpr"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    if not (config.getoption("--with-mpi") or config.getoption("--only-mpi")):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("mpi")])
        items[:] = [item for item in items if not item.get_closest_marker("mpi")]
