"""Every kernel of actions on a tiny, fixed input, for `hpcgal info --check`."""

import numpy as np

from hpcgal.actions.staeckel import StaeckelActions
from hpcgal.potentials import NFW, MiyamotoNagai
from hpcgal.runtime.devices import Device
from hpcgal.runtime.random import uniform

COUNT = 150  # more than one block of threads, and not a whole number of them


def probe(device: Device) -> dict[str, np.ndarray]:
    finder = StaeckelActions(MiyamotoNagai(1e11, 3, 0.3) + NFW(1e7, 17), order=4, device=device)
    centre, extent = np.array([[8, 0, 0, 0, 200, 0], [3, 3, 2, 100, 100, 80]])[..., None]
    xv = centre + extent * (2 * uniform(1, "probe", range(COUNT), each=6) - 1)
    xv[4, :2] = 900, np.nan
    out = device.xp.empty((3, COUNT), np.float32)
    status = finder.fill(device.put(xv, np.float32), out)
    found = {
        "single_actions": np.vstack([device.get(out), device.get(status)]),
        "double_actions": finder(xv.T).T,
    }
    _, angles, frequencies, _ = finder.with_angles(xv.T[:12])  # few, since the simulator is slow
    found["double_angles"] = np.vstack([np.sin(angles.T), frequencies.T])
    return {kernel: np.nan_to_num(values, nan=-1) for kernel, values in found.items()}
