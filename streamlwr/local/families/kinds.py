"""The families, and the targets that each can have."""

from typing import Any

import numpy as np

from ...inputs.limits import LARGEST

FAMILIES = ("count", "binary", "positive")
COUNT, BINARY, POSITIVE = range(len(FAMILIES))
MOST_COUNT = 1e15  # Floats hold every whole number up to a little past this.
LIFTED_ZERO = 1 / np.e  # Stands for a count of 0 on the log scale
TARGETS = (
    f"a whole number from 0 to {MOST_COUNT:g}",
    "0 or 1 (or False or True)",
    f"above 0, from {1 / LARGEST:g} to {LARGEST:g}",
)


def stand_ins(kind: int, estimate: float) -> list[tuple[float, float]]:
    """Targets of the family, with weights, whose mean is as near to a number as can be."""
    if kind == POSITIVE:
        return [] if is_outside(kind, estimate) else [(estimate, 1.0)]
    whole, share = divmod(min(max(estimate, 0.0), 1.0 if kind == BINARY else MOST_COUNT), 1.0)
    return [(y, w) for y, w in ((whole, 1 - share), (whole + 1, share)) if w]


def is_outside(kind: int, y: Any) -> Any:
    """For a target or an array of them. One that is missing is not."""
    if kind == COUNT:
        return (y < 0) | (y > MOST_COUNT) | (np.floor(y) < y)
    if kind == BINARY:
        return (y != 0) & (y != 1) & (y == y)
    return (y < 1 / LARGEST) | (y > LARGEST)
