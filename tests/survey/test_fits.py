"""Whole fits, on small mocks and on the reference catalogue."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table, vstack
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp
from scipy.stats import ks_2samp

import hpcgal
from hpcgal.errors import Stopped
from hpcgal.inference.maximise import error_axes
from hpcgal.observations.gaia import MEASURED
from hpcgal.runtime.devices import CPU
from hpcgal.runtime.kernels import Launcher
from hpcgal.runtime.ranks import Ranks
from hpcgal.survey import Settings, mock_table
from hpcgal.survey.fitting.objective import StaeckelLikelihood, parameter_space
from hpcgal.survey.fitting.scan import PotentialScan
from hpcgal.survey.model.distribution import distribution_function
from hpcgal.survey.model.populations import OUTLIER_FRACTIONS
from hpcgal.survey.model.samples import SamplePoints
from hpcgal.survey.model.trial_potential import TrialPotential
from hpcgal.survey.model.volume import SobolSet, SurveyVolume
from tests.runtime.small_runs import assert_identical
from tests.runtime.stand_in import STAND_IN, unwrapped
from tests.survey.common import PAPER_SUN, QUICK, SMALL, one_disc, read, small_mock, survey_of

HEIGHT = "disc_scale_height"
INPUT = Path(__file__).parents[2] / "inputs/survey.toml"


@pytest.fixture(scope="module")
def fit():
    """Fits SMALL with some sections replaced; in memory, unless it is given a folder."""

    def run(table=None, output=None, device="cpu", resume=False, base=SMALL, **sections):
        settings = {"sun": PAPER_SUN} | base | sections
        if output:
            return hpcgal.survey.run(settings, output, device, resume, stars=table)
        return hpcgal.survey.fit(table, settings, device=device)

    return run


@pytest.fixture(scope="module")
def usual(fit):
    return fit()


def error(estimate):
    return (estimate.high - estimate.low) / 2


def recovers(estimate, truth):
    end = estimate.high if truth > estimate.value else estimate.low
    return abs(truth - estimate.value) < 2.5 * abs(end - estimate.value)


def mixed_mock():
    """Exact stars, stars with no parallax and stars with no line-of-sight velocity, among the others."""
    table = small_mock()[:301]
    for name in ("parallax", "pmra", "pmdec", "radial_velocity"):
        table[name][::7], table[f"{name}_error"][::7] = table[f"true_{name}"][::7], 0
    table["parallax"][1::5], table["radial_velocity"][2::3] = np.nan, np.nan
    table["source_id"] = 4000000000000000001 + np.arange(len(table))
    return table


def test_a_mock_is_recovered_with_no_warning(usual):
    truth = usual.diagnostics["truth"]
    assert truth[HEIGHT] == 0.3
    for name in (HEIGHT, "thin_sigma_r", "thin_sigma_z", "thick_length", "thick_sigma_z"):
        assert recovers(usual.estimates[name], truth[name]), name
    assert usual.diagnostics["converged"]
    assert usual.diagnostics["warnings"] == []
    true_distance = 1 / np.array(small_mock()["true_parallax"])
    assert np.mean(usual.arrays["stars/distance"] / true_distance) == pytest.approx(1, abs=0.06)


def test_the_fit_forgets_where_it_started(fit, usual):
    far = {
        "thin": {"length": 6, "sigma_r": 12, "sigma_z": 8},
        "thick": {"length": 1.5, "sigma_r": 90, "sigma_z": 90, "fraction": 0.7},
    }
    found = fit(small_mock(), df={"discs": far})
    for name in (HEIGHT, "thin_sigma_z", "thick_fraction"):
        assert found.estimates[name].value == pytest.approx(
            usual.estimates[name].value, abs=0.1 * error(usual.estimates[name])
        )


def test_the_numerical_error_predicts_the_scatter_between_seeds(fit):
    coarse = {"star_points": 8, "volume_points": 2**15}
    results = [fit(small_mock(), seed=seed, sampling=coarse) for seed in range(12)]
    for name in (HEIGHT, "thin_sigma_r"):
        scatter = np.std([result.estimates[name].value for result in results], ddof=1)
        foretold = np.sqrt(np.mean([result.diagnostics["numerical_error"][name] ** 2 for result in results]))
        assert scatter / foretold == pytest.approx(1, abs=2.5 / np.sqrt(2 * 11)), name


def test_halo_stars_and_bad_measurements_are_found_and_do_no_harm(fit, usual):
    strays, random = small_mock()[:24], np.random.default_rng(1)
    for name, per_speed in (("pmra", strays["true_parallax"] / 4.74), ("radial_velocity", 1)):
        strays[name] += random.choice([-1, 1], 24) * random.uniform(250, 400, 24) * np.array(per_speed)
    strays["radial_velocity"][:2], strays["pmdec"][2:4] = [-9999, 1500], 2000
    table = vstack([small_mock(), strays])
    found, expected = fit(table), usual.estimates
    for name in (HEIGHT, "thick_sigma_r", "thick_sigma_z"):
        assert found.estimates[name].value == pytest.approx(expected[name].value, abs=0.7 * error(expected[name]))
    chance = found.arrays["stars/halo_probability"] + found.arrays["stars/outlier_probability"]
    assert np.mean(chance[-24:] > 0.5) > 0.9
    assert np.mean(chance[:-24] > 0.5) < 0.005


def test_spurious_parallaxes_do_not_pass_for_near_cold_stars(fit, shared):
    table, random = Table.read(shared / "reference/survey_mock.csv"), np.random.default_rng(2)
    badly_measured = random.random(len(table)) < 0.03
    table["parallax"][badly_measured] += np.abs(random.normal(0, 10, badly_measured.sum()))
    found = fit(table, base={"scan": {"z_d": [0.15, 0.3, 0.5]}})
    assert recovers(found.estimates["z_d"], 0.3)
    assert found.estimates["bad_parallax_fraction"].value == pytest.approx(0.03, abs=0.01)


def test_errors_that_contradict_a_mock_are_refused():
    with pytest.raises(hpcgal.InputError, match="would contradict the mock's own noise"):
        Settings.of({"data": {"errors": {"parallax": 0.02}}})


def test_a_best_value_on_the_edge_says_so(fit):
    found = fit(scan={HEIGHT: [1.0, 1.5]})
    assert found.estimates[HEIGHT].value == 1
    assert found.diagnostics["on_edge"] == [HEIGHT]
    assert found.diagnostics["notes"][HEIGHT].endswith("at the edge")


def test_a_fit_that_did_not_converge_says_so(fit, monkeypatch):
    monkeypatch.setattr("hpcgal.inference.maximise.MAX_STEPS", 1)
    found = fit()
    assert not found.diagnostics["converged"]
    assert found.diagnostics["notes"][HEIGHT].startswith("not converged")


def test_a_selection_that_is_not_the_surveys_is_noticed(fit):
    table = small_mock()
    found = fit(table[table["mag"] < 16])
    assert found.diagnostics["poor_fit"]
    assert all(estimate.low is None for estimate in found.estimates.values())
    assert "68% interval" not in found.plot().axes[0].get_legend_handles_labels()[1]
    assert any("of the stars in mag" in warning for warning in found.diagnostics["warnings"])


def test_the_users_own_distribution_function_gives_the_built_in_ones_fit(fit):
    disc = {"length": 2.5, "sigma_r": 40, "sigma_z": 30}
    built_in = fit(df={"discs": {"one": disc}})
    ranges = {"length": [3, 0.5, 30], "sigma_r": [30, 3, 300], "sigma_z": [20, 3, 300]}
    own = fit(mock_table(built_in.settings), df={"function": one_disc, "parameters": ranges})
    assert own.diagnostics["ln_likelihood"] == pytest.approx(built_in.diagnostics["ln_likelihood"], abs=0.02)
    for name, theirs in {HEIGHT: HEIGHT, "length": "one_length", "sigma_z": "one_sigma_z"}.items():
        expected = built_in.estimates[theirs]
        assert own.estimates[name].value == pytest.approx(expected.value, abs=0.07 * error(expected))
        assert error(own.estimates[name]) == pytest.approx(error(expected), rel=0.05)


def test_a_completeness_function_shapes_the_mock_and_is_allowed_for(fit):
    fading = CubicSpline([10, 17], [1, 0.05])
    selection = {"mag_min": 10, "function": lambda l, b, mag: fading(mag) * (1.2 + np.cos(np.radians(l)))}
    found = fit(selection=selection, luminosity={"function": CubicSpline([0, 12], [1, 9]), "range": [0, 12]})
    assert not found.diagnostics["poor_fit"]
    assert recovers(found.estimates[HEIGHT], 0.3)
    towards, away = found.arrays["histograms/l/data"][[[19, 20], [0, -1]]].sum(axis=1)
    assert towards > 8 * away


def test_extra_data_are_more_stars_of_the_same_survey(fit, usual, tmp_path):
    small_mock()[700:].write(tmp_path / "rest.fits")
    found = fit(small_mock()[:700], extra_data={"rest": {"file": tmp_path / "rest.fits"}})
    assert found.estimates == usual.estimates
    assert np.bincount(found.arrays["stars/data_set"]).tolist() == [700, 1300]


def test_two_parameters_are_fitted_together(fit, usual):
    found = fit(scan={HEIGHT: [0.03, 0.3, 1], "disc_mass": [3e10, 8e10, 1.3e11]}, df={"marginalise": True})
    assert found.diagnostics["converged"]
    assert recovers(found.estimates[HEIGHT], 0.3)
    assert recovers(found.estimates["disc_mass"], 7e10)
    assert error(found.estimates[HEIGHT]) > error(usual.estimates[HEIGHT])


@pytest.fixture(scope="module")
def likelihood(tmp_path_factory):
    file, settings, survey = tmp_path_factory.mktemp("mixed") / "stars.fits", Settings.of(SMALL), survey_of()
    mixed_mock().write(file)
    samples = SamplePoints(
        read(file)[0],
        survey,
        Settings.of({"sampling": {"incomplete_points": 16, "volume_points": 4096}}).sampling,
        1,
        Ranks(),
        CPU,
    )
    df = distribution_function(settings.df, 8.5)
    section = Settings.of({"df": {"fixed": ["thin_length", "thick_fraction", *OUTLIER_FRACTIONS]}}).df
    trial = TrialPotential(settings.potential.build(), df, survey.sun, CPU)
    return lambda some_fixed: StaeckelLikelihood(
        samples, trial, parameter_space(df, section if some_fixed else settings.df)
    )


def test_the_likelihoods_gradient_matches_differences(likelihood):
    objective = likelihood(some_fixed=False)
    x = objective.space.start + 0.2 * np.cos(np.arange(len(objective.space.start)))
    differences = [(objective(x + step)[0] - objective(x - step)[0]) / 6e-3 for step in 3e-3 * np.eye(len(x))]
    np.testing.assert_allclose(objective(x)[1], differences, rtol=2e-3, atol=0.03)


def test_marginalising_matches_integration_by_importance_sampling(likelihood):
    objective = likelihood(some_fixed=True)
    highest, marginal = (objective.fit(objective.space.start, marginalise) for marginalise in (False, True))
    axes, draws = 1.2 * error_axes(objective.information(highest.x)), np.random.default_rng(1).normal(size=(1500, 5))
    ratios = [objective(highest.x + axes @ draw)[0] + draw @ draw / 2 for draw in draws]
    ln_integral = logsumexp(ratios) - np.log(len(draws)) + np.linalg.slogdet(np.sqrt(2 * np.pi) * axes)[1]
    assert marginal.ln_likelihood - highest.ln_likelihood == pytest.approx(
        ln_integral - objective(highest.x)[0], abs=0.1
    )


def test_f_is_smooth_in_the_potential_at_every_point():
    """One jump of order 1 in a million points would already outweigh the quasi-random noise."""
    settings = Settings.of({"sun": PAPER_SUN})
    survey, df = survey_of(potential={}, scan={}), distribution_function(settings.df, 8.5)
    points, truth = SurveyVolume(survey).draw(SobolSet(1, 0).take(2**18)), np.array([p.start for p in df.parameters])
    trials = (TrialPotential(settings.potential.build(z_d=z_d), df, survey.sun, CPU) for z_d in (0.29, 0.3, 0.31, 0.32))
    counts = np.array([trial.counts(points, truth) for trial in trials])
    assert np.abs(np.diff(counts, 3, axis=0)).max() < 0.1 * counts.mean()


def test_the_mock_is_like_the_reference_catalogue(shared):
    ours, theirs = (
        mock_table({"mock": {"count": 30_000}, "sun": PAPER_SUN}),
        Table.read(shared / "reference/survey_mock.csv"),
    )
    for name in ("ra", "dec", "mag", "parallax", "true_parallax", "pmra", "pmdec", "radial_velocity"):
        assert ks_2samp(ours[name], theirs[name]).pvalue > 0.002, name


def test_table_3_on_the_reference_catalogue(fit, shared):
    """Without line-of-sight velocities our errors exceed the paper's; docs/survey.md checks those against mocks."""
    exact = {"exact": True, "columns": {name: f"true_{name}" for name in MEASURED}}
    qualities = exact, {}, {"ignore": ["radial_velocity"]}, {"ignore": ["radial_velocity", "parallax"]}
    base = {"scan": {"z_d": [0.2, 0.3, 0.4]}, "sampling": {"incomplete_points": 64, "volume_points": 2**19}}
    results = [fit(base=base, data=data | {"file": shared / "reference/survey_mock.csv"}) for data in qualities]
    for found, papers_noise in zip(results, (0.002, 0.006, 0.012, 0.017), strict=True):
        assert recovers(found.estimates["z_d"], 0.3)
        assert found.diagnostics["numerical_error"]["z_d"] < papers_noise / 3
        assert found.diagnostics["converged"]
        assert not found.diagnostics["poor_fit"]
    errors = [error(found.estimates["z_d"]) for found in results]
    assert errors[:2] == pytest.approx([0.019, 0.021], rel=0.2)
    assert errors == sorted(errors)


