"""Each observable against plain NumPy or astropy, and its pushes against the slope of its χ²."""

from types import SimpleNamespace

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import CartesianDifferential, Galactic
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import cauchy, multivariate_normal

from hpcgal.errors import InputError
from hpcgal.m2m import Binned
from hpcgal.m2m.data.catalogue import StarCatalogue
from hpcgal.m2m.data.density_table import DensityMap
from hpcgal.m2m.data.fields import OBSERVABLES, SHELLS
from hpcgal.m2m.data.observing import IMAGES
from hpcgal.m2m.model.observables import single_stars
from hpcgal.m2m.model.observables.base import LIGHT_STEPS, Observable
from hpcgal.m2m.model.observables.batch import Batch, BatchArrays
from hpcgal.m2m.model.observables.density_map import MappedDensity
from hpcgal.m2m.model.observables.field_moments import FieldMoments
from hpcgal.m2m.model.observables.star_likelihood import star_log_likelihoods
from hpcgal.m2m.model.plan import view_of
from hpcgal.m2m.probe import probe_batch, probe_observables
from hpcgal.observations.frames import at_bar_angle, proper_motions
from hpcgal.runtime.devices import CPU
from hpcgal.runtime.sums import new_sums
from tests.helpers import ALONE, make_fields, shipped_bar

COUNT, MASS, SUN = 20_000, 4e10, np.array([11.0, 250, 7])
ANGLE, HEAVIER, LARGER = 27, 1.3, 0.9
BOX = (-3.0, 9, -6, -1)
MIDDLE = np.clip(1 - abs(np.arange(SHELLS) - 15) / 6, 0, 1)


@pytest.fixture(scope="module")
def xv():
    return shipped_bar().xv[:, :COUNT].copy()


@pytest.fixture(scope="module")
def scaled(xv):
    """The four images in Galactic axes."""
    turned = at_bar_angle(xv.astype(float), ANGLE) * np.repeat([LARGER, np.sqrt(HEAVIER / LARGER)], 3)[:, None]
    return np.hstack([turned * image for image in IMAGES])


