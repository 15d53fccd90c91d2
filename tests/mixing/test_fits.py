import numpy as np
import pytest

from hpcgal import mixing
from hpcgal.mixing.data.mock import as_table, draw_mock
from studies.mixing import outcomes, quiet_fit
from tests.helpers import write_table
from tests.mixing.common import assert_recovers, disc, fit, isothermal, lopsided, settings

QUICK = "bootstrap.draws=20", "kernel.points=48", "averaging.snapshots=10"


def test_the_power_law_is_recovered_from_a_table_and_drawn(tmp_path):
    as_table(isothermal(2000, alpha=2.4), 1).write(file := tmp_path / "stars.fits")
    result = mixing.run(settings("1d", f"data.file={file}", *QUICK), tmp_path / "run")
    assert_recovers(result, alpha=2.4)
    assert result.estimates["alpha"].high - result.estimates["alpha"].low < 0.3
    assert (result.diagnostics["mixed"], result.diagnostics["warnings"]) == (True, [])
    assert result.diagnostics["sum_error"] < 1e-3
    assert {figure.name for figure in result.folder.glob("*.png")} == {"mixing.png", "trials.png", "likelihood.png"}


def test_the_logarithmic_potential_is_recovered_with_a_scan_and_the_compact_kernel():
    grid = "scan.q2=[0.4, 0.8, 1.6]", "scan.rc2=[0.5, 1.5, 4]"
    result = fit(settings("2d", "mock.count=4000", "kernel.shape=epanechnikov", *grid, *QUICK))
    assert_recovers(result, q2=0.8, rc2=1.5)
    assert np.argmax(result.arrays["scan/ln_likelihood"]) == 4


def test_a_triaxial_potential_is_recovered():
    result = fit(settings("triaxial", "mock.count=2000", "scan.q2=0.8", *QUICK))
    assert_recovers(result)
    assert result.estimates["qz2"].high < 0.7


@pytest.mark.parametrize(
    ("dimensions", "potential", "truth"),
    [
        (1, {"function": lopsided, "ranges": {"centre": [-2, 2], "depth": [1, 100]}}, {"centre": 0.5, "depth": 9}),
        (3, {"function": disc, "symmetry": "axial", "ranges": {"mass": [1e10, 1e12]}}, {"mass": 6e10}),
        (
            3,
            {
                "galaxy": {"parts": {"bulge": {"kind": "plummer", "mass": 1, "scale_radius": 1}}},
                "symmetry": "spherical",
                "ranges": {"bulge_mass": ["1e8 Msun", 1e11]},
            },
            {"bulge_mass": 2e9},
        ),
    ],
)
def test_the_users_and_the_librarys_potentials_are_recovered(dimensions, potential, truth):
    given = {
        "dimensions": dimensions,
        "potential": potential | {"kind": "function" if "function" in potential else "galaxy"},
        "mock": {"count": 400, "truth": truth},
        "bootstrap": {"draws": 15},
        "scan": dict(truth),
    }
    result = fit(given)
    assert_recovers(result)
    assert result.diagnostics["warnings"] == []


@pytest.mark.parametrize("count", [4000, 6000])
def test_measurement_errors_are_allowed_for(count, tmp_path):
    xv, random = isothermal(count), np.random.default_rng(1)
    errors = random.uniform(0.2, 0.6, count)
    file = write_table(tmp_path / "stars.csv", x=xv[0], vx=xv[3] + errors * random.normal(size=count), vx_error=errors)
    result = fit(settings("1d", f"data.file={file}", "scan.alpha=1.5", *QUICK))
    assert_recovers(result, alpha=1.5)
    assert result.diagnostics["bias_in_errors"]["alpha"] > 2.5
    assert (result.diagnostics["mixed"], result.diagnostics["shortcut"]) == (True, count == 6000)


def test_the_shortcut_has_the_interval_and_misfits_of_whole_refits(monkeypatch):
    changes = "mock.count=5000", "kernel.points=32", "averaging.snapshots=4", "averaging.periods=1", "scan.alpha=1.5"
    short = quiet_fit("mixing_1d", *changes, "bootstrap.draws=100")
    monkeypatch.setattr(
        "hpcgal.mixing.fitting.refits.TOLERANCE", 0
    )  # slopes that cannot be learnt lead to whole refits
    whole = quiet_fit("mixing_1d", *changes, "bootstrap.draws=100")
    assert (short.diagnostics["shortcut"], whole.diagnostics["shortcut"]) == (True, False)
    scatters = [result.arrays["bootstrap/values/alpha"].std() for result in (short, whole)]
    assert scatters[0] == pytest.approx(scatters[1], rel=0.25)  # 2.5 times the error of that ratio
    np.testing.assert_allclose(*(r.arrays["bootstrap/misfits"].mean(axis=0) for r in (short, whole)), rtol=0.25)


