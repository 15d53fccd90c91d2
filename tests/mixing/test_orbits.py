import numpy as np
import pytest
from scipy.integrate import solve_ivp

from hpcgal import mixing, potentials
from hpcgal.mixing.data.mock import draw_mock, true_model
from hpcgal.mixing.data.stars import SampleScales
from hpcgal.mixing.model.flow import PhaseFlow
from hpcgal.mixing.model.trials import PotentialFamily, TrialPotential
from hpcgal.potentials.ellipsoidal import RADII, EllipsoidalPotential
from hpcgal.potentials.lattice import LatticePotential
from hpcgal.runtime.devices import CPU
from hpcgal.units import G
from tests.mixing.common import settings

STARS = np.random.default_rng(0).normal(size=(6, 5)) * 0.7
FORM = np.array([[1.25, -0.25, 0], [-0.25, 1.25, 0], [0, 0, 2]])  # q² = 2/3 and 1/2, with the long axis at 45°


def barred(x):
    return np.log(0.1 + (x * (FORM @ x)).sum(axis=0)) / 2


@pytest.mark.parametrize(
    ("shape", "tolerance"),
    [
        (EllipsoidalPotential(RADII**2 / (RADII**2 + 0.1), (2 / 3, 0.5), np.pi / 4), 2e-3),
        (LatticePotential(barred, (0.1,) * 3, 8), 2e-2),
    ],
)
@pytest.mark.parametrize(("spin", "turns"), [(0, 1), (-0.4, -1)])
def test_orbits_match_an_independent_integrator(shape, tolerance, spin, turns):
    def rates(time, point):
        x, v, turning = point[:3], point[3:], np.array([0, 0, spin])
        return [*(v - np.cross(turning, x)), *(-FORM @ x / (0.1 + x @ FORM @ x) - np.cross(turning, v))]

    flow = PhaseFlow(CPU, TrialPotential(shape, spin), 4, 1000, turning=bool(spin))
    times = turns * flow.periods(STARS)
    expected = [
        solve_ivp(rates, (0, time), star, "DOP853", rtol=1e-7).y[:, -1]
        for star, time in zip(STARS.T, times, strict=True)
    ]
    assert np.median(abs(flow.moved(STARS, turns) - np.transpose(expected)).max(axis=0)) < tolerance


def test_kepler_orbits_close_after_their_own_periods_at_any_size_and_eccentricity():
    apocentres, eccentricities = np.geomspace(1e-2, 1e2, 5), np.array([0, 0.3, 0.6, 0.9, 0.95])
    xv = np.zeros((6, 5))
    xv[0], xv[4] = apocentres, np.sqrt((1 - eccentricities) / apocentres)
    flow = PhaseFlow(CPU, TrialPotential(EllipsoidalPotential(1 / RADII), 0), 200, 400, turning=False)
    np.testing.assert_allclose(flow.periods(xv), 2 * np.pi * (apocentres / (1 + eccentricities)) ** 1.5, rtol=0.01)
    assert (np.linalg.norm((flow.moved(xv, 1) - xv)[:3], axis=0) < 0.04 * apocentres).all()


def test_an_axial_lattice_keeps_energy_and_angular_momentum_in_a_thin_disc():
    disc = potentials.MiyamotoNagai(1 / G, 0.4, 0.04)
    trial = TrialPotential(LatticePotential(lambda x: disc.potential(x.T), (0.1, 0.1, 0.01), 8, axial=True), 0)
    start = np.array([[1], [0], [0], [0], [0.85], [0]]) + 0.1 * STARS
    end = PhaseFlow(CPU, trial, 4, 300, turning=False).moved(start, 2)
    np.testing.assert_allclose(trial.jacobi(end), trial.jacobi(start), atol=1e-3)
    np.testing.assert_allclose(*(xv[0] * xv[4] - xv[1] * xv[3] for xv in (start, end)), rtol=1e-4)


@pytest.mark.parametrize(
    ("slopes", "known"),
    [
        ((1, 3, 1), potentials.NFW(1e7, 2)),
        ((1, 4, 1), potentials.Hernquist(1e9, 2)),
        ((0, 5, 2), potentials.Plummer(1e9, 2)),
    ],
)
def test_haloes_have_the_masses_of_the_closed_forms(slopes, known):
    family = PotentialFamily(settings("halo").potential, 3, SampleScales(0.7, 20, (), 10))
    shape = dict(zip(("inner_slope", "outer_slope", "sharpness"), slopes, strict=True))
    trial = family.build(shape | {"speed": known.circular_speed(3), "radius": 3, "scale_radius": 2})
    radii = np.array([0.05, 1, 40])
    masses = [family.enclosed_mass(trial, radius) for radius in radii]
    np.testing.assert_allclose(masses, known.circular_speed(radii) ** 2 * radii / G, rtol=1e-3)


