"""The steps of a fit, from tables to a result."""

from hpcgal.app.job import Job
from hpcgal.jeans.data.reading import read_catalogue
from hpcgal.jeans.output.diagnostics import JeansDiagnostics
from hpcgal.jeans.settings import Settings
from hpcgal.results import Result


def compute(settings: Settings, job: Job) -> Result[JeansDiagnostics]:
    """Collective."""
    # The tables come first, so that a fault in them is reported before SciPy and emcee load.
    with job.timed("read"):
        catalogue = read_catalogue(settings, job)
    from hpcgal.jeans.fitting.analysis import analyse
    from hpcgal.jeans.output.estimates import report

    analysis = analyse(catalogue, settings, job)
    with job.timed("report"):
        return report(analysis, settings, job.reporter)
