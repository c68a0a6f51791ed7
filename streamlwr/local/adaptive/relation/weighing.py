"""The weights of the relation's members at one query, and the variances of their mix."""

import math

from ....numeric.jit import Floats, Records, compiled
from ....numeric.scalars import clip
from ....numeric.sizes import MAE_TO_SD
from ....numeric.stacking import loss_of
from .extrapolation import REACH, variance_beyond
from .order import is_sorted, unclocked_persistence
from .remainder import FEWEST_ROWS, TREND_ROWS, evenness_weight
from .scales import FIRST_LOCAL, SCALES
from .state import OF_NETWORK, OF_REMAINDER, Relation, Workspace, count_scored
from .tuning import MEMBERS, REMAINDER
from .unknowns import variance_of_filling
from .worth import weight_by

STAND_IN = FIRST_LOCAL  # The scale that answers for the remainder while that sleeps
AHEAD = 0.3  # How far away a query counts that is among the rows, but far from the latest
CHANCE_GAIN = 30.0  # In rows' worth of error: a stack's gain that is far beyond chance
USUAL_DOUBT = 1.4  # Past this multiple of its usual variance, the remainder starts to take over.
DOUBTING_ROWS = 10.0  # For each column: about where the rows can start to overrule a user's prior
ROWS_PER_HYPERPARAMETER = 3.0  # What fitting one uses up
KERNEL_SHARE = 0.6  # Kernel weights are below 1, so leverage overstates a fit's variance.
SPREAD_SHARE = 0.3  # The members' errors partly cancel, so their disagreement overstates the bias.
USUAL_VARIANCE = 2.0  # The value's variance is usual up to this multiple of its running mean.
CONTRADICTION = 3.0  # In standard deviations
MODEL_ROWS = 8.0  # The remainder's own noise counts as this many errors.


@compiled
def set_noise(relation: Relation, rows: int, work: Workspace) -> None:
    """And the doubt. While the remainder sleeps they are its usual ones, as uneven as it found."""
    result, usual, own = work.result[0], relation.usual[0], work.process.result[0]
    result.floor = work.spreads[0] * max(8 / (1 + rows) ** 2, 1e-6)
    result.log_noise = 0.5 * math.log(work.fits.noise[FIRST_LOCAL] + result.floor**2)
    result.noise, result.doubt = own.noise, own.variance
    if not result.has_remainder:
        own.freedom, own.bases = 0.0, 0
        evenness = evenness_weight(relation.remainder, FEWEST_ROWS)
        log_noise = usual.log_model_noise + evenness * (result.log_noise - usual.log_noise)
        result.noise = math.exp(2 * log_noise - usual.log_doubt)
        result.doubt = result.noise * math.expm1(usual.log_doubt)


@compiled
def weight_of_beliefs(work: Workspace) -> float:
    """Only scale 0 holds a user's prior, so it answers while that outweighs the few rows."""
    moments, precision, share = work.fits.moments, work.beliefs.precision, 0.0
    rows, columns = moments.weight[0], len(work.spreads)
    for c in range(columns):
        if precision[c]:
            evidence = rows * (moments.cov[0, c, c] if c else 1.0)
            share = max(share, precision[c] / (precision[c] + evidence))
    return float(share / (1 + (rows / (DOUBTING_ROWS * columns)) ** 2))


@compiled
def weight_of_whole(relation: Relation, result: Records) -> float:
    """Where errors persist, some of what the local fits see is a passing state of the process.

    Without a clock no other part knows when that is over. So away from the rows, or from the latest
    one, scale 0 takes over, as far as it has been nearly as good as the stack.
    """
    tuning, rows = relation.tuning, count_scored(relation)
    persists = unclocked_persistence(relation.order)
    if not persists:
        return 0.0
    merit = loss_of(tuning.weights, tuning.error_products) / (tuning.error_products[0, 0] + 1e-300)
    away = max(math.sqrt(1 - result.nearness), AHEAD * (1 - result.succession))
    return float(away * min(merit, 1.0) * persists * rows**2 / (rows**2 + TREND_ROWS**2))


@compiled
def share_of_scales(relation: Relation, result: Records) -> float:
    """Of their tuned weights. The remainder takes the rest.

    Where it is unusually unsure, only it knows so. And weights from few errors are mostly noise,
    unless they have plainly beaten it.
    """
    tuning, scored = relation.tuning, count_scored(relation)
    sure = USUAL_DOUBT * math.exp(relation.usual[0].log_doubt)
    sure /= 1 + result.doubt / result.noise
    own = tuning.error_products[REMAINDER, REMAINDER]
    gain = max(own - loss_of(tuning.weights, tuning.error_products), 0.0) / (own + 1e-300)
    evidence = (scored / TREND_ROWS) ** 2 + (scored * gain / CHANCE_GAIN) ** 2
    merit = (1 - gain) ** 4  # One that the scales beat with ease is no better away from the rows.
    return float((1 - merit * max(1 - sure, 0.0)) * evidence / (1 + evidence))


@compiled
def share_contradicted(products: Floats, scale: int, work: Workspace) -> float:
    """A wide scale that is much further than usual from the nearest rows is too wide here.

    That happens where rows are sparser than where they have lately been (Lepski, 1991).
    """
    usual = products[scale, scale] + products[STAND_IN, STAND_IN] - 2 * products[scale, STAND_IN]
    usual += work.fits.noise[STAND_IN] * work.fits.leverage[STAND_IN] + 1e-300
    odds = (work.values[scale] - work.values[STAND_IN]) ** 2 / (CONTRADICTION**2 * usual)
    return float(1 - 1 / (1 + odds**2))


