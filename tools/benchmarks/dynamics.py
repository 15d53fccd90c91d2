"""Forces and orbits, beside those of AGAMA, galpy and gala that can be imported."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.util import find_spec
from operator import itemgetter
from typing import Any

import numpy as np

from benchmarks import INPUTS
from hpcgal import potentials as p
from hpcgal.orbits import integrate
from hpcgal.runtime.devices import gpu_names
from hpcgal.units import MYR, G

GALAXIES = {
    "mcmillan2011": p.mcmillan2011,
    "mcmillan2017": p.mcmillan2017,
    "hunter2024": p.hunter2024,
    "three parts": lambda: p.MiyamotoNagai(7e10, 3, 0.3) + p.NFW(1e7, 16) + p.Hernquist(5e9, 1),
    "Plummer": lambda: p.Plummer(1e11, 2),
    "NFW": lambda: p.NFW(1e7, 16),
}
TIMES = np.linspace(0, 3, 100)  # Gyr
SPAN = TIMES[-1] * 1000 * MYR
PEER_ORBITS = 100  # a peer's rate does not depend on their number, and its worst error is the smaller for fewer
FIRST_CALLS = {
    "force": "hpcgal.potentials.mcmillan2017().acceleration([8, 0, 0])",
    "orbit": "hpcgal.orbits.integrate(hpcgal.potentials.mcmillan2017(), [8, 0, 0, 9, 200, 9], [0, 3])",
}

# From starts and an accuracy setting, the worst relative error in energy and the seconds that the orbits took.
type Peer = Callable[[np.ndarray, float], tuple[float, float]]


def seconds(call: Callable[[], Any], repeat: int = 3, number: int = 1) -> float:
    return min(timeit.repeat(call, timer=time.process_time, number=number, repeat=repeat)) / number


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    began = time.process_time()
    return call(), time.process_time() - began


def disc_stars(count: int) -> np.ndarray:
    return np.random.default_rng(1).normal([-8.2, 0, 0, 0, 220, 0], [1.5, 1.5, 0.3, 40, 30, 20], (count, 6))


@cache
def galaxy(name: str) -> p.Potential:
    return GALAXIES[name]()


@cache
def agama_galaxy(name: str) -> Any:
    """As AGAMA's own models are made: one Multipole for all solved parts, or a CylSpline for a bar."""
    import agama

    agama.setUnits(length=1, velocity=1, mass=1)
    model = galaxy(name)
    parts = dict(getattr(model, "parts", {name: model}))
    if name == "hunter2024":
        round_parts = [parts.pop(key) for key in ("black_hole", "nuclear_cluster", "nuclear_disc", "halo")]
        radial = {"lmax": 12, "gridSizeR": 36, "rmin": 1e-4, "rmax": 1000}
        grid = {"gridSizeR": 30, "gridSizez": 32, "Rmin": 0.1, "Rmax": 200, "zmin": 0.05, "zmax": 200, "mmax": 8}
        density = sum(round_parts[1:], round_parts[0]).density
        return agama.Potential(
            agama.Potential(type="Multipole", density=density, symmetry="axisymmetric", **radial),
            agama.Potential(type="CylSpline", density=p.Composite(**parts).density, symmetry="triaxial", **grid),
        )
    return agama.Potential(*(agama_part(part, solved=name.startswith("mcmillan")) for part in parts.values()))


def agama_part(part: Any, solved: bool) -> dict[str, Any]:
    match part:
        case p.Disc():
            height = part.scale_height * (-1 if part.profile == "sech2" else 1)
            sizes = {"scaleRadius": part.scale_length, "scaleHeight": height, "innerCutoffRadius": part.hole_radius}
            return {"type": "Disk", "surfaceDensity": part.surface_density, **sizes}
        case p.Spheroid():
            shape = {"gamma": part.inner_slope, "beta": part.outer_slope, "axisRatioZ": part.axis_ratio}
            sizes = {"scaleRadius": part.scale_radius, "outerCutoffRadius": part.cutoff_radius}
            return {"type": "Spheroid", "densityNorm": part.scale_density, **shape, **sizes}
        case p.NFW() if solved:
            return agama_part(p.Spheroid(part.scale_density, part.scale_radius), solved)
        case p.NFW():
            return {"type": "NFW", "mass": nfw_mass(part), "scaleRadius": part.scale_radius}
        case p.MiyamotoNagai():
            sizes = {"scaleRadius": part.scale_length, "scaleHeight": part.scale_height}
            return {"type": "MiyamotoNagai", "mass": part.mass, **sizes}
    kind = {"type": "Dehnen", "gamma": 1} if isinstance(part, p.Hernquist) else {"type": "Plummer"}
    return kind | {"mass": part.mass, "scaleRadius": part.scale_radius}


