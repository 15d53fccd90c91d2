"""Every rank runs these. Plain pytest starts them under mpirun, from tests/runtime/test_jobs.py."""

import math
import resource

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcgal.errors import InputError, StorageError
from hpcgal.io.checkpoints import Damaged, read_checkpoint, write_checkpoint
from hpcgal.io.parallel import Slices
from hpcgal.io.snapshots import read_snapshot, share_snapshot
from hpcgal.io.tables import TableSource
from hpcgal.results import Result, load
from hpcgal.results.files import write_result
from hpcgal.runtime.memory import require_memory
from hpcgal.runtime.random import uniform
from hpcgal.runtime.ranks import Ranks, world
from tests.helpers import write_table
from tests.runtime.stand_in import STAND_IN

pytestmark = pytest.mark.mpi(min_size=2)
COUNT = 1000


@pytest.fixture
def ranks():
    return world()


@pytest.fixture(params=["even", "first empty", "all on the first"])
def mine(request, ranks):
    """This rank's slice of COUNT items."""
    edges = {
        "even": np.linspace(0, COUNT, ranks.size + 1),
        "first empty": [0, *np.linspace(0, COUNT, ranks.size)],
        "all on the first": [0] + [COUNT] * ranks.size,
    }[request.param]
    return slice(int(edges[ranks.rank]), int(edges[ranks.rank + 1]))


def test_counts(ranks, mine):
    assert ranks.count(mine.stop - mine.start) == COUNT
    assert ranks.count_before(mine.stop - mine.start) == mine.start


def test_sums_keep_all_64_bits_from_either_device(ranks):
    own = np.array([2**60 + 1, -ranks.rank])
    expected = [ranks.size * (2**60 + 1), -sum(range(ranks.size))]
    assert STAND_IN.sum_over(ranks, STAND_IN.put(own)).get().tolist() == expected
    assert ranks.sum(own).tolist() == expected


