"""The relation at a query: the scales and the remainder, stacked, and the variance of that."""

import math

from ...inputs.limits import LARGEST
from ...kdtree.moments import squared_radius
from ...kdtree.tree import Tree
from ...numeric.jit import Floats, compiled, inlined
from ...numeric.scalars import clip, is_same
from .leading import choose_leading
from .scales import FIRST_LOCAL, SCALES
from .state import Scratch, State
from .tuning import MEMBERS, REMAINDER, stepped, stepped_exp
from .unknowns import variance_of_filling

REACH = 0.5  # How many ranges beyond the data a fit is followed before it levels off
SOFTNESS = 1.5  # In spreads, squared: over which the doubt beyond the data sets in
MARKER_SPREAD = 1.0  # A rare gap must not put its row far from all others.
CONSTANT_SPREAD = 0.5  # A constant is taken to be able to move by this share of itself,
CONSTANT_REACH = 4.0  # and the doubt stops growing after this many such moves.
MISSED_SHARE = 0.75  # Of what the scales miss in a gap. The remainder's variance has the rest.
USUAL_DISTANCE = 1.2  # Up to this multiple of a far but usual distance, a query is among the rows.
ROWS_PER_HYPERPARAMETER = 3.0  # What fitting one uses up
KERNEL_SHARE = 0.6  # Kernel weights are below 1, so leverage overstates a fit's variance.
SPREAD_SHARE = 0.3  # The members' errors partly cancel, so their disagreement overstates the bias.
SORTED_ROWS = 16
USUAL_RATE = 0.002  # Of the running figures that a query's are compared with
UNSEEN_BEND = 0.06  # The share of the target's variance that may lie off any fit, far from the rows


@compiled
def count_terms(scratch: Scratch) -> int:
    """Of the local polynomial. At degree 0 there is only the level."""
    return len(scratch.fits.pull) if scratch.options[0].degree else 1


@compiled
def was_examined(scratch: Scratch, row: Floats, now: float, hidden: int) -> bool:
    """Whether the last query was this one. If not, it now is."""
    base = scratch.base[0]
    same = base.valid and base.now == now and base.hidden == hidden
    for c in range(1, len(row)):
        same &= is_same(scratch.asked[c], row[c])
        scratch.asked[c] = row[c]
    base.valid, base.now, base.hidden = True, now, hidden
    return bool(same)


@compiled
def is_sorted(state: State) -> bool:
    """Whether the rows are a table sorted by a target that the features explain.

    Their order then tells of the noise, and would pass for drift.
    """
    progress = state.running.progress[0]
    is_monotone = min(progress.rises, progress.falls) == 0
    return bool(
        is_monotone and progress.rises + progress.falls > SORTED_ROWS and progress.unexplained < 0.5
    )


@compiled
def error_correlation(state: State) -> float:
    """Of the relation's successive errors, less what chance would give."""
    progress = state.running.progress[0]
    by_chance = 2 / math.sqrt(min(progress.scored / 2, 1 / USUAL_RATE) + 1)
    correlation = progress.error_product / (progress.error_square + 1e-300)
    return clip((correlation - by_chance) / (1 - min(by_chance, 0.5)), 0.0, 0.99)


@compiled
def measure(state: State, scratch: Scratch) -> None:
    """Note each column's spread, from slot 0 of the fits' moments."""
    cov, guard = scratch.fits.moments.cov[0], state.guard
    for c in range(len(scratch.spreads)):
        # Forgetting can shrink a variance without limit, but not the range.
        span = guard.high[c] - guard.low[c]
        scratch.variance[c] = variance = max(cov[c, c], 1e-16 * span**2)
        scratch.spreads[c] = math.sqrt(variance) if variance > 1e-150 and span > 0 else 0.0
        if scratch.markers[c] < 0 and span > 0:
            scratch.spreads[c] = MARKER_SPREAD
    scratch.spreads[0] = scratch.spreads[0] or abs(guard.low[0]) or 1.0


@inlined
def log_relevance(state: State, c: int) -> float:
    """Both fits have their say."""
    return float(state.tuning.log_metric[c] + state.remainder.offsets[2 + c])


@compiled
def rank_features(state: State, scratch: Scratch) -> None:
    leading, relevance = scratch.fits.leading, scratch.relevance
    for c in range(1, len(relevance) if len(leading.held) else 0):
        relevance[c] = stepped(log_relevance(state, c)) if scratch.spreads[c] else -math.inf
    choose_leading(relevance, leading)


@compiled
def set_metric(tree: Tree, state: State, scratch: Scratch) -> None:
    """Measure each column against its spread, times its relevance."""
    total = 0.0
    for c in range(len(tree.metric) - 1, -1, -1):
        relevance = stepped_exp(log_relevance(state, c)) if c else total
        tree.metric[c] = relevance / scratch.spreads[c] ** 2 if scratch.spreads[c] else 0.0
        total += relevance


