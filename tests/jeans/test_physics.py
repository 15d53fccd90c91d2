"""Each piece against a closed form, the paper's numbers, or brute force."""

import numpy as np
import pytest
from astropy import coordinates, units
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from hpcgal.jeans import Settings
from hpcgal.jeans.data.bootstrap import measure
from hpcgal.jeans.data.dispersions import VelocityGroups, convolved, fit_gauss_hermite, fit_gaussian, second_moment
from hpcgal.jeans.data.equilibrium import EquilibriumPopulation, true_values
from hpcgal.jeans.data.profiles import VerticalProfile
from hpcgal.jeans.data.volumes import SurveyPlates, effective_volumes
from hpcgal.jeans.fitting.posterior import ForceFit
from hpcgal.jeans.model.exponential import ExponentialTracers, variance
from hpcgal.jeans.model.force_laws import DENSITY, GEV_PER_DENSITY, MASS_FRACTIONS, ForceLaw
from hpcgal.jeans.model.tilt import TiltTerm
from hpcgal.jeans.output.published import combine
from hpcgal.observations.frames import direction, motion_axes
from hpcgal.runtime.ranks import Ranks
from hpcgal.units import G

DEFAULTS = Settings()
TABLE_1 = {
    "kg89": ((42, 0.245, 0.0064), [0.259, 0.45, 0.852], [[16.63, 23.98, 36.34], [22.18, 29.76, 42.42]], 66.59),
    "exponential": ((41, 0.2, 0.006), [0.26, 0.465, 0.91], [[16.62, 24.37, 37.61], [22.02, 29.97, 43.48]], 65.72),
}


def named(stars, z_h, rho_dm, **more):
    return {"surface_density_stars": stars, "z_h": z_h, "rho_dm": rho_dm} | more


@pytest.mark.parametrize("name", TABLE_1)
def test_the_papers_table_1_gives_the_independently_computed_dispersions(name):
    parameters, heights, dispersions, total = TABLE_1[name]
    law, values = ForceLaw(name, DEFAULTS), named(*parameters)
    for z, expected in zip((0, 1), dispersions, strict=True):
        found = variance(lambda at: law.force(at, values), np.full(3, z), np.array(heights))
        assert np.sqrt(found) == pytest.approx(expected, abs=0.0051)
    assert law.surface_density(np.ones(1), values) == pytest.approx(total, abs=0.0051)


@given(st.floats(0, 2), st.floats(0.02, 1), st.floats(0.1, 1.2))
def test_the_numerical_dispersion_is_equation_24(z, z_h, h):
    law, values = ForceLaw("exponential", DEFAULTS), named(41, z_h, 0.006)
    exact = 2e6 * np.pi * G * h * (41 * (1 - z_h / (h + z_h) * np.exp(-z / z_h)) + 13 + 12 * (z + h))
    assert variance(lambda at: law.force(at, values), np.array(z), np.array(h)) == pytest.approx(exact, rel=2e-3)


def test_the_appendix_laws():
    z, values = np.array([0.1, 0.7]), {"z_h": 0.3, "beta": 3.0, "gamma": 2.0}
    assert MASS_FRACTIONS["erf"](z, values) == pytest.approx(2 * stats.norm.cdf(np.sqrt(2) * z / 0.3) - 1)
    assert MASS_FRACTIONS["general_1"](z, values) == pytest.approx(np.cbrt(z**3 / (z**2 + 0.3**3)))
    assert MASS_FRACTIONS["general_2"](z, values | {"beta": 2.0}) == pytest.approx(MASS_FRACTIONS["kg89"](z, values))
    assert units.Unit(DENSITY).to("GeV/cm3", 1, units.mass_energy()) == pytest.approx(GEV_PER_DENSITY, abs=1e-3)


def test_the_rotation_term_gives_a_sphere_its_own_density():
    """Inside a uniform sphere v_c = ΩR and |K_z| = Ω²z, which alone would show a third of the density."""
    omega, z = 25.0, np.array([0.5])
    settings = Settings.of(
        {"rotation": {"speed": 8 * omega, "slope": omega}, "model": {"gas": 0}, "sun": {"distance": 8}}
    )
    density = 3 * omega**2 / (4 * np.pi * G) / 1e9
    assert ForceLaw("kg89", settings).force(z, named(0, 0.3, density)) == pytest.approx(omega**2 * z)


def test_thick_gas_weighs_as_an_exponential_disc():
    z, gassy = np.array([0.05, 0.4]), Settings.of({"model": {"gas": 10, "gas_height": "100 pc"}})
    expected = ForceLaw("exponential", Settings.of({"model": {"gas": 0}})).force(z, named(10, 0.1, 0))
    assert ForceLaw("kg89", gassy).force(z, named(0, 0.3, 0)) == pytest.approx(expected)


