import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imread

from hpcgal.io.corner import contours, corner_plot


def test_contours_hold_their_share_of_the_weight():
    x, y = np.random.default_rng(1).uniform(-5, 5, (2, 100_000))
    panel = Figure().subplots()
    contours(panel, x, y, np.exp(-(x**2 + y**2) / 2))
    radii = [np.hypot(*path.vertices.T).mean() for path in panel.collections[-1].get_paths()]
    np.testing.assert_allclose(radii, np.sqrt(-2 * np.log([0.05, 0.32])), rtol=0.06)


def test_a_constant_parameter_and_a_distant_truth_are_drawn(tmp_path):
    samples = np.random.default_rng(1).normal(size=(500, 2)) * [1, 0]
    corner_plot(samples, ["a", "b"], truths=[30, None]).savefig(tmp_path / "corner.png")
    red, green, _, _ = np.moveaxis(imread(tmp_path / "corner.png"), -1, 0)
    assert np.sum(red - green > 0.5) > 200
