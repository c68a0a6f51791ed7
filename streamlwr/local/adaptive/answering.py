"""A forecast from one regime: each part is asked in turn."""

import math

from ...bayes.predictive import KNOTS
from ...kdtree.tree import stamp_of_query
from ...numeric.jit import Records, compiled, merged
from ...numeric.scalars import clip, is_same
from ..steps import EMPTY_SCALE
from .disturbance.drift import latest_errors, locate_query, smoother, trend, variance_unsampled
from .disturbance.kalman import expect, momentum, variance_after
from .dynamics.history import latest_time, oldest_row
from .dynamics.labels import is_sparse, label_at, last_label_time, set_near_changes, spacing_of
from .dynamics.prediction import consult
from .dynamics.terms import BY_RELATION, BY_RESPONSE, BY_SIMULATION
from .predictive import horizons as expert
from .predictive.bounds import set_bounds, shrink_to_mean
from .predictive.calibration import BURST, VOLATILITY
from .predictive.forecast import LONGEST_LAG, combine, set_volatility
from .predictive.horizons import (
    BLIND,
    IN_STEP,
    OBSERVED,
    UNCLOCKED,
    bracket,
    choose_twins,
    is_trained,
    position,
)
from .relation.beliefs import stated_share
from .relation.fit import count_hidden, fit_at, is_trial_due
from .relation.neighbours import OLD_SHARE
from .relation.order import input_correlation, is_sorted
from .relation.scales import FIRST_LOCAL
from .relation.state import count_scored
from .state import OF_FREE, OF_MEAN, OF_RELATION, OF_RESPONSE, OF_SIMULATION, Model

UNSEEN_STEPS = 2.5  # With no input for longer than this, the history is not known.
SLACK = 0.6  # In steps, by which a gap may exceed the labels' usual spacing and be in step
THINNED, THINNED_SHARE = 3.0, 0.25  # In spacings; and of an interval's excess, which counts as gap
STEADY_LEEWAY = 5.0  # In standard deviations of what the relation leaves unexplained
STALENESS = 0.25
WANDER_DOUBT = 1.5  # Its variance rests on few blocks, so it may well be larger.
CHANGE, CHANGE_SHARE = 3.0, 0.25  # In usual variances; and the gap, over its past, for half of that
USUAL_SWING = 1.7  # In the target's variances
LONG_RUN = 1024.0  # Spacings: the gap that stands for having no recent label
LOG_HEADROOM = math.log(10.0)  # On a log scale, a forecast stops so far above the largest target.


@merged
def place_in_time(model: Model, is_label: bool) -> None:
    """Tell which kind of question the row is. One from before the latest label is a what-if."""
    history, moment, time = model.history, model.scratch.moment[0], model.scratch.plan[0].time
    labels = model.dynamics.labels
    count, is_present = labels.tally[0].count, time >= last_label_time(labels)
    if is_label:
        is_present &= time >= history.times[oldest_row(history) & (len(history.times) - 1)]
    moment.time = time if is_present and (count or is_label) else math.nan
    is_timed = 2 * count > count_scored(model.relation)
    moment.is_steady = is_timed and not (is_present or is_label)


@merged
def fit_relation(model: Model, given_time: float, is_label: bool, may_learn: bool) -> None:
    """At the screened row, unless that is what it was last fitted for."""
    tree, scratch, moment, k = model.tree, model.scratch, model.scratch.moment[0], model.number[0]
    labels, rows, row = model.dynamics.labels, tree.header[0].arrivals, scratch.row
    now = stamp_of_query(tree.header[0], given_time)
    low, high = model.regimes.low[k], model.regimes.high[k]
    hidden = count_hidden(tree, model.relation, low, high, scratch.fit.beliefs)
    if moment.is_steady:
        hidden = -int(OLD_SHARE * rows)
    is_fitted = moment.is_fitted and (moment.regime, moment.now, moment.hidden) == (k, now, hidden)
    is_tried = is_label and is_trial_due(model.relation)
    is_fitted &= not is_tried
    for c in range(1, len(row)):
        is_fitted &= is_same(scratch.fitted[c], row[c])
        scratch.fitted[c] = row[c]
    if not is_fitted:
        moment.is_fitted, moment.regime, moment.now, moment.hidden = may_learn, k, now, hidden
        fit_at(
            tree,
            model.relation,
            low,
            high,
            row,
            now,
            hidden,
            is_tried,
            may_learn,
            scratch.options[0],
            scratch.fit,
        )
        locate_query(model.drift, scratch.fit.query, tree.metric, scratch.recent)
        near, n = scratch.fit.process, scratch.fit.process.result[0].rows
        set_near_changes(
            labels, near.arrivals[:n], near.distances, near.fades, scratch.terms.near_changes
        )