def test_the_exponential_mock_obeys_the_jeans_equation():
    settings = Settings.of({"mock": {"tracers": "exponential"}})
    law, values = ForceLaw("kg89", settings), true_values(settings)
    for z in (0.0, -0.8):
        v = EquilibriumPopulation(settings, 0.45).velocities(np.full(200_000, z), np.random.default_rng(1))
        weight = integrate.quad(lambda up, z=z: law.force(abs(z) + up, values) * np.exp(-up / 0.45), 0, np.inf)[0]
        assert np.mean(v**2) == pytest.approx(weight, rel=0.01)


def plates_of(*rows):
    return SurveyPlates(np.arange(len(rows)), *np.array(rows, float).T)


@given(st.floats(0, 360), st.floats(10, 89), st.sampled_from([-1, 1]))
def test_a_plates_volume_between_heights_is_the_exact_cones(l, b, side):
    heights = np.sort(side * np.array([0.3, 0.7]))
    found = effective_volumes(plates_of((l, side * b, 1.49, -9, 40, 1)), np.array([6]), np.array([0, 99]), heights, 8)
    theta, b = np.radians([1.49, b])
    exact = np.pi / 3 * (0.7**3 - 0.3**3) * np.sin(theta) ** 2 * np.cos(theta)
    assert found.item() == pytest.approx(exact / (np.sin(b) ** 2 - np.sin(theta) ** 2) ** 1.5, rel=1e-4)


def test_effective_volumes_match_monte_carlo_integration():
    rows = (20, 35, 1.49, 14.5, 17.8, 0.3), (170, -75, 1.49, 17.5, 19, 0.1), (250, 65, 12, 14.5, 17, 0.002)
    radii, heights, random = np.array([7, 7.8, 8.4, 9]), np.array([-2.4, -1.8, 0, 0.5, 1.5]), np.random.default_rng(2)
    expected, square = np.zeros((2, 3, 4))
    for l, b, radius, bright, faint, weight in rows:
        # Even points in a box about the plate, in longitude, the sine of latitude, and distance cubed.
        sines, half = np.sin(np.radians([b - radius, b + radius])), radius / np.cos(np.radians(abs(b) + radius))
        u, count = random.random((3, 500_000)), 500_000
        away = direction(l + half * (2 * u[0] - 1), np.degrees(np.arcsin(sines[0] + np.ptp(sines) * u[1])))
        distance = 10 ** ((faint - 6.5) / 5 - 2) * np.cbrt(u[2])
        seen = (direction(l, b) @ away > np.cos(np.radians(radius))) & (6.5 + 5 * np.log10(distance) + 10 > bright)
        x, y, z = (distance * away)[:, seen]
        each = weight * np.radians(2 * half) * np.ptp(sines) * distance.max() ** 3 / 3 / count
        counts = np.histogram2d(np.hypot(x - 8, y), z, [radii, heights])[0]
        expected, square = expected + each * counts, square + each**2 * counts
    found = effective_volumes(plates_of(*rows), np.array([6.5]), radii, heights, 8)[0]
    assert np.count_nonzero(expected) >= 6
    assert np.all(np.abs(found - expected) <= 3 * np.sqrt(square) + 0.02 * expected + 2e-3 * expected.max())
    assert found.sum() == pytest.approx(expected.sum(), rel=0.005)


def test_motions_point_where_astropy_says():
    motion = {"pm_ra_cosdec": 3 * units.mas / units.yr, "pm_dec": -7 * units.mas / units.yr}
    star = coordinates.SkyCoord(
        211 * units.deg, -33 * units.deg, units.kpc * 1, radial_velocity=40 * units.km / units.s, **motion
    ).galactic
    axes = motion_axes(np.array([star.l.deg]), np.array([star.b.deg]))[..., 0]
    assert [3 * 4.74047, -7 * 4.74047, 40] @ axes == pytest.approx(star.velocity.d_xyz.to_value("km/s"), abs=1e-3)


def series(v, centre, width, h3, h4):
    """Van der Marel & Franx's own polynomials."""
    w = (v - centre) / width
    shape = 1 + h3 * (2 * w**3 - 3 * w) / np.sqrt(3) + h4 * (4 * w**4 - 12 * w**2 + 3) / np.sqrt(24)
    return stats.norm.pdf(v, centre, width) * shape / (1 + h4 * np.sqrt(6) / 4)


