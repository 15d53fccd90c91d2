"""Trial potentials from `hpcgal.potentials`."""

import numpy as np
import pytest

from hpcgal import InputError, mixing, potentials
from hpcgal.app.resuming import Physics
from hpcgal.mixing.data.stars import SampleScales
from hpcgal.mixing.model.trials import PotentialFamily
from tests.mixing.common import fit, settings

ROUND = potentials.Logarithmic(200, core_radius=0.5)
OVAL = ROUND.changed(axis_ratio_y=0.7)
SPEED = {"speed": [100, 400]}
ROUND_BUT_TURNING = {"kind": "logarithmic", "speed": 200, "core_radius": 0.5, "pattern_speed": 30}


def family_of(galaxy, ranges, **keys):
    given = {"dimensions": 3, "potential": {"kind": "galaxy", "galaxy": galaxy, "ranges": ranges, **keys}}
    return PotentialFamily(mixing.Settings.of(given).potential, 3, SampleScales(1, 1, (0.1,) * 3, 10))


@pytest.mark.parametrize(
    ("galaxy", "ranges", "keys", "symmetry", "pattern_speed"),
    [
        (ROUND, SPEED, {}, "axial", 0),
        (ROUND.changed(pattern_speed=30), SPEED, {"symmetry": "spherical"}, "spherical", 0),
        (OVAL, SPEED, {}, "mirrored", 0),
        (OVAL, SPEED, {"values": {"bar_angle": 20}}, "barred", 0),
        (OVAL, {"bar_angle": [-90, 90]}, {}, "barred", 0),
        (OVAL.changed(pattern_speed=30), SPEED, {}, "barred", 30),
        (OVAL.changed(pattern_speed=30), SPEED, {"symmetry": "none"}, "unknown", 30),
        (OVAL.changed(pattern_speed=30), SPEED, {"values": {"pattern_speed": 0}}, "mirrored", 0),
        (OVAL, {"pattern_speed": [-20, 20]}, {}, "barred", -10),
        (ROUND, {"axis_ratio_y": [0.5, 2]}, {}, "mirrored", 0),  # round at its start
        ({"parts": {"halo": ROUND_BUT_TURNING}}, {"halo_axis_ratio_y": [0.5, 2]}, {}, "barred", 30),
        ({"model": "hunter2024"}, {"bulge_mass": [1e9, 1e11]}, {}, "barred", 37.5),
        ({"model": "hunter2024", "axisymmetrised": True}, {"bulge_mass": [1e9, 1e11]}, {}, "axial", 0),
        (
            {"function": lambda speed: OVAL.changed(speed=speed, pattern_speed=speed)},
            {"speed": [1, 16]},
            {},
            "barred",
            2,
        ),
    ],
)
def test_symmetry_and_pattern_speed_follow_from_the_model(galaxy, ranges, keys, symmetry, pattern_speed):
    family = family_of(galaxy, ranges, **keys)
    assert (family.symmetry, family.turns) == (symmetry, bool(pattern_speed))
    assert family.at(np.array([0.25])).spin == pytest.approx(-pattern_speed)


@pytest.mark.parametrize(
    ("galaxy", "ranges", "keys", "cause"),
    [
        (OVAL, SPEED, {"symmetry": "axial"}, '"triaxial".*axisymmetrised'),
        (ROUND.changed(axis_ratio=0.9), SPEED, {"symmetry": "spherical"}, "flattened"),
        (ROUND, {"pattern_speed": [10, 60]}, {}, "no effect"),
        (ROUND, {"sped": [10, 60]}, {}, "did you mean 'speed'"),
        ({"function": lambda speed: OVAL if speed > 390 else ROUND}, SPEED, {}, "less symmetry"),
    ],
)
def test_what_the_model_contradicts_is_refused(galaxy, ranges, keys, cause):
    with pytest.raises(InputError, match=cause):
        family_of(galaxy, ranges, **keys).at(np.ones(1))


def test_a_turning_galaxy_has_the_likelihood_of_the_same_built_in_bar():
    """The two share only the integrator: one is a turned ellipsoid, and the other a lattice of the library's Φ."""
    given = settings("bar", "dimensions=3", "selection={}", "data={}", "mock.count=3000", "mock.truth.qz2=0.36")
    stars, kernel = mixing.mock_table(given), {"points": 32}
    values = {"speed": 200, "q2": 0.5, "qz2": 0.36, "rc2": 0.25, "bar_angle": 25, "pattern_speed": 40}
    model = ROUND.changed(axis_ratio_y=0.5**0.5, axis_ratio=0.6, bar_angle=25, pattern_speed=40)
    fitted = {"ranges": {"pattern_speed": [-60, 60], "bar_angle": [-90, 90]}}
    built_in, galaxy = (
        mixing.likelihood(stars, {"potential": fitted | potential, "kernel": kernel}, quiet=True)
        for potential in (
            {"kind": "bar", "fit": list(fitted["ranges"]), "values": values},
            {"function": model, "values": {"pattern_speed": 40, "bar_angle": 25}},
        )
    )
    for change in ({}, {"pattern_speed": -40}, {"bar_angle": -25}):
        assert galaxy(change) == pytest.approx(built_in(change), rel=0.05)
    assert galaxy() > max(galaxy({"pattern_speed": -40}), galaxy({"bar_angle": -25})) + 10


def test_a_mass_that_no_fitted_parameter_changes_has_no_interval():
    changes = "dimensions=3", "selection={}", "data={}", "mock.count=150", "kernel.points=16", "scan.pattern_speed=40"
    result = fit(
        settings(
            "bar", *changes, "potential.fit=pattern_speed", "potential.values={speed=200, q2=0.5}", "bootstrap.draws=10"
        )
    )
    assert result.estimates["pattern_speed"].low is not None
    assert result.estimates["enclosed_mass"].low is None
    assert "held fixed" in result.diagnostics["notes"]["enclosed_mass"]


def test_a_run_is_not_resumed_in_another_potential(tmp_path):
    def physics(model):
        return Physics("mixing", mixing.Settings.of({"dimensions": 3, "potential": {"galaxy": model, "ranges": SPEED}}))

    physics(OVAL).record(tmp_path)
    assert physics(ROUND.changed(axis_ratio_y=0.7)).require_match(tmp_path) is False
    for other in (ROUND, OVAL.changed(pattern_speed=1)):
        with pytest.raises(InputError, match=r"potential\.galaxy\.function was"):
            physics(other).require_match(tmp_path)
