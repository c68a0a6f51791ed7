"""What the rows around a query say, apart from its value: how familiar it is, and how noisy."""

import math

from ...kdtree.tree import Tree, row_distances
from ...numeric.jit import compiled, merged
from ...numeric.scalars import clip
from .calibration import LEVERAGE, MODEL_NOISE, NEAR_NOISE, NOISE
from .drift import RING, leverage, similarities
from .labels import label_at
from .scales import FIRST_LOCAL
from .state import Scratch, State

STRANGE = 4.0  # At this multiple of the usual leverage, the recent inputs are half familiar.
NARROWING = 4.0  # Of the squared width, from all the remainder's rows to the nearest few
# For a normal z, log(1 + z²) has about this mean; and 2.5 of its standard deviations are this.
USUAL_JUMP, JUMP_SPREAD = 0.55, 1.45
PHASE_ROWS = 32
USUAL_PHASE = 0.15  # In spreads: how far the nearest of so many rows may be by chance
PHASE_FACTOR = 2.0  # Two unrelated targets differ by twice their variance.


@merged
def note_surroundings(tree: Tree, state: State, scratch: Scratch) -> None:
    """Set what depends on the query, and not on the clock."""
    base, fits, covariates = scratch.base[0], scratch.fits, scratch.panel.covariates
    progress, result, least = state.running.progress[0], scratch.process.result[0], base.floor**2
    row_distances(state.drift.rows, RING, scratch.query, tree.metric, scratch.similarity)
    similarities(state.drift, tree.metric, scratch.similarity)
    base.recent_leverage = leverage(state.drift, scratch.query, scratch.drift_spare.mean[0])
    strange = base.recent_leverage / (STRANGE * state.drift.usual_leverage[0] + 1)
    base.familiarity = 1 / (1 + min(strange, 1e9) ** 6)

    base.remote += variance_of_phase(tree, state, scratch)
    base.log_noise = 0.5 * math.log(fits.noise[FIRST_LOCAL] + least)
    base.log_model_noise = 0.5 * math.log(result.noise + result.variance + least)
    is_scored = progress.scored > 0
    covariates[NOISE] = clip(base.log_noise - progress.log_noise, -3.0, 3.0) * is_scored
    covariates[MODEL_NOISE] = (
        clip(base.log_model_noise - progress.log_model_noise, -3.0, 3.0) * is_scored
    )
    covariates[NEAR_NOISE] = 0.5 * math.log(fits.noise[FIRST_LOCAL + 1] + least) - base.log_noise
    covariates[LEVERAGE] = 0.5 * math.log1p(base.leverage)


@compiled
def succession(state: State, scratch: Scratch) -> float:
    """Falls from 1 as the query lies further from the last row than successive rows do."""
    changes, product, n = state.running.changes, 1.0, 0
    for c in range(1, len(changes)):
        jump = (scratch.query[c] - state.running.last_row[c]) ** 2 / changes[c]
        if jump < math.inf:  # Neither unknown nor constant
            product, n = min(product * (1 + jump), 1e300), n + 1
    if not n:
        return 1.0
    excess = math.log(product) / n - USUAL_JUMP - JUMP_SPREAD / math.sqrt(n)
    return math.exp(-2 * max(excess, 0.0))


@compiled
def variance_of_phase(tree: Tree, state: State, scratch: Scratch) -> float:
    """For a query away from the inputs of the latest labels, when those are sparse.

    Samples taken at fixed hours calibrate the model for those hours, and flatter it at the others.
    """
    drift, scored, total = state.drift, state.running.progress[0].scored, 0.0
    is_sparse = math.exp(state.labels.tally[0].log_spacing) >= 2 * state.history.clock[0].step > 0
    if not (is_sparse and tree.metric[0]):
        return 0.0
    for c in range(1, len(scratch.query)):
        nearest = math.inf if scored else 0.0
        for back in range(min(PHASE_ROWS, scored)):
            gap = drift.rows[c, (scored - back) % RING] - scratch.query[c]
            nearest = min(nearest, abs(gap))
        total += tree.metric[c] * max(nearest - USUAL_PHASE * scratch.spreads[c], 0.0) ** 2
    return float(PHASE_FACTOR * total / tree.metric[0])


@compiled
def note_near_changes(tree: Tree, state: State, scratch: Scratch) -> None:
    """Average how the label changed at the remainder's rows: all of them, and the nearest few."""
    process, found, labels = scratch.process, scratch.fits.found, state.labels
    count, arrivals = labels.tally[0].count, tree.header[0].arrivals
    k, width, newest = process.result[0].rows, 1e-300, label_at(labels, count - 1).arrival
    for j in range(k):
        width += found.distance[process.chosen[j]] / k
    wide = near = 0.0
    wide_mass = near_mass = 1.0
    for j in range(k if count else 0):
        arrival = arrivals - int(found.age[process.chosen[j]])
        number = count - 1 - (newest - arrival)
        if number < count and label_at(labels, number).arrival == arrival:
            change = label_at(labels, number).target - label_at(labels, number - 1).target
            close = (
                NARROWING * (width / (width + NARROWING * found.distance[process.chosen[j]])) ** 2
            )
            wide, wide_mass = wide + process.fades[j] * change, wide_mass + process.fades[j]
            near, near_mass = near + close * change, near_mass + close
    scratch.near_changes[0], scratch.near_changes[1] = wide / wide_mass, near / near_mass
