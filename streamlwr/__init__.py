"""Streaming Bayesian locally weighted regression."""

from .bayes.distributions import Coefficients, Distribution, StudentT
from .bayes.posterior import Posterior
from .bayes.priors import KnownNoise, LogNormalNoise, NormalGamma, Prior
from .models.bases import PolynomialBasis, RadialBasis
from .models.basis import BasisRegression
from .models.local import BayesianLWR

__all__ = [
    "BasisRegression",
    "BayesianLWR",
    "Coefficients",
    "Distribution",
    "KnownNoise",
    "LogNormalNoise",
    "NormalGamma",
    "PolynomialBasis",
    "Posterior",
    "Prior",
    "RadialBasis",
    "StudentT",
]