def test_max(ranks):
    assert ranks.max(ranks.rank) == ranks.size - 1
    assert ranks.max(np.array([[ranks.rank, -ranks.rank]])).tolist() == [[ranks.size - 1, 0]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_total_does_not_depend_on_the_split(ranks, mine, dtype):
    random = np.random.default_rng(1)
    values = (random.normal(size=(2, COUNT)) * 10 ** random.uniform(-8, 8, COUNT)).astype(dtype)
    bins = random.integers(7, size=COUNT)
    assert ranks.total(values[:, mine]).tolist() == Ranks().total(values).tolist()
    assert ranks.total(values[0, mine], bins[mine], 8).tolist() == Ranks().total(values[0], bins, 8).tolist()
    assert ranks.mean(values[0, mine]) == pytest.approx(math.fsum(values[0]) / COUNT, rel=1e-12)


def test_total_is_exact_where_a_float_sum_is_not(ranks, mine):
    values = np.concatenate([[2.0**30], np.ones(COUNT - 2), [-(2.0**30)]]).astype(np.float32)
    assert ranks.total(values[mine]) == COUNT - 2


def test_nothing_on_any_rank(ranks):
    assert ranks.total(np.empty(0)) == 0
    assert math.isnan(ranks.mean(np.empty(0)))
    assert ranks.deal(np.empty((0, 2)), np.empty(0, int)).shape == (0, 2)


def test_gather_and_broadcast(ranks):
    assert ranks.gather(ranks.rank) == (list(range(ranks.size)) if ranks.is_root else [])
    assert ranks.broadcast(ranks.rank, root=1) == 1


@pytest.mark.parametrize("one_owner", [False, True])
def test_deal_keeps_the_order(ranks, mine, one_owner):
    rows = np.arange(3 * COUNT, dtype=np.float32).reshape(COUNT, 3)
    owners = np.ones(COUNT, int) if one_owner else np.random.default_rng(2).integers(ranks.size, size=COUNT)
    np.testing.assert_array_equal(ranks.deal(rows[mine], owners[mine]), rows[owners == ranks.rank], strict=True)


@given(st.integers(0, 30), st.integers(0, 2**32), st.sampled_from([(), (3,)]))
def test_rows_are_recut_in_order_from_any_split_to_any_other(count, seed, shape):
    ranks, random = world(), np.random.default_rng(seed)
    rows = random.normal(size=(count, *shape)).astype(np.float32)
    held, wanted = (
        np.split(rows, np.sort(random.integers(count + 1, size=ranks.size - 1)))[ranks.rank] for _ in range(2)
    )
    np.testing.assert_array_equal(ranks.recut(held, len(wanted)), wanted, strict=True)
    np.testing.assert_array_equal(ranks.recut(held), rows[list(ranks.share(count))], strict=True)


def test_all_get_the_roots_result_or_error(ranks):
    def refuse():
        raise InputError(f"refused by {ranks.rank}")

    assert ranks.on_root(lambda: ranks.rank) == 0
    with pytest.raises(InputError, match="refused by 0"):
        ranks.on_root(refuse)


def test_groups_sum_apart(ranks):
    number, group = ranks.split(2)
    numbers = ranks.allgather(number)
    assert group.count(ranks.rank) == sum(rank for rank, other in enumerate(numbers) if other == number)
    assert ranks.roots(2) == [numbers.index(0), numbers.index(1)]
    group.free()


def test_all_refuse_when_one_lacks_memory(ranks):
    with pytest.raises(InputError, match=r"particles\.count"):
        require_memory(ranks, 2**60 * (ranks.rank == 1), "particles.count")


def test_random_numbers_do_not_depend_on_the_split(ranks, mine):
    parts = ranks.broadcast(ranks.gather(uniform(5, "test", range(COUNT)[mine], each=3)))
    np.testing.assert_array_equal(np.hstack(parts), uniform(5, "test", range(COUNT), each=3))


def test_all_write_one_result(ranks, mine, tmp_path):
    folder = ranks.broadcast(tmp_path / "with:colon")
    ranks.on_root(folder.mkdir)
    rows = np.arange(6 * COUNT, dtype=np.float32).reshape(6, COUNT).T
    arrays = {"rows": Slices(rows[mine]), "ids": Slices(np.arange(COUNT)[mine]), "shared": np.ones(2)}
    write_result(ranks, folder, Result({}, {}, arrays, {}))
    stored = load(folder).arrays
    np.testing.assert_array_equal(stored["rows"], rows, strict=True)
    np.testing.assert_array_equal(stored["ids"], np.arange(COUNT))
    assert stored["shared"].tolist() == [1, 1]


def test_all_raise_the_error_of_one(ranks):
    with pytest.raises(ZeroDivisionError), ranks.agreeing() as attempt:
        attempt(divmod, 1, ranks.rank - 1)


@pytest.fixture
def file(ranks, tmp_path):
    return ranks.broadcast(tmp_path / "checkpoint.h5")


XV = np.random.default_rng(3).normal(size=(6, COUNT)).astype(np.float32)


def test_a_checkpoint_is_read_back_on_any_number_of_ranks(ranks, mine, file):
    write_checkpoint(ranks, file, {"xv": Slices(XV[:, mine], axis=-1), "rows": Slices(XV.T[mine]), "step": 7})
    for readers in (ranks, Ranks()):
        state, share = read_checkpoint(readers, file), readers.share(COUNT)
        np.testing.assert_array_equal(state["xv"], XV[:, share], strict=True)
        np.testing.assert_array_equal(state["rows"], XV.T[share], strict=True)
        assert state["step"] == 7


@pytest.mark.parametrize("count", [0, 3])
def test_a_checkpoint_of_fewer_particles_than_ranks(ranks, file, count):
    write_checkpoint(ranks, file, {"xv": Slices(XV[:, ranks.share(count)], axis=-1)})
    np.testing.assert_array_equal(read_checkpoint(Ranks(), file)["xv"], XV[:, :count], strict=True)
    assert read_checkpoint(ranks, file)["xv"].shape == (6, len(ranks.share(count)))


def test_all_see_damage_to_the_slice_of_one(ranks, file):
    write_checkpoint(ranks, file, {"xv": Slices(XV[:, ranks.share(COUNT)], axis=-1)})
    ranks.on_root(lambda: file.write_bytes(file.read_bytes().replace(XV[5, -1].tobytes(), b"oops")))
    with pytest.raises(Damaged, match="checksum of xv"):
        read_checkpoint(ranks, file)


@pytest.mark.parametrize("full", [0, 1])
def test_a_disk_that_fills_under_one_rank_fails_all_and_keeps_the_old_file(ranks, file, full):
    write_checkpoint(ranks, file, {"step": 1})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20 if ranks.rank == full else limits[0], limits[1]))
    try:
        with pytest.raises(StorageError, match=r"cannot write to .*checkpoint\.h5: .*have room"):
            write_checkpoint(ranks, file, {"step": 2, "ids": Slices(np.arange(2**18))})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_checkpoint(ranks, file)["step"] == 1
    assert [found.name for found in file.parent.iterdir()] == [file.name]


@pytest.mark.parametrize("count", [2, 50])
def test_the_root_reads_a_tabulated_snapshot_for_all(ranks, file, count):
    file = file.with_suffix(".csv")
    columns = dict(zip(["x", "y", "z", "vx", "vy", "vz"], XV[:, :count], strict=True), mass=np.arange(count))
    ranks.on_root(lambda: write_table(file, **columns))
    found, expected = share_snapshot(TableSource(file), ranks), read_snapshot(TableSource(file), ranks.rank, ranks.size)
    assert (found.first, found.total, found.mass.tolist()) == (expected.first, count, expected.mass.tolist())
    np.testing.assert_array_equal(found.xv, expected.xv, strict=True)
