"""Giving each row a time, and each label the gap before it."""

import itertools
import math
from collections import deque
from dataclasses import dataclass, field, replace

from ...numeric.timeline import DOUBTED, LEAP_STEPS, follow

SPACINGS = 9  # The usual time between labels is the median of this many.


@dataclass
class Clock:
    """It has the fields of a TIMELINE, and follows the labels' times as one."""

    labels: int = 0
    is_timed: bool = False  # Until a row has a time, the labels are counted instead.
    times: deque[float] = field(  # Of the latest labels
        default_factory=lambda: deque([math.nan] * (SPACINGS + 1), SPACINGS + 1)
    )
    latest: float = math.nan
    doubted: int = 0
    step: float = 0.0  # The usual spacing, as it was before any doubt. 0 if there is none

    def moment(self, time: float) -> float:
        """The time that the model is told."""
        return time if self.is_timed or time == time else float(self.labels)

    def gap_before(self, time: float) -> float:
        """How many labels are missing before one at this time. A wrong date hides none."""
        is_back = self.doubted and abs(time - self.latest) <= self._leap()
        last, since = (self.latest, self.doubted) if is_back else (self.times[-1], 0)
        if not (time > last and self.step):
            return 0.0
        return max(round((time - last) / self.step, 0) - 1 - since, 0.0)

    def is_in_doubt(self, time: float) -> bool:
        """Whether the next label's date would be."""
        return follow(replace(self), time, self._leap()) == DOUBTED

    def _leap(self) -> float:
        return LEAP_STEPS * self.step or math.inf

    def usual_spacing(self) -> float:
        spacings = [b - a if b > a else 0.0 for a, b in itertools.pairwise(self.times)]
        return sorted(spacings)[SPACINGS // 2]

    def note_row(self, time: float) -> None:
        self.is_timed |= time == time

    def note_label(self, time: float) -> None:
        self.labels += 1
        self.times.append(time)
        self.note_row(time)
        if time == time:
            follow(self, time, self._leap())
        if not self.doubted:
            self.step = self.usual_spacing()
