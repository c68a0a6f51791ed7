"""Streaming Bayesian locally weighted regression."""

from .bayes.coefficients import Coefficients
from .bayes.discrete import Bernoulli, NegativeBinomial
from .bayes.distributions import Distribution, StudentT
from .bayes.posterior import Posterior
from .bayes.predictive import Predictive
from .bayes.priors import KnownNoise, LogNormalNoise, NormalGamma, Prior
from .inputs.batch import Action, Batch, Text
from .local.adaptive.regimes.listing import Regime
from .local.batches import Predictions
from .models.baseline import Baseline
from .models.bases import PolynomialBasis, RadialBasis
from .models.basis import BasisRegression
from .models.experiments.limits import Limit, NoSafeSetting
from .models.explanation import Explanation
from .models.gaussian_process import GaussianKernel, GaussianProcessBasis
from .models.local import BayesianLWR
from .models.monitor import Monitor, PlantMonitor
from .models.response import Response

__all__ = [
    "Action",
    "Baseline",
    "BasisRegression",
    "Batch",
    "BayesianLWR",
    "Bernoulli",
    "Coefficients",
    "Distribution",
    "Explanation",
    "GaussianKernel",
    "GaussianProcessBasis",
    "KnownNoise",
    "Limit",
    "LogNormalNoise",
    "Monitor",
    "NegativeBinomial",
    "NoSafeSetting",
    "NormalGamma",
    "PlantMonitor",
    "PolynomialBasis",
    "Posterior",
    "Predictions",
    "Predictive",
    "Prior",
    "RadialBasis",
    "Regime",
    "Response",
    "StudentT",
    "Text",
]
