import inspect
import json
import pkgutil
import re
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest

import hpcgal
from hpcgal.app import info
from hpcgal.runtime.devices import CPU, gpu_names
from hpcgal.runtime.kernels import Launcher
from tests.runtime import small_runs
from tests.runtime.stand_in import CALLS, FUNCTIONS, RUNTIME, STAND_IN, DeviceArray, unwrapped

needs_numba_cuda = pytest.mark.skipif(not find_spec("numba_cuda"), reason="needs numba-cuda")
needs_gpu = pytest.mark.skipif(not gpu_names(), reason="needs a GPU")


@pytest.fixture(scope="module")
def launchers():
    names = [module.name for module in pkgutil.walk_packages(hpcgal.__path__, "hpcgal.")]
    modules = [import_module(name) for name in names if not name.endswith(("__main__", "runtime.gpu"))]
    found = {value.name for module in modules for value in vars(module).values() if isinstance(value, Launcher)}
    assert found
    return found


def run_probes(device):
    return {
        (method, kernel): values
        for method in info.PROBED
        for kernel, values in import_module(f"hpcgal.{method}.probe").probe(device).items()
    }


def test_probes_run_every_kernel(launchers, launches):
    found = run_probes(STAND_IN)
    assert set(launches) == launchers
    for kernel, values in run_probes(CPU).items():
        assert info.difference(found[kernel], values) == 0, kernel


@pytest.mark.parametrize(
    "mix_up",
    [
        lambda array: array + np.ones(3),
        lambda array: np.ones(3) * array,
        lambda array: np.asarray(array),
        lambda array: np.stack([array, array]),
        lambda array: STAND_IN.xp.maximum(array, np.ones(3)),
        lambda array: np.ones(3)[array.astype(int)],
        lambda array: unwrapped((array, (np.ones(3),))),
    ],
)
def test_stand_in_refuses_host_arrays(mix_up):
    with pytest.raises(TypeError, match="device"):
        mix_up(STAND_IN.put(np.ones(3)))


@pytest.mark.parametrize("name", ["scan", "everything", "disc"])
def test_runs_keep_host_and_device_apart_and_use_the_probed_types(name, launches, tmp_path):
    found = small_runs.run(name, tmp_path / "gpu", "gpu")
    small_runs.assert_identical(found, small_runs.run(name, tmp_path / "cpu"))
    used = dict(launches)
    launches.clear()
    run_probes(STAND_IN)
    assert used
    assert used == {kernel: launches[kernel] for kernel in used}


def test_cupy_has_all_that_the_stand_in_offers_and_takes_its_calls(launches, tmp_path):
    cupy = pytest.importorskip("cupy")
    for name in ("everything", "disc"):
        small_runs.run(name, tmp_path / name, "gpu")
    run_probes(STAND_IN)
    offered = {name for name in vars(DeviceArray) if not name.startswith("_")} | {"__int__", "__float__", "__abs__"}
    for owner, names in ((cupy, vars(STAND_IN.xp)), (cupy.ndarray, offered), (cupy.cuda.runtime, vars(RUNTIME))):
        assert [name for name in names if not hasattr(owner, name)] == []
    assert hasattr(cupy.cuda.MemoryPool, "free_all_blocks")
    assert {"argsort", "take", "sum", "zeros"} <= {name for name, _, _ in CALLS}
    for name, positional, keywords in CALLS:
        function = getattr(cupy if name in FUNCTIONS or not hasattr(cupy.ndarray, name) else cupy.ndarray, name)
        if isinstance(function, cupy.ufunc):
            assert (positional, set(keywords) - {"out"}) == (function.nin, set()), name
        elif inspect.ismethoddescriptor(function) and not name.startswith("__"):
            # A compiled method gives its signature only in its docstring.
            parameters = re.match(r"\S+\((.*)\)", function.__doc__)[1]
            assert set(keywords) <= set(re.findall(r"(\w+)=", parameters)), name
            assert "*" in parameters or positional <= len(parameters.split(",")), name
        elif not name.startswith("__"):
            inspect.signature(function).bind(*range(positional), **dict.fromkeys(keywords))


