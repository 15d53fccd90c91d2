"""Orbits, M2M models and the N-body run, beside AGAMA."""

import itertools
import tempfile
import time
from functools import cache, partial
from importlib.util import find_spec

import numpy as np

from benchmarks import INPUTS, command
from hpcgal.app.progress import Reporter
from hpcgal.m2m import Settings
from hpcgal.m2m.data.mock import MOCK_FILES, MOCK_SUN
from hpcgal.nbody.model.starting import StartingBar, prepare
from hpcgal.orbits.stepping import ENERGY_SCALE, RotatingFrame, choose_steps, jacobi_errors
from hpcgal.potentials.table import evaluate
from hpcgal.runtime.devices import CPU, gpu_names
from hpcgal.runtime.ranks import Ranks
from hpcgal.units import MYR, G

BAR = Settings.read(INPUTS / "bar.toml")
SPEED, LEGS, INTERVAL = BAR.scan.pattern_speed[0], BAR.evolution.updates, BAR.evolution.update_interval * MYR
AGAMA_ORBITS = 1500
AGAMA_EXPANSIONS = {
    "CylSpline": {"mmax": 4, "gridSizeR": 25, "gridSizeZ": 25, "Rmin": 0.08, "Rmax": 40, "zmin": 0.04, "zmax": 15},
    "Multipole": {"lmax": 12, "mmax": 4, "gridSizeR": 25},
}


bar = partial(command, "m2m", "bar")
tiny = partial(bar, "particles.count=1e4", "evolution.duration=0.02")


@cache
def starting_bar() -> StartingBar:
    return prepare(BAR.particles, BAR.halo, BAR.mesh, Ranks(), CPU, Reporter(speaks=False))


@cache
def direct_forces() -> np.ndarray:
    """At the first 200 particles, summed over all the others and their eight images, with the halo."""
    start = starting_bar()
    forces = []
    for i, point in enumerate(start.xv[:3, :200].T.astype(float)):
        force = -(BAR.halo.v_c**2) * point / (point @ point + BAR.halo.r_c**2)
        for signs in itertools.product((1, -1), repeat=3):
            offset = np.delete(start.xv[:3], i, axis=1) * np.array(signs)[:, None] - point[:, None]
            pull = ((offset**2).sum(axis=0) + BAR.mesh.softening**2) ** -1.5
            force += G * start.mass / (8 * len(start.shares)) * (offset @ pull)
        forces.append(force)
    return np.array(forces)


def force_error(forces: np.ndarray) -> float:
    return float(np.median(np.linalg.norm(forces - direct_forces(), axis=1) / np.linalg.norm(direct_forces(), axis=1)))


@cache
def agama_runs() -> list[tuple[float, str]]:
    """Orbits a second, and a row, for each of AGAMA's expansions and integrators, tuned to a Jacobi error of 1e-3."""
    if not find_spec("agama"):
        return []
    import agama

    agama.setUnits(mass=1, length=1, velocity=1)
    start = starting_bar()
    points = start.xv.T.astype(float)
    halo = agama.Potential(type="logarithmic", v0=BAR.halo.v_c, scaleRadius=BAR.halo.r_c)
    runs = []
    for kind, grid in AGAMA_EXPANSIONS.items():
        particles = (points[:, :3], start.shares.astype(float) * start.mass)
        potential = agama.Potential(agama.Potential(type=kind, particles=particles, symmetry="triaxial", **grid), halo)
        for method in ("dop853", "dprkn8"):
            orbit = partial(
                agama.orbit, potential=potential, ic=points[:AGAMA_ORBITS], time=LEGS * INTERVAL, Omega=-SPEED,
                method=method, separateTime=True, verbose=False,
            )  # fmt: skip
            accuracy = 3e-5
            for _ in range(8):
                paths = orbit(accuracy=accuracy, trajsize=LEGS + 1)[1].astype(float)
                energy = potential.potential(paths[..., :3].reshape(-1, 3)).reshape(paths.shape[:2])
                energy += (paths[..., 3:] ** 2).sum(axis=-1) / 2 + SPEED * np.cross(paths[..., :3], paths[..., 3:])[
                    ..., 2
                ]
                error = np.abs(energy - energy[:, :1]).max(axis=1).mean() / ENERGY_SCALE
                if 0.95e-3 < error < 1.15e-3:
                    break
                accuracy *= 1.05e-3 / error
            began = time.perf_counter()
            orbit(accuracy=accuracy, trajsize=1)  # storing the paths would slow it
            rate = AGAMA_ORBITS / (time.perf_counter() - began)
            errors = f"Jacobi error {error:.2e}, forces to {force_error(potential.force(points[:200, :3])):.2%}"
            runs.append((rate, f"AGAMA, {kind} with {method}: {rate:,.0f} a second, {errors}"))
    return runs


