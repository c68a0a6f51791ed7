"""What a prior of your own takes and gives."""

from .bayes.conjugate import Evidence, Fit
from .bayes.priors import KnownNoise, LogNormalNoise, NormalGamma, Prior

__all__ = ["Evidence", "Fit", "KnownNoise", "LogNormalNoise", "NormalGamma", "Prior"]
