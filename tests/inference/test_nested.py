import numpy as np
import pytest
from scipy.stats import multivariate_normal

from hpcgal.inference.nested import UNFOCUSED_WIDTH, NestedSampler, find_focus, shared_out
from hpcgal.runtime.ranks import Ranks


def finished(sampler):
    while not sampler.finished:
        sampler.step()
    return sampler.posterior()


def unfocused(dimensions):
    return np.array([[0.5] * dimensions, [UNFOCUSED_WIDTH] * dimensions])


@pytest.mark.parametrize("focus", ["none", "found", "misplaced"])
def test_a_correlated_gaussian_has_its_evidence_and_moments_whatever_the_focus(focus):
    mean, covariance = np.linspace(0.3, 0.6, 14), 0.03**2 * (0.5 + 0.5 * np.eye(14))
    ln_likelihood = shared_out(multivariate_normal(mean, covariance).logpdf, Ranks(), 1000)
    focus = {
        "none": lambda: unfocused(14),
        "found": lambda: find_focus(ln_likelihood, mean, 1),
        "misplaced": lambda: np.array([mean + 0.1, np.full(14, 0.15)]),
    }[focus]()
    posterior = finished(NestedSampler.begin(ln_likelihood, 1, focus, 600))
    assert abs(posterior.ln_evidence) < 2.5 * posterior.ln_evidence_error < 1
    np.testing.assert_allclose(posterior.weights @ posterior.cube, mean, atol=0.004)
    np.testing.assert_allclose(np.cov(posterior.cube.T, aweights=posterior.weights), covariance, atol=0.15 * 0.03**2)


def test_the_evidences_error_is_its_scatter():
    ln_likelihood = shared_out(multivariate_normal([0.5] * 4, 0.02**2).logpdf, Ranks(), 1000)
    runs = [finished(NestedSampler.begin(ln_likelihood, seed, unfocused(4), 200)) for seed in range(25)]
    weights = np.array([run.ln_evidence / run.ln_evidence_error for run in runs])
    assert abs(weights.mean()) < 0.5
    assert 0.55 < weights.std() < 1.35


def test_two_peaks_share_the_weight_and_a_forbidden_region_has_none():
    peaks = [multivariate_normal(centre, 0.02**2) for centre in ([0.1, 0.2, 0.5], [0.3, 0.8, 0.5])]

    def ln_likelihood(cube):
        return np.where(
            cube[:, 0] < 0.4, np.logaddexp(peaks[0].logpdf(cube), np.log(3) + peaks[1].logpdf(cube)), -np.inf
        )

    posterior = finished(NestedSampler.begin(ln_likelihood, 1, unfocused(3), 2000))
    assert posterior.ln_evidence == pytest.approx(np.log(4), abs=2.5 * posterior.ln_evidence_error)
    assert posterior.weights[posterior.cube[:, 1] > 0.5].sum() == pytest.approx(0.75, abs=0.05)


def test_a_sampler_goes_on_from_its_state_exactly():
    ln_likelihood = shared_out(multivariate_normal([0.5] * 2, 0.01).logpdf, Ranks(), 50)
    sampler = NestedSampler.begin(ln_likelihood, 1, unfocused(2), 200)
    sampler.step()
    resumed = NestedSampler(ln_likelihood, 1, {key: value.copy() for key, value in sampler.state.items()})
    np.testing.assert_array_equal(finished(resumed).cube, finished(sampler).cube)


def test_nan_is_an_error():
    with pytest.raises(FloatingPointError, match="NaN"):
        NestedSampler.begin(lambda cube: np.where(cube[:, 0] > 0.9, np.nan, 0), 1, unfocused(2), 200)
