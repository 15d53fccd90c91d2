import numpy as np
import pytest
from scipy import stats

from hpcgal.inference.mcmc import Chain


def skewed(rows):
    """x follows a gamma distribution, and y a Gaussian about it."""
    x, y = rows.T
    return np.where(x > 0, 2 * np.log(np.abs(x)) - x - 2 * (y - x) ** 2, -np.inf)


def chain_of(ln_posterior, start, max_steps=5000):
    return Chain(ln_posterior, start, seed=1, name="test", min_effective=3000, max_steps=max_steps)


def finish(chain):
    while not chain.finished:
        chain.advance()
    return chain


def near(x, y):
    return np.random.default_rng(0).normal([x, y], 0.1, (64, 2))


def test_a_poor_start_converges_to_the_true_quantiles():
    chain = finish(chain_of(skewed, near(9, 7)))
    assert chain.converged and chain.effective_samples >= 3000
    x, y = chain.samples.T
    for levels in (stats.gamma(3).cdf(x), stats.norm.cdf(y, x, 0.5)):
        assert stats.kstest(levels, "uniform").statistic < 1.63 / np.sqrt(chain.effective_samples)


def test_a_restored_chain_goes_on_exactly():
    first, second = chain_of(skewed, near(3, 3)), chain_of(skewed, near(5, 5))
    first.advance()
    second.restore(first.state())
    first.advance()
    second.advance()
    np.testing.assert_array_equal(first.samples, second.samples)


@pytest.mark.parametrize("max_steps", [20, 600])
def test_walkers_in_separate_peaks_have_not_converged(max_steps):
    def peaks(rows):
        return -0.5 * (np.abs(rows[:, 0]) - 1) ** 2 / 1e-8 - 0.5 * rows[:, 1] ** 2 / np.where(rows[:, 0] > 0, 1, 1e-8)

    start = near(0, 0) * 1e-3
    start[:, 0] += np.resize([1, -1], 64)
    chain = finish(chain_of(peaks, start, max_steps))
    assert (chain.length, chain.converged) == (max_steps, False)
