"""The calls that a notebook makes."""

import numpy as np
import pytest
from astropy.table import Table
from scipy.optimize import minimize
from scipy.stats import norm

import hpcgal
from hpcgal import dwarf
from hpcgal.dwarf.settings import BinariesSection, SamplerSection, SpectraSection
from tests.dwarf.common import SINGLE, written

MOCK = {"members": 25, "foreground": 15, "epochs": 2, "binary_fraction": 0}
SMALL = SINGLE | {"mock": MOCK, "variants": {"full": {"model": {"likelihood": "full"}}}}


@pytest.fixture(scope="module")
def spectra():
    return dwarf.mock_table(SMALL)


@pytest.fixture(scope="module")
def result(spectra):
    return dwarf.fit(spectra, SMALL, quiet=True)


def test_a_table_in_memory_gives_the_mocks_estimates_and_writes_nothing(spectra, result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mock = dwarf.fit(None, SMALL, quiet=True)
    assert mock.estimates == result.estimates == dwarf.fit(spectra.to_pandas(), result.settings, quiet=True).estimates
    assert (mock.diagnostics["mock"], result.diagnostics["mock"]) == (True, False)
    assert not list(tmp_path.iterdir())


def test_a_saved_result_has_the_files_and_numbers_of_a_run(spectra, result, tmp_path):
    ran = dwarf.run(SMALL | {"data": written(tmp_path, spectra)}, tmp_path / "run", quiet=True)
    saved = hpcgal.load(result.save(tmp_path / "saved"))
    assert (saved.estimates, saved.diagnostics, saved.units) == (ran.estimates, ran.diagnostics, ran.units)
    assert {file.stem for file in saved.folder.glob("*.png")} == set(ran.figures) == set(result.figures)
    np.testing.assert_array_equal(Table.read(saved.folder / "stars.ecsv"), Table.read(ran.folder / "stars.ecsv"))


def test_variants_keep_the_tables_and_keys_of_a_settings_object(spectra):
    spectra, radii = spectra.copy(), spectra["star", "radius"][np.unique(spectra["star"], return_index=True)[1]]
    spectra.rename_column("v", "HRV")
    spectra.remove_column("radius")
    settings = dwarf.Settings(
        data=SpectraSection(columns={"v": "HRV"}),
        star_data={"file": radii},
        binaries=BinariesSection(enabled=False),
        sampler=SamplerSection(live_points=200),
        variants={"inner": {"data": {"star_where": "star startswith 1"}, "binaries": {"error": 0.3}}},
    )
    variant = dwarf.fit(spectra, settings, quiet=True).diagnostics["variants"]["inner"]
    assert variant["stars"] == 11
    assert "scale_radius" in variant["priors"] and "binary_fraction" not in variant["priors"]


def test_a_variants_faults_stay_with_the_estimates_that_it_gives(spectra):
    variants = {"cramped": {"priors": {"scale_radius": [1, 5]}}, "short": {"sampler": {"most_calls": 1000}}}
    variants["drawn"] = {"mock": {"copy_data": True}}
    changes = {"variants": variants, "report": {"size_from": "cramped"}, "priors": {"v_sys": 209}}
    found = dwarf.fit(spectra, SMALL | changes, quiet=True).diagnostics
    assert (found["converged"], found["mock"], found["truth"]) == (False, False, {"sigma_drawn": 3.7})
    assert "r_half" in found["on_edge"] and found["notes"]["r_half"].startswith("from cramped")
    assert found["notes"]["sigma_short"].startswith("not converged") and "sigma" not in found["notes"]
    assert found["notes"]["v_sys"] == "held fixed"


def test_the_likelihood_of_single_members_is_a_product_of_gaussians():
    v, errors = np.array([98.0, 101, 103, 95, 100.5, 106]), np.array([1.0, 2, 1, 3, 1.5, 2])
    stars, settings = {"star": list("abcdef"), "v": v, "v_error": errors}, SINGLE | {"foreground": {"components": 0}}
    log_l = dwarf.likelihood(stars, settings, quiet=True)
    assert list(log_l.parameters) == ["sigma", "v_sys"]
    assert log_l([3, 99]) == pytest.approx(norm.logpdf(v, 99, np.hypot(3, errors)).sum(), abs=1e-4)
    assert log_l({"sigma": -3}) == log_l.ln_posterior({"sigma": 500}) == -np.inf
    best = minimize(lambda x: -norm.logpdf(v, x[1], np.hypot(x[0], errors)).sum(), [3, 100]).x
    np.testing.assert_allclose(log_l.start, best, atol=0.05)


def test_the_likelihood_has_the_fits_parameters_and_peak(spectra, result):
    log_l, sigma = dwarf.likelihood(spectra, SMALL, quiet=True), result.estimates["sigma"]
    assert [*log_l.parameters, "r_half", "mass_half", "density_half"] == list(result.diagnostics["parameters"])
    assert [log_l.parameters["v_sys"].low, log_l.parameters["v_sys"].high] == result.diagnostics["priors"]["v_sys"]
    peak = max(np.linspace(0.1, 10, 100), key=lambda value: log_l({"sigma": value}))
    assert peak == pytest.approx(sigma.value, abs=(sigma.high - sigma.low) / 4)


@pytest.mark.parametrize("third", ["stream", "component"])
def test_a_variants_likelihood_starts_where_the_posterior_is_finite(third, spectra):
    settings = dwarf.Settings.of(SINGLE | {"variants": {"third": {"model": {"third": third}}}})
    log_l = dwarf.likelihood(spectra, settings.fits["third"], quiet=True)
    assert "third_sigma" in log_l.parameters and np.isfinite(log_l.ln_posterior())
