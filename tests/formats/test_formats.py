"""Files that earlier releases wrote. Never regenerate them: add a folder for each new format.

Each run was stopped shortly before its end, and then finished; `METHOD.h5` is its result.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import hpcgal

HERE = Path(__file__).parent
MESH = {"plane_cells": 32, "height_cells": 24, "plane_cell": 0.2, "height_cell": 0.1}
SETTINGS = {
    "m2m": {
        "mesh": MESH,
        "particles": {"count": 2000},
        "evolution": {"duration": 0.06},
        "scan": {"bar_angle": [20, 40], "pattern_speed": [36]},
    },
    "survey": {
        "mock": {"count": 200},
        "sampling": {"volume_points": 4096, "star_points": 8},
        "scan": {"z_d": [0.15, 0.3, 0.6]},
    },
    "nbody": {"mesh": MESH, "particles": {"count": 400}, "evolution": {"duration": 0.025}},
}
COMPARED = {
    "m2m": ["particles/weight", "particles/position", "history/chi2_density"],
    "nbody": ["history/bar_strength"],
    "survey": ["stars/distance"],
}


def test_format_1_results_open_whole():
    bar, disc = hpcgal.load(HERE / "1/m2m.h5"), hpcgal.load(HERE / "1/nbody.h5")
    assert (bar.method, bar.settings["particles"]["count"], bar.versions["hpcgal"]) == ("m2m", 2000, "0.1.0")
    assert (bar.estimates["pattern_speed"].value, bar.estimates["pattern_speed"].unit) == (36, "km/s/kpc")
    assert bar.arrays["particles/weight"].sum() == pytest.approx(1, abs=1e-3)
    assert (bar.arrays["particles/position"].shape, bar.units["particles/position"]) == ((2000, 3), "kpc")
    assert set(bar.arrays["fields/data_set"]) == {"data"}
    assert disc.arrays["history/time"].tolist() == [0, 0.02, 0.025]
    assert [len(dict(result.arrays)) for result in (bar, disc)] == [52, 8]


@pytest.mark.parametrize("method", SETTINGS)
def test_format_1_checkpoints_resume_to_their_results(method, tmp_path, capsys):
    folder = shutil.copytree(HERE / "1" / method, tmp_path / "run")
    found, expected = getattr(hpcgal, method).run(SETTINGS[method], folder, resume=True), HERE / f"1/{method}.h5"
    assert "Resuming from" in capsys.readouterr().out
    for name in COMPARED[method]:
        values = hpcgal.load(expected).arrays[name]
        # Another kind of CPU rounds differently.
        np.testing.assert_allclose(found.arrays[name], values, rtol=1e-3, atol=1e-4 * np.abs(values).max())


def test_a_format_1_torus_table_gives_the_fit_that_it_gave(tmp_path):
    tori = {"count": 1000, "draws": 0, "least_n_eff": 2, "file": HERE / "1/tables/index.json"}
    settings = SETTINGS["survey"] | {"data": {"file": HERE / "1/survey/mock.fits"}, "scan": {"z_d": 0.3}, "tori": tori}
    found, expected = hpcgal.survey.run(settings, tmp_path / "run"), hpcgal.load(HERE / "1/tori.h5")
    np.testing.assert_array_equal(found.arrays["stars/tori"], expected.arrays["stars/tori"])
    assert found.estimates["thin_sigma_z"].value == pytest.approx(expected.estimates["thin_sigma_z"].value, rel=0.01)
