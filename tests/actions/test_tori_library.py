import h5py
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from hpcgal.actions import TorusStatus, build_tori
from hpcgal.actions.tori import Tori
from hpcgal.errors import InputError
from hpcgal.potentials import Isochrone, MiyamotoNagai, mcmillan2011
from hpcgal.runtime.devices import CPU

GALAXY = mcmillan2011()
COUNT, EACH = 300, 100


@pytest.fixture(scope="module")
def tori():
    """A thin and a thick disc."""
    random = np.random.default_rng(2)
    radius, is_thick = random.uniform(3, 14, COUNT), random.random(COUNT) < 0.4
    kappa, nu, omega = GALAXY.epicycle_frequencies(radius)
    sigmas = np.where(is_thick, [[48], [44]], [[27], [20]]) * np.exp((8.5 - radius) / 7)
    return build_tori(GALAXY, np.vstack([random.exponential(sigmas**2 / [kappa, nu]), -omega * radius**2]).T)


def sample(tori, index):
    """R, z, v_R, v_z and v_φ at random angles."""
    x, y, z, v_x, v_y, v_z = tori.points(index, np.random.default_rng(3).uniform(0, 2 * np.pi, (3, len(index))))
    R = np.hypot(x, y)
    return np.array([R, z, (x * v_x + y * v_y) / R, v_z, (x * v_y - y * v_x) / R])


def test_a_disc_is_fitted_but_for_its_resonances(tori):
    missed = tori.select(tori.status != TorusStatus.OK)
    assert len(missed.status) < 0.02 * COUNT
    assert (missed.status == TorusStatus.INEXACT).all()
    assert (np.abs(missed.frequencies[:, 1] / missed.frequencies[:, 0] - 1) < 0.06).all()


def test_every_point_is_within_the_bounds_and_on_one_of_the_branches(tori):
    index = np.flatnonzero(tori.status == TorusStatus.OK).repeat(EACH)
    points, (inner, outer, height) = sample(tori, index), tori.bounds[index].T
    assert ((inner < points[0]) & (points[0] < outer) & (np.abs(points[1]) < height)).all()
    miss = np.abs(tori.branches(index, points[:2])[:, :3] - points[2:]).max(axis=1).min(axis=0)
    assert np.mean(~(miss < 0.01)) < 2e-4  # a point on the very edge may round to outside


@pytest.mark.parametrize("actions", [(30, 5, 2000), (150, 120, 1300)])
def test_densities_match_counts_on_each_branch(actions):
    torus, count, side = build_tori(GALAXY, [actions]), 400_000, 60
    R, z, v_R, v_z, _ = sample(torus, np.zeros(count, int))
    inner, outer, height = torus.bounds[0]
    corner, size = np.array([0.7 * inner + 0.3 * outer, 0.05 * height]), np.array([0.3 * (outer - inner), 0.5 * height])
    inside = ((corner < np.c_[R, z]) & (np.c_[R, z] < corner + size)).all(axis=1)
    there = torus.branches(np.zeros(inside.sum(), int), np.array([R[inside], z[inside]]))
    counts = np.bincount(np.hypot(there[:, 0] - v_R[inside], there[:, 1] - v_z[inside]).argmin(axis=0))

    places = corner[:, None] + size[:, None] * (np.indices((side, side)).reshape(2, -1) + 0.5) / side
    density = torus.branches(np.zeros(side**2, int), np.ascontiguousarray(places))[:, 3]
    expected = count * (2 * np.pi * places[0] * density).mean(axis=1) * size.prod()
    assert (np.abs(counts - expected) < 4 * np.sqrt(expected)).all()


def test_places_beyond_a_torus_have_no_density(tori):
    index, random = np.flatnonzero(tori.status == TorusStatus.OK).repeat(EACH), np.random.default_rng(4)
    places = np.array([random.uniform(0.1, 30, len(index)), random.normal(0, 3, len(index))])
    found, (inner, outer, height) = tori.branches(index, places), tori.bounds[index].T
    beyond = (places[0] < inner) | (places[0] > outer) | (np.abs(places[1]) > height)
    assert (found[:, 3] >= 0).all()
    assert (found[:, 3, beyond] == 0).all()
    assert np.isnan(found[:, :3, beyond]).all()


def test_single_precision_agrees_with_double(tori):
    index = np.flatnonzero(tori.status == TorusStatus.OK).repeat(10)
    angles = np.random.default_rng(5).uniform(-7, 7, (3, len(index))).astype(np.float32)
    miss = np.abs(tori.on(CPU).points(index, angles) - tori.points(index, angles.astype(float)))
    assert miss[:3].max() < 1e-4
    assert miss[3:].max() < 1e-2


def test_unfitted_tori_give_nan_until_they_are_accepted():
    tori = build_tori(GALAXY, [(30, 10, 1600), (55.7, 42.4, 2437.2), (10, 10, 0)], 1e-4)
    assert tori.status.tolist() == [TorusStatus.OK, TorusStatus.INEXACT, TorusStatus.FAILED]
    for library, usable in (tori, 1), (tori.accepting(1e-2), 2):
        points = library.points(np.arange(3), np.ones((3, 3)))
        assert np.isfinite(points[:, :usable]).all()
        assert np.isnan(points[:, usable:]).all()
        assert np.isnan(library.branches(np.arange(3), np.array([[7.0, 10, 1], [0, 0, 0]]))[..., usable:]).all()


def test_indices_are_checked(tori):
    with pytest.raises(InputError, match="between 0 and"):
        tori.points(np.array([COUNT]), np.zeros((3, 1)))
    with pytest.raises(InputError, match="shape"):
        tori.points(np.array([0]), np.zeros((1, 3)))


SHARED_OUT = """
import sys, h5py
from hpcgal.actions import build_tori
from hpcgal.potentials import Isochrone, MiyamotoNagai
from hpcgal.runtime.ranks import world

tori = build_tori(MiyamotoNagai(1e11, 3, 0.3), [(30, 10, 1600), (5, 40, -900)], ranks=world())
with h5py.File(f"{sys.argv[1]}/{world().rank}.h5", "w") as file:
    file.update(tori._asdict())
"""


def test_ranks_share_the_work_and_store_the_same_tori(python, tmp_path):
    done = python("-c", SHARED_OUT, tmp_path, ranks=3)
    assert done.returncode == 0, done.stderr
    parts = []
    for rank in range(3):
        with h5py.File(tmp_path / f"{rank}.h5") as file:
            parts.append(Tori(**{name: file[name][()] for name in Tori._fields}))
    assert [len(part.status) for part in parts] == [0, 1, 1]
    for name, alone in build_tori(MiyamotoNagai(1e11, 3, 0.3), [(30, 10, 1600), (5, 40, -900)])._asdict().items():
        np.testing.assert_array_equal(np.concatenate([getattr(part, name) for part in parts]), alone)


def test_tori_are_fitted_on_one_thread_and_the_callers_threads_are_given_back(monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info()}

    seen = []
    monkeypatch.setattr("hpcgal.actions.tori.fit.TorusFitter.run", lambda *_: seen.append(threads()))
    with threadpool_limits(2):
        build_tori(Isochrone(2e11, 3), [[30, 10, -1600]])
        assert (seen, threads()) == ([{1}], {2})
