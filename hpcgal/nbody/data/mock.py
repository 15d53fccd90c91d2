"""The disc that a run starts from."""

from astropy.table import Table

from hpcgal.app.job import Job
from hpcgal.nbody.data.table import as_table
from hpcgal.nbody.model.disc import disc_moments, sample_disc
from hpcgal.nbody.model.gravity import Gravity
from hpcgal.nbody.settings import Settings


def mock_table(settings: Settings, job: Job) -> Table:
    disc = settings.disc
    moments = disc_moments(disc, Gravity(job.device, job.ranks, settings.mesh, settings.rigid, disc.mass))
    return as_table(sample_disc(disc, moments, settings.seed, range(settings.particles.count)), disc.mass)
