"""Reading the ladder at a query: its value, and the signs of how far that can be trusted."""

import math

from ...inputs.limits import LARGEST
from ...kdtree.tree import Tree, fill_unknown, overall, row_distances
from ...numeric.jit import Floats, Records, compiled
from .drift import RING, leverage, similarities
from .heads import LEVERAGE, NEAR_NOISE, NOISE, OF_LADDER
from .ladder import FIRST_LOCAL, RUNGS, Ladder, climb
from .state import Scratch, State
from .tuning import Tuning, clip

REACH = 0.5  # How many ranges beyond the data a fit is followed before it levels off
MAE_TO_SD = math.sqrt(math.pi / 2)
STRAY = 3.0  # In usual gaps: a wide rung this far from the local fit loses half its share


@compiled
def pull_in(row: Floats, low: Floats, high: Floats, query: Floats) -> tuple[float, float]:
    """Returns how many ranges the row lies outside the data, and 1 if it left a constant."""
    outside = departed = 0.0
    for c in range(1, len(row)):
        span = high[c] - low[c]
        query[c] = clip(row[c], low[c] - REACH * span, high[c] + REACH * span)
        beyond = clip(max(low[c] - row[c], row[c] - high[c]), 0.0, LARGEST)
        if span > 0:
            outside = max(outside, min(beyond / span, 1e9))
        elif beyond > 0:
            departed = 1.0
    return outside, departed


@compiled
def shares_here(ladder: Ladder, tuning: Tuning, shares: Floats) -> None:
    """The tuned shares, less those of wide rungs that stray unusually far from the local fit.

    Shares are tuned where the rows have been lately. Where rows are sparser, or the surface bends
    more, the same wide rung reaches too far.
    """
    products, local = tuning.error_products, FIRST_LOCAL
    for rung in range(RUNGS):
        shares[rung] = tuning.settings.shares[rung]
    # The local fit is a judge only where its rows surround the query.
    off_centre = max(ladder.leverage[local] * ladder.moments.weight[local], 1.0)
    by_chance = ladder.noise[local] * ladder.leverage[local] + 1e-300
    for rung in range(1, local):
        usual = products[rung, rung] + products[local, local] - 2 * products[rung, local]
        allowed = (STRAY * off_centre) ** 2 * max(usual, by_chance)
        gap = ladder.coefficients[rung, 0] - ladder.coefficients[local, 0]
        lost = shares[rung] * (1 - 1 / (1 + min(gap**2 / allowed, 1e9) ** 2))
        shares[rung] -= lost
        shares[local] += lost


@compiled
def average(ladder: Ladder, shares: Floats, reading: Records) -> float:
    """Set the reading's value and spread. Returns the variance of the value, over the noise."""
    value, spread = ladder.coefficients[0, 0], 0.0
    for rung in range(1, RUNGS):
        value += shares[rung] * (ladder.coefficients[rung, 0] - ladder.coefficients[0, 0])
    finer, variance = 1.0, 0.0
    for rung in range(RUNGS):
        spread += shares[rung] * (ladder.coefficients[rung, 0] - value) ** 2
        # Nested fits have the variance of the coarser one in common.
        variance += shares[rung] * (2 * finer - shares[rung]) * ladder.leverage[rung]
        finer -= shares[rung]
    reading.value, reading.spread = value, spread
    return max(variance, 0.0)