def test_a_few_real_stars_give_a_result_that_says_it_is_no_measurement(fit, shared):
    found = fit(
        data={"file": shared / "data/gaia/gdr3_two_stars.vot"},
        selection={"b": [-90, 90], "mag_max": 8},
        luminosity={"function": np.ones_like, "range": [-6, 12]},
    )
    assert found.diagnostics["on_edge"]
    assert any("only 2 stars" in warning for warning in found.diagnostics["warnings"])


def test_a_stopped_scan_resumes_with_no_potential_tried_twice(fit, usual, tmp_path, monkeypatch):
    tried, original = [], PotentialScan.fit
    monkeypatch.setattr(
        PotentialScan, "fit", lambda trials, *arguments: tried.append(1) or original(trials, *arguments)
    )
    for _ in range(4):
        with pytest.raises(Stopped):
            fit(output=tmp_path, resume=True, checkpoint={"wall_time": 0})
    assert_identical(fit(output=tmp_path, resume=True), usual)
    assert len(tried) == usual.diagnostics["potentials"]


def test_an_edited_function_is_refused_on_resuming(fit, tmp_path):
    def with_completeness(limit, **options):
        return fit(output=tmp_path, resume=True, selection={"function": lambda l, b, m: 1 - m / limit}, **options)

    for _ in range(2):
        with pytest.raises(Stopped):
            with_completeness(25, checkpoint={"wall_time": 0})
    with pytest.raises(hpcgal.InputError, match=r"selection\.function has been edited"):
        with_completeness(24)


