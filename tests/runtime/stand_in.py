"""A GPU for machines without one. Its arrays, like CuPy's, refuse to mix with the host's."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from hpcgal.runtime.devices import Device

WORK = Counter()  # what would cost a card's host time. Views and empty arrays start nothing there
CALLS = set()  # each function's name, its number of positional arguments, and its keywords


def rebuilt(values, change):
    """Apply `change` to everything inside nested tuples and lists."""
    if not isinstance(values, tuple | list):
        return change(values)
    parts = [rebuilt(value, change) for value in values]
    return values._make(parts) if hasattr(values, "_make") else type(values)(parts)


def unwrapped(values):
    def unwrap(value):
        if isinstance(value, np.ndarray):
            raise TypeError("a host array was mixed with the device's")
        return value._values if isinstance(value, DeviceArray) else value

    return rebuilt(values, unwrap)


def on_device(function):
    def call(*args, **options):
        CALLS.add((function.__name__, len(args), tuple(options)))
        given = unwrapped(args)
        result = np.asarray(function(*given, **{key: unwrapped(value) for key, value in options.items()}))
        is_view = given and isinstance(given[0], np.ndarray) and np.may_share_memory(result, given[0])
        WORK["array operations"] += "out" in options or not (is_view or function is np.empty)
        return DeviceArray(result)

    return call


class DeviceArray(NDArrayOperatorsMixin):
    """Offers only what CuPy's array also does. Elements and reductions stay on the device, as they do there."""

    def __init__(self, values):
        self._values = np.asarray(values)
        self.shape, self.dtype = self._values.shape, self._values.dtype

    def __array__(self, *args, **options):
        raise TypeError("a device array was converted implicitly; use Device.get")

    def __array_ufunc__(self, ufunc, method, *args, **options):
        return on_device(ufunc)(*args, **options) if method == "__call__" else NotImplemented

    def __dlpack__(self, stream=None, **options):
        return self._values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._values.__dlpack_device__()

    def __len__(self):
        return len(self._values)

    def __float__(self):
        return float(self.get())

    def __int__(self):
        return int(self.get())

    def __bool__(self):
        return bool(self.get())

    def __setitem__(self, index, values):
        WORK["array operations"] += 1
        self._values[unwrapped(index)] = unwrapped(values)

    def get(self):
        WORK["copies back"] += 1
        WORK["most numbers copied back"] = max(WORK["most numbers copied back"], self._values.size)
        return self._values.copy()

    def __getitem__(self, index):
        return on_device(np.ndarray.__getitem__)(self, index)

    astype, copy, reshape = map(on_device, (np.ndarray.astype, np.ndarray.copy, np.ndarray.reshape))
    max, min, sum, take = map(on_device, (np.ndarray.max, np.ndarray.min, np.ndarray.sum, np.ndarray.take))
    T = property(on_device(np.transpose))


def _asarray(values, dtype=None):
    if isinstance(values, DeviceArray):
        return on_device(np.asarray)(values, dtype)
    WORK["uploads"] += 1
    return DeviceArray(np.array(values, dtype))


FUNCTIONS = (
    "add",
    "argsort",
    "rint",
    "subtract",
    "ascontiguousarray",
    "einsum",
    "empty",
    "full",
    "maximum",
    "ones",
    "stack",
    "sqrt",
    "zeros",
    "zeros_like",
)
RUNTIME = SimpleNamespace(
    getDevice=lambda: 0, getDeviceProperties=lambda number: {"uuid": b"card"}, memGetInfo=lambda: (80 * 10**9,) * 2
)
STAND_IN = Device(
    is_gpu=True,
    xp=SimpleNamespace(
        asarray=_asarray,
        cuda=SimpleNamespace(runtime=RUNTIME),
        get_default_memory_pool=lambda: SimpleNamespace(free_all_blocks=lambda: None),
        **{name: on_device(getattr(np, name)) for name in FUNCTIONS},
    ),
)