@pytest.fixture(scope="module")
def in_box(scaled):
    """Shell, galactocentric velocity and heliocentric proper motions, by astropy."""

    def seen(sun):
        velocity = CartesianDifferential((scaled[3:] - sun[:, None]) * u.km / u.s)
        place = dict(zip("uvw", (scaled[:3] + np.array([[8.5], [0], [0]])) * u.kpc, strict=True))
        frame = Galactic(**place, representation_type="cartesian")
        return Galactic(frame.data.with_differentials(velocity))

    sky = seen(SUN)
    l, b, motions = sky.l.wrap_at("180d").deg, sky.b.deg, [sky.pm_l_cosb.value, sky.pm_b.value]
    assert np.allclose(proper_motions(scaled, 8.5, SUN), motions)
    inside = (l >= BOX[0]) & (l < BOX[1]) & (b >= BOX[2]) & (b < BOX[3])
    shell = np.minimum(sky.distance.kpc // 0.5, SHELLS - 1).astype(int)
    return shell[inside], np.array([seen(0 * SUN).radial_velocity.value, *motions])[:, inside]


def observe(observable, xv, weights=None, slopes=None):
    """The comparison, and the pushes."""
    weights = np.ones(COUNT) if weights is None else weights
    slopes, pushes = np.zeros(observable.size) if slopes is None else slopes, np.zeros(COUNT, np.float32)
    view = view_of(np.array([ANGLE, np.log(HEAVIER), np.log(LARGER)]), 8.5, MASS)
    observable.start(CPU, ALONE, COUNT)
    observable.moved(xv)
    table, sums = np.float32([[*view, LIGHT_STEPS / COUNT, 0]]), new_sums(CPU, 1, observable.size)
    arrays = BatchArrays(xv, np.float32([weights]), pushes[None], table, np.float32([slopes]), sums)
    observable.see_all(Batch(arrays, table, range(1), (0, observable.size)))
    sums = sums[0, 0] / LIGHT_STEPS
    return observable.compare(sums[None], observable.lambdas[None]), pushes


def moving_fields(value=np.nan):
    """All distances; a bin that pools them; and a mix in given proportions."""
    selection, bins = [0 * MIDDLE, MIDDLE, MIDDLE / MIDDLE.sum()], [[np.nan] * 2, [5, 10], [np.nan] * 2]
    fields = make_fields([BOX] * 3, value, [0.01, 5, 4, 0.1, 0.1, 0.1, 0.1], selection, bins, width=7, pm_noise=0.5)
    return FieldMoments(fields, dict.fromkeys(OBSERVABLES, 1e-4), SUN)


def test_fields_see_the_proper_motions_that_astropy_does(xv, in_box):
    shell, values = in_box
    found = observe(moving_fields(), xv)[0].model.reshape(3, 7)
    for row, weights in enumerate([np.ones(len(shell)), MIDDLE[shell], MIDDLE[shell] / np.bincount(shell)[shell]]):
        mean = np.average(values, axis=1, weights=weights)
        sigma = np.sqrt(np.average((values.T - mean) ** 2, axis=0, weights=weights) + np.array([0, 0.25, 0.25]))
        assert found[row, 1:] == pytest.approx(np.column_stack([mean, sigma]).ravel(), rel=1e-3, abs=1e-3)
    assert 4 * COUNT * found[:2, 0] == pytest.approx([len(shell), MIDDLE[shell].sum()], rel=1e-3)


@pytest.mark.parametrize("weighted_by_light", [False, True])
def test_a_stars_likelihood_is_the_mixture_that_scipy_finds(xv, in_box, weighted_by_light, monkeypatch):
    monkeypatch.setattr(single_stars, "BORROWED_IMAGES", 0)
    shell, values = in_box
    value = np.array([[60, -5, 1], [-140, np.nan, -2], [np.nan, -9, 3], [20, -6, 60]])
    error, distance = np.tile([8, 1.5, 1], (4, 1)), np.array([[7, 0.4], [8, 0.5], [8.2, 0], [9, 0.3]])
    stars = StarCatalogue(
        np.array([BOX]), np.zeros(4, int), value, error, np.full(4, 0.6), distance, MIDDLE, weighted_by_light, True
    )
    noise = np.diag(error[0] ** 2) + 0.6 * 1.5 * np.array([[0, 0, 0], [0, 0, 1], [0, 1, 0]])
    vague = (100 * np.array([1, 1 / 8 / 4.74047, 1 / 8 / 4.74047])) ** 2
    own = np.sqrt((np.nansum((value - np.nanmean(value, axis=0)) ** 2, axis=0) + vague) / [3, 3, 4])
    expected = 0
    for star, chances in zip(value, stars.shell_weights(slice(None)), strict=True):
        has, shells = ~np.isnan(star), np.flatnonzero(chances)
        chances = chances[shells] * (np.bincount(shell)[shells] if weighted_by_light else 1)
        cells = (values[has][:, shell == k] for k in shells)
        each = [multivariate_normal(c.mean(1), np.cov(c, ddof=0) + noise[has][:, has]).pdf(star[has]) for c in cells]
        outlier = 1e-3 * cauchy.pdf(star, np.nanmean(value, axis=0), 2 * own)[has].prod()
        expected -= 2 * np.log(np.average(each, weights=chances) + outlier) + np.log(2 * np.pi * own[has] ** 2).sum()
    assert observe(single_stars.SingleStars(stars, 1, SUN), xv)[0].chi2.item() == pytest.approx(expected, abs=0.01)


@given(st.integers(1, 300), st.integers(1, 9), st.integers(0, 2**32))
def test_ranks_share_out_single_stars_without_changing_a_bit(count, size, seed):
    random = np.random.default_rng(seed)
    value, distance = random.normal(0, [100, 3, 3], (count, 3)), random.uniform([4, 0], [12, 2], (count, 2))
    parts = value, np.ones((count, 3)), np.zeros(count), distance, np.ones_like(MIDDLE)
    stars = single_stars.SingleStars(
        StarCatalogue(np.array([BOX] * 2), np.arange(count) % 2, *parts, True, True), 1, SUN
    )
    cells = np.float32(random.uniform(0.5, 1, (2 * len(MIDDLE), 10)) * [1, 1, 1, 1, 1, 1, 1, 0.1, 0.1, 0.1])

    def sums(rank, size):
        table = stars._star_table(CPU, SimpleNamespace(rank=rank, size=size))
        return star_log_likelihoods(CPU, table, cells[None])

    assert sums(0, 1).any()
    np.testing.assert_array_equal(sum(sums(rank, size) for rank in range(size)), sums(0, 1))


def test_a_density_map_holds_the_mass_that_numpy_finds(xv, scaled):
    first, spacing, ones = np.array([-2.5, 0.2, -0.1]), np.array([1, 0.4, 0.2]), np.ones((6, 3, 4))
    edges = [low + step * (np.arange(n + 1) - 0.5) for low, step, n in zip(first, spacing, ones.shape, strict=True)]
    counts = np.histogramdd(at_bar_angle(scaled, -ANGLE)[:3].T, edges)[0]
    found = observe(MappedDensity(DensityMap(first, spacing, ones, ones), 1), xv)[0].model.reshape(ones.shape)
    assert found * 4 * COUNT / (MASS * HEAVIER) == pytest.approx(counts, abs=1.01)


class InBox(Binned):
    def locate(self, stars):
        inside = (stars.l >= BOX[0]) & (stars.l < BOX[1]) & (stars.b >= BOX[2]) & (stars.b < BOX[3])
        return stars.xp.where(inside, stars.distance > 8, -0.5)

    def quantity(self, stars):
        return stars.v_los


@pytest.mark.parametrize("statistic", ["light", "mean", "dispersion"])
def test_a_users_observable_has_numpys_statistics(xv, in_box, statistic):
    shell, (v, _, _) = in_box
    find = {"light": lambda part: len(part) / 4 / COUNT, "mean": np.mean, "dispersion": np.std}[statistic]
    found = observe(InBox("mine", statistic, [50, 50], 5), xv)[0].model[0]
    assert found == pytest.approx([find(v[shell < 16]), find(v[shell >= 16])], rel=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("median", [1], 1), "must be one of"),
        (("mean", [1, 2, 3], [1, 1]), "3 values"),
        (("mean", [1, 2], [1, 0]), "bin 1"),
    ],
)
def test_a_users_bad_data_are_refused(arguments, message):
    with pytest.raises(InputError, match=f"mine: .*{message}"):
        InBox("mine", *arguments)


