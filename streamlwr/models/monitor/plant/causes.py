"""Which of a plant's sensors an event is about, and what it does to them.

If one sensor is wrong, the likeliest is that whose error given the others is the most usual errors
out. Closely tied sensors are about equally far out, so a reading that has left its own range breaks
the tie. A fault soon spreads through a plant, so an event's first rows count the most.
"""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ....numeric.jit import Floats, Records, compiled, entry_point
from ..charts import CHANNEL, STUCK
from ..shifts import LEVEL_ROWS
from .reference import READING, VIEWS

EARLY_ROWS = 8  # A row of age n has the weight 1 / (n + this)², however large its errors.
OWN_WEIGHT = 0.25  # Of a reading that is out by itself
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
        ("recent", "f8"),  # and the running means of them and their squares
        ("square", "f8"),
    ]
)


@compiled
def departure(channel: Records) -> float:
    """A sensor that is given room to wander must not be blamed for that."""
    return 0.0 if channel.missing else (channel.error - channel.mean) * min(channel.score, 1.0)


@entry_point
def add_row(tally: Records, channels: Records, errors: Floats, raised_row: int) -> None:
    """Add a row to each sensor's TALLY, from the charts that have taken it."""
    sensors, largest = len(tally), 0.0
    for k in range(VIEWS * sensors):
        largest = max(largest, abs(departure(channels[k])))
    farthest = 0.0  # Of the readings that are out by themselves
    for k in range(sensors):
        farthest = max(farthest, abs(departure(channels[k])) * (channels[k].score >= 1))
    for k in range(sensors):
        own, held = tally[k], channels[VIEWS * sensors + k]
        own.rows, weight = own.rows + 1, 1 / (own.rows + EARLY_ROWS) ** 2
        for view in range(VIEWS if largest else 0):
            channel = channels[view * sensors + k]
            share = departure(channel) / largest
            if view == READING and farthest and channel.score >= 1:
                share = departure(channel) / farthest
            own.evidence[view] += weight * share**2
            own.lean[view] += weight * share
        # One that comes to rest later, such as a valve at its end, is an effect.
        own.is_stuck |= held.score >= 1 and held.start_rows[STUCK] <= raised_row
        if not math.isnan(errors[k]):
            own.weight, own.count = own.weight + weight, own.count + 1
            own.mean += (errors[k] - own.mean) / own.count
            own.recent += (errors[k] - own.recent) / min(own.count, LEVEL_ROWS)
            own.square += (errors[k] ** 2 - own.square) / min(own.count, LEVEL_ROWS)


def compile_tally() -> None:
    add_row(np.zeros(0, TALLY), np.zeros(0, CHANNEL), np.zeros(0), 0)


def described(
    tally: Records, names: Sequence[Hashable], usual_errors: Floats, is_open: bool
) -> dict[str, Any]:
    """The fields of the `Event`."""
    views = tally["evidence"]
    evidence = views[:, READING + 1 :].max(axis=1) + OWN_WEIGHT * views[:, READING]
    order = np.lexsort((-evidence, -tally["is_stuck"]))[:MOST_CAUSES]
    is_named = (evidence >= LEAST_SHARE * evidence.max()) | (tally["is_stuck"] > 0)
    first = tally[order[0]]
    view = first["evidence"].argmax()
    is_shift = 2 * first["lean"][view] ** 2 >= first["evidence"][view] * first["weight"]
    kind = "stuck" if first["is_stuck"] else "shift" if is_shift else "noise"
    mean = first["recent" if is_open else "mean"]
    return {
        "size": float(mean) if kind == "shift" else math.sqrt(first["square"]),
        "usual_error": float(usual_errors[order[0]]),
        "kind": kind,
        "causes": tuple(names[at] for at in order if is_named[at]),
    }
