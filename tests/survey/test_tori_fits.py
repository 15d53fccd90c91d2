"""Whole runs by the torus route, and their stored tables."""

import json
import shutil

import numpy as np
import pytest

import hpcgal
from hpcgal import InputError, survey
from hpcgal.survey.fitting.tori.posterior import draw_posterior
from hpcgal.survey.model.populations import OUTLIER_FRACTIONS
from tests.survey.common import PAPER_SUN, QUICK, one_disc

# Large errors, so that a small library gives every star many tori.
ERRORS = {"proper_motion_error": 2, "radial_velocity_error": 12}
ROUGH = {"tolerance": 1e-2, "step": 0.1, "visibility_points": 256}
BASE = {"sun": PAPER_SUN, "potential": QUICK, "sampling": {"volume_points": 2**17}, "mock": {"count": 800} | ERRORS}
TINY = BASE | {"mock": {"count": 120} | ERRORS, "tori": ROUGH | {"count": 320, "draws": 0}}


@pytest.fixture(autouse=True, scope="module")
def no_figures():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hpcgal.survey.output.figures.figures", lambda result: {})
        yield


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    return survey.run(BASE | {"tori": ROUGH | {"count": 8000, "draws": 256}}, tmp_path_factory.mktemp("tori"))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return survey.run(TINY, tmp_path_factory.mktemp("tiny"))


def reusing(folder, **sections):
    stored = {"data": {"file": folder / "mock.fits"}, "tori": TINY["tori"] | {"file": folder / "tables/index.json"}}
    return TINY | stored | {name: stored.get(name, {}) | keys for name, keys in sections.items()}


def assert_identical(found, expected):
    assert found.estimates == expected.estimates
    for name in expected.arrays:
        np.testing.assert_array_equal(found.arrays[name], expected.arrays[name], err_msg=name)


def test_the_distribution_function_is_recovered(fitted):
    assert fitted.diagnostics["converged"]
    for name, truth in fitted.diagnostics["truth"].items():
        if name.startswith("thi"):
            found = fitted.estimates[name]
            assert abs(found.value - truth) < 2.5 * (
                found.high - found.value if truth > found.value else found.value - found.low
            ), name


def test_each_star_s_likelihood_is_the_staeckel_route_s_within_the_noise_of_its_tori(fitted):
    n_eff, ratio = fitted.arrays["stars/n_eff"], np.exp(fitted.arrays["stars/ln_ratio"])
    assert ratio[n_eff > 30].mean() == pytest.approx(1, abs=0.02)
    # Equal terms would give 1, the least possible. The paper finds 0.9 in log₁₀.
    for low, high in ((10, 40), (40, 160)):
        chosen = (n_eff > low) & (n_eff < high)
        assert chosen.sum() > 50
        assert 1 < np.std((ratio[chosen] - 1) * np.sqrt(n_eff[chosen])) < 0.9 * np.log(10)


def test_the_posterior_s_draws_agree_with_the_intervals(fitted):
    for name in ("thin_sigma_r", "thin_sigma_z", "thick_sigma_z"):
        draws, weights = fitted.arrays[f"posterior/{name}"], fitted.arrays["posterior_weights"]
        low, high = np.quantile(draws, [0.16, 0.84], weights=weights, method="inverted_cdf")
        found = fitted.estimates[name]
        assert (low, high) == pytest.approx((found.low, found.high), abs=0.3 * (found.high - found.low))


def test_stars_with_few_tori_do_not_bias_the_fit(tiny, tmp_path):
    """With so small a library most stars are the Stäckel route's; tori alone must say that they are too few."""
    assert not tiny.diagnostics["too_few_tori"]
    assert 60 < tiny.diagnostics["stars_by_staeckel"] == tiny.arrays["stars/by_staeckel"].sum() < 120
    for name in ("thin_sigma_z", "thick_sigma_r"):
        found = tiny.estimates[name]
        assert found.low < tiny.arrays[f"staeckel/{name}"] < found.high
    alone = survey.run(reusing(tiny.folder, tori={"least_n_eff": 0}), tmp_path)
    assert alone.diagnostics["stars_by_staeckel"] == 0
    assert "too few tori" in alone.diagnostics["notes"]["thin_sigma_z"]


