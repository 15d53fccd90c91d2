"""`hpcgal info`: what is installed, and whether the GPU agrees with the CPU."""

from importlib import import_module

import numpy as np

from hpcgal import METHODS
from hpcgal.app.versions import versions
from hpcgal.runtime.devices import CPU, choose_device, gpu_names
from hpcgal.runtime.faults import failing_together
from hpcgal.runtime.ranks import mpi_library, world

TOLERANCE = 2e-4  # of an array's largest value; the devices round float32 differently


def info(check: bool) -> int:
    ranks = world()
    lines = versions() | {
        "MPI library": mpi_library() or "none, so runs use one process; `pip install mpich` brings one",
        "ranks": str(ranks.size),
        "GPUs": ", ".join(gpu_names()) or "none",
    }
    if ranks.is_root:
        print("\n".join(f"{name:<14}{value}" for name, value in lines.items()), flush=True)
    if not check:
        return 0
    failures = 0
    with failing_together(ranks):
        gpu = choose_device("gpu", ranks)
        for method in METHODS:
            probe = import_module(f"hpcgal.{method}.probe").probe
            expected, found = probe(CPU), probe(gpu)
            for kernel, values in expected.items():
                difference = np.abs(found[kernel] - values).max() / np.abs(values).max()
                worst = float(ranks.max(np.nan_to_num(difference, nan=np.inf)))
                failures += worst > TOLERANCE
                if ranks.is_root:
                    print(f"{method} {kernel:<24}{'FAILED' if worst > TOLERANCE else 'ok':<8}differs by {worst:.1e}")
    return int(failures > 0)
