"""Building and mapping tori, beside AGAMA, and the actions that are refined with them."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy.integrate import solve_ivp

from benchmarks.actions import REFERENCE, seconds
from hpcgal.actions import RefinedActions, StaeckelActions, Torus, TorusStatus, build_tori
from hpcgal.potentials import mcmillan2011
from hpcgal.runtime.devices import CPU

GALAXY = mcmillan2011()
ANGLES = np.random.default_rng(1).uniform(0, 2 * np.pi, (20_000, 3))
FIRST_CALL = "import hpcgal; hpcgal.actions.Torus(hpcgal.potentials.mcmillan2011(), (30, 10, 1600))([0, 0, 0])"


def disc_actions(count: int, radii: tuple[float, float] = (4, 12)) -> np.ndarray:
    """From the thin and thick discs of McMillan & Binney's Table 2, between two guiding radii."""
    random = np.random.default_rng(1)
    is_thick = random.random(50 * count) < 0.23
    length = np.where(is_thick, 3.5, 3)
    radius = random.gamma(2, length)
    kept = np.flatnonzero((radii[0] < radius) & (radius < radii[1]))[:count]
    kappa, nu, omega = GALAXY.epicycle_frequencies(radius[kept])
    sigmas = (np.where(is_thick, [[48], [44]], [[27], [20]]) * np.exp(0.45 * (8.5 - radius) / length))[:, kept]
    return np.vstack([random.exponential(sigmas**2 / [kappa, nu]), omega * radius[kept] ** 2]).T


def agama_galaxy() -> Any:
    import agama

    agama.setUnits(length=1, velocity=1, mass=1)
    disc, spheroid = (partial(dict, type=kind) for kind in ("Disk", "Spheroid"))
    return agama.Potential(
        disc(surfaceDensity=753e6, scaleRadius=3, scaleHeight=0.3),
        disc(surfaceDensity=182e6, scaleRadius=3.5, scaleHeight=0.9),
        spheroid(densityNorm=94.1e9, scaleRadius=0.075, gamma=0, beta=1.8, axisRatioZ=0.5, outerCutoffRadius=2.1),
        spheroid(densityNorm=12.5e6, scaleRadius=17, gamma=1, beta=3),
    )


def scatter(potential: Callable[..., Any], xv: np.ndarray, actions: np.ndarray, frequencies: np.ndarray) -> float:
    return (potential(xv[:, :3]) + (xv[:, 3:] ** 2).sum(axis=1) / 2).std() / (actions[:2] @ frequencies[:2])


def report(name: str, building: float, mapping: float, scatters: list[float]) -> None:
    median, high = np.nanpercentile(scatters, [50, 90])
    print(
        f"{name}: {1e3 * building:.2f} ms a torus, {1e6 * mapping:.2f} µs a point; "
        f"scatter {median:.1e} (median), {high:.1e} (90%); {np.isnan(scatters).sum()} of {len(scatters)} gave no points"
    )


def time_agama(actions: np.ndarray, tolerance: float) -> None:
    import agama

    galaxy = agama_galaxy()
    mapper = agama.ActionMapper(galaxy, tol=tolerance)
    start = time.perf_counter()
    frequencies = mapper(np.c_[actions, 0 * actions], frequencies=True)[1]  # it keeps the tori that it builds
    building = (time.perf_counter() - start) / len(actions)
    rows = np.c_[actions.repeat(200, axis=0), np.tile(ANGLES[:200], (len(actions), 1))]
    start = time.perf_counter()
    points = mapper(rows).reshape(-1, 200, 6)
    mapping = (time.perf_counter() - start) / len(rows)
    scatters = [scatter(galaxy.potential, *each) for each in zip(points, actions, frequencies, strict=True)]
    report(f"AGAMA, tol={tolerance:g}", building, mapping, scatters)


def time_hpcgal(actions: np.ndarray, tolerance: float) -> None:
    tori = [Torus(GALAXY, row, tolerance) for row in actions]
    building = seconds(lambda: [Torus(GALAXY, row, tolerance) for row in actions], repeat=1) / len(actions)
    good = [torus for torus in tori if torus.status == TorusStatus.OK]
    scatters = [scatter(GALAXY.potential, each(ANGLES[:200]), each.actions, each.frequencies) for each in good]
    mapping = seconds(lambda: [torus(ANGLES[:200]) for torus in good], repeat=1) / (200 * len(good))
    report(f"hpcgal, tolerance={tolerance:g}", building, mapping, scatters + [np.nan] * (len(tori) - len(good)))


