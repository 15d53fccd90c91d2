import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcgal.potentials import Logarithmic
from hpcgal.runtime.devices import CPU
from hpcgal.survey.model import kernels
from hpcgal.survey.model.distribution import CircularOrbits, QuasiIsothermal
from hpcgal.survey.settings import PAPER_DISCS, DiscSection

SPEED, FLATTENING = 230.0, 0.4
CIRCULAR = CircularOrbits(Logarithmic(SPEED, axis_ratio=FLATTENING), CPU)
THREE = PAPER_DISCS | {"hot": DiscSection(length=2, sigma_r=70, sigma_z=60, sigma_length=9, fraction=0.1)}


def equation_2(actions, length, sigma_r, sigma_z, sigma_length):
    """For a flat rotation curve, whose frequencies have closed forms."""
    radius = np.abs(actions[2]) / SPEED
    omega, dispersion_scale = SPEED / radius, np.exp((8.5 - radius) / sigma_length)
    kappa, nu, radial, vertical = (
        np.sqrt(2) * omega,
        omega / FLATTENING,
        (sigma_r * dispersion_scale) ** 2,
        (sigma_z * dispersion_scale) ** 2,
    )
    surface, cut = np.exp(-radius / length) / (2 * np.pi * length**2), (1 + np.tanh(-actions[2] / 10)) / 2
    falls = np.exp(-kappa * actions[0] / radial - nu * actions[1] / vertical)
    return omega * nu * surface / (2 * np.pi**2 * radial * vertical * kappa) * cut * falls


def three_discs(actions, values):
    thin, thick = (equation_2(actions, *values[n : n + 3], values[n] / 0.45) for n in (0, 3))
    return (1 - values[11]) * ((1 - values[6]) * thin + values[6] * thick) + values[11] * equation_2(
        actions, *values[7:11]
    )


def evaluated(df, actions, values, ln_weight=0.0):
    prepared = df.prepare(CIRCULAR, actions.astype(np.float32), np.full(actions.shape[1], ln_weight, np.float32))
    return df.sums(CPU, prepared, values, 1)


@given(st.integers(0, 1000))
def test_f_and_its_gradient_are_those_of_equations_2_to_6(seed):
    random, df = np.random.default_rng(seed), QuasiIsothermal(THREE, 8.5)
    actions = random.uniform([0, 0, -3000], [200, 60, -20], (40, 3)).T
    actions[:, :2] = [3, 5], [1, 2], [12, -9]
    values = np.array([parameter.start for parameter in df.parameters]) * random.uniform(0.7, 1.4, 12)
    f, *gradient = evaluated(df, actions, values, ln_weight=30) / np.exp(30)
    np.testing.assert_allclose(np.log(f), np.log(three_discs(actions, values)), rtol=5e-5)
    for derivative, value, step in zip(gradient, values, np.diag(1e-6 * values), strict=True):
        by_log = (three_discs(actions, values + step) - three_discs(actions, values - step)) / 2e-6
        np.testing.assert_allclose(derivative * value / f, by_log / f, atol=2e-3, rtol=1e-3)


def test_f_integrates_to_one_over_phase_space():
    df, steps = QuasiIsothermal(PAPER_DISCS, 8.5), np.geomspace(1e-5, 3e3, 50)
    momenta = np.linspace(-9000, 0, 200)
    actions = np.array(np.meshgrid(steps, steps, momenta, indexing="ij")).reshape(3, -1)
    f = evaluated(df, actions, np.array([parameter.start for parameter in df.parameters]))[0] * actions[0] * actions[1]
    assert (2 * np.pi) ** 3 * f.sum() * np.log(steps[1] / steps[0]) ** 2 * np.diff(momenta)[0] == pytest.approx(1, 0.01)


def test_unbound_and_extreme_points_have_no_weight_and_spoil_no_others():
    df = QuasiIsothermal(PAPER_DISCS, 8.5)
    values = np.array([0.5, 3, 3, 30, 300, 300, 1e-9])
    actions = np.array(
        [[30, 4, -1900], [np.nan] * 3, [np.nan, np.nan, -1900], [1e8, 1e8, -1e7], [0, 0, 0], [0, 0, -1e6]]
    ).T
    sums = evaluated(df, actions, values, ln_weight=20)
    assert np.isfinite(sums).all()
    assert not sums[:, 1:4].any()
    np.testing.assert_array_equal(sums[:, :1], evaluated(df, actions[:, :1], values, ln_weight=20))


@given(st.floats(-79.5, 60, width=32))
def test_the_kernels_exponential_has_single_precision(x):
    assert kernels.exp(np.float32(x)) == pytest.approx(np.exp(x), rel=4e-7, abs=0)
