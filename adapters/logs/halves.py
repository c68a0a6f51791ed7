"""A time that is written in two columns: the day, and the time of day."""

import pyarrow as pa
import pyarrow.compute as pc

from streamlwr.inputs.frames import plain

from .findings import Findings
from .names import Roles, fold


class Halves:
    def __init__(self, roles: Roles, findings: Findings) -> None:
        self._roles, self._findings = roles, findings
        self._are_halves: dict[tuple[str, str], bool] = {}  # Settled by their first rows

    def joined(self, table: pa.Table) -> pa.Table:
        """With a lone day and a lone time of day as one column, named as it was asked for."""
        kinds, names = table.schema.types, table.column_names
        clocks = [
            at for at, kind in enumerate(kinds) if isinstance(kind, pa.Time32Type | pa.Time64Type)
        ]
        if len(clocks) != 1:
            return table
        days = [at for at, k in enumerate(kinds) if pa.types.is_timestamp(k) or pa.types.is_date(k)]
        if len(days) != 1:
            return table
        day, clock = pair = names[days[0]], names[clocks[0]]
        dates, since = (plain(table.column(at)) for at in (*days, *clocks))
        dates = dates.cast(pa.timestamp("us", getattr(dates.type, "tz", None)), safe=False)
        midnights = pc.floor_temporal(dates, unit="day")
        time, named = fold(self._roles.time or ""), self._roles.named(names)
        is_wanted = time in map(fold, pair) or not {*map(fold, pair)} <= named
        if not self._are_halves.setdefault(pair, is_wanted and midnights.equals(dates)):
            return table
        self._findings.note("halves", f"Joining {day!r} and {clock!r}")
        since = since.cast(pa.time64("us"), safe=False).view(pa.duration("us"))
        whole = clock if fold(clock) == time else day
        dropped = [name for name in pair if name == whole or fold(name) not in named]
        return table.drop_columns(dropped).append_column(whole, pc.add(midnights, since))
