"""Orbits against closed forms and peers, and the promise that each holds its tolerance."""

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

from hpcgal import InputError
from hpcgal import potentials as p
from hpcgal.observations import phase_space
from hpcgal.observations.frames import at_bar_angle
from hpcgal.orbits import Status, integrate
from hpcgal.units import MYR, G

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

GYR = 1000 * MYR
TIMES = np.linspace(0, 1, 41)
GM = G * 1e11
POINT = p.Plummer(1e11, 0)
SIMPLE = p.MiyamotoNagai(7e10, 3, 0.3) + p.NFW(1e7, 16) + p.Hernquist(5e9, 1)
BAR = p.Logarithmic(220, 1, 0.8, 0.9).changed(pattern_speed=37.5, bar_angle=27)
MODELS = {
    "simple": lambda: SIMPLE,
    "mcmillan2011": p.mcmillan2011,
    "logarithmic bar": lambda: BAR,
    "solved bar": lambda: (p.BoxyBulge(1.3e10) + SIMPLE).changed(pattern_speed=37.5),
    "function": lambda: p.Wrapped(SIMPLE.potential),
    "barred function": lambda: p.Wrapped(BAR.potential).changed(pattern_speed=-20),
}


def stars(count):
    """From the disc, the bulge and the halo; the last is unbound."""
    rng = np.random.default_rng(1)
    kinds = [([-8, 0, 0, 0, 220, 0], [2, 2, 0.3, 40, 30, 20]), (0, [1, 1, 0.5, 90, 90, 70]), (0, [20] * 3 + [120] * 3)]
    return np.vstack([*(rng.normal(*kind, (count, 6)) for kind in kinds), [1, 0.5, 0.2, 900, 300, 500]])


def energies(model, xv, pattern_speed=0):
    x, y, _, vx, vy, _ = np.moveaxis(xv, -1, 0)
    return model.potential(xv[..., :3]) + (xv[..., 3:] ** 2).sum(axis=-1) / 2 + pattern_speed * (x * vy - y * vx)


def errors(model, orbits):
    energy = energies(model, orbits.xv, orbits.pattern_speed)
    return np.abs(energy / energy[..., :1] - 1).max(axis=-1)


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param]()


@pytest.mark.parametrize("tolerance", [1e-2, 1e-6, 1e-9])
def test_every_orbit_holds_its_tolerance(model, tolerance):
    orbits = integrate(model, stars(10), TIMES, tolerance=tolerance)
    assert (orbits.status == Status.OK).all()
    assert (errors(model, orbits) <= orbits.energy_error + 1e-13).all()
    assert (orbits.energy_error <= tolerance).all()
    np.testing.assert_array_equal(orbits.xv[:, 0], stars(10))


def test_a_tolerance_near_rounding_is_held():
    assert errors(SIMPLE, integrate(SIMPLE, stars(5), TIMES, tolerance=1e-12)).max() <= 1e-12


def test_a_star_depends_on_no_other_star_and_on_no_other_time(model):
    start = stars(7)
    together = integrate(model, start, TIMES)
    start[[0, 9]] = np.nan, 0, 0, 0, np.inf, 0
    apart = integrate(model, start[::-2], TIMES)
    np.testing.assert_array_equal(apart.xv[::-1][:4], together.xv[1:9:2])
    assert apart.status[::-1][4] == Status.NOT_FINITE
    assert np.isnan([*apart.xv[::-1][4].ravel(), apart.pericentre[::-1][4], apart.energy_error[::-1][4]]).all()
    alone = integrate(model, start[3], TIMES)
    np.testing.assert_array_equal(alone.xv, together.xv[3], strict=True)
    np.testing.assert_allclose(integrate(model, start[3], [0, 1]).xv[-1], alone.xv[-1], atol=0.05)


@given(st.floats(0, 0.999), st.floats(-3, 1))
@settings(max_examples=25)
def test_kepler(e, log_a):
    a = 10**log_a
    rate = np.sqrt(GM / a**3)
    anomaly = np.linspace(0, 10 * np.pi, 57)  # eccentric, from the apocentre
    times = (anomaly + e * np.sin(anomaly)) / rate / GYR
    orbit = integrate(POINT, [a * (1 + e), 0, 0, 0, 0, a * rate * np.sqrt((1 - e) / (1 + e))], times, tolerance=1e-10)
    expected = a * np.array([np.cos(anomaly) + e, 0 * anomaly, np.sqrt(1 - e * e) * np.sin(anomaly)]).T
    np.testing.assert_allclose(orbit.xv[:, :3], expected, atol=2e-6 * a)
    np.testing.assert_allclose([orbit.pericentre, orbit.apocentre], [a * (1 - e), a * (1 + e)], rtol=1e-7)
    np.testing.assert_allclose([orbit.z_max, orbit.eccentricity], [a * np.sqrt(1 - e * e), e], rtol=1e-7, atol=1e-8)


