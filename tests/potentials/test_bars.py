"""Triaxial and turning models, and potentials solved from densities and snapshots."""

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.table import Table
from scipy.integrate import quad_vec

from hpcgal import InputError
from hpcgal import potentials as p
from hpcgal.actions import StaeckelActions, Torus
from hpcgal.app.potential_settings import KINDS, PotentialSection
from hpcgal.io.snapshot_writer import write_snapshot
from hpcgal.potentials.base import turned
from hpcgal.potentials.component import Component
from hpcgal.potentials.shape import scattered_points
from hpcgal.units import G

POINTS = scattered_points(200, 0.02, 100)
BAR = p.Ferrers(1e10, 4, 0.4, 0.25)
SUN = {"distance": 8, "height": 0}


def forces(model, points=POINTS):
    return -np.column_stack(model.gradient_xyz(*points.T))


def errors(found, true):
    return np.linalg.norm(found - true, axis=1) / np.linalg.norm(true, axis=1)


def homoeoid_forces(model, points):
    """The force of a density that is constant on similar ellipsoids, as a sum over their shells."""
    axes2 = np.array([1, model.axis_ratio_y, model.axis_ratio]) ** 2

    def integrand(log_t):
        shifted = axes2 + np.exp(log_t)
        m = np.sqrt((points**2 / shifted).sum(axis=1))
        return model.density(np.outer(m, [1, 0, 0]))[:, None] * points / shifted * np.exp(log_t) / shifted.prod() ** 0.5

    return -2 * np.pi * G * axes2.prod() ** 0.5 * quad_vec(integrand, -25, 30, epsrel=1e-9)[0]


@pytest.fixture(scope="module")
def hunter():
    return p.hunter2024()


@pytest.mark.parametrize(
    "model",
    [
        p.Spheroid(1e8, 5, inner_slope=1.5, outer_slope=3.5, axis_ratio=0.3, axis_ratio_y=0.5),
        p.Spheroid(1e8, 5, inner_slope=0, axis_ratio=2, axis_ratio_y=1.4),
        p.Einasto(2e6, 16, 0.17, axis_ratio=0.6, axis_ratio_y=0.8),
        p.NuclearDisc(1e9, 0.1),
        BAR,
    ],
    ids=repr,
)
def test_ellipsoids_match_a_sum_over_homoeoids(model):
    assert errors(forces(model, POINTS[:20]), homoeoid_forces(model, POINTS[:20])).max() < 2e-4


def test_a_uniform_sphere():
    sphere = p.Ferrers(1e10, 2, 1, 1, index=0)
    values = sphere.potential_xyz(np.array([0, 1, 2, 5.0]), np.zeros(4), np.zeros(4))
    np.testing.assert_allclose(values, -G * 1e10 * np.array([3 / 4, 11 / 16, 1 / 2, 1 / 5]), rtol=1e-9)


def test_mcmillan2017_at_the_sun():
    galaxy = p.mcmillan2017()
    assert galaxy.circular_speed(8.18) == pytest.approx(233.1, abs=0.05)
    assert galaxy.parts["halo"].density([8.18, 0, 0]) == pytest.approx(0.01016e9, rel=1e-3)
    assert -forces(galaxy, np.array([[8.18, 0, 1.1]]))[0, 2] / (2 * np.pi * G) == pytest.approx(74.7e6, abs=1e5)


def test_hunter2024_has_the_published_densities_and_speeds(hunter):
    parts = hunter.parts
    assert parts["bulge"].density([0, 0, 0]) == pytest.approx(3.16273226e9 * (1 + 2 * 0.625670015), rel=1e-4)
    assert parts["nuclear_disc"].density([0, 0, 0]) == pytest.approx(2.00583e12 + 1.53e12, rel=1e-4)
    exponent = (2 / 5.36363324) ** 3.05125124 + (2 / 3.19043585) ** 16.7310332 + (0.558255674 / 2) ** 3.19575493
    assert parts["bar"].density([2, 0, 0]) == pytest.approx(4.95381575e8 * np.exp(-exponent), rel=1e-4)
    exponent = (4 / 0.477961423) ** 0.98013671 + (7.60708626 / 4) ** 1.62966434
    assert parts["long_bar"].density([4, 0, 0]) == pytest.approx(1.74304936e13 * np.exp(-exponent), rel=1e-4)
    assert parts["halo"].density([8, 0, 0]) == pytest.approx(2.774e11 * np.exp(-((8 / 8.682e-6) ** 0.1704)))
    assert parts["nuclear_cluster"].circular_speed(10) ** 2 * 10 / G == pytest.approx(6.1e7, rel=1e-4)
    # AGAMA's, for the model without its black hole and cluster.
    speeds = hunter.changed(black_hole_mass=0, nuclear_cluster_scale_density=0).circular_speed([0.5, 1, 2, 4, 8.2])
    np.testing.assert_allclose(speeds, [148, 179, 196, 218, 229], atol=0.6)
    assert (hunter.symmetry, hunter.pattern_speed, round(hunter.bar_angle, 1)) == ("triaxial", 37.5, 25.2)


