"""The vectorised likelihood against one written star by star, with full covariance matrices."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import multivariate_normal, norm

from hpcgal.dwarf import Settings
from hpcgal.dwarf.fitting.priors import PERIOD_PRIORS, prior_from
from hpcgal.dwarf.model.binary_table import BinaryTabulator
from hpcgal.dwarf.model.membership import MembershipModel
from hpcgal.dwarf.model.profiles import profile_of
from tests.dwarf import brute_force
from tests.dwarf.common import loaded, quiet_job, written

SPECTRA = {
    "star": list("aabbbcdde"),
    "mjd": [0, 300, 0, 40, 500, 0, 0, 300, 0],
    "v": [101, 104, 95, 99, 88, 20, -40, -30, 112.0],
    "v_error": [2, 3, 1.5, 2, 2.5, 4, 2, 2, 3],
    "instrument": list("xyxxyyxyx"),
    "radius": [5, 5, 20, 20, 20, 60, 45, 45, 33],
    "abs_mag": [2.0] * 9,
    "ew": [2.1, 2.6, 3, np.nan, np.nan, 5, 4.4, 4.0, np.nan],
    "ew_error": [0.3, 0.4, 0.5, np.nan, np.nan, 0.2, 0.3, 0.3, np.nan],
    "pmra": [1, 1, 1.3, 1.3, 1.3, 8, np.nan, np.nan, -2],
    "pmdec": [-2, -2, -1.5, -1.5, -1.5, 3, np.nan, np.nan, 0],
    "pmra_error": [0.3] * 9,
    "pmdec_error": [0.5] * 9,
    "pmra_pmdec_corr": [0.4] * 9,
}
GALAXY = {"sigma": 4, "v_sys": 100, "density_ratio": 6, "scale_radius": 25, "slope": 4, "metallicity": 2.5}
GALAXY |= {"metallicity_spread": 0.6, "pmra": 1.1, "pmdec": -1.8}
STREAM = {"sigma": 7, "v_sys": 110, "density_ratio": 0.5, "metallicity": 3, "metallicity_spread": 1, "pmra": -1.5}
STREAM |= {"pmdec": 0}
FOREGROUND = {"v_1": 0, "sigma_1": 40, "v_2": 50, "sigma_2": 110, "share_2": 0.3, "metallicity": 4.5, "pmra": 2}
FOREGROUND |= {"metallicity_spread": 0.7, "metallicity_2": 3.5, "metallicity_spread_2": 1.2, "pmdec": 1, "pm_spread": 3}
VALUES = GALAXY | {f"third_{key}": value for key, value in STREAM.items()} | {"offset_y": 1.5}
VALUES |= {f"foreground_{key}": value for key, value in FOREGROUND.items()}
BINARIES = {"binary_fraction": 0.6, "period_mean": 1.0, "period_width": 1.5}


def evaluate(model, values, full=False):
    return model.ln_likelihood({name: np.array([value], float) for name, value in values.items()}, full)[0]


def model_of(folder, binaries, zero_point=0.0):
    tables = {"data": written(folder, SPECTRA), "galaxy": {"distance": 20}}
    stars, settings = loaded(**tables)[0], Settings.of(tables)
    stars = replace(stars, velocities=stars.velocities - zero_point * stars.instrument_flags[0])
    table = BinaryTabulator(quiet_job()).table("main", stars, settings) if binaries else None
    return MembershipModel(stars, table, settings, np.array([zero_point]))


def expected(full, binaries, offset):
    total, rng = 0, np.random.default_rng(1)
    for label in "abcde":
        star = {name: np.array(values)[np.array(SPECTRA["star"]) == label] for name, values in SPECTRA.items()}
        v, known = star["v"] - offset * (star["instrument"] == "y"), np.isfinite(star["ew"])
        member = brute_force.velocities(star["mjd"], 4.7, 1.0, 1.5, 30_000, rng) if binaries else None
        field = brute_force.velocities(star["mjd"], 0.8, 2.23, 2.3, 30_000, rng) if binaries else None

        def velocity(mean, sigma, orbits, fraction, star=star, v=v):
            single = multivariate_normal.pdf(v, np.full(len(v), mean), np.diag(star["v_error"] ** 2) + sigma**2)
            if orbits is None:
                return single
            return (1 - fraction) * single + fraction * brute_force.likelihood(orbits, v, star["v_error"], mean, sigma)[
                0
            ]

        def metallicity(mean, spread, ew=star["ew"][known], precision=star["ew_error"][known] ** -2):
            return (
                norm.pdf(ew @ precision / precision.sum(), mean, np.hypot(spread, precision.sum() ** -0.5))
                if ew.size
                else 1
            )

        def motion(mean, spread, pm=(star["pmra"][0], star["pmdec"][0])):
            covariance = np.array([[0.09, 0.06], [0.06, 0.25]]) + spread**2 * np.eye(2)
            return 1 if np.isnan(pm[0]) else multivariate_normal.pdf(pm, mean, covariance)

        def profile(radius):
            return 6 * (1 + (radius / 25) ** 2) ** -1.5

        galaxy = velocity(100, 4, member, 0.6) * metallicity(2.5, 0.6) * motion([1.1, -1.8], 4 / 4.74047 / 20)
        stream = velocity(110, 7, member, 0.6) * metallicity(3, 1) * motion([-1.5, 0], 7 / 4.74047 / 20)
        disc, halo = (
            velocity(0, 40, field, 0.5) * metallicity(4.5, 0.7),
            velocity(50, 110, field, 0.5) * metallicity(3.5, 1.2),
        )
        foreground = (0.7 * disc + 0.3 * halo) * (0.7 * motion([2, 1], 3) + 0.3 * motion([2, 1], 9))
        here = profile(star["radius"][0])
        everyone = quad(lambda radius: 2 * np.pi * radius * (profile(radius) + 1.5), 0, 60)[0] if full else here + 1.5
        total += np.log((here * galaxy + 0.5 * stream + foreground) / everyone)
    return total


@pytest.mark.parametrize("full", [False, True])
def test_every_term_but_the_binaries_is_exact(full, tmp_path):
    assert evaluate(model_of(tmp_path, False), VALUES, full) == pytest.approx(expected(full, False, 1.5), abs=1e-4)


@pytest.mark.parametrize("count", [1, 63, 130])
def test_a_sets_value_does_not_depend_on_its_company(count, tmp_path):
    model, sigmas = model_of(tmp_path, False), np.linspace(1, 9, count)
    values = {name: np.full(count, float(value)) for name, value in VALUES.items()} | {"sigma": sigmas}
    alone = [evaluate(model, VALUES | {"sigma": sigma}) for sigma in sigmas]
    np.testing.assert_array_equal(model.ln_likelihood(values, False), alone)


def test_a_sersic_profile_sets_the_odds_and_the_memberships(tmp_path):
    tables = {
        "data": written(tmp_path, {"star": [1, 2, 3], "v": [1.0, 4, 9], "v_error": [1.0] * 3, "radius": [0, 9, 30]})
    }
    model = MembershipModel(loaded(**tables)[0], None, Settings.of(tables), np.zeros(0))
    values = {"sigma": 3, "v_sys": 2, "density_ratio": 5, "scale_radius": 10, "sersic_index": 2}
    values |= {"foreground_v_1": 0, "foreground_sigma_1": 30}
    odds = 5 * np.exp(-3.67206 * np.sqrt([0, 0.9, 3]))
    galaxy, foreground = odds * norm.pdf([1, 4, 9], 2, 10**0.5), norm.pdf([1, 4, 9], 0, 901**0.5)
    assert evaluate(model, values) == pytest.approx(np.log((galaxy + foreground) / (1 + odds)).sum(), abs=1e-4)
    found = model.ln_memberships({name: np.full(70, float(value)) for name, value in values.items()})
    np.testing.assert_allclose(np.exp(found[0, 0]), galaxy / (galaxy + foreground), rtol=1e-4)


def test_binaries_of_members_and_foreground_match_brute_force_as_the_zero_point_moves(tmp_path):
    truth = expected(False, True, 1.5)
    assert abs(truth - expected(False, False, 1.5)) > 0.3
    for zero_point in (1.5, 0.5):
        assert evaluate(model_of(tmp_path, True, zero_point), VALUES | BINARIES) == pytest.approx(truth, abs=0.05)


@pytest.mark.parametrize("shape", [{}, {"slope": 3.0}, {"slope": 7.5}, {"sersic_index": 0.6}, {"sersic_index": 3.0}])
def test_profiles_hold_the_light_that_quadrature_finds(shape):
    profile = profile_of({name: np.array(value) for name, value in shape.items()})

    def light(edge):
        power, sersic, inverse = profile.shape
        return quad(lambda x: 2 * x * (1 + x * x) ** -power * np.exp(-sersic * x**inverse), 0, edge)[0]

    assert profile.enclosed(2.5) == pytest.approx(light(2.5), rel=1e-4)
    assert light(profile.half_radius(2.5)) == pytest.approx(light(2.5) / 2, rel=1e-4)
    if "slope" not in shape:
        assert profile.half_radius(np.inf) == pytest.approx(1)


def test_a_users_foreground_is_shifted_and_stretched(tmp_path):
    rng = np.random.default_rng(1)
    sample = np.r_[rng.normal(0, 30, 12_000), rng.normal(100, 90, 8000)]
    spectra = {"star": [1, 2, 3], "v": [-60.0, 10, 150], "v_error": [1.0] * 3}
    tables = {"data": written(tmp_path, spectra), "foreground": written(tmp_path, {"v": sample}, "sample.ecsv")}
    stars = loaded(**tables)[0]
    model = MembershipModel(stars, None, Settings.of(tables), np.zeros(0))
    values = {"sigma": 1, "v_sys": 900, "density_ratio": 1e-6, "foreground_shift": -20, "foreground_stretch": 1.2}
    original = 40 + (stars.v + 20 - 40) / 1.2
    truth = np.log((0.6 * norm.pdf(original, 0, 30) + 0.4 * norm.pdf(original, 100, 90)) / 1.2).sum()
    assert evaluate(model, values) == pytest.approx(truth, abs=0.15)


def test_the_composite_prior_adds_up_to_the_fields_periods_and_the_others_favour_short_ones():
    levels = np.linspace(0.0005, 0.9995, 1000)
    means = {name: prior_from("period_mean", prior).quantile(levels) for name, prior in PERIOD_PRIORS.items()}
    assert np.sqrt(means["composite"].var() + np.mean(np.linspace(0.5, 2.3) ** 2)) == pytest.approx(2.3, abs=0.06)
    assert 365.25 * 10 ** means["flat"].min() == pytest.approx(7, rel=0.02)
    assert 365.25 * 10 ** np.median(means["exponential"]) == pytest.approx(14, rel=0.01)
