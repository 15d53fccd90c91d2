"""Bars to and from galpy, gala and AGAMA. Orbits check the frames and the sense of turning."""

import gala.potential as gala
import galpy.potential as galpy
import numpy as np
import pytest
from astropy import units as u
from gala.units import galactic
from galpy.orbit import Orbit
from scipy.integrate import solve_ivp

from hpcgal import InputError
from hpcgal import potentials as p
from hpcgal.potentials.base import turned
from hpcgal.potentials.shape import scattered_points

START, TIME = np.array([-4, 1, 0.3, 30, 170, 20.0]), 0.08  # in Galactic axes, and kpc/(km/s)
HALO, POINTS = p.Logarithmic(200, 1), scattered_points(30, 0.1, 30)
TURNING = {"pattern_speed": 40, "bar_angle": 25}


def our_end(model, angle):
    """Where the star ends, in inertial axes in which the bar starts `angle` degrees clockwise of x."""

    def rates(time, xv):
        turn = np.radians(angle) + model.pattern_speed * time
        return np.append(xv[3:], -turned(np.array(model.gradient_xyz(*turned(xv[:3], turn))), -turn))

    return solve_ivp(rates, (0, TIME), START, "DOP853", rtol=1e-7, atol=1e-7).y[:3, -1]


def galpy_end(potential, method):
    x, y, z, vx, vy, vz = START * [-1, 1, 1, -1, 1, 1] / np.repeat([8, 220], 3)
    R = np.hypot(x, y)
    orbit, end = Orbit([R, (x * vx + y * vy) / R, (x * vy - y * vx) / R, z, vz, np.arctan2(y, x)]), TIME * 220 / 8
    orbit.integrate(np.linspace(0, end, 5), potential, method=method)
    return 8 * np.array([-1, 1, 1]) * [each(end, use_physical=False) for each in (orbit.x, orbit.y, orbit.z)]


@pytest.fixture
def agama():
    agama = pytest.importorskip("agama")
    agama.setUnits(length=1, velocity=1, mass=1)
    return agama


def test_a_bar_from_galpy():
    bar = galpy.SoftenedNeedleBarPotential(amp=0.1, a=0.4, b=0.05, c=0.1, pa=np.radians(28), omegab=1.5)
    theirs = galpy.LogarithmicHaloPotential(core=0.1) + bar
    ours = p.from_galpy(theirs)
    assert (ours.symmetry, ours.bar_angle, ours.pattern_speed) == ("triaxial", pytest.approx(28), pytest.approx(41.25))
    np.testing.assert_allclose(our_end(ours, ours.bar_angle), galpy_end(theirs, "dop853_c"), atol=1e-4)


def test_a_spiral_from_galpy_keeps_the_galactic_axes():
    theirs = galpy.LogarithmicHaloPotential(core=0.1) + galpy.SpiralArmsPotential(omega=0.8)
    ours = p.from_galpy(theirs)
    assert (ours.symmetry, ours.bar_angle, ours.pattern_speed) == ("bisymmetric", 0, pytest.approx(22))
    np.testing.assert_allclose(our_end(ours, 0), galpy_end(theirs, "dop853_c"), atol=1e-4)


def test_a_flattened_nfw_halo_from_gala_has_a_density():
    mass, scale, q, x = 6e11, 16, 0.8, np.array([[3.0, 1, 2], [8, 0, 0], [0, 0, 5]])
    halo = p.from_gala(gala.NFWPotential(m=mass, r_s=scale, c=q, units=galactic))
    # The Laplacian of Φ(m) = −GM ln(1 + m/r_s) / m, with m² = x² + y² + z²/q².
    m, weights = np.sqrt(x**2 @ [1, 1, q**-2]), np.array([1, 1, q**-2])
    first = np.log1p(m / scale) / m**2 - 1 / (m * (m + scale))
    second = 1 / (m * (m + scale) ** 2) - 2 * first / m
    steepness = x**2 @ weights**2 / m**2
    laplacian = second * steepness + first * (weights.sum() - steepness) / m
    np.testing.assert_allclose(halo.density(x), mass * laplacian / (4 * np.pi), rtol=1e-4)


