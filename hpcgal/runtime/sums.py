"""Sums that the items of an `EachRow` kernel share. They are 64-bit integers, so the order cannot matter."""

import threading
from collections.abc import Callable

import numpy as np
from numba.extending import overload, register_jitable

from hpcgal.runtime.devices import Array, Device

type Integer = int | np.integer

_SIMULATED_THREADS = threading.Lock()


def new_sums(device: Device, rows: int, size: int) -> Array:
    """Zeros, shape (copies, rows, size). Threads that add to one address take turns, so a GPU keeps several copies."""
    copies = min(max(2**21 // size, 1), 256) if device.is_gpu else 1
    return device.xp.zeros((copies, rows, size), np.int64)


def collect(device: Device, sums: Array) -> np.ndarray:
    """The total of the copies, on the host."""
    return device.get(sums[0] if len(sums) == 1 else sums.sum(axis=0))


@register_jitable
def own_copy(sums: Array, thread: int) -> int:
    return thread % sums.shape[0]


def add_to(sums: Array, index: Integer, value: Integer) -> None:
    """Add within a kernel. This body is the CUDA simulator's; the CPU's follows, and `runtime.gpu` has the card's."""
    with _SIMULATED_THREADS:
        sums[index] += value


@overload(add_to, target="cpu")
def _add_on_cpu(sums: Array, index: Integer, value: Integer) -> Callable[..., None]:
    def add(sums: Array, index: Integer, value: Integer) -> None:
        sums[np.uint64(index)] += value

    return add
