"""The guard: keeping absurd readings out of the model, without losing real ones.

A value is *suspect* if it lies far outside its column's trusted range. Suspects are kept as
witnesses, and others about as far out vouch for one if they last, recur, or share their inputs.
Until then a suspect target is held back with its row, and a suspect feature is unknown. A value
that was let in only because it lasted opens an *episode*, which review.py judges once it is over.
"""

import math
from typing import NamedTuple

import numpy as np

from ...inputs.limits import LARGEST
from ...numeric.jit import Floats, Ints, Records, compiled

WARM_UP = 16  # A column's first values are taken on trust, then reviewed together.
REVIEWS = (
    WARM_UP,
    128,
    1024,
)  # At the later counts, for a burst that came before there was a range
FEATURE_MARGIN = 3.0  # In ranges
TARGET_ERRORS = 30.0  # The target's margin is this many usual errors, from 0.3 to 1 range.
CONSTANT_MARGIN = 300.0  # A constant has no range, so this goes by its size.
YOUNG_ROWS = 50  # After n rows the range may still grow by about YOUNG_ROWS / n of itself.
# What loggers write for no reading. Whole nines above zero are left out: they are prices too.
ERROR_CODES = (
    *(-999.0, -9999.0, -99999.0, -999999.0, -999.9, -9999.9, 999.9, 9999.9, -999.25, -999.99),
    *(-32768.0, -32767.0, 32767.0, 65535.0, -(2.0**31), 2.0**31 - 1, 2.0**32 - 1),
)
OVERLOADS = (1e30, 9.9e37, 9.91e37, 9.969209968386869e36, 1e38, 3.4028234663852886e38)  # Or minus
CODE_MARGIN = 0.1  # In ranges, so that a reading may pass through a code
CODE_ERRORS = 8.0  # A target that is a code is suspect this many usual errors from its prediction.
ROUNDING = 1e-7  # As in single precision
WITNESSES = 32  # Kept for each column
CALM_ROWS = 32  # Back in the old range, which ends an episode
COUNTS = np.dtype(
    [
        ("offered", "i8"),
        ("distrusted", "i8"),  # Rows left out, the held ones too
        ("blanked", "i8"),  # Feature values
        ("released", "i8"),  # The length of the queue
        ("done", "i8"),  # How much of it has been learned
        ("review", "i8"),  # 1 if review.py has work
    ]
)
EPISODE = np.dtype(
    [
        ("start", "i8"),  # The rows learned before it; 0 for no episode
        ("widened", "i8"),  # The same, when it last went further out
        ("calm", "i8"),  # Rows running in the old range
        ("bursts", "i8"),  # Earlier episodes that varied
        ("low", "f8"),  # The old range, with its margin
        ("high", "f8"),
    ]
)


class Guard(NamedTuple):
    counts: Records  # [1]
    low: Floats  # [column]: of trusted values
    high: Floats
    known: Ints  # [column]: how many were trusted
    early: Floats  # [WARM_UP, column]: each column's first values
    witnesses: Floats  # [place, column]
    offered_at: Ints  # [place, column]; 0 for no witness
    next_place: Ints  # [column]
    episodes: Records  # [column]
    rows: Floats  # [place, column]: of the target's witnesses. The last place is for any other row.
    weights: Floats  # [place]: 0 once the row is released
    times: Floats  # [place]
    queue: Ints  # The places of the released rows
    queued_weights: Floats


def new_guard(columns: int) -> Guard:
    return Guard(
        counts=np.zeros(1, COUNTS),
        low=np.zeros(columns),
        high=np.zeros(columns),
        known=np.zeros(columns, np.int64),
        early=np.zeros((WARM_UP, columns)),
        witnesses=np.zeros((WITNESSES, columns)),
        offered_at=np.zeros((WITNESSES, columns), np.int64),
        next_place=np.zeros(columns, np.int64),
        episodes=np.zeros(columns, EPISODE),
        rows=np.zeros((WITNESSES + 1, columns)),
        weights=np.zeros(WITNESSES + 1),
        times=np.zeros(WITNESSES + 1),
        queue=np.zeros(WITNESSES + 1, np.int64),
        queued_weights=np.zeros(WITNESSES + 1),
    )


@compiled
def is_overload(value: float) -> bool:
    """What an instrument or a file format writes for infinity. It is never a reading."""
    found = abs(value) > LARGEST
    for code in OVERLOADS:
        found |= abs(abs(value) - code) < ROUNDING * code
    return found


@compiled
def is_code(value: float) -> bool:
    if not abs(value) >= 999.0:
        return False
    found = is_overload(value)
    for code in ERROR_CODES:
        found |= abs(value - code) < ROUNDING * abs(code)
    return found


@compiled
def margin(guard: Guard, c: int, usual_error: float) -> float:
    """How far outside the trusted range an ordinary value may lie."""
    if guard.known[c] < WARM_UP:
        return math.inf
    span = (1 + YOUNG_ROWS / guard.known[c]) * (guard.high[c] - guard.low[c])
    if span == 0.0:
        return float(CONSTANT_MARGIN * max(abs(guard.low[c]), 1.0))
    return float(
        FEATURE_MARGIN * span if c else min(max(TARGET_ERRORS * usual_error, 0.3 * span), span)
    )


@compiled
def excess(guard: Guard, c: int, value: float, usual_error: float) -> float:
    """How far a suspect value lies above the trusted range, or below if negative. Otherwise 0."""
    low, high = guard.low[c], guard.high[c]
    beyond = max(low - value, value - high)
    if not beyond > 0.0:
        return 0.0
    if beyond <= (CODE_MARGIN * (high - low) if is_code(value) else margin(guard, c, usual_error)):
        return 0.0
    return float(beyond if value > high else -beyond)


@compiled
def blank_suspects(guard: Guard, row: Floats) -> None:
    """For a query: make unknown the codes, and values like those that learning found absurd."""
    for c in range(1, len(row)):
        far = excess(guard, c, row[c], 0.0)
        if far == 0.0:
            continue
        is_absurd = is_code(row[c]) and abs(row[c]) <= LARGEST
        for place in range(WITNESSES):
            is_absurd |= guard.offered_at[place, c] > 0 and guard.witnesses[place, c] == row[c]
        if is_absurd:
            row[c] = math.nan
