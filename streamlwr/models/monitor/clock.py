"""Giving each row a time, and each label the gap before it."""

import itertools
import math
from collections import deque
from dataclasses import dataclass, field

SPACINGS = 9  # The usual time between labels is the median of this many.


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
        spacings = [b - a if b > a else 0.0 for a, b in itertools.pairwise(self.times)]
        usual = sorted(spacings)[SPACINGS // 2]
        return max(round(spacing / usual, 0) - 1, 0.0) if usual else 0.0

    def note_row(self, time: float) -> None:
        self.is_timed |= time == time

    def note_label(self, time: float) -> None:
        self.labels += 1
        self.times.append(time)
        self.note_row(time)
