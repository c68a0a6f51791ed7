"""The distributions that a model answers with. Their methods take numbers or arrays."""

import abc
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy  # Its submodules load on first use, which keeps them off the import path.
from numpy.typing import ArrayLike

from ..numeric.jit import Floats

if TYPE_CHECKING:
    from river.conf import Interval

Seed = int | np.random.Generator | None


class Distribution(abc.ABC):
    """Of one number. `mu` is its mean and `sigma` its standard deviation."""

    mu: float

    @property
    @abc.abstractmethod
    def sigma(self) -> float: ...

    @abc.abstractmethod
    def _log_pdf(self, v: Floats) -> Any: ...

    @abc.abstractmethod
    def _cdf(self, v: Floats) -> Any: ...

    @abc.abstractmethod
    def _quantile(self, p: Floats) -> Any: ...

    def log_pdf(self, v: ArrayLike) -> Any:
        return _plain(self._log_pdf(np.asarray(v, float)))

    def cdf(self, v: ArrayLike) -> Any:
        return _plain(self._cdf(np.asarray(v, float)))

    def quantile(self, p: ArrayLike) -> Any:
        probability = np.asarray(p, float)
        if not ((probability >= 0) & (probability <= 1)).all():
            raise ValueError(f"p must be between 0 and 1, not {p!r}")
        return _plain(self._quantile(probability))

    def interval(self, level: float = 0.95) -> "Interval":
        """The central interval that holds this much of the probability."""
        from river.conf import Interval

        check_level(level, "level")
        lower, upper = self._quantile(np.array([0.5 - level / 2, 0.5 + level / 2]))
        return Interval(float(lower), float(upper))

    def sample(self, n: int, seed: Seed = None) -> Floats:
        return np.asarray(self._quantile(np.random.default_rng(seed).random(n)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(mu={self.mu:.6g}, sigma={self.sigma:.6g})"


@dataclass(repr=False)
class StudentT(Distribution):
    """With infinite `dof`, the normal distribution. `sigma` is infinite unless `dof` > 2."""

    mu: float
    scale: float
    dof: float

    @property
    def sigma(self) -> float:
        return self.scale * _inflation(self.dof)

    def _log_pdf(self, v: Floats) -> Any:
        z, dof = np.abs(v - self.mu) / self.scale, self.dof
        if math.isinf(dof):
            return -0.5 * z * z - math.log(self.scale * math.sqrt(2 * math.pi))
        constant = scipy.special.betaln(dof / 2, 0.5) + math.log(self.scale * math.sqrt(dof))
        return -(dof + 1) * np.log(np.hypot(1, z / math.sqrt(dof))) - constant

    def _cdf(self, v: Floats) -> Any:
        return scipy.special.stdtr(self.dof, (v - self.mu) / self.scale)

    def _quantile(self, p: Floats) -> Any:
        z = np.copysign(scipy.special.stdtrit(self.dof, p), p - 0.5)  # SciPy has +inf at 0.
        return self.mu + self.scale * z


class NormalMixture(Distribution):
    def __init__(self, weights: Floats, means: Floats, sds: Floats) -> None:
        self.weights, self.means, self.sds = weights, means, sds
        self.mu = float(weights @ means)

    @property
    def sigma(self) -> float:
        return math.sqrt(self.weights @ (self.sds**2 + (self.means - self.mu) ** 2))

    def _log_pdf(self, v: Floats) -> Any:
        z = (v[..., None] - self.means) / self.sds
        heights = self.weights / (self.sds * math.sqrt(2 * math.pi))
        return scipy.special.logsumexp(-0.5 * z * z, axis=-1, b=heights)

    def _cdf(self, v: Floats) -> Any:
        return np.minimum(
            scipy.special.ndtr((v[..., None] - self.means) / self.sds) @ self.weights, 1
        )

    def _quantile(self, p: Floats) -> Any:
        each = self.means + self.sds * scipy.special.ndtri(p)[..., None]
        low, high = each.min(axis=-1), each.max(axis=-1)
        for _ in range(52):
            middle = 0.5 * (low + high)
            below = self._cdf(middle) < p
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return high

    def sample(self, n: int, seed: Seed = None) -> Floats:
        rng = np.random.default_rng(seed)
        chosen = rng.choice(len(self.weights), n, p=self.weights)
        return np.asarray(rng.normal(self.means[chosen], self.sds[chosen]))


class GammaNoise(Distribution):
    """Of a standard deviation s, where 1 / s² ~ Gamma(shape, rate)."""

    def __init__(self, shape: float, rate: float) -> None:
        self.shape, self.rate = shape, rate
        ratio = scipy.special.poch(shape, -0.5) if shape > 0.5 else math.inf
        self.mu = float(math.sqrt(rate) * ratio)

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


@dataclass(repr=False)
class Constant(Distribution):
    """Of a value that is known."""

    mu: float

    @property
    def sigma(self) -> float:
        return 0.0

    def _log_pdf(self, v: Floats) -> Any:
        return np.where(v == self.mu, np.inf, -np.inf)

    def _cdf(self, v: Floats) -> Any:
        return (v >= self.mu).astype(float)

    def _quantile(self, p: Floats) -> Any:
        return np.full(p.shape, self.mu)


@dataclass(repr=False, eq=False)
class Coefficients:
    """A joint distribution: one Student-t, or a mixture of normals that share their axes.

    Component k is `means[k] + axes @ (spreads[k] * z)`, for a standard multivariate t or normal z.
    """

    names: Sequence[Hashable]
    weights: Floats
    means: Floats
    axes: Floats
    spreads: Floats
    dof: float

    @classmethod
    def student(
        cls, names: Sequence[Hashable], mean: Floats, axes: Floats, dof: float
    ) -> "Coefficients":
        """The multivariate t whose scale matrix is `axes @ axes.T`."""
        return cls(list(names), np.ones(1), mean[None], axes, np.ones((1, len(mean))), dof)

    @cached_property
    def mu(self) -> Floats:
        return self.weights @ self.means

    @property
    def covariance(self) -> Floats:
        gaps = self.means - self.mu
        within = (self.axes * (self.weights @ self.spreads**2)) @ self.axes.T
        with np.errstate(invalid="ignore"):
            return np.asarray(within * _inflation(self.dof) ** 2 + (gaps.T * self.weights) @ gaps)

    def along(self, vector: Floats, noise: Floats | float = 0.0) -> Distribution:
        """Of `vector @ coefficients`, plus noise whose squared scale is given per component."""
        means = self.means @ vector
        scales = np.sqrt(self.spreads**2 @ (vector @ self.axes) ** 2 + noise + 1e-300)
        if len(means) == 1:
            return StudentT(float(means[0]), float(scales[0]), self.dof)
        return NormalMixture(self.weights, means, scales)

    def __getitem__(self, name: Hashable) -> Distribution:
        if name not in self.names:
            raise KeyError(f"there is no coefficient {name!r}, only {list(self.names)}")
        return self.along(np.eye(len(self.names))[self.names.index(name)])

    def sample(self, n: int, seed: Seed = None) -> Floats:
        """An array of n rows, with a column for each name."""
        rng = np.random.default_rng(seed)
        z = rng.standard_normal((n, len(self.names)))
        if math.isfinite(self.dof):
            z *= np.sqrt(self.dof / np.maximum(rng.chisquare(self.dof, (n, 1)), 1e-100))
        chosen = rng.choice(len(self.weights), n, p=self.weights) if len(self.weights) > 1 else 0
        return np.asarray(self.means[chosen] + (z * self.spreads[chosen]) @ self.axes.T)

    def __repr__(self) -> str:
        means = ", ".join(f"{name!r}: {mu:.6g}" for name, mu in zip(self.names, self.mu))
        return f"Coefficients({{{means}}})"


def check_level(level: float, what: str) -> None:
    if not 0 < level < 1:
        raise ValueError(f"{what} must be between 0 and 1, such as 0.95, not {level!r}")


def _inflation(dof: float) -> float:
    return 1 / math.sqrt(1 - 2 / dof) if dof > 2 else math.inf


def _plain(values: Any) -> Any:
    return float(values) if np.ndim(values) == 0 else values
