"""Priors against SciPy's distributions, and the spaces and likelihoods that are built on them."""

import astropy.units as u
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from hpcgal import InputError
from hpcgal.inference import LogLikelihood, Parameter
from hpcgal.inference.priors import Exponential, LogUniform, Normal, Uniform
from hpcgal.inference.space import ParameterSpace, UnboundedSpace

TWINS = [
    (Uniform(-2, 3), stats.uniform(-2, 5)),
    (LogUniform(0.1, 40), stats.loguniform(0.1, 40)),
    (Normal(0, 9, 1, 2), stats.truncnorm(-0.5, 4, 1, 2)),
    (Exponential(-1, 5, 2), stats.truncexpon(3, -1, 2)),
]
PARAMETERS = [Parameter(name, 1.0, prior, "kpc", (-5, 50)) for name, (prior, _) in zip("abcd", TWINS, strict=True)]


@pytest.mark.parametrize(("prior", "twin"), TWINS)
def test_priors_match_scipys(prior, twin):
    shares = np.linspace(0.001, 0.999, 9)
    values = twin.ppf(shares)
    assert_allclose(prior.quantile(shares), values, atol=1e-12)
    assert_allclose(prior.cdf(values), shares)
    beyond = [*values, prior.low - 1, prior.high + 1]
    assert_allclose(prior.ln_density(beyond), twin.logpdf(beyond))


@given(st.lists(st.floats(-4, 4), min_size=3, max_size=3))
def test_unbounded_coordinates_have_the_right_derivatives_and_prior(coordinates):
    space, x = UnboundedSpace(ParameterSpace(PARAMETERS, fixed=["b"])), np.array(coordinates)
    rise = (space.values(x + 1e-6) - space.values(x - 1e-6)) / 2e-6
    assert rise[1] == 0
    assert_allclose(space.derivatives(x), rise[[0, 2, 3]], rtol=1e-5)
    assert space.ln_prior(x)[0] == pytest.approx(stats.logistic.logpdf(x).sum())


def test_a_likelihood_takes_names_sequences_and_quantities():
    log_l = LogLikelihood(PARAMETERS, lambda values: -(values["a"] ** 2) - 10 * values["d"])
    assert log_l() == log_l(log_l.start) == -11
    assert log_l({"a": 2}) == log_l([2, 1, 1, 1]) == log_l({"a": 2000 * u.pc}) == -14
    assert log_l.ln_posterior({"a": 2}) == pytest.approx(-14 + sum(twin.logpdf(1) for _, twin in TWINS))
    assert_allclose(log_l.prior_transform([0.3] * 4), [twin.ppf(0.3) for _, twin in TWINS])


def test_a_likelihood_is_defined_beyond_the_prior_but_not_beyond_the_limits():
    log_l = LogLikelihood(PARAMETERS, lambda values: np.nan if values["b"] == 7 else values["a"])
    assert (log_l({"a": 4}), log_l.ln_posterior({"a": 4})) == (4, -np.inf)
    assert log_l({"a": 51}) == log_l({"a": np.nan}) == log_l({"b": 7}) == -np.inf


@pytest.mark.parametrize(
    ("values", "message"), [({"e": 1}, "it has a, b, c, d"), ([1, 2], "one value for each"), ({"a": [1, 2]}, "one num")]
)
def test_a_likelihood_refuses_what_are_not_its_parameters(values, message):
    with pytest.raises(InputError, match=message):
        LogLikelihood(PARAMETERS, lambda values: 0)(values)
