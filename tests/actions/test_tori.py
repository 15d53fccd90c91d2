import astropy.units as u
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from hpcgal.actions import RefinedActions, StaeckelActions, Torus, TorusStatus, build_tori
from hpcgal.errors import InputError
from hpcgal.potentials import Isochrone, KuzminKutuzov, MiyamotoNagai, mcmillan2011
from hpcgal.units import G

DISC, SPHERE, GALAXY = MiyamotoNagai(1e11, 3, 0.3), Isochrone(2e11, 3), mcmillan2011()
ANGLES = np.random.default_rng(1).uniform(0, 2 * np.pi, (400, 3))
RESONANT = (55.7, 42.4, 2437.2)  # Ω_r = Ω_z in GALAXY
KINDS = {
    "thin disc": (20, 3, 2000),
    "thick disc": (90, 110, -1500),
    "nearly circular": (1e-4, 1e-5, 2000),
    "planar": (300, 0, 1200),
    "nearly planar": (80, 1e-3, 1900),
    "shell": (0, 200, 2000),
    "nearly a shell": (0.05, 300, 1000),
    "hot": (500, 500, 500),
}


def energies(potential, xv):
    return potential.potential(xv[:, :3]) + (xv[:, 3:] ** 2).sum(axis=1) / 2


def integrate(potential, xv, times):
    def rates(_, flat):
        points = flat.reshape(-1, 6)
        return (np.hstack([points[:, 3:], potential.acceleration(points[:, :3])]) * times[:, None]).ravel()

    return solve_ivp(rates, (0, 1), xv.ravel(), "DOP853", rtol=1e-8, atol=1e-9).y[:, -1].reshape(-1, 6)


@pytest.fixture(scope="module")
def reference(reference_folder):
    table = np.genfromtxt(reference_folder / "tori.csv", delimiter=",", names=True)
    return lambda names: np.column_stack([table[name] for name in names.split()])


@given(st.floats(0, 1500), st.floats(0, 1500), st.floats(300, 3000), st.sampled_from([1, -1]))
def test_isochrone_has_its_closed_form(J_r, J_z, L_z, sign):
    torus, gm, b = Torus(SPHERE, (J_r, J_z, sign * L_z), 1e-5), G * SPHERE.mass, SPHERE.scale_radius
    L = J_z + L_z
    root = np.sqrt(L**2 + 4 * gm * b)
    total = J_r + (L + root) / 2
    energy, radial = -(gm**2) / (2 * total**2), gm**2 / total**3
    vertical = radial * (1 + L / root) / 2
    assert torus.energy == pytest.approx(energy, rel=1e-8)
    np.testing.assert_allclose(torus.frequencies, [radial, vertical, sign * vertical], rtol=2e-5)

    x, v = np.split(torus(ANGLES), 2, axis=1)
    spin = np.cross(x, v)
    np.testing.assert_allclose(np.linalg.norm(spin, axis=1), L, rtol=1e-4)
    np.testing.assert_allclose(spin[:, 2], sign * L_z, rtol=1e-12)
    c = gm / (-2 * energy) - b
    e_cos, e_sin = 1 - (np.hypot(np.linalg.norm(x, axis=1), b) - b) / c, (x * v).sum(axis=1) / np.sqrt(-2 * energy) / c
    miss = np.exp(1j * (np.arctan2(e_sin, e_cos) - e_sin * c / (c + b) - ANGLES[:, 0])) - 1
    assert np.abs(miss * np.hypot(e_cos, e_sin)).max() < 1e-3
    # The line of nodes lies at θ_φ ∓ θ_z.
    node = 1j * (spin[:, 0] + 1j * spin[:, 1]) * np.exp(-1j * (ANGLES[:, 2] - sign * ANGLES[:, 1]))
    assert np.abs(node - np.abs(node)).max() < 1e-3 * L