def test_stars_that_no_torus_reaches_are_counted_and_named(tmp_path):
    table = survey.mock_table(TINY)
    table["radial_velocity"][4] = 2000
    table.write(tmp_path / "stars.fits")
    result = survey.run(TINY | {"data": {"file": tmp_path / "stars.fits"}}, tmp_path / "run")
    n_eff, row = result.arrays["stars/n_eff"], result.arrays["stars/row"][4]
    assert n_eff[4] == 0
    assert result.diagnostics["stars_unreached"] == np.sum(n_eff == 0)
    assert (n_eff <= result.arrays["stars/tori"] + 1e-9).all()
    assert any("no torus reaches" in text and f" {row}" in text for text in result.diagnostics["warnings"])


def test_a_fit_in_memory_gives_what_a_run_gives(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = survey.fit(survey.mock_table(TINY).to_pandas(), tiny.settings)
    assert_identical(found, tiny)
    assert found.diagnostics["table_megabytes"] == tiny.diagnostics["table_megabytes"]
    assert not list(tmp_path.iterdir())


def test_a_stored_table_brings_its_sun(tiny):
    settings = reusing(tiny.folder)
    del settings["sun"]
    found = survey.fit(None, settings)
    assert_identical(found, tiny)
    assert found.settings["sun"] == tiny.settings["sun"]
    with pytest.raises(InputError, match=r"sun\.velocity was None"):
        survey.fit(None, settings | {"sun": {"velocity": [11, 250, 7]}})


def test_the_likelihood_peaks_at_the_fit(tiny):
    log_l = survey.likelihood(None, reusing(tiny.folder))
    best, found = {name: tiny.estimates[name].value for name in log_l.parameters}, tiny.estimates["thin_sigma_z"]
    assert log_l(best) > max(log_l(best | {"thin_sigma_z": end}) for end in (found.low, found.high)) + 0.3


def test_a_scan_in_memory_counts_two_tables(monkeypatch):
    needs = []

    def refuse(ranks, own_bytes, key):
        needs.append(own_bytes)
        raise InputError(key)

    monkeypatch.setattr("hpcgal.survey.fitting.tori.table.require_memory", refuse)
    for grid in ([0.3], [0.3, 0.3001, 0.3002]):
        with pytest.raises(InputError, match=r"tori\.count"):
            survey.fit(None, TINY | {"scan": {"disc_scale_height": grid}})
    assert needs[1] == pytest.approx(2 * needs[0], rel=0.05)


def test_a_stored_table_is_reused_for_any_distribution_function(tiny, tmp_path, monkeypatch):
    monkeypatch.delattr("hpcgal.survey.fitting.tori.table.build_tori")
    assert_identical(survey.run(reusing(tiny.folder), tmp_path / "same"), tiny)
    other = survey.run(reusing(tiny.folder, df={"fixed": "thin_sigma_r"}), tmp_path / "other")
    assert other.estimates["thin_sigma_r"].value == 27 != tiny.estimates["thin_sigma_r"].value


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_the_users_own_distribution_function_gives_the_built_in_ones_fit_on_any_scale(tiny, tmp_path, scale):
    def scaled(orbits, **parameters):
        return scale * one_disc(orbits, **parameters)

    pure, start = {"least_n_eff": 0}, {"length": 3.0, "sigma_r": 35, "sigma_z": 25}
    ranges = {"length": [3, 0.5, 30], "sigma_r": [35, 3, 300], "sigma_z": [25, 3, 300]}
    built_in = survey.run(reusing(tiny.folder, tori=pure, df={"discs": {"one": start}}), tmp_path / "built_in")
    own = survey.run(reusing(tiny.folder, tori=pure, df={"function": scaled, "parameters": ranges}), tmp_path / "own")
    assert own.diagnostics["ln_likelihood"] == pytest.approx(built_in.diagnostics["ln_likelihood"], abs=0.02)
    for name in start:
        found, expected = own.estimates[name], built_in.estimates[f"one_{name}"]
        width = expected.high - expected.low
        assert (found.low, found.high) == pytest.approx((expected.low, expected.high), abs=0.05 * width)


def test_a_southern_library_is_drawn_from_the_users_own_function_with_no_parameters(tmp_path):
    def cut(orbits):
        return one_disc(orbits, 3.0, 35, 25) * (orbits.J_z < 60)

    south = {
        "selection": {"b": [-90, -20], "l": [300, 120]},
        "sun": PAPER_SUN | {"height": 0.1},
        "tori": ROUGH | {"count": 1500},
    }
    result = survey.run(TINY | south | {"df": {"function": cut, "fixed": OUTLIER_FRACTIONS}}, tmp_path)
    n_eff, ratio = result.arrays["stars/n_eff"], np.exp(result.arrays["stars/ln_ratio"])
    assert np.sum(n_eff > 5) > 50
    assert ratio[n_eff > 5].mean() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("sections", "key"),
    [
        ({"data": {"ignore": "radial_velocity"}}, "data differs"),
        ({"data": {"where": "mag < 16"}}, r"data \(number of stars\) was 120"),
        ({"potential": QUICK, "scan": {"disc_scale_height": 0.301}}, "potential differs"),
        ({"selection": {"mag_max": 18}}, "selection.mag_max was 17"),
        ({"selection": {"function": lambda l, b, mag: b / 90}}, "selection.function differs"),
        ({"luminosity": {"points": [[0, 1], [20, 1]]}}, "luminosity differs"),
        ({"sun": {"distance": 8.2}}, "sun.distance was 8.5"),
        ({"tori": {"count": 1000}}, "tori.count was 320"),
    ],
)
def test_a_table_made_from_other_inputs_is_refused_by_key(tiny, tmp_path, sections, key):
    with pytest.raises(InputError, match=key):
        survey.run(reusing(tiny.folder, **sections), tmp_path)


