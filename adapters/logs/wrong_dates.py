"""Finding the rows whose dates are wrong, by the rule in `numeric/timeline.py`, to name them."""

from collections.abc import Iterator
from types import SimpleNamespace

import numpy as np

from streamlwr.numeric.jit import Floats, Ints
from streamlwr.numeric.timeline import DOUBTED, LASTING_ROWS, LEAP_STEPS, RETURNED, follow

RECENT_ROWS = 4 * LASTING_ROWS  # Enough that a run of wrong dates cannot set the usual step


class WrongDates:
    def __init__(self, least_leap: float) -> None:
        self._least_leap = least_leap
        self._times, self._rows = np.zeros(0), np.zeros(0, np.int64)  # The recent ones

    def found(self, times: Floats, rows: Ints) -> Iterator[tuple[int, float, float]]:
        """Each row that these show to be wrong, its time, and the time that the log returned to."""
        old = len(self._times)
        times, rows = np.concatenate((self._times, times)), np.concatenate((self._rows, rows))
        self._times, self._rows = times[-RECENT_ROWS:].copy(), rows[-RECENT_ROWS:].copy()
        steps = times[1:] - times[:-1]
        if not (steps < -self._least_leap).any():  # Either the leap or the return goes back.
            return
        leap, end = max(LEAP_STEPS * np.median(np.abs(steps[steps != 0])), self._least_leap), 0
        for start in (1 + np.flatnonzero(np.abs(steps) > leap)).tolist():
            if start <= end:
                continue
            line = SimpleNamespace(latest=times[start - 1], doubted=0)
            for end in range(start, len(times)):
                if (verdict := follow(line, times[end], leap)) != DOUBTED:
                    break
            if verdict == RETURNED and end >= old:
                yield from ((rows[at], times[at], times[end]) for at in range(start, end))
