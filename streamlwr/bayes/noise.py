"""Distributions of the noise's standard deviation."""

import math
from typing import Any

import numpy as np
import scipy

from ..numeric.jit import Floats
from .distributions import Distribution


class GammaNoise(Distribution):
    """Of a standard deviation s, where 1 / s² ~ Gamma(shape, rate)."""

    def __init__(self, shape: float, rate: float) -> None:
        self.shape, self.rate = shape, rate

    @property
    def mu(self) -> float:  # type: ignore[override]
        ratio = scipy.special.poch(self.shape, -0.5) if self.shape > 0.5 else math.inf
        return float(math.sqrt(self.rate) * ratio)

    @property
    def mode(self) -> float:
        return math.sqrt(self.rate / (self.shape + 0.5))

    @property
    def sigma(self) -> float:
        if self.shape > 1e6:  # The exact form would cancel to nothing.
            return self.mu / (2 * math.sqrt(self.shape))
        return math.sqrt(self.rate / (self.shape - 1) - self.mu**2) if self.shape > 1 else math.inf

    def _log_pdf(self, v: Floats) -> Any:
        positive = np.where(v > 0, v, 1.0)
        u = self.rate / positive**2
        inside = np.log(2 / positive) + self.shape * np.log(u) - u - math.lgamma(self.shape)
        return np.where(v > 0, inside, -np.inf)

    def _cdf(self, v: Floats) -> Any:
        with np.errstate(divide="ignore"):
            return scipy.special.gammaincc(self.shape, self.rate / np.maximum(v, 0) ** 2)

    def _quantile(self, p: Floats) -> Any:
        with np.errstate(divide="ignore"):
            return np.sqrt(self.rate / scipy.special.gammainccinv(self.shape, p))


class GridNoise(Distribution):
    """Of a standard deviation whose log has the given weights on an even grid."""

    def __init__(self, log_sds: Floats, weights: Floats) -> None:
        self.mu = float(weights @ np.exp(log_sds))
        self._sigma = math.sqrt(weights @ (np.exp(log_sds) - self.mu) ** 2)
        coarse, log_sds = log_sds, np.linspace(log_sds[0], log_sds[-1], 8 * len(log_sds))
        weights = np.exp(np.interp(log_sds, coarse, np.log(weights + 1e-300)))
        self._weights = weights = weights / weights.sum()
        self._step = log_sds[1] - log_sds[0]
        self._edges = np.append(log_sds, log_sds[-1] + self._step) - self._step / 2
        self._below = np.append(0.0, np.cumsum(weights))

    @property
    def sigma(self) -> float:
        return self._sigma

    def _log_pdf(self, v: Floats) -> Any:
        log_v = np.log(np.maximum(v, 1e-300))
        weight = np.pad(self._weights, 1)[np.searchsorted(self._edges, log_v)]
        with np.errstate(divide="ignore"):
            return np.log(weight / self._step) - log_v

    def _cdf(self, v: Floats) -> Any:
        return np.interp(np.log(np.maximum(v, 1e-300)), self._edges, self._below / self._below[-1])

    def _quantile(self, p: Floats) -> Any:
        return np.exp(np.interp(p, self._below, self._edges))


class LogNormal(Distribution):
    """Of a positive number with this median, whose log has this standard deviation."""

    def __init__(self, median: float, log_sd: float) -> None:
        self.median, self.log_sd, self.mu = median, log_sd, median * math.exp(log_sd**2 / 2)

    @property
    def sigma(self) -> float:
        return self.mu * math.sqrt(math.expm1(self.log_sd**2))

    def _standard(self, v: Floats) -> Any:
        return np.log(np.maximum(v / self.median, 1e-300)) / self.log_sd

    def _log_pdf(self, v: Floats) -> Any:
        z, size = self._standard(v), self.median * self.log_sd * math.sqrt(2 * math.pi)
        return np.where(v > 0, -z * (z / 2 + self.log_sd) - math.log(size), -np.inf)

    def _cdf(self, v: Floats) -> Any:
        return scipy.special.ndtr(self._standard(v))

    def _quantile(self, p: Floats) -> Any:
        return self.median * np.exp(self.log_sd * scipy.special.ndtri(p))
