"""Where arrays live and kernels run."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.runtime.ranks import Ranks

type Array = Any  # NumPy's or CuPy's


@dataclass(frozen=True)
class Device:
    """`xp` is NumPy or CuPy. The CUDA simulator runs the GPU's kernels on NumPy's arrays."""

    is_gpu: bool
    xp: ModuleType

    @property
    def is_card(self) -> bool:
        """Whether arrays live apart from the host's memory."""
        return self.xp is not np

    def card(self) -> tuple[bytes, int]:
        """The card's identity, and its free bytes. Its number would not do, since a batch system renumbers cards."""
        runtime = self.xp.cuda.runtime
        self.xp.get_default_memory_pool().free_all_blocks()
        return runtime.getDeviceProperties(runtime.getDevice())["uuid"][:16], runtime.memGetInfo()[0]

    def put(self, array: Array, dtype: Any = None) -> Array:
        return self.xp.ascontiguousarray(self.xp.asarray(array, dtype))

    def get(self, array: Array) -> np.ndarray:
        return array if isinstance(array, np.ndarray) else array.get()

    def row_sums(self, array: Array) -> np.ndarray:
        """Sums over the last axis, on the host. A row is rounded alike wherever it stands."""
        # NumPy's `sum` is five times slower on short rows.
        return self.get(self.xp.einsum("...i->...", array))

    def sum_over(self, ranks: Ranks, integers: Array) -> Array:
        """Add integers over ranks, by way of the host, so that MPI need not know CUDA."""
        return integers if ranks.size == 1 else self.put(ranks.sum(self.get(integers)))

    def mean_over(self, ranks: Ranks, values: Array) -> float:
        """What `Ranks.mean` gives, but only two numbers leave the device."""
        count = ranks.count(len(values))
        scale = float(fixed_point_scale(ranks.max(float(abs(values).max()) if len(values) else 0), count))
        integers = self.xp.rint(values.astype(np.float64) * scale).astype(np.int64)
        return ranks.count(int(integers.sum())) / scale / count


def fixed_point_scale(largest: np.ndarray, count: int) -> np.ndarray:
    """The power of two that lets `count` values, up to `largest` in size, be added as 64-bit integers."""
    return np.ldexp(1.0, np.minimum(62 - count.bit_length() - np.frexp(largest)[1], 1000))


CPU = Device(is_gpu=False, xp=np)


def choose_device(name: str, ranks: Ranks) -> Device:
    """The CPU, or the GPU that falls to this rank by its place on its node."""
    if name == "cpu":
        return CPU
    if name != "gpu":
        raise InputError(f"device: must be 'cpu' or 'gpu', not {name!r}")
    if os.environ.get("NUMBA_ENABLE_CUDASIM") == "1":
        import_cuda()
        return Device(is_gpu=True, xp=np)
    node = ranks.on_node()
    node.free()
    gpus = gpu_names()
    if not gpus:
        raise InputError(
            "device 'gpu': no usable GPU. It needs an NVIDIA driver and the extra that matches it: "
            "`pip install '.[cuda12]'` or `pip install '.[cuda13]'` in hpcgal's folder"
        )
    import cupy

    cupy.cuda.Device(node.rank % len(gpus)).use()
    import_cuda().select_device(node.rank % len(gpus))
    return Device(is_gpu=True, xp=cupy)


def gpu_names() -> list[str]:
    try:
        from cupy.cuda import runtime

        return [runtime.getDeviceProperties(n)["name"].decode() for n in range(runtime.getDeviceCount())]
    except (ImportError, RuntimeError):
        return []


@cache
def import_cuda() -> ModuleType:
    """numba-cuda 0.30 names `numpy.row_stack`, which NumPy 2.5 dropped, as it loads. It is lent one for that long."""
    lent = not hasattr(np, "row_stack")
    if lent:
        vars(np)["row_stack"] = lambda arrays: np.vstack(arrays)
    try:
        from numba import cuda

        if not cuda.config.ENABLE_CUDASIM:
            import_module("numba.cuda.np.arrayobj")  # which would otherwise wait for the first compilation
    finally:
        if lent:
            del vars(np)["row_stack"]
    return cuda