def test_a_harmonic_well_at_uneven_times_that_run_back():
    rates, times = np.array([30.0, 30, 47]), np.array([2, 1.99, 1.7, 1.7, 1.31, 0.9])
    well = p.Wrapped(lambda x: (x * x * rates**2).sum(axis=1) / 2)
    x, v, phase = np.array([3, -1, 0.5]), np.array([20, 80, -30]), rates * (times[:, None] - 2) * GYR
    expected = np.hstack([x * np.cos(phase) + v / rates * np.sin(phase), v * np.cos(phase) - x * rates * np.sin(phase)])
    orbit = integrate(well, [*x, *v], times * 1000 * u.Myr, tolerance=1e-9)
    np.testing.assert_allclose(orbit.xv, expected, atol=3e-6)
    np.testing.assert_allclose(orbit.times, times)


def test_extremes_and_frequencies_in_an_isochrone():
    model, start = p.Isochrone(1e11, 3), stars(6)[:12] * [1, 1, 1, 0.7, 0.7, 0.7]
    energy, momentum = energies(model, start), np.cross(start[:, :3], start[:, 3:])
    L, radial = np.linalg.norm(momentum, axis=1), (-2 * energy) ** 1.5 / GM
    angular = radial * (1 + L / np.sqrt(L**2 + 12 * GM)) / 2  # Binney & Tremaine's closed forms
    orbits = integrate(model, start, [0, -10], tolerance=1e-8)
    expected = np.column_stack([radial, angular, np.sign(momentum[:, 2]) * angular])
    np.testing.assert_allclose(orbits.frequencies, expected, rtol=1e-4)
    for star, r in enumerate(np.linalg.norm(start[:, :3], axis=1)):

        def excess(r, star=star):
            return energy[star] - model.potential([r, 0, 0]) - (L[star] / r) ** 2 / 2

        turning = brentq(excess, 1e-6, r), brentq(excess, r, 1e3)
        np.testing.assert_allclose([orbits.pericentre[star], orbits.apocentre[star]], turning, rtol=1e-6)


def test_small_oscillations_have_the_epicycle_frequencies():
    galaxy = p.mcmillan2011()
    kappa, nu, omega = galaxy.epicycle_frequencies(8.0)
    start = [[-8, 0, 0, 0.5, 8 * omega, 0.01], [-8, 0, 0, 0, 8 * omega, 0]]
    found = integrate(galaxy, start, [0, 3], pattern_speed=40).frequencies
    np.testing.assert_allclose(found, [[kappa, nu, -omega], [np.nan, np.nan, -omega]], rtol=2e-4)
    assert np.isnan(integrate(galaxy, start, [0, 0.2]).frequencies).all()


def test_frequencies_of_the_reference_tori(reference_folder):
    tori = np.loadtxt(reference_folder / "tori.csv", delimiter=",", skiprows=1)[::16]
    error = np.abs(integrate(p.mcmillan2011(), tori[:, 9:], [0, 6]).frequencies / tori[:, 6:9] - 1)
    assert np.median(error) < 2.3e-4  # the error of the forces in which the reference's tori were made
    # Orbits near Ω_r = Ω_z are trapped by that resonance, and leave their tori.
    assert error[np.abs(tori[:, 7] / tori[:, 6] - 1) > 0.04].max() < 2e-3


def test_a_turning_bar_against_an_integration_in_fixed_axes():
    def motion(t, xv):
        cos, sin = np.cos(37.5 * t), np.sin(37.5 * t)
        axes = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])  # the bar's, as rows: it turns clockwise
        return [*xv[3:], *BAR.acceleration(axes @ xv[:3]) @ axes]

    start, times = [-5, 1, 0.3, 30, 200, 10], TIMES[:20]
    expected = solve_ivp(motion, (0, times[-1] * GYR), start, "LSODA", times * GYR, rtol=1e-12, atol=1e-10).y.T
    orbit = integrate(BAR, start, times, tolerance=1e-10)
    np.testing.assert_allclose(orbit.inertial, expected, atol=1e-5)
    np.testing.assert_allclose(integrate(BAR, orbit.xv[-1], times[::-1], tolerance=1e-10).xv[::-1], orbit.xv, atol=1e-5)


def test_a_star_at_corotation_stands_still():
    orbit = integrate(p.Logarithmic(220), [-5.5, 0, 0, 0, 220, 0], TIMES, pattern_speed=40 * u.km / u.s / u.kpc)
    np.testing.assert_allclose(orbit.xv, np.tile(orbit.xv[0], (len(TIMES), 1)), atol=1e-6)


