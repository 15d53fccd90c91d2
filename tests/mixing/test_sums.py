import numpy as np
import pandas as pd
import pytest
from astropy import units
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from hpcgal import InputError
from hpcgal.mixing import kernel_density
from hpcgal.mixing.model import kernel_sums as sums
from hpcgal.runtime.devices import CPU


@given(st.integers(1, 6), st.integers(1, 1500), st.sampled_from(["gaussian", "epanechnikov"]), st.floats(0.05, 3))
def test_the_fast_sum_is_the_exact_one(axes, count, kernel, width):
    random = np.random.default_rng(count)
    sources, points = random.normal(size=(count, axes)) + 1e4, random.normal(size=(20, axes)) + 1e4
    exact = kernel_density(sources, points, width, kernel, exact=True)
    np.testing.assert_allclose(
        kernel_density(sources, points, width, kernel), exact, rtol=1e-3, atol=1e-6 * exact.max()
    )


def test_the_exact_sum_has_the_closed_forms():
    sources, points = np.random.default_rng(0).normal(size=(2, 50, 3))
    normals = np.mean([multivariate_normal(source, [0.04, 0.25, 1]).pdf(points) for source in sources], axis=0)
    np.testing.assert_allclose(kernel_density(sources, points, [0.2, 0.5, 1], exact=True), normals)
    parabolas = 15 / (8 * np.pi * 2**3) * np.maximum(1 - cdist(points, sources) ** 2 / 4, 0).mean(axis=1)
    np.testing.assert_allclose(kernel_density(sources, points, 2, "epanechnikov", exact=True), parabolas)


@pytest.mark.parametrize("gaussian", [True, False])
@pytest.mark.parametrize("axes", [2, 6])
def test_skipping_far_tiles_changes_no_bit(axes, gaussian, monkeypatch):
    random, sources = np.random.default_rng(1), sums.new_sources(CPU, 20_000)
    sources[:axes, :20_000], sources[sums.WEIGHT, :20_000] = random.normal(size=(axes, 20_000)), random.random(20_000)
    points = sums.Kernels(sources[:6, :1024].astype(float), random.uniform(0.05, 0.4, 1024), axes, gaussian)
    skipping = sums.kernel_sums(CPU, sources, points)
    monkeypatch.setattr(sums, "SORT_FROM", 10**9)
    np.testing.assert_array_equal(skipping, sums.kernel_sums(CPU, sources, points))


Z = np.linspace(-1, 1, 50)


@pytest.mark.parametrize(
    ("sources", "cause"),
    [(np.c_[Z, 0 * Z], "the same column 1"), (np.c_[Z, 70 * Z], "linear relation"), (np.ones((1, 2)), "there is 1")],
)
def test_degenerate_sources_need_a_bandwidth(sources, cause):
    with pytest.raises(InputError, match=cause):
        kernel_density(sources, sources)
    expected = np.exp(-(cdist(sources, sources) ** 2) / 2).mean(axis=1) / (2 * np.pi)
    np.testing.assert_allclose(kernel_density(sources, sources, 1), expected, rtol=1e-4)


def test_tables_are_matched_by_name_and_unit():
    sources, points = np.random.default_rng(2).normal(size=(2, 40, 2))
    expected = kernel_density(sources, points, [0.3, 0.7])
    named = Table(sources, names=["x", "vx"], units=["kpc", "km/s"])
    shuffled = {"label": ["a"] * 40, "vx": points[:, 1], "x": 1e3 * points[:, 0] * units.pc}
    np.testing.assert_allclose(kernel_density(named, shuffled, {"vx": 0.7, "x": "300 pc"}), expected, rtol=1e-5)
    frames = pd.DataFrame(sources, columns=["a", "b"]), pd.DataFrame(points[:, ::-1], columns=["b", "a"])
    np.testing.assert_array_equal(kernel_density(*frames, [0.3, 0.7]), expected)


@pytest.mark.parametrize(
    ("sources", "points", "bandwidth", "cause"),
    [
        ({"x": Z}, Z[:, None], 1, "both be arrays, or both tables"),
        ({"x": Z, "y": Z}, {"x": Z}, 1, "points: .*y"),
        ({"x": Z}, {"x": [0, np.nan]}, 1, "points: .*row 2"),
        ({"x": Z, "name": ["a"] * 50}, {"x": Z}, 1, "sources: .*name"),
        (dict.fromkeys("abcdefg", Z), {"a": Z}, 1, "at most 6"),
        ({"x": Z}, {"x": Z}, {"y": 1}, "bandwidth: must name"),
    ],
)
def test_tables_that_cannot_be_matched_are_refused(sources, points, bandwidth, cause):
    with pytest.raises(InputError, match=cause):
        kernel_density(sources, points, bandwidth)
