import numpy as np
import pytest
from astropy import units as u
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from hpcgal import InputError
from hpcgal import potentials as p
from hpcgal.actions import StaeckelActions, Status
from hpcgal.units import G

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

DISC, SPHERE, STAECKEL = p.MiyamotoNagai(1e11, 3, 0.3), p.Isochrone(2e11, 3), p.KuzminKutuzov(2e11, 4, 1)
FOCUS = np.sqrt(4**2 - 1**2)


def star(R, z, v_R, v_z, v_T):
    return np.stack(np.broadcast_arrays(R, 0.0, z, v_R, v_T, v_z), axis=-1)


def disc_stars(count):
    return np.random.default_rng(0).normal([8.5, 0, 0, 0, -225, 0], [1.5, 1.5, 0.7, 40, 35, 30], (count, 6))


def single(finder, xv):
    out = np.empty((3, len(xv)), np.float32)
    status = finder.fill(np.ascontiguousarray(xv.T, np.float32), out)
    return out.T, status


@pytest.fixture(scope="module")
def disc():
    return StaeckelActions(DISC)


@pytest.fixture(scope="module")
def sphere():
    return StaeckelActions(SPHERE)


@pytest.fixture(scope="module")
def galaxy():
    return StaeckelActions(p.mcmillan2011())


def isochrone(xv):
    """Actions, frequencies and θ_r in closed form."""
    x, v, gm, b = xv[..., :3], xv[..., 3:], G * SPHERE.mass, SPHERE.scale_radius
    binding, spin = -2 * SPHERE.potential(x) - (v**2).sum(axis=-1), np.cross(x, v)
    L, L_z = np.linalg.norm(spin, axis=-1), spin[..., 2]
    root, omega = np.sqrt(L**2 + 4 * gm * b), binding**1.5 / gm
    actions = np.stack([gm / np.sqrt(binding) - (L + root) / 2, L - abs(L_z), L_z], axis=-1)
    around, size = omega * (1 + L / root) / 2, gm / binding
    sin, cos = (x * v).sum(axis=-1) / np.sqrt(binding), size - np.sqrt((x**2).sum(axis=-1) + b**2)
    return actions, np.stack([omega, around, np.sign(L_z) * around], axis=-1), np.arctan2(sin, cos) - sin / size


def test_true_actions_and_frequencies(galaxy, reference_folder):
    tori = np.loadtxt(reference_folder / "tori.csv", delimiter=",", skiprows=1)
    agama_table = [[0.0021, 0.0050], [0.025, 0.042]]
    for actions in galaxy(tori[:, 9:]), single(galaxy, tori[:, 9:])[0]:
        errors = np.abs(actions / tori[:, 1:4] - 1)
        assert (np.percentile(errors[:, :2], [50, 90], axis=0) < agama_table).all()
        assert errors[:, 2].max() < 1e-6
    errors = np.abs(galaxy.with_angles(tori[:, 9:]).frequencies / tori[:, 6:9] - 1)
    assert (np.median(errors, axis=0) < 0.003).all()


def test_a_given_focal_distance(reference_folder):
    table = np.loadtxt(reference_folder / "staeckel.csv", delimiter=",", skiprows=1)
    errors = np.abs(StaeckelActions(p.mcmillan2011(), 3500 * u.pc)(table[:, :6]) / table[:, 6:] - 1)
    assert np.median(errors[:, :2]) < 3e-4
    assert errors.max() < 5e-3


ORBITS = {
    "disc": star(8, 0.1, 30, 20, 220),
    "retrograde": star(8, -1, -60, 50, -180),
    "near_circular": star(8, 0, 0.5, 0.5, STAECKEL.circular_speed(8)),
    "thin": star(8, 0, 0, 150, 200),
    "near_planar": star(8, 0, 100, 0.1, 150),
    "near_radial": star(8, 1, 150, 20, 2),
    "box": star(5, 0.5, 80, 60, 0),
    "polar_tube": star(8, 0, 20, 240, 0),
    "beside_the_focus": star(0.5, FOCUS, 90, 40, 30),
    "from_the_axis": star(0, 2, 100, 30, 0),
    "central": star(0.05, 0.02, 5, 3, 4),
    "halo": star(20, 15, -100, 60, 110),
}


