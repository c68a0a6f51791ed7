"""A row on its way in: whether there is room for it, and what the guard makes of it."""

import math

from ...kdtree.insert import has_room
from ...kdtree.tree import Tree
from ...numeric.jit import Floats, Ints, Records, compiled
from ..steps import LEARN, OBSERVE, expand
from .admission import admit, open_episode, screen_features, trust
from .bounds import note_target
from .guard import CODE_ERRORS, blank_suspects, excess, is_code, is_overload
from .history import MOST_ROWS
from .horizons import OF_RELATION
from .labels import MOST_LABELS
from .learning import is_repeat
from .state import Scratch, State
from .timing import recall_inputs
from .witnesses import LASTS, REAL, hear_witnesses, is_explained


@compiled
def needs_upkeep(
    tree: Tree, state: State, scratch: Scratch, row: Floats, time: float, is_released: bool
) -> bool:
    """Whether Python must review the rows, or make room, before another can be kept."""
    guard, history, labels = state.guard, state.history, state.labels
    is_due = guard.counts[0].review != 0 or (is_released and not has_room(tree))
    scratch.moment[0].is_first = not (len(state.dynamics.scales) or math.isnan(time))
    is_due |= scratch.moment[0].is_first != 0
    is_due |= history.clock[0].rows == len(history.times) < MOST_ROWS
    is_due |= labels.tally[0].count == len(labels.ring) < MOST_LABELS
    for c in scratch.workshop.inputs:  # A first gap needs a marker, and a first reading a past.
        is_first = tree.header[0].arrivals > 0 and not guard.known[c] and guard.low[c] != row[c]
        is_due |= is_released and (scratch.markers[c] == 0 if math.isnan(row[c]) else is_first)
    return bool(is_due)


@compiled
def read_step(
    state: State, scratch: Scratch, sources: Ints, numbers: Floats, action: int, time: float
) -> None:
    """Make `scratch.given` the row that a step's numbers stand for."""
    expand(numbers, sources, scratch.given)
    if action != LEARN and scratch.options[0].guard:
        blank_suspects(state.guard, scratch.given)
    if action != OBSERVE:
        recall_inputs(state, scratch, sources, scratch.given, time)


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
    if far == 0.0 and is_code(target):
        expected = scratch.base[0].value
        saturates = guard.high[0] <= target <= expected or expected <= target <= guard.low[0]
        if abs(target - expected) > CODE_ERRORS * usual and not saturates:
            far = target - expected
    if far == 0.0:
        return far, REAL
    verdict, occasions = hear_witnesses(guard, 0, target, far)
    if verdict != REAL and occasions > 2 and not is_overload(target):
        scored = state.running.progress[0].scored
        if is_explained(guard, tree, state.drift, state.running.changes, scored, row, far):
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
    if is_on:  # A held row's features bear witness at once, and are judged once it is released.
        screen_features(guard, row, rows, True, far == 0.0)
    admit(guard, row, request.weight, request.time, far, verdict, rows)
    for k in range(guard.counts[0].released if far != 0.0 else 0):
        screen_features(guard, guard.rows[guard.queue[k]], rows, False, True)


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
