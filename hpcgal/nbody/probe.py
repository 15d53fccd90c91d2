"""Every kernel of gravity and orbits on a tiny, fixed input, for `hpcgal info --check`."""

import numpy as np

from hpcgal.nbody.model.bar import measure_bar
from hpcgal.orbits.leapfrog import finish_step, leapfrog
from hpcgal.orbits.stepping import JacobiMonitor, RotatingFrame
from hpcgal.potentials.direct import direct_potential
from hpcgal.potentials.mesh import Axis, Mesh
from hpcgal.potentials.poisson import PoissonSolver
from hpcgal.potentials.symmetry import NO_SYMMETRY
from hpcgal.potentials.table import BITS, MASK, Halo, evaluate, make_field
from hpcgal.runtime.devices import Device
from hpcgal.runtime.random import uniform
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.single import f32
from hpcgal.units import MYR

COUNT = 150  # more than one block of threads, and not a whole number of them
SOFTENING = 0.2


def probe_particles() -> np.ndarray:
    """A bar-like cloud, shape (6, COUNT)."""
    extent = np.array([4, 2, 1, 200, 200, 80])[:, None]
    return (extent * (2 * uniform(1, "probe", range(COUNT), each=6) - 1)).astype(f32, order="C")


def probe(device: Device) -> dict[str, np.ndarray]:
    mesh, points = Mesh(Axis(8, 0.5), Axis(6, 0.3)), probe_particles()
    xv, shares = device.put(points), device.xp.full(COUNT, 1 / COUNT, f32)
    deposit = mesh.deposit(device, Ranks(), xv, shares)
    remainder = PoissonSolver(device, mesh, SOFTENING)(deposit, NO_SYMMETRY)
    field = make_field(device, mesh, remainder, 4e10, Halo(250, 15))
    words = device.get(field.words)
    found = {
        "deposit": device.get(deposit).ravel(),
        "poisson": device.get(remainder).ravel(),
        "pack": np.stack([(words >> BITS * neighbour) & MASK for neighbour in range(3)]),
        "evaluate": device.get(evaluate(device, field, xv)),
        "sum_pairs": direct_potential(device, Ranks(), points[:3, :8], xv, shares, SOFTENING),
    }
    dt, steps = device.put(np.linspace(0.5, 2, COUNT) * MYR, f32), device.put(np.arange(COUNT) // 50, np.int32)
    for name, stepper in (("leapfrog", leapfrog), ("finish_step", finish_step)):
        moved = xv.copy()
        stepper(device, moved, dt, steps, field, f32(-40))
        found[name] = device.get(moved - xv)
    watch = JacobiMonitor(RotatingFrame(device, field, 40), xv)
    watch.see(xv * f32(1.1))
    found["jacobi"] = np.stack([device.get(watch.start), device.get(watch.largest)])
    found["measure_bar"] = np.array(measure_bar(Ranks(), xv, shares, 3.5, device))[:, None]
    return found
