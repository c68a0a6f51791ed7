"""What each expert would add to the relation at a query."""

import math

from ...numeric.jit import Floats, compiled
from ...numeric.scalars import clip
from . import dynamics as terms_of
from .calibration import BURST, UNREST, volatility
from .drift import latest_errors, smoother, trend
from .dynamics import (
    ask_network,
    fill_label_terms,
    fill_signals,
    fill_simulated_terms,
    standardise,
)
from .history import fill_windows, locate, present_inputs
from .horizons import (
    BY_LEVEL,
    BY_NETWORK,
    BY_RELATION,
    BY_RESPONSE,
    EXPERTS,
    FREE,
    FREE_ANCHORED,
    FREE_MEMBERS,
    FREE_SLOW,
    LAST_CHANGE,
    LAST_ERROR,
    LAST_TARGET,
    ONE_STEP_LINEAR,
    ONE_STEP_NETWORK,
    RESPONSE_ANCHORED,
    SIMULATED,
    SIMULATED_ANCHORED,
    SMOOTHER,
    TREND,
    WITHOUT_CLOCK,
)
from .labels import label_at
from .linear import LEVEL, ONE_STEP, RESPONSE, SIMULATION, evaluate
from .relation import REACH, is_sorted
from .state import Scratch, State

SIMULATED_REACH = 0.1  # In ranges. The simulation feeds on itself, so it gets less room.
STEADY_REACH = 5.0  # In standard deviations of what the relation leaves unexplained


@compiled
def within_reach(state: State, c: int, value: float) -> float:
    low, high = state.guard.low[c], state.guard.high[c]
    return clip(value, low - REACH * (high - low), high + REACH * (high - low))


@compiled
def simulate(state: State, scratch: Scratch, row: Floats, filled: Floats) -> float:
    """Fill in the inputs' terms at the moment, and return the simulation's next output."""
    history, moment, work = state.history, scratch.moment[0], scratch.workshop
    terms, n = work.design.terms, len(work.inputs)
    if moment.steady:
        for k in range(len(history.edges)):
            for i in range(n):
                terms[k * n + i] = filled[work.inputs[i]]
    else:
        moment.row = locate(history, moment.time, history.clock[0].rows - 1)
        present_inputs(history, work.inputs, row, filled, moment.time, terms)
        fill_windows(history, moment.time, moment.row, terms)
    for i in range(n):
        low, high = (
            within_reach(state, work.inputs[i], -math.inf),
            within_reach(state, work.inputs[i], math.inf),
        )
        for k in range(len(history.edges)):
            terms[k * n + i] = clip(terms[k * n + i], low, high)
    for k, c in enumerate(work.categories):
        terms[len(history.edges) * n + k] = filled[c]
    low, high = state.guard.low[0], state.guard.high[0]
    low, high = low - SIMULATED_REACH * (high - low), high + SIMULATED_REACH * (high - low)
    fill_simulated_terms(state.dynamics, history, moment.row, low, high, terms)
    return clip(evaluate(state.dynamics.linear, SIMULATION, terms), low, high)


