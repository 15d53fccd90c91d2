"""The kernel sums as a library call: `hpcgal.mixing.kernel_density`."""

import math
from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.mixing.spread import degeneracy
from hpcgal.mixing.sums import PEAK, WEIGHT, Points, exact_sums, kernel_sums, new_sources
from hpcgal.quantities import plain
from hpcgal.runtime.devices import CPU, choose_device
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.single import f32

FAINT = 0.01  # of one source's peak: below this the integers' rounding would show, so the exact sum is taken


def density(sources: Any, points: Any, bandwidth: Any, kernel: str, exact: bool, device_name: str) -> np.ndarray:
    if kernel not in ("gaussian", "epanechnikov"):
        raise InputError(f"kernel: must be 'gaussian' or 'epanechnikov', not {kernel!r}")
    given, wanted, gaussian = _columns(sources, "sources"), _columns(points, "points"), kernel == "gaussian"
    axes, count = given.shape
    if len(wanted) != axes:
        raise InputError(f"points: must have {axes} columns, as sources has")
    widths, middle = _bandwidth(bandwidth, given, gaussian), given.mean(axis=1, keepdims=True)
    scaled = np.zeros((WEIGHT + 1, count))
    scaled[:axes], scaled[WEIGHT] = (given - middle) / widths, 1
    places = np.pad((wanted - middle) / widths, [(0, WEIGHT - axes), (0, 0)])
    sums = np.zeros(places.shape[1])
    if not exact:
        device = choose_device(device_name, Ranks())
        tiles = new_sources(CPU, count)
        tiles[:, :count] = scaled
        sums = kernel_sums(device, device.put(tiles, f32), Points(places, np.ones(len(sums)), axes, gaussian)) / PEAK
    faint = (sums < FAINT) & (exact or gaussian or sums > 0)
    sums[faint] = exact_sums(scaled, Points(places[:, faint], np.ones(faint.sum()), axes, gaussian))
    volume = math.pi ** (axes / 2) * (2 ** (axes / 2) if gaussian else 1 / math.gamma(axes / 2 + 2))
    return sums / (count * volume * widths.prod())


def _columns(values: Any, name: str) -> np.ndarray:
    rows = plain(values, "", name)
    if rows.ndim != 2 or not 1 <= rows.shape[1] <= WEIGHT or not len(rows) or not np.isfinite(rows).all():
        raise InputError(f"{name}: must be finite numbers of shape (n, d), with d from 1 to {WEIGHT}")
    return np.ascontiguousarray(rows.T)


def _bandwidth(bandwidth: Any, sources: np.ndarray, gaussian: bool) -> np.ndarray:
    axes, count = sources.shape
    if bandwidth is None:
        if cause := degeneracy(sources, [f"column {axis}" for axis in range(axes)]):
            raise InputError(f"sources: no bandwidth can be chosen, since {cause}; give one")
        return (
            0.5
            * count ** (-1 / (axes + 4))
            * sources.std(axis=1, keepdims=True)
            * math.sqrt(1 if gaussian else axes + 4)
        )
    widths = plain(bandwidth, "", "bandwidth")
    if widths.shape not in ((), (axes,)) or not (np.isfinite(widths) & (widths > 0)).all():
        raise InputError(f"bandwidth: must be one number above 0, or {axes} of them")
    return np.broadcast_to(widths, axes)[:, None]
