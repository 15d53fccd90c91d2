import numpy as np
import pytest
from astropy.table import Table, vstack
from scipy.special import logsumexp
from scipy.stats import norm

import hpcgal
from hpcgal import dwarf
from hpcgal.errors import Stopped
from studies import INPUTS
from studies.dwarf import agreement, coverage, fit
from tests.dwarf.common import QUICK, SINGLE, fitted, recovers, written

SMALL = "mock.members=12 mock.foreground=8 mock.epochs=2 mock.metallicities=false sampler.live_points=200"
SMALL = [*SMALL.split(), "binaries.error=0.1", "variants.single.binaries.enabled=false"]


def plain_mock(seed=1, **mock):
    """With no binaries."""
    mock = {"epochs": 1, "binary_fraction": 0, "metallicities": False} | mock
    return dwarf.mock_table({"seed": seed, "mock": mock, "foreground": {"binary_fraction": 0}})


def test_posterior_and_evidence_match_a_grid(tmp_path):
    table = plain_mock(members=15, foreground=0, sigma=2, v_sys=-50)["star", "v", "v_error"]
    options = SINGLE | {"sampler": {"live_points": 3000}, "priors": {"sigma": [0, 10], "v_sys": [-60, -40]}}
    result = fitted(data=written(tmp_path, table), report={"sigma_limit": 2}, **options)
    sigma, v_sys = np.meshgrid(np.arange(0.01, 10, 0.02), np.arange(-59.95, -40, 0.1))
    ln_l = sum(norm.logpdf(v, v_sys, np.hypot(sigma, error)) for _, v, error in table)
    marginal, found = np.exp(logsumexp(ln_l, axis=0) - logsumexp(ln_l)), result.diagnostics
    assert found["foreground_components"] == 0
    assert found["ln_evidence"] == pytest.approx(
        logsumexp(ln_l) - np.log(ln_l.size), abs=2.5 * found["ln_evidence_error"]
    )
    assert found["p_sigma_below_limit"] == pytest.approx(marginal[:100].sum(), abs=0.005)
    assert found["sigma_upper_limit_95"] == pytest.approx(np.interp(0.95, marginal.cumsum(), sigma[0]), rel=0.04)
    assert result.estimates["sigma"].value == pytest.approx(sigma[0, marginal.argmax()], abs=0.15)
    assert result.estimates["sigma_clipped"].value == pytest.approx(sigma[0, marginal.argmax()], abs=0.03)


@pytest.mark.parametrize(
    "mock",
    [
        {"members": 8, "foreground": 300, "v_sys": -250, "sigma": 2},
        {"members": 40, "foreground": 150, "v_sys": 15, "sigma": 5},
        {"members": 80, "foreground": 60, "v_sys": 120, "sigma": 12},
    ],
)
def test_the_galaxy_is_found_with_no_priors(mock, tmp_path):
    result = fitted(data=written(tmp_path, plain_mock(**mock)), **SINGLE)
    assert all(
        recovers(result.estimates[name], truth)
        for name, truth in (mock | {"r_half": 30}).items()
        if name in result.estimates
    )
    assert result.diagnostics["members"] == pytest.approx(mock["members"], rel=0.3)
    assert result.diagnostics["converged"]


@pytest.mark.parametrize("seed", range(1, 7))
def test_a_rich_warm_galaxy_is_not_taken_for_the_disc(seed, tmp_path):
    table = plain_mock(seed, members=30, foreground=40, v_sys=-37, sigma=10)
    result = fitted(data=written(tmp_path, table), **SINGLE | {"sampler": {"live_points": 200, "most_calls": 1000}})
    assert np.mean(result.diagnostics["priors"]["v_sys"]) == pytest.approx(-37, abs=8)


def test_an_unresolved_dispersion_gets_an_upper_limit_and_the_mass_is_wolfs(tmp_path):
    result = fitted(data=written(tmp_path, plain_mock(members=60, foreground=0, sigma=0)), **SINGLE)
    assert not result.diagnostics["sigma_resolved"]
    assert result.diagnostics["notes"]["sigma"].startswith("unresolved: below")
    assert recovers(result.estimates["r_half"], 30)
    sigma, r_half, mass, density = (
        result.arrays[f"posterior/{name}"] for name in ("sigma", "r_half", "mass_half", "density_half")
    )
    np.testing.assert_allclose(mass, 930.03 * sigma**2 * r_half, rtol=1e-4)
    np.testing.assert_allclose(density, 0.10072 * mass / r_half**3, rtol=1e-4)


