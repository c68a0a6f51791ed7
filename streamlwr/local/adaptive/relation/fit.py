"""The relation at a query: the wide scales, the remainder and the local scales, stacked."""

import math

from ....kdtree.moments import copy_moments
from ....kdtree.tree import LIVE, NONE, Tree
from ....numeric.jit import Floats, Records, compiled, merged
from .beliefs import Beliefs, stated_share
from .extrapolation import measure_gap, pull_in, variance_in_gap, variance_off_pattern
from .hyperparameters import is_due
from .metric import measure, rank_features
from .neighbours import UNBOUNDED, narrow, penalise_age, search, share_of_cells, width_for
from .network import consult
from .order import (
    error_correlation,
    is_sorted,
    is_sweep,
    persistence,
    succession,
    unclocked_persistence,
)
from .remainder import (
    choose,
    fill_covariance,
    gather,
    passing_share,
    predict,
    set_hyperparameters,
    set_trend,
)
from .scales import FIRST_LOCAL, LOCAL_ROWS, SCALES, fit_scale, fit_whole, gather_local, gather_wide
from .state import OF_NETWORK, OF_REMAINDER, Relation, Workspace, count_scored
from .tuning import add_metric_gradient, recency, share_of_gradient
from .unknowns import FILLING_ROWS, add_prior, fill, is_worth_refilling
from .weighing import set_noise, stack, weigh_members
from .worth import is_trial

MOST_HIDDEN, HIDDEN_SHARE = 64, 20  # Rows, and one in so many of those learned
CHANGING = 2.0  # While recent errors are this many usual ones, every row is a trial.
LEAST_PASSING = 0.1  # Of the noise


