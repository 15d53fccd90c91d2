"""Live gravity, free phases, resampling, refits and held-out fields, in whole runs."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import hpcgal
from hpcgal import m2m
from hpcgal.app.checkpoints import Checkpoints
from hpcgal.app.progress import Reporter
from hpcgal.errors import Stopped
from hpcgal.m2m.data.mock import MOCK_SUN
from hpcgal.m2m.data.observing import observed
from hpcgal.m2m.data.tables import read_data
from hpcgal.m2m.fitting import memory
from hpcgal.m2m.fitting.refinement import SPEEDS, minima
from hpcgal.m2m.output.check_figures import check_figures
from hpcgal.nbody.model.starting import prepare
from hpcgal.nbody.settings import HaloSection, MeshSection, SnapshotSourceSection
from hpcgal.observations import Sun
from hpcgal.runtime.devices import CPU
from tests.helpers import ALONE, shipped_bar
from tests.m2m.test_fits import fit
from tests.runtime import small_runs

INPUTS = Path(__file__).parents[2] / "inputs"


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    return m2m.run(small_runs.RUNS["everything"], tmp_path_factory.mktemp("everything") / "run")


def test_every_stage_draws_its_figure(everything):
    drawn = {file.stem for file in everything.folder.glob("*.png") if file.stat().st_size > 5000}
    assert drawn >= {"refinement", "validation", "stability", "density", "stars", "fit", "chi2_history"}
    assert everything.diagnostics["resamplings"] > 0
    assert everything.arrays["history/fitting"].tolist() == [True] * 6 + [False] + [True] * 6


def test_a_run_stopped_in_every_stage_gives_the_same_result(everything, tmp_path, monkeypatch):
    """Each job goes on for a few updates, so that they stop in every stage and phase."""
    after_step, calls = Checkpoints.after_step, []

    def stop_now_and_then(checkpoints, name, ranks, step, state, last=False):
        calls.append(name)
        stop = len(calls) in (5, 7, 21, 35, 40)
        after_step(checkpoints, name, ranks, step, state, last or stop)
        if stop:
            raise Stopped("checkpoint.wall_time")

    monkeypatch.setattr(Checkpoints, "after_step", stop_now_and_then)
    for _ in range(6):
        try:
            found = small_runs.run("everything", tmp_path / "run", resume=True)
        except Stopped:
            continue
    assert calls[39].startswith("stability")
    small_runs.assert_identical(found, everything)


@pytest.mark.slow
def test_three_ranks_give_the_same_result(everything, python, tmp_path):
    done = python("-m", "tests.runtime.small_runs", tmp_path, "everything", ranks=3)
    assert done.returncode == 0, done.stderr
    small_runs.assert_identical(hpcgal.load(tmp_path / "everything"), everything)


@pytest.mark.slow
def test_every_stage_runs_with_a_rank_that_owns_no_particle(python, tmp_path):
    done = python("-m", "tests.runtime.small_runs", tmp_path, "two_particles_live", ranks=3)
    assert done.returncode == 0, done.stderr
    alone = small_runs.run("two_particles_live", tmp_path / "alone")
    small_runs.assert_identical(hpcgal.load(tmp_path / "two_particles_live"), alone)


@pytest.mark.slow
def test_a_live_fit_from_the_wrong_bar_finds_the_right_one_and_exports_it(tmp_path):
    keys = ["particles.count=2.5e4", "evolution.duration=1", "evolution.jacobi_error=3e-3", "scan.refine=false"]
    keys += ["scan.pattern_speed=[37, 45, 53]", "stability.duration=0.1", "mesh.plane_cells=48", "mesh.height_cells=40"]
    result = m2m.run(m2m.Settings.read(INPUTS / "bar_live.toml", keys), tmp_path / "run")
    truth, found = result.diagnostics["truth"], {name: estimate.value for name, estimate in result.estimates.items()}
    assert abs(result.diagnostics["snapshot"]["pattern_speed"] - truth["pattern_speed"]) > 10
    assert found["pattern_speed"] == pytest.approx(truth["pattern_speed"], abs=3)
    assert found["bar_angle"] == pytest.approx(truth["bar_angle"], abs=5)
    assert found["stellar_mass"] == pytest.approx(truth["stellar_mass"], rel=0.1)
    assert result.diagnostics["stable"]

    source, best = SnapshotSourceSection(file=result.folder / "snapshot.hdf5"), result.diagnostics["best_model"]
    again = prepare(source, HaloSection(**result.diagnostics["halo"]), MeshSection(), ALONE, CPU, Reporter(False))
    assert again.report["virial_ratio"] == pytest.approx(1, abs=0.03)
    assert (again.mass, again.pattern_speed) == pytest.approx((best["stellar_mass"], best["pattern_speed"]), rel=1e-3)
    assert result.diagnostics["pattern_speed_evolved"] == pytest.approx(best["pattern_speed"], abs=3)


def scaled_bar():
    """The shipped bar, 20% heavier and 25% smaller."""
    start = shipped_bar()
    factors = np.repeat(np.float32([0.75, np.sqrt(1.2 / 0.75)]), 3)[:, None]
    return replace(start, xv=start.xv * factors, mass=1.2 * start.mass)


@pytest.fixture(scope="module")
def scaled_mock(tmp_path_factory):
    table = observed(scaled_bar(), "fields", 35, 1, Sun(**MOCK_SUN))
    table.write(file := tmp_path_factory.mktemp("mock") / "scaled.ecsv")
    return {"file": file, "frame": "galactocentric"}


def test_angle_mass_and_size_are_steered_to_those_of_a_scaled_bar(scaled_mock):
    scan = {"bar_angle": [10, 25, 60], "refine": True, "refits": 8, "free": ["stellar_mass", "size"]}
    result, _ = fit(data=scaled_mock, scan=scan, evolution={"duration": 0.5}, particles={"count": 20_000})
    angle, speed, mass, size = result.estimates.values()
    assert abs(angle.value - 35) < 2.5 * (angle.high - angle.value) < 12
    assert mass.value == pytest.approx(1.2 * 4.25e10, rel=0.06)
    assert size.value == pytest.approx(0.75, rel=0.06)
    assert speed.value == pytest.approx(shipped_bar().pattern_speed * np.sqrt(mass.value / 4.25e10 / size.value**3))


def test_a_fixed_potential_says_when_it_is_the_wrong_bar(scaled_mock):
    scan = {"bar_angle": [20, 35, 50], "pattern_speed": [25, 45], "refine": True, "refits": 0}
    evolution = {"duration": 0.3, "jacobi_error": 0.01}
    result, warnings = fit(data=scaled_mock, scan=scan, evolution=evolution, mesh=small_runs.MESH)
    assert result.diagnostics["preferred_size"] == pytest.approx(0.75, abs=0.1)
    assert "the data prefer a bar 0." in warnings
    assert result.diagnostics["notes"]["bar_angle"].endswith("wrong starting bar")


def test_refits_scatter_as_the_minimum_of_a_noisy_curve_does():
    random, speeds = np.random.default_rng(0), 40 + 10 * SPEEDS

    def stage():
        chi2 = np.tile((speeds - 42) ** 2 + 0.03 * (speeds - 42) ** 3 + random.normal(0, 4, 7), (17, 1))
        setting = np.broadcast_to(np.outer(speeds / 2, [1, 0, 0]), (17, 7, 3))
        return SimpleNamespace(speeds=speeds, chi2=chi2, setting=setting, speed=np.tile(speeds, (17, 1)))

    setting, found, inside = map(np.array, zip(*(minima(stage(), seed) for seed in range(200)), strict=True))
    assert inside.all()
    assert setting[..., 0] == pytest.approx(found / 2)
    assert found[:, 0].mean() == pytest.approx(42, abs=2.5 * found[:, 0].std() / np.sqrt(200))
    assert np.sqrt(np.mean((found[:, 1:] - found[:, :1]) ** 2)) == pytest.approx(found[:, 0].std(), rel=0.15)


def test_held_out_fields_choose_an_entropy_that_stops_overfitting():
    strong = {"weights": {"epsilon": 0.06}, "evolution": {"duration": 0.6}, "particles": {"count": 20_000}}
    result, _ = fit(**strong, validation={"folds": 3, "mu": [0, 0.3, 3]})
    fitted, held_out = (result.arrays[f"validation/chi2_{name}"] for name in ("fitted", "held_out"))
    assert fitted[0] < fitted[1] < fitted[2]
    assert held_out[0] - fitted[0] > held_out[2] - fitted[2] > 0
    assert result.diagnostics["mu"] == result.arrays["validation/mu"][held_out.argmin()] > 0
    assert 0.7 < result.diagnostics["held_out_chi2_v_mean"] < 1.5


def test_resampling_evens_the_weights_and_keeps_the_model():
    common = {"data": {"mock": "other_bar"}, "evolution": {"duration": 0.4}, "particles": {"count": 20_000}}
    plain, even = (
        fit(**common, weights={"epsilon": 0.02, "lambda_light": 1e-4, "resample_below": share})[0] for share in (0, 0.9)
    )
    assert even.diagnostics["resamplings"] > 0
    assert 20_000 - even.diagnostics["effective_particles"] < (20_000 - plain.diagnostics["effective_particles"]) / 2
    assert even.diagnostics["chi2"] == pytest.approx(plain.diagnostics["chi2"], rel=0.15)
    assert even.diagnostics["weight_sum"] == pytest.approx(1, abs=1e-3)


def test_single_stars_give_the_mass_of_their_bar():
    scan = {"bar_angle": 27, "refine": True, "refits": 0, "free": "stellar_mass"}
    data = {"mock": "stars", "fit": "stars", "where": "b < -4"}
    result, _ = fit(data=data, scan=scan, evolution={"duration": 0.25}, particles={"count": 40_000})
    assert result.estimates["stellar_mass"].value == pytest.approx(4.25e10, rel=0.06)
    assert result.diagnostics["chi2_per_datum_stars"] < 0.95


def test_a_density_alone_gives_the_mass_and_size_of_a_scaled_bar(tmp_path):
    observed(scaled_bar(), "density", 35, 1, Sun(**MOCK_SUN)).write(file := tmp_path / "density.ecsv")
    scan = {"bar_angle": 27, "refine": True, "refits": 0, "free": ["stellar_mass", "size"]}
    result, _ = fit(density={"file": file}, scan=scan, evolution={"duration": 0.3})
    assert result.estimates["stellar_mass"].value == pytest.approx(1.2 * 4.25e10, rel=0.06)
    assert result.estimates["size"].value == pytest.approx(0.75, rel=0.06)
    assert "fields/bounds" not in result.arrays


def tiny(**settings):
    evolution = {"duration": 1.25 if "phases" in settings else 0.06, "update_interval": 10, "jacobi_error": 0.01}
    return fit(mesh=small_runs.MESH, particles={"count": 1000}, evolution=evolution, **settings)


def test_a_long_last_free_phase_neither_stops_the_fit_nor_passes_for_convergence():
    phases = [{"kind": "fit", "duration": 0.1}, {"kind": "free", "duration": 0.3}]
    strong = {"weights": {"epsilon": 0.3, "resample_below": 0}, "scan": {"bar_angle": [10, 50]}}
    result, warnings = tiny(phases=phases, **strong)
    assert result.diagnostics["effective_particles"] < 990
    assert not result.diagnostics["converged"]
    assert "lengthen the last fit in phases" in warnings


def test_a_scale_that_was_never_steered_gets_no_interval():
    result, warnings = tiny(scan={"bar_angle": [10, 50], "refine": True, "refits": 8, "free": "stellar_mass"})
    assert result.estimates["stellar_mass"].low is None
    assert "stellar_mass is still at its starting value" in warnings


def test_a_live_bar_says_when_it_fell_short_of_its_speed():
    far, near = (tiny(gravity={"live": True}, scan={"pattern_speed": speed})[1] for speed in (60, 36))
    assert "on its way to 60" in far
    assert "on its way" not in near


def test_the_memory_check_allows_for_the_refinements_smaller_groups(monkeypatch):
    needs = []
    monkeypatch.setattr(memory, "require_memory", lambda ranks, size, key: needs.append(size))
    settings = m2m.Settings.of({"scan": {"pattern_speed": [30, 40], "refine": True}})
    for ranks in (1, 7):  # seven ranks refine one speed each, with all of the particles
        memory.require_room(settings, read_data(settings), SimpleNamespace(size=ranks), CPU)
    assert needs[0] == needs[1]


def test_an_observable_that_keeps_no_errors_is_not_drawn():
    assert not list(check_figures(SimpleNamespace(arrays={"observables/own/value": np.ones(2)})))