def test_orbits_stay_on_their_tori_at_the_right_angles():
    """For a radial period. The angles' rates are held to the square root of the tolerance."""
    tori, start = [Torus(GALAXY, J, tolerance) for J in KINDS.values() for tolerance in (1e-3, 2e-5)], ANGLES[:3]
    times = np.array([2 * np.pi / torus.frequencies[0] for torus in tori])
    found = integrate(GALAXY, np.vstack([torus(start) for torus in tori]), times.repeat(len(start)))
    for torus, time, ends in zip(tori, times, np.split(found, len(tori)), strict=True):
        miss, reach = ends - torus(start + time * torus.frequencies), np.abs(torus(ANGLES)).max(axis=0)
        assert (np.abs(miss) < np.sqrt(torus.tolerance) * reach).all(), torus


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("tolerance", [1e-3, 1e-4])
def test_the_reported_error_bounds_the_scatter_in_the_true_potential(kind, tolerance):
    torus = Torus(GALAXY, KINDS[kind], tolerance)
    found, scale = energies(GALAXY, torus(ANGLES)), torus.actions[:2] @ torus.frequencies[:2]
    assert torus.error <= tolerance
    assert found.std() < 1.3 * torus.error * scale + 1e-13 * abs(torus.energy)  # the potential's table is not exact
    assert found.mean() == pytest.approx(torus.energy, rel=1e-10, abs=0.3 * torus.error * scale)


def test_zero_actions_give_a_circle():
    torus, radius = Torus(GALAXY, (0, 0, 2000)), GALAXY.guiding_radius(2000)
    xv = torus(ANGLES)
    np.testing.assert_allclose(xv[:, 0] + 1j * xv[:, 1], radius * np.exp(1j * ANGLES[:, 2]), rtol=1e-6)
    assert np.abs(xv[:, 2]).max() < 1e-8
    np.testing.assert_allclose(torus.frequencies, GALAXY.epicycle_frequencies(radius), rtol=1e-3)


@pytest.fixture(scope="module")
def exact_finder():
    return StaeckelActions(KuzminKutuzov(1e11, 3, 1), np.sqrt(8), order=30)


@given(st.floats(1, 300), st.floats(1, 300), st.floats(300, 2500))
def test_points_in_a_staeckel_potential_have_the_wanted_actions(exact_finder, J_r, J_z, L_z):
    found = exact_finder(Torus(exact_finder.potential, (J_r, J_z, L_z), 1e-5)(ANGLES[:30]))
    np.testing.assert_allclose(found, np.tile((J_r, J_z, L_z), (30, 1)), atol=3e-4 * (J_r + J_z))


def test_energies_and_frequencies_match_the_reference(reference):
    actions, frequencies = reference("J_r J_z L_z")[::16], reference("omega_r omega_z omega_phi")[::16]
    tori = build_tori(GALAXY, actions)
    assert (tori.status == TorusStatus.OK).all()
    # The reference's own potential is off by about 10 (km/s)², so its points are weighed in ours as well.
    np.testing.assert_allclose(tori.energy, reference("energy")[::16, 0], rtol=1e-4)
    found = energies(GALAXY, reference("x y z vx vy vz")).reshape(-1, 16)
    assert (
        np.abs(tori.energy - found.mean(axis=1)) < found.std(axis=1) + 1e-4 * (actions * frequencies)[:, :2].sum(1)
    ).all()
    errors = np.abs(tori.frequencies / frequencies - 1).max(axis=1)
    is_near_resonance = np.abs(frequencies[:, 1] / frequencies[:, 0] - 1) < 0.05
    assert errors[~is_near_resonance].max() < 2e-3
    assert errors.max() < 2e-2


def errors_of_both_finders(xv, true):
    """At the 90th percentile, for J_r and J_z."""
    found = (finder(xv) for finder in (StaeckelActions(GALAXY), RefinedActions(GALAXY)))
    return [np.percentile(np.nan_to_num(np.abs(each / true - 1)[:, :2], nan=1), 90, axis=0) for each in found]


def test_refined_actions_are_ten_times_closer_than_staeckels():
    """The stars start on tight tori and are then integrated, so a wrong torus would not give its actions back."""
    random = np.random.default_rng(2)
    true = np.c_[random.exponential([70, 40], (40, 2)), random.uniform(1000, 2400, 40)]
    tori = build_tori(GALAXY, true, 2e-5, most_terms=250)
    index = np.flatnonzero(tori.status == TorusStatus.OK).repeat(3)
    assert len(index) > 100
    xv = integrate(GALAXY, tori.points(index, ANGLES[: len(index)].T.copy()).T, np.full(len(index), 0.08))
    rough, refined = errors_of_both_finders(xv, true[index])
    assert (10 * refined < rough).all()


