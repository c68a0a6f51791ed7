"""Warming new parts on retained rows: after a review, and for a file that lacks them."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ...inputs.schema import NUMBER
from ...kdtree.capacity import emptied, rebuilt
from ...kdtree.knowledge import Cells, Rows
from ...numeric.jit import Floats
from ..steps import LEARN, OBSERVE, STEPS, Steps, new_steps
from .guard import WARM_UP
from .state import categories_of, inputs_of, new_state

if TYPE_CHECKING:
    from .engine import AdaptiveEngine

WARMING_ROWS = 4000
Group = TypeVar("Group", Rows, Cells)


def part(group: Group, at: np.ndarray | slice) -> Group:
    return type(group)(*(array[at] for array in group))  # type: ignore[arg-type]


def observed_rows(engine: "AdaptiveEngine") -> tuple[Floats, Floats]:
    """The history as rows of the store's columns, and their times as the user gave them."""
    history, schema = engine.state.history, engine.schema
    count, length = int(history.clock["rows"][0]), len(history.times)
    slots = np.arange(max(count - length, 0), count) % length
    rows, categories = np.zeros((len(slots), len(schema.sources))), history.categories[slots]
    rows[:, inputs_of(schema)] = np.where(history.read_at > -np.inf, history.values[slots], np.nan)
    rows[:, categories_of(schema)] = np.where(categories < 0, np.nan, categories)
    return rows, history.times[slots] - history.clock["shift"][0]


def relearn(
    twin: "AdaptiveEngine", rows: Rows, cells: Cells, observed: tuple[Floats, Floats]
) -> None:
    """Make an engine start afresh: store the older rows as they are, and learn the newer ones.

    Values are NaN where they are to be unknown. Every row from the first such one is learned.
    """
    schema, blanked = twin.schema, np.flatnonzero(np.isnan(rows.values).any(axis=1))
    first = min(max(len(rows.values) - WARMING_ROWS, 0), *blanked[:1], len(rows.values))
    old, new = part(rows, slice(first)), part(rows, slice(first, None))
    empty, twin.state = emptied(twin.tree), new_state(schema)
    header, guard = empty.header, twin.state.guard
    header["arrivals"] = count = max(twin.arrivals - len(new.values), 0) * bool(
        first or len(cells.counts)
    )
    header["now"] = (
        new.stamps[0] if count and len(new.values) else twin.tree.header["now"] * bool(count)
    )
    if count:
        stored = np.vstack([old.values, cells.mean[:, : len(schema.sources)]])
        guard.low[:], guard.high[:] = stored.min(axis=0), stored.max(axis=0)
        guard.known[:] = max(count, WARM_UP + 1)
        variances = stored.var(axis=0)
        empty.metric[:] = np.divide(
            1.0, variances, np.zeros_like(variances), where=variances > 1e-150
        )
        twin.state.running.progress["mean_weight"] = (
            np.mean(rows.weights) if len(rows.weights) else 1.0
        )
    twin.tree = rebuilt(empty, old, cells)

    steps = _in_time_order(new, *observed)
    for column, marker in enumerate(schema.markers):
        if 0 < marker < len(schema.markers):
            steps.rows[steps.rows[:, marker] == 1, column] = np.nan
    categories = steps.rows[:, categories_of(schema)]  # An unknown one was stored as its mean.
    steps.rows[:, categories_of(schema)] = np.where(categories % 1, np.nan, categories)
    sources = np.column_stack([np.arange(len(schema.sources)), schema.sources[:, 1]])
    sources[sources[:, 1] >= 0, 1] = NUMBER
    with twin.unguarded(sources):
        twin.run(STEPS.pin(steps), 0, len(steps.rows))


def _in_time_order(labelled: Rows, observed: Floats, times: Floats) -> Steps:
    """The labels in their order, with the observed rows among them."""
    clock = np.fmax.accumulate(np.append(-np.inf, labelled.times))[1:]
    is_wanted = times >= np.min(labelled.times, where=~np.isnan(labelled.times), initial=np.inf)
    observed, times = observed[is_wanted], times[is_wanted]
    turns = np.append(np.searchsorted(clock, times) - 0.5, np.arange(len(clock)))
    order = np.argsort(turns, kind="stable")
    steps = new_steps(len(order), observed.shape[1])
    steps.rows[:] = np.vstack([observed, labelled.values])[order]
    steps.requests["action"] = np.where(order < len(times), OBSERVE, LEARN)
    steps.requests["weight"] = np.append(np.zeros(len(times)), labelled.weights)[order]
    steps.requests["time"] = np.append(times, labelled.times)[order]
    return steps
