"""The snapshot of a result that is saved."""

from pathlib import Path

import numpy as np

from hpcgal.io.snapshot_writer import write_snapshot
from hpcgal.nbody.output.diagnostics import NbodyDiagnostics
from hpcgal.results import Result
from hpcgal.units import MYR

SNAPSHOT = "snapshot.hdf5"


def export(result: Result[NbodyDiagnostics], folder: Path) -> None:
    """A run has already written its own, from all ranks. A result of release 0.1 holds no particles."""
    arrays, settings = result.arrays, result.settings
    if (folder / SNAPSHOT).exists() or "particles/position" not in arrays:
        return
    xv = np.hstack([arrays["particles/position"], arrays["particles/velocity"]])
    write_snapshot(
        folder / SNAPSHOT,
        xv,
        settings["disc"]["mass"] / len(xv),
        time=1000 * arrays["history/time"][-1] * MYR,
        pattern_speed=result.estimates["pattern_speed"].value,
        compact=settings["snapshot"]["compact"],
    )