def test_intervals_cover():
    changes = "mock.count=150", "bootstrap.draws=20", "kernel.points=32", "averaging.snapshots=6", "scan.alpha=1.5"
    results = [quiet_fit("mixing_1d", *changes, f"seed={seed}") for seed in range(25)]
    offsets, _, errors, covered = np.array([outcomes(each)["alpha"] for each in results if each.diagnostics["mixed"]]).T
    assert len(offsets) >= 23
    assert abs(covered.mean() - 0.68) < 2.5 * np.sqrt(0.68 * 0.32 / 25)
    assert 0.65 < np.median(errors) / offsets.std() < 1.5


def outgoing(xv):
    return np.where(xv[0] * xv[3] < 0, xv * np.repeat([1, -1], 3)[:, None], xv)


@pytest.mark.parametrize(
    "stars",
    [
        lambda: draw_mock(settings("1d", "mock.unmixed=0.15")),
        lambda: draw_mock(settings("1d", "mock.unmixed=0.05", "mock.count=8000")),
        lambda: outgoing(isothermal(300)),
    ],
)
def test_an_unmixed_sample_is_flagged(stars):
    result = fit(settings("1d", *QUICK), as_table(stars(), 1))
    assert (result.diagnostics["mixed"], result.diagnostics["poor_fit"]) == (False, True)
    assert (result.estimates["alpha"].low, result.estimates["alpha"].high) == (None, None)
    assert result.plot().axes[1].get_title().startswith("NOT mixed")
    assert "not mixed" in result.diagnostics["notes"]["alpha"]
    assert any("not phase-mixed" in warning for warning in result.diagnostics["warnings"])


@pytest.mark.parametrize(("alpha", "warned"), [(1.5, False), (0.4, True)])
def test_only_orbits_that_lose_their_energy_are_warned_of(alpha, warned):
    """At 1.5, stars that start on a turning point also end on one."""
    result = fit(settings("1d", "bootstrap.draws=0", "scan.alpha=1.5", f"mock.truth.alpha={alpha}"))
    assert any("energy" in warning for warning in result.diagnostics["warnings"]) == warned


def test_a_fit_on_the_edge_of_its_range_says_so():
    result = fit(settings("1d", "potential.ranges.alpha=[0.5, 1.4]", *QUICK))
    assert result.diagnostics["on_edge"] == ["alpha"]
    assert "edge" in result.diagnostics["notes"]["alpha"]
    assert result.estimates["alpha"].low < result.estimates["alpha"].high == pytest.approx(1.4)
    far = fit(settings("1d", "potential.ranges.alpha=[0.5, 1.2]", *QUICK))  # five errors from the truth
    assert (far.diagnostics["notes"]["alpha"], far.estimates["alpha"].low) == ("not mixed; at the edge", None)


def test_a_parameter_with_no_effect_is_pointed_out():
    potential = {"kind": "function", "function": lambda x, depth, unused: depth * x[:, 0] ** 2}
    potential["ranges"] = {"unused": [0, 1], "depth": [0.1, 10]}
    given = {"potential": potential, "mock": {"count": 100}, "bootstrap": {"draws": 10}, "scan": {"depth": 1}}
    result = fit(given)
    assert (result.diagnostics["no_interval"], result.estimates["depth"].low) == (["depth"], None)
    assert "not measured" in result.diagnostics["notes"]["unused"]
    assert (result.estimates["unused"].low, result.estimates["unused"].high) == (0, 1)


def test_a_halo_of_unknown_shape_has_no_interval_for_its_scale_radius():
    fewer = 'potential.fit=["speed", "scale_radius", "sharpness"]', "mock.count=150", "scan.speed=30"
    result = fit(settings("halo", *fewer, *QUICK, "bootstrap.draws=10"))
    assert (result.diagnostics["no_interval"], result.estimates["scale_radius"].low) == (["scale_radius"], None)
    assert "no interval" in result.diagnostics["notes"]["scale_radius"]
    assert_recovers(result, enclosed_mass=result.diagnostics["truth"]["enclosed_mass"])


def test_the_gaia_challenge_mock_is_weighed(shared):
    file = shared / "data/spherical/plummer_core_om.dat"
    fewer = 'potential.fit=["speed", "inner_slope", "scale_radius"]', "scan.speed=20", "averaging.steps=50"
    result = fit(settings("halo", f"data.file={file}", *fewer, *QUICK, "bootstrap.draws=12"))
    r = result.diagnostics["report_radius"]
    mass = 4 * np.pi * 4e8 * (np.log1p(r) + 2 / (1 + r) - 0.5 / (1 + r) ** 2 - 1.5)
    assert r == pytest.approx(0.32, abs=0.005)
    assert result.estimates["enclosed_mass"].value == pytest.approx(mass, rel=0.1)
    assert_recovers(result, enclosed_mass=mass, inner_slope=0)


def test_the_planets_give_the_inverse_square(shared):
    result = fit(settings("planets", f"data.file={shared}/data/spherical/planets_2009.csv", "bootstrap.draws=40"))
    assert_recovers(result, alpha=2, enclosed_mass=1)
    assert result.estimates["alpha"].high - result.estimates["alpha"].low < 0.05
    assert "published 95%: 1.989 to 2.052" in result.diagnostics["notes"]["alpha"]
