"""The sample points against quadrature, and the geometry against astropy."""

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import CartesianDifferential, Galactocentric, SkyCoord
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from hpcgal.observations.frames import direction, to_galactic, to_icrs
from hpcgal.survey.model.quasi_random import TabulatedDensities, long_tailed
from hpcgal.survey.model.sightlines import SHIFTS, Sightlines, _ln_integral
from hpcgal.survey.model.volume import SobolSet, SurveyVolume
from tests.survey.common import MEAN, SIGMA, K, gaussian_slab, one_star, paper_luminosity, slab, survey_of

NAN = np.nan


@given(st.floats(0, 360), st.floats(-90, 90))
def test_galactic_coordinates_match_astropys(ra, dec):
    l, b = to_galactic(np.array(ra), np.array(dec))
    np.testing.assert_allclose(direction(l, b), SkyCoord(ra, dec, unit="deg").galactic.cartesian.xyz, atol=3e-7)
    np.testing.assert_allclose(direction(*to_icrs(l, b)), direction(ra, dec), atol=1e-12)


def test_an_exact_star_is_where_astropy_puts_it():
    survey = survey_of(sun={"distance": 8.2, "height": 0.1})
    star = one_star([0.8, 7, -11, 35], [0] * 4)
    found = Sightlines(star, survey).points(np.full((SHIFTS, 1), 0.3), 2).xv[:, 0, 0]
    ra, dec = to_icrs(star.l[0], star.b[0]) * u.deg
    motion = {"pm_ra_cosdec": 7 * u.mas / u.yr, "pm_dec": -11 * u.mas / u.yr, "radial_velocity": 35 * u.km / u.s}
    sun = CartesianDifferential(np.array(survey.sun.velocity) * u.km / u.s)
    frame = Galactocentric(galcen_distance=8.2 * u.kpc, z_sun=0.1 * u.kpc, galcen_v_sun=sun)
    expected = SkyCoord(ra, dec, distance=1.25 * u.kpc, **motion).transform_to(frame)
    np.testing.assert_allclose(found[:3], expected.cartesian.xyz.value, atol=1e-5)
    np.testing.assert_allclose(found[3:], expected.velocity.d_xyz.value, atol=1e-3)


def test_the_luminosity_function_is_equation_13():
    magnitudes = np.array([0.99, 1, 4.3, 12, 18.9, 19.01])
    np.testing.assert_allclose(survey_of().luminosity(magnitudes), paper_luminosity(magnitudes), atol=1e-7)


@given(st.lists(st.floats(0, 1e3), min_size=2, max_size=9), st.floats(0.01, 0.99))
def test_draws_report_their_own_density(heights, quantile):
    quantiles, table = (
        quantile + np.array([-1e-9, 0, 1e-9]),
        TabulatedDensities(np.array([np.ones(len(heights)), heights])),
    )
    x, density = table.draw(1, quantiles)
    assert 0 <= x[1] <= 1
    assert 2e-9 / (x[2] - x[0]) == pytest.approx(density[1], rel=0.01)
    x, jacobian = long_tailed(quantiles, skew=0.3)
    assert (x[2] - x[0]) / 2e-9 == pytest.approx(jacobian[1], rel=1e-4)


def by_quadrature(star, sun):
    """Over distance, with the covariance of all four measurements as one matrix."""
    values, errors = star.values[:, 0], np.nan_to_num(star.errors[:, 0])
    correlation = np.eye(4)
    correlation[[0, 0, 1], [1, 2, 2]] = correlation[[1, 2, 2], [0, 0, 1]] = star.correlations[:, 0]
    ra, dec = to_icrs(star.l[0], star.b[0])
    steps = SkyCoord(
        ra + np.array([0, 1e-6, 0]), dec + np.array([0, 0, 1e-6]), unit="deg"
    ).galactic.cartesian.xyz.value.T
    axes = np.array([steps[1] - steps[0], steps[2] - steps[0], steps[0]])
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    known, distances, integrand = ~np.isnan(values), np.geomspace(0.02, 10 ** (13 / 5 - 2), 500), []
    for s in distances:
        project = np.vstack([np.zeros(3), axes / [[K * s], [K * s], [1]]])
        mean = project @ (MEAN - sun.velocity) + [1 / s, 0, 0, 0]
        covariance = correlation * np.outer(errors, errors) + project * SIGMA**2 @ project.T
        seen = multivariate_normal.pdf(values[known], mean[known], covariance[np.ix_(known, known)])
        integrand.append(s**2 * paper_luminosity(4 - 5 * np.log10(s) + 1e-12) * slab(s * axes[2, 2]) * seen)
    return np.trapezoid(integrand, distances)