@given(st.floats(-40, 40), st.floats(0.5, 30), st.floats(-0.05, 0.05), st.floats(0.05, 0.2))
def test_the_blurred_series_and_its_moment_match_quadrature(v, error, h3, h4):
    parameters, grid = np.array([[3, 20, h3, h4]]).T, np.linspace(-300, 300, 6001)
    star = VelocityGroups.one(np.array([v]), np.array([error]))
    density = series(grid, *parameters)
    ln_density, scores = convolved(star, parameters)
    assert np.exp(ln_density) == pytest.approx(np.trapezoid(density * stats.norm.pdf(v, grid, error), grid))
    moved = [convolved(star, parameters + step[:, None])[0] for step in 1e-7 * np.eye(4)]
    assert scores == pytest.approx((moved - ln_density) / 1e-7, abs=1e-4)
    mean, square = (np.trapezoid(density * grid**power, grid) for power in (1, 2))
    assert second_moment(parameters) == pytest.approx(np.sqrt(square - mean**2))


def test_both_likelihoods_deconvolve_the_second_moment_of_heavy_tails():
    random, truth, grid = np.random.default_rng(3), np.array([5, 20, 0.04, 0.1]), np.linspace(-200, 200, 8001)
    error = random.uniform(3, 25, 60_000)
    v = random.normal(random.choice(grid, len(error), p=series(grid, *truth) / series(grid, *truth).sum()), error)
    stars = VelocityGroups.one(v, error)
    gaussian = fit_gaussian(stars)
    found = fit_gauss_hermite(stars, gaussian)
    assert found[:2, 0] == pytest.approx(truth[:2], abs=0.4)
    assert found[2:, 0] == pytest.approx(truth[2:], abs=0.02)
    assert [gaussian[1, 0], *second_moment(found)] == pytest.approx([*second_moment(truth[:, None])] * 2, rel=0.012)


@pytest.mark.parametrize("estimator", ["gaussian", "gauss_hermite"])
def test_bootstrap_errors_are_the_scatter_between_samples(estimator):
    random, group = np.random.default_rng(4), np.repeat(np.arange(150), 150)
    error = random.uniform(3, 20, len(group))
    v = random.normal(random.logistic(0, 25 * np.sqrt(3) / np.pi, len(group)), error)
    found = measure(group, v, error, 151, estimator, Settings.of({"sampler": {"bootstrap": 20}}), Ranks())
    assert np.isnan(found.dispersion[-1])
    assert found.dispersion[:-1].mean() == pytest.approx(25, rel=0.025)
    assert found.error[:-1].mean() == pytest.approx(found.dispersion[:-1].std(), rel=0.15)


def test_bins_that_are_low_by_chance_do_not_pull_the_papers_model_down():
    """With each bin's own errors, these 30 stars a bin would give a Σ(1 kpc) a tenth too low."""
    random, z, law = np.random.default_rng(5), np.linspace(0.3, 1.5, 3000), ForceLaw("kg89", DEFAULTS)
    true = variance(lambda at: law.force(at, named(42, 0.245, 0.0064)), z, np.full(len(z), 0.45))
    stars, dispersion = random.poisson(30, len(z)) * 1.0, np.sqrt(true * random.chisquare(30, len(z)) / 30)
    density, count = np.exp(-z / 0.45) * stars, np.full(len(z), 30)
    parts = stars, count, density, density / np.sqrt(stars), z, 0 * z, z, 0 * z, dispersion, dispersion / np.sqrt(60)
    tracers = ExponentialTracers(
        VerticalProfile(*np.array(parts)[:, None]), ["a"], z, TiltTerm(np.zeros((1, 2)), np.eye(2), [])
    )
    fit = ForceFit(law, tracers)
    assert law.surface_density(np.ones(1), fit.best_values).item() == pytest.approx(66.59, rel=0.025)


def test_combining_gives_the_weighted_mean_and_the_papers_joint_value():
    samples = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000, 0.0065, 0.0013)
    found = combine(samples, 0.001, {"other": (0.008, 0.003, 0.003)})[0]
    weights = 1 / np.array([0.0013**2 + 0.001**2, 0.003**2])
    assert found.value == pytest.approx(np.average([0.0065, 0.008], weights=weights), rel=0.005)
    assert (found.high - found.low) / 2 == pytest.approx(weights.sum() ** -0.5, rel=0.02)
    published = {"BT12": (0.008, 0.003, 0.003), "G12": (0.025, 0.013, 0.014)}
    joint = combine(0.0065 + (samples - 0.0065) * 2.3 / 1.3, 0.00065, published)[0]
    assert (joint.value, (joint.high - joint.low) / 2) == pytest.approx((0.0075, 0.0021), abs=3e-4)
