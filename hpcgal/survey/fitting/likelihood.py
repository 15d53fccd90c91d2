"""The likelihood of the potential and f together (McMillan & Binney 2013, eq. 18), for a user's own sampler."""

import math
from dataclasses import replace

import numpy as np

from hpcgal.app.job import Job
from hpcgal.app.potential_settings import unit_of
from hpcgal.errors import InputError
from hpcgal.inference.likelihood import LogLikelihood
from hpcgal.inference.priors import Uniform
from hpcgal.inference.space import Parameter
from hpcgal.survey.fitting.objective import StaeckelLikelihood
from hpcgal.survey.fitting.potential_values import disc_scales, stated_values
from hpcgal.survey.fitting.problem import SurveyProblem
from hpcgal.survey.fitting.tori.driver import problem_for_tori
from hpcgal.survey.fitting.tori.table import TorusTables
from hpcgal.survey.model.populations import OUTLIER_FRACTIONS
from hpcgal.survey.settings import Settings


class JointLikelihood:
    """Collective. Keeps the actions in the last potential, so that a change of f alone is cheap."""

    def __init__(self, problem: SurveyProblem, at_start: StaeckelLikelihood | None = None) -> None:
        settings, space, self._problem = problem.settings, problem.space.bounded, problem
        scanned, taken = _scanned_parameters(problem), {*settings.scan, *disc_scales(settings)}
        self._of_df = [replace(each, name="df_" * (each.name in taken) + each.name) for each in space.parameters]
        self.parameters = scanned + [each for each, is_free in zip(self._of_df, space.is_free, strict=True) if is_free]
        self._point = {each.name: each.start for each in scanned}
        self._last: StaeckelLikelihood | None = at_start or problem.likelihood(problem.potential(**self._point))

    def __call__(self, named: dict[str, float]) -> float:
        values = np.array([named.get(each.name, each.start) for each in self._of_df], float)
        if not (np.isfinite(values).all() and values[-len(OUTLIER_FRACTIONS) :].sum() <= 1):
            return -math.inf
        point = {name: named[name] for name in self._point}
        if self._last is None or point != self._point:
            self._last, self._point = None, point  # frees the old actions first
            try:
                self._last = self._problem.likelihood(self._problem.potential(**point))
            except InputError:  # there is no such potential, or it is no Galaxy
                return -math.inf
        return self._last.ln_likelihood(values)


def log_likelihood(settings: Settings, job: Job) -> LogLikelihood:
    if settings.tori is None:
        joint = JointLikelihood(SurveyProblem(settings, job))
    elif settings.scanned:
        raise InputError(
            "scan: a likelihood by tori holds in one potential; give each parameter one value, or take [tori] out"
        )
    else:
        problem = problem_for_tori(settings, settings.tori, job)
        joint = JointLikelihood(problem, TorusTables(problem, settings.tori, [{}]).likelihood(0))
    return LogLikelihood(joint.parameters, joint)


def _scanned_parameters(problem: SurveyProblem) -> list[Parameter]:
    """Each starts at its value in [potential] if that is within the scan, and otherwise in the scan's middle."""
    settings, parameters = problem.settings, []
    # A user's function may have no default for what is scanned.
    stated = stated_values(settings, problem.potential() if settings.potential.function else settings.potential.build())
    for name, (low, *_, high) in settings.scanned.items():
        start = stated[name] if low <= stated.get(name, math.nan) <= high else settings.middle[name]
        parameters.append(Parameter(name, start, Uniform(low, high), unit_of(name)))
    return parameters
