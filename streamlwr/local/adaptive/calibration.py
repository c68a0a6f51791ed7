"""The predictive distribution's width and shape, learned from its own test-then-train errors.

The next target is `location + scale · h(u)`, for a standard normal u and a rising, piecewise linear
h with mean 0. The log of the scale is linear in a few covariates, with weights that follow the
likelihood. The knots of h, and an offset to the log scale, follow the share of targets beyond them
(Robbins and Monro, 1951), so quantiles hold on each side whatever the noise.
"""

import math

import numpy as np

from ...bayes.predictive import KNOT_MEANS, KNOTS, LEVELS
from ...numeric.jit import Floats, Records, compiled
from ...numeric.scalars import clip
from .stacking import forgetting_rate

# Each is the log of a ratio: of recent errors to usual ones, and of the very latest to those; of
# the local noise at three scales to its usual; and of what disagreement and leverage add to the
# variance.
UNREST, BURST, NOISE, NEAR_NOISE, MODEL_NOISE, DISAGREEMENT, LEVERAGE = range(7)
COVARIATES = 7
FIRST_WEIGHTS = (0.4, 0.1, 0.6, 0.2, 0.2, 0.3, 0.2)
CALIBRATION = np.dtype(
    [
        ("seen", "f8"),
        ("size", "f8"),  # The mean absolute error
        ("offset", "f8"),
        ("misses", "f8"),  # The recent share of rows outside the 90% interval
        ("skew", "f8"),  # Where the middle of that interval is, in half-widths
        ("body", "f8"),  # The share of it that the 50% interval takes
        ("tails", "f8", 2),  # The log of how far the 99% interval reaches below and above it
        ("weights", "f8", COVARIATES),
    ]
)
MAE_TO_SD = math.sqrt(math.pi / 2)
NORMAL_90 = KNOTS[5]
FIRST_BODY, FIRST_TAIL = 0.38, 0.35  # As for Student's t with 6 degrees of freedom
TAIL_ROWS = 5.0  # The likelihood is that of Student's t with these.
PRIOR_ROWS, SLOWEST_PACE = 30.0, 0.008  # Steps shrink as 1 / √(rows + PRIOR_ROWS), down to this,
# and each part of the distribution takes this multiple of them. Rarer evidence needs longer ones.
OFFSET_PACE, SKEW_PACE, BODY_PACE, TAIL_PACE, WEIGHT_PACE = 0.7, 0.45, 0.4, 4.0, 0.4
SIZES = np.dtype([("fast", "f8"), ("slow", "f8"), ("usual", "f8"), ("seen", "f8")])
FAST_RATE, SLOW_RATE = 0.2, 0.03  # Of the mean absolute errors in SIZES
LARGEST_ERROR = 20.0  # That counts, in those


def new_calibrations(n: int) -> Records:
    calibrations = np.zeros(n, CALIBRATION)
    calibrations["offset"], calibrations["misses"] = math.log(MAE_TO_SD), 0.1
    calibrations["body"], calibrations["tails"] = FIRST_BODY, FIRST_TAIL
    calibrations["weights"] = FIRST_WEIGHTS
    return calibrations


@compiled
def track(sizes: Records, error: float, floor: float) -> float:
    """Take an error into SIZES, and return it as it counted."""
    most = LARGEST_ERROR * max(sizes.fast, sizes.usual, floor)
    error = clip(error, -most, most)
    sizes.seen += 1
    sizes.fast += max(1 / sizes.seen, FAST_RATE) * (abs(error) - sizes.fast)
    sizes.slow += max(1 / sizes.seen, SLOW_RATE) * (abs(error) - sizes.slow)
    sizes.usual += max(1 / sizes.seen, forgetting_rate(sizes.seen)) * (abs(error) - sizes.usual)
    return error


@compiled
def volatility(sizes: Records, floor: float) -> tuple[float, float]:
    """The UNREST and BURST covariates."""
    floor += SLOW_RATE * sizes.usual
    slow = sizes.slow + floor
    return math.log(slow / (sizes.usual + floor)), math.log((sizes.fast + floor) / slow)


@compiled
def add_knots(calibration: Records, share: float, knots: Floats) -> None:
    """Add a share of h's knots. The middle three go where they make its mean 0, if they can."""
    low, high = NORMAL_90 * (calibration.skew - 1), NORMAL_90 * (calibration.skew + 1)
    lowest, highest = low - math.exp(calibration.tails[0]), high + math.exp(calibration.tails[1])
    body = calibration.body
    rest = KNOT_MEANS[0] * (lowest + highest) + (KNOT_MEANS[1] + KNOT_MEANS[2] * body) * (
        low + high
    )
    pull = KNOT_MEANS[3] + 2 * KNOT_MEANS[2] * (1 - body)
    room = 0.05 * (high - low)  # Keeps the knots apart
    middle = clip(-rest / pull, low + room, high - room)
    lower, upper = middle + body * (low - middle), middle + body * (high - middle)
    for k, knot in enumerate((lowest, low, lower, middle, upper, high, highest)):
        knots[k] += share * (knot - rest - pull * middle)


@compiled
def learning_rate(calibration: Records) -> float:
    """How many times faster to adapt, when the intervals have plainly stopped holding."""
    misses = calibration.misses
    return 5.0 if misses < 0.001 else clip(1 + 30 * (misses - 0.3), 1.0, 12.0)


@compiled
def calibrate(
    calibration: Records, covariates: Floats, knots: Floats, z: float, share: float, shaped: bool
) -> None:
    """Learn from an error of z scales, counted as `share` of a row."""
    pace = share * max(1 / math.sqrt(calibration.seen + PRIOR_ROWS), SLOWEST_PACE)
    below, above = z < knots[1], z > knots[5]
    missed = below or above
    calibration.misses += 0.02 * share * (missed - calibration.misses)
    step = min(OFFSET_PACE * pace * learning_rate(calibration), 0.3) * (missed - 2 * LEVELS[1])
    # An idle spell must not wind it down.
    calibration.offset = clip(calibration.offset + step, -2.0, 6.0)
    if abs(z) < 1e-3:  # An exact hit says nothing of the shape.
        return
    if shaped:
        calibration.skew = clip(
            calibration.skew + SKEW_PACE * pace * (int(above) - below), -0.9, 0.9
        )
    inside = knots[2] <= z <= knots[4]
    calibration.body = clip(calibration.body + BODY_PACE * pace * (0.5 - inside), 0.05, 0.8)
    for side, outside in enumerate((z < knots[0], z > knots[6])):
        tail = calibration.tails[side] + TAIL_PACE * pace * (outside - LEVELS[0])
        calibration.tails[side] = clip(tail, -3.0, 3.0)

    energy = 1.0
    for k in range(COVARIATES):
        energy += covariates[k] ** 2
    squared = min(z * z, 1e6) * 1.5  # From the scale of a normal to that of the t
    too_narrow = (TAIL_ROWS + 1) * squared / (TAIL_ROWS + squared) - 1
    for k in range(COVARIATES):
        weight = calibration.weights[k] + WEIGHT_PACE * pace * too_narrow * covariates[k] / energy
        calibration.weights[k] = clip(weight, -0.5, 1.5)
