"""Finding a limit at which the targets pile up, and the mean of a forecast that stops there."""

import math
from typing import NamedTuple

import numpy as np

from ...bayes.predictive import KNOTS
from ...numeric.jit import Floats, Records, compiled

NEAR = 0.01  # A pile lies within this share of the range from its end.
PILE_SHARE, PILE_ROWS = 0.03, 8  # It is one value, which at least so many of the targets have.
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
    if low > -math.inf:
        mean += scale * shortfall(knots, 1, (low - location) / scale)
    if high < math.inf:
        mean -= scale * shortfall(knots, -1, (location - high) / scale)
    return min(max(mean, low), high)
