"""What a prior of your own takes and gives."""

from .bayes.priors import Evidence, Fit, KnownNoise, LogNormalNoise, NormalGamma, Prior

__all__ = ["Evidence", "Fit", "KnownNoise", "LogNormalNoise", "NormalGamma", "Prior"]
