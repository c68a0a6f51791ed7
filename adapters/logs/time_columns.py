"""Which of a table's columns hold the time: one, or the day and the time of day."""

from collections.abc import Sequence

import pyarrow as pa

from .cells import DATE, DURATION, TIME_OF_DAY, TIMES
from .names import fold, is_unnamed


def kind_of_type(kind: pa.DataType) -> str | None:
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return DATE
    return (
        TIME_OF_DAY if pa.types.is_time(kind) else DURATION if pa.types.is_duration(kind) else None
    )


def find(
    schema: pa.Schema, kinds: Sequence[str | None], time: str | None
) -> tuple[list[int], list[int]]:
    """The place of the time, and those of a day and a clock that could be its halves, if any.

    The time is the column of that folded name or, without one, an index or the only date.
    """
    names, named_index = schema.names, (schema.metadata or {}).get(b"index", b"").decode()
    days, clocks, spans = ([at for at, k in enumerate(kinds) if k == kind] for kind in TIMES)
    if time:
        found = [at for at, name in enumerate(names) if fold(name) == time][:1]
    else:
        index = [at for at in days if names[at] == named_index]
        index += [at for at in (*days, *spans) if is_unnamed(names[at])]
        found = index[:1] or (days if len(days) == 1 else [])
    pairs = [[day, clock] for day in days if day in found for clock in clocks]
    pairs += [[day, clock] for clock in clocks if clock in found for day in days]
    if len(pairs) > 1:
        pairs = [[day, clock] for day, clock in pairs if clock == day + 1]
    return found, pairs[0] if pairs else []