def test_a_fit_at_an_edge_or_cut_short_says_so(tmp_path):
    data = written(tmp_path, plain_mock(members=30, foreground=0, sigma=8))
    priors = {"sigma": [0, 5], "scale_radius": [1, 10]}
    cramped = fitted(data=data, priors=priors, foreground={"components": 0}, **SINGLE).diagnostics
    assert cramped["on_edge"] == ["sigma", "r_half"]
    assert cramped["notes"]["mass_half"] == cramped["notes"]["sigma"] == "at the edge"
    assert any("size and mass are not measured" in warning for warning in cramped["warnings"])
    short = fitted(data=data, **SINGLE | {"sampler": {"most_calls": 1000}}).diagnostics
    assert (short["converged"], short["notes"]["sigma"]) == (False, "not converged")


def test_a_zero_point_offset_is_recovered_and_does_not_heat_the_galaxy(tmp_path):
    table = plain_mock(members=50, foreground=0, sigma=2, epochs=2)
    table["instrument"] = np.where(np.arange(len(table)) % 3, "deimos", "m2fs")
    table["v"][table["instrument"] == "m2fs"] += 8
    result = fitted(data=written(tmp_path, table), **QUICK)
    assert recovers(result.estimates["offset_m2fs"], 8)
    assert result.estimates["offset_m2fs"].high - result.estimates["offset_m2fs"].low < 2
    assert recovers(result.estimates["sigma"], 2)


def test_an_instruments_name_may_extend_anothers_with_a_slash(tmp_path):
    table = plain_mock(members=20, foreground=0, sigma=2, epochs=3)
    table["instrument"] = np.resize(["Keck", "VLT", "VLT/FLAMES"], len(table))
    table["v"][table["instrument"] == "VLT/FLAMES"] += 8
    arrays = dwarf.run(QUICK, tmp_path / "run", stars=table, quiet=True).arrays
    medians = [np.median(arrays[f"posterior/offset_{name}"]) for name in ("VLT", "VLT/FLAMES")]
    assert medians == pytest.approx([0, 8], abs=2)


def test_proper_motions_find_a_galaxy_that_velocities_hide(tmp_path):
    table, rng = plain_mock(members=12, foreground=150, v_sys=10, sigma=4), np.random.default_rng(1)
    for name, mean in (("pmra", 1.5), ("pmdec", -2.5)):
        table[name] = np.where(table["member"], mean, rng.normal(0, 5, len(table))) + rng.normal(0, 0.2, len(table))
        table[f"{name}_error"] = 0.2
    result = fitted(data=written(tmp_path, table), **SINGLE)
    assert all(
        recovers(result.estimates[name], truth) for name, truth in {"sigma": 4, "pmra": 1.5, "pmdec": -2.5}.items()
    )
    assert set(result.arrays["stars/star"][result.arrays["stars/p_member"] > 0.5]) == set(
        table["star"][table["member"]]
    )


@pytest.mark.parametrize("third", ["stream", "component"])
def test_the_evidence_finds_a_third_population(third, tmp_path):
    other = plain_mock(2, members=20, foreground=0, v_sys=250, sigma=2)
    other["star"] = [f"other {name}" for name in other["star"]]
    if third == "stream":
        other["radius"] = 90 * np.sqrt(np.linspace(0.03, 1, 20))
    table = vstack([plain_mock(members=50, foreground=40, v_sys=209), other])
    variant = {"model": {"third": third}, "priors": {"third_v_sys": [230, 280]}}
    result = fitted(data=written(tmp_path, table), variants={"third": variant}, **SINGLE)
    found = result.diagnostics["variants"]["third"]
    assert found["ln_evidence"] > result.diagnostics["ln_evidence"] + 5
    assert found["parameters"]["third_v_sys"]["value"] == pytest.approx(250, abs=2)
    assert result.arrays["variants/third/stars/p_third"].sum() == pytest.approx(20, abs=3)


