"""When a normal period ends."""

import datetime as dt
import math
from dataclasses import dataclass

from ...inputs.schema import to_number
from .clock import Clock

Until = int | dt.date | None
USUAL_ROWS = 1000
LEAST_LABELS = 50  # The period goes on until it has had these.


@dataclass
class Period:
    """A plant's every row counts as a label."""

    rows: int = 0  # How many are normal, unless it goes by time. 0 until the first row
    end: float = math.inf  # The time of the first row after those
    labels: int = 0
    overrun: int = 0  # Labels running that were past the end, but too few had come before

    def set_length(self, until: Until, usual_rows: int = USUAL_ROWS) -> None:
        if isinstance(until, dt.date):
            self.end = to_number(until, "normal_until")
        else:
            self.rows = int(until or usual_rows)

    def is_over(self, time: float) -> bool:
        """Whether the next label is past it. One that comes late is normal if its row was."""
        if not (self.rows or self.labels) and math.isnan(time):
            raise ValueError("normal_until is a time, so the rows need their times")
        return self._is_due(time) and self.labels >= LEAST_LABELS

    def is_unsure(self, time: float, clock: Clock) -> bool:
        """Whether a label is past it only by a date in doubt, and so is to be passed over."""
        return not self.rows and self.is_over(time) and clock.is_in_doubt(time)

    def note_label(self, time: float) -> None:
        self.overrun = (self.overrun + 1) * self._is_due(time)
        self.labels += 1

    def _is_due(self, time: float) -> bool:
        return 0 < self.rows <= self.labels or time >= self.end