def test_refined_actions_match_the_reference_within_its_own_error(reference):
    true = reference("J_r J_z L_z")[::3]
    rough, refined = errors_of_both_finders(reference("x y z vx vy vz")[::3], true)
    assert 10 * refined[0] < rough[0]
    # Its points miss their energy by up to 0.5% of J_z Ω_z, and so their J_z by about as much.
    assert refined[1] < (reference("energy_rms")[::3, 0] / (true[:, 1] * reference("omega_z")[::3, 0])).max()


def test_refining_flags_the_stars_that_have_no_torus():
    stars = np.array([[8, 0, 0.1, 20, speed, 10] for speed in (180, 900, np.nan, 0, 200)] + [[8, 0, 0, 20, 200, 0]])
    finder = RefinedActions(DISC)
    found = finder.find(stars)
    assert (found.status == TorusStatus.OK).tolist() == [True, False, False, False, True, True]
    assert np.isnan(found.actions[1:4]).all()
    assert found.actions[5, 1] < 1e-9
    np.testing.assert_array_equal(found.actions[4], finder(stars[4]))
    assert finder(stars[:1, :3] * u.kpc, stars[:1, 3:] * u.km / u.s).unit == u.kpc * u.km / u.s


@pytest.mark.parametrize("actions", [(60, 90, 30), (30, 10, 1600)])
def test_a_torus_near_the_centre_reports_its_true_error(actions):
    torus = Torus(DISC, actions)
    assert torus.status == TorusStatus.OK
    scatter = energies(DISC, torus(ANGLES)).std() / (torus.actions[:2] @ torus.frequencies[:2])
    assert scatter < 1.3 * torus.error <= 1.3e-3


@pytest.mark.parametrize("actions", [(57, 302, 35), (115, 683, -18), (579, 857, 21)])
def test_orbits_that_graze_the_axis_are_fitted(exact_finder, actions):
    found = exact_finder(Torus(exact_finder.potential, actions)(ANGLES[:30]))
    np.testing.assert_allclose(found, np.tile(actions, (30, 1)), atol=5e-3 * sum(actions[:2]))


def test_a_resonant_torus_says_so_and_gives_nothing():
    torus = Torus(GALAXY, RESONANT, 1e-4)
    assert torus.status == TorusStatus.INEXACT
    assert torus.error > 1e-4
    assert np.isnan([torus.energy, *torus.frequencies]).all()
    with pytest.raises(InputError, match=r"resonant \(Ω_z/Ω_r = (1\.00|0\.99)"):
        torus(ANGLES)


@pytest.mark.parametrize("actions", [(10, 10, 0), (0, 0, 0), (1e9, 10, 1000), (0, 0, 1e-12)])
def test_a_torus_out_of_reach_fails(actions):
    torus = Torus(DISC, actions)
    assert torus.status == TorusStatus.FAILED
    with pytest.raises(InputError, match="no torus"):
        torus(ANGLES)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((DISC, (-1, 1, 100)), "not negative"),
        ((DISC, (1, np.nan, 100)), "finite"),
        ((DISC, (1, 100)), "shape"),
        ((DISC, [(1, 1, 100)] * 2), "build_tori"),
        ((DISC, (1, 1, 100), 0), "tolerance"),
        ((DISC, (1, 1, 100), 1), "tolerance"),
        ((np.sin, (1, 1, 100)), "Potential"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Torus(*arguments)


def test_quantities_are_converted():
    plain, torus = Torus(DISC, (30, 10, 1600)), Torus(DISC, [3e4, 1e4, 1.6e6] * u.pc * u.km / u.s)
    x, v = torus(np.degrees(ANGLES[0]) * u.deg)
    np.testing.assert_allclose(np.r_[x.to_value("kpc"), v.to_value("km/s")], plain(ANGLES[0]), rtol=1e-8)
    assert torus.energy.to_value("km2/s2") == pytest.approx(plain.energy)
