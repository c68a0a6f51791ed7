"""A label in its regime: it is tested first, and then each part learns it in turn."""

import math

from ...inputs.limits import MAX_WEIGHT
from ...kdtree.tree import decay
from ...numeric.jit import Records, compiled, merged
from ...numeric.scalars import clip, share_of_variance, spread_evenly
from ...numeric.sizes import MAE_TO_SD
from .answering import choose_bank, forecast
from .disturbance.drift import remember
from .disturbance.kalman import update
from .disturbance.spectrum import power_at
from .dynamics.history import latest_time
from .dynamics.labels import add_label, count_since, label_at, spacing_of
from .dynamics.linear import forget
from .dynamics.recording import is_recorded, is_swamped
from .dynamics.teaching import USEFUL_ERROR, choose_effort, is_refit_due, restack, teach
from .predictive.bounds import note_target
from .predictive.calibration import QUARTILES
from .predictive.forecast import (
    LONGEST_LAG,
    WITH_CLOCK,
    WITHOUT_CLOCK,
    note_error,
    score_interval,
)
from .predictive.horizons import BANK, BLIND, position, train
from .regimes.assignment import extend_ranges, follow_regime, summarise
from .regimes.features import has_new_range, note_far
from .regimes.gate import note_outcome
from .regimes.merging import fragment_of
from .regimes.opening import is_opening_due, is_scale_in_doubt
from .regimes.state import NONE, OPENING_ROWS
from .relation.learning import replay_rows, retune, store
from .relation.order import error_correlation, is_idle, note_row
from .relation.state import count_scored
from .screening.state import count_down
from .state import OF_RELATION, OF_RESPONSE, Model

CALM_FAST, CALM_SLOW = 2.0, 1.3  # The most that recent errors are, in usual ones, in a calm stream
SCORED_ROWS, LEAST_SCORED = 4096.0, 0.125  # Past the former, its share falls to the latter.
AT_ITS_DELAY, AT_ANOTHER, UNCLOCKED = range(3)  # The backtests of a label
BLIND_TURNS = 3  # One backtest in so many is made without the inputs' history.
STEADY_TURNS, STEADY_LABELS = 4, 1000  # Likewise with no clock, once so many labels have had one


@compiled
def is_worth_scoring(model: Model, time: float) -> bool:
    """Errors that are calm and independent tell ever less, so only a share of them is looked at.

    The share falls as 1 / rows, but goes by the errors seen, to which an idle spell adds nothing.
    """
    relation, rows, row = model.relation, model.tree.header[0].arrivals, model.scratch.row
    sizes, own = model.predictive.sizes[WITHOUT_CLOCK], relation.sizes[0]
    is_calm = math.isnan(time) and max(sizes.fast / CALM_FAST, sizes.slow / CALM_SLOW) < sizes.usual
    is_calm &= sizes.usual > USEFUL_ERROR * own.usual and not error_correlation(relation.order)
    for c in range(len(row)):
        is_calm &= not math.isnan(row[c])
    share = max(math.exp(1 - own.seen / SCORED_ROWS), LEAST_SCORED) if is_calm else 1.0
    return spread_evenly(rows) < share


