"""Whole runs, as small as they can be and without figures: `python -m tests.runtime.small_runs FOLDER NAME...`.

The variable CHANGES may hold keyword arguments for `run`, as JSON.
"""

import json
import os
import sys
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from hpcgal import m2m, nbody
from hpcgal.app.command import exit_status
from hpcgal.app.method import Method
from hpcgal.m2m.data.mock import MOCK_FILES, MOCKS

MESH = {"plane_cells": 32, "height_cells": 24, "plane_cell": 0.2, "height_cell": 0.1}
STARS = MOCK_FILES["stars"][0]
GRID = {"bar_angle": [20, 40], "pattern_speed": [30, 45]}
SCAN = {"mesh": MESH, "particles": {"count": 3000}, "evolution": {"duration": 0.05}, "weights": {"mu": 0.1}}
RUNS = {
    "scan": SCAN | {"scan": GRID},
    "one_group": SCAN | {"scan": GRID | {"groups": 1}},
    "two_groups": SCAN | {"scan": GRID | {"groups": 2}},
    "two_particles": SCAN | {"particles": {"count": 2}, "data": {"file": Path(__file__).with_name("wide_field.csv")}},
    "everything": {
        "mesh": MESH,
        "data": {"file": MOCK_FILES["other_bar"][0]} | MOCK_FILES["other_bar"][1],
        "extra_data": {"stars": {"file": STARS, "frame": "heliocentric", "fit": "stars", "size": 8, "where": "b > -1"}},
        "density": {"file": MOCKS / "density.ecsv.gz"},
        "particles": {"count": 2000},
        "gravity": {"live": True},
        "evolution": {"update_interval": 20, "jacobi_error": 0.01},
        "phases": [{"kind": kind, "duration": 0.02 * n} for kind, n in (("fit", 6), ("free", 1), ("fit", 6))],
        "weights": {"mu": 0.1, "resample_below": 0.99},
        "scan": {"bar_angle": [10, 60], "pattern_speed": 40, "refine": True, "refits": 8, "free": "stellar_mass"},
        "validation": {"folds": 2, "mu": [0.1, 1]},
        "stability": {"duration": 0.04},
        "export": {"snapshot": True},
    },
    "disc": {"mesh": MESH, "particles": {"count": 2000}, "evolution": {"duration": 0.005}},
}
RUNS["two_particles_live"] = RUNS["everything"] | {"extra_data": {}, "validation": {}}
RUNS["two_particles_live"] |= {key: RUNS["two_particles"][key] for key in ("particles", "data")}


def run(name, folder, device="cpu", resume=False, merge=(), **changes):
    """`changes` are sections, whose keys replace those of the run."""
    tables = RUNS[name] | {
        key: RUNS[name].get(key, {}) | value if isinstance(value, dict) else value for key, value in changes.items()
    }
    with patch.object(Method, "figures", return_value={}):
        return (nbody if name == "disc" else m2m).run(tables, folder, device, resume, merge)


def assert_identical(found, expected):
    assert list(found.arrays) == list(expected.arrays) != []
    for name, values in expected.arrays.items():
        np.testing.assert_array_equal(found.arrays[name], values, err_msg=name, strict=True)
    assert found.estimates == expected.estimates


if __name__ == "__main__":
    for name in sys.argv[2:]:
        work = partial(run, name, Path(sys.argv[1]) / name, **json.loads(os.environ.get("CHANGES", "{}")))
        if status := exit_status(lambda work=work: work() and 0):
            sys.exit(status)