@pytest.mark.parametrize("name", [*probe_observables(), "motions", "mean"])
def test_pushes_are_the_slope_of_chi2(xv, name):
    more = {"motions": moving_fields([0.03, 20, 90, -5, 2, 0, 2]), "mean": InBox("mine", "mean", [10, 70], 5)}
    observable = (probe_observables() | more)[name]
    pushes = observe(observable, xv, slopes=observe(observable, xv)[0].gradient[0])[1]
    for direction in (np.sign(pushes), np.sin(xv[0]) + np.tanh(xv[4] / 100)):
        up, down = (observe(observable, xv, 1 + step * direction)[0].chi2[0] for step in (0.01, -0.01))
        slope = np.nansum(observable.lambdas * (up - down)) / 2 / 0.02
        assert pushes @ direction / COUNT == pytest.approx(slope, rel=0.01)


def test_a_users_own_see_is_given_each_model_in_turn(xv):
    class Heights(Observable):
        size, compare = 1, None

        def see(self, sample, slopes):
            sample.force_of_change[:] += slopes[0] * sample.viewing.size
            return np.int64([sample.weights[0] * 1000])

    batch = probe_batch(CPU, xv, 2)
    Heights().see_all(Batch(batch.arrays, batch.table, batch.rows, (1, 2)))
    assert batch.arrays.sums[0].tolist() == [[0, 500], [0, 1500]]
    assert batch.arrays.forces[:, 0] == pytest.approx(np.sin(1) * np.array([0.3, -0.1]) * np.exp([-0.05, 0.05]))
