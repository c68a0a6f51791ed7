"""Streaming Bayesian locally weighted regression."""

from .bases import PolynomialBasis, RadialBasis
from .basis_regression import BasisRegression
from .distributions import Coefficients, Distribution, StudentT
from .estimator import BayesianLWR
from .posterior import Posterior
from .priors import KnownNoise, LogNormalNoise, NormalGamma, Prior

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
