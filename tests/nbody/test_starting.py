import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hpcgal.errors import InputError
from hpcgal.nbody.model.resample import resample
from hpcgal.orbits.stepping import RotatingFrame
from hpcgal.runtime.devices import CPU
from tests.helpers import ALONE, MASS, prepared, shipped_bar, write_table

COUNT = 20_000
NAMES = ("x", "y", "z", "vx", "vy", "vz")


@pytest.fixture(scope="module")
def xv():
    return shipped_bar().xv[:, :COUNT].astype(float)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    def load(xv, mass=MASS / COUNT, **keys):
        file = tmp_path_factory.mktemp("snapshot") / "stars.fits"
        write_table(file, **dict(zip(NAMES, xv, strict=True)), mass=np.broadcast_to(mass, xv.shape[1]))
        return prepared(file=file, **keys)

    return load


@pytest.fixture(scope="module")
def plain(load, xv):
    return load(xv)[0]


def assert_same_bar(start, plain):
    """Up to a half turn about z, which leaves the bar along x."""
    side = np.sign(start.xv[0] @ plain.xv[0])
    xv = start.xv * np.array([side, side, 1] * 2)[:, None]
    assert abs(xv[:3] - plain.xv[:3]).max() < 0.01
    assert abs(xv[3:] - plain.xv[3:]).max() < 0.1
    assert start.mass == pytest.approx(plain.mass)
    assert start.pattern_speed == pytest.approx(plain.pattern_speed, abs=0.05)


def test_the_shipped_bar_lies_along_x_in_equilibrium_and_turns_clockwise():
    start, warnings = prepared()
    x, y, _, vx, vy, _ = start.xv[:, np.hypot(*start.xv[:2]) < 2].astype(float)
    assert np.angle(np.sum((x + 1j * y) ** 2), deg=True) / 2 == pytest.approx(0, abs=1)
    assert np.mean(x * vy - y * vx) < 0
    assert start.mass == pytest.approx(MASS)
    assert start.report["virial_ratio"] == pytest.approx(1, abs=0.03)
    assert not warnings


def test_one_snapshot_gives_the_speed_that_the_simulation_saw(load):
    start = shipped_bar()
    assert load(start.xv, MASS / start.xv.shape[1])[0].pattern_speed == pytest.approx(start.pattern_speed, abs=3)


def test_stated_units_are_converted(load, xv, plain):
    assert_same_bar(load(xv * np.repeat([1000, 1], 3)[:, None], units={"x": "pc"})[0], plain)
    assert_same_bar(load(xv, 4.25 / COUNT, units={"mass": "1e10 Msun"})[0], plain)


@pytest.mark.parametrize(("length", "speed", "mass"), [(1, 1, 1e-10), (1000, 1, 1), (1, 1000, 1), (1, 1 / 207, 1)])
def test_unstated_units_are_refused_by_name(load, xv, length, speed, mass):
    with pytest.raises(InputError, match="likely cause is its units"):
        load(xv * np.repeat([length, speed], 3)[:, None], mass * MASS / COUNT)


def test_a_tilted_and_shifted_disc_is_put_back(load, xv, plain):
    rotation = Rotation.from_euler("zx", [50, 30], degrees=True).as_matrix()
    start, _ = load(np.vstack([rotation @ xv[:3] + [[3], [0], [4]], rotation @ xv[3:] + [[0], [100], [0]]]))
    assert start.report["tilt"] == pytest.approx(30, abs=0.5)
    assert start.report["offset"] == pytest.approx(5, abs=0.05)
    assert start.report["velocity_offset"] == pytest.approx(100, abs=3)
    assert_same_bar(start, plain)


def test_an_anticlockwise_disc_is_turned_over_and_not_mirrored(load, xv, plain):
    start, _ = load(xv * np.array([1, -1, -1] * 2)[:, None])
    assert start.report["tilt"] == pytest.approx(180, abs=0.5)
    assert_same_bar(start, plain)


def test_broken_particles_are_reported_and_left_out(load, xv, plain):
    broken = np.insert(xv, [6, 50], 1.0, axis=1)
    broken[4, 6] = broken[0, 51] = np.nan
    start, warnings = load(broken)
    assert any("left out 2 particles" in text and "particle 7" in text for text in warnings)
    assert_same_bar(start, plain)


def test_negative_masses_and_tiny_snapshots_are_refused(load, xv):
    with pytest.raises(InputError, match="particle 3 has a negative mass"):
        load(xv, np.where(np.arange(COUNT) == 2, -1, MASS / COUNT))
    with pytest.raises(InputError, match="has 50 particles"):
        load(xv[:, :50])


def test_a_disc_with_no_bar_draws_a_warning(load, xv):
    turn = np.exp(2j * np.pi * np.random.default_rng(0).random(COUNT))
    place, velocity = turn * (xv[0] + 1j * xv[1]), turn * (xv[3] + 1j * xv[4])
    _, warnings = load(np.array([place.real, place.imag, xv[2], velocity.real, velocity.imag, xv[5]]))
    assert any("no clear bar" in text for text in warnings)


@pytest.mark.parametrize("count", [1, 7, 5000, 50_001])
def test_resampling_unequal_masses_gives_any_count_and_keeps_the_distribution(count):
    whole = shipped_bar()
    # Four in five of the outer particles are dropped, and the rest are five times as heavy.
    outer = np.hypot(*whole.xv[:2, :60_000]) > 2.5
    keep = np.flatnonzero(~outer | (np.arange(60_000) % 5 == 0))
    masses = np.where(outer[keep], 5, 1)
    frame, shares = RotatingFrame(CPU, whole.field, whole.pattern_speed), (masses / masses.sum()).astype(np.float32)
    xv, ids = resample(frame, ALONE, whole.xv[:, keep], shares, count, 1)
    assert sorted(ids) == list(range(count))
    assert np.unique(xv, axis=1).shape == (6, count)

    def traits(xv):
        x, y, z, vx, vy, vz = xv
        radius = np.hypot(x, y)
        barred = (radius < 3) & (abs(x) > abs(y))
        traits = [radius < 1, radius < 3, radius < 6, abs(z) < 0.2, abs(vz) < 40, x * vy - y * vx < -300, barred]
        return np.mean(traits, axis=1)

    assert traits(xv) == pytest.approx(traits(whole.xv), abs=0.015 + 1.5 / np.sqrt(count))
