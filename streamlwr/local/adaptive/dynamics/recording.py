"""Placing rows in the history by their times, and getting their inputs back."""

import math

import numpy as np

from ....inputs.schema import FLAG
from ....numeric.jit import Floats, Ints, Records, compiled
from ....numeric.timeline import ADOPTED, DOUBTED, LASTING_ROWS, LEAP_STEPS, RETURNED, follow
from .history import (
    HELD_STEPS,
    STEP_SAMPLES,
    History,
    follow_step,
    integrate,
    latest_time,
    locate,
    oldest_row,
)
from .terms import Workspace

SWAMPED = 1e6  # In an input's ranges: a mean so far from its origin leaves its integral few digits.


@compiled
def is_long_past(history: History, time: float) -> bool:
    clock, first = history.clock[0], history.times[oldest_row(history) & (len(history.times) - 1)]
    return bool(clock.rows and time < first - LEAP_STEPS * clock.step)


@compiled
def own_time(history: History, time: float) -> float:
    """A user's time on the history's clock."""
    clock = history.clock[0]
    detoured = time + clock.detour
    is_near = detoured <= latest_time(history) + LEAP_STEPS * clock.step
    is_detour = is_long_past(history, time + clock.shift) and not is_long_past(history, detoured)
    return float(detoured if is_detour and is_near else time + clock.shift)


@compiled
def follow_clock(history: History, time: float) -> bool:
    """Take in a row's time. Returns whether that showed earlier dates to be wrong.

    A leap ahead is believed at once, and its rows are taken out again if the times come back. A
    leap back to before the history, or any that lasts, counts as one step on.
    """
    clock, line = history.clock[0], history.timeline[0]
    verdict = follow(line, time + clock.shift, LEAP_STEPS * clock.step)
    onward = latest_time(history) + clock.step - time
    if verdict == ADOPTED and line.latest < latest_time(history):
        clock.shift, line.latest = onward, time + onward
    elif verdict == DOUBTED and clock.step:  # Each reboot starts again from the same date.
        placed = own_time(history, time) if line.doubted > 1 else time + clock.shift
        clock.detour = onward if is_long_past(history, placed) else clock.detour
    for _ in range(LASTING_ROWS if verdict == RETURNED else 0):
        clock.rows -= latest_time(history) > line.latest
    return verdict == RETURNED


@compiled
def hold_input(history: History, k: int, value: float) -> None:
    """Have input k always held one value."""
    history.origins[k] = value
    for slot in range(len(history.times)):
        history.values[slot, k], history.integrals[slot, k] = value, 0.0


@compiled
def record(
    history: History, time: float, row: Floats, simulated: float, options: Records, work: Workspace
) -> None:
    """Add a row, whose inputs are `work.present`, with any gaps filled.

    The time is past the latest, and the ring has room or is at its full length.
    """
    clock, values = history.clock[0], work.present
    slot = clock.rows & (len(history.times) - 1)
    for k, c in enumerate(work.inputs):
        if not math.isnan(row[c]):
            if history.read_at[k] == -math.inf:  # Or it would look like a step from 0.
                hold_input(history, k, values[k])
            history.read_at[k] = time
        history.values[slot, k] = values[k]
    for k, c in enumerate(work.categories):
        history.categories[slot, k] = 1 if row[c] > 0 else 0 if row[c] == 0 else -1
    history.times[slot], history.simulated[slot] = time, simulated
    history.intervals[slot, 0] = history.intervals[slot, 1] = 0.0
    clock.rows += 1
    integrate(history, clock.rows - 1)
    if clock.rows > 1 and (clock.rows <= STEP_SAMPLES or clock.rows % STEP_SAMPLES == 0):
        follow_step(history, options, work.intervals)


@compiled
def recall_inputs(
    history: History, sources: Ints, time: float, work: Workspace, row: Floats
) -> None:
    """Give a row that has none of the observed inputs those that stood at its time.

    It may have features of its own, as a lab result has its analyst.
    """
    clock, lacks_input, lacks_categories = history.clock[0], False, len(work.categories) > 0
    for k, c in enumerate(work.inputs):
        if history.read_at[k] > -math.inf:
            lacks_input |= math.isnan(row[c])
            if not (math.isnan(row[c]) or (sources[c, 1] == FLAG and row[c] == 0.0)):
                return
    for c in work.categories:
        lacks_categories &= math.isnan(row[c])
    if not ((lacks_input or lacks_categories) and clock.rows) or math.isnan(time):
        return
    time, mask = own_time(history, time), len(history.times) - 1
    at = locate(history, time, 0)
    at -= at == clock.rows or history.times[at & mask] > time
    if at < oldest_row(history):
        return
    for k, c in enumerate(work.inputs):
        if time - history.read_at[k] < (HELD_STEPS * clock.step or math.inf):
            row[c] = history.values[at & mask, k]
    for k, c in enumerate(work.categories):
        held = history.categories[at & mask, k]
        row[c] = held if held >= 0 and math.isnan(row[c]) else row[c]


@compiled
def is_recorded(history: History, at: int, row: Floats, inputs: Ints) -> bool:
    """Whether a row is number `at`, and not another with the same time."""
    values, is_own = history.values[at & (len(history.times) - 1)], True
    for k, c in enumerate(inputs):
        is_own &= row[c] == values[k] or math.isnan(row[c])
    return is_own


@compiled
def is_swamped(history: History, k: int, span: float) -> bool:
    """Whether absurd readings have got into the integral of an input with this range."""
    mask = len(history.times) - 1
    elapsed = latest_time(history) - history.times[oldest_row(history) & mask]
    integral = history.integrals[(history.clock[0].rows - 1) & mask, k]
    return bool(span > 0 and elapsed > 0 and abs(integral) > SWAMPED * span * elapsed)


def mend_input(history: History, k: int, low: float, high: float) -> None:
    """Put the middle of a range in the place of an input's readings that lie outside it."""
    rows, length = int(history.clock["rows"][0]), len(history.times)
    slots = np.arange(max(rows - length, 0), rows) % length
    values, times = history.values[slots, k], history.times[slots]
    history.origins[k] = middle = (low + high) / 2
    history.values[slots, k] = values = np.where((low <= values) & (values <= high), values, middle)
    lengths = np.maximum(np.diff(times, prepend=times[:1]), 0.0)
    history.integrals[slots, k] = np.cumsum(lengths * (values - middle))
