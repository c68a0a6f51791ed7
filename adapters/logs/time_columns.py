"""Finding a table's time: in one column, or as a day and a clock."""

from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from .cells import DATE, DURATION, TIME_OF_DAY
from .findings import BadCell, Findings, naming
from .names import fold, is_unnamed
from .times import MICROS, OF_DAY

_HOUR = 3600 * 10**6  # Microseconds

Kinds = Sequence[str | None]


def place_of_time(schema: pa.Schema, kinds: Kinds, time: str | None) -> int | None:
    """The column of that name or, without one, an index of times or the only date."""
    names, named_index = schema.names, (schema.metadata or {}).get(b"index", b"").decode()
    if time:
        alike = (at for at, name in enumerate(names) if fold(name) == fold(time))
        return names.index(time) if time in names else next(alike, None)
    dates, spans = places(kinds, DATE), places(kinds, DURATION)
    found = [at for at in dates if names[at] == named_index]
    found += [at for at in (*dates, *spans) if is_unnamed(names[at])]
    return found[0] if found else dates[0] if len(dates) == 1 else None


class Joiner:
    """A day goes with the only time of day, or else with the one that follows it."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._are_days: dict[tuple[str, str], bool] = {}  # As a pair's first dates showed
        self.last: pa.Array | None = None  # The file's latest time

    def joined(
        self, at: int, names: list[str], kinds: Kinds, read: Callable[[int], pa.Array]
    ) -> tuple[pa.Array, list[int]]:
        """The time that the column `at` holds or is a part of, and the place of any other part."""
        pairs = [(at, clock) for clock in places(kinds, TIME_OF_DAY) if kinds[at] == DATE]
        pairs += [(day, at) for day in places(kinds, DATE) if kinds[at] == TIME_OF_DAY]
        for day, clock in ((d, c) for d, c in pairs if len(pairs) == 1 or c == d + 1):
            days = read(day)
            days = days.cast(pa.timestamp("us", getattr(days.type, "tz", None)), safe=False)
            are_midnights = pc.floor_temporal(days, unit="day").equals(days)
            if self._are_days.setdefault((names[day], names[clock]), are_midnights):
                self._findings.note("joining", f"Joining {names[day]!r} and {names[clock]!r}")
                return self._on_days(days, read(clock), names[day]), [clock if at == day else day]
        return read(at), []

    def _on_days(self, days: pa.Array, clocks: pa.Array, name: str) -> pa.Array:
        """A day may be written only on its first row, as in merged cells."""
        last = days[:1] if self.last is None else self.last.cast(days.type)
        filled = pc.floor_temporal(pc.fill_null_forward(pa.concat_arrays([last, days])), unit="day")
        moments = pc.add(filled[1:], clocks.cast(OF_DAY, safe=False).view(MICROS))
        latest = pc.fill_null_forward(pa.concat_arrays([last, moments]))
        if days.null_count and pc.and_(days.is_null(), moments.is_valid()).true_count:
            self._findings.note("days", f"Where {name!r} is empty, the day above is taken")
            is_back = pc.less(pc.subtract(moments, latest[:-1]).view(pa.int64()), -_HOUR)
            cause = "has no day beside it, and the clock has gone back. Write that row's day"
            with naming(name):
                BadCell.at_first(pc.and_(days.is_null(), is_back), clocks.cast(pa.string()), cause)
        self.last = latest[-1:]
        return moments


def places(kinds: Kinds, wanted: str) -> list[int]:
    return [at for at, kind in enumerate(kinds) if kind == wanted]