@compiled
def examine(tree: Tree, state: State, row: Floats, now: float, scratch: Scratch) -> None:
    """Do the work that does not depend on the clock, unless it was just done for this row."""
    reading, ladder, query = scratch.reading[0], scratch.ladder, scratch.query
    same = reading.valid and reading.now == now
    for c in range(1, len(row)):
        asked = scratch.asked[c]
        same &= asked == row[c] or (math.isnan(asked) and math.isnan(row[c]))
        scratch.asked[c] = row[c]
    if same:
        return
    reading.valid, reading.now = True, now
    progress, low, high = state.progress[0], state.screen.low, state.screen.high
    overall(tree, now, ladder.moments, 0, scratch.spare)
    for c in range(len(row)):
        scratch.variance[c] = ladder.moments.cov[0, c, c]
    fill_unknown(row, ladder.moments.mean[0], scratch.row)
    outside, reading.departed = pull_in(scratch.row, low, high, query)
    terms = len(ladder.pull) if progress.degree else 1
    climb(tree, state.tuning.settings, query, now, terms, ladder, scratch.spare)
    shares_here(ladder, state.tuning, scratch.shares)
    value_leverage = average(ladder, scratch.shares, reading)
    span = high[0] - low[0]
    query[0] = reading.value = clip(reading.value, low[0] - REACH * span, high[0] + REACH * span)

    row_distances(state.drift.rows, RING, query, tree.metric, scratch.similarity)
    similarities(state.drift, tree.metric, scratch.similarity)
    reading.leverage = leverage(state.drift, query, scratch.drift_spare.mean[0])
    strange = reading.leverage / (4 * state.drift.usual_leverage[0] + 1)
    reading.familiarity = 1 / (1 + strange**4)

    assess(state, scratch, tree.header[0].arrivals, value_leverage, outside)


@compiled
def coarseness(ladder: Ladder, value: float, usual_error: float) -> float:
    """The variance that comes of one large cell standing for the whole neighbourhood."""
    weights = ladder.moments.weight
    if ladder.found.address[0] >= 0 or weights[FIRST_LOCAL] <= 0.0:
        return 0.0
    misfit = max(ladder.noise[FIRST_LOCAL] - (MAE_TO_SD * usual_error) ** 2, 0.0)
    misfit += (value - ladder.coefficients[FIRST_LOCAL, 0]) ** 2
    return float(misfit * weights[RUNGS - 1] / weights[FIRST_LOCAL])


@compiled
def assess(
    state: State, scratch: Scratch, arrivals: int, value_leverage: float, outside: float
) -> None:
    """Note the cues to the size of the error, and how much of that is not noise."""
    reading, ladder, cues = scratch.reading[0], scratch.ladder, scratch.outlook.cues
    progress, low, row = state.progress[0], state.screen.low, scratch.asked
    span = state.screen.high[0] - low[0]
    unit = max(math.sqrt(scratch.variance[0]), 1e-6 * span) or abs(low[0]) or 1.0
    reading.floor = unit * max(8 / (1 + arrivals) ** 2, 1e-6)
    least = reading.floor**2
    reading.log_noise = 0.5 * math.log(ladder.noise[FIRST_LOCAL] + least)
    near_noise = 0.5 * math.log(ladder.noise[FIRST_LOCAL + 1] + least)
    cues[NOISE] = clip(reading.log_noise - progress.log_noise, -3.0, 3.0) * (progress.scored > 0)
    cues[NEAR_NOISE] = near_noise - reading.log_noise
    cues[LEVERAGE] = 0.5 * math.log1p(value_leverage)

    reading.log_radius = math.log(
        ladder.radius[FIRST_LOCAL + 2] / (ladder.radius[0] + 1e-300) + 1e-6
    )
    # A hole starts where the nearest rows are some 4 times further off than usual.
    hole = clip(0.25 * (reading.log_radius - progress.log_radius) - 0.75, 0.0, 1.0)
    reading.remote = hole**2 * ladder.noise[0] + unit**2 * outside**4 / (1 + outside**3)
    usual_error = state.heads.sizes[OF_LADDER].usual
    reading.remote += (1 - reading.familiarity) * coarseness(ladder, reading.value, usual_error)
    for c in range(1, len(row)):
        if math.isnan(row[c]):  # Until rows like this one have shown what the gap costs
            untried = 8 / (8 + max(arrivals - state.screen.known[c], 0))
            reading.remote += untried * ladder.coefficients[0, c] ** 2 * scratch.variance[c]

    noise = least
    for rung in range(RUNGS):
        noise += scratch.shares[rung] * ladder.noise[rung]
    # Both parts overstate: kernel weights are below 1, and the rungs' errors partly cancel.
    mean_variance = 0.6 * noise * value_leverage + 0.3 * reading.spread
    pure_noise = min(noise, ladder.noise[RUNGS - 1] + least)
    reading.mean_share = mean_variance / (mean_variance + pure_noise)
