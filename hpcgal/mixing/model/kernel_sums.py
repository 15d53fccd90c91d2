"""Sums of kernels at given points, over sources that come in tiles: f(x, v; t | Φ) of Chu (2015), times n.

Each pair gives an integer, so neither the order of the sources nor the tiles that are skipped can change a sum.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.kernels import ScatterAdd, scalar
from hpcgal.runtime.single import ONE, ZERO, f32

TILE = 512
PEAK = 2**21  # what a source of weight 1 adds at its centre; a tile's sum then fits in 32 bits
WEIGHT = 6  # the row of the sources that follows their coordinates
SORT_FROM = 1024  # points; for fewer, sorting the sources costs more than it saves
GAUSSIAN_REACH = 16.0  # in r²/2h², beyond which a pair rounds to zero
# exp(−q/16) for q up to 16, good to 1e-6. Four squarings give exp(−q), and unlike math.exp they vectorise.
_C0, _C1, _C2, _C3, _C4, _C5 = map(
    f32,
    np.polynomial.Chebyshev.interpolate(lambda q: np.exp(-q / 16), 5, [0, 16]).convert(kind=np.polynomial.Polynomial),
)


class Kernels(NamedTuple):
    """Where sums are wanted: (6, m) coordinates, of which the first `used` count, and a bandwidth for each.

    The Gaussian kernel is exp(−r²/2h²), and the Epanechnikov 1 − r²/h².
    """

    centres: np.ndarray
    widths: np.ndarray
    used: int
    gaussian: bool


def new_sources(device: Device, count: int) -> Array:
    """Room for six coordinates and a weight, in whole tiles. Spare columns have no weight."""
    return device.xp.zeros((WEIGHT + 1, -(-count // TILE) * TILE), f32)


def kernel_sums(device: Device, sources: Array, points: Kernels) -> np.ndarray:
    """In units of 1/`PEAK`."""
    count = len(points.widths)
    if count >= SORT_FROM:
        ordered, boxes = _in_compact_tiles(device.get(sources), points.used)
        sources = device.put(ordered)
    else:
        boxes = np.zeros((0, 2, WEIGHT), f32)
    sharpness = (0.5 if points.gaussian else 1) / points.widths**2
    rows = device.put(np.vstack([points.centres, sharpness]).T, f32)
    pairs = sources.shape[1] // TILE * count
    return device.get(_add_tile(device, pairs, count, sources, rows, device.put(boxes), points.used, points.gaussian))


def exact_sums(sources: np.ndarray, points: Kernels) -> np.ndarray:
    """The same over all pairs, in float64 and in units of 1: the check on `kernel_sums`."""
    sums, coordinates = np.empty(len(points.widths)), sources[: points.used].astype(float)
    for i, width in enumerate(points.widths):
        squares = ((coordinates - points.centres[: points.used, i, None]) ** 2).sum(axis=0) / width**2
        sums[i] = sources[WEIGHT] @ (np.exp(-squares / 2) if points.gaussian else np.maximum(1 - squares, 0))
    return sums


def _in_compact_tiles(sources: np.ndarray, used: int) -> tuple[np.ndarray, np.ndarray]:
    """Cut the sources into equal slabs along each axis in turn. Returns them, and each tile's lowest and highest."""
    count, cuts = sources.shape[1], list[int]()
    for axes_left in range(used, 0, -1):
        cuts.append(math.ceil((count / TILE / math.prod(cuts)) ** (1 / axes_left)))
    order = np.arange(math.prod(cuts) * TILE)
    for axis in range(used):
        slabs = order.reshape(math.prod(cuts[:axis]), -1)
        order = np.take_along_axis(slabs, sources[axis].take(slabs, mode="wrap").argsort(), axis=1).reshape(-1)
    ordered = sources.take(order, axis=1, mode="wrap")
    ordered[WEIGHT] *= order < count
    tiles = ordered[:WEIGHT].reshape(WEIGHT, -1, TILE)
    return ordered, np.stack([tiles.min(axis=2).T, tiles.max(axis=2).T], axis=1)


@scalar
def _gaussian(q: f32) -> f32:
    q = q if q < f32(GAUSSIAN_REACH) else f32(GAUSSIAN_REACH)
    value = _C0 + q * (_C1 + q * (_C2 + q * (_C3 + q * (_C4 + q * _C5))))
    value *= value
    value *= value
    value *= value
    return value * value


@scalar
def _epanechnikov(q: f32) -> f32:
    return ONE - q if q < ONE else ZERO


@scalar
def _square(sources: Array, j: np.uint64, point: tuple, axis: int) -> f32:
    """Over this axis and the next."""
    first, second = sources[axis, j] - point[axis], sources[axis + 1, j] - point[axis + 1]
    return first * first + second * second


def _tile_sum(shape: Callable[[f32], f32], axes: int) -> Callable[..., np.int32]:
    """A loop of its own for each shape and number of axes, so that it has no branch."""

    @scalar
    def tile_sum(sources: Array, start: np.uint64, point: tuple) -> np.int32:
        total = np.int32(0)
        for offset in range(TILE):
            j = start + np.uint64(offset)
            square = _square(sources, j, point, 0) + _square(sources, j, point, 2)
            if axes > 4:
                square += _square(sources, j, point, 4)
            value = shape(square * point[WEIGHT]) * sources[WEIGHT, j]
            total = np.int32(total + np.int32(value * f32(PEAK) + f32(0.5)))
        return total

    return tile_sum


_gaussian_4, _gaussian_6 = _tile_sum(_gaussian, 4), _tile_sum(_gaussian, 6)
_epanechnikov_4, _epanechnikov_6 = _tile_sum(_epanechnikov, 4), _tile_sum(_epanechnikov, 6)


@ScatterAdd
def _add_tile(
    i: int, add: Callable, sums: Array, sources: Array, points: Array, boxes: Array, used: int, gaussian: bool
) -> None:
    count = np.uint64(points.shape[0])
    tile, m = np.uint64(i) // count, np.uint64(i) % count
    point = points[m, 0], points[m, 1], points[m, 2], points[m, 3], points[m, 4], points[m, 5], points[m, WEIGHT]
    if boxes.shape[0]:
        square = ZERO
        for axis in range(used):
            gap = max(boxes[tile, 0, axis] - points[m, axis], points[m, axis] - boxes[tile, 1, axis], ZERO)
            square += gap * gap
        if square * point[WEIGHT] > (f32(GAUSSIAN_REACH) if gaussian else ONE):
            return
    start = tile * np.uint64(TILE)
    if gaussian:
        total = _gaussian_6(sources, start, point) if used > 4 else _gaussian_4(sources, start, point)
    else:
        total = _epanechnikov_6(sources, start, point) if used > 4 else _epanechnikov_4(sources, start, point)
    add(sums, m, np.int64(total))
