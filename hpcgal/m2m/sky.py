"""Find the fields that hold a particle, with no trigonometry.

Kernels use `bearing`, which rises steadily with l, and sin b. A coarse grid in those two lists the few fields
that each of its pixels touches, so most particles are dismissed at once. The model is symmetric, so a particle
also stands for its image under a half turn and for the mirror images of both in the plane.
"""

import math
from typing import NamedTuple

import numpy as np

from hpcgal.frames import signed_longitude
from hpcgal.m2m.fields import SHELLS, Fields
from hpcgal.potentials.mesh import ONE, ZERO, f32
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.kernels import scalar

IMAGES = 4
COLUMNS, ROWS = 128, 128
MARGIN = 1e-3  # pixels; covers rounding in float32


class View(NamedTuple):
    """The direction of the bar, and the Sun's distance."""

    cos: f32
    sin: f32
    sun: f32


class Grid(NamedTuple):
    left: f32
    bottom: f32
    per_bearing: f32
    per_sine: f32


class Sky(NamedTuple):
    """Entries `starts[p]` to `starts[p + 1]` of `boxes` and `cells` belong to pixel p. Pixel 0 is empty."""

    starts: Array
    boxes: Array  # (entries, 4): least and greatest bearing, then sin b
    cells: Array  # (entries, 2): the field's first cell, and how many more shells it has


def view_of(bar_angle: float, sun_distance: float) -> View:
    return View(f32(np.cos(np.radians(bar_angle))), f32(np.sin(np.radians(bar_angle))), f32(sun_distance))


def first_cells(fields: Fields) -> np.ndarray:
    """A field has one cell for each shell of distance, or one in all. Ends with the number of cells."""
    return np.concatenate([[0], np.cumsum(np.where(fields.selection.any(axis=1), SHELLS, 1))])


def map_sky(device: Device, fields: Fields) -> tuple[Grid, Sky]:
    boxes, owners = _boxes(fields)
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
    cells = first_cells(fields)
    spans = np.stack([cells[:-1], np.diff(cells) - 1], axis=1)[owners]
    sky = Sky(device.put(starts, np.uint32), device.put(boxes[entries], f32), device.put(spans[entries], np.int32))
    return Grid(*map(f32, (*origin, *density))), sky


def _boxes(fields: Fields) -> tuple[np.ndarray, np.ndarray]:
    """Each field and its mirror image in the plane, cut in two if it spans l = 180°; and whose each box is."""
    west = signed_longitude(fields.bounds[:, 0])
    east = west + np.diff(fields.bounds[:, :2])[:, 0]
    south, north = np.sin(np.radians(np.clip(fields.bounds[:, 2:], -90, 90))).T
    boxes = np.concatenate(
        [
            np.stack([_bearing(west - turn), _bearing(east - turn), low, high], axis=1)
            for turn in (0, 360)
            for low, high in ((south, north), (-north, -south))
        ]
    )
    real = boxes[:, 0] < boxes[:, 1]
    return boxes[real], np.tile(np.arange(len(fields)), 4)[real]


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
def pixel_of(x: f32, y: f32, z: f32, grid: Grid) -> np.uint16:
    across, up, _ = look(x, y, z)
    column, row = (across - grid.left) * grid.per_bearing, (up - grid.bottom) * grid.per_sine
    inside = (column >= ZERO) & (column < f32(COLUMNS)) & (row >= ZERO) & (row < f32(ROWS))
    column, row = column if inside else ZERO, row if inside else -ONE
    return np.uint16(np.int32(column) * ROWS + np.int32(row) + 1)
