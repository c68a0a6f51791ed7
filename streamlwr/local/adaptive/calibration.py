"""Turning a prediction into a Student-t whose intervals cover what they claim.

The log of the 90% half-width is linear in a few cues, such as the local noise and the size of
recent errors. The cues' weights follow the likelihood, an offset follows the 90% interval's
misses, and the tail follows those of the 50% and 99% intervals.
"""

import math

import numpy as np

from ...numeric.jit import Floats, Records, compiled
from .tuning import clip

CUES = 6
FIRST_WEIGHTS = (0.4, 0.1, 0.6, 0.2, 0.3, 0.2)
CALIBRATION = np.dtype(
    [
        ("seen", "f8"),
        ("size", "f8"),  # The mean absolute error
        ("offset", "f8"),
        ("misses", "f8"),  # The recent share of rows outside the 90% interval
        ("tail", "f8"),  # 1 / degrees of freedom
    ]
)
FIRST_TAIL = 0.15
NORMAL_50, NORMAL_90, NORMAL_99 = 0.6744897501960817, 1.6448536269514722, 2.5758293035489004


@compiled
def student_quantile(z: float, tail: float) -> float:
    """From the normal quantile z, by the Cornish-Fisher series (Abramowitz and Stegun, 26.7.5)."""
    s = z * z
    first, second = (s + 1) / 4, ((5 * s + 16) * s + 3) / 96
    third = (((3 * s + 19) * s + 17) * s - 15) / 384
    fourth = ((((79 * s + 776) * s + 1482) * s - 1920) * s - 945) / 92160
    return z * (1 + tail * (first + tail * (second + tail * (third + tail * fourth))))


@compiled
def urgency(head: Records) -> float:
    """How many times faster to adapt, when the intervals have plainly stopped holding."""
    return 5.0 if head.misses < 0.001 else float(clip(1 + 30 * (head.misses - 0.3), 1.0, 12.0))


@compiled
def calibrate(
    head: Records, weights: Floats, cues: Floats, miss: float, tail: float, share: float
) -> None:
    """Learn from an error that was `miss` times the half-width, counted as `share` of a row."""
    z = miss * student_quantile(NORMAL_90, tail)
    head.seen += share
    pace = share * max(1 / math.sqrt(head.seen + 10), 0.008)
    head.misses += 0.02 * share * ((miss > 1.0) - head.misses)
    step = min(0.8 * pace * urgency(head), 0.3) * ((miss > 1.0) - 0.1)
    head.offset = clip(head.offset + step, -1.5, 6.0)  # An idle spell must not wind it down.
    if miss < 1e-3:  # An exact hit says nothing of the shape.
        return
    heavier = (z < student_quantile(NORMAL_50, tail)) - 0.5
    heavier += 5 * ((z > student_quantile(NORMAL_99, tail)) - 0.01)
    head.tail = clip(head.tail + 0.2 * pace * heavier, 0.01, 0.45)

    energy = 1.0
    for k in range(CUES):
        energy += cues[k] ** 2
    too_narrow = min((1 + tail) * z * z / (1 + tail * z * z), 6.0) - 1
    for k in range(CUES):
        weights[k] = clip(weights[k] + 0.4 * pace * too_narrow * cues[k] / energy, -0.5, 1.5)
