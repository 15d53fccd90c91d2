import numpy as np
import pytest

from hpcgal.inference.least_squares import fit_in_cube
from hpcgal.mixing.data.mock import draw_mock
from hpcgal.mixing.model import likelihood as module
from tests.mixing.common import fading, isothermal, likelihood_of, settings


def peak(given, xv):
    likelihood, space = likelihood_of(given, xv)
    return space.values(fit_in_cube(likelihood.residuals, space.start).cube)


@pytest.mark.parametrize("kernel", [{}, {"shape": "epanechnikov"}, {"position_width": 2, "velocity_width": 1.5}])
def test_the_peak_is_unbiased_even_with_a_kernel_as_wide_as_the_sample(kernel):
    """The error is about 0.005."""
    given = {"kernel": kernel | {"points": 32}, "averaging": {"periods": 1, "snapshots": 6}}
    assert peak(given, isothermal(100_000))[0] == pytest.approx(1.5, abs=0.0125)


def test_the_likelihood_is_smooth_among_chaotic_orbits():
    given = settings("triaxial", "mock.count=4000")
    likelihood, space = likelihood_of(given, draw_mock(given))
    flattening = np.linspace(0.43, 0.55, 15)  # two errors to each side
    heights = np.array([likelihood(space.cube([0.81, value, 2e4])) for value in flattening])
    ripple = heights - np.polynomial.Polynomial.fit(flattening, heights, 4)(flattening)
    assert ripple.std() < 0.01 * np.ptp(heights)


def test_no_answer_depends_on_units():
    given = settings("halo", "mock.count=500", 'potential.fit=["speed", "inner_slope"]')
    xv = draw_mock(given)
    scaled = peak(given, xv * np.repeat([1e-7, 300], 3)[:, None])
    np.testing.assert_allclose(scaled, peak(given, xv) * [300, 1], rtol=1e-3)


@pytest.mark.parametrize("length", [1e-3, 300])
def test_a_power_laws_amplitude_is_found_far_from_one_kpc(length):
    given, xv = {"potential": {"fit": ["alpha", "amplitude"]}, "kernel": {"points": 32}}, isothermal(4000, alpha=3)
    (alpha, amplitude), scaled = peak(given, xv), peak(given, xv * np.repeat([length, 10], 3)[:, None])
    np.testing.assert_allclose([scaled[0], scaled[1] * length ** scaled[0] / 100], [alpha, amplitude], rtol=0.03)


def test_a_selection_is_allowed_for_even_where_it_is_zero():
    xv = isothermal(60_000)
    seen = xv[:, np.random.default_rng(1).random(60_000) < fading(xv[:1].T, None) * (abs(xv[0]) < 2.5)]
    quick = {"kernel": {"points": 32}, "averaging": {"periods": 1, "snapshots": 6}}
    quick |= {"potential": {"fit": "amplitude", "values": {"alpha": 1.5}}}
    known = quick | {"selection": {"function": fading, "distance": [0, 2.5]}}
    assert peak(known, seen)[0] == pytest.approx(0.5, rel=0.06)
    assert peak(quick, seen)[0] > 0.8


def test_a_turning_bar_is_recovered_through_a_selection():
    mocks = [settings("bar", "mock.count=1500", "data.velocity_error=0", f"seed={seed}") for seed in range(1, 13)]
    peaks = np.array([peak(given, draw_mock(given)) for given in mocks])
    errors = peaks.std(axis=0, ddof=1) / np.sqrt(len(peaks))
    assert (abs(peaks.mean(axis=0) - [40, 0.5, 200]) < 2.5 * errors).all()
    assert errors[0] < 5


def test_a_potential_does_not_win_by_sending_the_stars_out_of_sight():
    given = settings("1d", "mock.count=2000", "selection.distance=[0.3, 2.5]")
    likelihood, space = likelihood_of(given, draw_mock(given))
    assert likelihood(space.cube([1.5])) > max(likelihood(space.cube([alpha])) for alpha in (0.2, 0.4, 0.7)) + 3


def test_snapshots_are_made_a_few_at_a_time_and_that_changes_no_bit(monkeypatch):
    likelihood, space = likelihood_of({}, isothermal(1000))
    whole, held, kernel_sums = likelihood(space.start), [], module.kernel_sums
    monkeypatch.setitem(module.MAX_SOURCES, False, 21 * 64)
    monkeypatch.setattr(module, "kernel_sums", lambda *given: held.append(given[1].shape[1]) or kernel_sums(*given))
    assert likelihood(space.start) == whole
    assert max(held) == 1536
