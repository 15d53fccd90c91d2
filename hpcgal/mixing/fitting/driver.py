"""A whole fit: the stars, the likelihood's peak, the bootstrap, and the result."""

from collections.abc import Callable
from functools import partial

import numpy as np

from hpcgal.app.job import Job
from hpcgal.mixing.data.sample import load_sample
from hpcgal.mixing.fitting.likelihood import likelihood_of
from hpcgal.mixing.output.diagnostics import MixingDiagnostics
from hpcgal.mixing.settings import Settings
from hpcgal.results import Result

GUESSED_ERROR = 0.02  # of a range: sets the width of the scan when there is no bootstrap


def compute(settings: Settings, job: Job) -> Result[MixingDiagnostics]:
    """Collective."""
    with job.timed("data"):
        sample = load_sample(settings, job.ranks, job.reporter)
    # These load numba, which a fault in the table should not wait for.
    from hpcgal.mixing.fitting import search
    from hpcgal.mixing.fitting.bootstrap import PhaseBootstrap
    from hpcgal.mixing.output.estimates import FitOutcome, result_of
    from hpcgal.mixing.output.intervals import half_widths

    likelihood, series = likelihood_of(sample, settings, job), partial(_resumable, job)
    space = likelihood.setup.family.space
    axes = search.given_axes(settings, space)
    peak, scan = search.find_peak(likelihood, series), None
    if axes:  # the grid may find a peak that the search missed
        scan = search.scan(likelihood, axes, peak.cube, series, "scan")
        from_grid = search.optimise(likelihood, scan.highest[None], series, "climb_again")
        peak = min(peak, *from_grid, key=lambda fit: fit.sum_squares)
    draws, size = PhaseBootstrap(sample, likelihood, peak).run(series), len(space.names)
    if not scan:
        errors = half_widths(draws.found)[:size] if len(draws.found) else np.full(size, GUESSED_ERROR)
        axes = search.axes_about(peak.cube, errors, space, likelihood.is_large)
        scan = search.scan(likelihood, axes, peak.cube, series, f"scan_{len(draws.found)}")
    return result_of(FitOutcome(likelihood, peak, scan, draws), job.reporter.warn)


def _resumable(job: Job, name: str, title: str, count: int, work: Callable[[int], np.ndarray | float]) -> np.ndarray:
    """Collective. The rows `work(0)` to `work(count - 1)`, which are the same on all ranks, with checkpoints."""
    done, state = job.checkpoints.latest(name, job.ranks)
    rows = list(state.get("rows", []))
    with job.timed(name.partition("_")[0]), job.reporter.progress(title, count) as advance:
        for step in job.checkpoints.steps(name, job.ranks, done, count, lambda: {"rows": np.array(rows)}, advance):
            rows.append(work(step - 1))  # checkpoints read the list as it grows
    return np.array(rows)
