"""Forecasts that are made from others: of a target on a log scale, and over two regimes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from ..numeric.jit import Floats
from .distributions import Distribution

_NODES = np.linspace(-6, 6, 97)  # Of a normal, for the variance


@dataclass(repr=False)
class Exponentiated(Distribution):
    """That of a positive number with the mean `mu`, whose log has the distribution `log`."""

    mu: float
    log: Distribution

    @property
    def sigma(self) -> float:
        gaps = self._quantile(scipy.special.ndtr(_NODES)) - self.mu
        return math.sqrt(np.average(gaps**2, weights=np.exp(-(_NODES**2) / 2)))

    def _log_pdf(self, v: Floats) -> Any:
        logs = np.log(np.where(v > 0, v, 1.0))
        return np.where(v > 0, self.log._log_pdf(logs) - logs, -np.inf)

    def _cdf(self, v: Floats) -> Any:
        return np.where(v <= 0, 0.0, self.log._cdf(np.log(np.where(v <= 0, 1.0, v))))

    def _quantile(self, p: Floats) -> Any:
        return np.exp(self.log._quantile(p))


@dataclass(repr=False)
class Mixture(Distribution):
    """The distribution `rival` with probability `share`, and otherwise `usual`."""

    usual: Distribution
    rival: Distribution
    share: float

    def __post_init__(self) -> None:
        self.mu = self.usual.mu + self.share * (self.rival.mu - self.usual.mu)

    @property
    def sigma(self) -> float:
        between = self.share * (self.rival.mu - self.usual.mu) ** 2
        usual, rival = self.usual.sigma**2 + between, self.rival.sigma**2
        return math.sqrt((1 - self.share) * usual + self.share * rival)

    def _log_pdf(self, v: Floats) -> Any:
        usual, rival = self.usual._log_pdf(v), self.rival._log_pdf(v)
        return np.logaddexp(math.log1p(-self.share) + usual, math.log(self.share) + rival)

    def _cdf(self, v: Floats) -> Any:
        return (1 - self.share) * self.usual._cdf(v) + self.share * self.rival._cdf(v)

    def _quantile(self, p: Floats) -> Any:
        """Regimes lie apart, so a quantile is mostly one of one's own; and otherwise is sought."""
        lower, upper, below = self.usual, self.rival, 1 - self.share
        if upper.mu < lower.mu:
            lower, upper, below = upper, lower, self.share
        is_lower = p < below
        own = np.where(is_lower, p / below, np.maximum((p - below) / (1 - below), 1e-9))
        found = np.where(is_lower, lower._quantile(own), upper._quantile(own))
        overlap = np.where(is_lower, upper._cdf(found), 1 - lower._cdf(found))
        if (overlap < 1e-6).all():
            return found
        low, high = np.sort([lower._quantile(p), upper._quantile(p)], axis=0)
        with np.errstate(invalid="ignore"):  # At 0 and 1, an end may be infinite.
            for _ in range(52):
                middle = (low + high) / 2
                is_short = self._cdf(middle) < p
                low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
        return np.where(overlap < 1e-6, found, high)