def test_changes_keep_the_turning_and_scale_the_mass(hunter):
    changed = hunter.changed(bulge_mass=2 * hunter.parts["bulge"].mass, halo_axis_ratio_y=1, bar_angle=0.5 * u.rad)
    np.testing.assert_allclose(forces(changed), forces(hunter) + forces(hunter.parts["bulge"]), rtol=1e-9, atol=1e-9)
    for model in changed, changed + p.Plummer(1, 1), changed.changed(halo_axis_ratio_y=0.9), changed.parts["bar"]:
        assert (model.pattern_speed, model.bar_angle) == (37.5, pytest.approx(28.6479))
    assert hunter.azimuthal_order == max(part.azimuthal_order for part in hunter.parts.values()) > 0


@pytest.mark.parametrize("model", [BAR, p.BoxyBulge(1e10), p.from_density(p.BoxyBulge(1e10).density)], ids=type)
def test_the_mean_over_azimuth(model):
    azimuths, mean = np.linspace(0, np.pi, 400, endpoint=False), model.axisymmetrised()
    ring = 2 * np.cos(azimuths), 2 * np.sin(azimuths), np.full(400, 0.2)
    assert mean.potential_at(np.array(2.0), np.array(0.2)) == pytest.approx(model.potential_xyz(*ring).mean(), 1e-6)
    assert mean.density([0, 2, 0.2]) == pytest.approx(model.density_xyz(*ring).mean(), rel=1e-3)
    along_x, along_y, _ = model.gradient_xyz(*ring[:2], np.zeros(400))
    assert model.circular_speed(2) ** 2 == pytest.approx((ring[0] * along_x + ring[1] * along_y).mean(), rel=1e-5)


@pytest.mark.parametrize("use", [StaeckelActions, lambda model: Torus(model, (30, 10, 1600))])
def test_actions_and_tori_refuse_a_bar(use):
    with pytest.raises(InputError, match=r"symmetry is 'triaxial'.*axisymmetrised"):
        use(BAR + p.NFW(1e7, 17))


def test_stars_on_the_sky_meet_the_near_end_at_positive_longitude():
    bar, angle = BAR.changed(bar_angle=30), np.radians(30)
    end = 3 * np.array([-np.cos(angle), np.sin(angle), 0])
    x, y = 8 + end[0], end[1]
    sky = {"l": [np.degrees(np.arctan2(y, x))], "b": [0.0], "distance": [np.hypot(x, y)]}
    coordinate = SkyCoord(l=sky["l"] * u.deg, b=sky["b"] * u.deg, distance=sky["distance"] * u.kpc, frame="galactic")
    for stars in sky, Table(sky), Table(sky).to_pandas(), Table(sky).as_array(), coordinate:
        np.testing.assert_allclose(bar.density(stars, sun=SUN), BAR.density([[3, 0, 0]]), rtol=1e-4)
        np.testing.assert_allclose(bar.potential(stars, sun=SUN), bar.potential([[3, 0, 0]]), rtol=1e-5)
        assert errors(bar.acceleration(stars, sun=SUN), [end / 3 * bar.acceleration([3, 0, 0])[0]]) < 1e-4
    np.testing.assert_allclose(bar.density({"z": [0], "y": [0], "x": [3]}), BAR.density([[3, 0, 0]]))
    with pytest.raises(InputError, match="no bar_angle"):
        BAR.potential(sky)


def shifted(model, offset, angle=0.0):
    return p.Wrapped(
        lambda x: model.potential_xyz(*turned(x - offset, -angle).T),
        lambda x: turned(forces(model, turned(x - offset, -angle)), angle),
        lambda x: model.density(turned(x - offset, -angle)),
    )


@pytest.mark.parametrize(
    ("model", "symmetry"),
    [
        (p.MiyamotoNagai(1e11, 3, 0.02), "axisymmetric"),
        (p.mcmillan2017(), "axisymmetric"),
        (BAR, "triaxial"),
        (shifted(p.Ferrers(1e10, 4, 0.6, 0.3, 3), 0, 0.5), "bisymmetric"),
        (shifted(p.Plummer(1e10, 1), np.array([0.3, -0.2, 0.4])), "none"),
    ],
)
def test_densities_give_their_potentials(model, symmetry):
    solved = p.from_density(model.density)
    assert solved.symmetry == model.symmetry == symmetry
    assert errors(forces(solved), forces(model)).max() < 1e-3
    np.testing.assert_allclose(solved.potential_xyz(*POINTS.T), model.potential_xyz(*POINTS.T), rtol=1e-4)
    r, latitude = np.meshgrid(np.geomspace(1e-9, 1e9, 40), np.linspace(-1.5, 1.5, 15))
    grid = np.column_stack(
        [each.ravel() for each in (0.6 * r * np.cos(latitude), 0.8 * r * np.cos(latitude), r * np.sin(latitude))]
    )
    one_by_one, body = np.vstack([forces(solved, rows) for rows in np.split(grid, 2)]), r.ravel() > 1e-3
    assert errors(forces(solved, grid), one_by_one)[body].max() < 1e-5


