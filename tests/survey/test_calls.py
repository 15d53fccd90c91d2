"""The calls from Python: `fit`, `likelihood` and the two ways to give the Sun's velocity."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import hpcgal
from hpcgal import InputError, survey
from hpcgal.actions import StaeckelActions
from hpcgal.survey.model.populations import OUTLIER_FRACTIONS
from tests.survey.common import PAPER_SUN, SMALL, one_disc, small_mock

HEIGHT = "disc_scale_height"
FORMAT_1 = Path(__file__).parents[1] / "formats/1"
TOTAL = SMALL | {"sun": {"distance": 8.2, "height": 0.02, "velocity": [12, 240, 8]}}


@pytest.fixture(scope="module")
def usual():
    return survey.fit(None, SMALL)


@pytest.fixture(scope="module")
def log_l():
    return survey.likelihood(small_mock(), SMALL)


def test_a_dataframe_gives_the_mocks_fit_and_no_file(usual, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = survey.fit(small_mock().to_pandas(), usual.settings)
    assert found.estimates == usual.estimates
    assert (found.diagnostics["mock"], usual.diagnostics["mock"]) == (False, True)
    assert set(found.diagnostics) <= survey.SurveyDiagnostics.__optional_keys__
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "first"), [("survey", "likelihood"), ("tori", "coverage")])
def test_format_1_results_draw_their_figures(name, first):
    result = hpcgal.load(FORMAT_1 / f"{name}.h5")
    assert result.figures == [first, "stars", "luminosity"]
    assert all(result.plot(figure).axes[0].has_data() for figure in result.figures)


def test_the_suns_velocity_is_given_in_one_way():
    assert survey.Settings.of({}).sun.build(200) == hpcgal.observations.Sun(velocity=(11.1, 212.24, 7.25))
    assert survey.Settings.of(TOTAL).sun.build(200).velocity == (12, 240, 8)
    assert survey.Settings.of({"sun": PAPER_SUN}).sun.build(200).velocity == (11.1, 212.24, 7.25)
    with pytest.raises(InputError, match="sun: give velocity, which is the total, or peculiar_velocity, not both"):
        survey.Settings.of({"sun": PAPER_SUN | {"velocity": [11, 250, 7]}})


def test_a_total_velocity_measures_the_circular_speed():
    """With a peculiar one, the stars' mean rotation says next to nothing about the mass."""
    scan = {"scan": {"disc_mass": [5e10, 1e11]}}
    total, peculiar = (survey.fit(None, base | scan).estimates["disc_mass"] for base in (TOTAL, SMALL))
    assert abs(total.value - 7e10) < 2.5 * (total.high - total.low) / 2 < 0.05 * 7e10
    assert total.high - total.low < (peculiar.high - peculiar.low) / 2


def test_a_mock_is_seen_from_the_settings_sun():
    stars = survey.mock_table(TOTAL | {"data": {"exact": True}})
    _, _, _, vx, _, vz = hpcgal.observations.phase_space(stars, TOTAL["sun"]).T
    for velocity in (vx, vz):
        assert abs(velocity.mean()) < 2.5 * velocity.std() / len(stars) ** 0.5 < 3


def test_the_likelihood_of_exact_stars_is_the_sum_of_ln_f_less_the_normalisation():
    """A difference between two catalogues of one size, in which the normalisation cancels."""
    ranges = {"length": [3, 0.5, 30], "sigma_r": [50, 3, 300], "sigma_z": [40, 3, 300]}

    def plain(orbits, length, sigma_r, sigma_z):
        return np.exp(-orbits.J_r / sigma_r - orbits.J_z / sigma_z - np.abs(orbits.L_z) / (200 * length))

    settings = TOTAL | {"data": {"exact": True}, "mock": {"count": 200}}
    stars, changed = survey.mock_table(settings), {HEIGHT: 0.5, "sigma_r": 70, "sigma_z": 30}
    settings |= {"df": {"function": plain, "parameters": ranges}}
    clean, found, expected = dict.fromkeys(OUTLIER_FRACTIONS, 0), [], []
    for half in (stars[:100], stars[100:]):
        log_l = survey.likelihood(half, settings)
        found.append(log_l(clean | changed) - log_l(clean))
        before, after = (
            StaeckelActions(survey.Settings.of(TOTAL).potential.build(**{HEIGHT: height}), sun=TOTAL["sun"])(half)
            for height in (0.3, 0.5)
        )
        expected.append(np.sum(before[:, :2] / [50, 40] - after[:, :2] / [70, 30]))
    assert found[0] - found[1] == pytest.approx(expected[0] - expected[1], abs=0.02)


def test_the_likelihood_peaks_at_the_fit(usual, log_l):
    best = {name: usual.estimates[name].value for name in log_l.parameters}
    for name in (HEIGHT, "thin_sigma_z", "thick_length"):
        found = usual.estimates[name]
        ends, width = (found.low, found.high), found.high - found.low
        peak = minimize_scalar(
            lambda x, name=name: -log_l(best | {name: x}), bounds=ends, options={"xatol": width / 50}
        )
        assert peak.x == pytest.approx(found.value, abs=0.1 * width), name


def test_the_likelihood_keeps_the_last_potentials_actions(log_l, monkeypatch):
    assert log_l.parameters[HEIGHT].start == 0.3
    first = log_l({HEIGHT: 0.4})
    assert -math.inf < log_l({HEIGHT: 2}) < first  # beyond the scan
    assert log_l({HEIGHT: -1}) == log_l({"halo_fraction": 0.9, "outlier_fraction": 0.2}) == -math.inf
    assert log_l({HEIGHT: "400 pc"}) == first
    monkeypatch.delattr(StaeckelActions, "fill")
    assert log_l({HEIGHT: 0.4, "thin_sigma_r": 15}) < first


def test_the_likelihoods_parameters_are_the_fitted_estimates():
    def disc(orbits, disc_scale_height, sigma_r):
        return one_disc(orbits, 3, sigma_r, 100 * disc_scale_height)

    df = {"function": disc, "parameters": {HEIGHT: [0.3, 0.1, 1], "sigma_r": [35, 5, 99]}, "fixed": OUTLIER_FRACTIONS}
    settings = SMALL | {"df": df, "mock": {"count": 300}}
    result = survey.fit(None, settings)
    names = [HEIGHT, f"df_{HEIGHT}", "sigma_r"]
    assert list(survey.likelihood(None, settings).parameters) == list(result.diagnostics["numerical_error"]) == names


def test_a_barred_potential_is_refused():
    with pytest.raises(InputError, match=r"potential\.axisymmetrised"):
        survey.fit(None, {"potential": {"model": "hunter2024"}, "scan": {}})
