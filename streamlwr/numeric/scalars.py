"""Small functions of numbers for compiled code."""

import math

import numpy as np

from .jit import Floats, compiled, inlined, vectorised

GOLDEN = 0.6180339887498949


@compiled
def clip(value: float, low: float, high: float) -> float:
    """NaN stays NaN, so the result is not fit to be an index."""
    return min(max(value, low), high)


@inlined
def square(value: float) -> float:
    """Unlike a power, this can fuse with an addition."""
    return value * value


@compiled
def is_same(a: float, b: float) -> bool:
    """Equal, or both unknown."""
    return a == b or (math.isnan(a) and math.isnan(b))


@compiled
def spread_evenly(turn: int) -> float:
    """In [0, 1). Successive turns cover it evenly, and need no state of a random generator."""
    return turn * GOLDEN % 1.0


@compiled
def independent_share(correlation: float) -> float:
    """What a row is worth to a mean, if successive errors have this correlation."""
    return (1 - correlation) / (1 + correlation)


@compiled
def share_of_variance(known: float, variance: float, span: float) -> float:
    """Of a column's own, that it shows if only a `known` share was read and the rest filled in.

    Good filling loses less than that, and no variance is above a quarter of the squared span.
    """
    return clip(max(known, 4 * variance / (span * span + 1e-300)), 1e-16, 1.0)


@compiled
def running_rate(seen: float, slowest: float) -> float:
    """The step of a plain mean of `seen` values, until it becomes an exponential one."""
    return max(1 / seen, slowest)


@vectorised
def exp_minus(x: float) -> float:
    """exp(-x) for x ≥ 0, to within 1e-11. Unlike the library's, it vectorises."""
    u = min(x, 40.0) * (-1 / 64)
    e = 1 + u * (1 + u * (1 / 2 + u * (1 / 6 + u * (1 / 24 + u * (1 / 120 + u * (1 / 720))))))
    e *= e
    e *= e
    e *= e
    e *= e
    e *= e
    return e * e


@compiled
def select(values: Floats, n: int, k: int) -> float:
    """The k-th smallest of the first n values, from 0, which are overwritten (Hoare's FIND).

    Each pass drops at least its pivot, so this ends for any k and any values. If one is NaN, the
    result is some one of them, and a caller must not size anything by its rank.
    """
    while n > 1:
        # The least of three suits a small k, and the greatest a large one.
        a, b, c = values[0], values[n // 2], values[n - 1]
        low, high = min(a, b), max(a, b)
        pivot = min(low, c) if 4 * k < n else max(high, c) if 4 * k > 3 * n else clip(c, low, high)
        below = above = 0
        for i in range(n):
            below += values[i] < pivot
            above += values[i] > pivot
        if below <= k < n - above:
            return float(pivot)
        kept, sign = np.uint64(0), 1.0 if k < below else -1.0
        for i in range(n):  # Writing always, so that there is no branch to mispredict
            value = values[kept] = values[i]
            kept += np.uint64(sign * value < sign * pivot)
        n, k = (below, k) if k < below else (above, k - (n - above))
    return float(values[0])
