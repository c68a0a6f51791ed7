"""The one rule for a wrong date.

A time that *leaps*, by far more than the usual step and in either direction, is in doubt. If the
times come back, those in doubt were wrong. If LASTING_ROWS of them come first, the leap was real: a
gap, or a clock that was set.
"""

import numpy as np

from .jit import Records, compiled

LEAP_STEPS = 64.0
LASTING_ROWS = 16
BELIEVED, DOUBTED, RETURNED, ADOPTED = range(4)
TIMELINE = np.dtype(
    [
        ("latest", "f8"),  # Of the times that are believed; NaN before the first
        ("doubted", "i8"),  # Rows running since then
    ]
)


def new_timeline() -> Records:
    return np.array([(np.nan, 0)], TIMELINE)


@compiled
def follow(line: Records, time: float, leap: float) -> int:
    """Take in the next row's time, and say what it is. A `leap` is that long at least."""
    if abs(time - line.latest) > leap:
        line.doubted += 1
        if line.doubted < LASTING_ROWS:
            return DOUBTED
        line.latest, line.doubted = time, 0
        return ADOPTED
    verdict = RETURNED if line.doubted else BELIEVED
    line.latest, line.doubted = line.latest if line.latest > time else time, 0
    return verdict