def tori() -> None:
    actions = disc_actions(200)
    for theirs, ours in (3e-3, 1e-3), (3e-4, 1.6e-4):
        if find_spec("agama"):
            time_agama(actions, theirs)
        time_hpcgal(actions, ours)
    time_hpcgal(actions, 1e-5)
    with tempfile.TemporaryDirectory() as cache:
        run = partial(subprocess.run, [sys.executable, "-c", FIRST_CALL], env=os.environ | {"HPCGAL_CACHE": cache})
        cold, warm = (seconds(partial(run, check=True), repeat=1) for _ in range(2))
    print(f"from a new process to the first point: {cold:.1f} s with an empty kernel cache, then {warm:.1f} s")


def torus_library() -> None:
    build_tori(GALAXY, disc_actions(10))
    for radii, count in ((0, 1), 500), ((1, 4), 2000), ((4, 12), 4000):
        actions, start = disc_actions(count, radii), time.perf_counter()
        library = build_tori(GALAXY, actions)
        taken, (_, inexact, failed) = time.perf_counter() - start, np.bincount(library.status, minlength=3) / count
        print(
            f"R_c from {radii[0]} to {radii[1]} kpc: {1e3 * taken / count:.2f} ms a torus; {inexact:.2%} inexact, "
            f"{failed:.2%} failed; {np.mean(~(library.error < 1e-2)):.2%} miss 1e-2"
        )
    single = library.on(CPU)
    index = np.flatnonzero(library.status == TorusStatus.OK)[:1000].repeat(200)
    angles = np.resize(ANGLES, (3, len(index))).astype(np.float32)
    x, y, z = single.points(index, angles)[:3]
    for method, columns in (single.points, angles), (single.branches, np.array([np.hypot(x, y), z])):
        print(f"Tori.{method.__name__} in float32: {1e6 * seconds(method, index, columns) / len(index):.2f} µs each")


def integrated(xv: np.ndarray, times: np.ndarray) -> np.ndarray:
    def rates(_: float, flat: np.ndarray) -> np.ndarray:
        x, v = np.split(flat.reshape(-1, 6), 2, axis=1)
        return (np.c_[v, GALAXY.acceleration(x)] * times[:, None]).ravel()

    return solve_ivp(rates, (0, 1), xv.ravel(), "DOP853", rtol=1e-8, atol=1e-9).y[:, -1].reshape(-1, 6)


def torus_accuracy() -> None:
    actions = disc_actions(200)
    index, angles = np.arange(len(actions)), ANGLES[: len(actions)].T.copy()
    for tolerance in 1e-3, 1e-4, 1e-5:
        library = build_tori(GALAXY, actions, tolerance, most_terms=400)
        good = index[library.status == TorusStatus.OK]
        start, frequencies = angles[:, good].copy(), library.frequencies[good].T
        period = 2 * np.pi / frequencies[0]
        xv = integrated(library.points(good, start).T, period)
        miss = xv.T - library.points(good, np.ascontiguousarray(start + period * frequencies))
        x, v = np.percentile(np.linalg.norm(miss.reshape(2, 3, -1), axis=1), [50, 90], axis=1).T
        print(
            f"tolerance {tolerance:g}, against an orbit after a radial period (median, 90%): "
            f"{1e3 * x[0]:.2g} and {1e3 * x[1]:.2g} pc, {v[0]:.2g} and {v[1]:.2g} km/s"
        )
    samples = {"the ends of those orbits": (xv, actions[good])}
    if REFERENCE.is_dir():
        table = np.loadtxt(REFERENCE / "tori.csv", delimiter=",", skiprows=1)
        samples["the reference's points"] = table[:, 9:], table[:, 1:4]
        library = build_tori(GALAXY, table[::16, 1:4])
        errors = np.percentile(np.abs(library.frequencies / table[::16, 6:9] - 1).max(axis=1), [50, 90, 100])
        print(f"the reference's energies: within {np.abs(library.energy / table[::16, 4] - 1).max():.1e}")
        print("the reference's frequencies (median, 90%, worst): {:.1e}, {:.1e}, {:.1e}".format(*errors))
        if find_spec("agama"):
            import agama

            true = table[::4, 1:4]
            xv = agama.ActionMapper(agama_galaxy(), tol=3e-4)(np.c_[true, ANGLES[: len(true)]])
            fitted = np.isfinite(xv).all(axis=1)
            samples["the reference's tori, refitted by AGAMA with tol=3e-4"] = xv[fitted], true[fitted]
    for name, (xv, true) in samples.items():
        for finder in StaeckelActions(GALAXY), RefinedActions(GALAXY):
            errors = np.nan_to_num(np.abs(finder(xv) / true - 1)[:, :2], nan=1)
            print(
                f"{type(finder).__name__} of {name}: {1e3 * seconds(finder, xv, repeat=1) / len(xv):.2g} ms a star; "
                "90th percentile errors: J_r {:.3%}, J_z {:.3%}".format(*np.percentile(errors, 90, axis=0))
            )


PARTS = (tori, torus_library, torus_accuracy)
