"""The kernels of orbits and of their forces on a tiny, fixed input, for `hpcgal info --check`."""

import numpy as np

from hpcgal.orbits import dop853
from hpcgal.orbits.holding import follow
from hpcgal.potentials import (
    NFW,
    BoxyBulge,
    Ferrers,
    Hernquist,
    Isochrone,
    KuzminKutuzov,
    Logarithmic,
    MiyamotoNagai,
    Plummer,
)
from hpcgal.potentials.field import double_evaluate
from hpcgal.runtime.devices import Device
from hpcgal.runtime.random import uniform

COUNT = 150  # more than one block of threads, and not a whole number of them
ORBITS = 3  # few, since the simulator is slow


def probe(device: Device) -> dict[str, np.ndarray]:
    spheres = Plummer(1e9, 1) + Hernquist(5e9, 1) + Isochrone(1e10, 3) + NFW(1e7, 17)
    model = spheres + MiyamotoNagai(5e10, 3, 0.3) + KuzminKutuzov(1e10, 4, 1) + Logarithmic(50, 1, 0.8, 0.9)
    model += BoxyBulge(1e10) + Ferrers(5e9, 4, 0.4, 0.25)
    centre, extent = np.array([[-8, 0, 0, 0, 200, 0], [3, 3, 1, 50, 50, 40]])[..., None]
    start = (centre + extent * (2 * uniform(1, "probe", range(COUNT), each=6) - 1)).T

    accelerations, field = device.xp.empty((COUNT, 3)), model.evaluator.whole_field.on(device)
    double_evaluate(device, COUNT, device.put(start[:, :3]), accelerations, device.xp.zeros((1, 1)), field, 0.0, np.inf)
    course = dop853.Course(np.linspace(0, 0.08, 4)[:, None], 1.0, 37.5, 1e-6, 1e3, dop853.tableau())
    xv, summary = follow(model, start[:ORBITS], course, device)
    return {
        "double_evaluate": device.get(accelerations).T,
        "double_orbits": np.vstack([xv[:, -1].T, summary[:, dop853.PERICENTRE :].T]),
    }
