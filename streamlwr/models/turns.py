"""The loops of test-then-train: in what order the steps come, and each row's results.

They are compiled because a live row comes alone, and NumPy takes longer to start on an array of one
than the model takes to answer. A table has the rows that were waiting first, and then the new ones.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ..inputs.limits import LARGEST
from ..kdtree.heap import pop, push
from ..local.steps import LEARN, OBSERVE, PREDICT
from ..numeric.jit import Floats, Ints, entry_point
from ..numeric.scalars import clip

Flags = NDArray[np.bool_]
RESULTS = ("left_out", "scored", "running mean", "last target")  # Of a row, before its answers
LEFT_OUT, SCORED, RUNNING_MEAN, LAST_TARGET, FIRST_ANSWER = range(len(RESULTS) + 1)


def in_order(
    clock: Floats, is_observed: Flags, due: Floats, is_labelled: Flags
) -> tuple[Ints, Ints, Ints]:
    """The steps' rows and actions, and the rows whose labels are left waiting.

    The first two arguments are of the new rows, and the others of the table. A label is learned
    just before the first later row whose clock has reached its due time, though that may go back.
    """
    size, is_waiting = len(due), is_labelled.copy()
    steps, room = np.empty((2, 3 * size), np.int64), np.empty((2, size))
    labels = due.argsort(kind="stable"), np.array(due, float), is_waiting
    count = _order(clock.copy(), is_observed.copy(), *labels, steps, room, np.empty(size, np.int64))
    return steps[0, :count], steps[1, :count], is_waiting.nonzero()[0]


@entry_point
def _order(
    clock: Floats,
    is_observed: Flags,
    by_due: Ints,
    due: Floats,
    is_waiting: Flags,
    steps: Ints,
    room: Floats,
    heap: Ints,
) -> int:
    ranks, keys = room[0], room[1]  # A rank settles which of two equal times is first.
    for rank in range(len(due)):
        ranks[by_due[rank]] = rank
    first, count, held = len(due) - len(clock), 0, 0
    for row in range(len(due) + 1):
        is_new = first <= row < len(due)
        # Without a delay, labels wait for no row.
        now = clock[row - first] if is_new else -math.inf
        while row >= first and held and due[heap[0]] <= now:
            steps[0, count], steps[1, count], is_waiting[heap[0]] = heap[0], LEARN, False
            count, held = count + 1, pop(keys, heap, held)
        if is_new:
            steps[0, count], steps[1, count], count = row, PREDICT, count + 1
            if is_observed[row - first]:
                steps[0, count], steps[1, count], count = row, OBSERVE, count + 1
        if row < len(due) and is_waiting[row]:
            held = push(keys, heap, held, ranks[row], row)
    return count


@entry_point
def account(
    steps: Ints,
    actions: Ints,
    answers: Floats,
    suspect: int,
    average: int,
    is_informed: bool,
    targets: Floats,
    left_out: Floats,
    counts: Flags,
    labels: int,
    total: float,
    last: float,
    results: Floats,
) -> tuple[int, float, float]:
    """Fill in `results` [result, new row], and `left_out` [row of the table].

    `answers` are [answer, prediction], with the mean first and whether the target is suspect at
    `suspect`. At `average`, unless that is 0, is the model's own running mean, which has the right
    rows after a verdict on them has changed.
    `counts` says which new rows may be scored. The baselines have had so many `labels`, with that
    `total` and `last`, which are returned as they then stand.
    """
    first, asked = len(targets) - len(counts), 0
    for at in range(results.shape[1]):
        for column in range(len(results)):
            results[column, at] = 0.0 if column <= SCORED else math.nan
    for step in range(len(steps)):
        row, at = steps[step], steps[step] - first
        if actions[step] == LEARN:
            is_informed = True
            if not left_out[row]:
                last = clip(targets[row], -LARGEST, LARGEST)
                labels, total = labels + 1, total + last
        elif actions[step] == PREDICT:
            if labels:
                results[RUNNING_MEAN, at], results[LAST_TARGET, at] = total / labels, last
            if labels and average and not math.isnan(answers[average, asked]):
                results[RUNNING_MEAN, at] = answers[average, asked]
            if not math.isnan(targets[row]):
                results[LEFT_OUT, at] = left_out[row] = answers[suspect, asked] == 1
            if is_informed:  # Until the model has had a label, what it says means nothing.
                for answer in range(len(answers)):
                    results[FIRST_ANSWER + answer, at] = answers[answer, asked]
                if not math.isnan(targets[row]):
                    is_answered = not math.isnan(answers[0, asked])
                    results[SCORED, at] = is_answered and counts[at] and not left_out[row]
            asked += 1
    return labels, total, last


def compile_turns() -> None:
    numbers, flags, table = np.zeros(0), np.zeros(0, bool), np.zeros((0, 0))
    steps, actions, _ = in_order(numbers, flags, numbers, flags)
    account(steps, actions, table, 0, 0, False, numbers, numbers, flags, 0, 0.0, 0.0, table)
