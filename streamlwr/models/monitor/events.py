"""What a monitor finds."""

import math
from typing import Any, NamedTuple


class Event(NamedTuple):
    """A lasting departure of the target from its normal relation to the inputs.

    Attributes
    ----------
    start_row, raised_row, end_row
        The row at which it began, the one at which it was noticed, and the first after it: None
        while it is open. Rows count from 0.
    start_time, raised_time, end_time
        Their times, in seconds. None without a clock.
    size
        The mean of the target less its prediction: lately if the event is open, or else in all.
    usual_error
        The standard deviation of that difference in the normal period.
    """

    start_row: int
    raised_row: int
    end_row: int | None
    start_time: float | None
    raised_time: float | None
    end_time: float | None
    size: float
    usual_error: float

    def __getitem__(self, name: Any) -> Any:
        return getattr(self, name) if isinstance(name, str) else tuple.__getitem__(self, name)


class Spell(NamedTuple):
    """A stretch of labels whose inputs the reference did not know, and learned.

    Attributes
    ----------
    start_row, last_row
        The rows of its first and last such labels, counted from 0.
    start_time, last_time
        Their times, in seconds. None without a clock.
    rows
        How many such labels it had.
    """

    start_row: int
    last_row: int
    start_time: float | None
    last_time: float | None
    rows: int


def moment_of(row: float, time: float) -> tuple[int, float | None]:
    """A row and its time, as events and spells have them."""
    return int(row), None if math.isnan(time) else float(time)
