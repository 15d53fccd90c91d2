"""Small fits, and stars drawn without the package's own mock."""

import numpy as np
from scipy.stats import gennorm

from hpcgal import mixing
from hpcgal.mixing.data.stars import DistributedStars, SampleScales
from hpcgal.mixing.model.likelihood import FitSetup, MixingLikelihood
from hpcgal.mixing.model.trials import PotentialFamily
from hpcgal.runtime.devices import CPU
from hpcgal.runtime.ranks import Ranks
from studies import INPUTS


def settings(name, *overrides):
    return mixing.Settings.read(INPUTS / f"mixing_{name}.toml", overrides)


def fit(given, stars=None, device="cpu"):
    return mixing.fit(stars, given, device=device, quiet=True)


def likelihood_of(given, xv):
    """And the space of its parameters."""
    given, count = mixing.Settings.of(given), xv.shape[1]
    family = PotentialFamily(given.potential, given.dimensions, scales := SampleScales.of(xv, given.dimensions))
    return MixingLikelihood(
        FitSetup(given, family, CPU, count), DistributedStars(xv / scales.rows, count, Ranks())
    ), family.space


def isothermal(count, alpha=1.5, seed=0):
    """f ∝ exp(−E) in Φ = ½|x|^α."""
    random, xv = np.random.default_rng(seed), np.zeros((6, count))
    xv[0], xv[3] = (
        gennorm.rvs(alpha, scale=2 ** (1 / alpha), size=count, random_state=random),
        random.normal(size=count),
    )
    return xv


def assert_recovers(result, **truth):
    for name, value in (truth or result.diagnostics["truth"]).items():
        found = result.estimates[name]
        assert abs(found.value - value) < 2.5 * (found.high - found.low) / 2, (name, found, value)


def disc(x, mass, height=0.3):
    return -4.30091727e-6 * mass / np.hypot(np.hypot(x[:, 0], x[:, 1]), 3 + np.hypot(x[:, 2], height))


def lopsided(x, centre, depth):
    return depth * np.sqrt(1 + (x[:, 0] - centre) ** 2)


def fading(x, v):
    return np.exp(-(x[:, 0] ** 2) / 4) * (x[:, 0] > -1)
