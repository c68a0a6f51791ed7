"""Observed rows, each with what was thought of it at the time.

A late label is scored against that, since a forecast made when it comes would know too much.
"""

import math
from typing import NamedTuple

import numpy as np

from ...numeric.jit import Floats, Records, compiled
from ..adaptive.dynamics.history import MOST_ROWS
from .opinions import OPINIONS

LEAST_ROWS = 128


class Waiting(NamedTuple):
    tally: Records  # [1]: the rows in use, and the one that last had a label
    times: Floats
    rows: Floats
    opinions: Records


Waiting.VARYING = Waiting._fields[1:]  # type: ignore[attr-defined]


def new_waiting(numbers: int) -> Waiting:
    tally = np.zeros(1, [("count", "i8"), ("labelled", "i8")])
    return Waiting(tally, np.zeros(1), np.zeros((1, numbers)), np.zeros(1, OPINIONS))


def with_room(waiting: Waiting) -> Waiting:
    """Once it is full. It keeps twice the rows that came since the one that last had a label."""
    tally = waiting.tally[0]
    since = tally["count"] - tally["labelled"]
    kept = min(max(2 * since, LEAST_ROWS), MOST_ROWS, tally["count"])
    tally["count"], tally["labelled"] = kept, max(kept - since, 0)
    return Waiting(waiting.tally, *(padded(array[-kept:], kept) for array in waiting[1:]))


def padded(array: np.ndarray, room: int) -> np.ndarray:
    return np.concatenate([array, np.zeros((room, *array.shape[1:]), array.dtype)])


@compiled
def find(waiting: Waiting, row: Floats, time: float) -> int:
    """The latest with a label's time, and with any features that both have; or else -1."""
    for at in range(0 if math.isnan(time) else waiting.tally[0].count, 0, -1):
        is_same = waiting.times[at - 1] == time
        for place in range(1, len(row) * is_same):
            is_same &= not abs(row[place] - waiting.rows[at - 1, place]) > 0
        if is_same:
            return at - 1
    return -1
