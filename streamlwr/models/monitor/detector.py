"""All that the compiled search for shifts knows. Sizes are in usual errors."""

import math
from typing import NamedTuple

import numpy as np

from ...numeric.jit import Records
from .hypotheses import HYPOTHESIS, KEPT, SHAPES
from .innovations import COVARIATES, FILTER, REACH, TERMS

LEAST_ROWS = 3  # One or two rows are a spike, and no event.
NEIGHBOURS = 2 * LEAST_ROWS - 1  # A spike is far from the median of so many errors about it,
SPIKE_SCALES = 4.0  # by more than this.
QUIET, RAISED, ENDED = range(3)

LABEL = np.dtype(
    [
        ("error", "f8"),
        ("prediction", "f8"),
        ("doubt", "f8"),  # The variance of the reference's mean, beyond what is usual
        ("gap", "f8"),  # Labels missing since the last
        ("row", "f8"),
        ("time", "f8"),
    ]
)
# What a label's error was predicted from, and each shape's best evidence after it
TRACE = np.dtype(
    [("past", "f8", TERMS), ("sizes", "f8", COVARIATES), ("best", "f8", SHAPES), ("is_spike", "i8")]
)
STATE = np.dtype(
    [
        ("signatures", "f8", (SHAPES, REACH)),
        (
            "renewals",
            "f8",
            REACH,
        ),  # The share of an error's variance that is new within 1, 2 ... rows
        ("thresholds", "f8", SHAPES),
        ("normal_rows", "f8"),  # How many errors it was fitted to
        ("spike", "f8"),  # The least distance from its neighbours' median at which an error is one
        ("count", "i8"),  # Of the labels,
        ("bridged", "i8"),  # of those whose gaps the filter has crossed,
        ("done", "i8"),  # and of those that are not held back as possible spikes
        ("settling", "i8"),  # Labels to go until the filter is past the latest change
        ("score", "f8"),
        # The open event
        ("age", "i8"),  # In labels; 0 if there is none
        ("total", "f8"),  # Of its errors
        ("shift", "f8"),  # Their recent mean
        ("shift_age", "i8"),  # Labels since that was last found to have changed
        # The latest start or end
        ("change", "i8"),
        ("change_row", "f8"),
        ("change_time", "f8"),
        ("ended_size", "f8"),  # Of the event that it ended; NaN if none
    ]
)


class Detector(NamedTuple):
    state: Records  # One STATE
    filter: Records  # One FILTER
    hypotheses: Records  # KEPT of each shape in turn
    latest: Records  # LABELs, each at its count modulo NEIGHBOURS

    def copy(self) -> "Detector":
        return Detector(*map(copy_of, self))


def copy_of(records: Records) -> Records:
    """As bytes, since NumPy copies records field by field."""
    return np.frombuffer(bytearray(records.view("B")), records.dtype)


def new_detector() -> Detector:
    """One that takes the errors to be independent, and raises nothing."""
    own = Detector(
        np.zeros(1, STATE),
        np.zeros(1, FILTER),
        np.zeros(SHAPES * KEPT, HYPOTHESIS),
        np.zeros(NEIGHBOURS, LABEL),
    )
    own.state["thresholds"], own.hypotheses["evidence"] = math.inf, -math.inf
    own.state["normal_rows"] = math.inf
    own.filter["sizes"] = own.filter["floor"] = own.filter["dof"] = 1.0
    return own
