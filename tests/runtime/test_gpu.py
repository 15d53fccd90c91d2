import json
import pkgutil
import re
from collections import defaultdict
from importlib import import_module
from importlib.util import find_spec

import numba
import numpy as np
import pytest

import hpcgal
from hpcgal.app import info
from hpcgal.runtime.devices import CPU, gpu_names
from hpcgal.runtime.kernels import Launcher
from tests.runtime import small_runs
from tests.runtime.stand_in import STAND_IN, unwrapped

needs_numba_cuda = pytest.mark.skipif(not find_spec("numba_cuda"), reason="needs numba-cuda")
needs_gpu = pytest.mark.skipif(not gpu_names(), reason="needs a GPU")


@pytest.fixture(scope="module")
def launchers():
    names = [module.name for module in pkgutil.walk_packages(hpcgal.__path__, "hpcgal.")]
    modules = [import_module(name) for name in names if not name.endswith(("__main__", "runtime.gpu"))]
    found = {value.name for module in modules for value in vars(module).values() if isinstance(value, Launcher)}
    assert found
    return found


@pytest.fixture
def launches(monkeypatch):
    """Makes the stand-in the GPU, with the CPU's loops as its kernels. Holds each kernel's argument types."""
    seen, launch = defaultdict(set), Launcher._launch

    def launch_on_cpu(launcher, device, count, *args):
        if device is STAND_IN:
            args = unwrapped(args)
            seen[launcher.name].add(numba.typeof((count, *args)))
        launch(launcher, CPU, count, *args)

    monkeypatch.setattr(Launcher, "_launch", launch_on_cpu)
    monkeypatch.setattr("hpcgal.app.job.choose_device", lambda name, ranks: STAND_IN if name == "gpu" else CPU)
    return seen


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
