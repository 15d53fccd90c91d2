"""`fit`, `run` and `likelihood`, from Python."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import hpcgal
from hpcgal import InputError, mixing
from hpcgal.mixing.data.mock import as_table
from tests.mixing.common import fit, isothermal
from tests.runtime.small_runs import assert_identical

QUICK = {"kernel": {"points": 32}, "averaging": {"snapshots": 6}, "scan": {"alpha": [1, 2]}}
PLANE = QUICK | {"mock": {"count": 200, "truth": {"alpha": 1.5}}, "bootstrap": {"draws": 10}}


@pytest.fixture(scope="module")
def stars():
    return mixing.mock_table(PLANE | {"dimensions": 2})


def test_a_table_decides_the_dimensions_and_is_fitted_alike_from_memory_and_from_a_file(stars, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = fit(PLANE, stars.to_pandas())
    assert (result.settings["dimensions"], result.figures) == (2, ["likelihood", "trials", "mixing"])
    assert not list(tmp_path.iterdir())
    stars.write("stars.fits")
    assert_identical(stored := mixing.run(PLANE, stars="stars.fits", quiet=True), result)
    assert_identical(fit(stored.settings), result)
    assert_identical(fit(result.settings, stars), result)
    assert_identical(fit(PLANE | {"dimensions": 2}), result)


def test_the_potential_is_checked_against_the_tables_dimensions(stars):
    bar = {"potential": {"kind": "bar", "values": {"speed": 1, "q2": 0.9, "pattern_speed": 0}}}
    assert list(mixing.likelihood(stars, bar, quiet=True).parameters) == ["speed", "q2", "pattern_speed"]
    with pytest.raises(InputError, match=r"dimensions = 2.*y and vy"):
        fit(bar, stars["x", "vx"])


def test_a_stored_run_keeps_the_dimensions_that_it_began_with(stars, tmp_path):
    mixing.run(PLANE | {"dimensions": 1}, tmp_path, stars=stars, quiet=True)
    longer = mixing.run(PLANE | {"bootstrap": {"draws": 11}}, tmp_path, resume=True, stars=stars, quiet=True)
    assert longer.arrays["stars/position"].shape == (200, 1)
    assert json.loads((tmp_path / "physics.json").read_text())["physics"]["dimensions"] == 1


def test_the_likelihood_peaks_where_the_fit_does_and_at_the_truth():
    stars = as_table(isothermal(4000, alpha=2.4), 1)
    result, log_l = fit(QUICK | {"bootstrap": {"draws": 0}}, stars), mixing.likelihood(stars, QUICK, quiet=True)
    best = minimize_scalar(lambda alpha: -log_l([alpha]), bounds=(1, 4), options={"xatol": 1e-3})
    assert best.x == pytest.approx(result.diagnostics["peak"]["alpha"], abs=0.01)
    assert log_l.start == pytest.approx([best.x], abs=0.01)
    assert best.x == pytest.approx(2.4, abs=0.12)  # its error is 0.05
    assert log_l(result.diagnostics["peak"]) == pytest.approx(result.diagnostics["ln_likelihood"])
    assert log_l({"alpha": 0}) == log_l.ln_posterior({"alpha": 6}) == -np.inf < log_l({"alpha": 6})


def test_a_format_1_result_draws_its_figures():
    result = hpcgal.load(Path(__file__).parents[1] / "formats/1/mixing.h5")
    assert [len(result.plot(name).axes) for name in result.figures] == [2, 4, 4]
