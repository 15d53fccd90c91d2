import numpy as np
import pytest
from astropy import units as u
from scipy.integrate import quad
from scipy.special import j1

from hpcgal import InputError
from hpcgal import potentials as p
from hpcgal.actions import StaeckelActions
from hpcgal.app.potential_settings import PotentialSection, unit_of
from hpcgal.app.settings import RunSettings
from hpcgal.units import G

POINTS = np.outer(np.geomspace(1e-7, 1e6, 40), [0.6, 0.48, 0.64])


def test_forces_match_direct_quadrature(reference_folder):
    R, z, potential, a_R, a_z = np.loadtxt(reference_folder / "forces.csv", delimiter=",", skiprows=1).T
    galaxy, x = p.mcmillan2011(), np.column_stack([R, 0 * R, z])
    np.testing.assert_allclose(galaxy.potential(x), potential, rtol=1e-6)
    np.testing.assert_allclose(galaxy.acceleration(x), np.column_stack([a_R, 0 * R, a_z]), rtol=3e-4)


def test_circular_speeds_of_table_4():
    speeds = [p.mcmillan2011(R_d=R_d).circular_speed(8.5) for R_d in np.arange(2.25, 3.8, 0.125)]
    np.testing.assert_allclose(speeds[::2], [243.6, 242.3, 245.0, 244.4, 247.3, 246.7, 247.5], atol=0.06)
    np.testing.assert_allclose(speeds[1::2], np.convolve(speeds[::2], [0.5, 0.5], "valid"), atol=0.7)


def test_the_family_is_continuous_at_its_rows():
    at_row, beside = (list(p.mcmillan2011(R_d=R_d).parameters.values()) for R_d in (2.75, 2.75 + 1e-9))
    assert beside == pytest.approx(at_row)


def test_changes():
    before, after = p.mcmillan2011().parameters, p.mcmillan2011(z_d=250 * u.pc, halo_scale_radius="2e4 pc").parameters
    changed = {name: value for name, value in after.items() if value != before[name]}
    assert changed == pytest.approx({"thin_scale_height": 0.25, "thick_scale_height": 0.75, "halo_scale_radius": 20})


def test_sums_keep_every_part():
    total = p.Plummer(1e9, 1) + p.Plummer(2e9, 1) + (p.Plummer(3e9, 1) + p.Plummer(4e9, 1))
    np.testing.assert_allclose(total.potential(POINTS), p.Plummer(1e10, 1).potential(POINTS))
    np.testing.assert_allclose(total.changed(plummer2_mass=0).density(POINTS), p.Plummer(8e9, 1).density(POINTS))


@pytest.mark.parametrize(
    ("solved", "exact"),
    [
        (p.Spheroid(1e7, 17), p.NFW(1e7, 17)),
        (p.Spheroid(1e11 / (16 * np.pi), 2, outer_slope=4), p.Hernquist(1e11, 2)),
        (p.Spheroid(3e11 / (32 * np.pi), 2, inner_slope=0, outer_slope=5, sharpness=2), p.Plummer(1e11, 2)),
    ],
)
def test_solved_spheres_match_closed_forms(solved, exact):
    np.testing.assert_allclose(solved.density(POINTS), exact.density(POINTS), rtol=1e-12)
    np.testing.assert_allclose(solved.potential(POINTS), exact.potential(POINTS), rtol=1e-6)
    np.testing.assert_allclose(solved.acceleration(POINTS), exact.acceleration(POINTS), rtol=3e-4)


@pytest.mark.parametrize("q", [0.1, 0.5, 3])
def test_spheroids_match_a_sum_over_homoeoids(q):
    spheroid = p.Spheroid(1e9, 2, inner_slope=1.2, outer_slope=3.5, axis_ratio=q)
    for R, z in (0.1, 0.02), (3, 0), (1, 2), (20, 1):

        def pull(t, along, R=R, z=z):
            m = np.sqrt(R**2 / (1 + t) + z**2 / (q**2 + t))
            return spheroid.density([m, 0, 0]) / ((1 + t) * np.sqrt(q**2 + t) * (along + t))

        expected = [-2 * np.pi * G * q * x * quad(pull, 0, np.inf, (along,))[0] for x, along in ((R, 1), (z, q**2))]
        np.testing.assert_allclose(spheroid.acceleration([R, 0, z])[::2], expected, rtol=3e-4)