def test_no_probe_reaches_outside_an_array(python, tmp_path):
    """A plain process fills the cache first, and its kernels must not stand in for the checked ones."""
    planted = """
import numpy as np
from hpcgal.m2m.model.observables.density import _find_rings
from hpcgal.runtime.devices import CPU
_find_rings(CPU, 5, np.zeros(5, np.int32), np.ones((7, 4), np.float32)[:6])
"""
    plain, checked = (
        python("-c", planted, NUMBA_BOUNDSCHECK=value, NUMBA_OPT=0, HPCGAL_CACHE=tmp_path) for value in (None, 1)
    )
    assert plain.returncode == 0, plain.stderr
    assert "IndexError" in checked.stderr
    probes = "from tests.runtime.test_gpu import CPU, run_probes; run_probes(CPU)"
    done = python("-c", probes, NUMBA_BOUNDSCHECK=1, NUMBA_OPT=0)  # they run once, so optimising would not pay
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def compilations(python, tmp_path_factory):
    """What two processes, one after the other, did with each kernel on a new cache."""
    cache, reports = tmp_path_factory.mktemp("cache"), []
    for _ in range(2):
        done = python("-m", "tests.runtime.driverless", HPCGAL_CACHE=cache, NUMBA_ENABLE_CUDASIM=None)
        assert done.returncode == 0, done.stderr
        reports.append({row["name"].removesuffix("_gpu"): row for row in map(json.loads, done.stdout.splitlines())})
    return reports


@needs_numba_cuda
def test_every_kernel_compiles_to_single_precision_ptx(launchers, compilations):
    assert set(compilations[0]) == launchers
    for name, row in compilations[0].items():
        assert ".entry" in row["ptx"]
        if "_double_" not in name:
            assert re.findall(r".*\.f64.*", row["ptx"]) == [], name


@needs_numba_cuda
def test_kernels_that_share_sums_add_atomically(compilations):
    for name in (
        "m2m_fitting_kernels_apply_forces",
        "m2m_model_observables_cells__visit_cells",
        "potentials_mesh__deposit",
    ):
        assert re.search(r"\b(atom|red)\.", compilations[0][f"hpcgal_{name}"]["ptx"]), name


@needs_numba_cuda
def test_gpu_kernels_are_compiled_once_then_loaded(compilations):
    first, second = ({(row["compiled"], row["loaded"]) for row in report.values()} for report in compilations)
    assert (first, second) == ({(1, 0)}, {(0, 1)})


@needs_numba_cuda
def test_check_passes_in_the_simulator(python):
    done = python("-m", "hpcgal", "info", "--check", NUMBA_ENABLE_CUDASIM=1)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(re.findall(r" ok +differs by", done.stdout)) == len(run_probes(CPU))


@needs_numba_cuda
def test_inner_loops_agree_in_the_simulator(python):
    done = python("-m", "tests.runtime.inner_loops", NUMBA_ENABLE_CUDASIM=1)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("wrong", [1.001, np.nan])
def test_check_fails_on_an_error_in_a_small_row(wrong, monkeypatch, capsys):
    def probe(device):
        return {"kernel": np.array([[1e6, 1e6], [1, 1 if device is CPU else wrong]])}

    monkeypatch.setattr(info, "choose_device", lambda name, ranks: STAND_IN)
    monkeypatch.setattr("hpcgal.nbody.probe.probe", probe)
    monkeypatch.setattr(info, "PROBED", ["nbody"])
    assert info.info(check=True) == 1
    assert "FAILED" in capsys.readouterr().out


def test_missing_gpu_says_what_to_install(python, tmp_path):
    arguments = ("-m", "hpcgal.m2m", "inputs/bar.toml", "--device", "gpu", "--output", tmp_path / "run")
    done = python(*arguments, CUDA_VISIBLE_DEVICES="", NUMBA_ENABLE_CUDASIM=None)
    assert done.returncode == 2
    assert "pip install '.[cuda12]'" in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "run").exists()


@needs_gpu
def test_check_passes_on_a_real_gpu():
    assert info.info(check=True) == 0


@needs_gpu
@pytest.mark.parametrize(("name", "array"), [("scan", "scan/mean_step"), ("disc", "history/bar_strength")])
def test_runs_on_a_real_gpu_repeat_exactly_and_agree_with_the_cpu(name, array, tmp_path):
    found, again = (small_runs.run(name, tmp_path / folder, "gpu") for folder in "ab")
    small_runs.assert_identical(found, again)
    expected = small_runs.run(name, tmp_path / "cpu")
    np.testing.assert_allclose(
        found.arrays[array], expected.arrays[array], rtol=0.05
    )  # rounding differs, and orbits are chaotic


@pytest.mark.parametrize("name", ["scan", "disc"])
def test_a_checkpoint_moves_between_the_devices(name, launches, tmp_path):
    for device in ("gpu", "cpu", "gpu"):
        with pytest.raises(hpcgal.Stopped):
            small_runs.run(name, tmp_path / "moved", device, resume=True, checkpoint={"wall_time": 0})
    found = small_runs.run(name, tmp_path / "moved", "gpu", resume=True)
    small_runs.assert_identical(found, small_runs.run(name, tmp_path / "cpu"))