def test_a_function_whose_own_file_has_changed_is_refused_on_resuming(fit, tmp_path):
    file = str(tmp_path / "limit.txt")
    selection = {"function": lambda l, b, m: 1 - m / np.loadtxt(file)}
    np.savetxt(file, [25])
    with pytest.raises(Stopped):
        fit(output=tmp_path / "run", selection=selection, checkpoint={"wall_time": 0})
    np.savetxt(file, [24])
    with pytest.raises(hpcgal.InputError, match="ln L in its last potential has changed"):
        fit(output=tmp_path / "run", resume=True, selection=selection)


def test_a_partial_serves_as_the_potential(fit):
    def build(height, **parameters):
        return Settings.of(SMALL).potential.build(**{HEIGHT: height} | parameters)

    result = fit(potential={"function": partial(build, 0.3)}, scan={HEIGHT: [0.3]})
    assert result.settings["potential"]["function"] == "functools.partial"


def test_the_gpu_path_keeps_host_and_device_apart(fit, usual, monkeypatch):
    launch = Launcher._launch

    def on_cpu(launcher, device, count, *args):
        launch(launcher, CPU, count, *(unwrapped(args) if device is STAND_IN else args))

    monkeypatch.setattr(Launcher, "_launch", on_cpu)
    monkeypatch.setattr("hpcgal.app.job.choose_device", lambda name, ranks: STAND_IN)
    assert_identical(fit(device="gpu"), usual)


