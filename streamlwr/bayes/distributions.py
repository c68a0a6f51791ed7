"""The distributions that a model answers with. Their methods take numbers or arrays."""

import abc
import math
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy  # Its submodules load on first use, which keeps them off the import path.
from numpy.typing import ArrayLike

from ..numeric.jit import Floats

if TYPE_CHECKING:
    from .interval import Interval

Seed = int | np.random.Generator | None
MODE_GRID = 201


class Distribution(abc.ABC):
    """Of one number. `mu` is its mean and `sigma` its standard deviation.

    As with River's distributions, calling it gives the density. `log_pdf`, `cdf` and `quantile`
    take an array as well as a number, and then return one.

    Examples
    --------
    >>> future = StudentT(10.0, 2.0, math.inf)
    >>> round(future(10), 3), round(future.cdf(12), 3), round(future.quantile(0.05), 2)
    (0.199, 0.841, 6.71)
    >>> 13 in future.interval(0.9), future.mode, future.sample(3, seed=0).shape
    (True, 10.0, (3,))
    """

    mu: float

    @property
    @abc.abstractmethod
    def sigma(self) -> float:
        """The standard deviation."""

    @abc.abstractmethod
    def _log_pdf(self, v: Floats) -> Any: ...

    @abc.abstractmethod
    def _cdf(self, v: Floats) -> Any: ...

    @abc.abstractmethod
    def _quantile(self, p: Floats) -> Any: ...

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        return np.asarray(self._quantile(rng.random(n)))

    @property
    def mode(self) -> float:
        """The most likely value."""
        grid = self._quantile(np.linspace(0, 1, MODE_GRID + 2)[1:-1])
        for _ in range(4):  # Each pass is a hundred times finer.
            at = int(np.argmax(self._log_pdf(grid)))
            best = float(grid[at])
            grid = np.linspace(grid[max(at - 1, 0)], grid[min(at + 1, MODE_GRID - 1)], MODE_GRID)
        return best

    def __call__(self, v: ArrayLike) -> Any:
        """Returns the density at the value `v`.

        >>> round(StudentT(0.0, 1.0, math.inf)(0), 3)
        0.399
        """
        return _plain(np.exp(self.log_pdf(v)))

    def log_pdf(self, v: ArrayLike) -> Any:
        """Returns the natural log of the density at the value `v`.

        >>> StudentT(0.0, 1.0, math.inf).log_pdf([0, 2]).round(2)
        array([-0.92, -2.92])
        """
        return _plain(self._log_pdf(np.asarray(v, float)))

    def cdf(self, v: ArrayLike) -> Any:
        """Returns the probability of a value of at most `v`.

        >>> round(1 - StudentT(10.0, 2.0, math.inf).cdf(14), 3)  # The risk of passing a limit of 14
        0.023
        """
        return _plain(self._cdf(np.asarray(v, float)))

    def quantile(self, p: ArrayLike) -> Any:
        """Returns the value that has probability `p` below it.

        >>> StudentT(10.0, 2.0, math.inf).quantile([0.5, 0.975]).round(2)
        array([10.  , 13.92])
        """
        probability = np.asarray(p, float)
        if not ((probability >= 0) & (probability <= 1)).all():
            raise ValueError(f"p must be between 0 and 1, not {p!r}")
        return _plain(self._quantile(probability))

    def interval(self, level: float = 0.95) -> "Interval":
        """Returns the central River `Interval` that holds the share `level` of the probability.

        >>> low, high = band = StudentT(10.0, 2.0, math.inf).interval(0.95)
        >>> round(low, 2), round(band.upper, 2), 13 in band
        (6.08, 13.92, True)
        """
        check_level(level, "level")
        lower, upper = self._quantile(np.array([0.5 - level / 2, 0.5 + level / 2]))
        return _interval_type()(float(lower), float(upper))

    def sample(self, n: int | None = None, seed: Seed = None) -> Any:
        """Returns an array of `n` draws or, without `n`, one. `seed` is a number or a generator.

        >>> round(StudentT(10.0, 2.0, math.inf).sample(1000, seed=0).mean())
        10
        """
        draws = self._sample(1 if n is None else n, np.random.default_rng(seed))
        return float(draws[0]) if n is None else draws

    def __repr__(self) -> str:
        return f"{type(self).__name__}(mu={self.mu:.6g}, sigma={self.sigma:.6g})"


