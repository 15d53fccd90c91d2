"""The GPU's side of `Packed`. `cuda` must be a global here, since that is where the simulator replaces it."""

import numpy as np

from hpcgal.runtime.gpu import Body, cuda


def packed_thread(body: Body, room: int) -> Body:
    def thread(count: int, args: tuple) -> None:
        i, work = cuda.grid(1), cuda.local.array(room, np.float64)
        if i < count:
            body(np.float64(i), work, *args)

    return thread
