"""One update of the weights, on particles that stand still."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import chi2

from hpcgal.m2m import Settings
from hpcgal.m2m.data.fields import LINE_OF_SIGHT, SHELLS
from hpcgal.m2m.data.tables import read_data
from hpcgal.m2m.fitting.weights import WeightEvolution, sum_constraint_factor
from hpcgal.m2m.model.observables.constraints import Constraints
from hpcgal.m2m.model.observables.density import RADIAL, RINGS, SHAPE, VERTICAL, Rings, as_density
from hpcgal.m2m.model.observables.field_moments import FieldMoments
from hpcgal.m2m.model.plan import Plan
from hpcgal.runtime.devices import CPU
from tests.helpers import ALONE, field_moments, make_fields, seen_from_sun, shipped_bar, write_table

COUNT, ANGLE = 4000, 27
DT = 0.4
KINDS = ("density", *LINE_OF_SIGHT)
NO_DENSITY = np.full(RINGS, np.nan)
NEAR_SIDE = np.bincount([13, 14, 14, 15, 15, 15], minlength=SHELLS) / 6
BOUNDS = [(-12, 0, -7, -1), (-3, 9, -2, 3), (2, 14, 0.5, 6)]


@pytest.fixture(scope="module")
def xv():
    return shipped_bar().xv[:, :COUNT].copy()


@pytest.fixture(scope="module")
def all_sky():
    """Particles on every side of the Sun, some beyond the last shell."""
    rng = np.random.default_rng(0)
    xv = rng.normal(size=(6, 20_000)) * np.array([12, 12, 8, 150, 150, 80])[:, None]
    xv[3] += 10 * xv[1]
    return xv.astype(np.float32)


class Evolution(WeightEvolution):
    def __init__(self, count, fields, density=NO_DENSITY, angles=(ANGLE,), **weights):
        settings = Settings.of({"particles": {"count": count}, "weights": {"lambda_light": 1e-3} | weights})
        lambdas = {kind: getattr(settings.weights, f"lambda_{kind}") for kind in KINDS}
        parts = {"rings": Rings(density, 0.2, lambdas["density"]), "fields": FieldMoments(fields, lambdas, (0, 0, 0))}
        constraints, ones = Constraints(parts, CPU, ALONE, count), np.ones(len(angles))
        use = np.outer(ones, np.ones(len(constraints.informative)))
        plan = Plan(0, np.outer(angles, [1, 0, 0]), settings.weights.mu * ones, use, kept=len(angles))
        super().__init__(settings, plan, constraints, ALONE, CPU, 4e10)
        self.replace(np.ones((len(angles), count)))

    def update(self, xv):
        super().update(xv, 0)
        model = self.compare().model
        return SimpleNamespace(density=model[:, :RINGS], fields=model[:, RINGS:].reshape(len(model), -1, 3))


def ring_shares(xv, weights):
    edges = [np.append(axis.edges, np.inf) for axis in (RADIAL, VERTICAL)]
    return np.histogram2d(np.hypot(xv[0], xv[1]), abs(xv[2]), edges, weights=weights)[0].ravel()


def assert_counts_match(xv, fields, angle):
    count = xv.shape[1]
    seen = Evolution(count, fields, angles=[angle]).update(xv).fields[0]
    expected = field_moments(xv, 1 / count, angle, fields)
    # In float32 a rare particle on a border falls on the other side.
    images = 4 * count * expected[:, 0]
    assert 4 * count * seen[:, 0] == pytest.approx(images, abs=2.1)
    slack = np.where(abs(4 * count * seen[:, 0] - images) > 0.5, 1500 / images, 0.01)
    assert (abs(seen[:, 1:] - expected[:, 1:]) < slack[:, None]).all()


@pytest.mark.parametrize("angle", [27, -60, 135])
def test_sums_match_numpy_for_awkward_fields(all_sky, angle):
    overlapping = [(-10, 10, 2, 12), (0, 20, 5, 15), (0, 20, 5, 15)]
    across_seams = [(-5, 5, -3, 8), (170, 195, -20, 5), (-200, -170, 5, 30), (80, 100, -30, -10), (10, 60, 60, 95)]
    assert_counts_match(all_sky, make_fields([*overlapping, *across_seams, (330, 350, -15, -5)]), angle)


def test_sums_match_numpy_in_shells_of_distance(all_sky):
    selection = np.array([NEAR_SIDE, np.zeros(SHELLS), np.bincount([8, SHELLS - 1]) / 2])
    assert_counts_match(all_sky, make_fields([(-20, 25, -10, 20)] * 3, selection=selection), ANGLE)


@given(
    st.lists(st.tuples(st.floats(-180, 180), st.floats(-50, 50), st.floats(12, 90)), min_size=1, max_size=4),
    st.floats(-180, 180),
)
def test_any_fields_hold_the_particles_that_numpy_finds(all_sky, squares, angle):
    bounds = [(l - side / 2, l + side / 2, b - side / 2, b + side / 2) for l, b, side in squares]
    assert_counts_match(all_sky, make_fields(bounds), angle)


def test_rings_match_numpy(xv):
    seen = Evolution(COUNT, make_fields(BOUNDS)).update(xv).density[0]
    assert seen == pytest.approx(ring_shares(xv, np.full(COUNT, 1 / COUNT)), abs=1e-7)


def test_an_even_cylinder_has_an_even_density():
    volumes = np.zeros(SHAPE)
    volumes[:-1, :-1] = np.outer(np.diff(RADIAL.edges**2), np.diff(VERTICAL.edges))
    assert as_density(volumes.ravel() / volumes.sum(), 1e10) == pytest.approx(1e10 / (np.pi * 13**2 * 6))


def test_the_near_end_is_at_positive_longitude_which_recedes():
    fields = make_fields([(4, 12, 5, 10), (-12, -4, 5, 10)])
    bar = shipped_bar().xv
    mirrored, true = Evolution(bar.shape[1], fields, angles=[-30, 30]).update(bar).fields
    assert true[0, 0] > 1.1 * true[1, 0]
    assert mirrored[1, 0] > 1.1 * mirrored[0, 0]
    assert true[0, 1] > 50
    assert true[1, 1] < -50


@pytest.mark.parametrize("selection", [0.0, NEAR_SIDE], ids=["all distances", "near side"])
@pytest.mark.parametrize("kind", [*KINDS, "all"])
def test_each_weight_moves_down_the_gradient_of_chi2(xv, kind, selection):
    even = np.full(COUNT, 1 / COUNT)
    value = field_moments(xv, even, ANGLE, make_fields(BOUNDS, selection=selection)) * [[1.2], [0.8], [1.3]]
    value[0, 0] = value[1, 1] = np.nan
    fields = make_fields(BOUNDS, value, [0.004, 5, 4], selection)
    density = ring_shares(xv, even) * np.random.default_rng(0).uniform(0.7, 1.4, RINGS)
    density[density < 0.005] = np.nan
    lambdas = np.array([1e-3, 2e-3, 1e-4, 3e-4]) * [kind in (name, "all") for name in KINDS]

    def half_chi2(weights):
        light, mean, sigma = field_moments(xv, weights, ANGLE, fields).T
        residuals = [
            (ring_shares(xv, weights) - density) / (0.2 * density),
            (light - value[:, 0]) / 0.004,
            (mean - value[:, 1]) / 5,
            (sigma**2 - value[:, 2] ** 2) / (2 * value[:, 2] * 4),
        ]
        return lambdas @ [np.nansum(part**2) for part in residuals] / 2

    nudges = 1e-7 * np.eye(100, COUNT)
    gradient = np.array([half_chi2(even + nudge) - half_chi2(even - nudge) for nudge in nudges]) / 2e-7
    assert np.count_nonzero(abs(gradient) > 1e-3 * abs(gradient).max()) > 10
    epsilon = 0.02 / (DT * abs(gradient).max())
    named = {f"lambda_{name}": weight for name, weight in zip(KINDS, lambdas, strict=True)}
    model = Evolution(COUNT, fields, density, epsilon=epsilon, lambda_sum=0, **named)
    model.update(xv)
    model.update(xv)  # applies what the first one saw
    assert np.log(COUNT * model.shares(0)[:100]) == pytest.approx(-epsilon * DT * gradient, rel=1e-3, abs=1e-6)


@pytest.mark.parametrize(("entropy", "offset"), [("morganti-gerhard", 0), ("syer-tremaine", 1)])
def test_entropy_draws_weights_to_the_prior_at_the_rate_epsilon_mu(xv, entropy, offset):
    model = Evolution(COUNT, make_fields(BOUNDS), epsilon=0.01, mu=20, entropy=entropy, lambda_sum=0)
    start = np.random.default_rng(0).normal(size=COUNT)
    model._weights[0] = np.exp(start)
    for _ in range(10):
        model.update(xv)
    expected = (start + offset) * np.exp(-0.01 * 20 * 10 * DT) - offset
    assert np.log(COUNT * model.shares(0)) == pytest.approx(expected, abs=1e-5)


@given(st.floats(1e-3, 300), st.floats(0, 1e6))
def test_sum_constraint_solves_its_implicit_step(total, stiffness):
    expected = brentq(lambda log_f: log_f + stiffness * (np.exp(log_f) * total - 1), -10, 10)
    assert np.log(sum_constraint_factor(np.array([total]), stiffness)) == pytest.approx(expected, abs=1e-8)


def test_sum_constraint_balances_a_steady_pull(xv):
    model = Evolution(COUNT, make_fields(BOUNDS), mu=50, entropy="syer-tremaine")
    for _ in range(20):
        model.update(xv)
    # Equation 10 at rest: μ (ln(w/m) + 1) + λ_sum (Σw − 1) = 0.
    expected = brentq(lambda total: 50 * (np.log(total) + 1) + 1e4 * (total - 1), 0.5, 1)
    assert 1 - model.shares(0).sum(dtype=float) == pytest.approx(1 - expected, rel=0.05)


def test_smoothing_forgets_at_the_rate_alpha(xv):
    fields, faster = make_fields(BOUNDS), xv * np.repeat(np.float32([1, 2]), 3)[:, None]
    model = Evolution(COUNT, fields, epsilon=0, alpha=0.2)
    for _ in range(200):
        before = model.update(xv).fields[0, :, 1]
    for _ in range(10):
        after = model.update(faster).fields[0, :, 1]
    assert after / before == pytest.approx(2 - np.exp(-0.2 * 10 * DT), rel=1e-4)


def test_convergence_and_effective_count_follow_their_definitions(xv):
    model = Evolution(COUNT, make_fields(BOUNDS), epsilon=0)
    for swing in (-1, 1):
        model._weights[0] = 1 + swing * np.repeat([0.06, 0.04, 0, 0], COUNT // 4)
        model.track_convergence()
    model._weights[0] = np.repeat([0.5, 1.5], COUNT // 2)
    statistics = model.statistics(0)
    assert statistics["converged_fraction"] == 0.75
    assert statistics["effective_particles"] == pytest.approx(COUNT / 1.25)


@pytest.mark.parametrize(
    "absurd",
    [
        {"epsilon": 1e6},
        {"epsilon": 1e6, "lambda_sum": 0},
        {"epsilon": 1e6, "lambda_sum": 0, "alpha": 1e-6},
        {"lambda_v_sigma": 1e20, "lambda_light": 1e20},
        {"epsilon": 10, "mu": 1e9},
    ],
    ids=str,
)
@pytest.mark.parametrize("light", [1e-9, 1.0])
def test_weights_stay_positive_and_finite_under_absurd_settings(xv, absurd, light):
    # These fields cover the sky, so no weight escapes the pull.
    bounds = [(l, l + 90, -90, 90) for l in (-180, -90, 0, 90)]
    model = Evolution(COUNT, make_fields(bounds, [light, 300, 10], [0.1 * light, 1, 1]), **absurd)
    for _ in range(100):
        prediction = model.update(xv)
        weights = model.shares(0)
        assert (np.isfinite(weights) & (weights > 0)).all()
        assert (prediction.density >= 0).all()
    assert model.capped[0] > 0


def test_a_near_side_selection_is_modelled_without_bias(tmp_path):
    bar, rng = shipped_bar().xv, np.random.default_rng(0)
    l, b, distance, v = (part.ravel() for part in seen_from_sun(bar[:, ::2], ANGLE))
    chance = 0.3 / (1 + np.exp((distance - 6.5) / 0.5))
    seen = (abs(l) < 14) & (abs(b) < 6) & (rng.random(len(l)) < chance)
    others = bar[:, 1::2].copy()

    def residuals(**distances):
        file = write_table(tmp_path / "stars.fits", l=l[seen], b=b[seen], v=v[seen], **distances)
        fields = read_data(Settings.of({"data": {"file": file, "frame": "galactocentric", "size": 4}})).fields
        model = Evolution(others.shape[1], fields).update(others).fields[0]
        return ((model - fields.value) / fields.error)[:, 1:]

    modelled, ignored = residuals(distance=distance[seen]), residuals()
    assert len(modelled) == 21
    assert (np.mean(modelled**2, axis=0) < 2).all()
    assert (abs(modelled.mean(axis=0)) < 0.7).all()
    assert (chi2.sf(np.sum(ignored**2, axis=0), 21) < 1e-6).all()