def test_a_damaged_unfinished_or_newer_table_is_refused(tiny, tmp_path):
    folder = shutil.copytree(tiny.folder, tmp_path / "copy")
    index, block = folder / "tables/index.json", folder / "tables/potential-0-block-00003.h5"
    for spoil, message in (
        (lambda: block.write_bytes(block.read_bytes()[:2000]), "00003.h5, since it is cut short"),
        (block.unlink, "00003.h5, since it is missing"),
        (lambda: index.write_text(json.dumps(json.loads(index.read_text()) | {"format": 99})), "format 99"),
        (lambda: index.write_text("[]"), "no index of tables"),
    ):
        spoil()
        with pytest.raises(InputError, match=message):
            survey.run(reusing(folder), tmp_path / str(len(message)))


@pytest.mark.slow
def test_a_stopped_table_resumes_on_other_ranks_to_the_same_result(tiny, tmp_path, python):
    for _ in range(3):
        with pytest.raises(hpcgal.Stopped):
            survey.run(TINY | {"checkpoint": {"wall_time": 0}}, tmp_path, resume=True)
    (tmp_path / "checkpoints").mkdir()  # which fails if any were stored
    first, second, _ = sorted(tmp_path.glob("tables/*.h5"))
    second.write_bytes(second.read_bytes()[:-500])
    written = first.stat().st_mtime_ns
    done = python("-c", f"import hpcgal; hpcgal.survey.run({TINY}, '{tmp_path}', resume=True)", ranks=2)
    assert done.returncode == 0, done.stderr
    assert "is computed again" in done.stdout
    assert first.stat().st_mtime_ns == written
    assert_identical(hpcgal.load(tmp_path), tiny)
    assert (tmp_path / "coverage.png").exists()


def test_a_scan_gives_no_value_that_noise_could_have_made():
    result = survey.fit(None, TINY | {"scan": {"disc_scale_height": [0.29, 0.3]}})
    assert result.estimates["disc_scale_height"].value is None
    assert result.diagnostics["truth"]["disc_scale_height"] == 0.3
    assert any("does not measure disc_scale_height" in text for text in result.diagnostics["warnings"])
    assert np.ptp(result.arrays["scan/ln_likelihood"]) < 2.5 * result.arrays["scan/numerical_error"].max()


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"data": {"exact": True}}, "parallax is exact for 120 stars"),
        ({"df": {"marginalise": True}}, "without df.marginalise"),
        ({"scan": {"disc_scale_height": [0.2, 0.3], "disc_mass": [6e10, 7e10]}}, "at most one parameter"),
    ],
)
def test_what_tori_cannot_do_is_refused(sections, message, tmp_path):
    with pytest.raises(InputError, match=message):
        survey.run(TINY | sections, tmp_path)


def test_the_draws_follow_a_posterior_with_upper_limits():
    """Four coordinates are logarithms of exponential deviates, and the first leans on the last."""

    def height(x):
        return np.sum(x[1:] - np.exp(x[1:])) - (x[0] - x[4] / 2) ** 2 / 2

    axes = np.eye(5)
    axes[0, 4] = 0.5
    draws, weights = draw_posterior(height, np.zeros(5), axes, 4000, seed=1)
    assert 1 / np.sum(weights**2) > 0.7 * 4000
    mean = weights @ draws
    assert mean == pytest.approx(-np.euler_gamma * np.array([0.5, 1, 1, 1, 1]), abs=2.5 * 1.3 / np.sqrt(0.7 * 4000))
    assert weights @ (draws - mean)[:, 1:] ** 2 == pytest.approx([np.pi**2 / 6] * 4, rel=0.1)