@merged
def backtest(model: Model, target: float) -> None:
    """Forecast a label's row, and train on that: at its delay, at another, and with no clock."""
    scratch, labels, unit = model.scratch, model.dynamics.labels, model.history.clock[0].unit
    moment, out, result = scratch.moment[0], scratch.backtest[0], scratch.fit.result[0]
    count, turn = labels.tally[0].count, count_scored(model.relation)
    is_timed, sparseness = (
        not math.isnan(moment.time),
        max(position(spacing_of(labels), unit) - 1, 0.0),
    )
    for kind in range(AT_ITS_DELAY if is_timed and count else UNCLOCKED, UNCLOCKED + 1):
        lag, bank, moment.may_be_in_step = 0, choose_bank(model), True
        if kind == AT_ITS_DELAY:  # The latest label that had come when this one's row was observed
            known_until = 2 * moment.time - latest_time(model.history)
            unknown = count_since(labels, known_until, min(count, LONGEST_LAG) - 1)
            lag = 1 + unknown * (known_until < moment.time)
        elif kind == AT_ANOTHER:  # Lags of 1, 1, 3, 7 … fall on the horizons.
            octave = int(math.log2(2 * min(LONGEST_LAG + 1, count + 1)) * spread_evenly(turn))
            lag, moment.may_be_in_step = max(2**octave - 1, 1), octave == 0
            bank = bank if turn % BLIND_TURNS else BLIND
        elif is_timed and count > STEADY_LABELS and turn % STEADY_TURNS:
            continue
        else:
            moment.is_steady = is_timed
        if lag and position(moment.time - label_at(labels, count - lag).time, unit) > BANK - 1:
            continue
        forecast(model, lag, bank, True, out)
        # A target on a bound, where much of the forecast was too, says nothing of its quantiles.
        lower, upper = out.knots[QUARTILES[0]], out.knots[QUARTILES[1]]
        is_censored = max(target, out.location + out.scale * lower) <= out.low
        is_censored |= min(target, out.location + out.scale * upper) >= out.high
        z, is_shaped = (target - out.location) / out.scale, scratch.options[0].shape != 0
        horizons, residual = model.predictive.horizons, target - result.value
        train(horizons, residual, z, is_censored, is_shaped, turn, sparseness, scratch.panel)
        if kind != AT_ANOTHER:
            note_error(model.predictive, count if lag else -1, target - out.mean, result.floor)


@compiled
def set_spectrum(model: Model) -> None:
    """A window that reaches far back varies slowly, and so can pass for a slow disturbance."""
    edges, work, spectrum = model.history.edges, model.scratch.terms, model.disturbance.spectrum
    for k in range(1, len(edges)):
        length = edges[k] * model.history.clock[0].step / spacing_of(model.dynamics.labels)
        powers = power_at(spectrum, OF_RELATION, length), power_at(spectrum, OF_RESPONSE, length)
        for a in range(len(work.chosen)):
            work.design.spectrum[k * len(work.chosen) + a] = min(powers)


@compiled
def set_known(model: Model) -> None:
    """An input that few labels had has hardly a spread, so one label would settle its effect."""
    regimes, work, k = model.regimes, model.scratch.terms, model.number[0]
    for a, c in enumerate(work.chosen):
        share = regimes.known[k, c] / max(regimes.summaries[k].rows, 1)
        variance, span = model.dynamics.linear.moments[a, a], regimes.high[k, c] - regimes.low[k, c]
        work.known[a] = share_of_variance(share, variance, span)


@merged
def learn_in_time(model: Model, target: float, weight: float) -> None:
    """What only a label that came in time order can teach."""
    scratch, history, dynamics, k = model.scratch, model.history, model.dynamics, model.number[0]
    time, work, result = scratch.moment[0].time, scratch.terms, scratch.fit.result[0]
    labels, options, at = dynamics.labels, scratch.options[0], work.result[0].row
    count, interval = labels.tally[0].count, history.intervals[at & (len(history.times) - 1)]
    steps_late = (latest_time(history) - time) / (history.clock[0].step or math.inf)
    lateness = model.predictive.lateness[0]
    lateness.is_late = steps_late > 1.5
    is_own = interval[1] >= model.regimes.low[k, 0] and interval[0] <= model.regimes.high[k, 0]
    if lateness.is_late and is_own and is_recorded(history, at, scratch.row, work.inputs):
        score_interval(lateness, interval, target, steps_late, count)
    add_label(
        labels, time, at, model.tree.header[0].arrivals + 1, target, result.value, work.near_changes
    )
    for s in range(len(scratch.errors)):
        scratch.errors[s] = target - scratch.bases[s]
    least = 1e-12 * result.target_variance
    update(model.disturbance, count, time, scratch.errors, spacing_of(labels), least, scratch.room)
    restack(dynamics, target, error_correlation(model.relation.order), work)
    if options.memory != 0 and not is_idle(model.relation.order):
        sizes, alone = model.predictive.sizes[WITH_CLOCK], model.relation.sizes[0].usual
        effort = choose_effort(dynamics, sizes, alone)
        if is_refit_due(dynamics):
            set_spectrum(model)
        set_known(model)
        teach(dynamics, history, weight, effort, lateness.is_late != 0, options, work)


