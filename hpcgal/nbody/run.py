"""Run `hpcgal.nbody`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hpcgal.app.job import Job
from hpcgal.app.old_run import Drawings, run_job
from hpcgal.nbody.settings import Settings
from hpcgal.results import Result


def run(
    settings: Settings | Mapping[str, Any] | Path | str,
    output: Path | str | None = None,
    device: str = "cpu",
    resume: bool = False,
    merge: Sequence[Path | str] = (),
) -> Result:
    """Grow a bar. `settings` is an input file, or its tables as dictionaries. Under MPI, all ranks call this."""
    return run_job("nbody", Settings.of(settings), _compute, _figures, output, device, resume, merge)


# numba and matplotlib load only when they are needed.
def _compute(settings: Settings, job: Job) -> Result:
    from hpcgal.nbody.simulation import simulate

    return simulate(settings, job)


def _figures(result: Result) -> Drawings:
    from hpcgal.nbody.plots import figures

    return figures(result)
