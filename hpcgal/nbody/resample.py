"""Draw any number of equal-mass particles from a snapshot, spread along its own orbits."""

import numpy as np

from hpcgal.nbody.starting import StartingBar
from hpcgal.orbits.stepping import RotatingFrame, choose_steps
from hpcgal.runtime.devices import Device
from hpcgal.runtime.random import uniform
from hpcgal.runtime.ranks import Ranks
from hpcgal.units import MYR

LONGEST_SPREAD = 120 * MYR  # about two orbits in the bar
LEGS = 30
TOLERANCE = 1e-3


def resample(start: StartingBar, count: int, seed: int, ranks: Ranks, device: Device) -> tuple[np.ndarray, np.ndarray]:
    """This rank's particles, shape (6, n), and their numbers. The ranks hold the numbers in rotation.

    Each copy of a snapshot's particle follows that particle's orbit for a random time.
    """
    copies, first = _copies(start.shares, count, seed, ranks)
    ids = np.arange(first, first + copies.sum())
    times = LONGEST_SPREAD * uniform(seed, "time along orbit", range(first, first + len(ids)))[0]
    frame = RotatingFrame(device, start.field, start.pattern_speed)
    parents = np.ascontiguousarray(start.xv[:, copies > 0])
    numbers = ranks.count_before(parents.shape[1]) + np.arange(parents.shape[1])
    per_leg = choose_steps(frame, ranks, parents, numbers, LONGEST_SPREAD / LEGS, LEGS, TOLERANCE)
    copies = copies[copies > 0]
    steps = np.ceil(np.repeat(per_leg, copies) * LEGS * times / LONGEST_SPREAD)

    # A snapshot may be sorted, by radius for instance; dealing it out gives every rank the same work.
    rows = np.empty((len(ids), 8), np.float32)
    rows[:, :6], rows[:, 6], rows[:, 7] = np.repeat(parents.T, copies, axis=0), times / steps, steps
    rows = ranks.deal(rows, ids % ranks.size)
    order = np.argsort(rows[:, 7], kind="stable")
    xv = device.put(rows[order, :6].T)
    frame.advance(xv, device.put(rows[order, 6]), device.put(rows[order, 7], np.int32))
    return device.get(xv), (ranks.rank + ranks.size * order).astype(np.int32)


def _copies(shares: np.ndarray, count: int, seed: int, ranks: Ranks) -> tuple[np.ndarray, int]:
    """How many copies each particle gets, and the number of this rank's first copy.

    The mass is cut into `count` equal parts, and each part gives the particle at a random place within it.
    One random place for all parts would pick up any regular pattern in the order of the snapshot.
    """
    integers = np.rint(shares * 2.0**52).astype(np.int64)
    own = int(integers.sum())
    edges = (ranks.count_before(own) + np.concatenate([[0], np.cumsum(integers)])) / ranks.count(own) * count
    parts = range(int(edges[0]), min(int(edges[-1]) + 1, count))
    places = np.arange(parts.start, parts.stop) + uniform(seed, "resampling", parts)[0].clip(max=1 - 1e-6)
    before = parts.start + np.searchsorted(places, edges)
    return np.diff(before), int(before[0])
