"""A run by the torus route: a table in each potential, and the best distribution function there."""

import numpy as np

from hpcgal.app.job import Job
from hpcgal.errors import InputError
from hpcgal.results import Result
from hpcgal.runtime.memory import require_memory
from hpcgal.survey import report
from hpcgal.survey.catalogue import MEASURED
from hpcgal.survey.findings import Findings
from hpcgal.survey.guess import SHARES
from hpcgal.survey.problem import Problem
from hpcgal.survey.settings import Settings
from hpcgal.survey.tori import report as tori_report
from hpcgal.survey.tori.likelihood import TableLikelihood
from hpcgal.survey.tori.posterior import draw_posterior
from hpcgal.survey.tori.settings import ToriSection
from hpcgal.survey.tori.table import BYTES_PER_TORUS, Tables

NOISY = 0.5**0.5  # of the whole error; above it, the numerical part is the larger


def fit_with_tori(settings: Settings, section: ToriSection, job: Job) -> Result:
    require_memory(job.ranks, BYTES_PER_TORUS * section.count, "tori.count")
    problem, found = Problem(settings, job), Findings(job.reporter)
    _require_errors(problem)
    points = [{name: value} for name, grid in settings.scanned.items() for value in grid] or [{}]
    space, tables, fits, checks = problem.space, Tables(problem, section, points), [], []

    def likelihood(number: int) -> TableLikelihood:
        potential = tables.potentials[number]
        return TableLikelihood(tables.blocks(number), potential, problem.likelihood(potential), section.least_n_eff)

    for number in range(len(points)):
        by_tori = likelihood(number)
        with job.timed("df"):
            fits.append(by_tori.fit(space.start, marginalise=False))
            checks.append(by_tori.staeckel.fit(fits[-1].x, marginalise=False))
        if settings.scanned:
            del by_tori  # one table at a time is held
    number = int(np.argmax([fit.ln_likelihood for fit in fits]))
    for name, grid in settings.scanned.items():
        by_tori = likelihood(number)
        tori_report.add_scan(found, name, grid, fits, checks)
    best = fits[number]
    with job.timed("posterior"):
        axes, shifts = by_tori.uncertainty(best.x)
        if section.draws and len(best.x):
            points_drawn, weights = draw_posterior(by_tori.height, best.x, axes, section.draws, settings.seed)
            tori_report.add_draws(found, space, points_drawn, weights)
    spread = np.hstack([axes, shifts])  # the noise is too large to leave out of the intervals
    with job.timed("comparison"):
        report.add_held(found, settings, settings.middle)
        report.add_df(found, space, best.x, spread, shifts)
        report.add_catalogue(found, problem, by_tori.staeckel, best)
        tori_report.add_stars(found, by_tori, best.x, problem.stars)
    report.add_convergence(found, fits)
    tori_report.add_library(found, by_tori, best.x, section.tolerance, tables.store.size(number, len(by_tori.blocks)))
    tori_report.add_check(found, space, best, checks[number], spread)
    if noisy := found.noisier_than(NOISY, but=SHARES):
        found.warn(f"the numerical error is most of the interval of {noisy}; raise tori.count")
    return found.result()


def _require_errors(problem: Problem) -> None:
    for name, errors in zip(MEASURED, problem.stars.errors, strict=True):
        if count := problem.job.ranks.count(np.count_nonzero(errors == 0)):
            raise InputError(
                f"data: {name} is exact for {count:,} stars, and no torus of a library passes exactly through a star; "
                "give their errors, or take [tori] out of the input to use the Stäckel route"
            )
