"""Which of a table's columns hold the time: one, or a day, a clock and its AM or PM."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from .cells import DATE, DURATION, TIME_OF_DAY
from .contents import Column
from .names import fold, is_unnamed


class TimeColumns(NamedTuple):
    whole: Column  # Takes the time, once its parts are joined
    day: Column | None
    clock: Column  # Without a day, the same as the whole
    half: Column | None


def place_of_time(schema: pa.Schema, kinds: Sequence[str | None], time: str | None) -> int | None:
    """The column of that folded name or, without one, an index of times or the only date."""
    names, named_index = schema.names, (schema.metadata or {}).get(b"index", b"").decode()
    if time:
        return next((at for at, name in enumerate(names) if fold(name) == time), None)
    dates, spans = ([at for at, k in enumerate(kinds) if k == kind] for kind in (DATE, DURATION))
    found = [at for at in dates if names[at] == named_index]
    found += [at for at in (*dates, *spans) if is_unnamed(names[at])]
    return found[0] if found else dates[0] if len(dates) == 1 else None


def find(schema: pa.Schema, columns: list[Column], time: str | None) -> TimeColumns | None:
    """A day goes with the only time of day, or else with the one that follows it."""
    if (at := place_of_time(schema, [c.content.kind for c in columns], time)) is None:
        return None
    whole = columns[at]
    dates, clocks = ([c for c in columns if c.content.kind == k] for k in (DATE, TIME_OF_DAY))
    pairs = [(whole, c) for c in clocks] if whole in dates else []
    pairs += [(c, whole) for c in dates] if whole in clocks else []
    if len(pairs) > 1:
        pairs = [(day, clock) for day, clock in pairs if clock.at == day.at + 1]
    day, clock = pairs[0] if pairs and pairs[0][0].content.is_days else (None, whole)
    following = columns[clock.at + 1 : clock.at + 2]
    has_half = following and following[0].content.is_halves and clock.content.is_12_hour
    return TimeColumns(whole, day, clock, following[0] if has_half else None)
