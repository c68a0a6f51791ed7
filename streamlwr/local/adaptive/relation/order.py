"""What the order of the rows says: repeats, a sorted table, a sweep, and errors that persist."""

import math
from typing import NamedTuple

import numpy as np

from ....numeric.jit import Floats, Records, compiled
from ....numeric.scalars import clip, is_same, running_rate

PERSISTENT = 0.2  # The correlation of successive errors that counts in full
USUAL_RATE = 0.002  # Of the running figures that a query's are compared with
MOST_COPIES = 16  # That bagging makes of a row
IDLE_REPEATS = 128  # By now the row is learned, and its errors say nothing of any other's.
SORTED_ROWS = 16
# For a normal z, log(1 + z²) has about this mean; and 2.5 of its standard deviations are this.
USUAL_JUMP, JUMP_SPREAD = 0.55, 1.45
TALLY = np.dtype(
    [
        ("scored", "i8"),
        ("repeats", "i8"),  # Of the last row, running
        ("last_time", "f8"),
        ("rises", "i8"),  # How often the target went up, or the row had a time
        ("falls", "i8"),
        ("unexplained", "f8"),  # The share of the target's variance within a leaf, lately
        ("last_error", "f8"),  # In usual errors
        ("error_product", "f8"),  # The running means of last_error times the next, and its square
        ("error_square", "f8"),
    ]
)


class Order(NamedTuple):
    tally: Records  # [1]
    last_row: Floats  # [column]
    changes: Floats  # [column]: the mean square of its change from row to row


def new_order(columns: int) -> Order:
    return Order(np.zeros(1, TALLY), np.full(columns, np.nan), np.zeros(columns))


@compiled
def note_row(order: Order, row: Floats, time: float) -> bool:
    """Returns whether it is a copy from bagging, which the original would predict too well."""
    tally, last, changes, same = order.tally[0], order.last_row, order.changes, True
    tally.rises += row[0] > last[0] or not math.isnan(time)
    tally.falls += row[0] < last[0] or not math.isnan(time)
    for c in range(len(row)):
        same &= is_same(row[c], last[c])
        change = row[c] - last[c]
        if tally.scored and not math.isnan(change):
            changes[c] += running_rate(tally.scored, USUAL_RATE) * (change**2 - changes[c])
        last[c] = row[c]
    at_once = is_same(time, tally.last_time)
    tally.repeats, tally.last_time = (tally.repeats + 1) * same, time
    return bool(at_once and 0 < tally.repeats < MOST_COPIES)


@compiled
def is_idle(order: Order) -> bool:
    return bool(order.tally[0].repeats > IDLE_REPEATS)


@compiled
def is_sorted(order: Order) -> bool:
    """Whether the rows are a table sorted by a target that the features explain.

    Their order then tells of the noise, and would pass for drift.
    """
    tally = order.tally[0]
    is_monotone = min(tally.rises, tally.falls) == 0
    return bool(is_monotone and tally.rises + tally.falls > SORTED_ROWS and tally.unexplained < 0.5)


@compiled
def is_sweep(order: Order, low: Floats, high: Floats) -> bool:
    """Whether the features have only moved one way, so that their steps add up to their ranges."""
    varying = swept = 0
    for c in range(1, len(low)):
        path = order.tally[0].scored * math.sqrt(order.changes[c])
        varying, swept = varying + (path > 0), swept + (0 < path < 2 * (high[c] - low[c]))
    return 0 < swept == varying


@compiled
def note_error(order: Order, error: float, rate: float) -> None:
    tally = order.tally[0]
    tally.error_product += rate * (error * tally.last_error - tally.error_product)
    tally.error_square += rate * (error * error - tally.error_square)
    tally.last_error = error


@compiled
def error_correlation(order: Order) -> float:
    """Of the relation's successive errors, less what chance would give."""
    tally = order.tally[0]
    by_chance = 2 / math.sqrt(min(tally.scored / 2, 1 / USUAL_RATE) + 1)
    correlation = tally.error_product / (tally.error_square + 1e-300)
    return clip((correlation - by_chance) / (1 - min(by_chance, 0.5)), 0.0, 0.99)


@compiled
def input_correlation(order: Order, variance: Floats, c: int) -> float:
    """Of a column's successive values; 0 for a constant."""
    return clip(1 - order.changes[c] / (2 * variance[c]), 0.0, 1.0) if variance[c] > 0 else 0.0


@compiled
def persistence(order: Order) -> float:
    """From 0 to 1: how plainly errors persist."""
    return min(error_correlation(order) / PERSISTENT, 1.0)


@compiled
def unclocked_persistence(order: Order) -> float:
    """The same, where there is no clock to tell for how long."""
    return persistence(order) * math.isnan(order.tally[0].last_time)


@compiled
def succession(order: Order, query: Floats) -> float:
    """Falls from 1 as the query lies further from the last row than successive rows do."""
    product, n = 1.0, 0
    for c in range(1, len(query)):
        jump = (query[c] - order.last_row[c]) ** 2 / order.changes[c]
        if jump < math.inf:  # Neither unknown nor constant
            product, n = min(product * (1 + jump), 1e300), n + 1
    if not n:
        return 1.0
    excess = math.log(product) / n - USUAL_JUMP - JUMP_SPREAD / math.sqrt(n)
    return math.exp(-2 * max(excess, 0.0))