def against_agama(rate: float) -> str:
    return f", {rate / max(agama_runs())[0]:.1f} times AGAMA's fastest orbits" if agama_runs() else ""


def orbits() -> None:
    start = starting_bar()
    frame, xv = RotatingFrame(CPU, start.field, SPEED), start.xv.copy()
    jacobi_errors(frame, xv[:, :10], np.ones(10), INTERVAL, 1)  # loads the kernels
    began = time.perf_counter()
    steps = choose_steps(frame, Ranks(), xv, np.arange(xv.shape[1]), INTERVAL, LEGS, 1e-3)
    order = np.argsort(steps)
    moving, dt, sorted_steps = xv.take(order, axis=1), (INTERVAL / steps[order]).astype(np.float32), steps[order]
    for _ in range(LEGS):
        frame.advance(moving, dt, sorted_steps)
    seconds = time.perf_counter() - began
    error = jacobi_errors(frame, xv, steps, INTERVAL, LEGS).mean()
    forces = force_error(evaluate(CPU, start.field, xv[:, :200])[2:].T)
    rate = len(steps) / seconds
    print(
        f"hpcgal, orbits of 1.25 Gyr in the shipped bar: {rate:,.0f} a second, "
        f"choosing the steps included ({LEGS * steps.sum() / seconds:.2e} steps/s), "
        f"Jacobi error {error:.2e} over all {len(steps):,}, forces to {forces:.2%}{against_agama(rate)}"
    )
    for _, row in agama_runs():
        print(row)


def model() -> None:
    tiny()  # fills the cache of kernels
    one = bar()
    quality = ", ".join(
        f"{key} {one.summary['diagnostics'][key]:.4g}" for key in ("jacobi_error", "converged_fraction")
    )
    print(f"bar.toml, 1 rank: {one.seconds:.1f} s, {quality}{against_agama(BAR.particles.count / one.seconds)}")


def additions() -> None:
    """Each with bar.toml's particles and duration."""
    changes = {
        "live gravity": ["gravity.live=true"],
        "proper motions in 208 bins": ["data.mock=motions", "data.frame=heliocentric"],
        "1e4 single stars": ["data.mock=stars", "data.fit=stars", "data.frame=heliocentric"],
    }
    tiny(*changes["live gravity"], *changes["1e4 single stars"])
    for title, keys in changes.items():
        plain, added = bar(), bar(*keys)
        evolving = added.summary["timing"]["evolve_s"] / plain.summary["timing"]["evolve_s"]
        ratio = added.seconds / plain.seconds
        print(f"bar.toml with {title}: {ratio:.2f} times as long, and {evolving:.2f} in the evolution")


def angles() -> None:
    tiny()
    seven = bar("scan.bar_angle=[10,20,30,40,50,60,70]").seconds
    print(f"bar.toml with seven angles: {seven:.1f} s, {seven / bar().seconds:.2f} times one")


def ranks() -> None:
    tiny()
    again = partial(command.__wrapped__, "m2m", "bar")
    pairs = [(bar(), bar(ranks=2))] + [(again(), again(ranks=2)) for _ in range(2)]
    one, two = np.median([[usage.seconds for usage in pair] for pair in pairs], axis=0)
    evolving = np.median([a.summary["timing"]["evolve_s"] / b.summary["timing"]["evolve_s"] for a, b in pairs])
    print(
        f"bar.toml, medians of three: {one:.1f} s on 1 rank and {two:.1f} s on 2, which is {one / two:.2f} times as "
        f"fast ({evolving:.2f} for the evolution alone)"
    )


