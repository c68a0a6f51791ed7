"""Adding a row to the history and a label to the list, and what the stacks learn from that."""

import math

from ...inputs.limits import LARGEST
from ...kdtree.tree import Tree
from ...numeric.jit import Floats, Records, compiled
from ...numeric.scalars import clip, running_rate
from .calibration import ENDS, MISSED, volatility
from .guard import margin
from .history import STEP_SAMPLES, add_row, follow_step, latest_time
from .horizons import BY_RELATION, BY_RESPONSE, FREE_MEMBERS, WITH_CLOCK
from .labels import label_at
from .linear import share_remembered
from .persistence import note_errors
from .relation import USUAL_RATE, error_correlation
from .scales import FIRST_LOCAL
from .stacking import update_weights
from .state import Scratch, State

STEADY_PERSISTENCE = 0.93  # At most, so that the level still counts
LATENESS_PACE, LATENESS_LABELS, LATENESS_STEPS = 0.1, 100, 24  # It slows past either of the latter.
FIRST_INTERVALS = 8
SLOW_ERROR_RATE = 0.05


@compiled
def note_interval(state: State, scratch: Scratch, forecast: Records) -> None:
    """Keep an observed row's 90% interval until its label comes."""
    interval = state.history.intervals[scratch.moment[0].row & (len(state.history.times) - 1)]
    for side in range(2):
        end = forecast.location + forecast.scale * forecast.knots[ENDS[side]]
        interval[side] = clip(end, forecast.low, forecast.high)


@compiled
def note_lateness(state: State, scratch: Scratch, target: float) -> None:
    """Score the interval that a label's row was given when it was observed.

    Rehearsals hide labels from some parts only, so they flatter what can be known at a delay.
    """
    history, progress, moment = state.history, state.running.progress[0], scratch.moment[0]
    delay = latest_time(history) - moment.time
    progress.is_late = delay > 1.5 * history.clock[0].step
    interval = history.intervals[moment.row & (len(history.times) - 1)]
    if progress.is_late and interval[0] < interval[1]:
        pace = LATENESS_PACE / math.sqrt(max(state.labels.tally[0].count / LATENESS_LABELS, 1.0))
        pace *= min(LATENESS_STEPS * history.clock[0].step / delay, 1.0)
        missed = not interval[0] <= target <= interval[1]
        progress.lateness = clip(progress.lateness + pace * (missed - MISSED), -1.0, 2.0)


@compiled
def add_label(tree: Tree, state: State, scratch: Scratch, target: float) -> None:
    """Note a label that came in time order, and what the predictions without labels made of it."""
    labels, moment, base, horizons = (
        state.labels,
        scratch.moment[0],
        scratch.base[0],
        state.horizons,
    )
    tally, free, errors = labels.tally[0], scratch.panel.free, scratch.panel.errors
    before = label_at(labels, tally.count - 1)
    slow_error, interval = before.slow_error, moment.time - before.time
    if tally.count and interval > 0:
        change = math.log(interval) - tally.log_spacing
        if tally.count > FIRST_INTERVALS:  # An outage counts as no more than a few intervals.
            change = clip(change, -2.0, 2.0) * running_rate(tally.count / 3, USUAL_RATE)
        tally.log_spacing += change
    label = labels.ring[tally.count & (len(labels.ring) - 1)]
    tally.count += 1
    label.time, label.row, label.arrival = moment.time, moment.row, tree.header[0].arrivals + 1
    label.target, label.relation, label.free = target, base.value, moment.free
    label.response, label.simulated = free[BY_RESPONSE], moment.simulated
    label.slow_error = slow_error + SLOW_ERROR_RATE * (target - moment.free - slow_error)
    label.near_changes[0], label.near_changes[1] = scratch.near_changes[0], scratch.near_changes[1]
    label.unrest, label.burst = volatility(horizons.sizes[WITH_CLOCK], base.floor)

    for member in range(FREE_MEMBERS):
        errors[member] = free[member] - target
    # What the linear models have forgotten no longer says how good they are.
    seen = tally.count * share_remembered(state.dynamics.linear)
    weights, products = horizons.free_weights, horizons.free_products
    update_weights(weights, products, errors, seen, 1.0, tally.count, BY_RELATION, 0.0, 1.0)
    # Gains are judged by the errors' changes, in which a passing disturbance cancels.
    kept = min(error_correlation(state), STEADY_PERSISTENCE)
    for member in range(FREE_MEMBERS):
        errors[member], horizons.last_errors[member] = (
            errors[member] - kept * horizons.last_errors[member],
            errors[member],
        )
    weights, products = horizons.steady_weights, horizons.steady_products
    update_weights(weights, products, errors, seen, 1.0, tally.count, BY_RELATION, 0.0, 1.0)
    wide = target - scratch.values[FIRST_LOCAL - 1]
    response = wide if free[BY_RESPONSE] == base.value else target - free[BY_RESPONSE]
    unit = state.history.clock[0].unit
    note_errors(state.persistence, moment.time, unit, (target - moment.free, wide, response))


@compiled
def backdate(state: State, k: int, value: float) -> None:
    """Have input k always held its first reading, or that would look like a step from 0."""
    history, dynamics = state.history, state.dynamics
    history.origins[k] = dynamics.centres[1 + k] = value
    for slot in range(len(history.times)):
        history.values[slot, k], history.integrals[slot, k] = value, 0.0
    for window in range(len(history.edges)):
        term = window * len(history.origins) + k
        dynamics.linear.mean[term] = dynamics.linear.previous[term] = value


@compiled
def record_inputs(
    state: State, scratch: Scratch, row: Floats, values: Floats, simulated: float
) -> None:
    """Add the moment's inputs to the history. `values` are those of `row`, with gaps filled."""
    history, guard, time = state.history, state.guard, scratch.moment[0].time
    for k, c in enumerate(scratch.workshop.inputs):
        room = margin(guard, c, 0.0)
        values[k] = clip(
            clip(values[k], guard.low[c] - room, guard.high[c] + room), -LARGEST, LARGEST
        )
        if not math.isnan(row[c]):
            if history.read_at[k] == -math.inf and history.clock[0].rows:
                backdate(state, k, values[k])
            history.read_at[k] = time
    slot = history.clock[0].rows & (len(history.times) - 1)
    for k, c in enumerate(scratch.workshop.categories):
        history.categories[slot, k] = -1 if math.isnan(row[c]) else int(row[c])
    history.intervals[slot, 0] = history.intervals[slot, 1] = 0.0
    add_row(history, time, values, simulated)
    rows = history.clock[0].rows
    if rows > 1 and (rows <= STEP_SAMPLES or rows % STEP_SAMPLES == 0):
        step = history.clock[0].step
        follow_step(history, scratch.options[0], scratch.process.line)
        scratch.base[0].valid &= history.clock[0].step == step  # The last query's doubt went by it.