def test_the_logarithmic_kinds_are_the_librarys_potential():
    x, known = STARS[:3], potentials.Logarithmic(200, core_radius=0.5, axis_ratio=0.7, axis_ratio_y=0.9)
    for name, depth in (("triaxial", {"amplitude": 2e4}), ("bar", {"speed": 200})):
        family = PotentialFamily(settings(name).potential, 3, SampleScales(1, 1, (), 10))
        shape = family.build(depth | {"rc2": 0.25, "q2": 0.81, "qz2": 0.49}).shape
        np.testing.assert_allclose(shape.virial(x), -(x * known.acceleration(x.T).T).sum(axis=0), rtol=1e-3)


def test_a_users_sheet_has_its_force_and_is_not_read_where_it_overflows():
    sheet = {"kind": "function", "function": lambda x, depth: depth * np.log(np.cosh(x[:, 0])), "symmetry": "mirrored"}
    given = mixing.Settings.of({"potential": sheet | {"ranges": {"depth": [1, 9]}}})
    x = np.eye(3)[:, :1] * [-5, -0.1, 0.01, 1]
    shape = PotentialFamily(given.potential, 1, SampleScales(1, 1, (0.1, 0, 0), 10)).build({"depth": 3}).shape
    np.testing.assert_allclose(shape.virial(x), 3 * x[0] * np.tanh(x[0]), rtol=1e-3)


def test_a_bar_has_the_observers_signs():
    table = mixing.mock_table(settings("bar", "selection.distance=[0, 99]"))
    x, y, vx, vy = (np.array(table[name]) for name in table.colnames)
    assert np.degrees(np.angle(np.sum((x + 1j * y) ** 2))) / 2 == pytest.approx(-25, abs=6)  # near end at y > 0
    assert np.sum(x * vy - y * vx) / np.sum(x * x + y * y) == pytest.approx(-40, abs=5)


def test_the_triaxial_mock_is_in_virial_balance_and_has_chaotic_orbits():
    given = settings("triaxial", "mock.count=1e5")
    xv, stiffness = draw_mock(given), 1 / np.array([[1], [0.81], [0.49]])
    assert true_model(given)[1]["amplitude"] == 2e4

    def force(x):
        return -4e4 * stiffness * x / (0.01 + (stiffness * x * x).sum(axis=0))

    np.testing.assert_allclose((xv[3:] ** 2).mean(axis=1), -(xv[:3] * force(xv[:3])).mean(axis=1), rtol=0.02)
    x, v = np.split(np.hstack([xv[:, :60], xv[:, :60] + 1e-10]), 2)
    for _ in range(25_000):  # 50 periods at the median radius
        x += 2e-4 * v
        v += 2e-4 * force(x)
    # Regular neighbours part in proportion to time, here by a factor of about 1e3.
    assert np.mean(np.linalg.norm(x[:, :60] - x[:, 60:], axis=0) > 1e-5) > 0.1


@pytest.mark.parametrize("centre", [-0.7, 0, 0.7])
def test_periods_are_right_wherever_the_potential_is_lowest(centre):
    trial = TrialPotential(LatticePotential(lambda x: 2 * (x[0] - centre) ** 2, (0.1, 0, 0), 8), 0)
    xv = np.zeros((6, 3))
    xv[0] = centre + np.array([-0.1, 0.5, 2])
    np.testing.assert_allclose(PhaseFlow(CPU, trial, 4, 90, turning=False).periods(xv), np.pi, rtol=1e-3)


def test_orbits_that_plunge_through_a_cusp_keep_their_energy():
    trial, xv = TrialPotential(EllipsoidalPotential(np.ones_like(RADII)), 0), np.zeros((6, 12))
    xv[0], xv[4] = 1, np.geomspace(1e-4, 1e-2, 12)
    end = PhaseFlow(CPU, trial, 4, 90, turning=False).moved(xv, 1)
    np.testing.assert_allclose(trial.jacobi(end), trial.jacobi(xv), atol=0.1)
