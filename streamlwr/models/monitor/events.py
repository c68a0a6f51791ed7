"""What a monitor finds."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Moment = tuple[int, float | None]  # A row and its time
RELAPSE_ROWS = 32  # An alarm that is back so soon is the same fault.
SPELL_ROWS = 8  # So many unfamiliar rows are a spell,
CALM_ROWS = 16  # and so many familiar ones in a row end it.


class Event(NamedTuple):
    """A lasting departure from what is normal.

    Attributes
    ----------
    start_row, raised_row, end_row
        The row at which it began, the one at which it was noticed, and the first after it: None
        while it is open. Rows count from 0.
    start_time, raised_time, end_time
        Their times, in seconds. None without a clock.
    size
        The mean of the target, or of a plant's first cause, less its prediction: lately if the
        event is open, or else in all. For a kind other than a shift, its recent root mean square.
    usual_error
        The standard deviation of that difference in the normal period.
    kind
        "shift", for a drift too; "noise", for an oscillation too; or "stuck".
    causes
        A plant's sensors that take part, the likeliest cause first.
    """

    start_row: int
    raised_row: int
    end_row: int | None
    start_time: float | None
    raised_time: float | None
    end_time: float | None
    size: float
    usual_error: float
    kind: str = "shift"
    causes: tuple[Hashable, ...] = ()

    def __getitem__(self, name: Any) -> Any:
        return getattr(self, name) if isinstance(name, str) else tuple.__getitem__(self, name)


class Spell(NamedTuple):
    """A stretch of rows whose inputs the reference did not know, and learned.

    Attributes
    ----------
    start_row, last_row
        Its first and last such rows, counted from 0.
    start_time, last_time
        Their times, in seconds. None without a clock.
    rows
        How many such rows it had.
    """

    start_row: int
    last_row: int
    start_time: float | None
    last_time: float | None
    rows: int


@dataclass
class Journal:
    """The events and spells since the normal period. Its keeper counts the rows `since`."""

    first_row: int  # That came after the normal period
    overrun: int = 0  # As in the normal period's progress
    events: list[Event] = field(default_factory=list)
    spells: list[Spell] = field(default_factory=list)
    turns: int = 0  # How often an event has been raised or has ended
    since: int = 0  # Rows since the last of those
    strangers: int = 0  # Unfamiliar rows of the spell that is open, or may be opening,
    first_stranger: Moment = (0, None)
    calm: int = 0  # and familiar rows since the last of those

    @property
    def alarm(self) -> bool:
        return bool(self.events) and self.events[-1].end_row is None

    @property
    def in_spell(self) -> bool:
        return self.strangers >= SPELL_ROWS

    def begin(self, start: Moment, now: Moment) -> bool:
        """Raise an event, or reopen the last. Returns whether it is new."""
        last_end = self.events[-1].end_row if self.events else None
        is_new = last_end is None or (self.since >= RELAPSE_ROWS and start[0] >= last_end)
        if is_new:
            self.events.append(Event(start[0], now[0], None, start[1], now[1], None, 0.0, 0.0))
        self.amend(end_row=None, end_time=None)
        self.turns, self.since = self.turns + 1, 0
        return is_new

    def end(self, moment: Moment) -> None:
        last = self.events[-1]
        if moment[0] < last.raised_row:  # It was over already, but has been open since then.
            moment = last.raised_row, last.raised_time
        self.amend(end_row=moment[0], end_time=moment[1])
        self.turns, self.since = self.turns + 1, 0

    def amend(self, **fields: Any) -> None:
        self.events[-1] = self.events[-1]._replace(**fields)

    def note_familiar(self, rows: int) -> None:
        self.calm += rows
        self.strangers *= self.calm < CALM_ROWS

    def note_unfamiliar(self, now: Moment) -> None:
        """Add a spell to the list, or lengthen its last."""
        start = self.first_stranger = self.first_stranger if self.strangers else now
        self.strangers, self.calm = self.strangers + 1, 0
        if self.in_spell:
            at = len(self.spells) - (self.strangers > SPELL_ROWS)
            self.spells[at:] = [Spell(start[0], now[0], start[1], now[1], self.strangers)]


def moment_of(row: float, time: float) -> Moment:
    return int(row), None if math.isnan(time) else float(time)
