"""Keeping absurd readings out of the model, without mistaking a real step for one.

A row with a value far outside everything trusted so far is held back. If the next rows are out
there too, they are all learned. If the stream comes back, the held rows were glitches.
"""

import math
from typing import NamedTuple

import numpy as np

from ..jit import Floats, Ints, Records, kernel
from ..steps import LARGEST

WARM_UP = 16  # A column's first values are taken on trust, then reviewed together.
STEP_ROWS, STUCK_ROWS = 3, 16  # A run is real after this many rows, or that many equal ones.
TARGET_MARGIN, FEATURE_MARGIN = 1.0, 3.0  # In ranges
CONSTANT_MARGIN = 300.0  # A constant has no range, so this goes by its size.
QUEUE = np.dtype(
    [
        ("held", "i8"),  # Rows in the queue
        ("released", "i8"),  # How many of them are to be learned
        ("done", "i8"),  # How many of those have been
        ("varied", "i8"),  # Held rows that did not repeat the last suspect value
        ("distrusted", "i8"),
        ("review_due", "i8"),
    ]
)


class Screen(NamedTuple):
    queue: Records  # [1]
    rows: Floats  # [place in the queue, column]
    weights: Floats
    times: Floats
    low: Floats  # [column]: of trusted values
    high: Floats
    known: Ints  # [column]: how many were trusted
    early: Floats  # [WARM_UP, column]: each column's first known values
    first_rows: Floats  # [WARM_UP, column], to start again from
    first_weights: Floats
    first_times: Floats
    slack: Floats  # [column]: widens the margin while suspects keep coming
    last_suspect: Floats  # [column]


def new_screen(columns: int) -> Screen:
    return Screen(
        queue=np.zeros(1, QUEUE),
        rows=np.full((STUCK_ROWS, columns), np.nan),
        weights=np.zeros(STUCK_ROWS),
        times=np.zeros(STUCK_ROWS),
        low=np.zeros(columns),
        high=np.zeros(columns),
        known=np.zeros(columns, np.int64),
        early=np.zeros((WARM_UP, columns)),
        first_rows=np.zeros((WARM_UP, columns)),
        first_weights=np.zeros(WARM_UP),
        first_times=np.zeros(WARM_UP),
        slack=np.zeros(columns),
        last_suspect=np.zeros(columns),
    )


@kernel
def admit(screen: Screen, row: Floats, weight: float, time: float) -> None:
    """Queue a row, and release the queue unless the row is suspect."""
    queue = screen.queue[0]
    for value in row:
        if abs(value) > LARGEST:
            queue.distrusted += 1
            return
    suspect = varied = False
    for c in range(len(row)):
        low, high = screen.low[c], screen.high[c]
        beyond = max(low - row[c], row[c] - high)
        screen.slack[c] = 0.99 * screen.slack[c] if screen.slack[c] > 0.01 else 0.0
        if not beyond > 0.0 or screen.known[c] < WARM_UP:
            continue
        margin = (FEATURE_MARGIN if c else TARGET_MARGIN) * (1 + 50 / screen.known[c])
        margin = margin * (high - low) if high > low else CONSTANT_MARGIN * max(abs(low), 1.0)
        if beyond > margin * (1 + screen.slack[c]):
            suspect = True
            # The same number again and again is a sensor's error code.
            if row[c] != screen.last_suspect[c] or high == low:
                varied, screen.slack[c] = True, 3 * screen.slack[c] + 1
            screen.last_suspect[c] = row[c]
    if not suspect:
        queue.distrusted += queue.held
        queue.held = queue.varied = 0
    for c in range(len(row)):
        screen.rows[queue.held, c] = row[c]
    screen.weights[queue.held], screen.times[queue.held] = weight, time
    queue.held += 1
    queue.varied += varied
    if not suspect or queue.varied >= STEP_ROWS or queue.held == STUCK_ROWS:
        queue.released = queue.held


@kernel
def trust(screen: Screen, filled: Floats, arrivals: int) -> None:
    """Take the next released row into the trusted ranges, and off the queue."""
    queue = screen.queue[0]
    row = screen.rows[queue.done]
    if arrivals < WARM_UP:
        screen.first_weights[arrivals] = screen.weights[queue.done]
        screen.first_times[arrivals] = screen.times[queue.done]
    for c in range(len(row)):
        if arrivals < WARM_UP:
            screen.first_rows[arrivals, c] = filled[c]
        if not arrivals:
            screen.low[c] = screen.high[c] = filled[c]
        if not math.isnan(row[c]):
            screen.low[c], screen.high[c] = min(screen.low[c], row[c]), max(screen.high[c], row[c])
            if screen.known[c] < WARM_UP:
                screen.early[screen.known[c], c] = row[c]
            screen.known[c] += 1
            queue.review_due |= screen.known[c] == WARM_UP
    queue.done += 1
    if queue.done == queue.released:
        queue.held = queue.released = queue.done = queue.varied = 0


def early_glitches(values: Floats) -> Ints:
    """The positions of up to three values that are absurd beside the rest."""
    order = np.argsort(-np.abs(values - np.median(values)), kind="stable")
    for count in (3, 2, 1):
        rest = values[order[count:]]
        low, high = rest.min(), rest.max()
        margin = (20 if count == 1 else 100) * (high - low)
        if high == low:
            margin = CONSTANT_MARGIN * max(abs(low), 1.0) if count == 1 else np.inf
        extremes = values[order[:count]]
        if np.maximum(low - extremes, extremes - high).min() > margin:
            return order[:count]
    return order[:0]
