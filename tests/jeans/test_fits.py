"""Whole fits, against the truth of mocks."""

import json

import numpy as np
import pytest
from astropy import units
from astropy.table import Table, vstack

import hpcgal
from hpcgal.jeans.data.mock import draw_plain
from hpcgal.jeans.model.force_laws import FORCE_PER_SURFACE
from hpcgal.survey.settings import DiscSection
from studies.jeans import analysed, disc_in_3d, force_found, mock_fits
from tests.jeans.common import INPUTS, QUICK, pull, recovers, shipped

HEADLINE = "surface_density_1kpc", "surface_density_stars", "z_h", "rho_dm"


def fit(*keys, table=None):
    """Of jeans.toml, on its mock or on a table."""
    return hpcgal.jeans.fit(table, shipped("jeans", *QUICK, *keys), quiet=True)


def mock(*keys):
    return draw_plain(shipped("jeans", *keys))


def test_the_segue_mock_recovers_its_truth_by_the_papers_method(tmp_path):
    result = hpcgal.jeans.run(shipped("jeans_segue", "sampler.bootstrap=100"), tmp_path)
    estimates, diagnostics = result.estimates, result.diagnostics
    assert diagnostics["truth"]["surface_density_1kpc"] == pytest.approx(66.59, abs=0.005)
    assert [name for name, truth in diagnostics["truth"].items() if not recovers(estimates[name], truth)] == []
    for name, papers in (("surface_density_stars", 6), ("rho_dm", 0.0023)):
        assert 0.6 < (estimates[name].high - estimates[name].low) / 2 / papers < 1.7
    assert len(diagnostics["laws"]) == 5 and all(law["converged"] for law in diagnostics["laws"].values())
    assert min(diagnostics["p_value"], diagnostics["north_south_p_value"]) > 0.001
    # Longer distances stretch the heights more than the velocities, and so weaken the force.
    assert diagnostics["distance_test"]["rho_dm"]["nearer"] > diagnostics["distance_test"]["rho_dm"]["farther"]
    assert estimates["rho_dm_gev"].value == pytest.approx(37.965 * estimates["rho_dm"].value)
    assert len(list(tmp_path.glob("*.png"))) == 11
    assert units.Unit(result.units["profiles/both/density"]) == units.kpc**-3


@pytest.mark.parametrize("kind", ["isothermal", "exponential", "mixed"])
def test_the_default_model_is_right_for_any_tracers(kind):
    """`tools/study jeans_coverage` does this with 100 mocks."""
    value, low, high, truth, _ = mock_fits(kind, range(5), "sun.height=0.0208")[:, :2].T
    pulls = pull(low, value, high, truth)
    assert np.all(np.abs(pulls.mean(axis=1)) < 2.5 / np.sqrt(5))
    assert np.all(np.abs(np.mean(np.abs(pulls) < 1, axis=1) - 0.68) < 2.5 * np.sqrt(0.68 * 0.32 / 5))


def test_the_papers_model_is_shown_to_fail_on_isothermal_tracers():
    flexible, papers = fit("checks.north_south=true"), fit("model.tracers=exponential")
    truth = flexible.diagnostics["truth"]
    assert all(recovers(flexible.estimates[name], truth[name]) for name in truth)
    assert flexible.diagnostics["warnings"] == []
    samples = papers.arrays["samples/kg89/rho_dm"]
    assert truth["rho_dm"] - samples.mean() > 2.5 * samples.std()
    assert papers.diagnostics["poor_fit"] and not flexible.diagnostics["poor_fit"]
    assert {estimate.low for estimate in papers.estimates.values()} == {None}
    assert papers.diagnostics["laws"]["kg89"]["rho_dm"]["high"] is None
    assert "Poor fit" in papers.plot("force").get_supxlabel()
    assert papers.diagnostics["chi2"] == pytest.approx(flexible.diagnostics["exponential_tracers"]["chi2"])
    assert any("does not fit" in warning for warning in papers.diagnostics["warnings"])


