import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcgal.m2m.fitting.groups import choose_groups
from hpcgal.runtime.devices import CPU
from hpcgal.runtime.random import uniform
from hpcgal.runtime.ranks import Ranks

sizes = st.integers(1, 70)


def group(size):
    return [Ranks(SimpleNamespace(rank=rank, size=size, Split=lambda *_: None)) for rank in range(size)]


@given(st.integers(0, 100) | st.integers(0, 2_000_000_000), sizes)
def test_shares_tile_the_items_evenly(count, size):
    shares = [ranks.share(count) for ranks in group(size)]
    assert [0, *(share.stop for share in shares)] == [*(share.start for share in shares), count]
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


@given(sizes, sizes)
def test_groups_are_even_and_all_have_work(size, speeds):
    groups = choose_groups(size, speeds)
    numbers = [ranks.split(groups)[0] for ranks in group(size)]
    assert groups <= speeds
    assert numbers == sorted(numbers)
    assert set(numbers) == set(range(groups))
    assert np.ptp(np.bincount(numbers)) <= 1


@given(st.integers(0, 2**32), st.integers(0, 200), sizes, st.integers(1, 6))
def test_random_numbers_belong_to_the_item(seed, count, size, each):
    whole = uniform(seed, "test", range(count), each)
    parts = [uniform(seed, "test", ranks.share(count), each) for ranks in group(size)]
    np.testing.assert_array_equal(np.hstack(parts), whole)
    assert whole.shape == (each, count)
    assert ((whole > 0) & (whole < 1)).all()


def test_seeds_and_purposes_give_different_numbers():
    draws = [uniform(seed, purpose, range(100)) for seed in (1, 2) for purpose in "ab"]
    assert len(np.unique(draws)) == 400


@given(st.lists(st.floats(-1e100, 1e100), max_size=50), st.randoms())
def test_total_is_accurate_and_ignores_order(values, random):
    total = Ranks().total(np.array(values))
    random.shuffle(values)
    assert Ranks().total(np.array(values)) == total
    largest = max(map(abs, values), default=0)
    assert total == pytest.approx(math.fsum(values), rel=1e-15, abs=max(1e-15 * largest, 1e-299))


@given(st.integers(1, 40) | st.integers(41, 4096), st.integers(1, 60), sizes)
def test_a_row_s_sum_does_not_depend_on_the_rows_beside_it(width, count, size):
    rows = np.random.default_rng(width).random((5, count, width), np.float32)
    parts = [CPU.row_sums(rows[:, list(ranks.share(count))].copy()) for ranks in group(size)]
    np.testing.assert_array_equal(np.hstack(parts), CPU.row_sums(rows))
    np.testing.assert_allclose(CPU.row_sums(rows), rows.sum(axis=2, dtype=float), rtol=2e-6)