def small_input(folder, table):
    """The command's arguments for SMALL, on a table or else a mock."""
    parts = "".join(
        f"[potential.parts.{name}]\n" + "".join(f"{key} = {value!r}\n" for key, value in part.items())
        for name, part in QUICK["parts"].items()
    )
    others = "".join(
        f"{name}.{key} = {value}\n"
        for name in ("sun", "scan", "sampling", "mock")
        for key, value in SMALL[name].items()
    )
    (folder / "small.toml").write_text(others + parts)
    if table is not None:
        table.write(folder / "stars.fits")
    given = ("--set", f"data.file={folder / 'stars.fits'}") * (table is not None)
    return "-m", "hpcgal.survey", folder / "small.toml", "--output", folder / "run", *given


@pytest.mark.parametrize(("count", "ranks"), [(301, 3), (None, 2)])
def test_the_result_does_not_depend_on_the_ranks(fit, python, tmp_path, count, ranks):
    table = mixed_mock()[:count] if count else None
    done = python(*small_input(tmp_path, table), ranks=ranks)
    assert done.returncode == 0, done.stderr
    found = hpcgal.load(tmp_path / "run")
    assert_identical(found, fit(table))
    assert json.loads((tmp_path / "run/summary.json").read_text())["estimates"][HEIGHT]["unit"] == "kpc"
    assert {file.stem for file in found.folder.glob("*.png")} == {"likelihood", "luminosity", "stars"}
    if count:
        assert found.arrays["stars/source_id"].tolist() == table["source_id"].tolist()


