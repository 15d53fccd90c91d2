"""Take the probes through numba-cuda as a real run would: type, compile, link, cache and pack the arguments.

Only the driver is replaced, so nothing is launched. Prints a line of JSON for each kernel.
"""

import json
import warnings
from importlib import import_module
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from hpcgal.app.info import PROBED
from tests.runtime.stand_in import STAND_IN

H100 = SimpleNamespace(compute_capability=(9, 0), id=0)


def main():
    numpys_own = getattr(np, "row_stack", None)
    from hpcgal.runtime.gpu import Kernel, cuda

    # isort: split
    from numba.core.errors import NumbaPerformanceWarning
    from numba.cuda.codegen import CUDACodeLibrary

    def load(library):
        return SimpleNamespace(kernel=library.get_cubin(), module=SimpleNamespace(initialized=True))

    kernels, call = {}, Kernel.__call__

    def noting(kernel, *args):
        kernels[kernel._name] = kernel._jitted
        call(kernel, *args)

    warnings.simplefilter("error", NumbaPerformanceWarning)
    with (
        patch("numba.cuda.cudadrv.devices.get_context", lambda: SimpleNamespace(device=H100)),
        patch("numba.cuda.dispatcher.get_current_device", lambda: H100),
        patch.object(cuda, "get_current_device", lambda: H100),
        patch("numba.cuda.cudadrv.driver._to_core_stream", lambda stream: stream),
        patch("numba.cuda.dispatcher.launch"),
        patch.object(CUDACodeLibrary, "get_cufunc", load),
        patch.object(Kernel, "__call__", noting),
        np.errstate(all="ignore"),
    ):
        for method in PROBED:
            import_module(f"hpcgal.{method}.probe").probe(STAND_IN)
        for name, jitted in kernels.items():
            hits, misses = jitted.stats.cache_hits.total(), jitted.stats.cache_misses.total()
            found = {"name": name, "loaded": hits, "compiled": misses}
            if misses:
                (signature,) = jitted.signatures
                found["ptx"] = jitted.inspect_asm(signature)
            print(json.dumps(found))
    assert getattr(np, "row_stack", None) is numpys_own, "the user's NumPy was left patched"


if __name__ == "__main__":
    main()
