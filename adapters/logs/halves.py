"""A time that is written in two columns: the day, and the time of day."""

import pyarrow as pa
import pyarrow.compute as pc

from streamlwr.inputs.frames import plain

from .findings import Findings
from .names import Roles, fold


def halves(days: list[int], clocks: list[int], time: int | None) -> tuple[int, ...]:
    """Of the columns at these places, the one day and clock that belong together, if any.

    `time` is the place of the column that was named as the time.
    """
    days, clocks = ([time] if time in some else some for some in (days, clocks))
    if len(days) == len(clocks) == 1:
        return days[0], clocks[0]
    neighbours = {clock - 1 for clock in clocks}.intersection(days)
    return (day := neighbours.pop(), day + 1) if len(neighbours) == 1 else ()


class Halves:
    def __init__(self, roles: Roles, findings: Findings) -> None:
        self._roles, self._findings = roles, findings
        self._are_halves: dict[tuple[str, ...], bool] = {}  # Settled by their first rows

    def joined(self, table: pa.Table) -> pa.Table:
        """With a day and its time of day as one column, named as it was asked for."""
        kinds, names = table.schema.types, table.column_names
        if not (clocks := [at for at, kind in enumerate(kinds) if pa.types.is_time(kind)]):
            return table
        days = [at for at, k in enumerate(kinds) if pa.types.is_timestamp(k) or pa.types.is_date(k)]
        time, named = fold(self._roles.time or ""), self._roles.named(names)
        time_at = next((at for at, name in enumerate(names) if fold(name) == time), None)
        if not (places := halves(days, clocks, time_at)):
            return table
        day, clock = pair = tuple(names[at] for at in places)
        dates, since = (plain(table.column(at)) for at in places)
        dates = dates.cast(pa.timestamp("us", getattr(dates.type, "tz", None)), safe=False)
        midnights = pc.floor_temporal(dates, unit="day")
        is_wanted = time_at in places or not {*map(fold, pair)} <= named
        if not self._are_halves.setdefault(pair, is_wanted and midnights.equals(dates)):
            return table
        self._findings.note("halves", f"Joining {day!r} and {clock!r}")
        since = since.cast(pa.time64("us"), safe=False).view(pa.duration("us"))
        whole = clock if fold(clock) == time else day
        dropped = [name for name in pair if name == whole or fold(name) not in named]
        return table.drop_columns(dropped).append_column(whole, pc.add(midnights, since))