@compiled
def consult_history(state: State, scratch: Scratch) -> None:
    """Get the predictions that rest on the inputs' history, for the examined query."""
    dynamics, moment, work, options = (
        state.dynamics,
        scratch.moment[0],
        scratch.workshop,
        scratch.options[0],
    )
    value, free, terms = scratch.base[0].value, scratch.panel.free, work.design.terms
    moment.simulated = moment.one_step_linear = moment.one_step_network = value
    for member in range(FREE_MEMBERS):
        free[member] = value
    if options.memory != 0:
        simulated = simulate(state, scratch, scratch.asked, scratch.query)
        count = state.labels.tally[0].count
        fill_label_terms(dynamics, state.labels, count, value, scratch.near_changes, terms)
        if options.linear and dynamics.linear.summary[0].due:
            moment.simulated = simulated
            free[BY_LEVEL] = within_reach(state, 0, evaluate(dynamics.linear, LEVEL, terms))
            free[BY_RESPONSE] = within_reach(state, 0, evaluate(dynamics.linear, RESPONSE, terms))
            moment.one_step_linear = within_reach(
                state, 0, evaluate(dynamics.linear, ONE_STEP, terms)
            )
        if options.network and dynamics.progress[0].steps:
            fill_signals(dynamics, work)
            standardise(dynamics, work, work.asked)
            free[BY_NETWORK] = within_reach(
                state, 0, value + ask_network(dynamics, terms_of.FREE, work)
            )
            led = label_at(state.labels, count - 1).target + ask_network(
                dynamics, terms_of.LED, work
            )
            moment.one_step_network = within_reach(state, 0, led)
    unexplained = math.exp(min(scratch.base[0].log_model_noise, scratch.base[0].log_noise))
    moment.free, reach = value, STEADY_REACH * unexplained
    weights = state.horizons.steady_weights if moment.steady else state.horizons.free_weights
    for member in range(BY_RELATION + 1, FREE_MEMBERS):
        if moment.steady:  # A fit of the whole stream must not disturb a place that is well known.
            free[member] = clip(free[member], value - reach, value + reach)
        moment.free += weights[member] * (free[member] - value)


@compiled
def set_experts(state: State, scratch: Scratch, lag: int, fade: float) -> None:
    """Knowing the labels up to `lag` back, or none if 0. What they tell counts times `fade`."""
    base, moment, labels, drift = scratch.base[0], scratch.moment[0], state.labels, state.drift
    experts, covariates, value = scratch.panel.experts, scratch.panel.covariates, base.value
    scored, skipped, count = (
        state.running.progress[0].scored,
        max(lag - 1, 0),
        labels.tally[0].count,
    )
    for k in range(EXPERTS):
        experts[k] = 0.0
    if moment.steady:
        for k in range(EXPERTS):
            experts[k] = moment.free - value
        covariates[UNREST] = covariates[BURST] = 0.0
        return
    drifts = scratch.options[0].drift != 0 and not is_sorted(state)
    fade = fade if lag else base.succession
    if drifts:
        experts[SMOOTHER] = fade * smoother(drift, scratch.similarity, scored, skipped)
        experts[TREND] = fade * base.familiarity * trend(drift, scratch.query, scored - skipped)
    if lag:
        label, before = label_at(labels, count - lag), label_at(labels, count - lag - 1)
        gap, interval = moment.time - label.time, label.time - before.time
        experts[LAST_ERROR] = fade * (label.target - label.relation)
        experts[LAST_TARGET] = fade * (label.target - value)
        ahead = min(gap / interval, 1.0) if interval > 0 else 0.0
        experts[LAST_CHANGE] = experts[LAST_TARGET] + fade * ahead * (label.target - before.target)
        free, response = moment.free - value, scratch.panel.free[BY_RESPONSE] - value
        experts[FREE], experts[FREE_SLOW] = free, free + fade * label.slow_error
        experts[FREE_ANCHORED] = free + fade * (label.target - label.free)
        # Without its anchor, an expert that is poor alone must not take the weight that it has with
        # it.
        experts[RESPONSE_ANCHORED] = free + fade * (response + label.target - label.response - free)
        experts[SIMULATED] = moment.simulated - value
        anchored = experts[SIMULATED] + label.target - label.simulated
        weights = state.horizons.weights[scratch.panel.mix[0].lower]
        alone = experts[SIMULATED] if weights[SIMULATED] > weights[FREE] + weights[0] else free
        experts[SIMULATED_ANCHORED] = alone + fade * (anchored - alone)
        experts[ONE_STEP_LINEAR] = moment.one_step_linear - value
        experts[ONE_STEP_NETWORK] = moment.one_step_network - value
        unrest, burst, fresh = moment.fade * label.unrest, moment.fade * label.burst, 1.0
    else:
        unrest, burst = volatility(state.horizons.sizes[WITHOUT_CLOCK], base.floor)
        fresh = base.familiarity
        if drifts:
            experts[LAST_ERROR] = fade * latest_errors(drift, scratch.similarity, scored)
    # A calm spell says nothing about other inputs, or other days.
    covariates[UNREST], covariates[BURST] = max(unrest, fresh * unrest), max(burst, fresh * burst)
