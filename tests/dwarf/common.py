from astropy.table import Table

from hpcgal.app.job import Job
from hpcgal.app.progress import Reporter
from hpcgal.dwarf import Settings, fit
from hpcgal.dwarf.data.stars import load_stars
from hpcgal.runtime.devices import CPU
from hpcgal.runtime.ranks import Ranks

QUICK = {"sampler": {"live_points": 300}, "binaries": {"error": 0.1}}
SINGLE = QUICK | {"binaries": {"enabled": False}}


def quiet_job():
    return Job(Ranks(), CPU, Reporter(speaks=False))


def written(folder, columns, name="stars.ecsv"):
    Table(columns).write(folder / name, overwrite=True)
    return {"file": folder / name}


def loaded(**tables):
    """The stars, and the warnings that they drew."""
    reporter = Reporter(speaks=False)
    return load_stars(Settings.of(tables), reporter), reporter.warnings


def fitted(**tables):
    return fit(None, tables, quiet=True)


def recovers(estimate, truth):
    """Within 2.5 of its own errors."""
    return abs(estimate.value - truth) < 2.5 * max(estimate.high - estimate.value, estimate.value - estimate.low)
