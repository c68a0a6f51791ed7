"""The stages that a row goes through, each of which calls the parts in turn."""

import math

from ...kdtree.tree import Tree, overall
from ...numeric.jit import Floats, merged
from ...numeric.scalars import spread_evenly
from .calibration import QUARTILES, track
from .experts import simulate
from .forecast import forecast
from .gaps import bank_for
from .history import present_inputs
from .horizons import (
    BANK,
    BLIND,
    OF_RELATION,
    WITH_CLOCK,
    WITHOUT_CLOCK,
    position,
    train,
)
from .hyperparameters import is_due, note_misfit, score_neighbourhood, take_step
from .labels import label_at
from .learning import (
    retune,
    weigh_additions,
)
from .neighbours import UNBOUNDED, narrow, penalise_age, search, width_for
from .options import stated_share
from .recording import record_inputs
from .relation import (
    count_terms,
    is_sorted,
    measure,
    note_unsettled,
    pull_in,
    rank_features,
    stack,
    variance_of_distance,
)
from .remainder import choose, fill_covariance, gather, predict, set_hyperparameters, set_trend
from .scales import FIRST_LOCAL, LOCAL_ROWS, SCALES, fit_scale, fit_whole, gather_local, gather_wide
from .state import Scratch, State
from .surroundings import note_near_changes, note_surroundings, succession
from .timing import LONGEST_LAG, lag_of_delay
from .tuning import add_metric_gradient, recency, share_of_gradient
from .unknowns import fill
from .weighing import weigh_members

AT_ITS_DELAY, AT_ANOTHER, UNCLOCKED = range(3)  # The rehearsals of a label
BLIND_TURNS = 3  # One rehearsal in so many is made without the inputs' history.


@merged
def examine(
    tree: Tree, state: State, scratch: Scratch, row: Floats, now: float, hidden: int
) -> None:
    """Fit the relation at a row: the wide scales, the remainder, and the local scales."""
    fits, process, query, options = scratch.fits, scratch.process, scratch.query, scratch.options[0]
    found, tuning, unit = fits.found, state.tuning, state.running.progress[0].mean_weight
    rows, terms = tree.header[0].arrivals, count_terms(scratch)
    overall(tree, now, fits.moments, 0, scratch.spare)
    fits.moments.weight[0] /= unit
    measure(state, scratch)
    rank_features(state, scratch)
    fill(row, fits.moments, scratch.markers, rows, scratch.filling, scratch.row)
    pull_in(state, scratch)
    fit_whole(fits, query, tree.metric, tuning.ridge[0], terms, rows, scratch.beliefs)
    note_unsettled(scratch, terms)

    n, in_order, width = search(tree, query, now, unit, found), not is_sorted(state), UNBOUNDED
    gather_wide(tree, query, now, unit, found.nearest, fits.moments, scratch.spare)
    scratch.base[0].nearest = penalise_age(found, n, rows, hidden, recency(tuning, rows) * in_order)
    for c in range(len(query)):
        fits.metric_gradient[c] = 0.0
    for scale in range(1, SCALES):
        if scale == FIRST_LOCAL:
            set_hyperparameters(state.remainder, scratch.spreads, scratch.beliefs, process)
            set_trend(fits, scratch.spreads, terms, rows, scratch.beliefs, process)
            choose(found, n, rows, in_order, process)
            gather(tree, found, query, fits, scratch.spreads[0], process)
            fill_covariance(process, True)
            stated = stated_share(scratch.beliefs, rows)
            predict(state.remainder, scratch.spreads[0], stated, process)
            note_near_changes(tree, state, scratch)
        if scale != FIRST_LOCAL and not (
            options.wide_scales if scale < FIRST_LOCAL else options.local_scales
        ):
            fits.moments.weight[scale] = 0.0
        elif scale >= FIRST_LOCAL:
            width = width_for(
                found.distance, found.copies, n, LOCAL_ROWS[scale - FIRST_LOCAL], width
            )
            n = narrow(found, n, width)
            gather_local(tree, fits, scale, query, n, width, scratch.spare)
        fit_scale(fits, scale, query, tree.metric, tuning.ridge[scale], terms)
        if scale > FIRST_LOCAL and width < UNBOUNDED and fits.moments.weight[scale] > 0:
            add_metric_gradient(
                fits, scale, n, terms, width, tree.metric, share_of_gradient(tuning, scale)
            )
    scratch.base[0].remote = variance_of_distance(tree, state, scratch)
    scratch.base[0].succession = succession(state, scratch)
    weigh_members(state, scratch)
    stack(tree, state, scratch)
    note_surroundings(tree, state, scratch)