def test_integrating_out_the_tracers_agrees_with_the_full_likelihood():
    """Refit the tracers with each trial force, and compare the fall in −2 ln L with the projection's."""
    analysis = analysed(shipped("jeans", *QUICK, "sun.height=0.0208"))
    fit, tracers = analysis.fits["kg89"], analysis.fits["kg89"].tracers
    rows = np.vstack([fit.best, analysis.chains["kg89"].samples[:12]])
    shared, exact = tracers._shared(fit.law, fit.values(rows)), np.zeros(len(rows))
    for model in tracers._models.values():
        own, dof = model.normalised(model.start, shared[0]), None
        for number, force in enumerate(shared):
            for _ in range(6):
                own = own + model.linearise(own, force).change @ force
            dof = model.dof(own) if dof is None else dof
            exact[number] += model.deviance(own, force, dof)
    projected = np.sum(fit.residuals(rows) ** 2, axis=1)
    assert exact - exact[0] == pytest.approx(projected - projected[0], rel=0.12, abs=0.15)


def test_the_prior_is_the_root_of_the_fisher_determinant():
    fit = analysed(shipped("jeans", *QUICK, "mock.count=3000", "sampler.most_steps=20")).fits["kg89"]
    rows = np.array([[42, 0.245, 0.01], [20, 0.1, 0.02], [90, 0.8, 0.002]])
    ln_prior = fit.ln_posterior(rows) + np.sum(fit.residuals(rows) ** 2, axis=1) / 2
    slopes = [(fit.residuals(row + 1e-6 * np.eye(3)) - fit.residuals(row[None])) / 1e-6 for row in rows]
    assert np.diff(ln_prior) == pytest.approx(np.diff([np.linalg.slogdet(J @ J.T)[1] / 2 for J in slopes]), abs=0.01)


def test_the_gravimage_mock_gives_its_dark_matter(shared):
    result = fit("model.gas=0", f"data.file={shared}/data/disc/simplenu_sigz_raw.dat")
    stars = 1500 / FORCE_PER_SURFACE
    truth = stars / np.hypot(1, 0.18) + 19.8, stars, 0.18, 0.0099
    assert all(recovers(result.estimates[name], value) for name, value in zip(HEADLINE, truth, strict=True))
    low, middle, high = result.arrays["model/kg89/dispersion"][:, 0, [0, -3]]
    assert np.all(np.abs(pull(low, middle, high, np.array([22.85, 32.5]))) < 2.5)


def test_a_3d_disc_gives_its_force_only_with_the_tilt():
    table, truth = disc_in_3d(40_000, {"hot": DiscSection(length=2.5, sigma_r=70, sigma_z=35)})
    assert np.all(np.abs(pull(*force_found(table), truth)) < 2.5)
    assert pull(*force_found(table, "tilt.include=false"), truth)[1] < -2.5


def test_uneven_cuts_a_gap_rounding_and_missing_velocities_leave_no_bias():
    table = mock("mock.count=150000", "mock.tracers=exponential")
    table = table[(table["z"] > -0.9) & (np.abs(table["z"]) > 0.15) & ((table["population"] > 1) | (table["z"] < 0.6))]
    table["z"] = table["z"].round(2)
    table["vz"][(np.abs(table["z"]) > 0.5) & (np.arange(len(table)) % 2 == 0)] = np.nan
    result = fit(table=table)
    truth = {"surface_density_1kpc": 73.79, "rho_dm": 0.01, "sun_height": 0.0208, "sun_vertical_velocity": 7.25}
    assert [name for name in truth if not recovers(result.estimates[name], truth[name])] == []
    assert result.diagnostics["p_value"] > 0.001
    assert any("population 2 is empty at z = -0.1" in warning for warning in result.diagnostics["warnings"])


def test_errors_that_grow_with_speed_leave_no_bias():
    """As errors in distance do. To weigh each star by its own error puts Σ 10% too low here."""
    table = mock("mock.count=60000", "mock.vz_error=0")
    table["vz"] *= np.random.default_rng(1).normal(1, 0.15, len(table))
    table["vz_error"] = 0.15 * np.abs(table["vz"])
    result = fit("sun.height=0.0208", table=table)
    assert recovers(result.estimates["surface_density_1kpc"], 73.79)
    assert result.arrays["profiles/both/dispersion"][:, :5].mean(axis=1) == pytest.approx([18, 27, 40], rel=0.02)


