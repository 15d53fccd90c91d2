"""A fit, by the route that the settings choose."""

from hpcgal.app.job import Job
from hpcgal.results import Result
from hpcgal.survey.fitting.scan import fit_with_staeckel_actions
from hpcgal.survey.output.diagnostics import SurveyDiagnostics
from hpcgal.survey.settings import Settings


def compute(settings: Settings, job: Job) -> Result[SurveyDiagnostics]:
    if settings.tori is None:
        return fit_with_staeckel_actions(settings, job)
    from hpcgal.survey.fitting.tori.driver import fit_with_tori

    return fit_with_tori(settings, settings.tori, job)
