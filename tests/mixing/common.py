"""Small fits, and stars drawn without the package's own mock."""

import numpy as np
from scipy.stats import gennorm

from hpcgal import mixing
from hpcgal.app.old_run import run_job
from hpcgal.mixing.fit import fit
from hpcgal.mixing.likelihood import Likelihood, Problem
from hpcgal.mixing.stars import Scales, Stars
from hpcgal.mixing.trials import Family
from hpcgal.runtime.devices import CPU
from hpcgal.runtime.ranks import Ranks
from studies import INPUTS


def settings(name, *overrides):
    return mixing.Settings.read(INPUTS / f"mixing_{name}.toml", overrides)


def run(given, folder, device="cpu", resume=False):
    """With no figures."""
    return run_job("mixing", mixing.Settings.of(given), fit, lambda result: (), folder, device, resume)


def likelihood_of(given, xv):
    """And the box of its parameters."""
    given, count = mixing.Settings.of(given), xv.shape[1]
    family = Family(given.potential, given.dimensions, scales := Scales.of(xv, given.dimensions))
    return Likelihood(Problem(given, family, CPU, count), Stars(xv / scales.rows, count, Ranks())), family.box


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
