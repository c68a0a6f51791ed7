"""The self-tuning model's entry points. They get one pinned `Model` for each regime."""

import numba
import numpy as np

from ...inputs.schema import Schema
from ...kdtree.capacity import EMPTY_TREE
from ...kdtree.tree import fill_unknown
from ...numeric.jit import Ints, Records, entry_point, merged
from ...numeric.pinning import Layout
from ..steps import LEARN, OBSERVE, PREDICT, unpin_steps
from .answering import answer, consult_history, fit_relation, place_in_time
from .describing import describe_query
from .dynamics.history import latest_time
from .dynamics.labels import drop_after
from .intake import find_need, keep_time, observe, read_row, route, screen_row
from .learning import catch_up, is_worth_scoring, learn
from .options import OPTIONS
from .predictive.forecast import note_interval
from .predictive.transforms import exponentiate, keep_as_rival, mix_in_rival
from .regimes.state import NONE, believed_mean
from .relation.beliefs import no_beliefs
from .state import Model, model_of, new_scratch, new_state


def _example() -> Model:
    schema = Schema((), 1, True)
    state = new_state(schema)
    scratch = new_scratch(schema, state, np.zeros(1, OPTIONS), no_beliefs(1), True)
    return model_of(0, EMPTY_TREE, state, scratch)


MODEL = Layout(_example)
unpin = MODEL.unpin


@merged
def take_step(model: Model, request: Records, out: Records) -> None:
    """Learn the row in one regime, or write that regime's forecast for it."""
    scratch, history, is_label = model.scratch, model.history, request.action == LEARN
    screen_row(model, not is_label)
    place_in_time(model, is_label)
    is_scored = not is_label or is_worth_scoring(model, request.time)
    if model.tree.header[0].arrivals and is_scored:
        fit_relation(model, request.time, is_label, is_label or request.weight > 0)
        consult_history(model)
    else:
        fill_unknown(scratch.row, model.regimes.low[model.number[0]], scratch.fit.row)
    if is_label:
        learn(model, request, is_scored)
        return
    answer(model, out)
    out.log_scale = out.share = 0.0
    if request.action == OBSERVE:  # While labels are late, its interval is scored when one comes.
        note_interval(
            out, history.intervals[(history.clock[0].rows - 1) & (len(history.times) - 1)]
        )
    elif model.regimes.summaries[model.number[0]].is_log:
        exponentiate(out)


@entry_point
def run(models: Ints, pinned_steps: Ints, start: int, stop: int) -> int:
    """Take steps until `stop`, and return -1; or return the step to resume at after upkeep."""
    shared, steps = unpin(models[0]), unpin_steps(pinned_steps)
    plan, tally, history = shared.scratch.plan[0], shared.regimes.tally[0], shared.history
    for step in range(start, stop):
        request, out = steps.requests[step], steps.forecasts[step]
        action = request.action
        if tally.review:
            return step
        read_row(shared, steps.rows[step], request)
        out.suspect, out.average = route(shared, action), believed_mean(shared.regimes)
        if action != PREDICT:
            plan.need = find_need(unpin(models[max(plan.home, 0)]), action, request.time)
            if plan.need:
                return step

        if keep_time(shared, action, request.time):
            for k in range(len(models)):
                drop_after(unpin(models[k]).dynamics.labels, latest_time(history))
        likeliest, is_new = unpin(models[plan.first]), plan.time > latest_time(history)
        if action != PREDICT and likeliest.dynamics.progress[0].behind:
            catch_up(likeliest)
        if action != PREDICT and is_new:
            observe(likeliest, unpin(models[tally.current]), action)

        turns = plan.second, plan.first  # The likelier goes last, to leave its fit in the scratch.
        if action == LEARN:
            shared.ignores_labels[0], turns = False, (NONE, plan.home)
        elif action == OBSERVE:
            turns = (
                NONE,
                plan.first if is_new and likeliest.predictive.lateness[0].is_late else NONE,
            )
        for k in turns:
            if k != NONE:
                take_step(unpin(models[k]), request, out)
                if k == plan.second and action == PREDICT:
                    keep_as_rival(out)
        if plan.second != NONE and action == PREDICT:
            mix_in_rival(plan.share, shared.regimes.summaries[plan.second].onsets, out)
    return stop if tally.review else -1


@entry_point
def describe(models: Ints, pinned_steps: Ints) -> None:
    """Leave in the scratch the coefficients' posterior, for the one query that was just run."""
    likeliest = unpin(models[unpin(models[0]).scratch.plan[0].first])
    describe_query(likeliest, unpin_steps(pinned_steps).forecasts[0])


def compile_describe() -> None:
    """By its types, since a call would have to wait for `run`."""
    describe.compile((numba.intp[:, ::1], numba.intp[::1]))  # type: ignore[attr-defined]
