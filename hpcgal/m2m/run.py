"""Run `hpcgal.m2m`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hpcgal.app.job import Job
from hpcgal.app.old_run import Drawings, run_job
from hpcgal.m2m.settings import Settings
from hpcgal.results import Result


def run(
    settings: Settings | Mapping[str, Any] | Path | str,
    output: Path | str | None = None,
    device: str = "cpu",
    resume: bool = False,
    merge: Sequence[Path | str] = (),
) -> Result:
    """Fit the models. `settings` is an input file, or its tables as dictionaries. Under MPI, all ranks call this."""
    return run_job("m2m", Settings.of(settings), _compute, _figures, output, device, resume, merge)


# numba and matplotlib load only when they are needed.
def _compute(settings: Settings, job: Job) -> Result:
    from hpcgal.m2m.scan import scan

    return scan(settings, job)


def _figures(result: Result) -> Drawings:
    from hpcgal.m2m.plots import figures

    return figures(result)
