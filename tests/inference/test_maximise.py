import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.special import gammaln

from hpcgal.inference.maximise import curvature, ln_volume, maximise
from hpcgal.inference.priors import over_range
from hpcgal.inference.space import Parameter, ParameterSpace, UnboundedSpace

RANGES = {"a": (2, 0.5, 30), "b": (7, 1, 9), "c": (-1, -4, 4)}
PARAMETERS = [Parameter(name, start, over_range(low, high)) for name, (start, low, high) in RANGES.items()]
SPACE = UnboundedSpace(ParameterSpace(PARAMETERS, fixed=["b"]))
ln_prior = SPACE.ln_prior


def test_a_space_starts_where_it_is_told_and_holds_fixed_values():
    np.testing.assert_allclose(SPACE.values(SPACE.start), [2, 7, -1])
    np.testing.assert_allclose(SPACE.values(np.zeros(2)), [np.sqrt(15), 7, 0])
    assert SPACE.bounded.on_edge(SPACE.cube(np.array([0.0, -5]))) == ["c"]


@given(st.tuples(*[st.floats(-6, 6)] * 2))
def test_the_derivatives_of_values_and_prior_match_differences(x):
    x, h = np.array(x), 1e-5
    np.testing.assert_allclose(
        SPACE.derivatives(x), (SPACE.values(x + h) - SPACE.values(x - h))[[0, 2]] / (2 * h), 1e-5
    )
    above, below, step = ln_prior(x + np.array([h, 0])), ln_prior(x - np.array([h, 0])), 2 * h
    assert ln_prior(x)[1][0] == pytest.approx((above[0] - below[0]) / step, abs=1e-7)
    assert ln_prior(x)[2][0, 0] == pytest.approx((below[1][0] - above[1][0]) / step, abs=1e-7)


def test_the_prior_is_normalised():
    assert quad(lambda x: np.exp(ln_prior(np.array([x]))[0]), -40, 40)[0] == pytest.approx(1)


def gammas(counts, mixing):
    """Σ n y − exp(y) with y = mixing · x: its peak is at y = ln n, and its integral is Π Γ(n) / det."""

    def objective(x):
        y = mixing @ x
        return float(counts @ y - np.exp(y).sum()), (counts - np.exp(y)) @ mixing

    return objective


@given(st.integers(0, 1000), st.floats(-2, 2))
def test_the_peak_and_its_integral_match_closed_forms(seed, ln_misjudged):
    random = np.random.default_rng(seed)
    counts, mixing = random.uniform(200, 5000, 4), np.eye(4) + random.uniform(-0.2, 0.2, (4, 4))
    objective, true_curvature = gammas(counts, mixing), mixing.T * counts @ mixing
    rough = np.exp(ln_misjudged) * np.diag(np.diag(true_curvature))
    peak = maximise(objective, lambda x: rough, np.full(4, 3.0))
    miss = peak.x - np.linalg.solve(mixing, np.log(counts))
    assert peak.converged
    assert miss @ true_curvature @ miss < 0.2**2
    integral = peak.value + ln_volume(curvature(objective, peak.x, rough))
    assert integral == pytest.approx(gammaln(counts).sum() - np.linalg.slogdet(mixing)[1], abs=0.03)


def test_rounding_in_the_value_does_not_stall_the_climb():
    exact, calls = gammas(np.array([1e6, 4e5]), np.eye(2)), []

    def rounded(x):
        calls.append(x)
        return exact(x)[0] + 0.01 * np.sin(1e9 * x[0]), exact(x)[1]

    peak = maximise(rounded, lambda x: np.diag(np.exp(x)), np.array([13.8, 12.9]))
    assert peak.converged
    assert len(calls) < 8
    np.testing.assert_allclose(peak.x, np.log([1e6, 4e5]), atol=1e-4)


def test_a_slope_with_no_peak_is_not_converged():
    assert not maximise(lambda x: (x[0], np.ones(1)), lambda x: np.eye(1), np.zeros(1)).converged
