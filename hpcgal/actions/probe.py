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
    return {"actions": np.vstack([np.nan_to_num(device.get(out), nan=-1), device.get(status)])}
