"""A run of `dwarf` that was stopped while it sampled, and its finished result. Never regenerate them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import hpcgal

HERE = Path(__file__).parent / "1"
SETTINGS = {
    "data": {"file": HERE / "dwarf_spectra.csv"},
    "binaries": {"error": 0.1},
    "priors": {"period_width": 2.3},
    "sampler": {"live_points": 200},
}


def test_a_format_1_result_opens_whole():
    result = hpcgal.load(HERE / "dwarf.h5")
    assert (result.method, result.diagnostics["stars"], result.estimates["sigma"].unit) == ("dwarf", 10, "km/s")
    assert result.arrays["posterior/weight"].sum() == pytest.approx(1)
    assert result.arrays["stars/star"].tolist() == list("abcdefghij")
    assert result.units["posterior/r_half"] == "pc"


def test_a_format_1_result_draws_its_figures():
    result = hpcgal.load(HERE / "dwarf.h5")
    assert result.figures == ["posterior", "data", "changes", "period_prior", "binaries", "corner"]
    assert all(result.plot(name).axes for name in result.figures)


def test_format_1_checkpoints_resume_to_their_result(tmp_path, capsys):
    folder = shutil.copytree(HERE / "dwarf", tmp_path / "run")
    found, expected = hpcgal.dwarf.run(SETTINGS, folder, resume=True), hpcgal.load(HERE / "dwarf.h5")
    said = capsys.readouterr().out
    assert all(f"main_{series}-" in said for series in ("member_binaries", "search", "sampler"))
    # Another kind of CPU rounds differently, and its chains then take other paths.
    assert found.diagnostics["ln_evidence"] == pytest.approx(expected.diagnostics["ln_evidence"], abs=0.4)
    assert found.estimates["sigma"].value == pytest.approx(expected.estimates["sigma"].value, abs=0.5)
    np.testing.assert_allclose(found.arrays["stars/p_binary"], expected.arrays["stars/p_binary"], atol=0.08)
