"""Projected maps of particles that are spread over ranks."""

import numpy as np

from hpcgal.runtime.ranks import Ranks

FACE_ON, EDGE_ON = np.array([-10.0, 10, -10, 10]), np.array([-10.0, 10, -3, 3])  # kpc
PIXEL = 0.2


def project(ranks: Ranks, across: np.ndarray, up: np.ndarray, weight: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """Each pixel's share of the total weight, indexed [across, up]."""
    columns, rows = np.rint(np.diff(extent)[::2] / PIXEL).astype(int)
    column, row = np.floor((across - extent[0]) / PIXEL), np.floor((up - extent[2]) / PIXEL)
    inside = (column >= 0) & (column < columns) & (row >= 0) & (row < rows)
    pixel = np.where(inside, column * rows + row, columns * rows).astype(np.int32)
    sums = ranks.total(weight, pixel, columns * rows + 1)
    return sums[:-1].reshape(columns, rows) / sums.sum()
