"""The GPU's side of each launcher. `cuda` must be a global here, since that is where the simulator replaces it."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from hpcgal.runtime.cache import cached, compile_in_turn
from hpcgal.runtime.devices import Array, import_cuda
from hpcgal.runtime.lanes import alone, column, set_column
from hpcgal.runtime.sums import add_to

type Body = Callable[..., Any]

THREADS = 128

cuda = import_cuda()
# Some launches, such as those over pilot orbits, are small on purpose.
cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = 0


class Kernel:
    """Runs `thread(count, *args)` once for each item, on the default stream, which CuPy uses too."""

    def __init__(self, thread: Body) -> None:
        self._name, self._jitted = thread.__name__, cached(cuda.jit, cuda.config, thread)
        if not cuda.config.ENABLE_CUDASIM:
            compile_in_turn(self._jitted, str(cuda.get_current_device().compute_capability))

    def __call__(self, count: int, *args: Any) -> None:
        threads = min(THREADS, count)
        self._jitted[-(-count // threads), threads](count, *args)


def map_thread(body: Body) -> Body:
    def thread(count: int, args: tuple) -> None:
        i = cuda.grid(1)
        if i < count:
            body(i, *args)

    return thread


def staged_thread(body: Body) -> Body:
    def thread(count: int, args: tuple) -> None:
        i = cuda.grid(1)
        if i < count:
            body(i, alone, alone, alone, *args)

    return thread


@cuda.jit(device=True)
def _add(sums: Array, index: int, value: int) -> None:
    cuda.atomic.add(sums, index, value)


def scatter_thread(body: Body) -> Body:
    def thread(count: int, sums: Array, args: tuple) -> None:
        i = cuda.grid(1)
        if i < count:
            body(i, _add, sums[i % sums.shape[0]], *args)

    return thread


def _add_atomically(sums: Array, index: int, value: int) -> Body:
    def add(sums: Array, index: int, value: int) -> None:
        cuda.atomic.add(sums, index, value)

    return add


if not cuda.config.ENABLE_CUDASIM:
    import_module("numba.cuda.extending").overload(add_to, target="cuda")(_add_atomically)


def row_thread(pick: Body, body: Body) -> Body:
    def thread(total: int, count: int, first: int, args: tuple) -> None:
        number = cuda.grid(1)
        if number < total:
            row = number // count
            body(number - row * count, *pick(first + row, number, *args))

    return thread


def step_thread(begin: Body, fetch: Body, finish: Body) -> Body:
    def thread(count: int, xv: Array, dt: Array, steps: Array, args: tuple) -> None:
        i = cuda.grid(1)
        if i < count:
            point, length = column(xv, i), dt[i]
            for _ in range(steps[i]):
                carried = begin(point, length, *args)
                point = finish(carried, fetch(carried, *args), length, *args)
            set_column(xv, i, point)

    return thread