def memory() -> None:
    print(f"M2M's memory, 1 rank: {tiny().megabytes:.0f} MB for 1e4 particles, {bar().megabytes:.0f} MB for bar.toml")
    print(f"M2M's memory, 2 ranks: {bar(ranks=2).megabytes:.0f} MB for the larger rank of bar.toml")


def startup() -> None:
    bar("particles.count=100", "evolution.duration=0.02")
    first, both = tiny(cold=True).seconds, tiny(cold=True, ranks=2).seconds
    warm = command.__wrapped__("m2m", "bar", *tiny.args[2:]).seconds  # the remembered run may have compiled
    print(f"a tiny M2M run: {warm:.1f} s; compiling first, {first:.1f} s on 1 rank and {both:.1f} s on 2")


def scan() -> None:
    tiny()
    whole = command("m2m", "bar_scan", ranks=2)
    timing = whole.summary["timing"]
    print(
        f"bar_scan.toml, 2 ranks: {whole.seconds:.0f} s and {whole.megabytes:.0f} MB a rank; the paper's 56 models "
        f"take {timing['grid_s']:.0f} s of that"
    )


def stages() -> None:
    """One speed of bar_live.toml, briefly: a fit with its refits, then free evolution."""
    brief = "scan.pattern_speed=44", "evolution.duration=0.1", "stability.duration=0.1"
    command("m2m", "bar_live", *brief, "particles.count=1e3")
    for count in ("1e5", "1e6"):
        usage = command("m2m", "bar_live", *brief, f"particles.count={count}", ranks=2)
        fitting, free = (usage.summary["timing"][f"{name}_s"] for name in ("evolve", "stability"))
        print(
            f"bar_live.toml at one speed for 0.1 Gyr, {count} particles, 2 ranks: {usage.seconds:.1f} s "
            f"(fit and refits {fitting:.1f}, free evolution {free:.1f}), {usage.megabytes:.0f} MB a rank"
        )


def many_stars() -> None:
    """The shipped mock's stars, repeated and scattered over the sky."""
    from astropy.table import Table, vstack

    keys = "data.fit=stars", "data.frame=heliocentric", "particles.count=2e5"
    tiny(*keys[:2], "data.mock=stars")
    mock = Table.read(MOCK_FILES["stars"][0], format="ascii.ecsv")
    with tempfile.TemporaryDirectory() as scratch:
        for copies in (1, 10, 100):
            stars = vstack([mock] * copies)
            stars["l"] += np.random.default_rng(1).normal(0, 1, len(stars))
            stars.meta.clear()
            stars.write(file := f"{scratch}/{copies}.fits")
            usage = bar(*keys, f"data.file={file}", *(f"sun.{key}={value}" for key, value in MOCK_SUN.items()))
            print(
                f"bar.toml with 2e5 particles and {len(stars):,} single stars, 1 rank: {usage.seconds:.1f} s, "
                f"{usage.megabytes:.0f} MB"
            )


def shipped_bars() -> None:
    tiny()
    for name in ("bar_motions", "bar_stars", "bar_live", "bar_phases", "bar_entropy", "bar_own"):
        print(f"{name}.toml, 2 ranks: {command('m2m', name, ranks=2).seconds:.0f} s")


def nbody() -> None:
    for count in ("1e5", "1e6", "1e7"):
        usage = command("nbody", "grow_bar", "evolution.duration=0.05", f"particles.count={count}", ranks=2)
        print(
            f"grow_bar.toml for 0.05 Gyr, {count} particles, 2 ranks: {usage.seconds:.1f} s, of which "
            f"{usage.summary['timing']['evolve_s']:.1f} s evolve; {usage.megabytes:.0f} MB a rank"
        )


def gpu() -> None:
    if not gpu_names():
        print("no GPU")
        return
    tiny(device="gpu")
    for method, name in (("m2m", "bar"), ("m2m", "bar_scan"), ("nbody", "grow_bar")):
        usage = command(method, name, device="gpu")
        evolving = usage.summary["timing"]["evolve_s"]
        print(f"{name}.toml, {gpu_names()[0]}: evolves in {evolving:.1f} s of {usage.seconds:.1f} s")


PARTS = (orbits, model, additions, ranks, angles, memory, startup, scan, stages, many_stars, shipped_bars, nbody, gpu)
