"""Small surveys, and a distribution function whose likelihood has a closed form."""

from functools import cache

import numpy as np

from hpcgal.runtime.ranks import Ranks
from hpcgal.survey import Settings, mock_table
from hpcgal.survey.data.catalogue import StarCatalogue
from hpcgal.survey.data.observer import survey_in
from hpcgal.survey.data.tables import read_stars

K = 4.740470463533348
# An analytic Galaxy is ready at once, where the paper's takes a tenth of a second.
QUICK = {
    "parts": {
        "disc": {"kind": "miyamoto_nagai", "mass": 7e10, "scale_length": 3.0, "scale_height": 0.3},
        "halo": {"kind": "nfw", "scale_density": 1.2e7, "scale_radius": 17},
    }
}
PAPER_SUN = {"distance": 8.5, "height": 0, "peculiar_velocity": [11.1, 12.24, 7.25]}
SMALL = {
    "sun": PAPER_SUN,
    "potential": QUICK,
    "scan": {"disc_scale_height": [0.03, 0.3, 1.0]},
    "sampling": {"star_points": 16, "incomplete_points": 32, "volume_points": 2**16},
    "mock": {"count": 2000},
}


def survey_of(**sections):
    settings = Settings.of(SMALL | sections)
    return survey_in(settings.potential.build(), settings)


def read(file, data=None, **sections):
    settings = Settings.of(SMALL | sections | {"data": {"file": file} | (data or {})})
    return read_stars({"data": settings.data}, survey_of(**sections), Ranks())


@cache
def _small_mock():
    return mock_table(SMALL)


def small_mock():
    return _small_mock().copy()


def one_star(values, errors, correlations=(0, 0, 0), l=50.0, b=45.0, mag=14.0, copies=1):
    parts = l, b, mag, values, errors, correlations
    return StarCatalogue(
        *(np.repeat(np.array(part, float)[..., None], copies, -1) for part in parts), np.zeros((3, copies))
    )


def paper_luminosity(magnitude):
    polynomial = -14.9 + 21 * magnitude - 5.4 * magnitude**2 + 0.59 * magnitude**3 - 0.019 * magnitude**4
    return polynomial * (magnitude >= 1) * (magnitude <= 19) / 980.4276


MEAN, SIGMA = np.array([0, 215.0, 0]), np.array([40.0, 30, 25])


def slab(z):
    return np.exp(-((z / 0.8) ** 2) / 2)


def gaussian_slab(xv):
    """A density `slab` with Gaussian velocities."""
    return (
        slab(xv[2]) * np.exp(-(((xv[3:].T - MEAN) / SIGMA) ** 2).sum(axis=-1).T / 2) / (2 * np.pi) ** 1.5 / SIGMA.prod()
    )


def one_disc(orbits, length, sigma_r, sigma_z):
    cold = np.exp(0.9 * np.minimum(orbits.R_c - 8.5, 50) / length)
    exponent = (
        cold * (orbits.kappa * orbits.J_r / sigma_r**2 + orbits.nu * orbits.J_z / sigma_z**2) + orbits.R_c / length
    )
    return orbits.omega * orbits.nu / orbits.kappa * cold**2 * (1 - np.tanh(orbits.L_z / 10)) * np.exp(-exponent)
