"""Read particle snapshots: Gadget HDF5 or binary, Tipsy, or any table of positions, velocities and masses."""

from hpcgal.io.snapshots.gadget import EVERY_TYPE, LENGTH, MASS, PATTERN_SPEED, VELOCITY, Snapshot
from hpcgal.io.snapshots.hdf5 import corrected_reading, snapshot_time
from hpcgal.io.snapshots.read import is_snapshot, pieces_of, read_snapshot, share_snapshot

__all__ = [
    "EVERY_TYPE",
    "LENGTH",
    "MASS",
    "PATTERN_SPEED",
    "VELOCITY",
    "Snapshot",
    "corrected_reading",
    "is_snapshot",
    "pieces_of",
    "read_snapshot",
    "share_snapshot",
    "snapshot_time",
]