@compiled
def pull_in(state: State, scratch: Scratch) -> None:
    """Bring the query within reach of the data, and note how far beyond them it lies.

    The doubt starts softly at the edge, and then grows ever more slowly.
    """
    low, high, row, query = state.guard.low, state.guard.high, scratch.row, scratch.query
    beyond = 0.0
    for c in range(1, len(row)):
        span = high[c] - low[c]
        query[c] = clip(row[c], low[c] - REACH * span, high[c] + REACH * span)
        moved = clip(max(low[c] - row[c], row[c] - high[c]), 0.0, LARGEST)
        if scratch.spreads[c]:
            squared = min(moved / scratch.spreads[c], 1e9) ** 2
            beyond += math.log1p(squared**2 / (SOFTNESS + squared)) if squared else 0.0
        elif scratch.markers[c] >= 0:
            beyond += min(moved / (CONSTANT_SPREAD * (abs(low[c]) or 1.0)), CONSTANT_REACH) ** 2
    scratch.base[0].beyond = beyond


@compiled
def note_unsettled(scratch: Scratch, terms: int) -> None:
    """How far the query lies, in spreads squared, along directions that the rows leave open.

    There the whole stream's fit rests on its prior, under which a spread of any feature may move
    the target by one of its own.
    """
    fits, total = scratch.fits, 0.0
    for c in range(1, min(terms, len(scratch.row))):
        if scratch.spreads[c] and scratch.markers[c] >= 0:
            own = fits.precision[0, c] - scratch.beliefs.precision[c]
            total += (fits.pull[c] * own / scratch.spreads[c]) ** 2
    scratch.base[0].unsettled = total


@compiled
def variance_of_distance(tree: Tree, state: State, scratch: Scratch) -> float:
    """What a scale's line misses is unknown once the rows are as far off as it is wide."""
    base, fits = scratch.base[0], scratch.fits
    whole = tree.metric[0] * scratch.spreads[0] ** 2  # The squared radius of all the rows
    base.log_distance = 0.5 * math.log(base.nearest / whole + 1e-12) if whole else 0.0
    gap = math.exp(base.log_distance) - USUAL_DISTANCE * math.exp(
        state.running.progress[0].log_distance
    )
    base.closeness, base.bend, base.nearness = 1 / (1 + base.beyond) ** 2, 0.0, 1.0
    if gap <= 0.0 or not state.running.progress[0].scored:
        return 0.0
    base.nearness = 1 - (gap / math.exp(base.log_distance)) ** 2
    gap, total = gap * gap * whole, 0.0
    finer = min(scratch.process.result[0].noise, fits.noise[FIRST_LOCAL])
    for scale in range(FIRST_LOCAL, -1, -1):
        if fits.moments.weight[scale] > 0.0:
            width = squared_radius(fits.moments, scale, tree.metric)
            missed = max(fits.noise[scale] - finer, 0.0)
            missed += 0.0 if scale else UNSEEN_BEND * scratch.spreads[0] ** 2
            total += MISSED_SHARE * missed * gap / (gap + width)
            finer = max(finer, fits.noise[scale])
            base.closeness *= width / (gap + width)
    base.bend = 4 * total / math.exp(2 * base.log_distance)  # A parabola ends at twice its chord.
    return total


@compiled
def stack(tree: Tree, state: State, scratch: Scratch) -> None:
    """Set the base prediction, and the variances that go with it."""
    base, fits, weights, values = scratch.base[0], scratch.fits, scratch.weights, scratch.values
    result, unit, rows = scratch.process.result[0], scratch.spreads[0], tree.header[0].arrivals
    value, spread = values[0], 0.0
    for member in range(1, MEMBERS):
        value += weights[member] * (values[member] - values[0])
    for member in range(MEMBERS):
        spread += weights[member] * (values[member] - value) ** 2
    # Nested fits have the variance of the coarser one in common.
    finer, leverage = 1.0, 0.0
    for scale in range(SCALES):
        leverage += weights[scale] * (2 * finer - weights[scale]) * fits.leverage[scale]
        finer -= weights[scale]
    base.leverage, base.spread = max(leverage, 0.0), spread
    # Each hyperparameter was fitted to the same few rows, which flatters the remainder.
    base.doubt = 1 + ROWS_PER_HYPERPARAMETER * min(len(tree.metric) + 1, rows) / rows
    trend = 0.0 if result.bases else min(result.freedom, 1.0) * fits.leverage[FIRST_LOCAL - 1]
    own = base.doubt * result.variance + trend * fits.noise[FIRST_LOCAL - 1]
    base.variance = (
        weights[REMAINDER] * own
        + KERNEL_SHARE * result.noise * base.leverage
        + SPREAD_SHARE * spread
    )
    base.log_doubt = math.log1p(result.variance / result.noise)
    base.remote += unit**2 * base.unsettled
    base.filling = 0.0
    if scratch.filling.counts[1] > scratch.filling.counts[0]:
        for scale in (0, FIRST_LOCAL):
            base.filling += variance_of_filling(scratch.filling, fits.coefficients[scale]) / 2

    low, high = state.guard.low[0], state.guard.high[0]
    reach = REACH * (high - low) if scratch.beliefs.precision[0] == 0.0 else math.inf
    scratch.query[0] = base.value = clip(value, low - reach, high + reach)
    base.remote += (value - base.value) ** 2
    base.floor = unit * max(8 / (1 + rows) ** 2, 1e-6)