@compiled
def consult_history(model: Model) -> None:
    """Get the predictions that rest on the inputs' history, if the row has a place in it."""
    scratch, moment, k = model.scratch, model.scratch.moment[0], model.number[0]
    if math.isnan(moment.time) and not moment.is_steady:
        return
    fit, work, bases, result = scratch.fit, scratch.terms, scratch.bases, scratch.fit.result[0]
    noise = math.exp(2 * min(result.log_model_noise, result.log_noise))
    leeway = STEADY_LEEWAY * math.sqrt(noise + result.extrapolation)
    low, high, options = model.regimes.low[k], model.regimes.high[k], scratch.options[0]
    dynamics, history = model.dynamics, model.history
    consult(
        dynamics, history, low, high, scratch.row, fit.query, moment.time, leeway, options, work
    )
    bases[OF_MEAN], bases[OF_RELATION] = model.regimes.summaries[k].mean, fit.query[0]
    bases[OF_FREE], bases[OF_SIMULATION] = work.result[0].free, work.members[BY_SIMULATION]
    has_response = dynamics.linear.summary[0].due and options.linear
    bases[OF_RESPONSE] = work.members[BY_RESPONSE] if has_response else fit.values[FIRST_LOCAL - 1]


@compiled
def choose_bank(model: Model) -> int:
    history = model.history
    unseen = model.scratch.moment[0].time - latest_time(history)
    is_known = unseen <= UNSEEN_STEPS * history.clock[0].step
    return OBSERVED if is_known and model.scratch.options[0].memory != 0 else BLIND


@compiled
def set_experts(model: Model, lag: int) -> None:
    """What each would add to the relation, knowing the labels up to `lag` back, or no clock."""
    scratch, drift, experts = model.scratch, model.drift, model.scratch.panel.experts
    moment, query, bases, means = (
        scratch.moment[0],
        scratch.fit.query,
        scratch.bases,
        scratch.errors,
    )
    value, result, options = query[0], scratch.terms.result[0], scratch.options[0]
    for k in range(len(experts)):
        experts[k] = result.free - value if moment.is_steady else 0.0
    if moment.is_steady:
        return
    if options.drift and not is_sorted(model.relation.order):
        scored, skipped, similarity = (
            count_scored(model.relation),
            max(lag - 1, 0),
            scratch.recent.similarity,
        )
        share = 1.0 if lag else scratch.fit.result[0].succession
        experts[expert.SMOOTHER] = share * smoother(drift, similarity, scored, skipped)
        familiarity = scratch.recent.place[0].familiarity
        experts[expert.TREND] = share * familiarity * trend(drift, query, scored - skipped)
        experts[expert.RELATION_PLUS] = share * latest_errors(drift, similarity, scored)
    if lag:
        label = model.dynamics.labels.tally[0].count - lag
        expect(model.disturbance, label, moment.time, scratch.room, means)
        for s in range(len(means)):
            means[s] = bases[s] - value + means[s] * (options.disturbance > model.ignores_labels[0])
        experts[expert.MEAN_PLUS], experts[expert.RELATION_PLUS] = (
            means[OF_MEAN],
            means[OF_RELATION],
        )
        experts[expert.FREE], experts[expert.FREE_PLUS] = result.free - value, means[OF_FREE]
        experts[expert.RESPONSE_PLUS] = means[OF_RESPONSE]
        experts[expert.SIMULATED_PLUS] = means[OF_SIMULATION]
        experts[expert.MOMENTUM] = means[OF_MEAN] + momentum(
            model.disturbance, OF_MEAN, label, moment.time
        )
        experts[expert.ONE_STEP_LINEAR] = result.one_step_linear - value
        experts[expert.ONE_STEP_NETWORK] = result.one_step_network - value


