"""Which of a plant's sensors an event is about, and what it does to them.

If one sensor is wrong, the likeliest is that whose error given the others is the most usual errors
out. A fault soon spreads through a plant, so an event's first rows count the most.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ....numeric.jit import Floats, Records
from ..charts import STUCK
from ..shifts import LEVEL_ROWS
from .reference import VIEWS

EARLY_ROWS = 16  # A row of age n has the weight 1 / (n + this)².
MOST_CAUSES, LEAST_SHARE = 5, 0.05  # Of the first one's evidence

TALLY = np.dtype(
    [
        ("rows", "f8"),  # That bore the event out
        ("evidence", "f8", VIEWS),  # The weighted sums of the squared errors,
        ("lean", "f8", VIEWS),  # of the errors,
        ("weight", "f8"),  # and of the weights
        ("is_stuck", "i8"),
        ("count", "f8"),  # Of its errors in its own units,
        ("mean", "f8"),  # their mean,
        ("recent", "f8"),  # and their running mean
    ]
)


def add_row(tally: Records, channels: Records, errors: Floats, raised_row: int) -> None:
    """Add a row to each sensor's TALLY, from the charts that have taken it."""
    views, held = channels[: VIEWS * len(tally)], channels[VIEWS * len(tally) : -1]
    # A sensor that is given room to wander must not be blamed for that.
    found = np.where(views["missing"], 0.0, views["error"] - views["mean"])
    found = (found * np.minimum(views["score"], 1.0)).reshape(VIEWS, -1).T
    is_known, weight = ~np.isnan(errors), (tally["rows"][0] + EARLY_ROWS) ** -2.0
    tally["evidence"] += weight * found**2
    tally["lean"] += weight * found
    tally["weight"] += weight * is_known
    # One that comes to rest later, such as a valve at its end, is an effect.
    tally["is_stuck"] |= (held["score"] >= 1) & (held["start_rows"][:, STUCK] <= raised_row)
    tally["rows"] += 1
    tally["count"] += is_known
    for name, memory in (("mean", np.inf), ("recent", LEVEL_ROWS)):
        tally[name] += np.where(is_known, errors - tally[name], 0) / tally["count"].clip(1, memory)


def described(
    tally: Records, names: Sequence[Hashable], usual_errors: Floats, is_open: bool
) -> dict[str, Any]:
    """The fields of the `Event`."""
    evidence = tally["evidence"].max(axis=1)
    order = np.lexsort((-evidence, -tally["is_stuck"]))[:MOST_CAUSES]
    is_named = (evidence >= LEAST_SHARE * evidence.max()) | (tally["is_stuck"] > 0)
    first = tally[order[0]]
    view = first["evidence"].argmax()
    is_shift = 2 * first["lean"][view] ** 2 >= first["evidence"][view] * first["weight"]
    return {
        "size": float(first["recent" if is_open else "mean"]),
        "usual_error": float(usual_errors[order[0]]),
        "kind": "stuck" if first["is_stuck"] else "shift" if is_shift else "noise",
        "causes": tuple(names[at] for at in order if is_named[at]),
    }
