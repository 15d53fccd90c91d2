"""All the fits of a run: the main one, and its variants."""

import numpy as np

from hpcgal.app.job import Job
from hpcgal.dwarf.data.stars import load_stars
from hpcgal.dwarf.output.diagnostics import DwarfDiagnostics
from hpcgal.dwarf.settings import MAIN, Settings
from hpcgal.results import Result


def compute(settings: Settings, job: Job) -> Result[DwarfDiagnostics]:
    """Collective."""
    stars = job.ranks.on_root(lambda: {name: load_stars(each, job.reporter) for name, each in settings.fits.items()})
    # The kernels and the sampler load only now, so that a fault in a table is reported at once.
    from hpcgal.dwarf.fitting.sampling import DwarfFit, sample_posterior
    from hpcgal.dwarf.fitting.setup import require_room, set_up
    from hpcgal.dwarf.model.binary_table import BinaryTabulator
    from hpcgal.dwarf.output.estimates import make_result

    require_room(job, stars.values())
    tabulator, fits = BinaryTabulator(job), dict[str, DwarfFit]()
    for name, each in settings.fits.items():
        components = each.foreground.components
        if components is None and fits and np.array_equal(stars[name].velocities, stars[MAIN].velocities):
            components = fits[MAIN].detection.choice.components  # so that their evidences can be compared
        fits[name] = sample_posterior(name, each, set_up(name, each, stars[name], components, tabulator, job), job)
    with job.timed("report"):
        return job.ranks.on_root(lambda: make_result(settings, fits, job.reporter))