@compiled
def choose_horizons(model: Model, lag: int, bank: int, is_backtest: bool) -> float:
    """Returns the gap since the label that is `lag` back."""
    scratch, clock, labels = model.scratch, model.history.clock[0], model.dynamics.labels
    horizons, mix, count = model.predictive.horizons, scratch.panel.mix[0], labels.tally[0].count
    filling, trusting = scratch.fit.result[0].filling, 0 if is_backtest else count
    if not lag:
        choose_twins(horizons, UNCLOCKED, filling, is_backtest, mix)
        return 0.0
    gap, spacing = scratch.moment[0].time - label_at(labels, count - lag).time, spacing_of(labels)
    gap = max(gap, LONG_RUN * spacing * model.ignores_labels[0])
    # If the latest labels are far apart, their changes tell less than the horizons have learned.
    interval = last_label_time(labels) - label_at(labels, count - 2).time
    thinned = clip(interval - THINNED * spacing, 0.0, LONGEST_LAG * spacing)
    is_usual = spacing / (1 + SLACK) < gap < spacing + SLACK * clock.step and not thinned
    is_usual &= lag == 1 and bank == OBSERVED and scratch.moment[0].may_be_in_step != 0
    if is_usual and is_trained(horizons, IN_STEP, trusting):
        choose_twins(horizons, IN_STEP, filling, is_backtest, mix)
        return float(gap)
    gap += THINNED_SHARE * thinned * (gap < interval and not is_backtest)
    bracket(horizons, bank, position(gap, clock.unit), trusting, mix)
    mix.fade *= not model.ignores_labels[0]
    return float(gap)


@compiled
def growth_of_variance(model: Model, gap: float, bank: int) -> float:
    """The factor on the last horizon's variance, at a gap past it."""
    scratch, disturbance, labels = model.scratch, model.disturbance, model.dynamics.labels
    room, bases, fade = scratch.room, scratch.bases, scratch.panel.mix[0].fade
    reached = gap * (fade or LONGEST_LAG / LONG_RUN)
    own = OF_FREE if bank == OBSERVED else OF_RELATION
    then = variance_after(disturbance, own, reached, room)
    added = max(variance_after(disturbance, own, gap, room) - then, 0.0)
    # The relation follows the latest labels, which hides from its own errors how far they wander.
    wander = variance_after(disturbance, OF_RESPONSE, gap, room)
    wander -= variance_after(disturbance, OF_RESPONSE, reached, room)
    share = 1.0  # The response model's errors may also wander as slow inputs move its misfit.
    for c in range(1, len(scratch.row) if bank == OBSERVED else 0):
        share = min(share, 1 - input_correlation(model.relation.order, scratch.fit.variance, c))
    share = max(share, model.dynamics.stacks.weights[BY_RELATION])
    added += share * max(WANDER_DOUBT * wander - added, 0.0)
    # The process may change once the gap is long beside its past, and most where it swings widest.
    change = (gap - reached) / (gap + CHANGE_SHARE * labels.tally[0].count * spacing_of(labels))
    swing = (bases[OF_FREE] - bases[OF_MEAN]) ** 2 / scratch.fit.result[0].target_variance
    return float((1 + added / then) * (1 + CHANGE * change * max(swing / USUAL_SWING, 1.0)))


@compiled
def staleness(model: Model, gap: float) -> float:
    """The factor on the variance for a real delay, in which every part is as stale as the labels.

    A backtest hides labels from some parts only. That matters as far as errors persist.
    """
    disturbance, room = model.disturbance, model.scratch.room
    fresh = variance_after(disturbance, OF_RELATION, spacing_of(model.dynamics.labels), room)
    return 1 + STALENESS * max(1 - fresh / variance_after(disturbance, OF_RELATION, gap, room), 0.0)