@merged
def catch_up(model: Model) -> None:
    """Teach dynamics that were laid out anew the labels that they are behind."""
    options = model.scratch.options[0]
    set_known(model)
    teach(model.dynamics, model.history, 1.0, 1.0, False, options, model.scratch.terms)


@compiled
def update_regimes(model: Model) -> None:
    """Take the row into its regime's ranges, and ask for a review if one is due."""
    scratch, regimes, k = model.scratch, model.regimes, model.number[0]
    tally, plan, inputs = regimes.tally[0], scratch.plan[0], scratch.terms.inputs
    if plan.source < 0:
        if len(regimes.summaries) > 1:
            note_outcome(regimes, k, scratch.given)
        regimes.summaries[tally.current].novelty = plan.novelty
        tally.blanked += note_far(regimes, k, inputs, scratch.given, scratch.row)
    extend_ranges(regimes, k, scratch.row)
    missed = MAE_TO_SD * model.relation.sizes[0].usual / (scratch.fit.spreads[0] or 1.0)
    summarise(regimes, k, scratch.row[0], missed)
    if plan.source >= 0:
        return
    follow_regime(regimes, k)
    tally.review |= is_opening_due(regimes, k)
    tally.review |= (
        is_scale_in_doubt(regimes, k) or fragment_of(regimes, k, scratch.given[0]) != NONE
    )
    for i, c in enumerate(inputs):
        span = (regimes.high[k, c] - regimes.low[k, c]) * (regimes.known[k, c] > OPENING_ROWS)
        is_spoilt = k == tally.current and is_swamped(model.history, i, span)
        tally.review |= is_spoilt or has_new_range(regimes, k, c)


@merged
def learn(model: Model, request: Records, is_scored: bool) -> None:
    """The screened row. If it `is_scored`, the relation and the dynamics were just consulted."""
    tree, relation, scratch, k = model.tree, model.relation, model.scratch, model.number[0]
    row, fit, header, result = scratch.row, scratch.fit, tree.header[0], scratch.fit.result[0]
    target, is_copy = row[0], note_row(relation.order, row, request.time)
    if header.arrivals and is_scored and not is_copy:
        error = target - result.value
        weight = clip(request.weight / relation.usual[0].mean_weight, 1 / MAX_WEIGHT, MAX_WEIGHT)
        if not is_idle(relation.order):
            backtest(model, target)
            error = retune(tree, relation, target, fit)
        relation.order.tally[0].scored += 1
        is_timed, scored = not math.isnan(scratch.moment[0].time), count_scored(relation)
        sizes = model.predictive.sizes[WITH_CLOCK if is_timed else WITHOUT_CLOCK]
        burst = sizes.fast / (sizes.slow + result.floor)
        remember(model.drift, fit.query, error, weight, scored, burst, fit.variance, scratch.recent)
        if is_timed:
            learn_in_time(model, target, weight)
    update_regimes(model)
    inputs, chosen = len(scratch.terms.inputs), len(scratch.terms.chosen)
    count_down(model.screening, inputs, chosen, relation.sizes[0])
    low, high, before = model.regimes.low[k], model.regimes.high[k], header.now
    note_target(model.predictive.piles, target, low[0], high[0])
    fit.row[0], scratch.moment[0].is_fitted = target, False
    store(tree, relation, low, high, request.weight, request.time, fit)
    if scratch.options[0].deep:
        replay_rows(tree, relation, fit)
    forget(model.dynamics.linear, decay(before, header.now))
