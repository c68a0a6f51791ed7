"""Giving each row a time, and each label the gap before it."""

import itertools
import math
from collections import deque
from dataclasses import dataclass, field

SPACINGS = 9  # The usual time between labels is the median of this many.
LEAP = 1000  # A time this many of those ahead may be a wrong date.


@dataclass
class Clock:
    labels: int = 0
    is_timed: bool = False  # Until a row has a time, the labels are counted instead.
    times: deque[float] = field(  # Of the latest labels
        default_factory=lambda: deque([math.nan] * (SPACINGS + 1), SPACINGS + 1)
    )

    def moment(self, time: float) -> float:
        """The time that the model is told."""
        return time if self.is_timed or time == time else float(self.labels)

    def gap_before(self, time: float) -> float:
        """How many labels are missing before one at this time."""
        if not (spacing := time - self.times[-1]) > 0:
            return 0.0
        usual = self._usual_spacing()
        return max(round(spacing / usual, 0) - 1, 0.0) if usual else 0.0

    def has_leapt(self, time: float) -> bool:
        """Whether a time is far ahead of most of the latest labels'."""
        far = LEAP * (self._usual_spacing() or math.inf)
        return 2 * sum(time - earlier > far for earlier in self.times) > len(self.times)

    def _usual_spacing(self) -> float:
        spacings = [b - a if b > a else 0.0 for a, b in itertools.pairwise(self.times)]
        return sorted(spacings)[SPACINGS // 2]

    def note_row(self, time: float) -> None:
        self.is_timed |= time == time

    def note_label(self, time: float) -> None:
        self.labels += 1
        self.times.append(time)
        self.note_row(time)
