"""Stäckel actions, beside AGAMA."""

import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

from benchmarks import INPUTS
from hpcgal.actions import StaeckelActions
from hpcgal.potentials import mcmillan2011
from hpcgal.runtime.devices import CPU, Device, choose_device, gpu_names
from hpcgal.runtime.ranks import Ranks

REFERENCE = INPUTS.parent.parent / "shared/reference"
FIRST_CALL = "import hpcgal; hpcgal.actions.StaeckelActions(hpcgal.potentials.mcmillan2011())([8, 0, 0, 9, 200, 9])"


def seconds(function: Callable[..., Any], *args: Any, repeat: int = 3) -> float:
    return min(timeit.repeat(lambda: function(*args), number=1, repeat=repeat))


def stars(count: int, speeds: tuple[float, ...] = (40, 35, 30), rotation: float = 225) -> np.ndarray:
    return np.random.default_rng(1).normal([-8.5, 0, 0, 0, rotation, 0], [1.5, 1.5, 0.7, *speeds], (count, 6))


def agama_finder(interpolated: bool) -> Any:
    import agama

    agama.setUnits(length=1, velocity=1, mass=1)
    parts = mcmillan2011().parts
    tables = [
        {
            "type": "Disk",
            "surfaceDensity": disc.surface_density,
            "scaleRadius": disc.scale_length,
            "scaleHeight": disc.scale_height,
        }
        for disc in (parts["thin"], parts["thick"])
    ]
    bulge = {
        "densityNorm": 94.1e9,
        "scaleRadius": 0.075,
        "gamma": 0,
        "beta": 1.8,
        "axisRatioZ": 0.5,
        "outerCutoffRadius": 2.1,
    }
    halo = {"densityNorm": 0.0125e9, "scaleRadius": 17, "gamma": 1, "beta": 3}
    tables += [{"type": "Spheroid"} | spheroid for spheroid in (bulge, halo)]
    return agama.ActionFinder(agama.Potential(*tables), interp=interpolated)


def torus_errors(finder: Callable[[np.ndarray], np.ndarray]) -> str:
    if not REFERENCE.is_dir():
        return ""
    tori = np.loadtxt(REFERENCE / "tori.csv", delimiter=",", skiprows=1)
    errors = np.percentile(np.abs(finder(tori[:, 9:]) / tori[:, 1:4] - 1)[:, :2], [50, 90], axis=0)
    return "; median and 90th percentile errors: J_r {:.2%} {:.2%}, J_z {:.2%} {:.2%}".format(*errors.T.ravel())


def fill_seconds(device: Device, count: int) -> float:
    finder = StaeckelActions(mcmillan2011(), device=device)
    xv, out = device.put(stars(count).T, np.float32), device.xp.empty((3, count), np.float32)
    return seconds(lambda: int(finder.fill(xv, out)[-1]))  # reading a result waits for the device


def actions() -> None:
    finders = {"hpcgal": (lambda: StaeckelActions(mcmillan2011()), 10**6)}
    if find_spec("agama"):
        finders |= {
            "AGAMA's table": (lambda: agama_finder(True), 10**6),
            "AGAMA direct": (lambda: agama_finder(False), 10**5),
        }
    for name, (make, count) in finders.items():
        finder = make()
        disc, halo = (count / seconds(finder, xv) for xv in (stars(count), stars(count, (140, 100, 90), 0)))
        print(
            f"{name}: set-up {seconds(make, repeat=2):.2f} s; "
            f"{disc:.2e} disc or {halo:.2e} halo stars a second{torus_errors(finder)}"
        )
    finder = StaeckelActions(mcmillan2011())
    print(f"hpcgal, 1e7 actions in float32: {fill_seconds(CPU, 10**7):.2f} s")
    print(
        f"hpcgal, with angles and frequencies: {2e5 / seconds(finder.with_angles, stars(200_000)):.2e} stars a second"
    )
    for count in (1, 100, 10_000):
        print(f"hpcgal, a call with {count} stars: {1e6 * seconds(finder, stars(count), repeat=20):.0f} µs")
    if gpu_names():
        print(f"{gpu_names()[0]}: {5e7 / fill_seconds(choose_device('gpu', Ranks()), 5 * 10**7):.2e} actions a second")


def actions_startup() -> None:
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"HPCGAL_CACHE": cache}
        for state in ("empty", "warm"):
            taken = seconds(
                lambda: subprocess.run([sys.executable, "-c", FIRST_CALL], env=environment, check=True), repeat=1
            )
            print(f"from a new process to the first action, {state} kernel cache: {taken:.1f} s")


PARTS = (actions, actions_startup)
