"""Whole fits, kept small."""

from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table

from hpcgal import m2m
from hpcgal.errors import InputError
from hpcgal.m2m.data.mock import MOCK_SUN, SHIPPED_MOCK
from hpcgal.m2m.data.observing import count_fields
from hpcgal.m2m.data.tables import read_data
from hpcgal.m2m.fitting.surface import lowest_point
from hpcgal.m2m.model.observables.choice import observables
from hpcgal.observations.frames import at_bar_angle
from tests.helpers import field_moments, make_fields, shipped_bar, write_table

INPUTS = Path(__file__).parents[2] / "inputs"
BRIEF = {"particles": {"count": 10_000}, "evolution": {"duration": "100 Myr"}, "scan": {"bar_angle": 27}}
BRIEF["sun"] = MOCK_SUN


def fit(**settings):
    """The result and its warnings, with no files or figures."""
    result = m2m.fit(None, BRIEF | settings, quiet=True)
    return result, " ".join(result.diagnostics["warnings"])


def final_weights(result):
    return result.arrays["particles/weight"]


def galactocentric(file, **columns):
    return {"file": write_table(file, **columns), "frame": "galactocentric"}


@pytest.fixture(scope="module")
def mock():
    table = Table.read(SHIPPED_MOCK)
    return {name: np.array(table[name]) for name in table.colnames}


@pytest.fixture(scope="module")
def alone():
    return fit()[0]


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    grid = ["scan.bar_angle=[10, 20, 30, 40, 50]", "scan.pattern_speed=[20, 30, 40, 50]"]
    settings = m2m.Settings.read(
        INPUTS / "bar_scan.toml", ["particles.count=5e4", "scan.refine=false", "scan.free=[]", *grid]
    )
    return m2m.run(settings, tmp_path_factory.mktemp("scan") / "run")


def test_a_scan_recovers_the_mock(scanned):
    truth = scanned.diagnostics["truth"]
    assert scanned.estimates["bar_angle"].value == pytest.approx(truth["bar_angle"], abs=5)
    assert scanned.estimates["pattern_speed"].value == pytest.approx(truth["pattern_speed"], abs=3)
    assert scanned.diagnostics["mock"]
    assert not scanned.diagnostics["on_edge"]
    assert scanned.diagnostics["jacobi_error"] < 1e-3
    assert scanned.diagnostics["weight_sum"] == pytest.approx(1, abs=1e-4)
    assert not scanned.diagnostics["warnings"]


def test_a_scan_draws_every_figure(scanned):
    drawn = {file.stem for file in scanned.folder.glob("*.png") if file.stat().st_size > 5000}
    assert drawn == {"fields", "start", "chi2_surface", "fit", "fit_speeds", "weights", "chi2_history"}


def test_reported_chi2_follows_from_the_reported_models(scanned):
    arrays, total = scanned.arrays, 0
    for kind, weight in (("light", 1e-3), ("v_mean", 1e-4), ("v_sigma", 1e-4)):
        value, error, model = (arrays[f"fields/{kind}{part}"] for part in ("", "_error", "_model"))
        residual = (model**2 - value**2) / (2 * value * error) if kind == "v_sigma" else (model - value) / error
        assert arrays[f"scan/chi2_{kind}"] == pytest.approx((residual**2).sum(axis=-1))
        total += weight * (residual**2).sum(axis=-1)
    assert arrays["scan/chi2"] == pytest.approx(total + 1e-3 * arrays["scan/chi2_density"])
    density = np.nansum(((arrays["density/model"] / arrays["density/target"] - 1) / 0.2) ** 2)
    assert arrays["scan/chi2_density"].flat[arrays["scan/chi2"].argmin()] == pytest.approx(density)


def test_the_fitted_particles_are_a_clockwise_bar_at_the_best_angle(scanned):
    (x, y, _), (vx, vy, _), weight = (
        scanned.arrays[f"particles/{name}"].T for name in ("position", "velocity", "weight")
    )
    inner = weight * (np.hypot(x, y) < 2)
    # The near end is at x < 0 and y > 0.
    direction = -np.angle(np.sum(inner * (x + 1j * y) ** 2), deg=True) / 2
    assert direction == pytest.approx(scanned.diagnostics["best_model"]["bar_angle"], abs=3)
    assert np.sum(inner * (x * vy - y * vx)) < 0


def test_a_best_value_on_the_edge_is_flagged():
    result, warnings = fit(scan={"bar_angle": [50, 65, 80]}, particles={"count": 30_000})
    assert result.diagnostics["on_edge"] == ["bar_angle"]
    assert result.diagnostics["notes"] == {"bar_angle": "at the edge", "pattern_speed": "held fixed"}
    assert "best bar_angle lies at the edge" in warnings