def test_thick_gas_and_a_reversed_vR_are_reported():
    table = mock("mock.count=3e5", "model.gas_height=0.1", "mock.z_max=1.2", "mock.dispersions=[8, 14, 27]")
    table["vR"] = np.random.default_rng(1).normal(-0.02 * np.sign(table["z"].value) * table["vz"].value, 10)
    said = "\n".join(fit("sun.height=0.0208", table=table).diagnostics["warnings"])
    assert "the gas is no thin sheet" in said and "vR must be positive outwards" in said


def test_a_hotter_north_is_reported():
    cool, hot = mock(), mock("mock.dispersions=[20, 30, 44]", "seed=2")
    table = vstack([cool[cool["z"] < 0], hot[hot["z"] > 0]])
    result = fit("checks.north_south=true", "sun.height=0.0208", table=table)
    assert result.diagnostics["north_south_p_value"] < 1e-6
    assert any("north and south disagree" in warning for warning in result.diagnostics["warnings"])


def test_the_rotation_curve_and_its_error_shift_and_widen_the_dark_matter():
    stars = mock("mock.count=2e5")

    def found(*keys):
        settings = shipped("jeans", *QUICK, "sun.height=0.0208", *keys)
        return analysed(settings, stars).draws["kg89"]["rho_dm"]

    flat, rising, each = (
        found(),
        found("rotation.slope=3", "rotation.slope_error=2"),
        220 / 8.122 / FORCE_PER_SURFACE / 1e3,
    )
    assert rising.mean() - flat.mean() == pytest.approx(3 * each, rel=0.05)
    assert rising.std() == pytest.approx(np.hypot(flat.std(), 2 * each), rel=0.05)


def test_scaled_heights_scale_the_density_as_their_square():
    result = fit("checks.distance_error=0.1", "model.gas=0", "mock.count=1e5")
    test = result.diagnostics["distance_test"]["rho_dm"]
    assert test["nearer"] / test["farther"] == pytest.approx((1.1 / 0.9) ** 2, rel=0.03)


def test_an_edge_and_an_unfinished_chain_are_marked():
    edge = fit("priors.rho_dm=[0.03, 0.1]", "mock.count=1e4")
    assert "rho_dm" in edge.diagnostics["on_edge"]
    assert edge.diagnostics["notes"]["rho_dm"].endswith("at the edge")
    short = fit("sampler.most_steps=20", "mock.count=1000")
    assert (short.diagnostics["converged"], short.diagnostics["notes"]["z_h"]) == (False, "not converged")


def test_a_hundred_stars_fill_no_bin_but_give_a_fit_and_its_figures(tmp_path):
    keys = "mock.count=100", "mock.shares=1", "mock.dispersions=40", "volume.bin_width=0.02"
    result = hpcgal.jeans.run(shipped("jeans", *QUICK, *keys), tmp_path)
    assert np.isnan(result.arrays["profiles/both/dispersion"]).all() and (tmp_path / "profiles.png").exists()
    assert recovers(result.estimates["surface_density_1kpc"], 73.79)


@pytest.mark.slow
def test_a_run_stopped_on_three_ranks_resumes_to_the_unbroken_result(tmp_path, python):
    Table(mock("mock.count=3000", "mock.tracers=exponential")).write(tmp_path / "stars.csv")
    keys = [f"data.file={tmp_path}/stars.csv", "model.tracers=exponential", "model.dispersion=gauss_hermite"]
    keys += ["model.laws=['kg89', 'erf']", "sampler.bootstrap=20"]
    words = [word for key in (*QUICK, *keys, "checkpoint.wall_time=0") for word in ("--set", key)]
    stopped = python("-m", "hpcgal.jeans", INPUTS / "jeans.toml", "--output", tmp_path / "run", *words, ranks=3)
    assert stopped.returncode == 75, stopped.stderr
    resumed, whole = hpcgal.jeans.run(shipped("jeans", *QUICK, *keys), tmp_path / "run", resume=True), fit(*keys)
    assert json.dumps(resumed.diagnostics) == json.dumps(whole.diagnostics)
    np.testing.assert_array_equal(resumed.arrays["samples/erf/rho_dm"], whole.arrays["samples/erf/rho_dm"])
