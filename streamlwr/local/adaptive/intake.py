"""A row on its way in: whether there is room for it, and what the guard makes of it."""

import math

from ...kdtree.tree import Tree
from ...numeric.jit import Floats, Ints, Records, compiled
from .admission import admit, open_episode, screen_features, trust
from .bounds import note_target
from .guard import CODE_ERRORS, excess, is_code, is_overload
from .history import (
    MOST_ROWS,
)
from .horizons import OF_RELATION
from .labels import MOST_LABELS
from .learning import is_repeat
from .state import Scratch, State
from .witnesses import LASTS, REAL, hear_witnesses, is_explained


@compiled
def is_full(state: State) -> bool:
    """Whether a ring must grow before the next row."""
    rows, labels = state.history.clock[0].rows, state.labels.tally[0].count
    return bool(
        rows == len(state.history.times) < MOST_ROWS
        or labels == len(state.labels.ring) < MOST_LABELS
    )


@compiled
def lacks_column(state: State, scratch: Scratch, row: Floats, rows: int) -> bool:
    """Whether a feature has its first gap here, and needs a marker; or its first reading."""
    for c in scratch.workshop.inputs:
        is_first = rows > 0 and not state.guard.known[c] and state.guard.low[c] != row[c]
        if scratch.markers[c] == 0 if math.isnan(row[c]) else is_first:
            return True
    return False


@compiled
def set_markers(markers: Ints, row: Floats) -> None:
    for c in range(1, len(row)):
        if 0 < markers[c] < len(row):
            row[markers[c]] = math.isnan(row[c])


@compiled
def judge_target(tree: Tree, state: State, scratch: Scratch, row: Floats) -> tuple[float, int]:
    """How far out the target is, or 0 if it is not suspect; and the guard's verdict on it."""
    guard, target, usual = state.guard, row[0], state.horizons.sizes[OF_RELATION].usual
    if not scratch.options[0].guard:
        return 0.0, REAL
    far = excess(guard, 0, target, usual)
    if far == 0.0 and is_code(target) and abs(target - scratch.base[0].value) > CODE_ERRORS * usual:
        far = target - scratch.base[0].value
    if far == 0.0:
        return far, REAL
    verdict, occasions = hear_witnesses(guard, 0, target, far)
    if verdict != REAL and occasions > 2 and not is_overload(target):
        scored = state.running.progress[0].scored
        if is_explained(guard, tree, state.drift, scored, row, far, occasions):
            return far, REAL
    return far, verdict


@compiled
def offer(
    state: State,
    scratch: Scratch,
    row: Floats,
    request: Records,
    far: float,
    verdict: int,
    rows: int,
) -> None:
    """Hand a judged row to the guard, which queues whatever is now to be learned."""
    guard, is_on = state.guard, scratch.options[0].guard
    if verdict == LASTS:
        open_episode(guard, 0, rows, state.horizons.sizes[OF_RELATION].usual)
    if is_on and far == 0.0:
        screen_features(guard, row, rows, True)
    admit(guard, row, request.weight, request.time, far, verdict, rows)
    released = guard.counts[0].released
    for k in range(released if far != 0.0 else 0):
        screen_features(guard, guard.rows[guard.queue[k]], rows, k == released - 1)


@compiled
def finish_row(
    state: State, scratch: Scratch, row: Floats, weight: float, time: float, rows: int
) -> None:
    """Trust a learned row's values, and make it ready for the store."""
    guard, progress = state.guard, state.running.progress[0]
    if not rows:
        is_repeat(state, row, time)
    scratch.row[0], scratch.base[0].valid = row[0], False
    progress.mean_weight += (weight - progress.mean_weight) / (rows + 1)
    trust(guard, row, rows + 1, scratch.options[0].guard != 0)
    note_target(state.piles, row[0], guard.low[0], guard.high[0])
