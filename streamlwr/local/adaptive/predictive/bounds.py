"""Finding where the targets stop, and the mean of a forecast that stops there."""

import math
from typing import NamedTuple

import numpy as np

from ....bayes.predictive import KNOTS
from ....numeric.jit import Floats, Records, compiled
from ....numeric.scalars import clip

NEAR = 0.01  # A pile lies within this share of the range from its end.
PILE_SHARE, PILE_ROWS = 0.03, 8  # It is one value, which at least so many of the targets have.
NEAR_ZERO, AMOUNT_ROWS = 0.1, 16  # In ranges. A target that has come so near, and not past, stops.
FAR_SCALES = 12.0  # A bound so far off moves no mean.
MOST_DRAG = 0.5  # In the target's spreads: the most doubt that may move the mean away from a bound
FURTHEST_BACK = (
    0.65  # In scales. To put the mean on a bound, the location would have to go for ever.
)
SECANT_STEPS, CLOSE = 6, 1e-4  # The latter in scales
SHRINKING_STEPS = 6  # One is exact, unless a second bound cuts the forecast too.
MEAN_SLACK = 0.07  # Of its distance from a bound: how far the mean may be off the stack's
PILE = np.dtype([("value", "f8"), ("votes", "f8")])


class Piles(NamedTuple):
    ends: Records  # [low or high]


def new_piles() -> Piles:
    return Piles(np.zeros(2, PILE))


@compiled
def note_target(piles: Piles, target: float, low: float, high: float) -> None:
    """Follow the commonest value near each end, by a lenient majority vote."""
    for side, end in enumerate((low, high)):
        pile = piles.ends[side]
        if abs(pile.value - end) > NEAR * (high - low):
            pile.votes = 0.0
        if abs(target - end) <= NEAR * (high - low):
            if pile.votes <= 0.0:
                pile.value = target
            pile.votes += 1.0 if target == pile.value else -0.25


@compiled
def limit(piles: Piles, side: int, given: float, low: float, high: float, rows: int) -> float:
    """The lower (0) or upper (1) bound: the `given` one, or else the end with a pile, or none."""
    if not math.isnan(given):
        return given
    if low < high and piles.ends[side].votes >= max(PILE_SHARE * rows, PILE_ROWS):
        return high if side else low
    return math.inf if side else -math.inf


@compiled
def shortfall(knots: Floats, sign: int, bound: float) -> float:
    """E max(bound - sign · h(u), 0), for the piecewise linear h with these knots."""
    total, last = 0.0, len(KNOTS) - 1
    below = density = 0.0  # Φ and φ at the start of each piece
    for k in range(last):
        start, stop = (
            (knots[k], knots[k + 1]) if sign > 0 else (-knots[last - k], -knots[last - k - 1])
        )
        slope = (stop - start) / (KNOTS[k + 1] - KNOTS[k])
        crossing = KNOTS[k] + (bound - start) / slope
        u = max(min(crossing, 40.0 if k == last - 1 else KNOTS[k + 1]), -40.0)
        up_to, height = (
            0.5 * math.erfc(-u / math.sqrt(2)),
            math.exp(-u * u / 2) / math.sqrt(2 * math.pi),
        )
        total += (bound - start + slope * KNOTS[k]) * (up_to - below) + slope * (height - density)
        below, density = up_to, height
        if crossing <= u:
            break
    return total


@compiled
def censored_mean(location: float, scale: float, knots: Floats, low: float, high: float) -> float:
    mean = location
    if location - low < FAR_SCALES * scale:
        mean += scale * shortfall(knots, 1, (low - location) / scale)
    if high - location < FAR_SCALES * scale:
        mean -= scale * shortfall(knots, -1, (location - high) / scale)
    return min(max(mean, low), high)


@compiled
def set_bounds(
    piles: Piles, given: tuple[float, float], low: float, high: float, rows: int, out: Records
) -> bool:
    """Of a FORECAST; and from its `mean`, the location and the mean of what lies within them.

    Returns whether targets may pile up on one.
    """
    out.low = limit(piles, 0, given[0], low, high, rows)
    out.high = limit(piles, 1, given[1], low, high, rows)
    if out.low >= out.high:  # One was found, on the wrong side of one that was given.
        out.low, out.high = (-math.inf, out.high) if math.isnan(given[0]) else (out.low, math.inf)
    may_pile_up = out.low > -math.inf or out.high < math.inf
    if (
        out.low == -math.inf
        and math.isnan(given[0])
        and rows >= AMOUNT_ROWS
        and 0 <= low < NEAR_ZERO * min(high - low, out.high)
    ):
        out.low = 0.0
    out.mu = out.location = out.mean = clip(out.mean, out.low, out.high)
    # The stack estimates the mean, which censoring would move; so start from further back.
    slope, room = 1.0, FURTHEST_BACK * out.scale
    miss = censored_mean(out.location, out.scale, out.knots, out.low, out.high) - out.mean
    for _ in range(SECANT_STEPS):
        moved = clip(out.location - miss / slope, out.mean - room, out.mean + room) - out.location
        if not (abs(miss) > CLOSE * out.scale and moved):
            break
        out.location += moved
        before, miss = (
            miss,
            censored_mean(out.location, out.scale, out.knots, out.low, out.high) - out.mean,
        )
        slope = max((miss - before) / moved, CLOSE)
    out.mu += miss * (abs(miss) > CLOSE * out.scale)
    return bool(may_pile_up)


@compiled
def shrink_to_mean(size: float, doubt: float, spread: float, out: Records) -> None:
    """Shrink the forecast towards a bound that still holds its mean well off the stack's.

    Rare, large targets stretch it so. Training must not see this, or it would stretch it again.
    `size` is the usual error. On a bound, a normal of sd `doubt` rightly moves the mean by that
    over √(2π).
    """
    bound = out.low if out.mu > out.mean else out.high
    away = abs(out.mean - bound)
    slack = MEAN_SLACK * max(away, size / 2) + min(doubt, MOST_DRAG * spread) / math.sqrt(
        2 * math.pi
    )
    for _ in range(SHRINKING_STEPS):
        share = (away + slack) / abs(out.mu - bound)
        if not (abs(out.mu - out.mean) > slack and share < 1 - 1e-3):
            break
        out.location, out.scale = bound + share * (out.location - bound), share * out.scale
        out.mu = censored_mean(out.location, out.scale, out.knots, out.low, out.high)
