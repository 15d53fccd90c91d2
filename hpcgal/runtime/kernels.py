"""Launchers, which run one scalar function over many items, on the CPU or the GPU.

Physics is written once, as `@scalar` functions of numbers, tuples and arrays. Keep them in float32: a bare
Python float turns a whole expression into float64, so constants are `np.float32`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, cast

import numba
import numpy as np
from numba.extending import register_jitable

from hpcgal.runtime.cache import cached, compile_in_turn
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.lanes import (
    LANES,
    LOOK_UPS,
    column,
    each,
    indices,
    load,
    new_block,
    set_column,
    some,
    store,
    update,
)

# Fused multiply-add is the only fast-math flag: the others assume finite values or reorder sums.
# Kernels allocate nothing, and counting references to their arrays would cost more than their arithmetic.
_cpu_jit = partial(numba.njit, error_model="numpy", fastmath={"contract"}, forceinline=True, _nrt=False)


def scalar[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels on either device call `function`. It stays a plain Python function."""
    return cast(Function, register_jitable(function))


def unfused[Function: Callable[..., Any]](function: Function) -> Function:
    """A `@scalar` function that a CPU rounds as NumPy would, with no fused multiply-add."""
    return cast(Function, register_jitable(fastmath=False)(function))


def look_up[Function: Callable[..., Any]](function: Function) -> Function:
    """A `@scalar` stage for `Staged` that mostly reads tables. Plain loads do that faster than a CPU's gathers."""
    LOOK_UPS.add(function)
    return scalar(function)


def _gpu_side() -> Any:
    """Imported on first use, since numba-cuda is optional and slow to load."""
    from hpcgal.runtime import gpu

    return gpu


class Launcher:
    """Subclasses give the loop around `body`, once for the CPU and once for the GPU."""

    def __init__(self, body: Callable[..., Any]) -> None:
        self.body = scalar(body)
        self.name = f"{body.__module__}.{body.__name__}".replace(".", "_")

    def cpu_loop(self) -> Callable[..., None]:
        raise NotImplementedError

    def gpu_thread(self) -> Callable[..., None]:
        raise NotImplementedError

    def _named(self, loop: Callable[..., None], device: str) -> Callable[..., None]:
        # numba names cache files after the function, and every launcher's loop would share one.
        loop.__name__ = loop.__qualname__ = f"{self.name}_{device}"
        return loop

    def _launch(self, device: Device, count: int, *args: Any) -> None:
        if count:
            (self._gpu if device.is_gpu else self._cpu)(count, *args)

    @cached_property
    def _cpu(self) -> Any:
        return compile_in_turn(cached(_cpu_jit, numba.config, self._named(self.cpu_loop(), "cpu")))

    @cached_property
    def _gpu(self) -> Any:
        return _gpu_side().Kernel(self._named(self.gpu_thread(), "gpu"))


class Map(Launcher):
    """Calls `body(i, *args)` for every item. The body writes only to its own item."""

    def __call__(self, device: Device, count: int, *args: Any) -> None:
        self._launch(device, count, args)

    def cpu_loop(self) -> Callable[..., None]:
        body = self.body

        def loop(count: int, args: tuple) -> None:
            for i in range(count):
                body(np.uint64(i), *args)

        return loop

    def gpu_thread(self) -> Callable[..., None]:
        return _gpu_side().map_thread(self.body)


class Staged(Launcher):
    """Calls `body(i, each, update, some, *args)` for every item. The body is a chain of `@scalar` stages:

        value = each(stage, (i, table))        # stage(i, table), a number or a flat tuple of them
        while some(unfinished, (value,)):
            value = update(improve, (value, table))

    It passes `i` and what stages return only to other stages. The CPU runs each stage over a block of items, so that
    arithmetic vectorises and look-ups overlap. There a loop goes on until the whole block is done, so an update must
    leave a finished item as it is. A helper that the body calls may update blocks, but must not return new ones.
    """

    def __call__(self, device: Device, count: int, *args: Any) -> None:
        self._launch(device, count, args)

    def cpu_loop(self) -> Callable[..., None]:
        body = self.body

        def loop(count: int, args: tuple) -> None:
            for start in range(0, count, LANES):
                body(indices(start, count), each, update, some, *args)

        return loop

    def gpu_thread(self) -> Callable[..., None]:
        return _gpu_side().staged_thread(self.body)


@scalar
def _add(sums: Array, index: int, value: int) -> None:
    sums[np.uint64(index)] += value


