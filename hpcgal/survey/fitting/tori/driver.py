"""A run by the torus route: a table in each potential, and the best distribution function there."""

import numpy as np

from hpcgal.app.job import Job
from hpcgal.errors import InputError
from hpcgal.observations.gaia import MEASURED
from hpcgal.results import Result
from hpcgal.runtime.memory import require_memory
from hpcgal.survey.fitting.problem import SurveyProblem
from hpcgal.survey.fitting.tori.posterior import draw_posterior
from hpcgal.survey.fitting.tori.table import BYTES_PER_TORUS, TorusTables
from hpcgal.survey.model.populations import OUTLIER_FRACTIONS
from hpcgal.survey.output import estimates, tori_estimates
from hpcgal.survey.output.diagnostics import SurveyDiagnostics
from hpcgal.survey.output.findings import SurveyFindings
from hpcgal.survey.settings import Settings, ToriSection

MAX_NUMERICAL_SHARE = 0.5**0.5  # of the whole error; above it, the numerical part is the larger


def fit_with_tori(settings: Settings, section: ToriSection, job: Job) -> Result[SurveyDiagnostics]:
    problem, found = problem_for_tori(settings, section, job), SurveyFindings(job.reporter.warn)
    points = [{name: value} for name, grid in settings.scanned.items() for value in grid] or [{}]
    space, tables, fits, checks = problem.space, TorusTables(problem, section, points), [], []

    for number in range(len(points)):
        by_tori = tables.likelihood(number)
        with job.timed("df"):
            fits.append(by_tori.fit(space.start, marginalise=False))
            checks.append(by_tori.staeckel.fit(fits[-1].x, marginalise=False))
        if np.argmax([fit.ln_likelihood for fit in fits]) == number:
            tables.keep(number, by_tori.blocks)
        if settings.scanned:
            del by_tori  # frees its table before the next is made
    number = int(np.argmax([fit.ln_likelihood for fit in fits]))
    for name, grid in settings.scanned.items():
        by_tori = tables.likelihood(number)
        tori_estimates.add_scan(found, name, grid, fits, checks)
    best = fits[number]
    with job.timed("posterior"):
        axes, shifts = by_tori.uncertainty(best.x)
        if section.draws and len(best.x):
            points_drawn, weights = draw_posterior(by_tori.ln_posterior, best.x, axes, section.draws, settings.seed)
            tori_estimates.add_draws(found, space, points_drawn, weights)
    spread = np.hstack([axes, shifts])  # the noise is too large to leave out of the intervals
    with job.timed("comparison"):
        estimates.add_held(found, settings, settings.middle)
        estimates.add_df(found, space, best.x, spread, shifts)
        estimates.add_catalogue(found, problem, by_tori.staeckel, best)
        tori_estimates.add_stars(found, by_tori, best.x, problem.stars)
    estimates.add_convergence(found, fits)
    tori_estimates.add_library(found, by_tori, best.x, section.tolerance)
    tori_estimates.add_check(found, space, best, checks[number], spread)
    if noisy := found.noisier_than(MAX_NUMERICAL_SHARE, but=OUTLIER_FRACTIONS):
        found.warn(f"the numerical error is most of the interval of {noisy}; raise tori.count")
    return found.finish(estimates.mock_truth(problem))


def problem_for_tori(settings: Settings, section: ToriSection, job: Job) -> SurveyProblem:
    """Collective. Refuses a library that is too large, and stars without errors."""
    require_memory(job.ranks, BYTES_PER_TORUS * section.count, "tori.count")
    problem = SurveyProblem(settings, job)
    for name, errors in zip(MEASURED, problem.stars.errors, strict=True):
        if count := problem.job.ranks.count(np.count_nonzero(errors == 0)):
            raise InputError(
                f"data: {name} is exact for {count:,} stars, and no torus of a library passes exactly through a star; "
                "give their errors, or take [tori] out of the settings to use the Stäckel route"
            )
    return problem