def nfw_mass(halo: Any) -> float:
    return 4 * np.pi * halo.scale_density * halo.scale_radius**3


def potentials() -> None:
    p.mcmillan2011().potential([8, 0, 0])  # loads SciPy and the kernel
    for name in ("mcmillan2011", "hunter2024"):
        taken = timed(partial(galaxy(name).potential, [8, 0, 0]))[1]
        print(f"solving {name} and making its table: {taken:.2f} s")
    rng = np.random.default_rng(1)
    disc, bar = rng.normal(0, [7, 7, 0.5], (10**6, 3)), rng.normal(0, [2.5, 1.2, 0.4], (10**6, 3))
    for label, name, x in [(name, name, disc) for name in GALAXIES] + [("hunter2024's bar", "hunter2024", bar)]:
        model, peer = galaxy(name), agama_galaxy(name) if find_spec("agama") else None
        for method, theirs in (("potential", "potential"), ("acceleration", "force")):
            calls = [getattr(model, method)] + ([getattr(peer, theirs)] if peer is not None else [])
            few, many = ([seconds(partial(f, x[:n]), 2, 1 + 30_000 // n) for f in calls] for n in (1000, len(x)))
            one = seconds(partial(calls[0], x[0]), number=1000)
            ratios = f"; {many[-1] / many[0]:.1f} times AGAMA's rate, and {few[-1] / few[0]:.1f} for 1,000" * (
                len(calls) - 1
            )
            print(f"{label}, {method}: {len(x) / many[0]:.1e} points a second{ratios}; {1e6 * one:.1f} µs for one")
    R, z, _, a_R, a_z = np.loadtxt(INPUTS.parent / "tests/reference/forces.csv", delimiter=",", skiprows=1).T
    forces = {"hpcgal": galaxy("mcmillan2011").acceleration}
    if find_spec("agama"):
        forces["AGAMA"] = agama_galaxy("mcmillan2011").force
    for name, force in forces.items():
        found = force(np.column_stack([R, 0 * R, z]))
        errors = np.hypot(found[:, 0] - a_R, found[:, 2] - a_z) / np.hypot(a_R, a_z)
        print(f"{name}'s force error against quadrature: median {np.median(errors):.1e}, worst {errors.max():.1e}")


def worst(energy: np.ndarray) -> float:
    """Of rows of energies."""
    return float(np.abs(energy / energy[:, :1] - 1).max())


def jacobi(potential: Callable[[np.ndarray], np.ndarray], xv: np.ndarray, pattern_speed: float) -> np.ndarray:
    x, y, _, vx, vy, _ = np.moveaxis(xv, -1, 0)
    depth = potential(xv[..., :3].reshape(-1, 3)).reshape(x.shape)
    return depth + (xv[..., 3:] ** 2).sum(axis=-1) / 2 + pattern_speed * (x * vy - y * vx)


def by_agama(name: str, method: str, start: np.ndarray, accuracy: float) -> tuple[float, float]:
    import agama

    model, speed = agama_galaxy(name), galaxy(name).pattern_speed
    options = {"method": method, "accuracy": accuracy, "dtype": float, "separateTime": True, "verbose": False}
    (_, xv), taken = timed(
        lambda: agama.orbit(potential=model, ic=start, time=SPAN, trajsize=len(TIMES), Omega=-speed, **options)
    )
    return worst(jacobi(model.potential, xv.reshape(len(start), -1, 6), speed)), taken


def by_galpy(name: str, method: str, start: np.ndarray, accuracy: float) -> tuple[float, float]:
    from galpy import potential as theirs
    from galpy.orbit import Orbit

    count = len(start)
    if name == "mcmillan2017":
        with warnings.catch_warnings(action="ignore"):  # galpy prints them, and what is printed goes in the table
            from galpy.potential.mwpotentials import McMillan17 as model

        start, length, speed = start[:4], 8.21, 233.1  # it is slow
    else:
        (disc, halo, bulge), length, speed = galaxy(name).parts.values(), 1.0, 1.0
        model = (
            theirs.MiyamotoNagaiPotential(G * disc.mass, disc.scale_length, disc.scale_height)
            + theirs.NFWPotential(G * nfw_mass(halo), halo.scale_radius)
            + theirs.HernquistPotential(2 * G * bulge.mass, bulge.scale_radius)
        )
    (x, y, z), (vx, vy, vz) = start.T[:3] / length, start.T[3:] / speed
    R, times = np.hypot(x, y), TIMES * 1000 * MYR * speed / length
    orbits = Orbit(np.column_stack([R, (x * vx + y * vy) / R, (x * vy - y * vx) / R, z, vz, np.arctan2(y, x)]))
    options = {"method": method, "rtol": accuracy, "atol": accuracy, "numcores": 1, "progressbar": False}
    taken = timed(lambda: orbits.integrate(times, model, **options))[1]
    return worst(orbits.E(times[::11], use_physical=False)), taken * count / len(start)


def by_gala(name: str, start: np.ndarray, accuracy: float) -> tuple[float, float]:
    from astropy import units as u
    from gala import dynamics, units
    from gala import potential as theirs

    disc, halo, bulge = galaxy(name).parts.values()
    model = theirs.CCompositePotential(
        disc=theirs.MiyamotoNagaiPotential(disc.mass, disc.scale_length, disc.scale_height, units=units.galactic),
        halo=theirs.NFWPotential(nfw_mass(halo), halo.scale_radius, units=units.galactic),
        bulge=theirs.HernquistPotential(bulge.mass, bulge.scale_radius, units=units.galactic),
    )
    stars = dynamics.PhaseSpacePosition(start.T[:3] * u.kpc, start.T[3:] * u.km / u.s)
    options = {"Integrator": "dop853", "Integrator_kwargs": {"atol": accuracy, "rtol": accuracy}}
    orbits, taken = timed(lambda: theirs.Hamiltonian(model).integrate_orbit(stars, t=TIMES * 1000, **options))
    return worst(orbits.energy().value.reshape(len(TIMES), -1).T), taken


def peers(name: str) -> Iterator[tuple[str, Peer]]:
    """galpy and gala have no form of the bar, and gala none of exponential discs."""
    if find_spec("agama"):
        yield from ((f"AGAMA's {method}", partial(by_agama, name, method)) for method in ("dop853", "dprkn8"))
    if find_spec("galpy") and name != "hunter2024":
        yield "galpy's dop853", partial(by_galpy, name, "dop853_c")
    if find_spec("gala") and name == "three parts":
        yield "gala's dop853", partial(by_gala, name)


def tuned(peer: Peer, tolerance: float) -> tuple[float, float, float]:
    """Orbits a second, their worst error, and the seconds for one, at the loosest setting that holds `tolerance`."""
    for accuracy in tolerance * 10 ** np.arange(0.5, -6, -0.5):
        error, taken = peer(disc_stars(PEER_ORBITS), accuracy)
        if error <= tolerance:
            break
    return PEER_ORBITS / taken, error, min(peer(disc_stars(1), accuracy)[1] for _ in range(3))


def compare_orbits(name: str) -> None:
    model = galaxy(name)
    integrate(model, disc_stars(1), TIMES)
    for tolerance in (1e-6, 1e-9):
        run, title = partial(integrate, model, times=TIMES, tolerance=tolerance), f"{name} to {tolerance:.0e}"
        others = {label: tuned(peer, tolerance) for label, peer in peers(name)}
        for label, (rate, error, one) in others.items():
            print(f"{title}, {label}: {rate:,.0f} orbits a second, worst error {error:.1e}; {1e3 * one:.1f} ms for one")
        for count in (1000, 10_000, 1):
            orbits, taken = min(
                (timed(partial(run, disc_stars(count))) for _ in range(3 - count // 5000)), key=itemgetter(1)
            )
            error = worst(jacobi(model.potential, orbits.xv, model.pattern_speed))
            rates = [rate if count > 1 else 1 / one for rate, _, one in others.values()]
            ratio = f"; {count / taken / max(rates):.1f} times the fastest peer" if rates else ""
            print(
                f"{title}, hpcgal with {count:,}: {count / taken:,.0f} orbits a second, worst error {error:.1e}{ratio}"
            )
    if gpu_names():
        run = partial(integrate, model, disc_stars(10**6), TIMES[::33], device="gpu")
        print(f"{name} on {gpu_names()[0]}: {1e6 / min(timeit.repeat(run, number=1, repeat=2)):,.0f} orbits a second")


def orbits_in_discs() -> None:
    compare_orbits("mcmillan2017")


def orbits_in_a_bar() -> None:
    compare_orbits("hunter2024")


def orbits_in_closed_forms() -> None:
    compare_orbits("three parts")


def orbits_startup() -> None:
    for name, call in FIRST_CALLS.items():
        with tempfile.TemporaryDirectory() as folder:
            words, environment = [sys.executable, "-c", f"import hpcgal; {call}"], os.environ | {"HPCGAL_CACHE": folder}
            cold, warm = timeit.repeat(partial(subprocess.run, words, env=environment, check=True), number=1, repeat=2)
        print(f"from a new process to the first {name}: {warm:.1f} s; compiling first, {cold:.1f} s")


PARTS = (potentials, orbits_in_discs, orbits_in_a_bar, orbits_in_closed_forms, orbits_startup)
