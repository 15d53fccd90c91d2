"""Solving for mass models: the time, and the error in force, beside AGAMA's expansions."""

import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

from hpcgal import potentials as p
from hpcgal.potentials.sampling import solve
from hpcgal.potentials.shape import force_errors, scattered_points

POINTS = scattered_points(2000, 0.05, 50)
# As AGAMA's own example solves the bar of Hunter et al. (2024).
CYLSPLINE = {"gridSizeR": 30, "gridSizez": 32, "Rmin": 0.1, "Rmax": 200, "zmin": 0.05, "zmax": 200, "mmax": 8}


def forces(model: Any, points: np.ndarray) -> np.ndarray:
    return -np.column_stack(model.gradient_xyz(*points.T)) if isinstance(model, p.Potential) else model.force(points)


def report(name: str, make: Callable[[], Any], true: np.ndarray, points: np.ndarray = POINTS) -> None:
    start = time.process_time()
    forces(model := make(), points[:1])
    seconds = time.process_time() - start
    errors = force_errors(forces(model, points), true, points)
    print(f"{name}: {1e3 * seconds:.0f} ms; force error: median {np.median(errors):.0e}, worst {errors.max():.0e}")


def mass_models() -> None:
    agama: Any = None
    if find_spec("agama"):
        import agama

        agama.setUnits(length=1, velocity=1, mass=1)
    galaxy = p.hunter2024()
    bar = p.Composite(**{name: galaxy.parts[name] for name in ("bulge", "bar", "long_bar")})
    true = sum(forces(solve(part.density_xyz, part.symmetry, 3), POINTS) for part in galaxy.parts.values())
    report("hunter2024, against grids three times as fine", p.hunter2024, true)

    fine = forces(solve(bar.density_xyz, "triaxial", 3), POINTS)
    ferrers, disc = p.Ferrers(1e10, 4, 0.4, 0.25), p.MiyamotoNagai(1e11, 3, 0.1)
    cases = {
        "its bar alone": (bar, fine),
        "a Ferrers bar, against its closed form": (ferrers, forces(ferrers, POINTS)),
        "a thin Miyamoto-Nagai disc, against its closed form": (disc, forces(disc, POINTS)),
    }
    for name, (model, true) in cases.items():
        report(f"from_density, {name}", lambda model=model: p.from_density(model.density), true)
        if agama:
            options = CYLSPLINE | {"type": "CylSpline", "density": model.density, "symmetry": model.symmetry}
            report("AGAMA's CylSpline, the same", lambda options=options: agama.Potential(**options), true)

    sizes, count, points = np.array([2, 1, 0.3]), 10**5, scattered_points(2000, 0.5, 50)
    x = np.random.default_rng(1).normal(size=(count, 3)) * sizes
    smooth = p.from_density(lambda x: np.exp(-((x / sizes) ** 2).sum(axis=1) / 2) / (2 * np.pi) ** 1.5 / sizes.prod())
    true = count * forces(smooth, points)
    report("from_snapshot, 1e5 particles of a Gaussian bar", lambda: p.from_snapshot(x, 1), true, points)
    if agama:
        options = {"type": "CylSpline", "particles": (x, np.ones(count)), "symmetry": "triaxial"}
        report("AGAMA's CylSpline, the same", lambda: agama.Potential(**options), true, points)


PARTS = (mass_models,)
