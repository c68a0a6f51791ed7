"""Forecasts of a count, and of pass or fail. Their densities are probabilities.

Their fields may be arrays too, for the intervals and scores of many forecasts at once.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from ..numeric.jit import Floats
from .distributions import MODE_GRID, Distribution
from .mixtures import Exponentiated
from .predictive import Predictive

LEAST_DISPERSION = 1e-12
MOST_STEPS = 200  # From a quantile's first guess, which is off by a few counts


@dataclass(repr=False)
class NegativeBinomial(Distribution):
    """The `Distribution` of a count with mean `mu` and variance `mu + dispersion * mu**2`.

    Calling it gives a count's probability. An interval holds at least its level.

    >>> defects = NegativeBinomial(0.5, dispersion=1.0)
    >>> round(defects(0), 3), tuple(defects.interval(0.9))
    (0.667, (0.0, 2.0))
    """

    mu: float
    dispersion: float

    @classmethod
    def of(cls, mu: Any, sigma: Any) -> "NegativeBinomial":
        """Returns the one with this mean `mu` and standard deviation `sigma`.

        >>> NegativeBinomial.of(2.0, 2.0).dispersion
        0.5
        """
        dispersion = np.maximum((sigma * sigma / mu - 1) / mu, LEAST_DISPERSION)
        return cls(mu, dispersion if np.ndim(dispersion) else float(dispersion))

    @property
    def sigma(self) -> float:
        return math.sqrt(self.mu + self.dispersion * self.mu**2)

    @property
    def mode(self) -> float:
        return float(max(math.floor(self.mu * (1 - self.dispersion)), 0))

    def _log_pdf(self, v: Floats) -> Any:
        size, odds = 1 / self.dispersion, self.mu * self.dispersion
        is_count = (v >= 0) & (v == np.floor(v)) & (v < np.inf)
        count = np.where(is_count, v, 0.0)
        ways = -scipy.special.betaln(size, count + 1) - np.log(size + count)
        found = ways - count * np.log1p(1 / odds) - size * np.log1p(odds)
        return np.where(is_count, found, np.where(np.isnan(v), np.nan, -np.inf))

    def _cdf(self, v: Floats) -> Any:
        odds, above = self.mu * self.dispersion, np.floor(np.clip(v, 0, 1e100)) + 1
        found = scipy.special.betainc(1 / self.dispersion, above, 1 / (1 + odds))
        return np.where(v < 0, 0.0, found)

    def _quantile(self, p: Floats) -> Any:
        scale, inner = 1 + self.mu * self.dispersion, np.where(p < 1, p, 0.5)
        count = np.floor(scale * scipy.special.gammaincinv(self.mu / scale, inner))
        for _ in range(MOST_STEPS):  # From that of a gamma with the same mean and variance
            below, up_to = self._cdf(np.array([count - 1, count]))
            step = (up_to < inner) * 1.0 - ((below >= inner) & (count > 0))
            if not step.any():
                break
            count = count + step
        return np.where(p < 1, count, np.inf)

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        rates = rng.gamma(1 / self.dispersion, self.mu * self.dispersion, n)
        return rng.poisson(rates).astype(float)


@dataclass(repr=False)
class Rounded(Exponentiated):
    """That of a count: a positive number, rounded to the nearest whole one."""

    log: Predictive

    @property
    def mode(self) -> float:
        counts = np.unique(self._quantile(np.linspace(0, 1, MODE_GRID + 2)[1:-1]))
        return float(counts[np.argmax(self._log_pdf(counts))])

    def _log_pdf(self, v: Floats) -> Any:
        is_count = (v >= 0) & (v == np.floor(v)) & (v < np.inf)
        count = np.where(is_count, v, 0.0)
        with np.errstate(divide="ignore"):
            edges = np.log(np.maximum(count - 0.5, 0)), np.log(count + 0.5)
            below, above = (self.log._straightened(edge)[0] for edge in edges)
            # The lower tail keeps its digits, so the upper one is mirrored.
            ends = np.where(below > 0, [-above, -below], [below, above])
            less, more = scipy.special.log_ndtr(ends)
            found = more + np.log(-np.expm1(less - more))
        return np.where(is_count, found, np.where(np.isnan(v), np.nan, -np.inf))

    def _cdf(self, v: Floats) -> Any:
        return super()._cdf(np.floor(v) + 0.5)

    def _quantile(self, p: Floats) -> Any:
        return np.abs(np.ceil(super()._quantile(p) - 0.5))


@dataclass(repr=False)
class Bernoulli(Distribution):
    """The `Distribution` of an outcome that is 1 with probability `mu`, and otherwise 0.

    >>> Bernoulli(0.25)(0), Bernoulli(0.25).mode
    (0.75, 0.0)
    """

    mu: float

    @property
    def sigma(self) -> float:
        return math.sqrt(self.mu * (1 - self.mu))

    @property
    def mode(self) -> float:
        return float(self.mu > 0.5)

    def _log_pdf(self, v: Floats) -> Any:
        chance = np.select([v == 1, v == 0, np.isnan(v)], [self.mu, 1 - self.mu, np.nan])
        with np.errstate(divide="ignore"):
            return np.log(chance)

    def _cdf(self, v: Floats) -> Any:
        return np.select([v >= 1, v >= 0, v < 0], [1.0, 1 - self.mu, 0.0], np.nan)

    def _quantile(self, p: Floats) -> Any:
        return np.asarray(p > 1 - self.mu, float)