@pytest.fixture(scope="module")
def exact():
    return StaeckelActions(STAECKEL)


@pytest.mark.parametrize("name", ORBITS)
def test_orbits_in_a_true_staeckel_potential(exact, name):
    """Actions stay constant, and angles grow at the frequencies."""
    start = ORBITS[name]
    assert exact.with_angles(start).status == Status.OK
    times = np.linspace(0, 15 / exact.with_angles(start).frequencies[0], 40)

    def motion(time, xv):
        return np.concatenate([xv[3:], STAECKEL.acceleration(xv[:3])])

    orbit = solve_ivp(motion, times[[0, -1]], start, "DOP853", times, rtol=1e-10, atol=1e-10).y.T
    actions, angles, frequencies, status = exact.with_angles(orbit)
    assert (status == Status.OK).all()
    np.testing.assert_allclose(actions[:, :2] / actions[0, :2], 1, atol=5e-3 if name == "near_circular" else 3e-4)
    np.testing.assert_allclose(np.abs(frequencies / frequencies[0]), 1, atol=1e-3)
    drift = np.angle(np.exp(1j * (angles - angles[0] - frequencies[0] * times[:, None])))
    assert np.abs(drift[:, : 3 if actions[0, 2] else 2]).max() < 5e-3  # without L_z, θ_φ has no sense of rotation


def test_the_focus_of_a_true_staeckel_potential_is_found(exact):
    xv = np.array(list(ORBITS.values()))
    np.testing.assert_allclose(exact(xv), StaeckelActions(STAECKEL, FOCUS)(xv), rtol=1e-4)


def test_the_plane_has_the_radial_action_of_a_central_force():
    xv = star(8, 0, [0, 50, -120, 20], 0, [150, 260, 40, 0])
    sphere = StaeckelActions(p.Wrapped(lambda x: DISC.potential(np.outer(np.linalg.norm(x, axis=1), [1, 0, 0]))), 0)
    actions = StaeckelActions(DISC)(xv)
    np.testing.assert_allclose(actions, sphere(xv), rtol=2e-4)
    assert (actions[:, 1] == 0).all()


coordinates = st.one_of(st.just(0.0), st.floats(-1, 1))


@given(st.lists(coordinates, min_size=6, max_size=6), st.floats(-0.5, 1.3))
def test_isochrone_actions(sphere, unit, log_size):
    xv = np.array(unit) * np.repeat([10**log_size, 100], 3) + [0, 0, 0.01, 0, 0, 0]
    expected = isochrone(xv)[0]
    assert np.abs(sphere(xv) - expected).max() < 3e-4 * np.abs(expected).sum()


def test_isochrone_angles_and_frequencies(sphere):
    xv = np.vstack(
        [star(8, 0, 20, 10, 200), np.random.default_rng(1).uniform(-1, 1, (300, 6)) * [9, 9, 9, 150, 150, 150]]
    )
    (actions, frequencies, radial_angle), found = isochrone(xv), sphere.with_angles(xv)
    np.testing.assert_allclose(found.actions[0], actions[0], rtol=1e-5)
    np.testing.assert_allclose(found.frequencies, frequencies, rtol=1e-4)
    assert np.abs(np.angle(np.exp(1j * (found.angles[:, 0] - radial_angle)))).max() < 1e-4


def test_angles_start_at_pericentre_and_the_rising_node(disc):
    angles = disc.with_angles([[0, 8, 0, -240, 0, 20], [0, 8, 0, -150, 0, -20]]).angles
    np.testing.assert_allclose(np.exp(1j * angles), [[1, 1, 1j], [-1, -1, 1j]], atol=1e-4)


