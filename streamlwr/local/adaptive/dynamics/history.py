"""The history of the inputs, and their means over windows of past time.

A reading stands for the time since the one before. The ring keeps each input's running integral, so
a window's mean at any moment is the difference of two entries, however irregular the times.
"""

import math
from typing import NamedTuple

import numpy as np

from ....numeric.jit import Floats, Ints, Records, compiled, inlined, vectorised
from ....numeric.scalars import select
from ....numeric.timeline import LASTING_ROWS, new_timeline

MOST_ROWS = 32768  # Which is how late a label may be, less the memory
WINDOW_BUDGET = 64  # Shared between the inputs. With more inputs than this, each gets one window.
FEWEST_WINDOWS, MOST_WINDOWS = 6, 40  # For one input, out to DENSE_STEPS
DENSE_STEPS = 80.0  # Windows grow geometrically up to here,
LONG_STEPS = 400.0  # and more coarsely up to here.
LONGEST_MEMORY = MOST_ROWS // 2  # In steps
STEP_SAMPLES = 63
STEP_CHANGE = 1.5  # The step follows the median interval once that is off by this factor.
HELD_STEPS = 32.0  # How long an unknown input keeps its last reading
CLOCK = np.dtype(
    [
        ("rows", "i8"),
        ("step", "f8"),  # The typical interval; 0 until there is one
        ("unit", "f8"),  # The step as it first settled, in which horizons are measured
        ("shift", "f8"),  # Added to the user's times, so that ours never go back
        ("detour", "f8"),  # The same, for dates from long before the history
        ("is_observed", "i8"),  # Whether the latest row came without a label
    ]
)
RINGS = "times", "values", "integrals", "categories", "simulated", "intervals"


class History(NamedTuple):
    clock: Records  # [1]
    timeline: Records  # [1]
    chosen: Ints  # The inputs that the dynamics have terms for
    edges: Floats  # [window + 1]: in steps back
    read_at: Floats  # [input]: when it was last known
    origins: Floats  # [input]: taken off before integrating, which saves digits
    times: Floats  # [ring]
    values: Floats  # [ring, input]
    integrals: Floats  # [ring, input]
    categories: np.ndarray  # [ring, category]: 1 or 0, or -1 for unknown
    simulated: Floats  # [ring]: the target, as it was run on from the inputs alone
    intervals: Floats  # [ring, 2]: the row's 90% interval, while labels are late


History.VARYING = ("chosen", "edges", *RINGS)  # type: ignore[attr-defined]