def test_the_lowest_point_lies_between_the_models():
    angles, speeds = np.arange(10.0, 80, 10), np.arange(0.0, 80, 10)
    across, along = (angles[:, None] - 27) / 30, (speeds - 36.5) / 15
    bowl = across**2 + along**2 + across * along
    assert lowest_point(angles, speeds, 1 + bowl) == pytest.approx((27, 36.5), abs=0.05)
    assert lowest_point(angles, speeds[4:5], 1 + across**2) == pytest.approx((27, 40), abs=0.05)
    # A rugged model far from the minimum has no say.
    bowl[:, 1] *= 5
    assert lowest_point(angles, speeds, 1 + bowl) == pytest.approx((27, 36.5), abs=0.05)
    assert lowest_point(angles, speeds, 100 - angles[:, None] + along**2)[0] == 70


def test_an_angle_fitted_alone_equals_the_same_in_a_scan(alone):
    together, _ = fit(scan={"bar_angle": [5, 27, 80]})
    for kind in ("light", "v_mean", "v_sigma"):
        assert np.array_equal(together.arrays[f"fields/{kind}_model"][1], alone.arrays[f"fields/{kind}_model"][0])
    assert np.array_equal(final_weights(together), final_weights(alone))


def test_heliocentric_data_in_two_sets_give_the_same_fit(alone, mock, tmp_path):
    l, b = np.radians(mock["l"]), np.radians(mock["b"])
    sun = np.array([11.1, 256.6, 7.25]) @ [np.cos(l) * np.cos(b), np.sin(l) * np.cos(b), np.sin(b)]
    moving = mock | {"v_mean": mock["v_mean"] - sun, "l": mock["l"] % 360}
    first = galactocentric(tmp_path / "first.csv", **{name: part[:20] for name, part in mock.items()})
    rest = write_table(tmp_path / "rest.csv", **{name: part[20:] for name, part in moving.items()})
    result, _ = fit(data=first, extra_data={"rest": {"file": rest, "frame": "heliocentric"}})
    assert result.diagnostics["chi2"] == pytest.approx(alone.diagnostics["chi2"], rel=1e-6)
    assert final_weights(result) == pytest.approx(final_weights(alone), rel=1e-5)
    wrong, warnings = fit(data=galactocentric(tmp_path / "wrong.csv", **moving))
    assert "check each data set's frame" in warnings
    assert (wrong.diagnostics["poor_fit"], result.diagnostics["poor_fit"]) == (True, False)


def test_weights_draw_the_model_to_data_that_it_did_not_match(tmp_path):
    ((_, mean, sigma),) = field_moments(shipped_bar().xv, 1.0, 27, make_fields([(2, 8, -7, -1)]))
    wanted = {"v_mean": [mean + 20], "v_mean_error": [1], "v_sigma": [sigma - 10], "v_sigma_error": [1]}
    data = galactocentric(tmp_path / "one.csv", l=[5], b=[-4], size=[6], **wanted)
    result, _ = fit(data=data, evolution={"duration": 2.5}, weights={"epsilon": 0.3, "lambda_density": 0})
    assert result.arrays["fields/v_mean_model"].item() == pytest.approx(mean + 20, abs=3)
    assert result.arrays["fields/v_sigma_model"].item() == pytest.approx(sigma - 10, abs=3)
    assert result.diagnostics["data_points"]["light"] == 0


@pytest.mark.slow
def test_halving_the_step_and_the_update_interval_moves_nothing_by_a_fifth_of_its_error(tmp_path):
    l, b = np.array([(l, b) for l in (-9, -3, 3, 9) for b in (-4, 1)], float).T
    bounds = np.column_stack([l - 3, l + 3, b - 3, b + 3])
    light, mean, sigma = field_moments(shipped_bar().xv, shipped_bar().shares, 27, make_fields(bounds)).T
    # The errors are those of the shipped mock, and the data lie two of them from the starting bar.
    errors = {"light": 0.2 * light, "v_mean": sigma / np.sqrt(110), "v_sigma": sigma / np.sqrt(220)}
    columns = {"l": l, "b": b, "size": np.full(8, 6)}
    for (name, error), value in zip(errors.items(), (light, mean, sigma), strict=True):
        columns |= {name: value + 2 * error, f"{name}_error": error}
    common = {"data": galactocentric(tmp_path / "wide.csv", **columns), "particles": {"count": 30_000}}
    # The error goes as the square of the step.
    coarse, fine = (
        fit(**common, evolution={"update_interval": interval, "jacobi_error": error})[0]
        for interval, error in ((4, 1e-3), (2, 2.5e-4))
    )
    assert fine.diagnostics["mean_step"] < 0.55 * coarse.diagnostics["mean_step"]
    for name, error in errors.items():
        assert (abs(fine.arrays[f"fields/{name}_model"] - coarse.arrays[f"fields/{name}_model"]) < error / 5).all()