def test_agama_finds_the_same_orbits_in_a_bar():
    agama = pytest.importorskip("agama")
    agama.setUnits(length=1, velocity=1, mass=1)
    theirs = agama.Potential(type="Logarithmic", v0=220, scaleRadius=1, axisRatioY=0.9, axisRatioZ=0.8)
    start = stars(4)[:4]
    options = {"time": GYR, "trajsize": len(TIMES), "accuracy": 1e-13, "dtype": float, "separateTime": True}
    expected = agama.orbit(potential=theirs, ic=start, Omega=-37.5, verbose=False, **options)[1]
    for model in (BAR, p.from_agama(theirs)):
        np.testing.assert_allclose(integrate(model, start, TIMES, 37.5, 1e-10).xv, expected, atol=2e-4)


def test_galpy_finds_the_same_orbit_in_its_own_galaxy():
    galpy, orbit = pytest.importorskip("galpy.potential"), pytest.importorskip("galpy.orbit")
    theirs = orbit.Orbit([1, 0.1, 1.1, 0, 0.1, 0])
    theirs.integrate(times := TIMES * GYR * 220 / 8, galpy.MWPotential2014, method="dop853_c")
    expected = np.array([getattr(theirs, name)(times) for name in ("x", "y", "z", "vx", "vy", "vz")]).T
    expected *= [8, 8, 8, 220, 220, 220]
    found = integrate(p.from_galpy(galpy.MWPotential2014), expected[0], TIMES, tolerance=1e-9)
    np.testing.assert_allclose(found.xv, expected, atol=2e-4)


@pytest.mark.parametrize("share", [1e-3, 0, -1e-4])
def test_energies_near_zero(share):
    escape = np.sqrt(-2 * SIMPLE.potential([8, 0, 1]) * (1 + share))
    for model, start in (
        (SIMPLE, [8, 0, 1, -0.8 * escape, 0.6 * escape, 0]),
        (p.Logarithmic(220), [np.exp(-0.5 + share), 0, 0, 132, 0, 176]),
    ):
        orbit = integrate(model, start, TIMES / 5)
        energy = energies(model, orbit.xv)
        assert np.abs(energy - energy[0]).max() <= max(1e-6 * abs(energy[0]), 1e-5)


@pytest.mark.parametrize("cusp", [p.Hernquist(1e11, 2), p.NFW(1e7, 17), p.mcmillan2011(), p.Wrapped(SIMPLE.potential)])
def test_radial_orbits_pass_through_the_centre(cusp):
    start = [[5, 0, 0, 0, 0, 0], [0, 0, 3, 0, 0, 0], [0, 0, 0, 250, 0, 0], [0, 0, 0, 0, 0, 0]]
    orbits = integrate(cusp, start, TIMES / 4)
    assert (errors(cusp, orbits) <= 1e-6).all()
    assert (orbits.pericentre < 1e-6).all()
    np.testing.assert_allclose(orbits.apocentre[[0, 1, 3]], [5, 3, 0], rtol=1e-4)
    assert orbits.xv[0, :, 0].min() < -4


def test_a_star_that_fails_has_a_status_and_spoils_no_other():
    start = [[5, 0, 0, 0, 0, 0], [0, 0, 0, 9, 0, 0], [1e-4, 0, 0, 0, 6e4, 0], [8, 0, 0, 0, 200, 0]]
    with pytest.warns(RuntimeWarning, match="TOO_MANY_STEPS"):
        orbits = integrate(POINT, start, TIMES, max_steps=10_000)
    # Rounding swamps the energy of a star that falls straight into a point mass.
    assert list(orbits.status) == [Status.INACCURATE, Status.NOT_FINITE, Status.TOO_MANY_STEPS, Status.OK]
    falling = np.pi / 2 * np.sqrt(5**3 / (2 * GM)) / GYR > TIMES
    np.testing.assert_array_equal(np.isfinite(orbits.xv[0]).all(axis=1), falling)
    assert np.isnan([orbits.apocentre[:3], orbits.energy_error[:3], *orbits.frequencies[:3].T]).all()
    np.testing.assert_array_equal(orbits.xv[3], integrate(POINT, start[3], TIMES).xv)


def test_a_function_that_no_table_can_hold_is_called_directly():
    satellite = p.Plummer(2e9, 0.05)
    model = p.Wrapped(lambda x: SIMPLE.potential(x) + satellite.potential(x - [0, 8, 0.2]))
    orbits = integrate(model, [[-1, 7.9, 0.1, 220, 20, 0], [-3, 0, 0, 0, 150, 0]], TIMES / 40)
    assert (errors(model, orbits) <= 1e-6).all()


