import numpy as np
import pytest

from hpcgal.inference.least_squares import Box, curvature, fit_in_box
from hpcgal.inference.parameters import Parameter
from hpcgal.inference.surrogate import Surrogate


def test_least_squares_finds_a_peak_inside_the_box_or_on_its_edge():
    box = Box([Parameter("a", 1, 0.1, 100), Parameter("b", 0, -5, 5)])
    for target, expected in (([30, -2], [30, -2]), ([30, 9], [30, 5])):
        found = fit_in_box(lambda places, target=target: box.values(places) - target, box.start)
        assert found.converged
        np.testing.assert_allclose(box.values(found.places), expected, rtol=2e-3)


def test_least_squares_steps_over_the_ripple_that_a_sharp_selection_leaves():
    def stairs(places):
        return 10 * np.round((places - 0.3) / 1e-3) * 1e-3

    assert fit_in_box(stairs, np.array([0.7])).places == pytest.approx(0.3, abs=2e-3)
    assert curvature(stairs, np.array([0.3])) == pytest.approx(100, rel=0.1)


def test_no_slopes_are_found_after_the_last_step():
    calls = []
    found = fit_in_box(lambda places: calls.append(places) or np.append(places - 0.4, 1), np.full(4, 0.7))
    np.testing.assert_allclose(found.places, 0.4, atol=5e-3)
    np.testing.assert_array_equal(calls[-1], found.places)


def test_a_surrogate_follows_residuals_that_are_linear_in_its_features_far_from_where_it_learnt():
    def features(places):
        return np.array([places[0], 1e-9 * np.exp(3 * places[1]), places[0] * places[1], 7])

    def residuals(places):
        return features(places) @ [[1, 2], [3e9, -1e9], [0, 5], [1, 1]]

    places, far = np.random.default_rng(0).uniform(0.3, 0.6, (8, 2)), np.array([1.0, 0])
    surrogate = Surrogate(features, places, np.array([residuals(row) for row in places]))
    np.testing.assert_allclose(surrogate(far), residuals(far) - residuals(places[0]))