def test_an_unvisited_field_is_reported_and_left_out(alone, mock, tmp_path):
    columns = {name: np.append(part, {"l": 120, "b": 70}.get(name, part[0])) for name, part in mock.items()}
    result, warnings = fit(data=galactocentric(tmp_path / "more.csv", **columns))
    assert "left out 1 of 79 fields" in warnings
    assert "l = 120°, b = 70°" in warnings
    assert result.diagnostics["chi2"] == pytest.approx(alone.diagnostics["chi2"])
    with pytest.raises(InputError, match="too few particles visit any field"):
        fit(data=galactocentric(tmp_path / "none.csv", **{name: part[-1:] for name, part in columns.items()}))


def test_fields_that_few_particles_visit_are_reported():
    assert "counting noise" in fit(particles={"count": 3000})[1]


def test_an_unstable_step_is_refused_and_a_coarse_one_reported():
    with pytest.raises(InputError, match=r"evolution\.step: 8 Myr is unstable"):
        fit(evolution={"duration": "400 Myr", "update_interval": 8, "step": 8})
    assert "lower evolution.step" in fit(evolution={"duration": "100 Myr", "step": 1})[1]


def test_absurd_weight_settings_are_reported():
    result, warnings = fit(weights={"epsilon": 1e4, "lambda_sum": 0})
    assert "step is unstable" in warnings
    assert "not converged" in warnings
    assert not result.diagnostics["converged"]
    assert np.isfinite(result.diagnostics["chi2"])
    assert (np.isfinite(final_weights(result)) & (final_weights(result) > 0)).all()


def test_weights_that_do_not_sum_to_one_are_reported():
    assert "sum to 0.36" in fit(weights={"mu": 1e4, "entropy": "syer-tremaine", "lambda_sum": 0})[1]


def test_a_run_too_short_to_judge_is_not_called_converged():
    result, warnings = fit(evolution={"duration": "16 Myr"}, weights={"epsilon": 10})
    assert not result.diagnostics["converged"]
    assert "too short" in warnings


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"evolution": {"step": 0.1, "jacobi_error": 1e-3}}, "conflict"),
        ({"evolution": {"step": 5}}, "longer than update_interval"),
        ({"scan": {"bar_angle": [20, 20]}}, "twice"),
        ({"weights": {"epsilon": -1}}, r"weights\.epsilon"),
        ({"data": {"frame": "heliocentric"}}, "mock is galactocentric"),
        ({"scan": {"free": "size"}}, "needs scan.refine"),
        ({"scan": {"refits": 4}}, "8 or more"),
        ({"validation": {"mu": [0, 1]}}, "needs folds"),
        ({"validation": {"folds": 5}, "data": {"where": ["b = -4", "l > 7"]}}, "more than the 3 fields"),
        ({"phases": [{"kind": "fit", "duration": 1}]}, "phases and evolution.duration conflict"),
        ({"phases": [{"kind": "free", "duration": 1}], "evolution": {}}, "one at least"),
        ({"gravity": {"live": True}, "particles": {"potential": "direct"}}, "conflicts with live"),
        ({"density": {"file": "cells.csv"}, "scan": {"bar_angle": [20, 30]}}, "says nothing of the angle"),
        ({"density": {"mock": True}}, "would mix a mock density"),
        ({"observables": {"mine": dict}}, r"observables\.mine: must make"),
        ({"extra_data": {"more": {}}}, r"extra_data\.more\.file: is required"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        fit(**settings)


def test_light_has_the_papers_strength_only_with_the_papers_errors(tmp_path):
    def table(error):
        columns = {"l": [0, 2], "b": [-4, -4], "size": [2, 2], "light": [0.01, 0.02]}
        return {"file": write_table(tmp_path / f"{error}.csv", **columns, light_error=[0.01 * error, 0.02 * error])}

    def lambdas(**weights):
        tables = {str(k): table(error) for k, error in enumerate((0.5, 0.2, 0.1, 0.03))}
        settings = m2m.Settings.of({"extra_data": tables, "weights": weights})
        return observables(settings, read_data(settings))["fields"].lambdas[::6]

    assert lambdas() == pytest.approx([1e-3, 1e-3, 2.5e-4, 1e-4])
    assert lambdas(lambda_light=0.5) == pytest.approx([0.5] * 4)


def test_mock_fields_are_counted_as_in_numpy():
    xv, bounds = shipped_bar().xv[:, :20_000].astype(float), np.array([(2, 8, -7, -1), (-9, -3, -1, 3)], float)
    counted = count_fields(at_bar_angle(xv, 27), np.full(20_000, 5e-5), bounds, 8.5)
    assert counted == pytest.approx(field_moments(xv, 5e-5, 27, make_fields(bounds)))


def test_a_snapshot_too_small_for_a_density_target_is_reported(small_bar):
    assert "rings constrain the density" in fit(particles={"file": small_bar, "count": 1000})[1]
