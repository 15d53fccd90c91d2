"""What `tools/gpu_report` checks. Steps use only the command line and documented calls, and run in an empty folder.

To add a method, add a `Case`, which gets a comparison and a resume. For anything else, write a function of the device
under `@step`, and report with `measure`. The device is "cpu" only in a rehearsal, which should be small.
"""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from gpu_checks.runner import measure

INPUTS = Path(__file__).resolve().parents[2] / "inputs"
STOPPED = 75  # the status of a run that can be resumed
INTERVAL_SHARE = 0.1  # of the CPU's 68% interval: how far an estimate may move
PAPER_GRID = "scan.bar_angle=[10,20,30,40,50,60,70] scan.pattern_speed=[0,10,20,30,40,50,60,70]"
SMALL_MESH = "mesh.plane_cells=32 mesh.height_cells=24"

type Work = Callable[[str], None]


class Step(NamedTuple):
    work: Work
    limit: int  # seconds


class Case(NamedTuple):
    """The devices round differently, and orbits are chaotic, so runs are kept short enough to stay close."""

    method: str
    input: str
    keys: str
    rehearsal_keys: str
    tolerances: Mapping[str, float]  # for arrays of the result, as shares of the CPU's largest value


BAR_TOLERANCES = {"scan/chi2": 0.02, "fields/v_sigma_best": 0.02, "scan/effective_particles": 0.01}
CASES = {
    "m2m": Case(
        "m2m",
        "bar",
        "particles.count=2e5 evolution.duration=0.2 scan.bar_angle=[15,27,45] weights.mu=0.1",
        f"particles.count=2e4 {SMALL_MESH}",
        BAR_TOLERANCES,
    ),
    "live": Case(
        "m2m",
        "bar_live",
        "particles.count=2e5 evolution.duration=0.1 scan.pattern_speed=38 scan.refine=false stability.duration=0.04",
        f"particles.count=2e4 {SMALL_MESH}",
        BAR_TOLERANCES | {"stability/bar_strength": 0.02, "stability/pattern_speed": 0.02},
    ),
    "nbody": Case(
        "nbody",
        "grow_bar",
        "particles.count=2e5 evolution.duration=0.06",
        f"particles.count=2e4 {SMALL_MESH}",
        {"history/bar_strength": 0.05, "maps/face_on": 0.02, "maps/edge_on": 0.02},
    ),
    "survey": Case(
        "survey",
        "survey",
        "mock.count=1000 scan.z_d=[0.15,0.3,0.6]",
        "mock.count=200 sampling.volume_points=4096",
        {"scan/thin_sigma_z": 0.01, "scan/thick_fraction": 0.02},
    ),
    "tori": Case(
        "survey",
        "survey_tori",
        "mock.count=300 tori.count=2000 tori.draws=64",
        "mock.count=100 sampling.volume_points=4096 tori.count=200 tori.draws=16",
        {},
    ),
    "mixing": Case(
        "mixing",
        "mixing_2d",
        "mock.count=2000 bootstrap.draws=20",
        "mock.count=300 bootstrap.draws=10 kernel.points=16",
        {"scan/ln_likelihood": 0.05},
    ),
}
STEPS: dict[str, Step] = {}


def step(limit: int) -> Callable[[Work], Work]:
    def register(work: Work) -> Work:
        STEPS[work.__name__] = Step(work, limit)
        return work

    return register


def run(case: Case, device: str, folder: str, keys: str, status: int = 0) -> Any:
    """Start or resume a run. Returns its result, unless it was meant to stop."""
    import hpcgal

    command = [sys.executable, "-m", f"hpcgal.{case.method}", INPUTS / f"{case.input}.toml", "--resume"]
    command += ["--device", device, "--output", folder, *(f"--set={key}" for key in keys.split())]
    if (found := subprocess.run(command, check=False).returncode) != status:
        sys.exit(f"{case.input}.toml ended with status {found}, not {status}")
    return None if status else hpcgal.load(folder)


def reference(case: Case, device: str) -> tuple[Any, str]:
    """The CPU's result, and the keys that pose the same problem again."""
    keys = case.keys if device == "gpu" else f"{case.keys} {case.rehearsal_keys}"
    result, mock = run(case, "cpu", "reference", keys), Path("reference/mock.fits").absolute()
    measure("CPU, seconds", result.timing["total_s"])
    # Another device might round its way to other mock stars.
    return result, f"{keys} data.file={mock}" if mock.exists() else keys


