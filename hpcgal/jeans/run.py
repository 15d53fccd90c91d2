"""Run `hpcgal.jeans`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hpcgal.app.job import Job
from hpcgal.app.old_run import Drawings, run_job
from hpcgal.jeans.settings import Settings
from hpcgal.results import Result


def run(
    settings: Settings | Mapping[str, Any] | Path | str,
    output: Path | str | None = None,
    device: str = "cpu",
    resume: bool = False,
    merge: Sequence[Path | str] = (),
) -> Result:
    """Weigh the disc. `settings` is an input file, or its tables as dictionaries. Under MPI, all ranks call this."""
    return run_job("jeans", Settings.of(settings), _compute, _figures, output, device, resume, merge, cpu_only=True)


def _compute(settings: Settings, job: Job) -> Result:
    from hpcgal.jeans.data import read_catalogue

    # The tables come first, so that a fault in them is reported before SciPy and emcee load.
    with job.timed("read"):
        catalogue = read_catalogue(settings, job)
    from hpcgal.jeans.analysis import analyse
    from hpcgal.jeans.report import report

    analysis = analyse(catalogue, settings, job)
    with job.timed("report"):
        return report(analysis, settings, job.reporter)


def _figures(result: Result) -> Drawings:
    from hpcgal.jeans import data_plots, plots

    return [*plots.figures(result), *data_plots.figures(result)]
