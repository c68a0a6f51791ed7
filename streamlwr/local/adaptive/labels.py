"""The labels that came in time order, each with what the parts had made of its row."""

from typing import NamedTuple

import numpy as np

from ...numeric.jit import Records, inlined

MOST_LABELS = 8192
LABEL = np.dtype(
    [
        ("time", "f8"),
        ("row", "i8"),  # In the history
        ("arrival", "i8"),  # In the tree
        ("target", "f8"),
        ("relation", "f8"),
        ("free", "f8"),  # The stack of the predictions that need no label
        ("response", "f8"),
        ("simulated", "f8"),
        ("slow_error", "f8"),  # A running mean of target - free
        ("near_changes", "f8", 2),  # The mean change of the label, at like inputs
        ("unrest", "f8"),  # Two variance covariates, as they stood after this label
        ("burst", "f8"),
    ]
)
TALLY = np.dtype([("count", "i8"), ("log_spacing", "f8")])


class Labels(NamedTuple):
    tally: Records  # [1]
    ring: Records


Labels.VARYING = ("ring",)  # type: ignore[attr-defined]


def new_labels() -> Labels:
    return Labels(np.zeros(1, TALLY), np.zeros(1, LABEL))


@inlined
def label_at(labels: Labels, number: int) -> Records:
    """Counting from 0. The oldest that is kept stands for any before it."""
    oldest = max(labels.tally[0].count - len(labels.ring), 0)
    return labels.ring[max(number, oldest) & (len(labels.ring) - 1)]
