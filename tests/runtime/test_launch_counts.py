"""What a step asks of a card. Each launch, array operation and copy costs the host tens of microseconds."""

import numpy as np
import pytest

from hpcgal.m2m.fitting.evolution import ModelEvolution
from hpcgal.nbody.fitting.simulation import Simulation
from tests.runtime import small_runs
from tests.runtime.stand_in import WORK

KINDS = ("launches", "array operations", "uploads", "copies back")
SEVEN = [10, 20, 30, 40, 50, 60, 70]


@pytest.fixture
def counted(launches, monkeypatch, tmp_path):
    """Run on the stand-in. Gives a row for each call of a method: its KINDS, then its largest copy back."""

    def run(owner, method, name, **changes):
        rows, plain = [], getattr(owner, method)

        def counting(*args):
            WORK.clear()
            plain(*args)
            rows.append([WORK[kind] for kind in (*KINDS, "most numbers copied back")])

        with monkeypatch.context() as patch:
            patch.setattr(owner, method, counting)
            small_runs.run(name, tmp_path / str(len(list(tmp_path.iterdir()))), "gpu", **changes)
        assert all(row[0] for row in rows)
        return np.array(rows)

    return run


@pytest.mark.parametrize("angles", [[27], SEVEN])
def test_an_update_costs_the_same_for_any_number_of_models(counted, angles):
    rows = counted(ModelEvolution, "update", "scan", scan={"bar_angle": angles, "pattern_speed": 36})
    assert (rows[1, :4] <= [9, 3, 2, 1]).all()
    assert (rows[-1, :4] <= [10, 3, 3, 1]).all()  # the last fifth also follows each weight's range


def test_single_stars_and_a_density_map_are_launched_once_for_all_models(counted):
    data = {key: small_runs.RUNS["everything"][key] for key in ("extra_data", "density")}
    one, three = (
        counted(ModelEvolution, "update", "scan", scan={"bar_angle": angles, "pattern_speed": 36}, **data)[:, :4]
        for angles in ([27], SEVEN[:3])
    )
    np.testing.assert_array_equal(one, three)


def test_live_gravity_leaves_the_particles_on_the_card(counted, monkeypatch):
    phases = [{"kind": "fit", "duration": 0.04}, {"kind": "free", "duration": 0.008}]
    changes = {"gravity": {"live": True}, "scan": {"bar_angle": 27, "pattern_speed": 36}, "phases": phases}
    monkeypatch.setitem(small_runs.RUNS, "live", small_runs.SCAN | {"evolution": {}})
    rows = counted(ModelEvolution, "update", "live", **changes)
    assert (rows[1, :4] <= [13, 6, 2, 1]).all()
    assert (rows[5, :4] <= [15, 33, 2, 3]).all()  # solves for the potential too
    assert (rows[-1, :4] <= [23, 362, 4, 15]).all()  # four steps of N-body, and the bar's measure
    assert rows[:, 4].max() < small_runs.SCAN["particles"]["count"]


def test_a_disc_is_stepped_and_measured_on_the_card(counted):
    assert (counted(Simulation, "step", "disc")[-1] <= [3, 67, 0, 2, 1]).all()
    assert (counted(Simulation, "record", "disc")[-1] <= [5, 100, 1, 11, 26]).all()