def test_a_circular_orbit_has_the_epicycle_frequencies(galaxy):
    R = np.array([0.5, 3, 8.5, 20])
    found = galaxy.with_angles(star(R, 0, 0, 0, galaxy.potential.circular_speed(R)))
    np.testing.assert_allclose(found.actions[:, :2], 0, atol=1e-7)
    np.testing.assert_allclose(found.frequencies.T, galaxy.potential.epicycle_frequencies(R), rtol=2e-3)


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (star(8, 0.1, 20, 10, 900), Status.UNBOUND),
        (star(1e30, 0, 0, 0, 1), Status.UNBOUND),
        (star(8, 0.1, np.nan, 10, 200), Status.NOT_FINITE),
        (star(8, np.inf, 0, 0, 200), Status.NOT_FINITE),
        (star(1e-6, 0, 0, 0, 0), Status.UNRESOLVED),
    ],
)
def test_a_bad_star_spoils_no_others(disc, bad, reason):
    xv = np.array([star(8, 0.1, 20, 10, 180), bad, star(8, 0.1, 20, 10, 200)])
    for find in disc.with_angles, lambda xv: single(disc, xv), lambda xv: (disc(xv), disc.status(xv)):
        *outputs, status = find(xv)
        assert list(status) == [Status.OK, reason, Status.OK]
        for together, alone in zip(outputs, find(xv[::2]), strict=False):
            assert np.isnan(together[1]).all()
            assert np.isfinite(alone).all()
            np.testing.assert_array_equal(together[::2], alone)


def test_results_do_not_depend_on_the_order_of_the_stars(galaxy):
    xv = disc_stars(1001)
    np.testing.assert_array_equal(galaxy(xv[::-1]), galaxy(xv)[::-1])
    np.testing.assert_array_equal(single(galaxy, xv[7:])[0], single(galaxy, xv)[0][7:])


def test_no_angular_momentum():
    xv = star(8, 0.5, 50, 30, [0, 1e-6])
    coarse, fine, finest = (StaeckelActions(DISC, order=order) for order in (10, 100, 200))
    np.testing.assert_allclose(coarse(xv)[:, :2], finest(xv)[:, :2], rtol=1e-4)
    np.testing.assert_allclose(fine(xv)[:, :2], finest(xv)[:, :2], rtol=1e-7)
    for finder in coarse, fine:
        np.testing.assert_allclose(*finder(xv)[:, :2], rtol=1e-6)
        np.testing.assert_allclose(single(finder, xv)[0], finder(xv), rtol=1e-4)
        np.testing.assert_allclose(*finder.with_angles(xv).frequencies, rtol=1e-4)


def test_the_plane_is_the_limit_of_small_heights(disc):
    actions = disc(star(8, [0, 1e-12, -1e-7], 20, 10, 200))
    np.testing.assert_allclose(actions / actions[0], 1, rtol=1e-6)


def test_radial_action_is_smooth_and_even_at_a_turning_point(disc):
    v_R = np.array([0, 1e-8, 1e-4, 0.05, 0.1])
    found = disc.with_angles(star(8, 0, v_R, 0, 150))
    np.testing.assert_array_equal(disc(star(8, 0, -v_R, 0, 150)), found.actions)
    assert found.actions[0, 0] > 50
    np.testing.assert_allclose(
        found.actions[:, 0] - found.actions[0, 0], v_R**2 / (2 * found.frequencies[:, 0]), rtol=0.01, atol=1e-8
    )


@pytest.mark.parametrize("name", ["z_d", "R_d"])
def test_actions_change_smoothly_with_the_potential(galaxy, name):
    xv, middle = disc_stars(20_000), {"z_d": 0.3, "R_d": 3.0}[name]
    before, after = (StaeckelActions(p.mcmillan2011(**{name: middle * (1 + step)})) for step in (-1e-4, 1e-4))
    for find, noise in (lambda finder: finder(xv), 2e-5), (lambda finder: single(finder, xv)[0], 5e-3):
        low, here, high = map(find, (before, galaxy, after))
        assert (np.abs(low - 2 * here + high) < noise + 2e-5 * np.abs(here)).all()


