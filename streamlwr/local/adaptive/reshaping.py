"""Making room in the state: for more columns, a clock, or longer rings."""

import numpy as np

from ...inputs.schema import Schema
from ...kdtree.capacity import blank_column
from ...kdtree.tree import Tree
from ...numeric.jit import Floats, Ints, Records
from ...numeric.network import carry
from ...numeric.pinning import copy_into
from .disturbance import drift
from .dynamics import carrying
from .dynamics.history import MOST_ROWS, RINGS, History, features_of, set_edges, with_inputs
from .dynamics.labels import MOST_LABELS
from .dynamics.terms import Dynamics, new_dynamics
from .regimes.state import Regimes, new_regimes
from .relation.network import new_smooth
from .state import Parts, State, inputs_of, new_parts, new_state

FIRST_RING = 128
RELEARNED_LABELS = 2000


def widened(old: State, schema: Schema, fills: Floats, options: Records) -> State:
    """A copy for a schema with more columns, in which the rows so far hold `fills`."""
    new = new_state(schema)
    history = _with_rings(new.history, len(old.history.times))
    copy_into(history, old.history._replace(chosen=history.chosen, edges=history.edges))
    added = np.arange(len(old.history.origins), len(history.origins))
    chosen = np.append(old.history.chosen, added) if len(old.history.chosen) else added[:0]
    history = _with_chosen(history, chosen, options)
    copy_into(new.screening, old.screening)
    count, columns = old.regimes.low.shape
    by_regime = (np.repeat(array, count, axis=0) for array in new_regimes(len(schema.sources))[1:])
    regimes = Regimes._make([old.regimes.tally.copy(), *by_regime])
    copy_into(regimes, old.regimes)
    parts = tuple(_widened(each, old.history, schema, history, options) for each in old.parts)
    for column, fill in enumerate(fills, columns):
        regimes.low[:, column] = regimes.high[:, column] = regimes.opening[:, column] = fill
        is_unknown = schema.markers[column] > 0 or schema.columns[column - 1].kind == "number"
        regimes.known[:, column] = 0 if is_unknown else regimes.summaries["rows"]
        for each in parts:
            drift.blank(each.drift, column, fill)
    return State(regimes, history, new.screening, old.ignores_labels, parts)


def _widened(
    old: Parts, old_history: History, schema: Schema, history: History, options: Records
) -> Parts:
    new = new_parts(schema, history if len(old.dynamics.scales) else None)
    if len(old.relation.smooth.network.line):
        new = with_network(new)
    smooth, inputs = new.relation.smooth, np.arange(len(old.relation.order.changes))
    copy_into((new.relation, new.drift), (old.relation, old.drift))
    carry(old.relation.smooth.network, smooth.network, inputs, inputs)
    dynamics = _relearning(old.dynamics, new.dynamics, options)
    if len(history.edges) == len(old_history.edges):  # More inputs may get fewer windows.
        dynamics.progress[:] = old.dynamics.progress
        carrying.carry_over(old.dynamics, old_history, dynamics, history)
    return old._replace(relation=new.relation, drift=new.drift, dynamics=dynamics)


def _relearning(old: Dynamics, new: Dynamics, options: Records) -> Dynamics:
    """The new dynamics, set to learn the latest labels again."""
    count = old.labels.tally["count"][0]
    new.progress["behind"] = behind = min(count, RELEARNED_LABELS * (options["memory"] != 0))
    new.progress["first"] = count - behind
    return new._replace(labels=old.labels, stacks=old.stacks)


def _with_chosen(history: History, chosen: Ints, options: Records) -> History:
    history = with_inputs(history, chosen)
    step = history.clock["step"][0] if options["memory_in_seconds"] else 1.0
    set_edges(history, options["memory"] / (step or 1.0))
    return history


def with_chosen(old: State, chosen: Ints, options: Records) -> State:
    """With the dynamics laid out for other inputs."""
    history, parts = _with_chosen(old.history, chosen, options), list(old.parts)
    for k, each in enumerate(parts):
        if len(each.dynamics.scales):
            new = new_dynamics(*features_of(history))
            parts[k] = each._replace(dynamics=_relearning(each.dynamics, new, options))
    return old._replace(history=history, parts=tuple(parts))


def with_network(old: Parts) -> Parts:
    smooth = new_smooth(len(old.relation.order.changes), True)
    return old._replace(relation=old.relation._replace(smooth=smooth))


def with_clock(old: Parts, schema: Schema, history: History) -> Parts:
    new = new_parts(schema, history)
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
