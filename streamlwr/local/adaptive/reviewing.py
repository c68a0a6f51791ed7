"""Upkeep of the regimes that is too rare to compile. None of it looks at many rows."""

from typing import TYPE_CHECKING

import numpy as np

from ...kdtree.capacity import blank_column, with_rows
from ...kdtree.knowledge import cells_of
from ...numeric.pinning import as_records
from .dynamics.recording import is_swamped, mend_input
from .regimes.features import REACH, has_new_range
from .regimes.merging import fragment_of, nearest_to, take_over
from .regimes.opening import (
    LAST_SCALING,
    fills_decades,
    is_opening_due,
    is_scale_in_doubt,
    sound_range,
)
from .regimes.state import LASTING_ROWS, MOST_REGIMES, NONE, OPENING_ROWS
from .relearning import learn_stored, part, start_again
from .reshaping import blank
from .state import AS_GIVEN, inputs_of

if TYPE_CHECKING:
    from .engine import AdaptiveEngine

RELEARNED_ROWS = 256  # At most, which takes as long as a few dozen milliseconds


def review(engine: "AdaptiveEngine") -> None:
    """Of the regime that has just had a label."""
    tally = engine.state.regimes.tally[0]
    tally["review"], k, target = False, int(tally["previous"]), float(engine.scratch.given[0])
    if engine.source != AS_GIVEN:
        return
    if engine.screens_glitches:
        _judge_inputs(engine, k)
    if engine.options["splits"][0]:
        _judge_targets(engine, k)
    regimes, k = as_records(engine.state.regimes), int(tally["previous"])
    if tally["run"] >= LASTING_ROWS and k == tally["candidate"] != tally["current"]:
        is_surplus = len(engine.trees) > MOST_REGIMES and all(
            regimes.summaries.rows >= LASTING_ROWS
        )
        heir = engine.current if regimes.summaries[k].is_response else nearest_to(regimes, k)
        if not ((regimes.summaries[k].is_response or is_surplus) and _merge(engine, k, heir)):
            tally["current"] = k
    elif (fragment := fragment_of(regimes, k, target)) != NONE:
        _merge(engine, fragment, k)


def _merge(engine: "AdaptiveEngine", k: int, heir: int) -> bool:
    """Store a small regime's rows in another, unless that one's scale cannot hold them."""
    rows, regimes = engine.latest_rows(k, LAST_SCALING), engine.state.regimes
    if regimes.summaries["is_log"][heir]:
        if (rows.values[:, 0] <= 0).any():
            return False
        rows.values[:, 0] = np.log(rows.values[:, 0])
    for column in np.flatnonzero(regimes.known[heir] == 0):
        rows.values[:, column] = regimes.low[heir, column]
    folded = regimes.summaries["rows"][k] - len(rows.values)
    regimes.tally["dropped"] += folded
    if len(rows.values):
        take_over(regimes, heir, rows.values)
        engine.trees[heir] = with_rows(engine.trees[heir], rows)
    engine.remove_regime(k, heir)
    return True


def _judge_inputs(engine: "AdaptiveEngine", k: int) -> None:
    """Their first values, any that has a new range, and what they have left in the history."""
    glitches = {}
    for at, column in enumerate(inputs_of(engine.schema)):
        regimes, history = as_records(engine.state.regimes), as_records(engine.state.history)
        low, high = regimes.low[k, column], regimes.high[k, column]
        if regimes.known[k, column] == OPENING_ROWS:
            regimes.known[k, column] += 1
            if (sound := sound_range(regimes.opening[k, column])) != (low, high):
                glitches[column] = low, high = sound
                first = regimes.opening[k, column]
                regimes.tally.blanked += np.count_nonzero((first < low) | (first > high))
        elif has_new_range(regimes, k, column):
            _start_input(engine, k, column, regimes.far[k, column].value)
        if k == engine.current and (column in glitches or is_swamped(history, at, high - low)):
            room = REACH * (high - low)
            mend_input(engine.state.history, at, low - room, high + room)
    cells = cells_of(engine.trees[k]) if glitches else None
    if cells and not len(cells.counts) and regimes.summaries[k].rows <= RELEARNED_ROWS:
        rows = engine.latest_rows(k, LAST_SCALING)
        for column, (low, high) in glitches.items():
            rows.values[
                (rows.values[:, column] < low) | (rows.values[:, column] > high), column
            ] = np.nan
        start_again(engine, k, rows, cells, RELEARNED_ROWS)
        return
    for column, (low, high) in glitches.items():
        _start_input(engine, k, column, (low + high) / 2)


def _start_input(engine: "AdaptiveEngine", k: int, column: int, value: float) -> None:
    """Make an input unknown in a regime's rows so far, as if it were new."""
    engine.mark_gaps(column)
    regimes, marker = engine.state.regimes, engine.schema.markers[column]
    blank(engine.trees[k], engine.state, engine.schema, k, column, value)
    regimes.known[k, column] = regimes.far[k, column] = 0
    if marker < len(engine.schema.markers):
        blank_column(engine.trees[k], marker, 1.0)
        regimes.high[k, marker] = 1.0


def _judge_targets(engine: "AdaptiveEngine", k: int) -> None:
    """Move to a log scale; or move the glitches among the first targets to regimes of their own."""
    regimes = as_records(engine.state.regimes)
    summary = regimes.summaries[k]
    is_opening = is_opening_due(regimes, k)
    if not (is_opening or is_scale_in_doubt(regimes, k)) or len(cells_of(engine.trees[k]).counts):
        return
    rows, cells = engine.latest_rows(k, LAST_SCALING), cells_of(engine.trees[k])
    if len(targets := rows.values[:, 0]) < OPENING_ROWS / 2:  # The rest are forgotten.
        return
    if engine.prior is None and fills_decades(targets):
        summary.is_log = True
        start_again(engine, k, rows, cells, RELEARNED_ROWS)
    elif is_opening and engine.screens_glitches:
        low, high = sound_range(targets)
        is_sound = (low <= targets) & (targets <= high)
        # After the first opening, a run of them was let in as a response. Scattered ones were not.
        is_run = np.count_nonzero(np.diff(is_sound)) < np.count_nonzero(~is_sound)
        if is_sound.all() or (is_run and is_sound[:OPENING_ROWS].all()):
            return
        start_again(engine, k, part(rows, is_sound), cells, RELEARNED_ROWS)
        for strays in (part(rows, targets < low), part(rows, targets > high)):
            if len(strays.values):
                learn_stored(engine, engine.add_regime(strays.values[0, 0]), strays)