class ScatterAdd(Launcher):
    """Calls `body(i, add, sums, *args)` for every item, and returns the `size` sums.

    The body calls `add(sums, index, value)` with 64-bit integers, so the order of the items cannot matter.
    """

    def __call__(self, device: Device, count: int, size: int, *args: Any) -> Array:
        # Threads that add to one address take turns, so a GPU keeps several copies of a short array.
        copies = min(max(2**19 // size, 1), 256) if device.is_gpu else 1
        sums = device.xp.zeros((copies, size), np.int64)
        self._launch(device, count, sums, args)
        return sums[0] if copies == 1 else sums.sum(axis=0)

    def cpu_loop(self) -> Callable[..., None]:
        body = self.body

        def loop(count: int, sums: Array, args: tuple) -> None:
            mine = sums[0]
            for i in range(count):
                body(np.uint64(i), _add, mine, *args)

        return loop

    def gpu_thread(self) -> Callable[..., None]:
        return _gpu_side().scatter_thread(self.body)


class EachRow(Launcher):
    """Calls `body(i, *pick(row, thread, *args))` for every item of every row, such as each particle in each model.

    The `@scalar` function `pick` selects a row's arguments; the CPU calls it once a row, and takes the rows in turn.
    The body writes only to its own item, or with `sums.add_to` to its thread's `sums.own_copy`.
    """

    def __init__(self, pick: Callable[..., tuple], body: Callable[..., None]) -> None:
        super().__init__(body)
        self.pick = pick

    def __call__(self, device: Device, rows: range, count: int, *args: Any) -> None:
        self._launch(device, len(rows) * count, count, rows.start, args)

    def cpu_loop(self) -> Callable[..., None]:
        pick, body = self.pick, self.body

        def loop(total: int, count: int, first: int, args: tuple) -> None:
            for row in range(first, first + total // count):
                picked = pick(row, 0, *args)
                for i in range(count):
                    body(np.uint64(i), *picked)

        return loop

    def gpu_thread(self) -> Callable[..., None]:
        return _gpu_side().row_thread(self.pick, self.body)


def each_row(pick: Callable[..., tuple]) -> Callable[[Callable[..., None]], EachRow]:
    return partial(EachRow, pick)


class Stepper(Launcher):
    """Takes `steps[i]` steps of length `dt[i]` with each column of `xv`, shape (6, n). A step is

        carried = begin(point, dt, *args)
        point = finish(carried, fetch(carried, *args), dt, *args)

    where `fetch` and `finish` are `@scalar`, all return tuples of one type, and only `fetch` reads tables.
    The CPU runs each stage over a block of neighbours, so the arithmetic vectorises even where look-ups cannot.
    Sort the columns by `steps`; those that finish early take steps of zero length, which must change nothing.
    """

    def __init__(self, begin: Callable[..., Any], fetch: Callable[..., Any], finish: Callable[..., Any]) -> None:
        super().__init__(begin)
        self.stages = begin, fetch, finish

    def __call__(self, device: Device, xv: Array, dt: Array, steps: Array, *args: Any) -> None:
        self._launch(device, xv.shape[1], xv, dt, steps, args)

    def cpu_loop(self) -> Callable[..., None]:
        begin, fetch, finish = self.stages

        def loop(count: int, xv: Array, dt: Array, steps: Array, args: tuple) -> None:
            point, plan = column(xv, 0), (dt[0], np.float32(steps[0]))
            carried = begin(point, dt[0], *args)
            fetched = fetch(carried, *args)
            points, plans = new_block(point), new_block(plan)
            all_carried, all_fetched = new_block(carried), new_block(fetched)
            for start in range(0, count, LANES):
                most = 0
                for lane in range(LANES):
                    i = np.uint64(min(start + lane, count - 1))  # spare lanes repeat the last column
                    store(points, lane, column(xv, i))
                    store(plans, lane, (dt[i], np.float32(steps[i])))
                    most = max(most, steps[i])
                for step in range(most):
                    for lane in range(LANES):
                        length = _length(load(plans, lane, plan), step)
                        store(all_carried, lane, begin(load(points, lane, point), length, *args))
                    for lane in range(LANES):
                        store(all_fetched, lane, fetch(load(all_carried, lane, carried), *args))
                    for lane in range(LANES):
                        length = _length(load(plans, lane, plan), step)
                        inputs = load(all_carried, lane, carried), load(all_fetched, lane, fetched)
                        store(points, lane, finish(inputs[0], inputs[1], length, *args))
                for lane in range(min(LANES, count - start)):
                    set_column(xv, np.uint64(start + lane), load(points, lane, point))

        return loop

    def gpu_thread(self) -> Callable[..., None]:
        return _gpu_side().step_thread(*self.stages)


@scalar
def _length(plan: tuple, step: int) -> np.float32:
    dt, steps = plan
    return dt if np.float32(step) < steps else np.float32(0)
