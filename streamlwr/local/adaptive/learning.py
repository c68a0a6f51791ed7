"""What the relation, and the running figures about it, learn from a row that has been examined."""

import math

from ...kdtree.tree import LIVE, NONE, Tree
from ...numeric.jit import Floats, compiled, merged
from ...numeric.scalars import clip, is_same, running_rate
from .calibration import MAE_TO_SD, track
from .drift import remember
from .horizons import OF_RELATION, WITHOUT_CLOCK
from .labels import label_at
from .neighbours import OLD_SHARE
from .relation import USUAL_RATE, error_correlation, is_sorted
from .remainder import passing_share
from .state import Scratch, State
from .tuning import MEMBERS, tune

MAX_REPEATS = 16
IDLE_REPEATS = 128  # By now the row is learned, and its errors say nothing of any other's.
MOST_HIDDEN, HIDDEN_SHARE = 64, 20  # Rows, and one in so many of those learned
LEAST_PASSING = 0.1  # Of the noise
FAR_SHARE = 0.1  # Of the queries, that are further from any row than the usual distance
ADDITION_PACE, ADDITION_ROWS = 0.05, 200  # Before these rows, every place is unusual.


@compiled
def is_repeat(state: State, row: Floats, time: float) -> bool:
    """Bagging hands over a row several times running, and its copy would predict it too well."""
    progress, last = state.running.progress[0], state.running.last_row
    same, changes = True, state.running.changes
    for c in range(len(row)):
        same &= is_same(row[c], last[c])
        change = row[c] - last[c]
        if progress.scored and not math.isnan(change):
            changes[c] += running_rate(progress.scored, USUAL_RATE) * (change**2 - changes[c])
        last[c] = row[c]
    at_once = is_same(time, progress.last_time)
    progress.repeats, progress.last_time = (progress.repeats + 1) * same, time
    return bool(at_once and 0 < progress.repeats < MAX_REPEATS)


@compiled
def count_hidden(tree: Tree, state: State, scratch: Scratch) -> int:
    """How many of the newest rows a query may not see. If negative, how much older all rows are."""
    arrivals, moment, root = tree.header[0].arrivals, scratch.moment[0], tree.roots[LIVE]
    persists, tally = error_correlation(state) > 0 and not is_sorted(state), state.labels.tally[0]
    if persists:  # Hiding rows can itself make errors persist, so the remainder must agree.
        variance = tree.moments.cov[root, 0, 0] if root != NONE else 0.0
        persists = passing_share(state.remainder, scratch.beliefs, variance) > LEAST_PASSING
    hidden = float(min(MOST_HIDDEN, arrivals // HIDDEN_SHARE)) * persists
    if moment.steady:
        hidden = -OLD_SHARE * arrivals
    elif tally.count and not math.isnan(moment.time):
        gap = moment.time - label_at(state.labels, tally.count - 1).time
        hidden -= (
            clip(gap / math.exp(tally.log_spacing) - 0.5678, 0.0, float(arrivals)) // 1
        )  # Rounded off any edge
    return int(hidden)


@merged
def retune(state: State, scratch: Scratch, target: float) -> float:
    """Tune the relation, and update what queries are compared with. Returns its error, capped."""
    progress, base, sizes = (
        state.running.progress[0],
        scratch.base[0],
        state.horizons.sizes[OF_RELATION],
    )
    error, scored = track(sizes, target - base.value, base.floor), int(sizes.seen)
    # A run of unusual errors means a change, which makes the rows before it misleading.
    haste = clip((sizes.slow / (sizes.usual + base.floor)) ** 2, 1.0, 8.0)
    robust, errors = clip(error, -4 * sizes.slow, 4 * sizes.slow), scratch.panel.errors
    # A member that foresaw an unusual target must not be judged against a more usual one.
    low = high = base.value
    for member in range(MEMBERS):
        low, high = min(low, scratch.values[member]), max(high, scratch.values[member])
    believed = clip(target, min(low, base.value + robust), max(high, base.value + robust))
    # What an unknown feature adds to the errors would drown what all other rows have shown.
    calibrated = MAE_TO_SD * state.horizons.calibrations[0].size + base.floor
    known = 1 / math.sqrt(1 + base.filling / calibrated**2)
    for member in range(MEMBERS):
        errors[member] = known * (scratch.values[member] - believed)
    tune(state.tuning, scratch.fits, errors, known * robust, scored, haste)

    rate, usual = running_rate((scored + 1) / 2, USUAL_RATE), state.drift.usual_leverage
    progress.log_noise += rate * (base.log_noise - progress.log_noise)
    progress.log_model_noise += rate * (base.log_model_noise - progress.log_model_noise)
    if scored <= 2:
        progress.log_distance = base.log_distance
    progress.log_distance += min(20 * rate, 2.0) * (
        (base.log_distance > progress.log_distance) - FAR_SHARE
    )
    progress.log_doubt += rate * (base.log_doubt - progress.log_doubt)
    usual[0] += max(rate, 0.01) * (min(base.recent_leverage, 10 * usual[0] + 1) - usual[0])
    relative = robust / (sizes.slow + base.floor)
    progress.error_product += rate * (relative * progress.last_error - progress.error_product)
    progress.error_square += rate * (relative * relative - progress.error_square)
    progress.last_error = relative
    return error


@merged
def follow_drift(state: State, scratch: Scratch, error: float, weight: float) -> None:
    progress, sizes = state.running.progress[0], state.horizons.sizes[WITHOUT_CLOCK]
    progress.scored += 1
    # After a burst of errors, the trend forgets faster.
    haste = clip((0.7 * sizes.fast / (sizes.slow + scratch.base[0].floor)) ** 3, 1.0, 12.0)
    point, variance = scratch.query, scratch.variance
    remember(
        state.drift, point, error, weight, progress.scored, haste, variance, scratch.drift_spare
    )


@compiled
def weigh_additions(state: State, scratch: Scratch, z: float, scale: float) -> None:
    """Rows with gaps, or in unusual places, show how much variance that really adds."""
    progress, moment = state.running.progress[0], scratch.moment[0]
    step = ADDITION_PACE * (min(z * z, 9.0) - 1) / scale**2 * (progress.scored > ADDITION_ROWS)
    progress.log_filling = clip(progress.log_filling + step * moment.filling, -4.0, 4.0)
    progress.log_unusual = clip(progress.log_unusual + step * moment.unusual, -6.0, 1.0)


@compiled
def note_order(tree: Tree, state: State, scratch: Scratch, target: float, time: float) -> None:
    """Follow the signs of a table sorted by its target. `last_row` is still the one before."""
    progress, leaf = state.running.progress[0], scratch.fits.found.nearest[LIVE]
    change = target - state.running.last_row[0]
    progress.rises += change > 0 or not math.isnan(time)
    progress.falls += change < 0 or not math.isnan(time)
    if leaf != NONE and scratch.variance[0] > 0:
        share = tree.moments.cov[leaf, 0, 0] / scratch.variance[0]
        progress.unexplained += 0.02 * (share - progress.unexplained)
