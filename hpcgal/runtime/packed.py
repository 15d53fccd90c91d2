"""The launcher for float64 kernels whose items each follow their own course, such as orbits with their own steps."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numba
import numpy as np

from hpcgal.runtime.devices import Device
from hpcgal.runtime.kernels import Launcher
from hpcgal.runtime.packs import WIDTH, compile_as, items, room_for


def compiled_as[Function: Callable[..., Any]](compiled: Callable[..., Any]) -> Callable[[Function], Function]:
    """Kernels that call the decorated function get `compiled` in its place."""

    def decorate(function: Function) -> Function:
        compile_as(function, compiled, compiled)
        return function

    return decorate


class Packed(Launcher):
    """Calls `body(i, work, *args)` for every item. `work` is the item's own room for `room` numbers.

    On the GPU `i` is one item's number, as a float. On the CPU it is a pack of them, and so is all that follows from
    it. So the body uses only arithmetic and `runtime.elementwise`: it reads and writes its rows of arrays with `take`
    and `put`, chooses with `where`, and loops or branches on `anywhere`. Lanes may repeat an item.
    """

    def __init__(self, body: Callable[..., Any], room: int = 1) -> None:
        super().__init__(body)
        self.room = room

    def __call__(self, device: Device, count: int, *args: Any) -> None:
        self._launch(device, count, args)

    def in_numpy(self, count: int, *args: Any) -> None:
        """Run the body uncompiled, with all items as one array, so that it may call Python."""
        with np.errstate(all="ignore"):
            self.body(np.arange(float(count)), np.empty((self.room, count)), *args)

    def cpu_loop(self) -> Callable[..., None]:
        body, room = self.body, self.room

        def loop(count: int, args: tuple) -> None:
            work = room_for(room)
            for start in range(0, count, WIDTH):
                body(items(start, count), work, *args)

        return loop

    def gpu_thread(self) -> Callable[..., None]:
        from hpcgal.runtime.packed_gpu import packed_thread

        return packed_thread(self.body, self.room)

    @cached_property
    def _cpu(self) -> Any:
        """Compiled once, for arrays of any layout, so that a user's slice needs neither a copy nor a compilation."""
        kernel = super()._cpu
        compile_exactly = kernel.compile

        def compile_loosely(signature: tuple) -> Any:
            count, args = signature
            loose = [
                numba.types.Array(kind.dtype, kind.ndim, "A", readonly=True, aligned=False)
                if isinstance(kind, numba.types.Array)
                else kind
                for kind in args
            ]
            compiled = compile_exactly((count, numba.types.Tuple(loose)))
            kernel.disable_compile()
            return compiled

        kernel.compile = compile_loosely
        return kernel
