"""Making room in the state: for more columns, a clock, or longer rings."""

import numpy as np

from ...inputs.schema import Schema
from ...kdtree.capacity import blank_column
from ...kdtree.tree import Tree
from ...numeric.jit import Floats, Records
from ...numeric.pinning import copy_into
from .disturbance import drift
from .dynamics import carrying
from .dynamics.history import MOST_ROWS, RINGS, History, set_edges
from .dynamics.labels import MOST_LABELS
from .regimes.state import Regimes, new_regimes
from .state import Parts, State, inputs_of, new_parts, new_state

FIRST_RING = 128
RELEARNED_LABELS = 2000


def widened(old: State, schema: Schema, fills: Floats, options: Records) -> State:
    """A copy for a schema with more columns, in which the rows so far hold `fills`."""
    history = _with_rings(new_state(schema).history, len(old.history.times))
    if len(history.edges) == len(old.history.edges):
        copy_into(history, old.history)
    else:  # More inputs get fewer windows.
        copy_into(history, old.history._replace(edges=history.edges))
        step = history.clock["step"][0] if options["memory_in_seconds"] else 1.0
        set_edges(history, options["memory"] / (step or 1.0))
    count, columns = old.regimes.low.shape
    by_regime = (np.repeat(array, count, axis=0) for array in new_regimes(len(schema.sources))[1:])
    regimes = Regimes._make([old.regimes.tally.copy(), *by_regime])
    copy_into(regimes, old.regimes)
    most = RELEARNED_LABELS * (options["memory"] != 0)
    parts = tuple(_widened(each, old.history, schema, history, most) for each in old.parts)
    for column, fill in enumerate(fills, columns):
        regimes.low[:, column] = regimes.high[:, column] = regimes.opening[:, column] = fill
        is_unknown = schema.markers[column] > 0 or schema.columns[column - 1].kind == "number"
        regimes.known[:, column] = 0 if is_unknown else regimes.summaries["rows"]
        for each in parts:
            drift.blank(each.drift, column, fill)
    return State(regimes, history, old.ignores_labels, parts)


def _widened(
    old: Parts, old_history: History, schema: Schema, history: History, most: int
) -> Parts:
    new = new_parts(schema, len(old.dynamics.scales) > 0)
    copy_into((new.relation, new.drift), (old.relation, old.drift))
    dynamics = new.dynamics._replace(labels=old.dynamics.labels, stacks=old.dynamics.stacks)
    if len(history.edges) == len(old_history.edges):
        dynamics.progress[:] = old.dynamics.progress
        carrying.carry_over(old.dynamics, old_history, dynamics, history)
    else:  # The fits start again, on the latest labels.
        count = dynamics.labels.tally["count"][0]
        dynamics.progress["behind"] = behind = min(count, most)
        dynamics.progress["first"] = count - behind
    return old._replace(relation=new.relation, drift=new.drift, dynamics=dynamics)


def with_clock(old: Parts, schema: Schema) -> Parts:
    new = new_parts(schema, is_clocked=True)
    copy_into(new.predictive, old.predictive)
    return new._replace(relation=old.relation, drift=old.drift)


def with_room(state: State) -> State:
    """With each ring that is full made longer."""
    history, parts = state.history, list(state.parts)
    if history.clock["rows"][0] == len(history.times) < MOST_ROWS:
        history = _with_rings(history, max(2 * len(history.times), FIRST_RING))
    for k, each in enumerate(parts):
        labels = each.dynamics.labels
        if labels.tally["count"][0] == len(labels.ring) < MOST_LABELS:
            labels = labels._replace(
                ring=_lengthened(labels.ring, max(2 * len(labels.ring), FIRST_RING))
            )
            parts[k] = each._replace(dynamics=each.dynamics._replace(labels=labels))
    return state._replace(history=history, parts=tuple(parts))


def _with_rings(history: History, length: int) -> History:
    rings = {name: _lengthened(getattr(history, name), length) for name in RINGS}
    return history._replace(**rings)


def _lengthened(ring: np.ndarray, length: int) -> np.ndarray:
    longer = np.zeros((length, *ring.shape[1:]), ring.dtype)
    longer[: len(ring)] = ring
    return longer


def blank(tree: Tree, state: State, schema: Schema, k: int, column: int, value: float) -> None:
    """Make an input read, in regime k, as if it had always held one value."""
    state.regimes.low[k, column] = state.regimes.high[k, column] = value
    parts, at = state.parts[k], inputs_of(schema).tolist().index(column)
    blank_column(tree, column, value)
    drift.blank(parts.drift, column, value)
    carrying.blank(parts.dynamics, state.history, at, value)
    parts.relation.order.last_row[column], parts.relation.order.changes[column] = np.nan, 0.0