@compiled
def bound(model: Model, out: Records) -> bool:
    k, options = model.number[0], model.scratch.options[0]
    low, high, given = (
        model.regimes.low[k, 0],
        model.regimes.high[k, 0],
        (options.low, options.high),
    )
    rows = model.tree.header[0].arrivals
    if model.regimes.summaries[k].is_log:
        most = math.log(given[1]) if given[1] > 0 else high + LOG_HEADROOM
        given = math.log(given[0]) if given[0] > 0 else -math.inf, most
    if model.scratch.fit.variance[0] <= 1e-12 * (high - low) ** 2:  # All others are forgotten.
        low = high
    return set_bounds(model.predictive.piles, given, low, high, rows, out)


@compiled
def forecast(model: Model, lag: int, bank: int, is_backtest: bool, out: Records) -> None:
    """Write a FORECAST on the regime's scale, knowing the labels up to `lag` back, or no clock.

    A backtest is made by the horizons at its gap even if they are new, so as to teach them.
    """
    scratch, predictive, rows = model.scratch, model.predictive, model.tree.header[0].arrivals
    panel, result, beliefs = scratch.panel, scratch.fit.result[0], scratch.fit.beliefs
    count, familiarity = model.dynamics.labels.tally[0].count, scratch.recent.place[0].familiarity
    gap = choose_horizons(model, lag, bank, is_backtest)
    growth = growth_of_variance(model, gap, bank) if panel.mix[0].fade < 1 else 1.0
    set_experts(model, lag)
    set_volatility(predictive, count - lag if lag else -1, result.floor, familiarity, panel)
    if scratch.moment[0].is_steady:
        panel.covariates[VOLATILITY] = panel.covariates[BURST] = 0.0
    if lag and not is_backtest and panel.mix[0].lower < IN_STEP:
        growth *= staleness(model, gap)
    unsampled = 0.0
    if is_sparse(model.dynamics.labels, model.history.clock[0].step):
        fit = scratch.fit
        unsampled = variance_unsampled(
            model.drift, count_scored(model.relation), fit.query, model.tree.metric, fit.spreads
        )
    # Past the horizons, nothing else shows how far the predictions without labels disagree.
    spread = (1 - panel.mix[0].fade) * scratch.terms.result[0].spread * (bank == OBSERVED)
    # A few errors may all be small by chance.
    stated = 0.0 if is_backtest else math.sqrt(beliefs.noise[0]) * stated_share(beliefs, rows)
    combine(
        predictive.horizons,
        result,
        familiarity,
        growth,
        unsampled,
        spread,
        stated,
        rows,
        panel,
        out,
    )
    lateness = predictive.lateness[0]
    if lag and lateness.is_late and not is_backtest:
        out.scale *= math.exp(lateness.log_factor)
        out.mean_scale *= math.exp(lateness.log_factor)
    if bound(model, out) and not is_backtest:
        doubt = math.sqrt(max(out.scale**2 - panel.mix[0].usual_scale ** 2, 0.0))
        shrink_to_mean(panel.mix[0].size, doubt, scratch.fit.spreads[0], out)


@merged
def answer(model: Model, out: Records) -> None:
    """With no rows there is only the prior and, without one, no units to be unsure in."""
    scratch, beliefs = model.scratch, model.scratch.fit.beliefs
    if model.tree.header[0].arrivals:
        scratch.moment[0].may_be_in_step, lag = True, int(not math.isnan(scratch.moment[0].time))
        forecast(model, lag, choose_bank(model), False, out)
        return
    out.mean, out.scale, out.mean_scale, out.dof = beliefs.mean[0], EMPTY_SCALE, EMPTY_SCALE / 2, 3
    if beliefs.precision[0]:
        out.mean_scale = math.sqrt(beliefs.noise[0] / beliefs.precision[0])
        out.scale = math.sqrt(beliefs.noise[0] + out.mean_scale**2)
    for k in range(len(KNOTS)):
        out.knots[k] = KNOTS[k]
    bound(model, out)
