import numpy as np
import pytest
from scipy.special import i0, i1, k0, k1

from hpcgal import nbody
from hpcgal.app.job import Job
from hpcgal.app.progress import Reporter
from hpcgal.errors import InputError
from hpcgal.nbody.fitting.simulation import Simulation
from hpcgal.nbody.model.bar import Bar, mean_pattern_speed, measure_bar
from hpcgal.potentials.symmetry import HALF_TURN
from hpcgal.potentials.table import evaluate
from hpcgal.runtime.devices import CPU
from tests.helpers import ALONE, MASS, G

SMALL_MESH = {"plane_cells": 48, "height_cells": 32, "plane_cell": 0.12, "height_cell": 0.06}


def simulation(**settings):
    return Simulation(nbody.Settings.of(settings), Job(ALONE, CPU, Reporter(speaks=False), None))


@pytest.fixture(scope="module")
def disc():
    return simulation(particles={"count": 200_000})


def test_disc_is_exponential_and_sech_squared_and_turns_clockwise(disc):
    x, y, z, vx, vy, _ = disc.xv
    scaled = np.array([0.5, 1, 2, 4, 6])
    assert (np.hypot(x, y)[:, None] < 1.9 * scaled).mean(axis=0) == pytest.approx(
        1 - (1 + scaled) * np.exp(-scaled), abs=4e-3
    )
    assert (abs(z)[:, None] < 0.1 * scaled).mean(axis=0) == pytest.approx(np.tanh(scaled / 2), abs=4e-3)
    assert np.mean(x * vy - y * vx < 0) > 0.95


@pytest.mark.parametrize("radius", [2.0, 4.0, 6.0])
def test_disc_has_the_toomre_q_asked_for(disc, radius):
    def v2(r):
        y = r / 3.8
        return 2 * G * MASS / 1.9 * y**2 * (i0(y) * k0(y) - i1(y) * k1(y)) + 248**2 * r**2 / (r**2 + 15.2**2)

    kappa = np.sqrt(2 * v2(radius) / radius**2 + (v2(radius + 0.01) - v2(radius - 0.01)) / (0.02 * radius))
    x, y, _, vx, vy, _ = disc.xv[:, abs(np.hypot(*disc.xv[:2]) - radius) < 0.2]
    surface = MASS / (2 * np.pi * 1.9**2) * np.exp(-radius / 1.9)
    # Freeman's disc has no thickness, so its κ is a few per cent too high.
    assert np.std((x * vx + y * vy) / np.hypot(x, y)) * kappa / (3.36 * G * surface) == pytest.approx(1.2, rel=0.06)


def test_disc_obeys_the_virial_theorem_along_each_axis(disc):
    pull = evaluate(CPU, disc.gravity.on_mesh(disc.xv, disc.shares, HALF_TURN), disc.xv)[2:]
    xv = disc.xv.astype(float)
    assert (xv[3:] ** 2).sum(axis=1) / -(xv[:3] * pull).sum(axis=1) == pytest.approx(1, abs=0.02)


def test_a_hot_disc_stays_as_it_is_and_conserves_energy_and_angular_momentum():
    # A light disc, so that it is hot by Toomre's measure and yet its orbits are near enough to circles.
    hot = simulation(particles={"count": 30_000}, disc={"mass": 5e9, "toomre_q": 2.5}, halo={"r_c": 2}, mesh=SMALL_MESH)

    def shape():
        x, y, z, vx, vy, vz = hot.xv
        return [*np.percentile(np.hypot(x, y), [25, 50, 75]), z.std(), vz.std(), np.mean(x * vy - y * vx)]

    before = shape()
    hot.record(0)
    for _ in range(200):
        hot.step()
    hot.record(200)
    assert shape() == pytest.approx(before, rel=0.03)
    start, end = hot.conserved
    assert abs(end[:2].sum() - start[:2].sum()) < 1e-3 * start[0]
    assert end[2] == pytest.approx(before[-1], rel=1e-3)
    assert hot.pattern_speed() is None


def test_a_run_writes_its_snapshot_and_reports_conservation(tmp_path):
    settings = {"particles": {"count": 20_000}, "mesh": SMALL_MESH, "evolution": {"duration": "40 Myr", "step": 0.5}}
    result = nbody.run(settings, tmp_path / "run")
    assert result.diagnostics["energy_error"] < 5e-3
    assert result.diagnostics["angular_momentum_error"] < 1e-3
    assert result.estimates["pattern_speed"].value is None
    assert (result.folder / "snapshot.hdf5").is_file()


def test_an_unstable_step_is_refused():
    with pytest.raises(InputError, match=r"evolution\.step: 20 Myr is unstable"):
        simulation(particles={"count": 100}, evolution={"step": 20}, mesh=SMALL_MESH)


@pytest.mark.parametrize(("phase", "speed"), [(0.5, 40), (-1.2, -25), (0, 0)])
def test_phase_strength_and_speed_of_a_pattern_that_stars_stream_through(phase, speed):
    # Ellipses of axis ratio q have an m = 2 amplitude of (1 − q)/(1 + q) when Σ falls as 1/R².
    size, anomaly = (grid.ravel() for grid in np.meshgrid(np.geomspace(0.02, 12, 1500), np.arange(200) * np.pi / 100))
    place = size * (np.cos(anomaly) + 0.5j * np.sin(anomaly)) * np.exp(1j * phase)
    streaming = -70 * size * (-np.sin(anomaly) + 0.5j * np.cos(anomaly)) * np.exp(1j * phase)
    velocity = streaming - 1j * speed * place
    xv = np.array([place.real, place.imag, 0 * size, velocity.real, velocity.imag, 0 * size])
    bar = measure_bar(ALONE, xv, np.ones(len(size)), 4.0)
    assert bar.phase == pytest.approx(phase, abs=1e-4)
    assert bar.pattern_speed == pytest.approx(speed, abs=0.05)
    assert bar.strength == pytest.approx(1 / 3, abs=0.01)
    assert bar.twist == pytest.approx(0, abs=0.01)


def test_mean_speed_counts_the_turns_between_snapshots():
    times = np.arange(8) * 0.1
    phases = (-37 * times + np.pi / 2) % np.pi - np.pi / 2
    bars = [Bar(0.4, phase, 39 + 3 * (-1) ** k, 0) for k, phase in enumerate(phases)]
    assert mean_pattern_speed(times, bars) == pytest.approx(37)
