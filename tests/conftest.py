import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).resolve().parents[1]
HANG_SECONDS = 240

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("needs the public data in ../shared")
    return folder


@pytest.fixture(scope="session")
def python():
    """Run Python in a process of its own, or in `ranks` of them under mpirun. A variable set to None is removed."""
    mpirun = shutil.which("mpirun", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))

    def run(*arguments, ranks=None, cwd=ROOT, **variables):
        if ranks and not mpirun:
            pytest.skip("needs mpirun")
        command = [*([mpirun, "-n", ranks] if ranks else []), sys.executable, *arguments]
        # Open MPI refuses more ranks than cores unless told.
        variables = {"PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe"} | dict(os.environ) | variables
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
                out, err = process.communicate(timeout=HANG_SECONDS)
            finally:
                process.terminate()  # unlike a kill, this lets mpirun end its ranks
        return subprocess.CompletedProcess(command, process.returncode, out, err)

    return run


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Tests marked `mpi` are run by the test that starts mpirun, so they should not show as skipped."""
    if not (config.getoption("--with-mpi") or config.getoption("--only-mpi")):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("mpi")])
        items[:] = [item for item in items if not item.get_closest_marker("mpi")]