def test_binaries_do_not_pass_for_a_dispersion():
    mock = {"members": 69, "foreground": 0, "sigma": 0.4, "binary_fraction": 0.7, "period_mean": 1, "period_width": 1.5}
    variants = {"single": {"binaries": {"enabled": False}}}
    result = fitted(mock=mock | {"epochs": 2, "metallicities": False}, variants=variants, **QUICK)
    assert result.estimates["sigma"].value < 2 < result.estimates["sigma_single"].value
    assert result.arrays["stars/true_binary"][result.arrays["stars/p_binary"] > 0.99].all()


def test_intervals_cover():
    inside = coverage(
        16,
        "mock.foreground=0",
        "mock.members=20",
        "mock.epochs=1",
        "mock.metallicities=false",
        "sampler.live_points=200",
        "binaries.error=0.2",
    )
    assert all(abs(count - 0.68 * 16) < 2.5 * np.sqrt(0.68 * 0.32 * 16) for count in inside.values())


def test_a_star_that_no_orbit_explains_is_named(tmp_path):
    table = {"star": list("abcdeee"), "mjd": [0, 0, 0, 0, 0, 0.1, 0.2], "v": [1, 3, 5, 7, -20, 30, -5.0]}
    table |= {"v_error": [1.0] * 7, "abs_mag": [0.5] * 7}
    assert fitted(data=written(tmp_path, table), **QUICK).diagnostics["unexplained_stars"] == ["e"]


@pytest.mark.slow
def test_a_run_stopped_at_every_turn_matches_an_unbroken_one_on_other_ranks(python, tmp_path):
    sets = [word for override in SMALL for word in ("--set", override)]
    done = python("-m", "hpcgal.dwarf", INPUTS / "dwarf.toml", "--output", tmp_path / "whole", *sets, ranks=2)
    assert done.returncode == 0, done.stderr
    stops = 0
    for stops in range(100):
        try:
            settings = dwarf.Settings.read(INPUTS / "dwarf.toml", [*SMALL, *["checkpoint.wall_time=0"] * (stops < 6)])
            broken = dwarf.run(settings, tmp_path / "broken", resume=True)
            break
        except Stopped:
            continue
    whole = hpcgal.load(tmp_path / "whole")
    assert (stops, broken.estimates) == (6, whole.estimates)
    for name, values in whole.arrays.items():
        np.testing.assert_array_equal(broken.arrays[name], values, name)
    figures = {"data", "posterior", "compare_variants", "changes", "period_prior", "binaries", "corner"}
    assert {file.stem for file in whole.folder.glob("*.png")} == figures
    assert Table.read(whole.folder / "stars.ecsv")["p_member"][:12].mean() > 0.8


def test_segue_1_gives_the_papers_values(shared):
    table = shared / "data/dwarfs/segue1_simon2011.csv"
    result = fit("segue1", f"data.file={table}", "sampler.live_points=400", "binaries.error=0.05")
    sigma, (agreeing, compared) = result.estimates["sigma"], agreement(result, table)
    assert 3.3 < sigma.value < 4.3
    assert (sigma.low, sigma.high) == pytest.approx((2.6, 5.1), abs=0.4)
    assert result.estimates["v_sys"].value == pytest.approx(209, abs=1)
    assert result.estimates["r_half"].value == pytest.approx(28, abs=4)
    assert agreeing >= 0.95 * compared == 0.95 * 176


def test_reticulum_2_agrees_with_its_published_values(shared):
    result = fit("reticulum2", f"data.file={shared}/data/dwarfs/reticulum2_walker2015.csv", "sampler.live_points=300")
    assert recovers(result.estimates["sigma"], 3.6)
    assert recovers(result.estimates["v_sys"], 64.3)


@pytest.mark.parametrize("name", ["segue1", "segue1_comparisons", "tucana4", "reticulum2", "carina"])
def test_real_inputs_say_where_their_data_are(name, tmp_path):
    with pytest.raises(hpcgal.InputError, match=r"there is no file .*github\.com.*--set data\.file=PATH"):
        dwarf.run(INPUTS / f"{name}.toml", tmp_path / "run")
