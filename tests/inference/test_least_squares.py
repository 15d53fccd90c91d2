import numpy as np
import pytest

from hpcgal.inference.least_squares import curvature, fit_in_cube
from hpcgal.inference.priors import over_range
from hpcgal.inference.space import Parameter, ParameterSpace
from hpcgal.inference.surrogate import Surrogate


def test_least_squares_finds_a_peak_inside_the_cube_or_on_its_edge():
    space = ParameterSpace([Parameter("a", 1, over_range(0.1, 100)), Parameter("b", 0, over_range(-5, 5))])
    for target, expected in (([30, -2], [30, -2]), ([30, 9], [30, 5])):
        found = fit_in_cube(lambda cube, target=target: space.values(cube) - target, space.start)
        assert found.converged
        np.testing.assert_allclose(space.values(found.cube), expected, rtol=2e-3)


def test_least_squares_steps_over_the_ripple_that_a_sharp_selection_leaves():
    def stairs(cube):
        return 10 * np.round((cube - 0.3) / 1e-3) * 1e-3

    assert fit_in_cube(stairs, np.array([0.7])).cube == pytest.approx(0.3, abs=2e-3)
    assert curvature(stairs, np.array([0.3])) == pytest.approx(100, rel=0.1)


def test_no_jacobian_is_found_after_the_last_step():
    calls = []
    found = fit_in_cube(lambda cube: calls.append(cube) or np.append(cube - 0.4, 1), np.full(4, 0.7))
    np.testing.assert_allclose(found.cube, 0.4, atol=5e-3)
    np.testing.assert_array_equal(calls[-1], found.cube)


def test_a_surrogate_follows_residuals_that_are_linear_in_its_features_far_from_where_it_learnt():
    def features(cube):
        return np.array([cube[0], 1e-9 * np.exp(3 * cube[1]), cube[0] * cube[1], 7])

    def residuals(cube):
        return features(cube) @ [[1, 2], [3e9, -1e9], [0, 5], [1, 1]]

    cube, far = np.random.default_rng(0).uniform(0.3, 0.6, (8, 2)), np.array([1.0, 0])
    surrogate = Surrogate(features, cube, np.array([residuals(row) for row in cube]))
    np.testing.assert_allclose(surrogate(far), residuals(far) - residuals(cube[0]))