def test_bad_input_is_reported_once_on_two_ranks(python, tmp_path):
    table = small_mock()
    table["pmra_error"][900] = -1
    done = python(*small_input(tmp_path, table), ranks=2)
    assert done.returncode == 2
    assert done.stderr.count("row 901: pmra_error is -1") == 1


def test_the_shipped_inputs_are_valid_and_survey_toml_states_the_defaults_and_the_papers_sun():
    shipped = [Settings.read(file) for file in INPUT.parent.glob("survey*.toml")]
    assert all(settings.scanned or settings.tori for settings in shipped)
    default = Settings.of({"sun": PAPER_SUN})
    assert all(settings.sun == default.sun for settings in shipped)
    shipped = Settings.read(INPUT)
    assert distribution_function(shipped.df, 8.5).parameters == distribution_function(default.df, 8.5).parameters
    assert shipped.model_dump(exclude={"df"}) == default.model_dump(exclude={"df"})


def test_a_run_too_large_for_memory_is_refused(fit, monkeypatch):
    monkeypatch.setattr("hpcgal.survey.model.samples.BYTES_PER_POINT", 10**6)
    with pytest.raises(hpcgal.InputError, match=r"\[sampling\]: the run needs"):
        fit(small_mock(), sampling={"volume_points": 2**33})
    monkeypatch.delattr("hpcgal.survey.data.mock.mock_table")
    with pytest.raises(hpcgal.InputError, match=r"mock\.count: the run needs"):
        fit(mock={"count": 10**8})