@dataclass(repr=False)
class StudentT(Distribution):
    """Student's t distribution.

    Parameters
    ----------
    mu, scale
        Its centre and its width.
    dof
        Its degrees of freedom. `sigma` is infinite up to 2, and infinity gives the normal.

    Examples
    --------
    >>> StudentT(1.0, 2.0, dof=4.0)
    StudentT(mu=1, sigma=2.82843)
    """

    mu: float
    scale: float
    dof: float

    @property
    def sigma(self) -> float:
        return self.scale * inflation(self.dof)

    @property
    def mode(self) -> float:
        return self.mu

    def interval(self, level: float = 0.95) -> "Interval":
        check_level(level, "level")
        half_width = self.scale * _t_quantile()(float(self.dof), 0.5 + float(level) / 2)
        return _interval_type()(self.mu - half_width, self.mu + half_width)

    def _log_pdf(self, v: Floats) -> Any:
        z, dof = np.abs(v - self.mu) / self.scale, self.dof
        if math.isinf(dof):
            return -0.5 * z * z - math.log(self.scale * math.sqrt(2 * math.pi))
        constant = scipy.special.betaln(dof / 2, 0.5) + math.log(self.scale * math.sqrt(dof))
        return -(dof + 1) * np.log(np.hypot(1, z / math.sqrt(dof))) - constant

    def _cdf(self, v: Floats) -> Any:
        return scipy.special.stdtr(self.dof, (v - self.mu) / self.scale)

    def _quantile(self, p: Floats) -> Any:
        # At 0 and 1, SciPy gives +inf or NaN, depending on its version.
        z = np.where((p == 0) | (p == 1), np.inf, scipy.special.stdtrit(self.dof, p))
        return self.mu + self.scale * np.copysign(z, p - 0.5)


class NormalMixture(Distribution):
    """Normal distributions with these means and standard deviations, mixed by weight."""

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

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        chosen = rng.choice(len(self.weights), n, p=self.weights)
        return np.asarray(rng.normal(self.means[chosen], self.sds[chosen]))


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


class Sampled(Distribution):
    """Known only by some draws, between which it is linear."""

    def __init__(self, draws: Floats) -> None:
        self._draws, self._below = np.sort(draws), np.linspace(0, 1, len(draws))
        self.mu = float(draws.mean())

    @property
    def sigma(self) -> float:
        return float(self._draws.std())

    def _log_pdf(self, v: Floats) -> Any:
        # The slope of the cdf over 2√n draws on each side, and fewer towards the ends
        below, n = self._cdf(v), len(self._draws)
        reach = np.clip(np.minimum(below, 1 - below) / 4, 1 / n, 2 / math.sqrt(n))
        low, high = np.maximum(below - reach, 0), np.minimum(below + reach, 1)
        with np.errstate(divide="ignore"):
            inside = np.log((high - low) / (self._quantile(high) - self._quantile(low)))
        return np.where((self._draws[0] <= v) & (v <= self._draws[-1]), inside, -np.inf)

    def _cdf(self, v: Floats) -> Any:
        return np.interp(v, self._draws, self._below)

    def _quantile(self, p: Floats) -> Any:
        return np.interp(p, self._below, self._draws)


def check_level(level: float, what: str) -> None:
    if not 0 < level < 1:
        raise ValueError(f"{what} must be between 0 and 1, such as 0.95, not {level!r}")


def inflation(dof: float) -> float:
    """A Student-t's standard deviation over its scale."""
    return 1 / math.sqrt(1 - 2 / dof) if dof > 2 else math.inf


@cache
def _interval_type() -> type["Interval"]:
    from .interval import Interval

    return Interval


@cache
def _t_quantile() -> Any:
    """For one number, in half the time of `scipy.special.stdtrit` and with the same result."""
    from scipy.special.cython_special import stdtrit

    return stdtrit


def _plain(values: Any) -> Any:
    return float(values) if np.ndim(values) == 0 else values
