"""The self-tuning model's entry points. A label is tested first, and then learned."""

import math

import numba
import numpy as np

from ...inputs.schema import Schema
from ...kdtree.capacity import EMPTY_TREE
from ...kdtree.insert import insert
from ...kdtree.tree import decay, overall, stamp_of_query
from ...numeric.jit import Ints, entry_point
from ...numeric.pinning import Layout
from ..steps import LEARN, OBSERVE, PREDICT, Model, unpin_steps
from .describe import describe_relation, finish_joint, note_change, nudge
from .experts import consult_history, set_experts
from .forecast import answer_blindly, forecast
from .gaps import bank_for
from .guard import is_code
from .intake import finish_row, judge_target, needs_upkeep, offer, read_step, set_markers
from .joint import describe_remainder
from .learning import (
    IDLE_REPEATS,
    count_hidden,
    follow_drift,
    is_repeat,
    note_order,
)
from .linear import forget
from .options import OPTIONS, no_beliefs
from .recording import add_label, note_interval, note_lateness
from .relation import (
    count_terms,
    measure,
    set_metric,
    was_examined,
)
from .stages import examine, learn_relation, observe, rehearse
from .state import new_scratch, new_state
from .teaching import catch_up, teach
from .timing import clock_query, follow_clock
from .witnesses import DOUBTED


def _example() -> Model:
    schema = Schema((), 1, True)
    scratch = new_scratch(schema, np.zeros(1, OPTIONS), no_beliefs(1))
    return Model(EMPTY_TREE, schema.sources, new_state(schema), scratch)


MODEL = Layout(_example)
unpin_model = MODEL.unpin


@entry_point
def run(pinned_model: Ints, pinned_steps: Ints, start: int, stop: int) -> int:
    """Take steps until `stop`, and return -1; or return the step to resume at after upkeep."""
    model, steps = unpin_model(pinned_model), unpin_steps(pinned_steps)
    tree, state, scratch = model.tree, model.state, model.scratch
    header, moment, guard = tree.header[0], scratch.moment[0], state.guard
    counts, progress = guard.counts[0], state.running.progress[0]
    step = start
    while step < stop or counts.released:
        # The next row is one that the guard has released to be learned, or else the next step's.
        rows, is_released = header.arrivals, counts.released > 0
        if is_released:
            place, out = guard.queue[counts.done], scratch.rehearsal[0]
            action, row, time = LEARN, guard.rows[place], guard.times[place]
        else:
            request, out = steps.requests[step], steps.forecasts[step]
            action, row, time = request.action, scratch.given, request.time
        if action != PREDICT and needs_upkeep(tree, state, scratch, row, time, is_released):
            return step
        if action != PREDICT:
            catch_up(state, scratch)
        if not is_released:
            read_step(state, scratch, model.sources, steps.rows[step], action, time)
            step += 1
        set_markers(scratch.markers, row)

        is_new = False
        if action == OBSERVE or is_released:
            is_new = follow_clock(state, scratch, time, is_released)
        else:
            clock_query(state, scratch, time)
        # While labels are late, an observed row gets a forecast, to be scored when its label comes.
        is_asked = action == PREDICT or (action == OBSERVE and is_new and progress.is_late != 0)
        now, hidden = stamp_of_query(header, time), count_hidden(tree, state, scratch)
        is_wanted = is_asked or is_released or (action == LEARN and is_code(row[0]))
        if rows and is_wanted and not was_examined(scratch, row, now, hidden):
            examine(tree, state, scratch, row, now, hidden)

        if action != OBSERVE and not is_released:
            far, verdict = judge_target(tree, state, scratch, row)
            out.suspect = far != 0.0 and verdict == DOUBTED
            if action == LEARN:
                offer(state, scratch, row, steps.requests[step - 1], far, verdict, rows)
                continue
        if is_new:
            observe(tree, state, scratch, row, now)
        if not (is_asked or is_released):
            continue

        target, is_timed = row[0], not math.isnan(moment.time)
        if not rows:
            answer_blindly(state, scratch, row, out)
        elif is_released:
            note_order(tree, state, scratch, target, time)
        is_scored = rows > 0 and (is_asked or not is_repeat(state, row, time))
        if is_scored and (is_timed or moment.steady):
            consult_history(state, scratch)
        if is_asked:
            if rows:
                moment.in_step, lag = True, int(is_timed and state.labels.tally[0].count > 0)
                forecast(state, scratch, lag, bank_for(state, scratch), True, rows, out)
            if action == OBSERVE:
                note_interval(state, scratch, out)
            continue

        weight = guard.queued_weights[counts.done]
        if is_scored:
            error, relative = target - scratch.base[0].value, weight / progress.mean_weight
            is_informative = progress.repeats <= IDLE_REPEATS
            if is_informative:
                rehearse(state, scratch, target, rows)
                error = learn_relation(state, scratch, target, rows)
            follow_drift(state, scratch, error, relative)
            if is_timed:
                note_lateness(state, scratch, target)
                add_label(tree, state, scratch, target)
            if is_timed and is_informative and scratch.options[0].memory != 0:
                teach(state, scratch, target, relative)
        finish_row(state, scratch, row, weight, time, rows)
        before = header.now
        insert(tree, scratch.row, weight, time, True, scratch.fits.block, scratch.spare)
        forget(state.dynamics.linear, decay(before, header.now))
        overall(tree, header.now, scratch.fits.moments, 0, scratch.spare)
        measure(state, scratch)
        set_metric(tree, state, scratch)
    return step if counts.review else -1


@entry_point
def describe(pinned_model: Ints, pinned_steps: Ints) -> None:
    """Leave in the scratch the coefficients' posterior, for the one query that was just run."""
    model, out = unpin_model(pinned_model), unpin_steps(pinned_steps).forecasts[0]
    state, scratch, moment = model.state, model.scratch, model.scratch.moment[0]
    terms, is_timed = count_terms(scratch), not math.isnan(moment.time)
    describe_remainder(scratch.process, scratch.fits, scratch.spreads[0], terms, scratch.joint)
    describe_relation(model.tree.metric, state, scratch, terms)
    for c in range(min(terms, len(scratch.query))):
        nudge(scratch, c, 1.0)
        if is_timed or moment.steady:
            consult_history(state, scratch)
        set_experts(state, scratch, int(is_timed), moment.fade)
        nudge(scratch, c, -1.0)
        note_change(state, scratch, c)
    finish_joint(state, scratch, terms, out)


def compile_describe() -> None:
    """By its types, since a call would have to wait for `run`."""
    describe.compile((numba.intp[::1],) * 2)  # type: ignore[attr-defined]
