"""Keeping absurd readings out of the model, without mistaking a real step for one.

A row with a value far outside everything trusted so far is held back. If other rows are out
there too, it is learned. If the stream comes back first, it was a glitch.
"""

import math
from typing import NamedTuple

import numpy as np

from ...inputs.limits import LARGEST
from ...numeric.jit import Floats, Ints, Records, compiled

WARM_UP = 16  # A column's first values are taken on trust, then reviewed together.
WITNESSES = 2  # A suspect value is real once this many others have been about as far out,
STUCK_ROWS = 16  # or once it has lasted this long.
FEATURE_MARGIN = 3.0  # In ranges
TARGET_ERRORS = 30.0  # The target's margin is this many usual errors, from 0.3 to 1 range.
CONSTANT_MARGIN = 300.0  # A constant has no range, so this goes by its size.
# What loggers write for no reading. Whole nines above zero are left out: they are prices too.
ERROR_CODES = (
    *(-999.0, -9999.0, -99999.0, -999999.0, -999.9, -9999.9, 999.9, 9999.9),
    *(-32768.0, 32767.0, 65535.0),
)
CODE_MARGIN = 0.1  # In ranges, so that a reading may pass through a code
CODE_ROUNDING = 1e-3  # As in single precision
LEVEL_REACH = 10.0  # In ranges: a value that keeps recurring within this is a real level
FIRST_VALUES = 1
QUEUE = np.dtype(
    [
        ("held", "i8"),  # Rows in the queue
        ("released", "i8"),  # How many of them are to be learned
        ("done", "i8"),  # How many of those have been
        ("distrusted", "i8"),
        ("review_due", "i8"),  # FIRST_VALUES, or minus the column that is waking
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


@compiled
def is_code(value: float) -> bool:
    found = False
    for code in ERROR_CODES:
        found |= abs(value - code) < CODE_ROUNDING
    return found


@compiled
def excess(screen: Screen, c: int, value: float, usual_error: float) -> float:
    """How far a suspect value lies above the trusted range, or below if negative. Otherwise 0."""
    low, high = screen.low[c], screen.high[c]
    beyond = max(low - value, value - high)
    if not beyond > 0.0:
        return 0.0
    span = (1 + 50 / max(screen.known[c], 1)) * (high - low)
    if is_code(value):
        margin = CODE_MARGIN * (high - low)
    elif screen.known[c] < WARM_UP:
        margin = math.inf
    elif high == low:
        margin = CONSTANT_MARGIN * max(abs(low), 1.0)
    elif c == 0:  # A target that is well predicted needs less room.
        margin = min(max(TARGET_ERRORS * usual_error, 0.3 * span), span)
    else:
        margin = FEATURE_MARGIN * span
    if beyond <= margin:
        return 0.0
    return float(beyond if value > high else -beyond)


@compiled
def blank_codes(screen: Screen, row: Floats) -> None:
    """Make unknown the features that hold an error code."""
    for c in range(1, len(row)):
        if excess(screen, c, row[c], 0.0) != 0.0 and is_code(row[c]):
            row[c] = math.nan


@compiled
def waking_column(screen: Screen, row: Floats) -> int:
    """A feature that has its first reading here, after nothing but an error code; or 0."""
    for c in range(1, len(row)):
        is_constant = screen.low[c] == screen.high[c] and screen.known[c] > WARM_UP
        if is_constant and is_code(screen.low[c]) and not (math.isnan(row[c]) or is_code(row[c])):
            return c
    return 0


@compiled
def is_witnessed(screen: Screen, c: int, value: float, far: float, is_new_mode: bool) -> bool:
    """Whether the column's recent suspects bear out a value that is `far` outside its range."""
    span, alike, same = screen.high[c] - screen.low[c], 0, 0
    for other in screen.suspects[:, c]:
        same += other == value
        alike += other != value and not is_code(other) and 1 / 3 < 1 + (other - value) / far < 3
    # The same number again and again is an error code, unless it is near or something explains it.
    if is_new_mode or span == 0.0:
        alike += same - 1  # A row is no witness for itself.
    is_level = same == len(screen.suspects) and abs(far) < LEVEL_REACH * span
    return bool(alike >= WITNESSES or is_level)


@compiled
def has_lasted(screen: Screen, c: int, far: float, usual_error: float) -> bool:
    """Whether a full queue has stayed out on the side of `far`, to its end."""
    running, as_far, ratio = 0, 0, 0.0
    for place in range(STUCK_ROWS if screen.queue[0].held == STUCK_ROWS else 0):
        ratio = excess(screen, c, screen.rows[place, c], usual_error) / far
        running, as_far = running + (ratio > 0), as_far + (ratio > 0.1)
    return ratio > 0 and running >= 0.75 * STUCK_ROWS and as_far > WITNESSES


@compiled
def is_real(screen: Screen, place: int, usual_error: float, horizon: float) -> bool:
    """Whether other rows bear out a queued row's suspect values, and a time past `horizon`."""
    row, past_horizon, is_new_mode = screen.rows[place], 0, False
    for other in range(screen.queue[0].held):
        past_horizon += screen.times[other] > horizon
    if past_horizon == 1 and screen.times[place] > horizon:
        return False
    for c in range(1, len(row)):
        is_new_mode |= screen.high[c] == screen.low[c] and abs(row[c] - screen.low[c]) == 1.0
    for c in range(len(row)):
        far = excess(screen, c, row[c], usual_error)
        if far == 0.0:
            continue
        if not is_code(row[c]) and is_witnessed(screen, c, row[c], far, is_new_mode):
            continue
        # One dead sensor must not stop all learning, but without a target there is none to do.
        if (c == 0 and is_code(row[c])) or not has_lasted(screen, c, far, usual_error):
            return False
    return True


@compiled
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


@compiled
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
            if screen.known[c] == WARM_UP:
                queue.review_due = FIRST_VALUES
    queue.done += 1
    if queue.done == queue.released:
        queue.held = queue.released = queue.done = 0


def early_glitches(values: Floats) -> Ints:
    """The positions of error codes, or of up to three values that are absurd beside the rest."""
    readings = values[np.abs(values[:, None] - ERROR_CODES).min(axis=1) >= CODE_ROUNDING]
    if len(readings):
        low, high = readings.min(), readings.max()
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