def test_a_function_with_an_edge():
    model = p.Wrapped(lambda x: np.where((x**2).sum(axis=1) < 500**2, SIMPLE.potential(x), np.nan))
    with pytest.warns(RuntimeWarning, match="SINGULAR"):
        orbits = integrate(model, stars(1), TIMES)
    assert list(orbits.status) == [Status.OK] * 3 + [Status.SINGULAR]
    assert np.nanmax(np.linalg.norm(orbits.xv[-1, :, :3], axis=1)) == pytest.approx(485, abs=15)


def test_tables_and_stars_on_the_sky():
    start = stars(1)
    table = Table(start[:, ::-1] * 1000, names=["vz", "vy", "vx", "z", "y", "x"], units=["m/s"] * 3 + ["pc"] * 3)
    np.testing.assert_allclose(integrate(BAR, table, [0, 0.01]).xv, integrate(BAR, start, [0, 0.01]).xv)
    motions = {"pm_ra_cosdec": 2 * u.mas / u.yr, "pm_dec": -3 * u.mas / u.yr, "radial_velocity": 40 * u.km / u.s}
    star, sun = SkyCoord(260 * u.deg, -25 * u.deg, 6 * u.kpc, **motions), {"distance": 8.3}
    for given_angle, angle in ((None, 27), (-40, -40)):
        orbit = integrate(BAR, star, [5, 5.01], sun=sun, bar_angle=given_angle)
        np.testing.assert_allclose(at_bar_angle(orbit.xv[0], angle), phase_space(star, sun))
        np.testing.assert_allclose(orbit.inertial[0], phase_space(star, sun))
    with pytest.raises(InputError, match="bar_angle"):
        integrate(BAR.changed(bar_angle=None), star, [0, 1])


def test_no_stars_and_no_time():
    nothing = integrate(SIMPLE, np.empty((0, 6)), TIMES)
    assert (nothing.xv.shape, nothing.frequencies.shape) == ((0, len(TIMES), 6), (0, 3))
    np.testing.assert_array_equal(integrate(SIMPLE, stars(1), [2, 2]).xv[:, 1], stars(1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"potential": SIMPLE.potential}, "potential: must be a Potential"),
        ({"start": np.ones((6, 4))}, r"shape \(n, 6\)"),
        ({"times": 3}, "two or more"),
        ({"times": [0, 2, 1]}, "rise or fall"),
        ({"times": [0, np.nan]}, "finite"),
        ({"times": [0, 1] * u.kpc}, "times: must be numbers in Gyr"),
        ({"tolerance": 1e-15}, "tolerance: must be from"),
        ({"pattern_speed": np.nan}, "pattern_speed"),
        ({"max_steps": 0}, "max_steps"),
        ({"device": "tpu"}, "device"),
        ({"start": np.ones((10**6, 6)), "times": np.arange(1e6)}, "needs about .* GB"),
    ],
)
def test_bad_requests(change, message):
    with pytest.raises(InputError, match=message):
        integrate(**{"potential": SIMPLE, "start": stars(1), "times": TIMES} | change)


def test_the_plot_shows_the_chosen_stars():
    orbits = integrate(BAR, stars(2), TIMES)
    above, meridional, _ = orbits.plot([1, 4], inertial=True).axes
    np.testing.assert_array_equal(above.lines[1].get_xydata(), orbits.inertial[4, :, :2])
    np.testing.assert_array_equal(meridional.lines[0].get_ydata(), orbits.xv[1, :, 2])
    assert len(integrate(BAR, stars(1)[0], TIMES).plot().axes[0].lines) == 1


ON_RANKS = """
import numpy as np
from mpi4py import MPI
from hpcgal.orbits import integrate
from hpcgal.potentials import mcmillan2011

start = np.random.default_rng(1).normal([-8, 0, 0, 0, 220, 0], [2, 2, 0.3, 40, 30, 20], (37, 6))
for stars in (start, start[:1]):
    shared, alone = (integrate(mcmillan2011(), stars, [0, 0.5, 1], comm=comm) for comm in (None, MPI.COMM_SELF))
    for name in ("xv", "pericentre", "steps", "energy_error"):
        np.testing.assert_array_equal(getattr(shared, name), getattr(alone, name))
"""


def test_every_rank_gets_what_one_would_find(python):
    done = python("-c", ON_RANKS, ranks=2)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("bar", [p.Ferrers(1e10, 4, 0.4, 0.25, 0.5), p.BoxyBulge(1e10).axisymmetrised()])
def test_built_in_bars_hold_a_tight_tolerance_in_the_kernel(bar, monkeypatch):
    monkeypatch.setattr("hpcgal.orbits.holding.UNCOMPILED_STEPS", 0)
    start = np.random.default_rng(1).normal(size=(16, 6)) * [2, 1, 0.3, 100, 100, 40]
    orbits = integrate(bar + p.NFW(1e7, 17), start, [0, 0.5], pattern_speed=40, tolerance=1e-9)
    assert (orbits.energy_error <= 1e-9).all()
