"""The main fit's likelihood (Martinez et al. 2011, eqs. 4 and 22) as a function, for a user's own sampler."""

import numpy as np

from hpcgal.app.job import Job
from hpcgal.dwarf.data.stars import load_stars
from hpcgal.dwarf.settings import MAIN, Settings
from hpcgal.inference.likelihood import LogLikelihood


def log_likelihood(settings: Settings, job: Job) -> LogLikelihood:
    """Collective, though calls of the result are not.

    It is the function that the nested sampler explores, over the parameters that [priors] leaves free. They start
    at the peak that the search for the galaxy finds.
    """
    stars = job.ranks.on_root(lambda: load_stars(settings, job.reporter))
    # The kernels load only now, so that a fault in a table is reported at once.
    from hpcgal.dwarf.fitting.priors import parameter_space
    from hpcgal.dwarf.fitting.search import starting_values
    from hpcgal.dwarf.fitting.setup import require_room, set_up
    from hpcgal.dwarf.model.binary_table import BinaryTabulator

    require_room(job, [stars])
    model, detection, priors = set_up(MAIN, settings, stars, settings.foreground.components, BinaryTabulator(job), job)
    space = parameter_space(priors, starting_values(model, detection), stars.metallicity_unit)

    def ln_likelihood(free: dict[str, float]) -> float:
        values = free | space.fixed
        columns = np.array(list(values.values()), float)[:, None]
        return float(model.ln_likelihood(dict(zip(values, columns, strict=True)), detection.choice.full)[0])

    return LogLikelihood(space.free, ln_likelihood)
