"""A row on its way in: its regime, whether there is room for it, and its place in the history."""

import math

from ...inputs.limits import LARGEST
from ...kdtree.insert import has_room
from ...kdtree.tree import overall
from ...numeric.jit import Floats, Ints, Records, compiled, merged
from ..steps import LEARN, OBSERVE, PREDICT, expand
from .dynamics.history import MOST_ROWS, latest_time, present_inputs
from .dynamics.labels import MOST_LABELS
from .dynamics.prediction import simulate
from .dynamics.recording import follow_clock, own_time, recall_inputs, record
from .regimes.assignment import assign, novelty_of, on_scale
from .regimes.codes import OVERLOAD, is_code
from .regimes.features import note_far, screen
from .regimes.gate import choose
from .regimes.state import NONE, is_believed
from .relation.network import FIRST_ROWS
from .relation.state import is_outgrown
from .relation.unknowns import fill
from .state import (
    AS_GIVEN,
    CLOCK,
    FIRST_READING,
    LONGER_RING,
    MARKER,
    MORE_NODES,
    MORE_SCRATCH,
    NETWORK,
    NEW_REGIME,
    NOTHING,
    SCREENING,
    Model,
)


@compiled
def mark_gaps(markers: Ints, codes_too: bool, row: Floats) -> None:
    for c in range(1, len(row)):
        if 0 < markers[c] < len(row):
            row[markers[c]] = math.isnan(row[c]) or (codes_too and is_code(row[c]))


@merged
def read_row(model: Model, numbers: Floats, request: Records) -> None:
    """Make `scratch.given` the row that a step's numbers stand for."""
    scratch = model.scratch
    if scratch.plan[0].source == AS_GIVEN:
        expand(numbers, scratch.sources, scratch.given)
        if request.action != OBSERVE:
            recall_inputs(
                model.history, scratch.sources, request.time, scratch.terms, scratch.given
            )
    else:
        for c in range(len(scratch.given)):  # A marker may have been added since.
            scratch.given[c] = numbers[c] if c < len(numbers) else 0.0
    mark_gaps(scratch.fit.markers, True, scratch.given)


@merged
def route(model: Model, action: int) -> bool:
    """Plan which regimes answer the row, and which has its target. Returns if that is suspect."""
    regimes, plan, row = model.regimes, model.scratch.plan[0], model.scratch.given
    plan.first = plan.home = plan.source if plan.source >= 0 else regimes.tally[0].current
    plan.second = NONE
    if plan.source >= 0:
        return False
    if len(regimes.summaries) > 1:
        plan.first, plan.second, plan.share = choose(regimes, row)
    if math.isnan(row[0]) or action == OBSERVE:
        return False
    options = model.scratch.options[0]
    if not (options.guard and (options.splits or is_code(row[0]))):
        # Only a log scale can fail to hold a target.
        is_held = not math.isnan(on_scale(regimes, plan.home, row[0]))
        plan.home = plan.home if is_held else assign(regimes, row[0])
        return False
    if action == LEARN:
        plan.novelty = novelty_of(regimes, plan.home, model.scratch.terms.inputs, row)
    row[0] = math.copysign(OVERLOAD, row[0]) if abs(row[0]) > LARGEST else row[0]
    plan.home = assign(regimes, row[0])
    is_expected = plan.home == plan.first or plan.home == plan.second
    return bool(plan.home == NONE or not (is_expected or is_believed(regimes, plan.home)))


@compiled
def screen_row(model: Model, is_query: bool) -> None:
    """Make `scratch.row` the given one as a regime takes it."""
    scratch, k = model.scratch, model.number[0]
    for c in range(len(scratch.row)):
        scratch.row[c] = scratch.given[c]
    scratch.row[0] = on_scale(model.regimes, k, scratch.given[0])
    if scratch.options[0].guard:
        screen(model.regimes, k, scratch.terms.inputs, is_query, scratch.row)
    mark_gaps(scratch.fit.markers, False, scratch.row)


@merged
def find_need(model: Model, action: int, time: float) -> int:
    """What Python must do before a regime can keep the row."""
    scratch, history, labels = model.scratch, model.history, model.dynamics.labels
    plan, k, rows = scratch.plan[0], model.number[0], model.tree.header[0].arrivals
    if history.clock[0].rows == len(history.times) < MOST_ROWS and not math.isnan(time):
        return LONGER_RING
    if model.screening.wait[0] <= 0:  # Before the next row, whether that is observed first or not
        return SCREENING
    if action != LEARN:
        return NOTHING
    if plan.home == NONE:
        return NEW_REGIME
    if rows and not (math.isnan(time) or len(model.dynamics.scales)):
        return CLOCK
    if labels.tally[0].count == len(labels.ring) < MOST_LABELS:
        return LONGER_RING
    if is_outgrown(scratch.fit, rows):
        return MORE_SCRATCH
    if rows >= FIRST_ROWS and not len(model.relation.smooth.network.line):
        return NETWORK
    screen_row(model, False)
    for c in scratch.terms.inputs:
        plan.column, value = c, scratch.row[c]
        if math.isnan(value):
            if not scratch.fit.markers[c]:
                return MARKER
        elif rows and not model.regimes.known[k, c] and model.regimes.low[k, c] != value:
            return FIRST_READING
    return NOTHING if has_room(model.tree) else MORE_NODES


@merged
def keep_time(model: Model, action: int, time: float) -> bool:
    """Put a time on the history's clock. Returns whether earlier dates have turned out wrong."""
    history, plan, clock = model.history, model.scratch.plan[0], model.history.clock[0]
    is_past = time + clock.shift <= latest_time(history)
    is_known = action == LEARN and is_past and (clock.is_observed or plan.source != AS_GIVEN)
    has_returned = False
    if action != PREDICT and not (is_known or math.isnan(time)):
        has_returned = follow_clock(history, time)
    plan.time = own_time(history, time)
    return has_returned


@merged
def observe(model: Model, in_force: Model, action: int) -> None:
    """Add the row to the history as its regime takes it, and the simulation's output for it."""
    scratch, history, k = model.scratch, model.history, model.number[0]
    row, filled, work, time = scratch.row, scratch.filled, scratch.terms, scratch.plan[0].time
    screen_row(model, False)
    if action == OBSERVE:
        note_far(model.regimes, k, work.inputs, scratch.given, row)
    has_gaps, header = False, model.tree.header[0]
    for c in range(1, len(row)):
        has_gaps |= math.isnan(row[c])
    if has_gaps:
        overall(model.tree, header.now, scratch.whole, 0, scratch.spare)
    fill(row, scratch.whole, scratch.fit.markers, max(header.arrivals, 1), scratch.filling, filled)
    current = in_force.number[0]
    simulated = model.regimes.summaries[current].mean
    if len(in_force.dynamics.scales):
        low, high = model.regimes.low[current], model.regimes.high[current]
        simulated = simulate(in_force.dynamics, history, low, high, row, filled, time, work)
    present_inputs(history, work.inputs, row, filled, time, work.present)
    record(history, time, row, simulated, scratch.options[0], work)
    history.clock[0].is_observed = action == OBSERVE
