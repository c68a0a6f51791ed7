"""Keeping absurd readings out of the model, without mistaking a real step for one.

A row with a value far outside everything trusted so far is held back. If other rows are out
there too, it is learned. If the stream comes back first, it was a glitch.
"""

import math
from typing import NamedTuple

import numpy as np

from ..jit import Floats, Ints, Records, kernel
from ..steps import LARGEST

WARM_UP = 16  # A column's first values are taken on trust, then reviewed together.
WITNESSES = 2  # A suspect value is real once this many others have been about as far out,
STUCK_ROWS = 16  # or once it has lasted this long.
FEATURE_MARGIN = 3.0  # In ranges
TARGET_ERRORS = 30.0  # The target's margin is this many usual errors, from 0.3 to 1 range.
CONSTANT_MARGIN = 300.0  # A constant has no range, so this goes by its size.
# What loggers write for no reading, with either sign: all nines, and the ends of 16 bits.
ERROR_CODES = (999.0, 999.9, 9999.0, 9999.9, 99999.0, 999999.0, 32767.0, 32768.0, 65535.0)
CODE_MARGIN = 0.1  # In ranges, so that a counter may pass through a code
QUEUE = np.dtype(
    [
        ("held", "i8"),  # Rows in the queue
        ("released", "i8"),  # How many of them are to be learned
        ("done", "i8"),  # How many of those have been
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
    suspects: Floats  # [latest first, column]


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
        suspects=np.full((6, columns), np.nan),
    )


@kernel
def excess(screen: Screen, c: int, value: float, usual_error: float) -> float:
    """How far a suspect value lies above the trusted range, or below if negative. Otherwise 0."""
    low, high = screen.low[c], screen.high[c]
    beyond = max(low - value, value - high)
    if not beyond > 0.0 or screen.known[c] < WARM_UP:
        return 0.0
    span = (1 + 50 / screen.known[c]) * (high - low)
    if abs(value) in ERROR_CODES:
        margin = CODE_MARGIN * (high - low)
    elif high == low:
        margin = CONSTANT_MARGIN * max(abs(low), 1.0)
    elif c == 0:  # A target that is well predicted needs less room.
        margin = min(max(TARGET_ERRORS * usual_error, 0.3 * span), span)
    else:
        margin = FEATURE_MARGIN * span
    if beyond <= margin:
        return 0.0
    return float(beyond if value > high else -beyond)


@kernel
def is_real(screen: Screen, place: int, usual_error: float, horizon: float) -> bool:
    """Whether other rows bear out a queued row's suspect values, and a time past `horizon`."""
    row, held, is_new_mode = screen.rows[place], screen.queue[0].held, False
    past_horizon = 0
    for other in range(held):
        past_horizon += screen.times[other] > horizon
    if past_horizon == 1 and screen.times[place] > horizon:
        return False
    for c in range(1, len(row)):
        is_new_mode |= screen.high[c] == screen.low[c] and abs(row[c] - screen.low[c]) == 1.0
    for c in range(len(row)):
        far = excess(screen, c, row[c], usual_error)
        if far == 0.0:
            continue
        # The same number again and again is an error code, unless a new category explains it.
        repeats_count = is_new_mode or screen.high[c] == screen.low[c]
        alike, running, as_far = -int(repeats_count), 0, 0  # A row is no witness for itself.
        for value in screen.suspects[:, c]:
            counts = repeats_count or value != row[c]
            alike += counts and 1 / 3 < 1 + (value - row[c]) / far < 3
        for other in range(held if held == STUCK_ROWS else 0):
            ratio = excess(screen, c, screen.rows[other, c], usual_error) / far
            running, as_far = running + (ratio > 0), as_far + (ratio > 0.1)
        if alike < WITNESSES and not (running >= 0.75 * STUCK_ROWS and as_far > WITNESSES):
            return False
    return True


@kernel
def admit(
    screen: Screen, row: Floats, weight: float, time: float, usual_error: float, horizon: float
) -> None:
    """Queue a row. Unless it is to be held back, release what is real and drop the rest."""
    queue = screen.queue[0]
    for value in row:
        if abs(value) > LARGEST:
            queue.distrusted += 1
            return
    last = queue.held
    screen.weights[last], screen.times[last], queue.held = weight, time, last + 1
    for c in range(len(row)):
        screen.rows[last, c] = row[c]
    for c in range(len(row)):
        if excess(screen, c, row[c], usual_error) != 0.0:
            for k in range(len(screen.suspects) - 1, 0, -1):
                screen.suspects[k, c] = screen.suspects[k - 1, c]
            screen.suspects[0, c] = row[c]
    if queue.held < STUCK_ROWS and not is_real(screen, last, usual_error, horizon):
        return
    real = 0  # One bit for each place
    for place in range(queue.held):
        real |= int(is_real(screen, place, usual_error, horizon)) << place
    for place in range(queue.held):
        if real >> place & 1:
            to = queue.released
            screen.weights[to], screen.times[to] = screen.weights[place], screen.times[place]
            for c in range(len(row)):
                screen.rows[to, c] = screen.rows[place, c]
            queue.released += 1
    queue.distrusted += queue.held - queue.released
    queue.held = queue.released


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
        queue.held = queue.released = queue.done = 0


def early_glitches(values: Floats) -> Ints:
    """The positions of up to three values that are absurd beside the rest."""
    is_code = np.isin(np.abs(values), ERROR_CODES)
    if 0 < np.count_nonzero(is_code) <= 3:
        low, high = values[~is_code].min(), values[~is_code].max()
        if len(codes := np.flatnonzero(_beyond(values, low, high) > CODE_MARGIN * (high - low))):
            return codes
    order = np.argsort(-np.abs(values - np.median(values)), kind="stable")
    for count in (3, 2, 1):
        rest = values[order[count:]]
        low, high = rest.min(), rest.max()
        margin = (8 if count == 1 else 100) * (high - low)
        if high == low:
            margin = CONSTANT_MARGIN * max(abs(low), 1.0) if count == 1 else np.inf
        if _beyond(values[order[:count]], low, high).min() > margin:
            return order[:count]
    return order[:0]


def _beyond(values: Floats, low: float, high: float) -> Floats:
    return np.maximum(low - values, values - high)