def count_windows(inputs: int) -> int:
    windows = min(max(WINDOW_BUDGET // max(inputs, 1) - 1, FEWEST_WINDOWS), MOST_WINDOWS)
    return windows + 2 + windows // 8 if 0 < inputs <= WINDOW_BUDGET else 1


def new_history(inputs: int, categories: int) -> History:
    return History(
        clock=np.zeros(1, CLOCK),
        timeline=new_timeline(),
        chosen=np.zeros(0, np.int64),
        edges=np.arange(count_windows(0) + 1.0),
        read_at=np.full(inputs, -np.inf),
        origins=np.zeros(inputs),
        times=np.zeros(1),
        values=np.zeros((1, inputs)),
        integrals=np.zeros((1, inputs)),
        categories=np.zeros((1, categories), np.int8),
        simulated=np.zeros(1),
        intervals=np.zeros((1, 2)),
    )


def with_inputs(history: History, chosen: Ints) -> History:
    """Its edges are still to be set."""
    return history._replace(chosen=chosen, edges=np.arange(count_windows(len(chosen)) + 1.0))


def features_of(history: History) -> tuple[int, int]:
    """How many inputs it has chosen, and how many categories it has."""
    return len(history.chosen), history.categories.shape[1]


@compiled
def latest_time(history: History) -> float:
    rows = history.clock[0].rows
    return float(history.times[(rows - 1) & (len(history.times) - 1)]) if rows else -math.inf


@compiled
def oldest_row(history: History) -> int:
    """Rows with wrong dates may have overwritten a few more."""
    return int(max(history.clock[0].rows - MOST_ROWS + LASTING_ROWS, 0))


@inlined
def locate(history: History, time: float, guess: int) -> int:
    """The number of the first row at or after a time; or the number of rows, if there is none."""
    times, mask, low, high = (
        history.times,
        len(history.times) - 1,
        oldest_row(history),
        history.clock[0].rows,
    )
    if low < guess < high and times[(guess - 1) & mask] < time <= times[guess & mask]:
        return guess
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if times[middle & mask] < time else (low, middle)
    return int(low)


@compiled
def set_edges(history: History, span: float) -> None:
    """Out to `span` steps, or by default if that is NaN."""
    edges = history.edges
    n = len(edges) - 1
    if math.isnan(span) and n > 1:
        long = 2 + (n - 2) // 9
        n, span = n - long, DENSE_STEPS
        for k in range(1, long + 1):
            edges[n + k] = np.floor(DENSE_STEPS * (LONG_STEPS / DENSE_STEPS) ** (k / long) + 0.5)
    span = min(span, LONGEST_MEMORY)
    if n == 1 and span > 1:
        edges[1] = np.floor(span + 0.5)
    for k in range(2, n + 1):
        grown = edges[k - 1] * (span / edges[k - 1]) ** (1 / (n + 1 - k))
        edges[k] = min(max(np.floor(grown + 0.5), edges[k - 1] + 1), max(span, 1.0))


@compiled
def follow_step(history: History, options: Records, work: Floats) -> None:
    clock, times, mask = history.clock[0], history.times, len(history.times) - 1
    n = min(clock.rows - 1, STEP_SAMPLES)
    for back in range(n):
        work[back] = times[(clock.rows - 1 - back) & mask] - times[(clock.rows - 2 - back) & mask]
    median = select(work, n, (n - 1) // 2)
    if n < STEP_SAMPLES or not 1 / STEP_CHANGE < median / clock.step < STEP_CHANGE:
        clock.step = median
        set_edges(history, options.memory / (median if options.memory_in_seconds else 1.0))
    if n < STEP_SAMPLES or median < clock.unit / STEP_CHANGE**2:
        clock.unit = median


@compiled
def present_inputs(
    history: History, inputs: Ints, row: Floats, filled: Floats, time: float, out: Floats
) -> None:
    """A row's inputs. An unknown one keeps its last reading for a while, and is then filled."""
    last = (history.clock[0].rows - 1) & (len(history.times) - 1)
    for k, c in enumerate(inputs):
        is_held = 0 <= time - history.read_at[k] <= HELD_STEPS * history.clock[0].step
        out[k] = history.values[last, k] if math.isnan(row[c]) and is_held else filled[c]


@compiled
def integrate(history: History, row: int) -> None:
    mask = len(history.times) - 1
    slot, before, is_first = row & mask, (row - 1) & mask, row == 0
    length = history.times[slot] - history.times[before]
    for k in range(len(history.origins)):
        if is_first:
            history.origins[k], history.integrals[slot, k] = history.values[slot, k], 0.0
        else:
            area = length * (history.values[slot, k] - history.origins[k])
            history.integrals[slot, k] = history.integrals[before, k] + area


@vectorised
def fill_windows(history: History, time: float, row: int, out: Floats) -> None:
    """After the chosen inputs' present values in `out`, put each window's means.

    `row` is `locate` of the time. Window k covers from edges[k] + 1 to edges[k + 1] + 1 steps back.
    """
    n, clock, edges = len(history.chosen), history.clock[0], history.edges
    mask, origins = len(history.times) - 1, history.origins
    if not clock.step:
        for k in range(n, n * len(edges)):
            out[k] = out[k - n]
        return
    for k in range(len(edges)):  # Each edge's integral waits one place further along for the next.
        moment = time - (edges[k] + 1) * clock.step
        at = locate(history, moment, row - 1 - int(edges[k]))
        slot, window, further = min(at, clock.rows - 1) & mask, out[k * n :], out[(k + 1) * n :]
        lead, integrals = moment - history.times[slot], history.integrals[slot]
        values, is_past = history.values[slot], at < clock.rows
        length = edges[k] - edges[max(k - 1, 0)]
        scale = 1 / (length * clock.step) if length > 0 else 0.0
        for i in range(n):
            c = np.uint64(history.chosen[i])
            value = (values[c] if is_past else out[i]) if lead else 0.0
            integral = further[i] = integrals[c] + lead * (value - origins[c])
            if k:
                window[i] = origins[c] + (window[i] - integral) * scale
