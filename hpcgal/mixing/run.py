"""Run `hpcgal.mixing`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcgal.app.job import Job
from hpcgal.app.old_run import Drawings, run_job
from hpcgal.mixing.settings import Settings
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
    """Fit the potential. `settings` is an input file, or its tables as dictionaries. Under MPI, all ranks call this."""
    return run_job("mixing", Settings.of(settings), _compute, _figures, output, device, resume, merge)


def mock_table(settings: Given) -> "Table":
    """The mock stars that `run` would fit."""
    from hpcgal.mixing.data import as_table
    from hpcgal.mixing.mock import draw_mock

    checked = Settings.of(settings)
    return as_table(draw_mock(checked), checked.dimensions)


def kernel_density(
    sources: Any, points: Any, bandwidth: Any = None, kernel: str = "gaussian", exact: bool = False, device: str = "cpu"
) -> np.ndarray:
    """The density of `sources`, shape (n, d), at `points`, shape (m, d), for d up to 6.

    `bandwidth` is one number or one for each axis: a Gaussian's dispersion, or the radius of an "epanechnikov" kernel.
    By default a Gaussian's is 0.5 n^(−1/(d+4)) of the sources' own, and the other kernel has the same variance.
    `exact` sums over all pairs in float64.
    """
    from hpcgal.mixing.density import density

    return density(sources, points, bandwidth, kernel, exact, device)


# numba and matplotlib load only when they are needed.
def _compute(settings: Settings, job: Job) -> Result:
    from hpcgal.mixing.fit import fit

    return fit(settings, job)


def _figures(result: Result) -> Drawings:
    from hpcgal.mixing.plots import figures

    return figures(result)
