"""McMillan & Binney (2013), section 5: draw the sample points once, then fit f in each potential."""

import numpy as np

from hpcgal.app.job import Job
from hpcgal.errors import InputError
from hpcgal.inference.surface import Surface, first_points, search
from hpcgal.results import Result
from hpcgal.survey.fitting.objective import DfFit, StaeckelLikelihood
from hpcgal.survey.fitting.problem import SurveyProblem
from hpcgal.survey.output import estimates
from hpcgal.survey.output.diagnostics import SurveyDiagnostics
from hpcgal.survey.output.findings import SurveyFindings
from hpcgal.survey.settings import Settings

SERIES = "potentials"
ROUNDING = 0.01, 1e-6  # of ln L between devices: in all, and for each star
MAX_NUMERICAL_SHARE = 1 / 3  # of the statistical error


class PotentialScan:
    """Collective. The potentials tried so far, in order; a resumed run replays those that it finds stored."""

    def __init__(self, problem: SurveyProblem) -> None:
        self._problem, self._job, self._scanned = problem, problem.job, problem.settings.scanned
        self._ranges = np.array([grid[-1] - grid[0] for grid in self._scanned.values()])
        count, stored = self._job.checkpoints.latest(SERIES, self._job.ranks)
        self._points = [stored["points"][n] for n in range(count)]
        self.fits = [DfFit(*(stored[name][n] for name in DfFit._fields)) for n in range(count)]
        self._asked = 0
        if count:
            self._require_same(self.likelihood(self._points[-1]), float(stored["check"]))

    def likelihood(self, point: np.ndarray) -> StaeckelLikelihood:
        values = dict(zip(self._scanned, point.tolist(), strict=True))
        return self._problem.likelihood(self._problem.potential(**values))

    def fit(self, likelihood: StaeckelLikelihood, point: np.ndarray) -> DfFit:
        """Starts from the fit in the nearest potential."""
        distances = [np.linalg.norm((point - other) / self._ranges) for other in self._points]
        start = self.fits[np.argmin(distances)].x if distances else likelihood.space.start
        with self._job.timed("df"):
            return likelihood.fit(start, self._problem.settings.df.marginalise)

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        """Log-likelihoods of the next potentials."""
        job, first = self._job, self._asked
        self._asked += len(points)
        new = points[len(self.fits) - first :]
        title = f"{'Refining with' if first else 'Scanning'} {len(new)} potential{'s' * (len(new) > 1)}"
        with job.reporter.progress(title, len(new)) as advance:
            for point in new:
                likelihood = self.likelihood(point)
                self.fits.append(self.fit(likelihood, point))
                self._points.append(point)
                state = self._state() | {"check": np.array(self._check(likelihood))}
                del likelihood
                job.checkpoints.after_step(SERIES, job.ranks, len(self.fits), state.copy, last=True)
                advance()
        return np.array([fit.ln_likelihood for fit in self.fits[first : self._asked]])

    def _check(self, likelihood: StaeckelLikelihood) -> float:
        return likelihood.terms(self.fits[-1].x).value + likelihood.samples.ln_scale

    def _require_same(self, likelihood: StaeckelLikelihood, stored: float) -> None:
        """Settings know a user's function only by its name, but a change to it shows in the likelihood."""
        change = self._check(likelihood) - stored
        if not abs(change) < ROUNDING[0] + ROUNDING[1] * likelihood.samples.star_count:
            raise InputError(
                f"cannot resume {self._job.folder}: ln L in its last potential has changed by {change:.3g}. Restore "
                "selection.function, luminosity.function, df.function or potential.function, or start a new run"
            )

    def _state(self) -> dict[str, np.ndarray]:
        columns = zip(DfFit._fields, zip(*self.fits, strict=True), strict=True)
        return {name: np.array(column) for name, column in columns} | {"points": np.array(self._points)}


def fit_with_staeckel_actions(settings: Settings, job: Job) -> Result[SurveyDiagnostics]:
    problem, found = SurveyProblem(settings, job), SurveyFindings(job.reporter.warn)
    samples = problem.samples
    job.reporter.say(
        f"{samples.point_count:,} sample points, of which {samples.volume_count:,} are for the normalisation"
    )
    trials = PotentialScan(problem)
    surface: Surface | None = None
    search_converged, peak = True, np.empty(0)
    if settings.scanned:
        surface, search_converged = search(trials.evaluate, first_points(list(settings.scanned.values())))
        peak = surface.peak
        estimates.add_potential(found, list(settings.scanned), surface, trials.fits)
    likelihood = trials.likelihood(peak)
    best = trials.fit(likelihood, peak)
    with job.timed("comparison"):
        axes, shifts = likelihood.uncertainty(best.x)
        if surface:
            axes, shifts = estimates.through_potential(found, problem.space, surface, trials.fits, axes, shifts)
        estimates.add_held(found, settings, settings.middle)
        estimates.add_df(found, problem.space, best.x, axes, shifts)
        estimates.add_catalogue(found, problem, likelihood, best)
    estimates.add_convergence(found, [*trials.fits, best], search_converged)
    if noisy := found.noisier_than(MAX_NUMERICAL_SHARE):
        found.warn(
            f"the numerical error, which no interval includes, is a large share of the statistical one for {noisy}; "
            "raise the numbers of points in [sampling]"
        )
    if settings.data.file and list(settings.scanned) == ["z_d"]:
        found.warn(
            "z_d's interval holds sun.distance and the disc's mass fixed, and 0.1 kpc in the first moves z_d by about "
            "30 pc; to fit the mass too, add it to [scan], as survey_joint.toml does"
        )
    found.diagnostics["scanned"] = list(settings.scanned)
    return found.finish(estimates.mock_truth(problem))
