"""The suite that every potential passes. A potential joins by adding a line to MODELS."""

import pickle

import gala.potential as gala
import galpy.potential as galpy
import numpy as np
import pytest
from astropy import units as u
from gala.units import galactic
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm, qmc

from hpcgal import potentials as p
from hpcgal.actions import StaeckelActions
from hpcgal.units import G

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

DISC = p.MiyamotoNagai(1e11, 3, 0.3)


def galpy_disc():
    return p.from_galpy(galpy.MiyamotoNagaiPotential(G * 1e11 / (8.2 * 230**2), 3 / 8.2, 0.3 / 8.2, ro=8.2, vo=230))


def gala_disc():
    return p.from_gala(gala.MiyamotoNagaiPotential(m=1e11, a=3, b=0.3, units=galactic))


def agama_disc():
    agama = pytest.importorskip("agama")
    agama.setUnits(length=1, velocity=1, mass=1)
    return p.from_agama(agama.Potential(type="MiyamotoNagai", mass=1e11, scaleRadius=3, scaleHeight=0.3))


def quiet_particles():
    """A bar with so little noise that its density is positive and its circular orbits are stable."""
    return norm.ppf(qmc.Sobol(3, rng=0).random_base2(16)) * [3, 2, 1]


COPIES_OF_DISC = {
    "function": lambda: p.Wrapped(DISC.potential),
    "functions_with_units": lambda: p.Wrapped(
        lambda x: DISC.potential(x * u.kpc).to("m2/s2"), lambda x: DISC.acceleration(x * u.kpc).si, DISC.density
    ),
    "galpy": galpy_disc,
    "gala": gala_disc,
    "agama": agama_disc,
}
MODELS = COPIES_OF_DISC | {
    "plummer": lambda: p.Plummer(1e11, 2),
    "hernquist": lambda: p.Hernquist(1e11, 2),
    "isochrone": lambda: p.Isochrone(2e11, 3),
    "nfw": lambda: p.NFW(1e7, 17),
    "miyamoto_nagai": lambda: DISC,
    "logarithmic": lambda: p.Logarithmic(220, 1, 0.9),
    "kuzmin_kutuzov": lambda: p.KuzminKutuzov(2e11, 4, 1),
    "exponential_disc": lambda: p.Disc(7.5e8, 3, 0.3),
    "gas_disc": lambda: p.Disc(5e7, 7, 0.085, hole_radius=4, profile="sech2") + p.NFW(1e7, 17),
    "flat_cusp": lambda: p.Spheroid(1e8, 5, inner_slope=1.5, outer_slope=3.5, axis_ratio=0.3),
    "prolate_core": lambda: p.Spheroid(1e8, 5, inner_slope=0, outer_slope=2.8, sharpness=2, axis_ratio=1.3),
    "mcmillan2011": p.mcmillan2011,
    "mcmillan2017": p.mcmillan2017,
    "einasto": lambda: p.Einasto(2e6, 16, 0.17, axis_ratio=0.8),
    "nuclear_disc": lambda: p.NuclearDisc(1e10, 0.5),
    "triaxial_logarithmic": lambda: p.Logarithmic(220, 1, 0.8, 0.9),
    "triaxial_cusp": lambda: p.Spheroid(1e8, 5, outer_slope=3.5, axis_ratio=0.5, axis_ratio_y=0.7),
    "ferrers": lambda: p.Ferrers(1e10, 4, 0.4, 0.25),
    "boxy_bulge": lambda: p.BoxyBulge(1e10),
    "long_bar": lambda: p.LongBar(5e9, 3, 0.7, 0.3, cutoff_radius=4.5),
    "hunter2024": p.hunter2024,
    "from_density": lambda: p.from_density(p.Einasto(1e8, 2, 0.5, 0.5, 0.7).density),
    "from_snapshot": lambda: p.from_snapshot(quiet_particles(), 1e6),
    "mean_of_a_bar": lambda: (p.BoxyBulge(1e10) + p.Ferrers(1e10, 40, 0.6, 0.25)).axisymmetrised(),
}
NEVER_ZERO = {"logarithmic", "triaxial_logarithmic"}
NOISY = {"from_snapshot"}  # whose second derivatives hold only over several cells
NOT_PICKLED = {"functions_with_units", "agama"}  # Python pickles no lambda, and AGAMA none of its objects

POINTS = np.array([[8, 0, 0.1], [-3, 4, -0.4], [0.3, -0.5, 0.6], [0, 0, 2], [12, 16, 7], [1, 1, 0.05]])


