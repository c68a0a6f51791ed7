"""What the relation learns from a row that it has just been fitted at."""

import math

from ....kdtree.insert import insert
from ....kdtree.tree import LIVE, NONE, Tree
from ....numeric.jit import Floats, compiled, merged
from ....numeric.scalars import clip, running_rate
from ....numeric.sizes import MAE_TO_SD, track
from .hyperparameters import is_due, note_misfit, score_neighbourhood, take_step
from .metric import measure, set_metric
from .network import replay
from .order import USUAL_RATE, note_error
from .remainder import NUGGET, PASSING, TREND_ROWS, fill_covariance
from .state import OF_NETWORK, OF_REMAINDER, Relation, Workspace, count_scored
from .tuning import MEMBERS, REMAINDER, tune
from .weighing import STAND_IN
from .worth import TRIAL_ROWS, judge

ASLEEP_EFFORT = 0.1  # Of the network's training, without which it could never wake
ADOPTING_ROWS = 400.0
SLIGHT = 0.01  # The weight of a stand-in, which tells only where the others have none
ROBUST_ERRORS = 4.0  # A target counts as if it were at most this many recent errors off.
FAR_SHARE = 0.1  # Of the queries, that are further from any row than the usual distance


@compiled
def follow_usual(tree: Tree, relation: Relation, rate: float, work: Workspace) -> None:
    usual, result, tally = relation.usual[0], work.result[0], relation.order.tally[0]
    usual.log_noise += rate * (result.log_noise - usual.log_noise)
    is_trial = result.is_fair and relation.worths[OF_REMAINDER].is_asleep
    own = rate * (TRIAL_ROWS / 2 if is_trial else 1.0)
    usual.log_model_noise += own * (result.log_model_noise - usual.log_model_noise)
    usual.log_doubt += own * (result.log_doubt - usual.log_doubt)
    if relation.sizes[0].seen <= 2:
        usual.log_distance = result.log_distance
    is_far = result.log_distance > usual.log_distance
    usual.log_distance += min(20 * rate, 2.0) * (is_far - FAR_SHARE)
    leaf = work.fits.found.nearest[LIVE]
    if leaf != NONE and work.variance[0] > 0:
        share = tree.moments.cov[leaf, 0, 0] / work.variance[0]
        tally.unexplained += 0.02 * (share - tally.unexplained)


@compiled
def judge_sleepers(relation: Relation, target: float, known: float, work: Workspace) -> None:
    """Each that was asked, against the others."""
    result, worths, values = work.result[0], relation.worths, work.values
    may_sleep = count_scored(relation) > TREND_ROWS
    if not math.isnan(result.network):
        lead = result.network - result.local
        judge(worths[OF_NETWORK], known * (target - result.local), known * lead, may_sleep)
    if worths[OF_REMAINDER].is_asleep:
        work.errors[REMAINDER] = work.errors[STAND_IN]
    if result.is_fair:
        weight = work.weights[REMAINDER]
        others = result.local - weight * values[REMAINDER] + SLIGHT * values[STAND_IN]
        others /= 1 - weight + SLIGHT
        lead = values[REMAINDER] - others
        judge(worths[OF_REMAINDER], known * (target - others), known * lead, may_sleep)


@compiled
def step_remainder(relation: Relation, rows: int, work: Workspace) -> None:
    """Move its hyperparameters. They find the metric sooner than errors do, so that follows."""
    process, adopted, offsets = work.process, relation.tuning.adopted, relation.remainder.offsets
    fill_covariance(process, False)
    score_neighbourhood(process, work.scoring)
    remembered = min(work.fits.moments.weight[0], rows)
    say = 1 / (1 + (relation.sizes[0].seen / ADOPTING_ROWS) ** 2)
    for c in range(1, len(adopted)):
        adopted[c] -= say * offsets[2 + c]
    take_step(relation.remainder, process.result[0].rows, remembered, work.beliefs, work.scoring)
    for c in range(1, len(adopted)):
        adopted[c] += say * offsets[2 + c]


@merged
def retune(tree: Tree, relation: Relation, target: float, work: Workspace) -> float:
    """Tune the scales and the remainder. Returns the relation's error, capped."""
    result, sizes, process = work.result[0], relation.sizes[0], work.process
    error, seen = track(sizes, target - result.value, result.floor), int(sizes.seen)
    robust = clip(error, -ROBUST_ERRORS * sizes.slow, ROBUST_ERRORS * sizes.slow)
    # A member that foresaw an unusual target must not be judged against a more usual one.
    low = high = result.value + robust
    for member in range(MEMBERS):
        low, high = min(low, work.values[member]), max(high, work.values[member])
    # What an unknown feature adds to the errors would drown what all other rows have shown.
    known = 1 / math.sqrt(1 + result.filling / (MAE_TO_SD * sizes.usual + result.floor) ** 2)
    for member in range(MEMBERS):
        work.errors[member] = known * (work.values[member] - clip(target, low, high))
    judge_sleepers(relation, clip(target, low, high), known, work)
    missed = clip(target, low, high) - result.local if result.network_weight else robust
    # A run of unusual errors means a change, which makes the rows before it misleading.
    volatility = clip((sizes.slow / (sizes.usual + result.floor)) ** 2, 1.0, 8.0)
    tune(relation.tuning, work.fits, work.errors, known * missed, seen, volatility)

    rate = running_rate((seen + 1) / 2, USUAL_RATE)
    follow_usual(tree, relation, rate, work)
    note_error(relation.order, robust / (sizes.slow + result.floor), rate)
    # A row whose unknown features outweigh the noise lies among its like, and would inflate that.
    noise = (process.values[NUGGET] + process.values[PASSING]) * result.target_variance
    if result.is_fair and result.filling <= noise:
        note_misfit(relation.remainder, process, count_scored(relation))
        if is_due(seen) and process.result[0].rows > 1:
            step_remainder(relation, tree.header[0].arrivals, work)
    return error


@merged
def store(
    tree: Tree,
    relation: Relation,
    low: Floats,
    high: Floats,
    weight: float,
    time: float,
    work: Workspace,
) -> None:
    """Add `work.row` to the tree. The ranges `low` and `high` have it in them already."""
    usual = relation.usual[0]
    usual.mean_weight += (weight - usual.mean_weight) / (tree.header[0].arrivals + 1)
    insert(tree, work.row, weight, time, True, work.fits.block, work.spare)
    measure(tree, tree.header[0].now, low, high, work)
    set_metric(relation, work.spreads, tree.metric)


@merged
def replay_rows(tree: Tree, relation: Relation, work: Workspace) -> None:
    """Train the network, just after `store`."""
    effort = ASLEEP_EFFORT if relation.worths[OF_NETWORK].is_asleep else 1.0
    mean, unit = work.fits.moments.mean[0], relation.usual[0].mean_weight
    replay(relation.smooth, tree, mean, work.spreads, unit, effort, work.smooth)