def compare(label: str, found: Any, expected: Any, tolerances: Mapping[str, float]) -> None:
    import numpy as np

    for name, tolerance in tolerances.items():
        values, truth = found.arrays[name], expected.arrays[name]
        same = (values == truth) | (np.isnan(values) & np.isnan(truth))
        error = np.where(same, 0, abs(values - truth)).max()
        measure(f"{label}: {name}", error / abs(truth[np.isfinite(truth)]).max(), tolerance)
    with_intervals = {name: each for name, each in expected.estimates.items() if None not in (each.low, each.high)}
    for name, truth in with_intervals.items():
        value = found.estimates[name].value
        shift = np.nan if value is None else abs(value - truth.value)
        measure(f"{label}: {name}, in intervals", shift and shift / (truth.high - truth.low), INTERVAL_SHARE)
    if not (tolerances or with_intervals):
        sys.exit("the CPU's result has nothing to compare")


@step(limit=300)
def kernels(device: str) -> None:
    """`hpcgal info --check`: every kernel against the CPU"""
    variables = os.environ | ({} if device == "gpu" else {"NUMBA_ENABLE_CUDASIM": "1"})
    done = subprocess.run([sys.executable, "-m", "hpcgal", "info", "--check"], env=variables, check=False)
    measure("exit status", abs(done.returncode), 0)


@step(limit=180)
def actions(device: str) -> None:
    """Stäckel actions of disc stars against the CPU, in double and single precision"""
    import numpy as np

    import hpcgal
    from hpcgal.runtime.devices import choose_device
    from hpcgal.runtime.ranks import world

    count, potential = 10**6 if device == "gpu" else 1000, hpcgal.potentials.mcmillan2011()
    xv = np.random.default_rng(1).normal([-8.5, 0, 0, 0, 220, 0], [1, 1, 0.5, 35, 25, 20], (count, 6))
    expected = hpcgal.actions.StaeckelActions(potential)(xv)
    chosen = choose_device(device, world())
    finder = hpcgal.actions.StaeckelActions(potential, device=chosen)
    points, out = chosen.put(xv.T, np.float32), chosen.xp.empty((3, count), np.float32)

    def fill() -> np.ndarray:
        finder.fill(points, out)
        return chosen.get(out).T

    for name, find, tolerance in (("double", lambda: finder(xv), 1e-4), ("single", fill, 1e-2)):
        error = abs(find() - expected) / (abs(expected) + 1)  # 1 kpc km/s, since an action can vanish
        measure(f"{name}: relative error of the worst star in 10,000", np.quantile(error, 0.9999), tolerance)
        start = time.perf_counter()
        find()
        measure(f"{name}: stars a second", count / (time.perf_counter() - start))


def agrees(case: Case, device: str) -> None:
    expected, keys = reference(case, device)
    found = run(case, device, "found", keys)
    measure("GPU, with any compiling, seconds", found.timing["total_s"])
    compare("GPU", found, expected, case.tolerances)


def resumes(case: Case, device: str) -> None:
    expected, keys = reference(case, device)
    for label, first, second in (("GPU to CPU", device, "cpu"), ("CPU to GPU", "cpu", device)):
        folder = label.replace(" ", "_")
        run(case, first, folder, f"{keys} checkpoint.wall_time=0", STOPPED)
        compare(label, run(case, second, folder, keys), expected, case.tolerances)


def is_fast(case: Case, keys: str, targets: Mapping[str, float], device: str) -> None:
    small = f"{case.keys} {case.rehearsal_keys}"
    run(case, device, "compiling", small)
    timing = run(case, device, "timed", keys if device == "gpu" else f"{keys} {small}").timing
    for phase in dict.fromkeys([*timing, *targets]):
        measure(phase, timing[phase], targets.get(phase) if device == "gpu" else None)


def _add(name: str, description: str, work: Work) -> None:
    work.__doc__ = description
    STEPS[name] = Step(work, 300)


for name, case in CASES.items():
    _add(f"compare_{name}", f"a short {case.input}.toml against the CPU", partial(agrees, case))
for name, case in CASES.items():
    _add(f"resume_{name}", "the same, stopped on each device and finished on the other", partial(resumes, case))
_add("time_m2m", "bar.toml, which should evolve in 3 s", partial(is_fast, CASES["m2m"], "", {"evolve_s": 3}))
_add("time_scan", "the paper's 56 models, in a minute", partial(is_fast, CASES["m2m"], PAPER_GRID, {"total_s": 60}))
for name in ("live", "nbody", "survey", "tori", "mixing"):
    _add(f"time_{name}", f"{CASES[name].input}.toml as shipped", partial(is_fast, CASES[name], "", {}))

if __name__ == "__main__":
    STEPS[sys.argv[2]].work(sys.argv[1])