@compiled
def weigh_members(relation: Relation, options: Records, work: Workspace) -> None:
    """The tuned weights, which suit the places where rows have lately been, adapted to this one."""
    weights, result = work.weights, work.result[0]
    kept = share_of_scales(relation, result) if options.remainder else 1.0
    kept, weights[REMAINDER] = 0.0 if is_sorted(relation.order) else kept, 1.0
    for scale in range(SCALES):
        weights[scale] = kept * relation.tuning.weights[scale]
        weights[REMAINDER] -= weights[scale]
        work.values[scale] = work.fits.coefficients[scale, 0]
    own = work.process.result[0].value
    work.values[REMAINDER] = own if result.has_remainder else work.values[STAND_IN]
    if relation.worths[OF_REMAINDER].is_asleep or not options.remainder:
        woken = options.remainder * result.strangeness * weights[REMAINDER]
        weights[STAND_IN] += weights[REMAINDER] - woken
        weights[REMAINDER] = woken
    for scale in range(STAND_IN if options.local_scales else 0):
        passed = weights[scale] * share_contradicted(relation.tuning.error_products, scale, work)
        passed *= 1 - unclocked_persistence(relation.order)  # The rows may share a passing state.
        weights[scale] -= passed
        weights[STAND_IN] += passed
    whole = max(weight_of_beliefs(work), weight_of_whole(relation, work.result[0]))
    for member in range(MEMBERS):
        weights[member] += whole * ((member == 0) - weights[member])


@compiled
def stack(relation: Relation, low: float, high: float, rows: int, work: Workspace) -> None:
    """Set the value and its variances. `low` and `high` are the target's range."""
    result, fits, weights, values = work.result[0], work.fits, work.weights, work.values
    remainder, usual, sizes = work.process.result[0], relation.usual[0], relation.sizes[0]
    value, spread = values[0], 0.0
    for member in range(1, MEMBERS):
        value += weights[member] * (values[member] - values[0])
    for member in range(MEMBERS):
        spread += weights[member] * (values[member] - value) ** 2
    result.local, result.network_weight = value, 0.0
    if not (math.isnan(result.network) or relation.worths[OF_NETWORK].is_asleep):
        result.network_weight = weight = weight_by(relation.worths[OF_NETWORK]) * result.nearness
        spread = (1 - weight) * (spread + weight * (result.network - value) ** 2)
        value += weight * (result.network - value)
    reach = REACH * (high - low) if work.beliefs.precision[0] == 0.0 else math.inf
    work.query[0] = result.value = clip(value, low - reach, high + reach)
    result.extrapolation += (value - result.value) ** 2

    finer, leverage = 1.0, 0.0  # Nested fits have the variance of the coarser one in common.
    for scale in range(SCALES):
        leverage += weights[scale] * (2 * finer - weights[scale]) * fits.leverage[scale]
        finer -= weights[scale]
    # Each hyperparameter was fitted to the same few rows, which flatters the remainder.
    result.inflation = 1 + ROWS_PER_HYPERPARAMETER * min(len(work.row) + 1, rows) / rows
    trend = 0.0 if remainder.bases else min(remainder.freedom, 1.0) * fits.leverage[FIRST_LOCAL - 1]
    own = result.inflation * result.doubt + trend * fits.noise[FIRST_LOCAL - 1]
    of_scales = KERNEL_SHARE * result.noise * max(leverage, 0.0)
    unusual = max(result.doubt - USUAL_DOUBT * result.noise * math.expm1(usual.log_doubt), 0.0)
    result.variance = unusual + weights[REMAINDER] * (own - unusual) + of_scales
    result.variance += SPREAD_SHARE * spread
    result.usual_variance = USUAL_VARIANCE * result.noise * math.expm1(usual.log_doubt)
    result.spread, result.target_variance = spread, work.spreads[0] ** 2
    result.beyond = variance_beyond(result.outside, result.variance, result.target_variance)
    # The kernels earned their weights on rows. Among cells, the remainder is as likely to be right.
    for scale in range(FIRST_LOCAL, SCALES):
        apart = (values[scale] - values[REMAINDER]) ** 2
        result.beyond += result.among_cells * weights[scale] * apart
    result.filling = 0.0
    for scale in (0, FIRST_LOCAL):
        result.filling += variance_of_filling(work.filling, fits.coefficients[scale]) / 2

    modelled = math.sqrt(result.noise + result.variance) / MAE_TO_SD
    result.error = (sizes.seen * sizes.usual + MODEL_ROWS * modelled) / (sizes.seen + MODEL_ROWS)
    least, is_scored, ratios = result.floor**2, count_scored(relation) > 0, result.noise_ratios
    result.log_doubt = math.log1p(result.doubt / result.noise)
    result.log_model_noise = 0.5 * math.log(result.noise + result.doubt + least)
    ratios[0] = clip(result.log_noise - usual.log_noise, -3.0, 3.0) * is_scored
    ratios[1] = 0.5 * math.log(fits.noise[FIRST_LOCAL + 1] + least) - result.log_noise
    ratios[2] = clip(result.log_model_noise - usual.log_model_noise, -3.0, 3.0) * is_scored
    result.log_leverage = 0.5 * math.log1p(max(leverage, 0.0))
