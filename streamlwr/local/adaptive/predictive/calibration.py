"""The predictive distribution's width and shape, learned from its own test-then-train errors.

The next target is `location + scale · h(u)`, for a standard normal u and a rising, piecewise linear
h with mean 0. The log of the scale is linear in a few covariates, with weights that follow the
likelihood. The knots of h, and with them an offset to the log scale, follow the share of targets
beyond them (Robbins and Monro, 1951), so quantiles hold on each side whatever the noise.
"""

import math
from statistics import NormalDist

import numpy as np

from ....bayes.predictive import KNOT_MEANS, KNOTS, LEVELS
from ....numeric.jit import Floats, Records, compiled
from ....numeric.scalars import clip
from ....numeric.sizes import LARGEST_ERROR, MAE_TO_SD
from ....numeric.stacking import forgetting_rate

# Each is the log of a ratio: of recent errors to usual ones, and of the very latest to those; of
# the local noise at three scales to its usual; and of what disagreement and leverage add to the
# variance.
VOLATILITY, BURST, NOISE, NEAR_NOISE, MODEL_NOISE, DISAGREEMENT, LEVERAGE = range(7)
COVARIATES = 7
FIRST_WEIGHTS = (0.4, 0.1, 0.6, 0.2, 0.2, 0.3, 0.2)
MOST_WEIGHT = 1.5  # None is negative: no sign of trouble promises smaller errors.
UNUSUAL, FILLING = range(2)  # The added variances whose factors are learned
ADDITIONS = 2
ADDITION_LIMITS = ((-6.0, 1.0), (-4.0, 4.0))  # Of their logs
ADDITION_PACE, ADDITION_ROWS = 0.05, 200  # Before these rows, every place is unusual.
CALIBRATION = np.dtype(
    [
        ("seen", "f8"),
        ("size", "f8"),  # The mean absolute error
        ("offset", "f8"),
        ("knots", "f8", len(KNOTS)),  # Of h. Its 90% interval is as wide as a normal's.
        ("weights", "f8", COVARIATES),
        ("information", "f8", COVARIATES),  # About each weight: the recent sum of squares
        ("additions", "f8", ADDITIONS),  # The logs of their factors
    ]
)
ENDS, QUARTILES = (1, 5), (2, 4)  # The knots of the 90% interval, and of the 50% one
NORMAL_90, MISSED = KNOTS[ENDS[1]], 2 * LEVELS[ENDS[0]]
FIRST_KNOTS = (-3.06, -NORMAL_90, -0.62, 0.0, 0.62, NORMAL_90, 3.06)  # Student's t, 6 dof
# The normal density at each knot. The tails' is overstated, or one miss would move them too far.
DENSITIES = tuple(max(NormalDist().pdf(u), 0.04) for u in KNOTS)
SMALLEST_GAP, LARGEST_MOVE = 0.03, 0.4  # Between knots; and in one step, as a share of that gap
TAIL_ROWS = 5.0  # The likelihood is that of Student's t with these.
PRIOR_ROWS, SLOWEST_PACE = 30.0, 0.008  # Steps shrink as 1 / √(rows + PRIOR_ROWS), down to this,
# and each part of the distribution takes this multiple of them. Rarer evidence needs longer ones.
OFFSET_PACE, KNOT_PACE = 0.7, 0.27
WEIGHT_INFORMATION = 40.0  # That a weight's prior adds


def new_calibrations(n: int) -> Records:
    calibrations = np.zeros(n, CALIBRATION)
    calibrations["offset"] = math.log(MAE_TO_SD)
    calibrations["knots"], calibrations["weights"] = FIRST_KNOTS, FIRST_WEIGHTS
    return calibrations


@compiled
def move_knots(own: Floats, used: Floats, z: float, pace: float, gains: Floats) -> float:
    """Move each knot towards its quantile, by where z fell among the knots that were `used`.

    The mean is then brought back to 0 by the knots that are least well known, sparing the ends of
    the 90% interval, whose width is brought back to a normal's. Returns the factor by which it
    had grown.
    """
    last, mean, leeway = len(KNOTS) - 1, 0.0, 0.0
    for k in range(len(KNOTS)):
        below, above = max(k - 1, 0), min(k + 1, last)
        slope = (own[above] - own[below]) / (KNOTS[above] - KNOTS[below])
        gap = min(own[below + 1] - own[below], own[above] - own[above - 1])
        gains[k] = min(pace * slope / DENSITIES[k], LARGEST_MOVE * gap)
    for k in range(len(KNOTS)):
        own[k] += gains[k] * (LEVELS[k] - (z < used[k]))
        gains[k] *= gains[k] * KNOT_MEANS[k] * LEVELS[k] * (1 - LEVELS[k]) * (k not in ENDS)
        mean, leeway = mean + KNOT_MEANS[k] * own[k], leeway + KNOT_MEANS[k] * gains[k]
    left, before = 0.0, -math.inf
    for k in range(len(KNOTS)):
        moved = clip(own[k] - mean * gains[k] / leeway, -LARGEST_ERROR, LARGEST_ERROR)
        own[k] = before = max(moved, before + SMALLEST_GAP)
        left += KNOT_MEANS[k] * own[k]
    grown = (own[ENDS[1]] - own[ENDS[0]]) / (2 * NORMAL_90)
    for k in range(len(KNOTS)):
        own[k] = (own[k] - left) / grown
    return float(grown)


@compiled
def calibrate(
    calibration: Records,
    covariates: Floats,
    additions: Floats,
    knots: Floats,
    z: float,
    share: float,
    shaped: bool,
    work: Floats,
) -> None:
    """Learn from an error of z scales, counted as `share` of a row.

    `additions` are the shares of those in the variance.
    """
    pace = share * max(1 / math.sqrt(calibration.seen + PRIOR_ROWS), SLOWEST_PACE)
    is_exact = abs(z) < 1e-3
    if shaped and not is_exact:  # An exact hit says nothing of the shape.
        step = math.log(move_knots(calibration.knots, knots, z, KNOT_PACE * pace, work))
    else:
        step = OFFSET_PACE * pace * ((not knots[ENDS[0]] <= z <= knots[ENDS[1]]) - MISSED)
    # An idle spell must not wind it down.
    calibration.offset = clip(calibration.offset + step, -2.0, 6.0)
    if is_exact:
        return

    for k in range(ADDITIONS if calibration.seen > ADDITION_ROWS else 0):
        moved = calibration.additions[k] + ADDITION_PACE * additions[k] * (min(z * z, 9.0) - 1)
        calibration.additions[k] = clip(moved, ADDITION_LIMITS[k][0], ADDITION_LIMITS[k][1])
    squared = min(z * z, 1e6) * 1.5  # From the scale of a normal to that of the t
    too_narrow = (TAIL_ROWS + 1) * squared / (TAIL_ROWS + squared) - 1
    for k in range(COVARIATES):
        own, kept = share * covariates[k], 1 - share * forgetting_rate(calibration.seen)
        calibration.information[k] = kept * calibration.information[k] + own * covariates[k]
        step = too_narrow * own / (WEIGHT_INFORMATION + calibration.information[k])
        weight = calibration.weights[k] + step
        calibration.weights[k] = clip(weight, 0.0, MOST_WEIGHT)
