"""The regimes: each one's range in every column, and what foretells it.

A target far from all regimes starts a new one, which gets a model of its own. So no verdict on a
reading matters: garbage is a regime that never comes back.
"""

import math
from typing import NamedTuple

import numpy as np

from ....numeric.jit import Floats, Ints, Records, compiled

MOST_REGIMES = 8  # Besides one for the newest stray
OPENING_ROWS = 16  # A column's first values are taken on trust, and then judged together.
YOUNG_ROWS = 50  # After n rows, a range may still grow by about YOUNG_ROWS / n of itself.
LASTING_ROWS = 4  # Running, which put a regime in force
ESTABLISHED_ROWS = 100
CONSTANT_REACH = 300.0  # A constant has no range to go by.
ALIKE = 3.0  # Two values are alike if they are as far out, to within this factor.
BINS = 16
NONE = -1
TALLY = np.dtype(
    [
        ("labels", "i8"),
        ("current", "i8"),  # The regime in force
        ("previous", "i8"),  # That of the latest label
        ("candidate", "i8"),  # That of the latest labels but for codes,
        ("run", "i8"),  # and how many of them there were running
        ("dropped", "i8"),  # The rows of regimes that made room for others
        ("blanked", "i8"),  # Feature values
        ("review", "i8"),  # 1 if opening.py or merging.py has work on the `previous` regime
    ]
)
SUMMARY = np.dtype(  # Of a regime's targets, on its own scale
    [
        ("rows", "i8"),
        ("began", "i8"),  # The labels that came before it
        ("is_code", "i8"),
        ("is_log", "i8"),
        ("anchor", "f8"),  # The edge of the regime that it broke away from; NaN for the first
        ("mean", "f8"),
        ("total", "f8"),  # In the user's units
        ("last", "f8"),
        ("moves", "f8"),  # How often the target changed,
        ("change", "f8"),  # by how much on average,
        ("recent_change", "f8"),  # and lately
        ("novelty", "f8"),  # How many ranges an input has lately moved out of its own
        ("is_at_rest", "i8"),  # Whether its targets are little but noise
        ("is_response", "i8"),  # Whether it began with such a move of an input
        ("was_foretold", "i8"),
        ("onsets", "f8"),  # Rows that it had after another regime's,
        ("chances", "f8"),  # and those that it could have had
        ("overdue", "f8"),  # How many onsets were expected since the last
    ]
)
FAR = np.dtype(  # A feature's far values
    [
        ("value", "f8"),  # The latest
        ("rows", "f8"),  # Halved each time that the range grows
        ("run", "i8"),  # Labels running
        ("is_varied", "i8"),
    ]
)


class Regimes(NamedTuple):
    tally: Records  # [1]
    summaries: Records  # [regime]
    low: Floats  # [regime, column]
    high: Floats
    known: Ints  # [regime, column]: how many values those rest on
    far: Records  # [regime, column]
    opening: Floats  # [regime, column, OPENING_ROWS]
    onsets: Floats  # [regime, column, bin]: as in SUMMARY. The last bin is the whole range.
    chances: Floats


Regimes.VARYING = Regimes._fields[1:]  # type: ignore[attr-defined]


def new_regimes(columns: int) -> Regimes:
    """With one, which has no rows yet."""
    summaries, shape = np.zeros(1, SUMMARY), (1, columns)
    summaries["anchor"] = math.nan
    ranges = np.zeros(shape), np.zeros(shape), np.zeros(shape, np.int64), np.zeros(shape, FAR)
    rest = (np.zeros((*shape, size)) for size in (OPENING_ROWS, BINS + 1, BINS + 1))
    return Regimes(np.zeros(1, TALLY), summaries, *ranges, *rest)


@compiled
def excess(value: float, low: float, high: float) -> float:
    """How far a value lies above a range, or below if negative. 0 if it is inside, or unknown."""
    return value - high if value > high else value - low if value < low else 0.0


@compiled
def is_alike(a: float, b: float) -> bool:
    return a == b or 1 / ALIKE < a / b < ALIKE


@compiled
def grown_span(regimes: Regimes, k: int, c: int) -> float:
    """A column's range, with room for what few rows have not shown yet."""
    span = regimes.high[k, c] - regimes.low[k, c]
    return float(span * (1 + YOUNG_ROWS / max(regimes.known[k, c], 1)))


@compiled
def target_range(regimes: Regimes, k: int) -> tuple[float, float]:
    """In the user's units."""
    low, high = float(regimes.low[k, 0]), float(regimes.high[k, 0])
    return (math.exp(low), math.exp(high)) if regimes.summaries[k].is_log else (low, high)


@compiled
def is_established(regimes: Regimes, k: int) -> bool:
    summary = regimes.summaries[k]
    return bool(summary.rows >= ESTABLISHED_ROWS and summary.moves > 0)


@compiled
def is_believed(regimes: Regimes, k: int) -> bool:
    """If not, its rows count as distrusted."""
    is_current = k == regimes.tally[0].current
    return bool(is_current or regimes.summaries[k].was_foretold or is_established(regimes, k))


@compiled
def believed_mean(regimes: Regimes) -> float:
    """Of the targets of those regimes; or NaN, while there is only one."""
    total = rows = 0.0
    for k in range(len(regimes.summaries) if len(regimes.summaries) > 1 else 0):
        if is_believed(regimes, k):
            total, rows = total + regimes.summaries[k].total, rows + regimes.summaries[k].rows
    return total / rows if rows else math.nan