@pytest.fixture(scope="module", params=MODELS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def model(name):
    return MODELS[name]()


def derivatives(function, x, step):
    return np.stack([function(x + step * axis) - function(x - step * axis) for axis in np.eye(3)], axis=1) / (2 * step)


@given(st.floats(-1.5, 2.5), st.floats(-1.5, 1.5), st.floats(0, 6.3))
def test_force_is_the_gradient(model, log_r, latitude, azimuth):
    direction = np.cos(latitude) * np.cos(azimuth), np.cos(latitude) * np.sin(azimuth), np.sin(latitude)
    x = 10**log_r * np.array([direction])
    force = model.acceleration(x)
    assert np.linalg.norm(force + derivatives(model.potential, x, 1e-5 * 10**log_r)) < 1e-5 * np.linalg.norm(force)


def test_poisson(name, model):
    tolerance = 0.3 if name in NOISY else 1e-3
    slopes = derivatives(model.acceleration, POINTS, 1e-3)
    error = np.trace(slopes, axis1=1, axis2=2) + 4 * np.pi * G * model.density(POINTS)
    assert (np.abs(error) < tolerance * np.linalg.norm(slopes, axis=(1, 2))).all()


def test_shapes_and_units(model):
    for method, unit, each in (
        ("potential", "km2/s2", ()),
        ("acceleration", "km2/(s2 kpc)", (3,)),
        ("density", "Msun/kpc3", ()),
    ):
        call = getattr(model, method)
        values = call(POINTS)
        assert values.shape == (len(POINTS), *each)
        assert call(POINTS[:0]).shape == (0, *each)
        np.testing.assert_allclose(call(list(POINTS[0])), values[0], rtol=1e-12, strict=True)
        np.testing.assert_allclose(call(POINTS.reshape(2, 3, 3).astype(">f8")), values.reshape(2, 3, *each), rtol=1e-12)
        np.testing.assert_allclose(call(POINTS * 1e3 * u.pc).to_value(unit), values, rtol=1e-4, atol=1e-6)


def test_far_away(name, model):
    x = np.array([[8, 0, 250], [1e12, 0, 0], [0, 0, -1e12]])
    assert np.isfinite([model.potential(x), model.density(x), *model.acceleration(x).T]).all()
    assert ((model.acceleration(x) * x).sum(axis=1) < 0).all()
    if name not in NEVER_ZERO:
        assert np.abs(model.potential(x[1:])).max() < 1e-7 * abs(model.potential(POINTS[0]))


def test_centre_and_axis(model):
    assert model.potential([0, 0, 0]) == pytest.approx(model.potential([1e-12, 0, 1e-12]), rel=1e-6, abs=1e-6)
    assert (model.acceleration([0, 0, 0]) == 0).all()
    assert model.density([0, 0, 0]) >= 0
    for method in (model.potential, model.acceleration, model.density):
        np.testing.assert_allclose(method([0, 0, 1]), method([1e-9, 0, 1]), rtol=1e-4, atol=1e-3)


def test_a_missing_position_spoils_no_other(model):
    x = np.array([POINTS[0], [np.nan, 0, 1]])
    for method in (model.potential, model.acceleration, model.density):
        np.testing.assert_allclose(method(x)[0], method(x[0]), rtol=1e-12)
        assert np.isnan(method(x)[1]).all()


def test_pickling(name, model):
    if name not in NOT_PICKLED:
        copy = pickle.loads(pickle.dumps(model.changed(pattern_speed=30)))
        np.testing.assert_array_equal(copy.gradient_xyz(*POINTS.T), model.gradient_xyz(*POINTS.T))
        assert (copy.pattern_speed, copy.symmetry, copy.parameters) == (30, model.symmetry, model.parameters)


def test_circular_orbits(name, model):
    R = np.array([0.5, 3, 8.5, 14])
    speed, (kappa, nu, omega) = model.circular_speed(R), model.epicycle_frequencies(R)
    x, model = np.outer(R, [1, 0, 0]), model.axisymmetrised()
    np.testing.assert_allclose(speed**2, -R * model.acceleration(x)[:, 0], rtol=1e-3 if name in NOISY else 1e-7)
    np.testing.assert_allclose(omega * R, speed)
    np.testing.assert_allclose(model.guiding_radius(-R * speed), R, rtol=1e-3 if name in NOISY else 1e-6)
    assert model.guiding_radius(0) == 0
    if name not in NOISY:
        assert (np.abs(kappa**2 + nu**2 - 2 * omega**2 - 4 * np.pi * G * model.density(x)) < 2e-3 * nu**2).all()


def test_small_oscillations_have_epicyclic_actions(model):
    kappa, nu, omega = model.epicycle_frequencies(8.0)
    actions = StaeckelActions(model.axisymmetrised())([8, 0, 0, 0.5, 8 * omega, 0.05])
    np.testing.assert_allclose(actions, [0.5**2 / (2 * kappa), 0.05**2 / (2 * nu), 64 * omega], rtol=3e-3)


@pytest.mark.parametrize("copy", COPIES_OF_DISC)
def test_wrapped_potentials_keep_their_values(copy):
    model = COPIES_OF_DISC[copy]()
    np.testing.assert_allclose(model.potential(POINTS), DISC.potential(POINTS), rtol=1e-5)
    np.testing.assert_allclose(model.density(POINTS), DISC.density(POINTS), rtol=1e-3)
    xv = [8, 0, 0.4, 30, 190, 25]
    np.testing.assert_allclose(StaeckelActions(model)(xv), StaeckelActions(DISC)(xv), rtol=1e-4)