def test_a_bar_from_gala():
    bar = gala.LongMuraliBarPotential(m=3e10, a=4, b=0.8, c=0.5, alpha=-25 * u.deg, units=galactic)
    theirs = gala.Hamiltonian(bar, gala.ConstantRotatingFrame([0, 0, -40] * u.km / u.s / u.kpc, units=galactic))
    ours = p.from_gala(theirs)
    assert (ours.symmetry, ours.bar_angle, ours.pattern_speed) == ("bisymmetric", None, pytest.approx(40))
    true = bar.acceleration(POINTS.T * u.kpc).T.to_value("km2/(s2 kpc)")
    np.testing.assert_allclose(-np.column_stack(ours.gradient_xyz(*POINTS.T)), true)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: p.from_galpy(galpy.DehnenBarPotential(tform=1, tsteady=2) + galpy.NFWPotential()),
            "changes with time",
        ),
        (lambda: p.from_galpy(galpy.DehnenBarPotential() + galpy.SpiralArmsPotential(omega=0.5)), "changes with time"),
        (lambda: p.from_galpy(galpy.NFWPotential().toPlanar()), "three-dimensional"),
        (lambda: p.from_gala(gala.KeplerPotential(m=1)), "no physical units"),
        (lambda: p.to_galpy(galpy.NFWPotential()), "one of hpcgal's"),
    ],
)
def test_what_is_not_supported(make, message):
    with pytest.raises(InputError, match=message):
        make()


CLOSED_FORMS = (
    p.Plummer(1e9, 0.3)
    + p.Hernquist(5e9, 1)
    + p.Isochrone(5e9, 2)
    + p.NFW(3e6, 17)
    + p.MiyamotoNagai(2e10, 3, 0.3)
    + p.Logarithmic(100, 1, 0.8, 0.85, **TURNING)
)


@pytest.mark.parametrize(
    ("model", "compiled"),
    [
        (CLOSED_FORMS + p.KuzminKutuzov(1e10, 4, 1), True),
        (HALO + p.Disc(8e8, 2.6, 0.3) + p.Einasto(2e6, 16) + p.mcmillan2011().parts["bulge"], True),
        (HALO + p.BoxyBulge(2e10, **TURNING), False),
    ],
    ids=["closed forms", "expansions", "bar"],
)
def test_galpy_integrates_our_models(model, compiled):
    theirs = p.to_galpy(model)
    assert theirs.hasC == compiled
    end = galpy_end(theirs, "dop853_c" if compiled else "odeint")
    np.testing.assert_allclose(end, our_end(model, model.bar_angle or 0), atol=3e-3)


@pytest.mark.parametrize("model", [CLOSED_FORMS, HALO + p.Disc(8e8, 2.6, 0.3) + p.BoxyBulge(2e10, **TURNING)])
def test_agama_integrates_our_models_and_gives_them_back(agama, model):
    theirs = p.to_agama(model)
    _, orbit = agama.orbit(potential=theirs, ic=START, time=TIME, trajsize=2)
    np.testing.assert_allclose(orbit[-1, :3], our_end(model, 0), atol=3e-3)
    back = p.from_agama(theirs)
    assert (back.symmetry, back.pattern_speed) == ("triaxial", pytest.approx(40))


def test_a_subclass_is_exported_with_its_own_forces():
    pytest.importorskip("galpy")

    class Doubled(p.NFW):
        def gradient_at(self, R, z):
            return 2 * np.array(super().gradient_at(R, z))

    assert p.to_galpy(Doubled(1e7, 17)).vcirc(1, quantity=False) == pytest.approx(p.NFW(2e7, 17).circular_speed(8))


def test_a_nuclear_bar_is_found():
    galpy = pytest.importorskip("galpy.potential")
    bar = galpy.SoftenedNeedleBarPotential(amp=1e-4, a=0.005, b=0, c=0.001, pa=0.5, omegab=8)
    found = p.from_galpy(galpy.MWPotential2014 + bar)
    assert found.symmetry == "triaxial"
    assert (found.pattern_speed, found.bar_angle) == pytest.approx((220, np.degrees(0.5)))


def test_a_function_of_a_small_cluster_has_its_shape():
    cluster = p.Ferrers(1e5, 0.002, 0.5, 0.4)
    assert p.Wrapped(cluster.potential).circular_speed(0.001) == pytest.approx(cluster.circular_speed(0.001), rel=1e-5)


@pytest.mark.parametrize("r", [5e-9, 6e-7, 1e-3, 8])
def test_a_function_keeps_its_force_beside_a_black_hole(r):
    model, x = p.Plummer(4e6, 0) + p.NFW(1e7, 17), r * np.array([0.36, 0.48, 0.8])
    np.testing.assert_allclose(p.Wrapped(model.potential).acceleration(x), model.acceleration(x), rtol=1e-8)
