"""The labels that came in time order."""

import math
from typing import NamedTuple

import numpy as np

from ....numeric.jit import Floats, Ints, Records, compiled, inlined
from ....numeric.scalars import clip, running_rate
from ....numeric.timeline import LASTING_ROWS

MOST_LABELS = 8192
FIRST_INTERVALS, SPACING_RATE = 8, 0.002
SPARSE_STEPS = 1.9
NARROWING = 4.0  # Of the squared width, from all the nearest rows to the nearest few
LABEL = np.dtype(
    [
        ("time", "f8"),
        ("row", "i8"),  # In the history
        ("arrival", "i8"),  # In the tree
        ("target", "f8"),
        ("relation", "f8"),
        ("near_changes", "f8", 2),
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
    oldest = max(labels.tally[0].count - MOST_LABELS + LASTING_ROWS, 0)
    return labels.ring[max(number, oldest) & (len(labels.ring) - 1)]


@compiled
def last_label_time(labels: Labels) -> float:
    count = labels.tally[0].count
    return float(label_at(labels, count - 1).time) if count else -math.inf


@compiled
def spacing_of(labels: Labels) -> float:
    """The usual time from one label to the next."""
    return math.exp(labels.tally[0].log_spacing)


@compiled
def is_sparse(labels: Labels, step: float) -> bool:
    """Whether most rows have none."""
    return bool(labels.tally[0].count > 1 and spacing_of(labels) >= SPARSE_STEPS * step > 0)


@compiled
def add_label(
    labels: Labels,
    time: float,
    row: int,
    arrival: int,
    target: float,
    relation: float,
    near: Floats,
) -> None:
    tally, interval = labels.tally[0], time - last_label_time(labels)
    if tally.count and interval > 0:
        change = math.log(max(interval, 1e-100)) - tally.log_spacing
        if tally.count > FIRST_INTERVALS:  # An outage counts as no more than a few intervals.
            change = clip(change, -2.0, 2.0) * running_rate(tally.count / 3, SPACING_RATE)
        tally.log_spacing += change
    label = labels.ring[tally.count & (len(labels.ring) - 1)]
    label.time, label.row, label.target, label.relation = time, row, target, relation
    label.arrival, label.near_changes[0], label.near_changes[1] = arrival, near[0], near[1]
    tally.count += 1


@compiled
def drop_after(labels: Labels, time: float) -> None:
    """Unlist the labels whose dates have turned out to be wrong."""
    for _ in range(LASTING_ROWS):
        labels.tally[0].count -= last_label_time(labels) > time


@compiled
def count_since(labels: Labels, time: float, most: int) -> int:
    """How many labels are from a time or later, up to `most`."""
    count, found = labels.tally[0].count, 0
    while found < min(count, most) and label_at(labels, count - 1 - found).time >= time:
        found += 1
    return found


@compiled
def set_near_changes(
    labels: Labels, arrivals: Ints, distances: Floats, weights: Floats, out: Floats
) -> None:
    """Average how the label changed at the rows near a query: all of them, and the nearest few."""
    count, width = labels.tally[0].count, 1e-300
    for j in range(len(arrivals)):
        width += distances[j] / len(arrivals)
    wide = near = 0.0
    wide_mass = near_mass = 1.0
    for j in range(len(arrivals) if count else 0):
        number = count - 1 - (label_at(labels, count - 1).arrival - arrivals[j])
        if number < count and label_at(labels, number).arrival == arrivals[j]:
            change = label_at(labels, number).target - label_at(labels, number - 1).target
            close = NARROWING * (width / (width + NARROWING * distances[j])) ** 2
            wide, wide_mass = wide + weights[j] * change, wide_mass + weights[j]
            near, near_mass = near + close * change, near_mass + close
    out[0], out[1] = wide / wide_mass, near / near_mass
