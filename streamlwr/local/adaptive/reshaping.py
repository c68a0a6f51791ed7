"""Making room in the state, and checking one that came from a file."""

import math

import numpy as np

from ...inputs.schema import Schema
from ...numeric.checks import require
from ...numeric.jit import Floats, Records
from ...numeric.pinning import arrays
from .carrying import carry_over
from .dynamics import new_dynamics
from .guard import WITNESSES
from .history import MOST_ROWS, RINGS, History, features_of, set_edges
from .horizons import FIRST_TIMED, HORIZONS
from .labels import MOST_LABELS
from .state import State, new_state

FIRST_RING = 128
RELEARNED_LABELS = 2000


def widened(old: State, schema: Schema, fills: Floats, options: Records, rows: int) -> State:
    """A copy for a schema with more columns, in which the `rows` so far hold `fills`."""
    state = new_state(schema, len(old.dynamics.scales) > 0)
    history = _with_rings(state.history, len(old.history.times))
    state = state._replace(history=history, labels=old.labels, horizons=old.horizons)
    for (path, new), (_, kept) in zip(arrays(state), arrays(old)):
        if not path.startswith((".dynamics", ".history.edges")):
            new[tuple(map(slice, kept.shape))] = kept
    if len(history.edges) == len(old.history.edges):
        history.edges[:] = old.history.edges
        carry_over(old.dynamics, old.history, state.dynamics, history)
    else:  # More inputs get fewer windows, so the fits start again, on the latest labels.
        count, progress = old.labels.tally["count"][0], state.dynamics.progress
        progress["behind"] = min(count, RELEARNED_LABELS) * (options["memory"] != 0)
        progress["first"] = count - progress["behind"]
        step = history.clock["step"][0] if options["memory_in_seconds"] else 1.0
        set_edges(history, options["memory"] / (step or 1.0))
    for column, fill in enumerate(fills, len(old.guard.low)):
        blank(state, column, fill)
        is_unknown = schema.markers[column] > 0 or schema.columns[column - 1].kind == "number"
        state.guard.rows[:, column] = np.nan if is_unknown else fill
        state.guard.known[column] = 0 if is_unknown else rows
        state.guard.early[:, column], state.running.last_row[column] = fill, np.nan
    return state


def with_dynamics(state: State) -> State:
    if len(state.dynamics.scales):
        return state
    return state._replace(dynamics=new_dynamics(*features_of(state.history)))


def with_room(state: State) -> State | None:
    """With a ring that is full made longer; or None if there is none."""
    history, labels = state.history, state.labels
    if history.clock["rows"][0] == len(history.times) < MOST_ROWS:
        return state._replace(history=_with_rings(history, _next_length(history.times)))
    if labels.tally["count"][0] == len(labels.ring) < MOST_LABELS:
        ring = _lengthened(labels.ring, _next_length(labels.ring))
        products = _lengthened(state.horizons.error_products, HORIZONS)
        horizons = state.horizons._replace(error_products=products)
        return state._replace(labels=labels._replace(ring=ring), horizons=horizons)
    return None


def _next_length(ring: np.ndarray) -> int:
    return max(2 * len(ring), FIRST_RING)


def _with_rings(history: History, length: int) -> History:
    rings = {name: _lengthened(getattr(history, name), length) for name in RINGS}
    return history._replace(**rings)


def _lengthened(ring: np.ndarray, length: int) -> np.ndarray:
    longer = np.zeros((length, *ring.shape[1:]), ring.dtype)
    longer[: len(ring)] = ring
    return longer


def blank(state: State, column: int, value: float) -> None:
    """Make a column read as if it had always held one value."""
    drift, term = state.drift, column + 1
    state.guard.low[column] = state.guard.high[column] = value
    drift.rows[column] = drift.moments.mean[0, term] = value
    drift.trends[:, term] = drift.moments.cov[0, term] = drift.moments.cov[0, :, term] = 0.0
    drift.factor[column] = drift.factor[:, column] = 0.0


def check(state: State) -> None:
    """Compiled code follows these counts without checking bounds."""
    guard, history, labels = state.guard, state.history, state.labels
    counts, progress = guard.counts[0], state.dynamics.progress[0]
    require(0 <= counts["done"] <= counts["released"] <= len(guard.queue), "queue")
    require(counts["done"] < counts["released"] or not counts["released"], "queue")
    require((guard.queue >= 0) & (guard.queue <= WITNESSES), "queue")
    require((guard.next_place >= 0) & (guard.next_place < WITNESSES) & (guard.known >= 0), "guard")
    require(
        len(state.horizons.error_products) == (HORIZONS if len(labels.ring) > 1 else FIRST_TIMED),
        "horizons",
    )
    is_clocked = history.clock["rows"][0] or labels.tally["count"][0]
    require(len(state.dynamics.scales) > 0 or not is_clocked, "dynamics")
    require(len({len(getattr(history, name)) for name in RINGS}) == 1, "history")
    rings = (
        (history.clock["rows"], history.times, MOST_ROWS),
        (labels.tally["count"], labels.ring, MOST_LABELS),
    )
    for count, ring, most in rings:
        require(
            len(ring).bit_count() == 1
            and 0 <= count[0] <= (math.inf if len(ring) == most else len(ring)),
            "rings",
        )
    require(
        0 <= progress["first"] <= labels.tally["count"][0] <= state.running.progress["scored"][0],
        "counts",
    )
    require(np.isfinite(history.times).all() and np.isfinite(labels.ring["time"]).all(), "times")
    require(0 <= progress["behind"] <= min(labels.tally["count"][0], RELEARNED_LABELS), "counts")
    require(0 <= progress["credit"] < 1 and np.isfinite(history.edges).all(), "counts")
