"""A target whose log has given quantiles at the KNOTS of a normal, as in `Predictive`."""

import math

from ...bayes.predictive import KNOTS
from ...inputs.limits import LARGEST
from ...numeric.jit import Floats, compiled
from ...numeric.scalars import clip

SUMMED_COUNTS = 6  # Above this, rounding hardly moves a mean.
LEAST_GAP, MOST_GAP = 1e-9, 20.0  # From one quantile to the next
LARGEST_LOG = math.log(LARGEST)


@compiled
def tame(quantiles: Floats) -> None:
    """Keep them in order, and the target's variance finite."""
    middle = len(KNOTS) // 2
    quantiles[middle] = clip(quantiles[middle], -LARGEST_LOG, LARGEST_LOG)
    for k in range(middle):
        for side in (-1, 1):
            inner, outer = quantiles[middle + side * k], middle + side * (k + 1)
            gap = side * (quantiles[outer] - inner)
            quantiles[outer] = inner + side * clip(gap, LEAST_GAP, MOST_GAP)


@compiled
def tail(u: float) -> float:
    """A standard normal's probability above u."""
    return 0.5 * math.erfc(u / math.sqrt(2))


@compiled
def straighten(quantiles: Floats, log: float) -> tuple[float, float]:
    """The normal deviate that a log stands for, and the log's slope along that."""
    k = 1
    while k < len(KNOTS) - 1 and log > quantiles[k]:
        k += 1
    slope = (quantiles[k] - quantiles[k - 1]) / (KNOTS[k] - KNOTS[k - 1])
    return KNOTS[k] + (log - quantiles[k]) / slope, slope


@compiled
def chance_of_count(quantiles: Floats, count: float) -> float:
    """That the target rounds to it."""
    below = straighten(quantiles, math.log(count - 0.5))[0] if count else -math.inf
    above = straighten(quantiles, math.log(count + 0.5))[0]
    return tail(below) - tail(above) if below > 0 else tail(-above) - tail(-below)


@compiled
def mean_above(quantiles: Floats, low: float, top: float) -> float:
    """The target's mean, once its log is kept above `low`, and below `top` or twice its median."""
    top = max(top, quantiles[len(KNOTS) // 2] + math.log(2), low)
    first, last = straighten(quantiles, low)[0], straighten(quantiles, top)[0]
    total = math.exp(low) * tail(-first) + math.exp(top) * tail(last)
    for k in range(1, len(KNOTS)):
        start = max(first, KNOTS[k - 1]) if k > 1 else first
        stop = min(last, KNOTS[k]) if k < len(KNOTS) - 1 else last
        slope = (quantiles[k] - quantiles[k - 1]) / (KNOTS[k] - KNOTS[k - 1])
        mass = tail(slope - stop) - tail(slope - start)
        if mass > 0:
            total += math.exp(quantiles[k] + slope * (slope / 2 - KNOTS[k]) + math.log(mass))
    return total


@compiled
def mean_of_count(quantiles: Floats, top: float) -> float:
    mean = max(mean_above(quantiles, math.log(SUMMED_COUNTS), top) - SUMMED_COUNTS, 1e-12)
    for count in range(SUMMED_COUNTS):
        mean += tail(straighten(quantiles, math.log(count + 0.5))[0])
    return mean
