"""The predictions that rest on the history, and the stack of those that need no label."""

import math

from ....numeric.jit import Floats, Records, compiled
from ....numeric.scalars import clip
from .history import History, fill_windows, locate, present_inputs
from .labels import label_at
from .linear import LEVEL, ONE_STEP, RESPONSE, SIMULATION, evaluate
from .terms import (
    BY_LEVEL,
    BY_NETWORK,
    BY_RESPONSE,
    BY_SIMULATION,
    FREE,
    LED,
    MEMBERS,
    Dynamics,
    Workspace,
    ask_network,
    fill_label_terms,
    fill_signals,
    fill_simulated_terms,
    standardise,
)

REACH = 0.5  # How many ranges beyond the data a term or a prediction may lie
SIMULATED_REACH = 0.1  # The simulation feeds on itself, so it gets less room.


@compiled
def within(value: float, low: float, high: float, reach: float) -> float:
    return clip(value, low - reach * (high - low), high + reach * (high - low))


@compiled
def simulate(
    dynamics: Dynamics,
    history: History,
    low: Floats,
    high: Floats,
    row: Floats,
    filled: Floats,
    time: float,
    work: Workspace,
) -> float:
    """Fill in the inputs' terms, and return the simulation's next output.

    With no time, the inputs are taken to have always been as they are.
    """
    terms, n, at = work.design.terms, len(work.chosen), history.clock[0].rows
    if math.isnan(time):
        for k in range(len(history.edges)):
            for i in range(n):
                terms[k * n + i] = filled[work.chosen[i]]
    else:
        at = work.result[0].row = locate(history, time, at - 1)
        present_inputs(history, work.inputs, row, filled, time, work.present)
        for i, c in enumerate(history.chosen):
            terms[i] = work.present[c]
        fill_windows(history, time, at, terms)
    for i, c in enumerate(work.chosen):
        for k in range(len(history.edges)):
            terms[k * n + i] = within(terms[k * n + i], low[c], high[c], REACH)
    for k, c in enumerate(work.categories):
        terms[len(history.edges) * n + k] = filled[c]
    room = SIMULATED_REACH * (high[0] - low[0])
    fill_simulated_terms(dynamics, history, at, low[0] - room, high[0] + room, terms)
    return within(evaluate(dynamics.linear, SIMULATION, terms), low[0], high[0], SIMULATED_REACH)


@compiled
def consult(
    dynamics: Dynamics,
    history: History,
    low: Floats,
    high: Floats,
    row: Floats,
    query: Floats,
    time: float,
    leeway: float,
    options: Records,
    work: Workspace,
) -> None:
    """Set the members and the RESULT. `query` is the filled row, with the relation's value first.

    With no time it is the steady state, in which a member may be `leeway` from that value.
    """
    result, members, terms, linear = (
        work.result[0],
        work.members,
        work.design.terms,
        dynamics.linear,
    )
    value, count = query[0], dynamics.labels.tally[0].count
    result.one_step_linear = result.one_step_network = result.free = value
    result.spread = 0.0
    for member in range(MEMBERS):
        members[member] = value
    simulated = simulate(dynamics, history, low, high, row, query, time, work)
    if options.memory == 0:
        return
    fill_label_terms(dynamics, count, value, work.near_changes, terms)
    if options.linear and linear.summary[0].due:
        members[BY_SIMULATION] = simulated
        members[BY_LEVEL] = evaluate(linear, LEVEL, terms)
        members[BY_RESPONSE] = evaluate(linear, RESPONSE, terms)
        result.one_step_linear = within(evaluate(linear, ONE_STEP, terms), low[0], high[0], REACH)
    if options.network and dynamics.progress[0].steps:
        fill_signals(dynamics, work)
        standardise(dynamics, work, work.room.asked[0])
        members[BY_NETWORK] = value + ask_network(dynamics, FREE, work)
        led = label_at(dynamics.labels, count - 1).target + ask_network(dynamics, LED, work)
        result.one_step_network = within(led, low[0], high[0], REACH)
    is_steady = math.isnan(time)
    weights = dynamics.stacks.steady_weights if is_steady else dynamics.stacks.weights
    for member in range(1, len(weights)):
        members[member] = within(members[member], low[0], high[0], REACH)
        if is_steady:  # A fit of the whole stream must not disturb a place that is well known.
            members[member] = clip(members[member], value - leeway, value + leeway)
        result.free += weights[member] * (members[member] - value)
    for member in range(len(weights)):
        result.spread += weights[member] * (members[member] - result.free) ** 2