@compiled
def count_hidden(
    tree: Tree, relation: Relation, low: Floats, high: Floats, beliefs: Beliefs
) -> int:
    """How many of the newest rows share the next one's errors, so that it may not see them."""
    root = tree.roots[LIVE]
    if error_correlation(relation.order) <= 0 or is_sorted(relation.order):
        return 0
    if is_sweep(relation.order, low, high):  # No older row could stand in for them.
        return 0
    # Hiding rows can itself make errors persist, so the remainder must agree.
    variance = tree.moments.cov[root, 0, 0] if root != NONE else 0.0
    persists = passing_share(relation.remainder, beliefs, variance) > LEAST_PASSING
    return int(min(MOST_HIDDEN, tree.header[0].arrivals // HIDDEN_SHARE) * persists)


@compiled
def is_trial_due(relation: Relation) -> bool:
    """Whether the next label is to be fitted by the members that sleep too."""
    turn, is_any_asleep = int(relation.sizes[0].seen) + 1, False
    for sleeper in range(len(relation.worths)):
        is_any_asleep |= relation.worths[sleeper].is_asleep != 0
    is_changing = relation.sizes[0].slow > CHANGING * relation.sizes[0].usual
    return bool(is_any_asleep and (is_trial(turn) or is_due(turn) or is_changing))


@merged
def is_filling_in_doubt(metric: Floats, work: Workspace) -> bool:
    """Also sets the metric for filling, in which every feature counts."""
    if work.filling.counts[0] == work.filling.counts[1]:
        return False
    even = metric[0] * work.spreads[0] ** 2 / (len(metric) - 1)
    for c in range(1, len(metric)):
        work.metric[c] = metric[c] + even / work.spreads[c] ** 2 if work.spreads[c] else 0.0
    return is_worth_refilling(work.filling, work.fits.moments, work.markers, work.metric)


@merged
def refill_locally(tree: Tree, row: Floats, now: float, unit: float, work: Workspace) -> None:
    """Fill the unknown features again, from the rows that had them and are alike in the others."""
    fits, found = work.fits, work.fits.found
    for c in range(1, len(row)):
        work.metric[c] *= not math.isnan(row[c])
        work.query[c] *= work.markers[c] >= 0
    n = search(tree, work.query, work.metric, now, unit, found)
    penalise_age(found, n, 1, 0, 0.0)
    width = width_for(found.distance, found.copies, n, FILLING_ROWS + 2.0 * len(row), UNBOUNDED)
    gather_local(tree, fits, FIRST_LOCAL, work.query, narrow(found, n, width), width, work.spare)
    if fits.moments.weight[FIRST_LOCAL] > 0.0:
        copy_moments(work.spare, 0, fits.moments, FIRST_LOCAL)
        add_prior(work.spare, fits.moments, work.metric)
        fill(row, work.spare, work.markers, tree.header[0].arrivals, work.filling, work.row)


@merged
def fit_remainder(tree: Tree, relation: Relation, work: Workspace) -> None:
    process, spreads, rows = work.process, work.spreads, tree.header[0].arrivals
    set_hyperparameters(relation.remainder, spreads, work.beliefs, process)
    set_trend(work.fits, spreads, work.terms[0], rows, work.beliefs, process)
    gather(tree, work.fits.found, work.query, work.fits, spreads[0], process)
    fill_covariance(process, True)
    predict(relation.remainder, spreads[0], stated_share(work.beliefs, rows), process)


@merged
def fit_at(
    tree: Tree,
    relation: Relation,
    low: Floats,
    high: Floats,
    row: Floats,
    now: float,
    hidden: int,
    is_trial: bool,
    may_learn: bool,
    options: Records,
    work: Workspace,
) -> None:
    """Leave the RESULT in `work`. `low` and `high` are each column's range.

    The newest `hidden` rows are not seen. If that is negative, all rows count as so much older.
    """
    fits, query, result, tuning = work.fits, work.query, work.result[0], relation.tuning
    found, unit, metric = fits.found, relation.usual[0].mean_weight, tree.metric
    rows, terms = tree.header[0].arrivals, work.terms[0]
    measure(tree, now, low, high, work)
    fits.moments.weight[0] /= unit
    rank_features(relation, work)
    fill(row, fits.moments, work.markers, rows, work.filling, work.row)
    result.outside = pull_in(low, high, work)
    if not len(fits.leading.held) and is_filling_in_doubt(metric, work):
        refill_locally(tree, row, now, unit, work)
        result.outside = pull_in(low, high, work)
    fit_whole(fits, query, metric, tuning.ridge[0], terms, rows, work.beliefs)
    result.extrapolation = variance_off_pattern(work)

    n, width = search(tree, query, metric, now, unit, found), UNBOUNDED
    gather_wide(tree, query, now, unit, found.nearest, fits.moments, work.spare)
    penalty = 0.0 if is_sorted(relation.order) else recency(tuning, rows)
    nearest = penalise_age(found, n, rows, hidden, penalty)
    log_usual = relation.usual[0].log_distance if count_scored(relation) else math.inf
    gap = measure_gap(metric, nearest, log_usual, work)
    result.succession = succession(relation.order, query)
    # Whether the remainder sleeps was judged on rows that followed on from the latest.
    has_jumped = unclocked_persistence(relation.order) * (1 - 2 * result.succession)
    has_jumped = persistence(relation.order) if hidden < -MOST_HIDDEN else has_jumped
    result.among_cells = share_of_cells(found, n)
    result.strangeness = max(1 - result.nearness, result.among_cells, has_jumped)
    result.is_fair = is_trial or not relation.worths[OF_REMAINDER].is_asleep
    result.is_fair &= options.remainder
    result.has_remainder = result.is_fair or options.remainder * result.strangeness > 0
    # The dynamics use its rows too.
    if result.has_remainder or not math.isnan(relation.order.tally[0].last_time):
        choose(found, n, rows, not is_sorted(relation.order), work.process)
    for c in range(len(query)):
        fits.metric_gradient[c] = 0.0
    for scale in range(1, SCALES):
        is_used = options.wide_scales if scale < FIRST_LOCAL else options.local_scales
        if scale == FIRST_LOCAL and result.has_remainder:
            fit_remainder(tree, relation, work)
        if scale == FIRST_LOCAL or (scale > FIRST_LOCAL and is_used):
            mass = LOCAL_ROWS[scale - FIRST_LOCAL]
            width = width_for(found.distance, found.copies, n, mass, width)
            n = narrow(found, n, width)
            gather_local(tree, fits, scale, query, n, width, work.spare)
        elif not is_used:
            fits.moments.weight[scale] = 0.0
        fit_scale(fits, scale, query, metric, tuning.ridge[scale], terms)
        is_narrow = scale >= FIRST_LOCAL and width < UNBOUNDED
        if may_learn and is_narrow and fits.moments.weight[scale] > 0:
            share = share_of_gradient(tuning, scale)
            add_metric_gradient(fits, scale, n, terms, width, metric, share)

    result.network = math.nan
    if relation.smooth.progress[0].steps and (
        is_trial or not relation.worths[OF_NETWORK].is_asleep
    ):
        result.network = consult(relation.smooth, fits.moments.mean[0], work.spreads, work.smooth)
    set_noise(relation, rows, work)
    result.extrapolation += variance_in_gap(metric, gap, work)
    weigh_members(relation, options, work)
    stack(relation, low[0], high[0], rows, work)
