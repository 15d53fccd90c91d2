import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp, norm

from hpcgal import InputError, dwarf
from hpcgal.dwarf.model.binary_orbits import BinaryOrbits, field_eccentricity
from hpcgal.dwarf.model.binary_term import BASIS, FIELD_WEIGHTS, PERIODS, basis_weights, tabulate
from hpcgal.dwarf.model.orbit_draws import VelocitySeries
from hpcgal.dwarf.settings import BinariesSection
from tests.dwarf import brute_force


def term_of(days, v, errors, radius, seed=1, **binaries):
    series = VelocitySeries(
        *(np.array(values, float) for values in (days, v, errors)), np.zeros((0, len(v))), (radius, radius)
    )
    return tabulate(series, BinariesSection(**binaries), [seed], is_member=True)


def density(term, v, errors, periods, v_sys, sigma):
    variance = 1 / np.sum(np.power(errors, -2.0))
    offset, rows = np.average(v, weights=np.power(errors, -2.0)) - v_sys, basis_weights(*periods)
    shapes = norm.pdf(offset, term.means, np.sqrt(term.variances + variance + sigma**2))
    constant = np.sqrt(2 * np.pi * variance) / np.prod(np.sqrt(2 * np.pi) * np.array(errors))
    return constant * np.exp(term.ln_scale) * (rows @ term.shares @ shapes) / (rows @ term.allowed)


@pytest.mark.parametrize("periods", [(2.23, 2.3), (0.0, 0.6)])
@pytest.mark.parametrize(
    ("days", "v", "errors", "radius"),
    [
        ([0], [0], [1], 5),
        ([0, 360], [-3, 3], [4.4, 3.3], 1),
        ([0, 700], [-6, 7], [1, 1], 10),
        ([0, 99, 386, 1092], [-3, -5, -4, 9], [3, 2.6, 2.7, 1.6], 5),
    ],
)
def test_the_binary_term_matches_brute_force(days, v, errors, radius, periods):
    term = term_of(days, v, errors, radius, error=0.005)
    orbits = brute_force.velocities(days, radius, *periods, 50_000 * len(v), np.random.default_rng(1))
    assert term.error < 0.01
    for sigma, v_sys in ((0.4, 0), (0.4, 3), (4, 0), (4, -10), (10, 20)):
        expected, noise = brute_force.likelihood(orbits, v, errors, v_sys, sigma)
        assert noise < 0.1 * expected
        found = density(term, v, errors, periods, v_sys, sigma)
        assert abs(found - expected) < 3 * np.hypot(noise, 0.01 * expected)


def test_a_solved_orbit_keeps_a_small_and_honest_error():
    """Fewer than one orbit in a million from the prior fits this star."""
    rng = np.random.default_rng(3)
    days = np.sort(rng.uniform(0, 1000, 10))
    v = 15 * np.sin(2 * np.pi * days / 137) + rng.normal(size=10)
    terms = [term_of(days, v, np.ones(10), 3, seed, error=0.04) for seed in (1, 2)]
    totals = [term.ln_scale + np.log(FIELD_WEIGHTS @ term.shares.sum(axis=1)) for term in terms]
    assert max(term.error for term in terms) <= 0.04
    assert abs(totals[0] - totals[1]) < 3 * np.hypot(terms[0].error, terms[1].error)
    shares = FIELD_WEIGHTS @ terms[0].shares
    assert v.mean() - shares @ terms[0].means / shares.sum() == pytest.approx(0, abs=1.2)


def test_a_star_that_many_periods_fit_matches_brute_force():
    """Five epochs leave many aliases. `brute_force` gave this mean of exp(−χ²/2) ± 1.7e-7, from 10⁷ orbits."""
    days, v = [103, 113, 284, 699, 962], [3, -12, -16, -1, 14]
    term = term_of(days, v, np.ones(5), 2, error=0.05)
    rows = basis_weights(-1.0, 0.6)
    assert term.error <= 0.05
    found = np.exp(term.ln_scale) * (rows @ term.shares.sum(axis=1)) / (rows @ term.allowed)
    assert found == pytest.approx(1.35e-6, abs=4e-7)


@given(st.floats(-np.pi, np.pi), st.floats(0, 0.99), st.integers(0, 100_000))
def test_velocities_follow_keplers_equation_over_many_turns(anomaly, e, turns):
    e = float(np.float32(e))
    orbits, day = (
        BinaryOrbits(np.ones(1), np.float32([1]), np.float32([e]), 1.0),
        (anomaly - e * np.sin(anomaly)) / 2 / np.pi,
    )
    true_anomaly = 2 * np.arctan(np.sqrt((1 + e) / (1 - e)) * np.tan(anomaly / 2))
    expected = np.array([np.cos(true_anomaly) + e, -np.sin(true_anomaly)]) / np.sqrt(1 - e * e)
    found = orbits.sums(np.zeros(1), np.array([[day + turns, 1, 0]]))[:2, 0]
    np.testing.assert_allclose(found, expected, atol=2e-5 / (1 - e))


@given(st.floats(-1, 4), st.floats(0.5, 2.3))
def test_the_rows_add_up_to_the_log_normal(mean, width):
    periods = PERIODS[PERIODS < 7.5]
    ratio = (basis_weights(mean, width) @ BASIS)[: len(periods)] / norm.pdf(periods, mean + np.log10(365.25), width)
    near = (np.abs(periods - mean - np.log10(365.25)) < 2 * width) & (periods > -0.8)
    assert np.ptp(ratio[near]) < 0.01 * ratio[near].mean()


def test_the_sun_and_jupiter_and_eggletons_lobe():
    orbits = BinaryOrbits(np.array([4332.6, 365.256]), np.float32([9.546e-4, 1]), np.float32([0, 0.5]), 1.0)
    assert orbits.edge_on_velocity(np.zeros(2), np.zeros(2), np.zeros(2))[0] == pytest.approx(0.01247, rel=2e-3)
    assert orbits.roche_radius()[1] == pytest.approx(215.03 * 2 ** (1 / 3) * 0.5 * 0.3789, rel=1e-3)
    assert field_eccentricity(np.linspace(0, 1, 9999), np.full(9999, 100)).mean() == pytest.approx(0.31, abs=0.003)


def test_mock_binaries_move_as_brute_force_ones_do():
    mock = {"members": 40_000, "foreground": 0, "sigma": 0, "v_sys": 0, "epochs": 1, "v_error": 1e-6}
    mock |= {"binary_fraction": 1, "period_mean": -0.5, "period_width": 1}
    table = dwarf.mock_table({"mock": mock, "binaries": {"radii": [(0, 10), (5, 10)]}})
    expected = brute_force.velocities([0], 10, -0.5, 1, 60_000, np.random.default_rng(1))[0]
    assert ks_2samp(table["v"], expected).pvalue > 0.01


def test_the_distributions_can_be_replaced():
    def planets(quantile, period):
        return np.full_like(period, 1e-4)

    term = term_of([0], [0], [1], 1, mass_ratio=planets)
    assert density(term, [0], [1], (0, 1), 2, 1) == pytest.approx(norm.pdf(2, 0, 2**0.5), rel=0.02)
    with pytest.raises(InputError, match=r"binaries\.eccentricity: must return"):
        term_of([0], [0], [1], 1, eccentricity=lambda quantile, period: 2 * quantile)
