"""Find the fields that hold a particle, with no trigonometry.

Kernels use `bearing`, which rises steadily with l, and sin b. A coarse grid in those two lists the few fields
that each of its pixels touches, so most particles are dismissed at once. A field's mirror image in the plane is
listed too, and stands for the particles' own.
"""

import math
from typing import NamedTuple

import numpy as np

from hpcgal.m2m.model.observables.batch import View
from hpcgal.observations.frames import signed_longitude
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.kernels import scalar
from hpcgal.runtime.single import ONE, ZERO, f32

COLUMNS, ROWS = 128, 128
MARGIN = 1e-3  # pixels; covers rounding in float32


class PixelGrid(NamedTuple):
    left: f32
    bottom: f32
    per_bearing: f32
    per_sine: f32


class SkyIndex(NamedTuple):
    """Entries `starts[p]` to `starts[p + 1]` of `boxes` and `cells` belong to pixel p. Pixel 0 is empty."""

    starts: Array
    boxes: Array  # (entries, 4): least and greatest bearing, then sin b
    cells: Array  # (entries, 4): the field's first cell; its further shells; −1 if mirrored, else 1; 1 if the Sun moves


def map_sky(
    device: Device, bounds: np.ndarray, first_cells: np.ndarray, moving: np.ndarray
) -> tuple[PixelGrid, SkyIndex]:
    """`first_cells` ends with the number of cells. `moving` marks the fields that are seen from a moving Sun."""
    boxes, owners, signs = _boxes(bounds)
    low, high = boxes[:, ::2].min(axis=0), boxes[:, 1::2].max(axis=0)
    density = np.array([COLUMNS - 1, ROWS - 1]) / (high - low)
    origin = low - 0.5 / density
    first = ((boxes[:, ::2] - origin) * density - MARGIN).astype(int)
    last = ((boxes[:, 1::2] - origin) * density + MARGIN).astype(int)
    touched = [
        (1 + ROWS * np.arange(left, right + 1)[:, None] + np.arange(bottom, top + 1)).ravel()
        for (left, bottom), (right, top) in zip(first, last, strict=True)
    ]
    pixels = np.concatenate(touched)
    order = np.argsort(pixels, kind="stable")
    entries = np.repeat(np.arange(len(boxes)), list(map(len, touched)))[order]
    starts = np.searchsorted(pixels[order], np.arange(COLUMNS * ROWS + 2))
    spans = np.stack([first_cells[owners], np.diff(first_cells)[owners] - 1, signs, moving[owners]], axis=1)
    sky = SkyIndex(device.put(starts, np.uint32), device.put(boxes[entries], f32), device.put(spans[entries], np.int32))
    return PixelGrid(*map(f32, (*origin, *density))), sky


def _boxes(bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each field and its mirror image in the plane, cut in two if it spans l = 180°, with each box's owner and sign."""
    west = signed_longitude(bounds[:, 0])
    east = west + np.diff(bounds[:, :2])[:, 0]
    south, north = np.sin(np.radians(np.clip(bounds[:, 2:], -90, 90))).T
    boxes = np.concatenate(
        [
            np.stack([_bearing(west - turn), _bearing(east - turn), low, high], axis=1)
            for turn in (0, 360)
            for low, high in ((south, north), (-north, -south))
        ]
    )
    real = boxes[:, 0] < boxes[:, 1]
    return boxes[real], np.tile(np.arange(len(bounds)), 4)[real], np.repeat([1, -1, 1, -1], len(bounds))[real]


def _bearing(l: np.ndarray) -> np.ndarray:
    radians = np.radians(np.clip(l, -180, 180))
    return np.array([bearing(x, y) for x, y in zip(np.cos(radians), np.sin(radians), strict=True)])


@scalar
def bearing(x: f32, y: f32) -> f32:
    """Rises from −2 to 2 as the angle of (x, y) goes from −180° to 180°."""
    ratio = y / (abs(x) + abs(y))
    behind = (f32(2) if y > ZERO else f32(-2)) - ratio
    return ratio if x >= ZERO else behind


@scalar
def to_galactic(x: f32, y: f32, view: View) -> tuple[f32, f32]:
    return view.cos * x + view.sin * y, view.cos * y - view.sin * x


@scalar
def look(x: f32, y: f32, z: f32) -> tuple[f32, f32, f32]:
    """Bearing, sin b and distance of a point measured from the Sun."""
    distance = f32(math.sqrt(x * x + y * y + z * z))
    return bearing(x, y), z / distance, distance


@scalar
def pixel_of(x: f32, y: f32, z: f32, grid: PixelGrid) -> np.uint16:
    across, up, _ = look(x, y, z)
    column, row = (across - grid.left) * grid.per_bearing, (up - grid.bottom) * grid.per_sine
    inside = (column >= ZERO) & (column < f32(COLUMNS)) & (row >= ZERO) & (row < f32(ROWS))
    column, row = column if inside else ZERO, row if inside else -ONE
    return np.uint16(np.int32(column) * ROWS + np.int32(row) + 1)
