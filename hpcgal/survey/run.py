"""Run `hpcgal.survey`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpcgal.app.job import Job
from hpcgal.app.old_run import Drawings, run_job
from hpcgal.app.progress import Reporter
from hpcgal.results import Result
from hpcgal.runtime.devices import CPU
from hpcgal.runtime.ranks import Ranks
from hpcgal.survey.settings import Settings

if TYPE_CHECKING:
    from astropy.table import Table

Given = Settings | Mapping[str, Any] | Path | str


def run(
    settings: Given,
    output: Path | str | None = None,
    device: str = "cpu",
    resume: bool = False,
    merge: Sequence[Path | str] = (),
) -> Result:
    """Fit the potential. `settings` is an input file, or its tables as dictionaries. Under MPI, all ranks call this."""
    return run_job("survey", Settings.of(settings), _compute, _figures, output, device, resume, merge)


def mock_table(settings: Given) -> "Table":
    """The mock catalogue that `run` would fit, drawn by this process alone."""
    from hpcgal.survey.mock import draw_mock

    return draw_mock(Settings.of(settings), Ranks(), CPU, Reporter(speaks=False))


# numba and matplotlib load only when they are needed.
def _compute(settings: Settings, job: Job) -> Result:
    from hpcgal.survey.scan import scan

    if settings.tori:
        from hpcgal.survey.tori.fits import fit_with_tori

        return fit_with_tori(settings, settings.tori, job)
    return scan(settings, job)


def _figures(result: Result) -> Drawings:
    from hpcgal.survey.plots import figures
    from hpcgal.survey.tori import plots

    yield from figures(result)
    if result.settings["tori"]:
        yield from plots.figures(result)
