import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from hpcgal.inference.surface import first_points, search


def searched(function, *grids):
    return search(lambda points: np.array([function(point) for point in points]), first_points(grids))


@given(st.floats(0.22, 0.42), st.floats(0.001, 0.06))
@settings(max_examples=20)
def test_a_skewed_peak_of_any_width_gets_its_own_interval(centre, width):
    surface, settled = searched(lambda p: -((np.log(p[0] / centre) * centre / width) ** 2) / 2, [0.1, 0.2, 0.3, 0.6])
    assert settled
    assert surface.peak[0] == pytest.approx(centre, abs=0.05 * width)
    np.testing.assert_allclose(
        surface.intervals[0], centre * np.exp(np.array([-1, 1]) * width / centre), atol=0.05 * width
    )


def test_correlated_parameters_of_unlike_size_get_profile_intervals():
    centre, errors = np.array([0.31, 7e8, -2.0]), np.array([0.02, 4e7, 0.1])
    covariance = np.array([[1, 0.95, -0.5], [0.95, 1, -0.6], [-0.5, -0.6, 1]]) * np.outer(errors, errors)

    def bent(point):
        offset = point - centre
        offset[0] = centre[0] * np.log(point[0] / centre[0])
        return -offset @ np.linalg.solve(covariance, offset) / 2

    surface, settled = searched(bent, [0.15, 0.6], [4e8, 12e8], [-3, 0])
    expected = centre[:, None] + np.outer(errors, [-1, 1])
    expected[0] = centre[0] * np.exp(np.array([-1, 1]) * errors[0] / centre[0])
    assert settled
    assert len(surface.points) < 5**3
    assert np.abs((surface.intervals - expected) / errors[:, None]).max() < 0.08
    np.testing.assert_allclose(surface.axes @ surface.axes.T, covariance, rtol=0.2)


def test_a_tilt_moves_the_peak_as_the_gradients_predict():
    def bowl(p):
        return -(p[0] ** 2 + p[1] ** 2 + p[0] * p[1]) * 20

    def tilt(p):
        return 0.7 * p[0] - 0.2 * p[1]

    surface, _ = searched(bowl, [-1, 2], [-2, 1])
    tilted, _ = searched(lambda p: bowl(p) + tilt(p), [-1, 2], [-2, 1])
    np.testing.assert_allclose(surface.axes @ surface.gradients(tilt(surface.points.T)), tilted.peak, atol=1e-4)


def test_peaks_beyond_the_box_and_flat_surfaces_end_at_its_edge():
    beyond, _ = searched(lambda p: -((p[0] - 5) ** 2), [0, 1, 2, 3])
    assert beyond.peak[0] == beyond.intervals[0, 1] == 3
    tail = norm(5, 0.5**0.5)
    assert beyond.intervals[0, 0] == pytest.approx(tail.ppf((1 - 0.6827) * tail.cdf(3)), abs=0.01)
    flat, settled = searched(lambda p: 0.0, [0, 3], [1, 2])
    assert settled
    assert flat.intervals.tolist() == [[0, 3], [1, 2]]


def test_an_interval_holds_a_second_peak_that_is_nearly_as_high():
    surface, _ = searched(lambda p: 3 * np.cos(2 * np.pi * p[0]) - 0.1 * p[0], np.linspace(-0.5, 1.5, 17))
    low, high = surface.intervals[0]
    assert -0.15 < low < -0.093
    assert 1.082 < high < 1.15


def test_an_interval_takes_in_a_shoulder_that_holds_much_of_the_area():
    def shouldered(x):
        return 0.5 * norm.pdf(x, 0, 0.2) + 0.5 * norm.pdf(x, 0, 1)

    surface, _ = searched(lambda p: np.log(shouldered(p[0])), np.linspace(-4, 4, 33))
    ends = surface.intervals[0]
    assert np.diff(0.5 * norm.cdf(ends, 0, 0.2) + 0.5 * norm.cdf(ends, 0, 1)) == pytest.approx(0.683, abs=0.015)


def test_a_higher_peak_between_the_first_points_is_found():
    surface, _ = searched(lambda p: 6 * np.cos(2 * np.pi * p[0] / 0.9) + 0.5 * p[0], np.linspace(-0.5, 1.5, 9))
    assert surface.peak[0] == pytest.approx(0.902, abs=0.003)


def test_first_points_are_a_whole_grid_in_two_parameters_and_fewer_in_more():
    assert len(first_points([[1, 2, 3, 4], [5, 6]])) == 20
    assert len(first_points([[0, 1]] * 5)) == 51
    assert first_points([[1, 2, 3], [5, 6]])[0].tolist() == [2, 5.5]
