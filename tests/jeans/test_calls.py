"""The calls from Python: tables in memory, the Sun's keys, the likelihood, and figures."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize

import hpcgal
from hpcgal import InputError, jeans
from hpcgal.app.resuming import Physics, stored_sun
from hpcgal.jeans import Settings
from tests.jeans.common import QUICK, shipped

SMALL = "mock.count=3000", *QUICK
RELEASED = Path(__file__).parents[1] / "formats/1"
BOTH = ["height", "vertical_velocity"]


@pytest.fixture(scope="module")
def result():
    return jeans.fit(None, shipped("jeans", *SMALL), quiet=True)


def test_a_dataframe_of_the_mock_with_the_stored_settings_repeats_the_fit(result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    again = jeans.fit(jeans.mock_table(result.settings).to_pandas(), result.settings, quiet=True)
    assert again.estimates == result.estimates and "sun_height" in again.estimates
    assert result.diagnostics["mock"] and not again.diagnostics["mock"]
    assert list(tmp_path.iterdir()) == []


def test_a_mock_survey_gets_its_plates_back_and_may_have_viziers_names():
    settings = shipped("jeans_segue", *SMALL)
    stars = jeans.mock_table(settings)
    ours = "pmra pmdec radial_velocity pmra_error pmdec_error radial_velocity_error l b"
    stars.rename_columns(ours.split(), ["pmRA", "pmDE", "RV", "e_pmRA", "e_pmDE", "e_RV", "GLON", "GLAT"])
    own, given = (jeans.likelihood(table, settings, quiet=True) for table in (None, stars))
    assert given.parameters == own.parameters and "h_rich" in own.parameters
    stars.rename_column("mag", "gmag")
    with pytest.raises(InputError, match="needs the columns feh, mag"):
        jeans.likelihood(stars, settings, quiet=True)


def test_the_likelihood_peaks_at_its_start_and_gives_the_fits_posterior():
    settings = shipped("jeans", *QUICK, "priors.shape=uniform")
    log_l, fitted = jeans.likelihood(None, settings, quiet=True), jeans.fit(None, settings, quiet=True)
    peak = optimize.minimize(lambda x: -log_l(x * log_l.start), [1.1, 0.9, 1.1], method="Nelder-Mead").x
    assert peak == pytest.approx(1, abs=0.01)
    # Under a uniform prior, twice the fall in ln L over the posterior is a χ² with a degree for each parameter.
    samples = np.column_stack([fitted.arrays[f"samples/kg89/{name}"][::10] for name in log_l.parameters])
    assert np.mean([2 * (log_l() - log_l(sample)) for sample in samples]) == pytest.approx(3, abs=0.5)
    assert log_l({"z_h": -0.1}) == -np.inf < log_l({"z_h": 0})


@pytest.mark.parametrize(
    ("sun", "fit", "vz"),
    [
        ({}, BOTH, 7.78),
        ({"height": None, "vertical_velocity": None}, BOTH, 7.78),
        ({"height": "20.8 pc"}, ["vertical_velocity"], 7.78),
        ({"vertical_velocity": "7000 m/s"}, ["height"], 7),
        ({"velocity": [11, 240, 7], "vertical_velocity": 7, "height": 0}, [], 7),
        ({"velocity": [11, 240, 6]}, ["height"], 6),
        ({"velocity": [11, 240, 6], "fit": BOTH[::-1]}, BOTH, 6),
        ({"fit": []}, [], 7.78),
    ],
)
def test_what_is_not_given_of_the_sun_is_fitted_and_stays_so_when_stored(sun, fit, vz):
    settings = Settings.of({"sun": sun})
    assert (settings.sun.fit, settings.sun.velocity[2]) == (fit, vz)
    assert Settings.of(settings.model_dump(mode="json")) == settings


@pytest.mark.parametrize(
    ("sun", "message"),
    [
        ({"velocity": [11, 240, 7], "vertical_velocity": 8}, "third component of velocity, 7, conflict"),
        ({"height": 0.03, "fit": BOTH}, "height is given, but fit names it too"),
        ({"vertical_velocity": 7, "fit": BOTH}, "vertical_velocity is given, but fit"),
        ({"velocity": [11, 240, 240]}, "within ±100"),
    ],
)
def test_a_conflicting_sun_is_refused(sun, message):
    with pytest.raises(InputError, match=message):
        Settings.of({"sun": sun})


def test_a_given_sun_is_used(result):
    found = result.estimates
    sun = {"height": found["sun_height"].value, "velocity": [11, 240, found["sun_vertical_velocity"].value]}
    held = jeans.fit(None, Settings.of(shipped("jeans", *SMALL), {"sun": sun}), quiet=True).estimates
    assert held == {name: estimate for name, estimate in found.items() if not name.startswith("sun_")}


@pytest.mark.parametrize(
    ("name", "keys"), [("jeans", ()), ("jeans", ("sun.vertical_velocity=7",)), ("jeans_segue", ())]
)
def test_a_shipped_input_matches_the_record_that_release_0_1_made_of_it(name, keys, tmp_path):
    settings = shipped(name, *keys)
    Physics("jeans", settings).record(tmp_path)
    record = json.loads((tmp_path / "physics.json").read_text())
    del record["physics"]["sun.fit"], record["physics"]["sun.velocity"]
    record["physics"] |= {"sun.distance": 8.0, "sun.height": None}
    (tmp_path / "physics.json").write_text(json.dumps(record))
    resumed = Settings.of(settings, {"sun": stored_sun("jeans", settings, [tmp_path])})
    assert not Physics("jeans", resumed).require_match(tmp_path)
    assert (resumed.sun.distance, resumed.sun.velocity[:2], resumed.sun.fit) == (8, (10, 225.2), settings.sun.fit)


def test_figures_are_drawn_from_memory_and_from_a_format_1_result(result):
    for each in (result, hpcgal.load(RELEASED / "jeans.h5")):
        assert each.figures[:3] == ["profiles", "force", "posterior_kg89"]
        assert all(any(axes.has_data() for axes in each.plot(name).axes) for name in each.figures)


def test_populations_keep_their_names_in_the_stored_samples(tmp_path):
    settings = shipped("jeans", *SMALL, "mock.tracers=exponential", "model.tracers=exponential")
    stars, names = jeans.mock_table(settings), np.array(["a", "a/b", "a_b"])
    stars["population"] = names[np.unique(stars["population"], return_inverse=True)[1]]
    result = jeans.run(settings, tmp_path / "run", stars=stars, quiet=True)
    for name in names:
        samples, estimate = f"samples/kg89/h_{name}", result.estimates[f"h_{name}"]
        assert estimate.low < np.median(result.arrays[samples]) < estimate.high
        assert result.units[samples] == "kpc"
