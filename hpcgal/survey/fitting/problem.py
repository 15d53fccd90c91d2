"""What a fit needs in every potential, by either route: the survey, its stars, the form of f and the sample points."""

from functools import cached_property

from hpcgal.app.job import Job
from hpcgal.potentials import Potential
from hpcgal.survey.data.mock import mock_to_fit
from hpcgal.survey.data.observer import survey_in
from hpcgal.survey.data.tables import read_stars
from hpcgal.survey.fitting.objective import StaeckelLikelihood, parameter_space
from hpcgal.survey.model.distribution import distribution_function
from hpcgal.survey.model.samples import SamplePoints
from hpcgal.survey.model.trial_potential import TrialPotential
from hpcgal.survey.settings import Settings


class SurveyProblem:
    """Collective. A mock is read like any other table."""

    def __init__(self, settings: Settings, job: Job) -> None:
        self.settings, self.job = settings, job
        self.survey = survey_in(self.potential(), settings)
        self.df = distribution_function(settings.df, self.survey.sun.radius)
        self.space = parameter_space(self.df, settings.df)
        data_sets = {
            "data": settings.data.model_copy(update={"file": settings.data.file or mock_to_fit(settings, job)})
        }
        data_sets |= {f"extra_data.{name}": extra for name, extra in settings.extra_data.items()}
        with job.timed("read"):
            self.stars, self.star_counts = read_stars(data_sets, self.survey, job.ranks)
        for line in self.star_counts.lines:
            job.reporter.say(line)
        for warning in self.star_counts.warnings:
            job.reporter.warn(warning)

    @cached_property
    def samples(self) -> SamplePoints:
        settings, job = self.settings, self.job
        with job.timed("sampling"):
            return SamplePoints(self.stars, self.survey, settings.sampling, settings.seed, job.ranks, job.device)

    def potential(self, /, **scanned: float) -> Potential:
        """Parameters that are not given are in the middle of the scan."""
        return self.settings.potential.build(**self.settings.middle | scanned)

    def likelihood(self, potential: Potential) -> StaeckelLikelihood:
        samples = self.samples
        with self.job.timed("potentials"):
            trial = TrialPotential(potential, self.df, self.survey.sun, self.job.device)
        with self.job.timed("actions"):
            return StaeckelLikelihood(samples, trial, self.space)
