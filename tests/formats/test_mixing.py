"""A mixing fit that was stopped during its bootstrap, and its result."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import hpcgal

HERE = Path(__file__).parent / "1"
SETTINGS = {"data": {"file": HERE / "mixing/stars.csv"}, "bootstrap": {"draws": 12}}


def test_a_format_1_result_opens_whole():
    result = hpcgal.load(HERE / "mixing.h5")
    assert (result.method, result.diagnostics["stars"], result.diagnostics["mixed"]) == ("mixing", 120, True)
    assert (result.arrays["stars/velocity"].shape, result.units["stars/velocity"]) == ((120, 1), "km/s")
    assert result.estimates["alpha"].low < result.estimates["alpha"].value < result.estimates["alpha"].high
    assert len(dict(result.arrays)) == 14


def test_a_format_1_checkpoint_resumes_to_its_result(tmp_path, capsys):
    found = hpcgal.mixing.run(SETTINGS, shutil.copytree(HERE / "mixing", tmp_path / "run"), resume=True)
    expected = hpcgal.load(HERE / "mixing.h5")
    assert "bootstrap-000009.h5" in capsys.readouterr().out
    # Another kind of CPU rounds differently, and its optimiser may stop a step apart.
    np.testing.assert_allclose(*(result.arrays["bootstrap/values/alpha"] for result in (found, expected)), atol=0.03)
    assert found.estimates["alpha"].value == pytest.approx(expected.estimates["alpha"].value, abs=0.03)
