"""The likelihood of the first force law, for a user's own sampler."""

from dataclasses import replace

import numpy as np

from hpcgal.app.job import Job
from hpcgal.inference.likelihood import LogLikelihood
from hpcgal.jeans.data.reading import read_catalogue
from hpcgal.jeans.settings import Settings


def log_likelihood(settings: Settings, job: Job) -> LogLikelihood:
    """Collective. Each parameter starts at the best fit.

    For exponential tracers this is Zhang et al. (2013), eq. 25, with each ν₀ at its best. Flexible tracers' own
    parameters are integrated out. Jeffreys's prior is a joint one, so it is not among the parameters' priors.
    """
    catalogue = read_catalogue(settings, job)
    from hpcgal.jeans.fitting.analysis import main_fit

    fit = main_fit(catalogue, settings, job)[1]
    if not fit.tracers.converged:
        job.reporter.warn("no best tracer model was found, so this likelihood may be wrong; narrow volume.heights")

    def ln_likelihood(values: dict[str, float]) -> float:
        with np.errstate(all="ignore"):  # a scale height may be 0
            residuals = fit.tracers.residuals(fit.law, fit.values(np.array([list(values.values())])))[0]
            return -0.5 * float(residuals @ residuals)

    pairs = zip(fit.parameters, fit.best.tolist(), strict=True)
    return LogLikelihood([replace(parameter, start=best) for parameter, best in pairs], ln_likelihood)
