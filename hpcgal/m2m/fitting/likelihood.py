"""−χ²/2 of the data at one bar angle and pattern speed, for a user's own search."""

from functools import cache

import numpy as np

from hpcgal.app.job import Job
from hpcgal.inference.likelihood import LogLikelihood
from hpcgal.inference.priors import Uniform
from hpcgal.inference.space import Parameter
from hpcgal.m2m.fitting.driver import read_and_report
from hpcgal.m2m.fitting.groups import RankGroup
from hpcgal.m2m.fitting.memory import require_room
from hpcgal.m2m.fitting.stage import Stage
from hpcgal.m2m.model.plan import Plan
from hpcgal.m2m.output.quality import require_data
from hpcgal.m2m.settings import ScanSection, Settings, ValidationSection


def log_likelihood(settings: Settings, job: Job) -> LogLikelihood:
    """Long et al. (2013), eq. 4, added up over the data with no λ, and without the starting bar's density.

    Each new point evolves one model from the same particles. The weights are fitted, not marginalised, so this is no
    calibrated likelihood.
    """
    data, scan = read_and_report(settings, job), settings.scan
    # A self-gravitating bar is driven to its plan's speed only if the settings name a speed.
    single = ScanSection(pattern_speed=[0])
    settings = settings.model_copy(update={"scan": single, "validation": ValidationSection()})
    require_room(settings, data, job.ranks, job.device)
    group = RankGroup(settings, data, job.ranks, job)
    constraints = group.constraints
    parameters = [
        _parameter("bar_angle", scan.bar_angle, "deg", (0, 90), 180),
        _parameter(
            "pattern_speed", scan.pattern_speed or [group.snapshot["pattern_speed"]], "km/s/kpc", (0, 100), 1000
        ),
    ]

    def evolved(bar_angle: float, pattern_speed: float) -> Stage:
        use = np.ones((1, len(constraints.informative)))
        plan = Plan(pattern_speed, np.array([[bar_angle, 0, 0]]), np.array([settings.weights.mu]), use)
        return Stage({"model": plan}, {"model": group.fit("model", plan)[0]}, constraints)

    start = tuple(parameter.start for parameter in parameters)
    first = evolved(*start)
    require_data(first)
    counted = first.used & ~constraints.kinds["density"]

    @cache
    def chi2(*point: float) -> float:
        stage = first if point == start else evolved(*point)
        # A model must not gain by missing a field, so such a datum keeps the χ² that it had at the start.
        return float(np.where(stage.used, stage.each[0, 0], first.each[0, 0])[counted].sum())

    return LogLikelihood(parameters, lambda values: -chi2(values["bar_angle"], values["pattern_speed"]) / 2)


def _parameter(name: str, scanned: list[float], unit: str, usual: tuple[float, float], limit: float) -> Parameter:
    """The prior covers the scan's range. If that is one value, it covers the `usual` range, and that value."""
    ends = scanned if len(scanned) > 1 else [*scanned, *usual]
    return Parameter(name, (scanned[0] + scanned[-1]) / 2, Uniform(min(ends), max(ends)), unit, (-limit, limit))
