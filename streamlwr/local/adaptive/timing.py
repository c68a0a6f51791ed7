"""Placing a row in time: which kind of question it is, and what was known when."""

import math

from ...inputs.schema import FLAG
from ...numeric.jit import Floats, Ints, compiled
from .history import (
    HELD_STEPS,
    LABELLED,
    OBSERVED,
    has_gone_back,
    latest_time,
    locate,
    oldest_row,
)
from .labels import label_at
from .state import Scratch, State

LONGEST_LAG = 63  # Labels back, that a rehearsal goes


@compiled
def recall_inputs(state: State, scratch: Scratch, sources: Ints, row: Floats, time: float) -> None:
    """Give a row that has none of the observed inputs those that stood at its time.

    It may have features of its own, as a lab result has its analyst.
    """
    history, clock, work = state.history, state.history.clock[0], scratch.workshop
    lacks_input, lacks_categories = False, len(work.categories) > 0
    for k, c in enumerate(work.inputs):
        if history.read_at[k] > -math.inf:
            lacks_input |= math.isnan(row[c])
            if not (math.isnan(row[c]) or (sources[c, 1] == FLAG and row[c] == 0.0)):
                return
    for c in work.categories:
        lacks_categories &= math.isnan(row[c])
    if not ((lacks_input or lacks_categories) and clock.rows) or math.isnan(time):
        return
    time, mask = time + clock.shift, len(history.times) - 1
    at = locate(history, time, 0)
    at -= at == clock.rows or history.times[at & mask] > time
    if at < oldest_row(history):
        return
    for k, c in enumerate(work.inputs):
        if (
            time - history.read_at[k] <= (HELD_STEPS * clock.step or math.inf)
            and history.read_at[k] > -math.inf
        ):
            row[c] = history.values[at & mask, k]
    for k, c in enumerate(work.categories):
        held = history.categories[at & mask, k]
        row[c] = held if held >= 0 and math.isnan(row[c]) else row[c]


@compiled
def clock_query(state: State, scratch: Scratch, time: float) -> None:
    """Tell which kind of question this is. One from before the latest label is a what-if."""
    moment, count = scratch.moment[0], state.labels.tally[0].count
    time += state.history.clock[0].shift
    is_present = count > 0 and time >= label_at(state.labels, count - 1).time
    moment.time = time if is_present else math.nan
    moment.steady = not is_present and 2 * count > state.running.progress[0].scored


@compiled
def follow_clock(state: State, scratch: Scratch, time: float, is_label: bool) -> bool:
    """Set the moment of an observed row or a label, and return whether it is new to the history."""
    history, moment, count = state.history, scratch.moment[0], state.labels.tally[0].count
    clock, newest = history.clock[0], latest_time(history)
    latest = (
        newest if not is_label else label_at(state.labels, count - 1).time if count else -math.inf
    )
    if clock.rows == 1:  # The first label is not listed.
        latest = max(latest, newest)
    moment.time, moment.steady = time + clock.shift, False
    if math.isnan(time):
        return False
    if has_gone_back(history, LABELLED if is_label else OBSERVED, moment.time, latest):
        clock.shift = newest + clock.step - time
        moment.time = time + clock.shift
    is_forgotten = (
        oldest_row(history) > 0
        and moment.time < history.times[oldest_row(history) & (len(history.times) - 1)]
    )
    if moment.time < latest or is_forgotten:
        moment.time = math.nan
    return bool(moment.time > newest)


@compiled
def lag_of_delay(state: State, time: float) -> int:
    """How many labels back was the latest that had come when this one's row was observed."""
    count, lag = state.labels.tally[0].count, 1
    known_until = 2 * time - latest_time(state.history)
    while (
        known_until < time
        and lag < min(count, LONGEST_LAG)
        and label_at(state.labels, count - lag).time >= known_until
    ):
        lag += 1
    return lag
