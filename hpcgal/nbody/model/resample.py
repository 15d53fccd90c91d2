"""Draw any number of equal-mass particles from a snapshot, spread along its own orbits."""

import numpy as np

from hpcgal.orbits.stepping import RotatingFrame, choose_steps
from hpcgal.runtime.random import uniform
from hpcgal.runtime.ranks import Ranks
from hpcgal.units import MYR

MAX_SPREAD = 120 * MYR  # about two orbits in the bar
INTERVALS = 30
TOLERANCE = 1e-3


def resample(
    frame: RotatingFrame, ranks: Ranks, columns: np.ndarray, shares: np.ndarray, count: int, seed: int, label: str = ""
) -> tuple[np.ndarray, np.ndarray]:
    """This rank's new particles, as columns, and their numbers. The ranks hold the numbers in rotation.

    Each copy of a particle follows its orbit for a random time. Rows after the first six are inherited as they are.
    Each `label` has random numbers of its own.
    """
    copies, first = _copies(shares, count, seed, "resampling" + label, ranks)
    ids = np.arange(first, first + copies.sum())
    times = MAX_SPREAD * uniform(seed, "time along orbit" + label, range(first, first + len(ids)))[0]
    device, parents = frame.device, np.ascontiguousarray(columns[:, copies > 0])
    numbers = ranks.count_before(parents.shape[1]) + np.arange(parents.shape[1])
    per_interval = choose_steps(frame, ranks, parents[:6], numbers, MAX_SPREAD / INTERVALS, INTERVALS, TOLERANCE)
    copies = copies[copies > 0]
    steps = np.ceil(np.repeat(per_interval, copies) * INTERVALS * times / MAX_SPREAD)

    # A snapshot may be sorted, by radius for instance; dealing it out gives every rank the same work.
    rows = np.empty((len(ids), len(columns) + 2), np.float32)
    rows[:, :-2], rows[:, -2], rows[:, -1] = np.repeat(parents.T, copies, axis=0), times / steps, steps
    rows = ranks.deal(rows, ids % ranks.size)
    order = np.argsort(rows[:, -1], kind="stable")
    columns = np.ascontiguousarray(rows[order, :-2].T)
    xv = device.put(columns[:6])
    frame.advance(xv, device.put(rows[order, -2]), device.put(rows[order, -1], np.int32))
    columns[:6] = device.get(xv)
    return columns, (ranks.rank + ranks.size * order).astype(np.int32)


def _copies(shares: np.ndarray, count: int, seed: int, purpose: str, ranks: Ranks) -> tuple[np.ndarray, int]:
    """How many copies each particle gets, and the number of this rank's first copy.

    The mass is cut into `count` equal parts, and each part gives the particle at a random place within it.
    One random place for all parts would pick up any regular pattern in the order of the snapshot.
    """
    integers = np.rint(shares * 2.0**52).astype(np.int64)
    own = int(integers.sum())
    edges = (ranks.count_before(own) + np.concatenate([[0], np.cumsum(integers)])) / ranks.count(own) * count
    parts = range(int(edges[0]), min(int(edges[-1]) + 1, count))
    places = np.arange(parts.start, parts.stop) + uniform(seed, purpose, parts)[0].clip(max=1 - 1e-6)
    before = parts.start + np.searchsorted(places, edges)
    return np.diff(before), int(before[0])
