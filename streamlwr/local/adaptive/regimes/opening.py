"""Judging a column's first values together, since none could be judged when it came."""

import math

import numpy as np

from ....numeric.jit import Floats, compiled
from .state import CONSTANT_REACH, OPENING_ROWS, Regimes

# Among n values, one is a glitch across a gap of 1 + GAP_ROWS / n ranges. Many are likelier real,
# so that is raised to the power of their count among OPENING_ROWS.
GAP_ROWS = 112.0
SECOND_OPENING = 128  # Rows, at which the first regime's targets are judged once more
FILLED_DECADES, WIDEST_HOLE = 3.0, 0.5  # Of the middle 80%; and as a share of those
LAST_SCALING = 2**14  # Rows. The scale is judged each time that they double, up to here.


def sound_range(values: Floats) -> tuple[float, float]:
    """Grow the shortest half outwards, until the rest lies across a gap that is too wide."""
    values, half = np.sort(values), len(values) // 2
    first = int(np.argmin(values[half:] - values[: len(values) - half]))
    last, lone = first + half, 1 + GAP_ROWS / len(values)
    while left := len(values) - 1 - last + first:
        below = values[first] - values[first - 1] if first else np.inf
        above = values[last + 1] - values[last] if last + 1 < len(values) else np.inf
        span = values[last] - values[first] or max(CONSTANT_REACH, abs(values[first])) / lone
        if min(below, above) > lone ** max(left * OPENING_ROWS / len(values), 1.0) * span:
            break
        first, last = (first - 1, last) if below < above else (first, last + 1)
    return float(values[first]), float(values[last])


@compiled
def is_opening_due(regimes: Regimes, k: int) -> bool:
    """Only the first regime took its first targets on trust."""
    summary = regimes.summaries[k]
    is_first = math.isnan(summary.anchor) and not summary.is_log
    return bool(is_first and summary.rows in (OPENING_ROWS, SECOND_OPENING))


@compiled
def is_scale_in_doubt(regimes: Regimes, k: int) -> bool:
    """Whether it is time to ask if a regime's targets belong on a log scale."""
    rows, low, high = regimes.summaries[k].rows, regimes.low[k, 0], regimes.high[k, 0]
    is_due = OPENING_ROWS <= rows <= LAST_SCALING and rows & (rows - 1) == 0
    return bool(is_due and not regimes.summaries[k].is_log and 0 < 10**FILLED_DECADES * low < high)


def fills_decades(targets: Floats) -> bool:
    """Whether they are positive, and spread over many decades with no wide hole."""
    if targets.min() <= 0:
        return False
    logs = np.sort(np.log10(targets))
    middle = logs[len(logs) // 10 : len(logs) - len(logs) // 10]
    spread, median = middle[-1] - middle[0], np.median(middle)
    is_even = (
        max(np.diff(middle).max(), abs(2 * median - middle[0] - middle[-1])) < WIDEST_HOLE * spread
    )
    return bool(spread >= FILLED_DECADES and is_even)