@pytest.mark.parametrize("potential", [p.mcmillan2011(), p.Logarithmic(200, 0.1, 0.8), DISC + p.Plummer(4e6, 0)])
def test_awkward_orbits_converge(potential):
    """Many pass close to the axis or the plane, or start at a turning point."""
    random = np.random.default_rng(2)
    x, v = random.normal(size=(2, 30_000, 3)) * 10 ** -random.exponential(0.5, (2, 30_000, 3))
    x *= (10 ** random.uniform(0, 1.5, len(x)) / np.linalg.norm(x, axis=1))[:, None]
    xv = np.hstack([x, 0.4 * v * potential.circular_speed(np.linalg.norm(x, axis=1))[:, None]])
    finder, expected = StaeckelActions(potential), StaeckelActions(potential, order=40)(xv)
    assert set(finder.status(xv)) <= {Status.OK, Status.UNBOUND}
    for actions in finder(xv), single(finder, xv)[0]:
        assert np.nanmax(np.abs(actions - expected).max(axis=1) / np.abs(expected).sum(axis=1)) < 3e-3
        np.testing.assert_array_equal(np.isnan(actions), np.isnan(expected))


def test_other_scales():
    """The Earth about the Sun: J_r = GM / √(−2E) − L."""
    au = (1 * u.au).to_value("kpc")
    finder = StaeckelActions(p.Plummer(1, 0), radii=(1e-4 * u.au, 1 * u.pc))
    expected = G / np.sqrt(2 * G / au - 5**2 - 30**2) - 30 * au
    assert finder(star(au, 0, 5, 0, 30))[0] == pytest.approx(expected, rel=1e-4, abs=0)
    assert StaeckelActions(p.Plummer(1, 0)).status(star(au, 0, 5, 0, 30)) != Status.OK


def test_forms_of_input(disc):
    xv = disc_stars(4).astype(np.float32)
    expected = disc(xv.astype(float))
    for form in xv.astype(">f4"), xv.tolist(), np.asfortranarray(xv), np.broadcast_to(xv.astype(float), (4, 6)):
        np.testing.assert_array_equal(disc(form), expected)
    np.testing.assert_array_equal(disc(xv[0]), expected[0], strict=True)
    assert disc(xv[:0]).shape == disc.with_angles(xv[:0]).angles.shape == (0, 3)
    x, v = (xv[:, :3].astype(float) * u.kpc).to("pc"), (xv[:, 3:].astype(float) * u.km / u.s).si
    np.testing.assert_allclose(disc(x, v).to_value("kpc km/s"), expected, rtol=1e-9)
    assert disc.with_angles(x, v).frequencies.unit.is_equivalent("1/Gyr")
    assert disc.status(np.ma.masked_equal(xv, xv[0, 3]))[0] == Status.NOT_FINITE


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda finder: finder(np.ones((6, 4))), r"stars: must have shape \(n, 6\)"),
        (lambda finder: finder(np.ones((4, 6)) * u.kpc), "two arguments"),
        (lambda finder: finder(np.ones((4, 3)), np.ones((5, 3))), "same shape"),
        (lambda finder: finder.fill(np.ones((6, 4)), np.ones((3, 4))), "float32"),
        (lambda finder: finder.fill(np.ones((6, 4), "f4"), np.ones((3, 3), "f4")), "shapes"),
        (lambda finder: StaeckelActions(DISC, -1), "focal_distance"),
        (lambda finder: StaeckelActions(DISC, order=0), "order"),
        (lambda finder: StaeckelActions(DISC, radii=(5, 1)), "radii"),
        (lambda finder: StaeckelActions(DISC.potential), "Wrapped"),
        (
            lambda finder: StaeckelActions(p.Wrapped(lambda x: np.where(x[:, 0] > 99, np.nan, DISC.potential(x)))),
            "not finite",
        ),
    ],
)
def test_bad_input(disc, call, message):
    with pytest.raises(InputError, match=message):
        call(disc)
