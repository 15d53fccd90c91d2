"""Kill runs at random moments, resume them, and compare them with an unbroken run."""

import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import hpcgal
from hpcgal.results import Result
from studies import INPUTS

SMALL = ("mesh.plane_cells=32", "mesh.height_cells=24", "mesh.plane_cell=0.2", "mesh.height_cell=0.1")
GRID = ("scan.bar_angle=[20,40]", "scan.pattern_speed=[30,45]", "scan.refine=false", "scan.free=[]")
RUNS = {
    "scan": ("m2m", "bar_scan", "particles.count=2e4", "evolution.duration=0.4", *GRID),
    "model": ("m2m", "bar", "particles.count=2e4", "evolution.duration=0.6"),
    "disc": ("nbody", "grow_bar", "particles.count=2e4", "snapshot.count=1e4", "evolution.duration=0.25"),
}


def kill_all(pid: int) -> None:
    """SIGKILL a process and all that it started, as a scheduler does."""
    with suppress(psutil.NoSuchProcess):
        for process in [*psutil.Process(pid).children(recursive=True)[::-1], psutil.Process(pid)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def same(found: Result, expected: Result) -> bool:
    arrays = {name: values.tobytes() for name, values in found.arrays.items()}
    return found.estimates == expected.estimates and arrays == {k: v.tobytes() for k, v in expected.arrays.items()}


def _start(name: str, folder: Path, ranks: int) -> subprocess.Popen:
    """Returns once the run holds its folder. It writes a checkpoint at every step, so many kills cut one short."""
    method, stem, *overrides = RUNS[name]
    mpirun = shutil.which("mpirun", path=Path(sys.executable).parent) or "mpirun"
    words = [mpirun, "-n", str(ranks)] * (ranks > 1) + [sys.executable, "-m", f"hpcgal.{method}"]
    words += [str(INPUTS / f"{stem}.toml"), "--output", str(folder), "--resume"]
    words += [f"--set={override}" for override in (*overrides, *SMALL, "checkpoint.every=0")]
    process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    while process.poll() is None and not folder.exists():
        time.sleep(1e-3)
    return process


def trials(scratch: Path, name: str, count: int, seed: int = 1) -> Iterator[tuple[str, bool]]:
    """What each killed run was doing, and whether it resumed to the unbroken result. Rank counts are random too."""
    random, seconds = np.random.default_rng(seed), {}
    for ranks in (2, 1):
        process, began = _start(name, scratch / f"{name}_unbroken_{ranks}", ranks), time.perf_counter()
        process.wait()
        unbroken = hpcgal.load(scratch / f"{name}_unbroken_{ranks}")
        seconds[ranks] = time.perf_counter() - began - unbroken.timing["figures_s"] / 2
    while count:
        folder, (before, after) = scratch / "killed", random.integers(1, 3, size=2).tolist()
        process = _start(name, folder, before)
        time.sleep(random.uniform(0, seconds[before]))
        kill_all(process.pid)
        process.wait()
        if not (folder / "summary.json").exists():
            count -= 1
            signs = {"writing": "**/*.partial", "drawing": "result.h5", "evolving": "checkpoints/*.h5", "starting": "."}
            moment = next(moment for moment, sign in signs.items() if sign == "." or any(folder.glob(sign)))
            yield moment, _start(name, folder, after).wait() == 0 and same(hpcgal.load(folder), unbroken)
        shutil.rmtree(folder)


def kills(scratch: str, count: str = "100") -> None:
    """Kill COUNT runs with SIGKILL, and resume each. Start this study without mpirun."""
    outcomes: Counter[tuple[str, bool]] = Counter()
    for number, name in enumerate(RUNS):
        outcomes.update(trials(Path(scratch), name, len(range(number, int(count), len(RUNS)))))
    for (moment, agrees), runs in sorted(outcomes.items()):
        print(f"killed while {moment}: {runs} {'resumed to the unbroken result' if agrees else 'FAILED'}")
    sys.exit(not all(agrees for _, agrees in outcomes))


STUDIES = (kills,)
