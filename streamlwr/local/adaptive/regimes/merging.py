"""Making room for a regime, and finding one that is only a fragment of another."""

import numpy as np

from ....numeric.jit import compiled
from ....numeric.pinning import as_records
from .state import (
    ALIKE,
    LASTING_ROWS,
    NONE,
    Regimes,
    excess,
    is_believed,
    new_regimes,
    target_range,
)

FRAGMENT_ROWS = 512  # A larger regime is left as it is, since its rows are old and many.


def with_regime(regimes: Regimes, target: float, is_code: bool, is_response: bool) -> Regimes:
    """With one more, which has no rows yet and reaches a target."""
    tally, new = regimes.tally[0], new_regimes(regimes.low.shape[1])
    summary, (low, high) = new.summaries[0], target_range(as_records(regimes), tally["current"])
    summary["began"], summary["anchor"] = tally["labels"], min(max(target, low), high)
    summary["is_code"], summary["is_response"] = is_code, is_response
    summary["mean"] = new.low[0, 0] = new.high[0, 0] = target
    return Regimes._make([regimes.tally, *map(np.concatenate, zip(regimes[1:], new[1:]))])


def without(regimes: Regimes, k: int, heir: int) -> Regimes:
    """What the tally said of regime k, it says of its `heir`."""
    tally = regimes.tally[0]
    for name in ("current", "previous", "candidate"):
        tally[name] = heir if tally[name] == k else tally[name]
        tally[name] -= tally[name] > k
    return Regimes._make([regimes.tally, *(np.delete(array, k, axis=0) for array in regimes[1:])])


def least_valued(regimes: Regimes) -> int:
    """The smallest of those that are not believed or, failing that, not in force or foretold."""
    view, current = as_records(regimes), regimes.tally["current"][0]
    worth = [
        (k == current, bool(summary.was_foretold), is_believed(view, k), summary.rows)
        for k, summary in enumerate(view.summaries)
    ]
    return worth.index(min(worth))


def nearest_to(regimes: Regimes, k: int) -> int:
    view, mean = as_records(regimes), regimes.summaries["mean"][k]
    distances = [
        np.inf if other == k or summary.is_code else abs(excess(mean, *target_range(view, other)))
        for other, summary in enumerate(view.summaries)
    ]
    return int(np.argmin(distances))


@compiled
def fragment_of(regimes: Regimes, k: int, target: float) -> int:
    """A small regime whose range k's has come to meet, unless it is a much finer one.

    Garbage may be so wide as to hold a real regime, but then that one keeps its own targets.
    """
    low, high = target_range(regimes, k)
    span, most = high - low, min(regimes.summaries[k].rows, FRAGMENT_ROWS)
    for other in range(len(regimes.summaries)):
        summary, (first, last) = regimes.summaries[other], target_range(regimes, other)
        is_near = first <= high and low <= last and last - first <= ALIKE * span
        is_like = span <= ALIKE * (last - first) or summary.rows < LASTING_ROWS
        is_small = other != k and 0 < summary.rows <= most and not summary.is_code
        if is_small and is_near and (is_like or first <= target <= last):
            return other
    return NONE


def take_over(regimes: Regimes, k: int, rows: np.ndarray) -> None:
    """Take another regime's rows, with targets on k's scale, into k's ranges."""
    summary, is_known = regimes.summaries[k], regimes.known[k] > 0
    regimes.low[k] = np.where(
        is_known, np.minimum(regimes.low[k], rows.min(axis=0)), regimes.low[k]
    )
    regimes.high[k] = np.where(
        is_known, np.maximum(regimes.high[k], rows.max(axis=0)), regimes.high[k]
    )
    summary["rows"] += len(rows)
    summary["total"] += (np.exp(rows[:, 0]) if summary["is_log"] else rows[:, 0]).sum()
    summary["mean"] += (rows[:, 0].mean() - summary["mean"]) * len(rows) / summary["rows"]