@pytest.mark.parametrize(
    ("values", "errors", "correlations"),
    [
        ([2, 7, -11, 35], [0.2, 0.2, 0.2, 5], [0, 0, 0]),
        ([0, 3, -4, 35], [0.2, 0.2, 0.2, 5], [0, 0, 0]),
        ([-0.3, 3, -4, NAN], [0.3, 0.2, 0.2, NAN], [0, 0, 0]),
        ([NAN, 7, -11, NAN], [NAN, 0.2, 0.2, NAN], [0, 0, 0]),
        ([NAN, NAN, NAN, -60], [NAN, NAN, NAN, 0], [0, 0, 0]),
        ([1, 7, NAN, 10], [0.1, 0, NAN, 40], [0, 0, 0]),
        ([0.9, 12, -14, 35], [0.4, 6, 3, 2], [0.8, -0.6, -0.3]),
        ([0.9, 12, -14, 35], [0.4, 6, 3, 2], [-0.8, -0.6, 0.85]),
    ],
)
def test_a_stars_points_give_its_integral(values, errors, correlations):
    survey, star = survey_of(), one_star(values, errors, correlations, copies=16)
    points = Sightlines(star, survey).points(np.random.default_rng(1).random((SHIFTS, 16)), 2048)
    found = (np.exp(points.ln_weight + points.ln_scale[:, None]) * gaussian_slab(points.xv)).sum(axis=1)
    assert found.mean() == pytest.approx(by_quadrature(star, survey.sun), rel=0.004)


def test_an_exact_parallax_is_the_limit_of_a_small_error():
    def integral(error):
        points = Sightlines(one_star([2, 7, -11, NAN], [error, 0, 0, NAN]), survey_of()).points(shifts, 1024)
        return np.exp(points.ln_scale) * [
            (np.exp(points.ln_weight) * gaussian_slab(points.xv)).sum(),
            *points.outliers[:2, 0],  # by design, an exact measurement cannot be spoilt
        ]

    shifts = np.random.default_rng(1).random((SHIFTS, 1))
    np.testing.assert_allclose(integral(0), integral(1e-5), rtol=1e-3)


@pytest.mark.filterwarnings("ignore:invalid value")  # from parallaxes that the reader would leave out
@pytest.mark.parametrize(("term", "row"), [(2, 0), (3, 3)])
def test_spoiling_a_measurement_conserves_probability(term, row):
    """Over all values of the spoilt one, the term is that of a star which lacks it."""
    angles = np.linspace(-np.pi / 2, np.pi / 2, 402)[1:-1]
    width, values, errors = (3, 0, 0, 100)[row], [2, 7, -11, 35], [0.2, 0.2, 0.2, 5]
    stars = one_star(values, errors, copies=len(angles))
    stars.values[row] = width * np.tan(angles)
    stars.errors[1:3] *= row == 0  # leaves the line-of-sight velocity as the only one that can be spoilt
    found = np.exp(Sightlines(stars, survey_of())._ln_badly_measured()[term - 2])
    lacking = stars[:1]
    lacking.values[row] = lacking.errors[row] = NAN
    expected = np.exp(_ln_integral(Sightlines(lacking, survey_of())._disc_sampling_density()[1])) * (1, 0.7)[term - 2]
    assert np.trapezoid(found * width / np.cos(angles) ** 2, angles) == pytest.approx(expected[0], rel=0.01)


def fading(l, b, mag):
    return np.clip((16 - mag) / 4, 0, 1)


@pytest.mark.parametrize(
    ("selection", "b_ranges", "width", "mags", "farthest"),
    [
        ({}, [(30, 90)], 360, (-10, 17), 20),
        ({"b": [[10, 40], [-90, -60]], "l": [300, 45], "mag_min": 13}, [(10, 40), (60, 90)], 105, (13, 17), 20),
        ({"distance_max": 0.1, "function": fading}, [(30, 90)], 360, (-10, 17), 0.1),
    ],
)
def test_the_volumes_points_give_the_normalisation(selection, b_ranges, width, mags, farthest):
    points = SurveyVolume(survey_of(selection=selection)).draw(SobolSet(1, 0).take(2**19))
    s, mag = np.geomspace(1e-3, farthest, 700)[:, None], np.linspace(*mags, 1500)
    completeness = selection.get("function", lambda *_: 1)(0, 0, mag)
    visible = np.trapezoid(paper_luminosity(mag - 5 * np.log10(s) - 10) * completeness, mag)
    sines = [np.linspace(*np.sin(np.radians(limits)), 200) for limits in b_ranges]
    shell = np.radians(width) * sum(np.trapezoid(slab(s * sine), sine) for sine in sines)
    expected = np.trapezoid(s[:, 0] ** 2 * visible * shell, s[:, 0])
    assert (points.weight * gaussian_slab(points.xv)).mean() == pytest.approx(expected, rel=0.003)
