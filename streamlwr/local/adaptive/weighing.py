"""The weights of the relation's members at one query."""

import math

from ...numeric.jit import compiled
from .relation import error_correlation, is_sorted
from .remainder import TREND_ROWS
from .scales import FIRST_LOCAL, SCALES
from .stacking import loss_of
from .state import Scratch, State
from .tuning import MEMBERS, REMAINDER

STRAY = 3.0  # In usual gaps: a wide scale this far from the local fit loses half its weight
FAR = 5.0  # The local fit's residual variance, times this, serves as such a gap for any member.
AHEAD = 0.3  # How far away a query counts that is among the rows, but far from the latest
PERSISTENT = 0.2  # The correlation of successive errors from which that counts in full
CHANCE_GAIN = 30.0  # In rows' worth of error: a stack's gain that is far beyond chance
USUAL_DOUBT = 1.4  # Past this multiple of its usual variance, the remainder starts to take over.
DOUBTING_ROWS = 10.0  # For each column: about where the rows can start to overrule a user's prior


@compiled
def weight_of_beliefs(scratch: Scratch) -> float:
    """Only scale 0 holds a user's prior, so it answers while that outweighs the few rows."""
    moments, precision, share = scratch.fits.moments, scratch.beliefs.precision, 0.0
    rows, columns = moments.weight[0], len(scratch.spreads)
    for c in range(columns):
        if precision[c]:
            evidence = rows * (moments.cov[0, c, c] if c else 1.0)
            share = max(share, precision[c] / (precision[c] + evidence))
    return float(share / (1 + (rows / (DOUBTING_ROWS * columns)) ** 2))


@compiled
def weight_of_whole(state: State, scratch: Scratch, loss: float) -> float:
    """Where errors persist, some of what the local fits see is a passing state of the process.

    So away from the rows, or from the latest one, scale 0 takes over, as far as it has been nearly
    as good as a stack with this loss.
    """
    correlation, rows = error_correlation(state), state.running.progress[0].scored
    merit = min(loss / (state.tuning.error_products[0, 0] + 1e-300), 1.0)
    away = max(math.sqrt(1 - scratch.base[0].nearness), AHEAD * (1 - scratch.base[0].succession))
    maturity = rows**2 / (rows**2 + TREND_ROWS**2)
    return float(away * merit * maturity * min(correlation / PERSISTENT, 1.0))


@compiled
def share_of_scales(state: State, scratch: Scratch, loss: float) -> float:
    """Of their tuned weights, for a stack with this loss. The remainder takes the rest.

    Where it is unusually unsure, only it knows so. And weights from few errors are mostly noise,
    unless they have plainly beaten it.
    """
    progress, result = state.running.progress[0], scratch.process.result[0]
    if is_sorted(state) or not scratch.options[0].remainder:
        return 1.0 * (not is_sorted(state))
    sure = USUAL_DOUBT * math.exp(progress.log_doubt) / (1 + result.variance / result.noise)
    own = state.tuning.error_products[REMAINDER, REMAINDER]
    gain = max(own - loss, 0.0) / (own + 1e-300)
    evidence = (progress.scored / TREND_ROWS) ** 2 + (progress.scored * gain / CHANCE_GAIN) ** 2
    return float(min(sure, 1.0) * evidence / (1 + evidence))


@compiled
def hand_over_strays(state: State, scratch: Scratch) -> None:
    """Give the widest local fit the weight of members that stray from it.

    A wide scale strays where the surface bends unusually. Any member does if it would move the
    answer by far more than the local fit misses of its own rows, as near a far regime.
    """
    fits, weights, values, local = scratch.fits, scratch.weights, scratch.values, FIRST_LOCAL
    products, nearness = state.tuning.error_products, scratch.base[0].nearness
    # The local fit is a judge only where its rows surround the query.
    off_centre = max(fits.leverage[local] * fits.moments.weight[local], 1.0)
    by_chance = fits.noise[local] * fits.leverage[local] + 1e-300
    for member in range(MEMBERS):
        squared = (values[member] - values[local]) ** 2
        stray = (weights[member] * nearness) ** 2 * squared / (FAR * fits.noise[local] + 1e-300)
        if member < local:
            gap = products[member, member] + products[local, local] - 2 * products[member, local]
            stray = max(stray, squared / max(gap, by_chance))
        lost = weights[member] * (1 - 1 / (1 + min(stray / (STRAY * off_centre) ** 2, 1e9) ** 2))
        weights[member] -= lost
        weights[local] += lost


@compiled
def weigh_members(state: State, scratch: Scratch) -> None:
    """The tuned weights, which suit the places where rows have lately been, adapted to this one."""
    weights, products = scratch.weights, state.tuning.error_products
    loss = loss_of(state.tuning.weights, products)
    kept, weights[REMAINDER] = share_of_scales(state, scratch, loss), 1.0
    for scale in range(SCALES):
        weights[scale] = kept * state.tuning.weights[scale]
        weights[REMAINDER] -= weights[scale]
        scratch.values[scale] = scratch.fits.coefficients[scale, 0]
    value, is_used = scratch.process.result[0].value, scratch.options[0].remainder
    scratch.values[REMAINDER] = value if is_used else scratch.values[FIRST_LOCAL]
    hand_over_strays(state, scratch)
    whole = max(weight_of_beliefs(scratch), weight_of_whole(state, scratch, loss))
    for member in range(MEMBERS):
        weights[member] += whole * ((member == 0) - weights[member])
