"""Parameters and priors, likelihoods, optimisers and samplers."""

from hpcgal.inference.likelihood import LogLikelihood
from hpcgal.inference.space import Parameter

__all__ = ["LogLikelihood", "Parameter"]
