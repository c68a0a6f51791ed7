"""Teaching a regime rows that were stored: for its opening, or from a file without its state."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ...kdtree.capacity import emptied, rebuilt
from ...kdtree.knowledge import Cells, Rows
from ..steps import LEARN, STEPS, new_steps
from .regimes.state import OPENING_ROWS, new_regimes
from .state import AS_GIVEN, categories_of, inputs_of, new_parts

if TYPE_CHECKING:
    from .engine import AdaptiveEngine

Group = TypeVar("Group", Rows, Cells)


def part(group: Group, at: np.ndarray | slice) -> Group:
    return type(group)(*(array[at] for array in group))  # type: ignore[arg-type]


def learn_stored(engine: "AdaptiveEngine", source: int, rows: Rows) -> None:
    """In the regime `source` or, for STORED, in each row's own. Targets are in the user's units."""
    schema, steps = engine.schema, new_steps(len(rows.values), len(engine.schema.sources))
    steps.rows[:, : rows.values.shape[1]] = rows.values
    for column in inputs_of(schema):
        if 0 < schema.markers[column] < len(schema.markers):
            steps.rows[steps.rows[:, schema.markers[column]] == 1, column] = np.nan
    categories = steps.rows[:, categories_of(schema)]  # An unknown one was stored as its mean.
    steps.rows[:, categories_of(schema)] = np.where(categories % 1, np.nan, categories)
    steps.requests["action"], steps.requests["weight"] = LEARN, rows.weights
    steps.requests["time"] = rows.times
    engine.source = source
    engine.drop_scratch()
    engine.run(STEPS.pin(steps), 0, len(steps.rows))
    engine.source = AS_GIVEN
    engine.drop_scratch()


def start_again(engine: "AdaptiveEngine", k: int, rows: Rows, cells: Cells, newest: int) -> None:
    """Make a regime learn its `newest` rows afresh. Older rows, and cells, are only stored."""
    regimes, first = engine.state.regimes, max(len(rows.values) - newest, 0)
    old, new, summary = (
        part(rows, slice(first)),
        part(rows, slice(first, None)),
        regimes.summaries[k],
    )
    for array, fresh in zip(regimes[2:], new_regimes(regimes.low.shape[1])[2:]):
        array[k] = fresh[0]
    empty, parts = emptied(engine.trees[k]), new_parts(engine.schema)
    summary["rows"] = count = first + cells.counts.sum()
    summary["moves"] = summary["change"] = summary["recent_change"] = 0
    summary["total"] = old.values[:, 0].sum() + cells.counts @ cells.mean[:, 0]
    if count:
        if summary["is_log"]:
            old.values[:, 0] = np.log(old.values[:, 0])
        stored = np.vstack([old.values, cells.mean[:, : regimes.low.shape[1]]])
        regimes.low[k], regimes.high[k] = stored.min(axis=0), stored.max(axis=0)
        regimes.known[k], summary["mean"] = max(count, OPENING_ROWS + 1), stored[:, 0].mean()
        variances = stored.var(axis=0)
        np.divide(1.0, variances, empty.metric, where=variances > 1e-150)
        empty.header["arrivals"] = count
        empty.header["now"] = new.stamps[0] if len(new.values) else engine.trees[k].header["now"]
        parts.relation.usual["mean_weight"] = np.mean(rows.weights) if len(rows.weights) else 1.0
    engine.replace(k, rebuilt(empty, old, cells), parts)
    learn_stored(engine, k, new)
