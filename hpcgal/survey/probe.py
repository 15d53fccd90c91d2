"""The distribution function's kernels on a tiny, fixed input, for `hpcgal info --check`."""

import numpy as np

from hpcgal.potentials import MiyamotoNagai
from hpcgal.runtime.devices import Device
from hpcgal.survey.distribution import CircularOrbits, QuasiIsothermal
from hpcgal.survey.kernels import f32
from hpcgal.survey.settings import PAPER_DISCS

COUNT = 24


def probe(device: Device) -> dict[str, np.ndarray]:
    """The last point is unbound, and the one before it goes against the disc."""
    turns = np.arange(COUNT)
    actions = np.array([40 + 35 * np.sin(turns), 6 + 5 * np.cos(2 * turns), np.linspace(-2600, 5, COUNT).clip(-2000)])
    actions[2, -2], actions[:, -1] = 5, np.nan
    df, circular = QuasiIsothermal(PAPER_DISCS, 8.5), CircularOrbits(MiyamotoNagai(1e11, 3, 0.3), device)
    orbits = df.prepare(circular, device.put(actions, f32), device.put(20 + np.sin(3 * turns), f32))
    sums = df.sums(device, orbits, np.array([parameter.start for parameter in df.parameters]), 2)
    return {"describe_orbits": device.get(orbits)[:, :-1], "disc_terms": sums}