def gaussian(x):
    return 1e10 / ((2 * np.pi) ** 1.5 * 0.6) * np.exp(-(x**2 @ [1 / 4, 1, 1 / 0.09]) / 2)


@pytest.fixture(scope="module")
def particles():
    return np.random.default_rng(0).normal(size=(100_000, 3)) * [2, 1, 0.3]


@pytest.mark.parametrize(
    ("angle", "offset", "symmetry"), [(0, 0, "triaxial"), (0.4, 0, "bisymmetric"), (0, 0.1, "none")]
)
def test_snapshots_give_the_potential_that_they_sample(particles, angle, offset, symmetry):
    solved, points = p.from_snapshot(turned(particles, angle) + offset, 1e5), scattered_points(300, 1, 100)
    found = errors(forces(solved, points), forces(shifted(p.from_density(gaussian), offset, angle), points))
    assert (solved.symmetry, solved.mass) == (symmetry, pytest.approx(1e10, rel=1e-4))
    assert np.median(found) < 3 / np.sqrt(len(particles))
    assert np.quantile(found, 0.9) < 10 / np.sqrt(len(particles))
    assert solved.density([1, 0.5, 0.1]) == pytest.approx(
        gaussian(turned(np.array([1, 0.5, 0.1]) - offset, -angle)), 0.3
    )


def test_snapshots_in_files_and_tables(particles, tmp_path):
    x = particles[:5000]
    table = Table([*(1e3 * x.T * u.pc), np.full(len(x), 2e6)], names=["x", "y", "z", "mass"])
    table.write(tmp_path / "stars.fits")
    write_snapshot(tmp_path / "bar.hdf5", np.hstack([x, x]), 2e6, time=0, pattern_speed=41)
    for source in table, tmp_path / "stars.fits", tmp_path / "bar.hdf5":
        model = p.from_snapshot(source)
        assert errors(forces(model), forces(p.from_snapshot(x, 2e6))).max() < 1e-3
    assert model.pattern_speed == 41


def test_a_symmetry_is_imposed_on_particles_only_when_asked(particles):
    with pytest.raises(InputError, match="not axisymmetric: the mean of cos 2φ"):
        p.from_snapshot(particles, 1e5, symmetry="axisymmetric")
    imposed = p.from_snapshot(particles, 1e5, symmetry="axisymmetric", symmetrise=True)
    assert imposed.circular_speed(3) == pytest.approx(p.from_density(gaussian).circular_speed(3), rel=0.01)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: p.from_density(gaussian, symmetry="axisymmetric"), "not axisymmetric; its symmetry is 'triaxial'"),
        (lambda: p.from_density(gaussian, symmetry="round"), "symmetry: must be one of"),
        (lambda: p.from_density(lambda x: 1 / (1 + (x**2).sum(axis=1))), "must fall faster"),
        (lambda: p.from_density(lambda x: gaussian(x) / (x**2).sum(axis=1)), "must rise more slowly"),
        (lambda: p.from_density(lambda x: np.sqrt(1 - (x**2).sum(axis=1))), "density: is nan at"),
        (lambda: p.from_density(lambda x: 0 * x[:, 0]), "is zero"),
        (lambda: p.from_snapshot(POINTS), "masses: are needed"),
        (lambda: p.from_snapshot(POINTS, [1, 2]), "one for each"),
        (lambda: p.from_snapshot(POINTS[:50], 1), "at least 200"),
        (lambda: p.from_snapshot(POINTS + 500, 1), "centre them"),
        (lambda: p.from_snapshot(POINTS, -1), "row 1 has"),
        (lambda: BAR + BAR.changed(pattern_speed=40), "pattern_speed: a model turns as one body"),
        (lambda: BAR.changed(bar_angle="3 kpc"), "bar_angle: must be numbers in deg"),
        (lambda: p.Ferrers(1e10, 4, 2, 0.3), "axis_ratio_y: must lie between"),
        (lambda: p.hunter2024(bulge_mas=1), "did you mean 'bulge_mass'"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_the_input_file_has_every_kind_and_model():
    exported = (getattr(p, name) for name in p.__all__)
    assert set(KINDS.values()) == {kind for kind in exported if isinstance(kind, type) and issubclass(kind, Component)}
    section = PotentialSection(model="hunter2024", parameters={"pattern_speed": 40})
    assert section.build(bar_mass=4e9).parameters == p.hunter2024(bar_mass=4e9).parameters
    assert section.build().pattern_speed == 40
    assert PotentialSection(model="hunter2024", axisymmetrised=True).build().symmetry == "axisymmetric"
    assert PotentialSection(model="mcmillan2017").build().parameters == p.mcmillan2017().parameters
