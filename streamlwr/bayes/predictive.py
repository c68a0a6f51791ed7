"""The self-tuning model's forecast: a normal, bent to the errors' shape and cut at bounds."""

import bisect
import itertools
import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from ..numeric.jit import Floats
from .distributions import Distribution, _interval_type, check_level

if TYPE_CHECKING:
    from .interval import Interval

LEVELS = (0.005, 0.05, 0.25, 0.5, 0.75, 0.95, 0.995)
KNOTS = tuple(map(NormalDist().inv_cdf, LEVELS))
NEWTON_STEPS = 50
_KNOTS, _LENGTHS, _LAST_PIECE = np.array(KNOTS), np.diff(KNOTS), len(KNOTS) - 2


def _moments(start: float, stop: float) -> tuple[float, float, float]:
    """The integrals of 1, u and u² times the normal density."""
    start, stop = (min(max(end, -40.0), 40.0) for end in (start, stop))
    normal = NormalDist()
    mass = normal.cdf(stop) - normal.cdf(start)
    first, last = normal.pdf(start), normal.pdf(stop)
    return mass, first - last, mass + start * first - stop * last


def _knot_means() -> tuple[float, ...]:
    """What each knot's height adds to the mean."""
    means, edges = [0.0] * len(KNOTS), (-math.inf, *KNOTS[1:-1], math.inf)
    for k, ends in enumerate(itertools.pairwise(edges)):
        mass, first, _ = _moments(*ends)
        upper = (first - KNOTS[k] * mass) / (KNOTS[k + 1] - KNOTS[k])
        means[k], means[k + 1] = means[k] + mass - upper, upper
    return tuple(means)


KNOT_MEANS = _knot_means()


def bent(heights: Floats, u: Any) -> Any:
    """h(u), for knots' heights along the last axis. The end pieces go on for ever."""
    piece = _KNOTS[1:-1].searchsorted(u)
    start, stop = heights[..., piece], heights[..., piece + 1]
    return start + (stop - start) * ((u - _KNOTS[piece]) / _LENGTHS[piece])


def straightened(heights: Floats, z: Any) -> tuple[Any, Any]:
    """The u at which h is z, and h's slope there. Each z may have a row of heights of its own."""
    piece = (heights[..., 1:-1] < np.asarray(z)[..., None]).sum(axis=-1)
    rows = [np.arange(len(heights))] if heights.ndim > 1 else []
    start, stop = heights[*rows, piece], heights[*rows, piece + 1]
    slope = (stop - start) / _LENGTHS[piece]
    return _KNOTS[piece] + (z - start) / slope, slope


@lru_cache(64)
def _place(level: float) -> tuple[int, float]:
    """The piece that holds a central interval's upper end, and how far along it that is."""
    check_level(level, "level")
    u = -NormalDist().inv_cdf(0.5 - level / 2)
    piece = min(max(bisect.bisect_left(KNOTS, u) - 1, 0), _LAST_PIECE)
    return piece, (u - KNOTS[piece]) / (KNOTS[piece + 1] - KNOTS[piece])


