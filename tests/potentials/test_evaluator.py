"""The compiled calls against the models' own NumPy methods, which other tests compare with independent truths."""

import astropy.units as u
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.spatial.transform import Rotation
from scipy.special import gamma

from hpcgal import potentials as p
from hpcgal.units import G

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

CLOSED = [
    p.Plummer(1e11, 2),
    p.Hernquist(1e11, 2),
    p.Isochrone(2e11, 3),
    p.NFW(1e7, 17),
    p.MiyamotoNagai(1e11, 3, 0.3),
    p.Logarithmic(220, 2, 0.8, 0.9),
    p.KuzminKutuzov(2e11, 4, 1),
    p.Plummer(1e9, 0) + p.NFW(1e7, 17) + p.MiyamotoNagai(1e11, 3, 0.3),
]
# With the median and the greatest error in force that each table may add.
SOLVED = {
    "mcmillan2017": (p.mcmillan2017, 1e-8, 1e-5),
    "thin sheet": (lambda: p.Disc(1e8, 10, 0.002), 1e-8, 1e-5),
    "needle": (lambda: p.Spheroid(1e8, 5, axis_ratio=5), 1e-8, 1e-5),
    "a bar's mean": (lambda: p.BoxyBulge(1e10).axisymmetrised(), 1e-7, 1e-4),
    "bar": (lambda: p.BoxyBulge(1e10) + p.NFW(1e7, 17), 1e-6, 1e-4),
}


def scattered(count, least, most):
    """At all scales and azimuths, half of them near the plane."""
    rng = np.random.default_rng(1)
    mu = rng.choice([-1, 1], count) * np.where(
        rng.random(count) < 0.5, rng.random(count), 10 ** rng.uniform(-5, 0, count)
    )
    azimuth, sine = rng.uniform(0, 2 * np.pi, count), np.sqrt(1 - mu**2)
    return 10 ** rng.uniform(least, most, (count, 1)) * np.array([sine * np.cos(azimuth), sine * np.sin(azimuth), mu]).T


def force_errors(model, x):
    expected = -np.array(model.gradient_xyz(*x.T)).T
    return np.linalg.norm(model.acceleration(x) - expected, axis=1) / np.linalg.norm(expected, axis=1)


@pytest.mark.parametrize("model", CLOSED, ids=lambda model: type(model).__name__)
def test_closed_forms_are_exact(model):
    x = scattered(500, -12, 14)
    np.testing.assert_allclose(model.potential(x), model.potential_xyz(*x.T), rtol=2e-15)
    assert force_errors(model, x).max() < 1e-13  # NFW's mass is a difference


@given(st.floats(-9, 4))
def test_nfw_against_quadrature(log_x):
    x, (nodes, weights) = 10**log_x, np.polynomial.legendre.leggauss(40)
    mass = np.log1p(x) / 2 * weights @ -np.expm1(-np.log1p(x) * (nodes + 1) / 2)
    assert p.NFW(1, 1).acceleration([0, x, 0])[1] == pytest.approx(-4 * np.pi * G * mass / x**2, rel=1e-13, abs=0)


@pytest.mark.parametrize("name", SOLVED)
def test_tables_keep_the_solved_forces_at_every_scale(name):
    make, typical, worst = SOLVED[name]
    model, x = make(), scattered(1500, -8, 9)
    x[:100, :2], x[100:200, 2] = 0, 0
    errors = force_errors(model, x)
    assert np.median(errors) < typical
    assert errors.max() < worst
    np.testing.assert_allclose(model.potential(x), model.potential_xyz(*x.T), rtol=worst / 10)
    assert (model.acceleration(x[:100])[:, :2] == 0).all()
    assert np.abs(model.acceleration(x[100:200])[:, 2]).max() < 1e-20


def test_forces_keep_their_accuracy_against_quadrature(reference_folder):
    R, z, _, a_R, a_z = np.loadtxt(reference_folder / "forces.csv", delimiter=",", skiprows=1).T
    found = p.mcmillan2011().acceleration(np.column_stack([R, 0 * R, z]))
    errors = np.hypot(found[:, 0] - a_R, found[:, 2] - a_z) / np.hypot(a_R, a_z)
    assert np.median(errors) < 7e-8
    assert errors.max() < 4e-6


def test_an_answer_depends_on_its_point_alone():
    model, x = SOLVED["bar"][0](), scattered(101, -2, 2)
    x[[3, 50, 51]] = [np.nan, 0, 1], [0, 0, 0], [1e9, 0, 0]
    frozen = x.copy()
    frozen.flags.writeable = False
    for method in (model.potential, model.acceleration):
        together = method(x)
        assert np.isnan(together[3]).all()
        np.testing.assert_array_equal([method(point) for point in x], together)
        for same in (np.asfortranarray(x), np.hstack([x, x])[:, 3:], frozen):
            np.testing.assert_array_equal(method(same), together)
        np.testing.assert_array_equal(method(x[::-1]), together[::-1])


