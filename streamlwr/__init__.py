"""Streaming Bayesian locally weighted regression."""

from .distributions import Coefficients, Distribution, StudentT
from .estimator import BayesianLWR
from .posterior import Posterior
from .priors import KnownNoise, LogNormalNoise, NormalGamma, Prior

__all__ = [
    "BayesianLWR",
]
