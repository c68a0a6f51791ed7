"""The mean absolute error of a prediction, over three lengths of time."""

import math

import numpy as np

from .jit import Records, compiled
from .scalars import clip
from .stacking import forgetting_rate

SIZES = np.dtype([("fast", "f8"), ("slow", "f8"), ("usual", "f8"), ("seen", "f8")])
FAST_RATE, SLOW_RATE = 0.2, 0.03
LARGEST_ERROR = 20.0  # In usual ones: no error counts for more.
MAE_TO_SD = math.sqrt(math.pi / 2)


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
    """The logs of two ratios: of recent errors to usual ones, and of the very latest to those."""
    floor += SLOW_RATE * sizes.usual
    slow = sizes.slow + floor
    return math.log(slow / (sizes.usual + floor)), math.log((sizes.fast + floor) / slow)
