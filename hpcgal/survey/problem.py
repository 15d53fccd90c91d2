"""What a fit needs in every potential, by either route: the survey, its stars, the form of f and the sample points."""

from functools import cached_property

from hpcgal.app.job import Job
from hpcgal.potentials import Potential
from hpcgal.survey.data import read_stars
from hpcgal.survey.distribution import distribution_function
from hpcgal.survey.galaxy import Galaxy, survey_in
from hpcgal.survey.likelihood import Likelihood, parameter_space
from hpcgal.survey.mock import saved_mock
from hpcgal.survey.samples import Samples
from hpcgal.survey.settings import Settings


class Problem:
    """Collective. A mock is saved in the run's folder, and read back like any other table."""

    def __init__(self, settings: Settings, job: Job) -> None:
        self.settings, self.job = settings, job
        self.survey = survey_in(self.potential(), settings)
        self.df = distribution_function(settings.df, self.survey.sun.radius)
        self.space = parameter_space(self.df, settings.df)
        data_sets = {"data": settings.data.model_copy(update={"file": settings.data.file or saved_mock(settings, job)})}
        data_sets |= {f"extra_data.{name}": extra for name, extra in settings.extra_data.items()}
        with job.timed("read"):
            self.stars, self.census = read_stars(data_sets, self.survey, job.ranks)
        for line in self.census.lines:
            job.reporter.say(line)
        for warning in self.census.warnings:
            job.reporter.warn(warning)

    @cached_property
    def samples(self) -> Samples:
        settings, job = self.settings, self.job
        with job.timed("sampling"):
            return Samples(self.stars, self.survey, settings.sampling, settings.seed, job.ranks, job.device)

    def potential(self, /, **scanned: float) -> Potential:
        """Parameters that are not given are in the middle of the scan."""
        return self.settings.potential.build(**self.settings.middle | scanned)

    def likelihood(self, potential: Potential) -> Likelihood:
        samples = self.samples
        with self.job.timed("potentials"):
            galaxy = Galaxy(potential, self.df, self.survey.sun, self.job.device)
        with self.job.timed("actions"):
            return Likelihood(samples, galaxy, self.space)