@dataclass(repr=False)
class Predictive(Distribution):
    """The self-tuning model's forecast: a `Distribution` that may be skewed and bounded.

    It is that of `location + scale * h(u)`, kept between `low` and `high`, for a standard normal u,
    and `mu` is its mean. h rises in straight pieces, and is `heights[k]` at the quantile
    `LEVELS[k]`. What would lie past a bound piles up on it, so there `log_pdf` is the log of a
    probability.

    Examples
    --------
    >>> rain = Predictive(0.3989, 1.0, 0.0, 0.0, math.inf, KNOTS)
    >>> rain.quantile(0.3), rain.cdf(0.0), round(rain.quantile(0.95), 2)
    (0.0, 0.5, 1.64)
    """

    mu: float
    scale: float
    location: float
    low: float
    high: float
    heights: tuple[float, ...]

    @classmethod
    def with_mean(cls, mu: float, scale: float, low: float, high: float) -> "Predictive":
        """Returns a normal of this `scale`, cut at `low` and `high` and placed to have mean `mu`.

        >>> round(Predictive.with_mean(0.3989, 1.0, 0.0, math.inf).cdf(0.0), 2)
        0.5
        """
        location = mu
        for _ in range(NEWTON_STEPS):
            first, last = (low - location) / scale, (high - location) / scale
            mass, mean, _ = _moments(first, last)
            ends = (
                (_moments(-math.inf, u)[0], bound) for u, bound in ((first, low), (-last, high))
            )
            gap = scale * mean + (location - mu) * mass + sum(p * (b - mu) for p, b in ends if p)
            if abs(gap) < 1e-9 * scale:
                break
            location -= gap / max(mass, 1e-12)
        return cls(mu, scale, location, low, high, KNOTS)

    @property
    def sigma(self) -> float:
        centre = (self.mu - self.location) / self.scale
        (first, last), heights = self._ends(), self.heights
        variance = 0.0
        for u, bound in ((first, self.low), (-last, self.high)):
            if mass := _moments(-math.inf, u)[0]:
                variance += mass * ((bound - self.mu) / self.scale) ** 2
        edges = [min(max(u, first), last) for u in (-math.inf, *KNOTS[1:-1], math.inf)]
        for k, ends in enumerate(itertools.pairwise(edges)):
            slope = (heights[k + 1] - heights[k]) / (KNOTS[k + 1] - KNOTS[k])
            level, (mass, mean, square) = heights[k] - slope * KNOTS[k] - centre, _moments(*ends)
            variance += level * level * mass + 2 * level * slope * mean + slope * slope * square
        return self.scale * math.sqrt(max(variance, 0.0))

    @property
    def mode(self) -> float:
        """The bound that holds most of the probability or, with none, the densest point."""
        first, last = self._ends()
        return self.low if first >= 0 else self.high if last <= 0 else super().mode

    def interval(self, level: float = 0.95) -> "Interval":
        piece, along = _place(level)
        heights, low, high = self.heights, self.low, self.high
        above, below = heights[piece], heights[-1 - piece]
        lower = self.location + self.scale * (below + along * (heights[-2 - piece] - below))
        upper = self.location + self.scale * (above + along * (heights[piece + 1] - above))
        if lower < low or upper > high:
            lower, upper = min(max(lower, low), high), min(max(upper, low), high)
        return _interval_type()(lower, upper)

    def _ends(self) -> tuple[float, float]:
        """The u of each bound."""
        if self.low == -math.inf and self.high == math.inf:
            return self.low, self.high
        first, last = self._straightened(np.array([self.low, self.high]))[0].tolist()
        return first, last

    def _straightened(self, v: Floats) -> tuple[Any, Any]:
        with np.errstate(over="ignore"):
            return straightened(np.array(self.heights), (v - self.location) / self.scale)

    def _log_pdf(self, v: Floats) -> Any:
        u, slope = self._straightened(v)
        with np.errstate(over="ignore"):
            inside = -0.5 * u * u - np.log(slope * self.scale * math.sqrt(2 * math.pi))
        on_bound = scipy.special.log_ndtr(np.where(v == self.low, u, -u))
        heights = np.where((v == self.low) | (v == self.high), on_bound, inside)
        return np.where((v < self.low) | (v > self.high), -np.inf, heights)

    def _cdf(self, v: Floats) -> Any:
        inside = scipy.special.ndtr(self._straightened(v)[0])
        return np.where(v < self.low, 0.0, np.where(v >= self.high, 1.0, inside))

    def _quantile(self, p: Floats) -> Any:
        z = bent(np.array(self.heights), scipy.special.ndtri(p))
        return np.clip(self.location + self.scale * z, self.low, self.high)