@pytest.mark.parametrize("height", [0.02, 0.3, 2])
def test_discs_match_a_hankel_transform(height):
    R, k = np.array([0.5, 3, 8, 20]), np.linspace(0, 400, 400_001)[:, None]
    spectrum = 2 * np.pi * G * 1e9 * 2.5**2 * (1 + (2.5 * k) ** 2) ** -1.5 / (1 + k * height)
    speed2 = R * np.trapezoid(spectrum * k * j1(k * R), k, axis=0)
    np.testing.assert_allclose(p.Disc(1e9, 2.5, height).circular_speed(R) ** 2, speed2, rtol=3e-4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: p.mcmillan2011(z_d=-0.3), "z_d: must be one finite number, above 0"),
        (lambda: p.mcmillan2011(z_d=3 * u.km / u.s), "z_d: must be numbers in kpc"),
        (lambda: p.mcmillan2011(zd=0.3), "did you mean 'z_d'"),
        (lambda: p.mcmillan2011(R_d=4), "R_d: the refitted family spans 2.25 to 3.75"),
        (lambda: p.mcmillan2011(halo_scale_radius=np.nan), "halo_scale_radius: must be one finite"),
        (lambda: p.Spheroid(1, 1, inner_slope=2), "inner_slope"),
        (lambda: p.Spheroid(1, 1, outer_slope=2), "outer_slope"),
        (lambda: p.Spheroid(1, 1, axis_ratio=0.01), "axis_ratio"),
        (lambda: p.Disc(1, 1, 1, profile="gauss"), "profile"),
        (lambda: p.NFW(1, 1).potential(np.ones((3, 5))), r"x: must have shape \(n, 3\)"),
        (lambda: p.NFW(1, 1).circular_speed(-1), "R: must not be negative"),
        (lambda: StaeckelActions(p.Wrapped(lambda x: np.log(x**2 @ [1, 1.1, 1]))), "symmetry is 'triaxial'"),
        (lambda: StaeckelActions(p.Wrapped(lambda x: np.log(((x - [0, 0, 0.1]) ** 2).sum(axis=1)))), "is 'none'"),
        (lambda: p.Wrapped(lambda x: 1.0), "gave shape"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(InputError, match=message):
        make()


class Settings(RunSettings):
    potential: PotentialSection = PotentialSection()


def test_input_file_with_parts(tmp_path):
    (file := tmp_path / "input.toml").write_text("""
        [potential.parts]
        disc = { kind = "disc", surface_density = "800 Msun/pc2", scale_length = 3, scale_height = "300 pc" }
        dark_halo = { kind = "nfw", scale_density = 1e7, scale_radius = 17 }
    """)
    section = Settings.read(file, ["potential.parameters.disc_scale_length=2.5"]).potential
    expected = p.Disc(8e8, 2.5, 0.3) + p.NFW(1e7, 20)
    np.testing.assert_allclose(section.build(dark_halo_scale_radius=20).potential(POINTS), expected.potential(POINTS))
    assert [unit_of(name) for name in ("z_d", "dark_halo_scale_density", "bulge_axis_ratio")] == [
        "kpc",
        "Msun/kpc3",
        "",
    ]


def test_input_file_with_the_default_or_a_function():
    section = Settings.of({"potential": {"parameters": {"R_d": 2.5 * u.kpc, "z_d": 0.2}}}).potential
    assert PotentialSection.model_validate_json(section.model_dump_json()) == section
    assert section.build(z_d=0.4).parameters == p.mcmillan2011(R_d=2.5, z_d=0.4).parameters
    section = Settings.of(
        {"potential": {"function": "hpcgal.potentials:NFW", "parameters": {"scale_radius": 9}}}
    ).potential
    assert section.build(scale_density=1e7) == p.NFW(1e7, 9)
    with pytest.raises(InputError, match="scale_density"):
        section.build()


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"parts": {"a": {"kind": "disk"}}}, "potential: parts.a.kind: must be one of disc"),
        ({"parts": {"a": {"kind": "plummer", "mass": 1}}}, "parts.a.scale_radius: is required"),
        ({"parts": {"a": {"kind": "plummer", "mas": 1}}}, "parts.a.mas: .* did you mean 'mass'"),
        ({"parts": {"a": {"kind": "nfw"}}, "function": "math:sin"}, "not both"),
        ({"parameters": {"z_d": "3 km/s"}}, "potential: z_d: must be numbers in kpc"),
        ({"function": "no_such_module:f"}, "potential.function"),
    ],
)
def test_bad_input_file(section, message):
    with pytest.raises(InputError, match=message):
        Settings.of({"potential": section})


def test_settings_load_no_heavy_library(python):
    code = "import sys, hpcgal.app.potential_settings as s; s.PotentialSection(); print(*sys.modules)"
    loaded = set(python("-c", code).stdout.split())
    assert "hpcgal.potentials" in loaded
    assert not loaded & {"scipy", "numba", "astropy"}


def test_a_grid_of_rays_gives_what_its_points_give_in_any_order():
    r, mu = np.geomspace(1e-7, 1e6, 40)[:, None], np.linspace(0, 1, 9)
    R, z, galaxy = r * np.sqrt(1 - mu**2), r * mu, p.mcmillan2011()
    np.testing.assert_allclose(galaxy.potential_at(R, z), galaxy.potential_at(R.T, z.T).T, rtol=1e-13)
    on_rays, scattered = np.array(galaxy.gradient_at(R, z)), np.array(galaxy.gradient_at(R.T, z.T)).swapaxes(1, 2)
    np.testing.assert_allclose(on_rays / np.hypot(*scattered), scattered / np.hypot(*scattered), atol=1e-5)
