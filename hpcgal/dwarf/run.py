"""Run `hpcgal.dwarf`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpcgal.app.job import Job
from hpcgal.app.old_run import Drawings, run_job
from hpcgal.app.progress import Reporter
from hpcgal.dwarf.settings import Settings
from hpcgal.results import Result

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
    """Fit the galaxy. `settings` is an input file, or its tables as dictionaries. Under MPI, all ranks call this."""
    return run_job("dwarf", Settings.of(settings), _compute, _figures, output, device, resume, merge, cpu_only=True)


def mock_table(settings: Given) -> "Table":
    """The mock spectra that `run` would fit, with each star's true `member` and `binary` flags."""
    from astropy.table import Table

    from hpcgal.dwarf.mock import draw_mock

    return Table(draw_mock(Settings.of(settings), Reporter(speaks=False)))


# The data are read before the sampler and matplotlib load, so that a fault in them is reported at once.
def _compute(settings: Settings, job: Job) -> Result:
    from hpcgal.dwarf.data import load_stars

    stars = job.ranks.on_root(lambda: {name: load_stars(fit, job.reporter) for name, fit in settings.fits.items()})
    from hpcgal.dwarf.fit import fit_all

    return fit_all(settings, stars, job)


def _figures(result: Result) -> Drawings:
    from hpcgal.dwarf.plots import figures
    from hpcgal.dwarf.star_table import write_star_table

    return [lambda: write_star_table(result), *figures(result)]
