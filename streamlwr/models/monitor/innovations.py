"""Predicting each healthy error from those before it. What is left is its innovation.

    error = aᵀ past + skew · scale + scale · t        scale² = floor + wᵀ covariates

The past is the last three errors and five running means, so errors may ring, be smooth or wander.
The covariates say how restless the errors and the reference have been, and t is Student's. Every
size is in usual errors.
"""

import numpy as np

from ...numeric.jit import Records, compiled

LAGS = 3
MEAN_ROWS = 3.0 ** np.arange(1, 6)  # The running means' memories
TERMS = LAGS + len(MEAN_ROWS)
# The covariates are the squares of these sizes: the innovations' volatility, with three memories;
# and the prediction's latest change, and its recent ones.
QUICK, SLOW, LONG, MOTION, RECENT_MOTION = range(COVARIATES := 5)
SIZE_ROWS = np.array([4.0, 32.0, 384.0, 1.0, 4.0])  # Their memories
JUMP_CAP = 5.0  # One jump adds to the volatility as this many usual changes would.
LEAST_SCALE = 1e-3  # So that even constant errors have a scale
REACH = 512  # The most rows for which a shift, or a gap, is followed

FILTER = np.dtype(
    [
        ("coefficients", "f8", TERMS),
        ("skew", "f8"),
        ("floor", "f8"),
        ("weights", "f8", COVARIATES),
        ("dof", "f8"),
        ("gap_variances", "f8", REACH),  # What so many missing labels add to the next variance
        ("past", "f8", TERMS),
        ("guessed", "f8", LAGS),  # The variance of each lag, if its label was missing
        ("sizes", "f8", COVARIATES),
        ("prediction", "f8"),  # The reference's latest,
        ("innovation", "f8"),  # and its error's
    ]
)


@compiled
def expected(own: Records) -> float:
    total = 0.0
    for k in range(TERMS):
        total += own.coefficients[k] * own.past[k]
    return total


@compiled
def push(own: Records, error: float, variance: float) -> None:
    """Add an error to the past: a known one, or a guess with that variance."""
    for k in range(LAGS - 1, 0, -1):
        own.past[k], own.guessed[k] = own.past[k - 1], own.guessed[k - 1]
    own.past[0], own.guessed[0] = error, variance
    for k in range(len(MEAN_ROWS)):
        own.past[LAGS + k] += (error - own.past[LAGS + k]) / MEAN_ROWS[k]


@compiled
def move(own: Records, size: float, rows: int) -> None:
    """As if each of the last rows' errors had been larger by `size`."""
    for k in range(min(rows, LAGS)):
        own.past[k] += size
    for k in range(len(MEAN_ROWS)):
        own.past[LAGS + k] += size * (1 - (1 - 1 / MEAN_ROWS[k]) ** float(rows))


@compiled
def variance_at(own: Records, prediction: float) -> float:
    """The squared scale of the next innovation, if no label is missing before it."""
    own.sizes[MOTION], total = abs(prediction - own.prediction), own.floor
    for k in range(COVARIATES):
        total += own.weights[k] * own.sizes[k] ** 2
    return float(total)


@compiled
def gap_variance(own: Records, gap: int) -> float:
    """What missing labels add to that: this many just now, or any that are still among the lags."""
    total = 0.0
    for k in range(LAGS):
        total += own.coefficients[k] ** 2 * own.guessed[k]
    return float(own.gap_variances[gap]) if gap else total


@compiled
def note(own: Records, prediction: float, innovation: float, is_faulty: bool) -> None:
    """Follow the volatility. It goes by changes, so that a lasting shift does not pass for it.

    The LONG memory skips a fault, whose noise would hide its end for hundreds of rows.
    """
    change = min(abs(innovation - own.innovation), JUMP_CAP * own.sizes[SLOW] + LEAST_SCALE)
    for k in range(COVARIATES):
        if not (is_faulty and k == LONG):
            latest = change if k < MOTION else own.sizes[MOTION]
            own.sizes[k] += (latest - own.sizes[k]) / SIZE_ROWS[k]
    own.prediction, own.innovation = prediction, innovation
