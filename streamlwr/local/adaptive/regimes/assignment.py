"""The regime that a label belongs to.

A regime *reaches* targets within one range of its own. Of those that reach a target, it joins the
one that makes it likeliest: the most rows, over the usual change from one to the next. So a narrow
regime keeps its rows from a wide one of garbage, and a large one takes over from a fragment.
"""

import math

from ....numeric.jit import Floats, Ints, compiled
from ....numeric.scalars import running_rate
from .codes import CODE_MARGIN, is_code
from .features import REACH
from .state import (
    BINS,
    CONSTANT_REACH,
    LASTING_ROWS,
    NONE,
    OPENING_ROWS,
    Regimes,
    excess,
    grown_span,
    is_alike,
    target_range,
)

CODE_CHANGES = 8.0  # A code may be a reading if the target has come within so many usual changes.
RECENT_RATE = 1 / 8
MOST_NOVELTY, NOVELTY_DECAY = 100.0, 0.97  # A response may wait for some dozens of labels.
AT_REST = 0.7  # The share of the target's spread from which the relation's errors are all there is


@compiled
def on_scale(regimes: Regimes, k: int, target: float) -> float:
    """A target as the regime holds it. NaN if it cannot."""
    if not regimes.summaries[k].is_log:
        return target
    return math.log(target) if target > 0 else math.nan


@compiled
def reaches(regimes: Regimes, k: int, target: float) -> bool:
    summary, low, high = regimes.summaries[k], regimes.low[k, 0], regimes.high[k, 0]
    value, current = on_scale(regimes, k, target), regimes.tally[0].current
    if summary.is_code or math.isnan(value):
        return bool(target == summary.mean and summary.is_code)
    out = abs(excess(value, low, high))
    if is_code(target):
        is_near = abs(value - summary.last) <= CODE_CHANGES * summary.change
        return bool(is_near and out <= CODE_MARGIN * (high - low))
    if summary.rows < OPENING_ROWS or low == high:
        if math.isnan(summary.anchor):
            return bool(summary.rows < OPENING_ROWS or out <= max(CONSTANT_REACH, abs(low) / 2))
        if is_alike(target - summary.anchor, summary.mean - summary.anchor):
            return True
    if k != current and out:  # What lies nearer to the regime in force is not taken from it.
        own, other = target_range(regimes, k), target_range(regimes, current)
        if abs(excess(target, other[0], other[1])) < abs(excess(target, own[0], own[1])):
            return False
    return bool(out <= grown_span(regimes, k, 0))


@compiled
def assign(regimes: Regimes, target: float) -> int:
    """NONE if no regime reaches it."""
    found, best = NONE, -1.0
    for k in range(len(regimes.summaries)):
        summary = regimes.summaries[k]
        if reaches(regimes, k, target):
            change = max(summary.change, summary.recent_change) * (target if summary.is_log else 1)
            likelihood = summary.moves / change if change > 0 else 0.0
            if likelihood > best:
                found, best = k, likelihood
    return found


@compiled
def novelty_of(regimes: Regimes, k: int, inputs: Ints, row: Floats) -> float:
    """How many of its ranges the target may leave its own by, in response to the inputs.

    A range says nothing of an input that had been constant, nor of any if it is mere noise.
    Otherwise the target may follow an input a little way out. If one has gone far, the
    plant has changed state.
    """
    summary, of_constants, of_others = regimes.summaries[k], 0.0, 0.0
    for c in inputs:
        low, high = regimes.low[k, c], regimes.high[k, c]
        out = abs(excess(row[c], low, high)) * (regimes.known[k, c] > OPENING_ROWS)
        if out > 0 and low == high:
            of_constants = MOST_NOVELTY
        elif out > high - low:
            of_others = max(of_others, min(out / (high - low), MOST_NOVELTY))
    carried = NOVELTY_DECAY * summary.novelty
    if summary.is_at_rest:
        return float(max(of_constants, of_others, carried))
    return (
        0.0
        if of_others > REACH
        else float(max(of_constants, of_others / 2, min(carried, REACH / 2)))
    )


@compiled
def extend_ranges(regimes: Regimes, k: int, row: Floats) -> None:
    """Take in a screened row, with its target on the regime's scale."""
    low, high, tally = regimes.low[k], regimes.high[k], regimes.tally[0]
    for c in range(len(row)):
        value, known = row[c], regimes.known[k, c]
        if math.isnan(value):
            continue
        if BINS * abs(excess(value, low[c], high[c])) > high[c] - low[c]:  # The bins have moved.
            regimes.far[k, c].rows /= 2
            for b in range(BINS):
                regimes.onsets[k, c, b] = regimes.chances[k, c, b] = 0.0
        low[c], high[c] = (min(low[c], value), max(high[c], value)) if known else (value, value)
        if known < OPENING_ROWS:
            regimes.opening[k, c, known] = value
        regimes.known[k, c] += 1
        tally.review |= known + 1 == OPENING_ROWS


@compiled
def summarise(regimes: Regimes, k: int, value: float, unexplained: float) -> None:
    """Take in a target. `unexplained` is the share of their spread that the relation misses."""
    summary = regimes.summaries[k]
    summary.rows += 1
    summary.total += math.exp(value) if summary.is_log else value
    summary.mean += (value - summary.mean) / summary.rows
    if summary.rows > 1 and value != summary.last:
        change = abs(value - summary.last)
        summary.moves += 1
        summary.change += (change - summary.change) / summary.moves
        summary.recent_change += running_rate(summary.moves, RECENT_RATE) * (
            change - summary.recent_change
        )
    summary.last, summary.is_at_rest = value, unexplained > AT_REST or not summary.moves


@compiled
def follow_regime(regimes: Regimes, k: int) -> None:
    """Note whose label came. One that lasts is put in force, unless it is to be merged first."""
    tally = regimes.tally[0]
    tally.labels, tally.previous = tally.labels + 1, k
    if not regimes.summaries[k].is_code:
        tally.candidate, tally.run = k, tally.run * (k == tally.candidate) + 1
    if tally.run >= LASTING_ROWS and k == tally.candidate != tally.current:
        tally.review |= regimes.summaries[k].rows <= 2 * OPENING_ROWS
        tally.current = k if regimes.summaries[k].rows > 2 * OPENING_ROWS else tally.current