@merged
def observe(tree: Tree, state: State, scratch: Scratch, row: Floats, now: float) -> None:
    """Add a row to the history, with the simulation's output for it."""
    work, filled, has_gaps = scratch.workshop, scratch.observed, False
    for c in range(1, len(row)):
        has_gaps |= math.isnan(row[c])
    if has_gaps:
        overall(tree, now, scratch.whole, 0, scratch.spare)
    rows = max(tree.header[0].arrivals, 1)
    fill(row, scratch.whole, scratch.markers, rows, scratch.observed_filling, filled)
    simulated = simulate(state, scratch, row, filled)
    present_inputs(
        state.history, work.inputs, row, filled, scratch.moment[0].time, work.design.terms
    )
    record_inputs(state, scratch, row, work.design.terms, simulated)


@merged
def rehearse(state: State, scratch: Scratch, target: float, rows: int) -> None:
    """Forecast a label's row, and train on that: at its delay, at another, and with no clock."""
    base, moment, out = scratch.base[0], scratch.moment[0], scratch.rehearsal[0]
    count, turn = state.labels.tally[0].count, state.running.progress[0].scored
    is_timed = not math.isnan(moment.time)
    spacing, unit = math.exp(state.labels.tally[0].log_spacing), state.history.clock[0].unit
    sparseness = max(position(spacing, unit) - 1, 0.0)
    for kind in range(AT_ITS_DELAY if is_timed and count else UNCLOCKED, UNCLOCKED + 1):
        lag, bank, moment.in_step = 0, bank_for(state, scratch), True
        if kind == AT_ITS_DELAY:
            lag = lag_of_delay(state, moment.time)
        elif kind == AT_ANOTHER:  # Lags of 1, 1, 3, 7 … fall on the horizons.
            octave = int(math.log2(2 * min(LONGEST_LAG + 1, count + 1)) * spread_evenly(turn))
            lag, moment.in_step = max(2**octave - 1, 1), octave == 0
            bank = bank if turn % BLIND_TURNS else BLIND
        else:
            moment.steady = is_timed
        gap = moment.time - label_at(state.labels, count - lag).time
        if lag and position(gap, state.history.clock[0].unit) > BANK - 1:
            continue
        forecast(state, scratch, lag, bank, False, rows, out)
        z, is_shaped = (target - out.location) / out.scale, scratch.options[0].shape != 0
        # A target on a bound, where much of the forecast was too, says nothing of its quantiles.
        lower, upper = out.knots[QUARTILES[0]], out.knots[QUARTILES[1]]
        is_censored = max(target, out.location + out.scale * lower) <= out.low
        is_censored |= min(target, out.location + out.scale * upper) >= out.high
        residual, panel = target - base.value, scratch.panel
        train(state.horizons, residual, z, is_censored, is_shaped, turn, sparseness, panel)
        if kind != AT_ANOTHER:
            track(
                state.horizons.sizes[WITH_CLOCK if lag else WITHOUT_CLOCK],
                target - out.mean,
                base.floor,
            )
        if kind == UNCLOCKED:
            weigh_additions(state, scratch, z, out.scale)


@merged
def learn_relation(state: State, scratch: Scratch, target: float, rows: int) -> float:
    """Tune the scales and the remainder. Returns the relation's error, capped."""
    process, error = scratch.process, retune(state, scratch, target)
    note_misfit(state.remainder, process, state.running.progress[0].scored)
    if is_due(int(state.horizons.sizes[OF_RELATION].seen)) and process.result[0].rows > 1:
        fill_covariance(process, False)
        score_neighbourhood(process, scratch.scoring)
        k, remembered = process.result[0].rows, min(scratch.fits.moments.weight[0], rows)
        take_step(state.remainder, k, remembered, scratch.beliefs, scratch.scoring)
    return error
