import numpy as np
import pytest
from scipy.integrate import solve_ivp

from hpcgal.orbits.stepping import RotatingFrame, choose_steps
from hpcgal.potentials.table import evaluate
from hpcgal.runtime.devices import CPU
from tests.helpers import ALONE, shipped_bar

MYR = 1 / 977.792
SPEEDS = [0, 40, -40]


def bar_frame(speed):
    return RotatingFrame(CPU, shipped_bar().field, speed)


def advanced(frame, xv, duration, steps):
    xv, steps = np.array(xv, np.float32, order="C"), np.broadcast_to(steps, xv.shape[1]).astype(np.int32)
    frame.advance(xv, (duration / steps).astype(np.float32), steps)
    return xv


def rotated(vectors, angle):
    plane = (vectors[0] + 1j * vectors[1]) * np.exp(1j * angle)
    return np.array([plane.real, plane.imag, vectors[2]])


def jacobi(frame, xv):
    """Clockwise rotation has a negative angular velocity, hence the plus."""
    potential, xv = evaluate(CPU, frame.field, xv)[:2].astype(float).sum(axis=0), xv.astype(float)
    return potential + (xv[3:] ** 2).sum(axis=0) / 2 + frame.pattern_speed * (xv[0] * xv[4] - xv[1] * xv[3])


def mean_error(frame, xv, steps, legs):
    start, largest = jacobi(frame, xv), 0
    for _ in range(legs):
        xv = advanced(frame, xv, 4 * MYR, steps)
        largest = np.maximum(largest, abs(jacobi(frame, xv) - start))
    return largest.mean() / 200**2


@pytest.mark.parametrize("speed", SPEEDS)
def test_orbits_converge_at_second_order_on_an_inertial_integration(speed):
    frame, start, duration = bar_frame(speed), shipped_bar().xv[:, :100], 40 * MYR

    def rates(time, state):
        position, velocity = state.reshape(2, 3, -1)
        pull = evaluate(CPU, frame.field, rotated(position, speed * time))[2:]
        return np.concatenate([velocity, rotated(pull, -speed * time)]).ravel()

    end = solve_ivp(rates, (0, duration), start.ravel().astype(float), rtol=1e-8, atol=1e-8).y[:, -1]
    truth = np.concatenate([rotated(part, speed * duration) for part in end.reshape(2, 3, -1)])
    coarse, fine, finest = (abs(advanced(frame, start, duration, steps) - truth) for steps in (50, 200, 2000))
    order = np.log(np.median(coarse[:3].max(axis=0) / fine[:3].max(axis=0))) / np.log(4)
    assert order == pytest.approx(2, abs=0.2)
    assert finest[:3].max() < 1e-3
    assert finest[3:].max() < 0.2


@pytest.mark.parametrize("speed", SPEEDS)
def test_jacobi_integral_is_conserved_and_is_the_energy_only_at_rest(speed):
    frame, at_rest, xv = bar_frame(speed), bar_frame(0), shipped_bar().xv[:, :100]
    assert frame.jacobi(xv) == pytest.approx(jacobi(frame, xv), abs=0.1)
    assert mean_error(frame, xv, 200, legs=50) < 1e-4
    energy_change = abs(jacobi(at_rest, advanced(frame, xv, 200 * MYR, 10_000)) - jacobi(at_rest, xv)).mean() / 200**2
    assert energy_change > 0.01 if speed else energy_change < 1e-4


def test_an_orbit_does_not_depend_on_its_neighbours_steps():
    frame, xv = bar_frame(40), shipped_bar().xv[:, :70]
    steps = np.random.default_rng(0).integers(5, 50, 70)
    alone = np.hstack([advanced(frame, xv[:, [k]], 4 * MYR, steps[k]) for k in range(70)])
    assert np.array_equal(advanced(frame, xv, 4 * MYR, steps), alone)


def test_a_particle_far_outside_falls_as_the_halo_dictates():
    start = np.array([[1e4, 0, 0, 0, 0, 0.0]]).T
    end = advanced(bar_frame(0), start, 100 * MYR, 10)
    assert end[3, 0] == pytest.approx(-(248**2) / 1e4 * 100 * MYR, rel=1e-3)


@pytest.mark.parametrize(("speed", "tolerance"), [(37, 1e-3), (0, 1e-3), (70, 4e-3)])
def test_chosen_steps_meet_the_tolerance_and_beat_one_step_for_all(speed, tolerance):
    frame, xv, legs = bar_frame(speed), shipped_bar().xv[:, :13_000], 60
    steps = choose_steps(frame, ALONE, xv, np.arange(13_000), 4 * MYR, legs, tolerance)
    order = np.argsort(steps)
    error = mean_error(frame, xv[:, order], steps[order], legs)
    assert 0.6 * tolerance < error < tolerance
    each = np.ceil(steps.mean())
    at_equal_cost = mean_error(frame, xv, each, legs) * (each / steps.mean()) ** 2
    assert at_equal_cost > 1.5 * error
