"""A whole fit: the stars, the peak, the bootstrap, and the result."""

from functools import partial

import numpy as np

from hpcgal.app.job import Job
from hpcgal.errors import InputError
from hpcgal.mixing import search
from hpcgal.mixing.bootstrap import Bootstrap
from hpcgal.mixing.coordinates import choose_coordinates
from hpcgal.mixing.data import WIDTHS, load_sample
from hpcgal.mixing.intervals import half_widths
from hpcgal.mixing.likelihood import CARD_BYTES_PER_SOURCE, SOURCES, Likelihood, Problem
from hpcgal.mixing.report import Outcome, report
from hpcgal.mixing.settings import Settings
from hpcgal.mixing.trials import Family
from hpcgal.results import Result
from hpcgal.runtime.memory import require_card_memory

THINNEST = 1e-5  # in median radii and speeds; float32 cannot follow less
GUESSED_ERROR = 0.02  # of a range, for the scan of a fit with no bootstrap


def fit(settings: Settings, job: Job) -> Result:
    with job.timed("data"):
        sample = load_sample(settings, job.ranks, job.reporter)
    stars, family = sample.stars, Family(settings.potential, settings.dimensions, sample.scales)
    box, axes = family.box, search.given_axes(settings, family.box)
    automatic = not settings.kernel.position_width
    if automatic and choose_coordinates(stars.pilots, settings.dimensions, family.symmetry)[1] < THINNEST:
        raise InputError(
            f"{settings.data.file or 'mock'}: no bandwidth can be chosen, since the stars lie on one surface in phase "
            f"space, as they do on circular orbits or at one radius. Check the columns, or {WIDTHS}"
        )
    job.reporter.say(
        f"{stars.count:,} stars in {settings.dimensions}-D, with a median radius of {sample.scales.length:.4g} kpc "
        f"and speed of {sample.scales.speed:.4g} km/s; fitting {', '.join(box.names)}"
    )
    require_card_memory(
        job.ranks, job.device, CARD_BYTES_PER_SOURCE * SOURCES[True], "--device gpu", "use fewer ranks on each GPU"
    )
    problem = Problem(settings, family, job.device, stars.count)
    likelihood, series = Likelihood(problem, stars), partial(_resumable, job)
    peak, scan = search.find_peak(likelihood, series), None
    if axes:  # the grid may find a peak that the search missed
        scan = search.scan(likelihood, axes, peak.places, series, "scan")
        peak = min(peak, *search.climb(likelihood, scan.highest[None], series, "climb_again"), key=lambda f: f.squares)
    draws, size = Bootstrap(sample, likelihood, peak).run(series), len(box.names)
    if not scan:
        errors = half_widths(draws.found)[:size] if len(draws.found) else np.full(size, GUESSED_ERROR)
        axes = search.axes_about(peak.places, errors, box, likelihood.is_large)
        scan = search.scan(likelihood, axes, peak.places, series, f"scan_{len(draws.found)}")
    return report(Outcome(likelihood, peak, scan, draws), job.reporter)


def _resumable(job: Job, name: str, title: str, count: int, work: search.Work) -> np.ndarray:
    """Collective. The rows `work(0)` to `work(count - 1)`, which are the same on all ranks."""
    done, state = job.checkpoints.latest(name, job.ranks)
    rows = list(state.get("rows", []))
    with job.timed(name.partition("_")[0]), job.reporter.progress(title, count) as advance:
        for step in job.checkpoints.steps(name, job.ranks, done, count, lambda: {"rows": np.array(rows)}, advance):
            rows.append(work(step - 1))  # checkpoints read the list as it grows
    return np.array(rows)
