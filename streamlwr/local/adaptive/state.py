"""Everything that the self-tuning model knows, and the room that one query needs."""

from typing import NamedTuple

import numpy as np

from ...kdtree.insert import SPARE_SLOTS
from ...kdtree.moments import Moments, new_moments
from ...numeric.jit import Floats, Ints, Records
from .drift import RING, Drift, new_drift
from .heads import Heads, Outlook, new_heads, new_outlook
from .ladder import RUNGS, Ladder, new_ladder
from .screen import Screen, new_screen
from .tuning import Tuning, new_tuning

PROGRESS = np.dtype(
    [
        ("degree", "i8"),
        ("scored", "i8"),  # Rows that were predicted before they were learned
        ("repeats", "i8"),  # Of the last row, running
        ("last_time", "f8"),
        ("log_noise", "f8"),  # Running means, that a query's values are compared with
        ("log_radius", "f8"),
    ]
)
READING = np.dtype(
    [
        ("valid", "i8"),  # Until the model next learns
        ("now", "f8"),
        ("value", "f8"),  # The ladder's average
        ("spread", "f8"),  # The variance among its rungs
        ("floor", "f8"),  # No error size is believed below this
        ("leverage", "f8"),  # Among the recent inputs
        ("familiarity", "f8"),  # 1 at the recent inputs, 0 far from them
        ("log_noise", "f8"),
        ("log_radius", "f8"),
        ("remote", "f8"),  # Variance that comes of being away from the data
        ("departed", "f8"),  # 1 if a feature has left its only known value
        ("mean_share", "f8"),  # The part of the next error's variance that is not noise
    ]
)


class State(NamedTuple):
    progress: Records  # [1]
    last_row: Floats  # [column]
    screen: Screen
    tuning: Tuning
    drift: Drift
    heads: Heads


class Scratch(NamedTuple):
    reading: Records  # [1]
    row: Floats  # [column]: as asked, with unknown values filled in
    asked: Floats  # [column]: as asked
    query: Floats  # [column]: pulled in towards the data, with the ladder's value in column 0
    variance: Floats  # [column]
    similarity: Floats  # [ring]
    shares: Floats  # [rung]: of the average, at this query
    rung_values: Floats  # [rung]
    ladder: Ladder
    outlook: Outlook
    spare: Moments
    drift_spare: Moments


def new_state(columns: int, degree: int) -> State:
    progress = np.zeros(1, PROGRESS)
    progress["degree"] = degree
    return State(
        progress,
        np.zeros(columns),
        new_screen(columns),
        new_tuning(columns),
        new_drift(columns),
        new_heads(),
    )


def new_scratch(columns: int, pairs: Ints) -> Scratch:
    return Scratch(
        reading=np.zeros(1, READING),
        row=np.zeros(columns),
        asked=np.zeros(columns),
        query=np.zeros(columns),
        variance=np.zeros(columns),
        similarity=np.zeros(RING),
        shares=np.zeros(RUNGS),
        rung_values=np.zeros(RUNGS),
        ladder=new_ladder(columns, pairs),
        outlook=new_outlook(),
        spare=new_moments(SPARE_SLOTS, columns, pairs),
        drift_spare=new_moments(SPARE_SLOTS, columns + 1, pairs[:0]),
    )