def test_a_users_own_parts_are_called_as_they_are():
    class Doubled(p.Plummer):
        def potential_xyz(self, x, y, z):
            return 2 * super().potential_xyz(x, y, z)

    x, sphere = scattered(20, -1, 2), p.Plummer(1e10, 1)
    np.testing.assert_allclose(p.Wrapped(sphere.potential).potential(x), sphere.potential(x), rtol=1e-15)
    np.testing.assert_allclose((Doubled(1e10, 1) + sphere).potential(x), 3 * sphere.potential(x), rtol=1e-14)


@pytest.mark.parametrize("parent", [p.NFW, p.Spheroid])
@pytest.mark.parametrize("form", ["at", "xyz"])
def test_a_method_that_a_subclass_replaces_serves_every_call(parent, form):
    def doubled(name):
        return lambda self, *place: 2 * np.array(getattr(parent, name)(self, *place))

    names = [f"{name}_{form}" for name in ("potential", "gradient", "density")]
    mine, x = type("Doubled", (parent,), {name: doubled(name) for name in names})(1e7, 17), scattered(20, -1, 2)
    for call, where in [("potential", x), ("acceleration", x), ("density", x), ("circular_speed", 8)]:
        np.testing.assert_allclose(getattr(mine, call)(where), getattr(p.NFW(2e7, 17), call)(where), rtol=1e-6)


def test_parts_cannot_be_replaced_behind_their_table():
    with pytest.raises(TypeError):
        p.Composite(halo=p.NFW(1e7, 17)).parts["halo"] = p.NFW(2e7, 17)


def test_lists_of_quantities_and_angular_speeds_keep_their_units():
    halo, rows = p.NFW(1e7, 17), [[8000, 0, 0] * u.pc, [0, 3, 0] * u.kpc]
    np.testing.assert_allclose(halo.potential(rows), halo.potential([[8, 0, 0], [0, 3, 0]]))
    for speed in (0.04 * u.rad / u.Myr, "0.04 rad/Myr", np.degrees(40) * u.deg / u.Gyr, 0.04 / u.Myr):
        assert halo.changed(pattern_speed=speed).pattern_speed == pytest.approx(39.11169)


@pytest.mark.parametrize("shape", [(0.4, 0.25), (0.1, 0.1), (0.3, 0.9), (0.05, 0.02)])
@pytest.mark.parametrize("index", [0, 0.1, 0.5, 1.3, 2, 8])
def test_ferrers_against_adaptive_quadrature(shape, index):
    bar, axes2 = p.Ferrers(1e10, 4, *shape, index), (4 * np.array([1, *shape])) ** 2
    strength = 2 * G * 1e10 * gamma(index + 2.5) / (np.sqrt(np.pi) * gamma(index + 1))

    def depth(shift, x):
        return 1 - (x * x / (axes2 + shift)).sum()

    def integrand(log, x, start, axis):
        shift = start + (axes2.min() + start) * np.expm1(log)
        measure = (axes2.min() + shift) / np.sqrt((axes2 + shift).prod())
        return measure * max(depth(shift, x), 0) ** index / (axes2[axis] + shift)

    for x in np.array([[1, 0.03, 0.05], [3.9, 0.02, 0.01], [4.1, 0.01, 0.001], [0.2, 2, 0.1], [50, 3, 9]]):
        start = brentq(depth, 0, 1e4, (x,), xtol=1e-15) if depth(0, x) < 0 else 0
        true = -strength * x * [quad(integrand, 0, 40, (x, start, k), epsabs=0, epsrel=1e-11)[0] for k in range(3)]
        assert np.linalg.norm(bar.acceleration(x) - true) < 1e-9 * np.linalg.norm(true)


def test_a_tilted_halo_keeps_its_force_across_the_plane():
    halo, tilt = p.Spheroid(1e7, 17, axis_ratio=0.7), Rotation.from_euler("xz", [20, 30], degrees=True).as_matrix()
    x = scattered(300, -1, 2)
    x[:50, 2] = 0
    true, found = halo.acceleration(x @ tilt) @ tilt.T, p.from_density(lambda x: halo.density(x @ tilt)).acceleration(x)
    assert (np.linalg.norm(found - true, axis=1) < 2e-4 * np.linalg.norm(true, axis=1)).all()


@pytest.mark.parametrize("edge", [4, 30, 200])
def test_a_density_that_ends_abruptly_has_its_mass(edge):
    halo = p.NFW(1e7, 17)
    cut = p.from_density(lambda x: halo.density(x) * (np.linalg.norm(x, axis=1) < edge))
    assert cut.circular_speed(4 * edge) == pytest.approx(halo.circular_speed(edge) / 2, rel=1e-4)


def test_a_table_holds_a_function_with_no_symmetry():
    shifted = p.Wrapped(lambda x: p.Plummer(1e10, 2).potential(x - [0.3, -0.2, 0.4]))
    x = np.vstack([scattered(30, -1, 2), [0, 0, 1], [0, 0, -1], [1, 1, 0]])
    table = shifted.evaluator.whole_field
    found = np.array([table.gravity(*point) for point in x])
    np.testing.assert_allclose(found[:, 0], shifted.potential(x), rtol=1e-9)
    np.testing.assert_allclose(-found[:, 1:], shifted.acceleration(x), rtol=1e-5, atol=1e-3)
