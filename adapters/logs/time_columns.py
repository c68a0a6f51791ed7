"""Finding a table's time: in one column, or as a day, a clock and its AM or PM."""

from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from .cells import DATE, DURATION, MISSING, TIME_OF_DAY, WORDS, trimmed
from .findings import BadCell, Findings, naming
from .names import fold, is_unnamed
from .times import MICROS, OF_DAY

_HALVES = pa.array(["am", "a.m.", "pm", "p.m."])
_NO_HALF = pa.array(MISSING)
_HOUR = 3600 * 10**6  # Microseconds

Kinds = Sequence[str | None]


def place_of_time(schema: pa.Schema, kinds: Kinds, time: str | None) -> int | None:
    """The column of that name or, without one, an index of times or the only date."""
    names, named_index = schema.names, (schema.metadata or {}).get(b"index", b"").decode()
    if time:
        alike = (at for at, name in enumerate(names) if fold(name) == fold(time))
        return names.index(time) if time in names else next(alike, None)
    dates, spans = _places(kinds, DATE), _places(kinds, DURATION)
    found = [at for at in dates if names[at] == named_index]
    found += [at for at in (*dates, *spans) if is_unnamed(names[at])]
    return found[0] if found else dates[0] if len(dates) == 1 else None


class Joiner:
    """Whether two columns belong together is settled by the first values that they have."""

    def __init__(self, findings: Findings) -> None:
        self._findings, self._belong = findings, dict[tuple[str, str], bool]()
        self.last: pa.Array | None = None  # The file's latest time

    def joined(
        self, at: int, batch: pa.RecordBatch, kinds: Kinds, read: Callable[[int], pa.Array]
    ) -> tuple[pa.Array, list[int]]:
        """The time that the column `at` holds or is a part of, and the places of its parts."""
        names = batch.schema.names

        def belong(first: int, second: int, test: Callable[[int, int], bool]) -> bool:
            if (pair := (names[first], names[second])) not in self._belong:
                self._belong[pair] = test(first, second)
            return self._belong[pair]

        def holds_halves(clock: int, half: int) -> bool:
            given = read(clock), batch[half]
            return _lack_halves(*given) and (half == clock + 1 or _mend_order(*given))

        # A day goes with the only time of day, or else with the one that follows it.
        pairs = [(at, clock) for clock in _places(kinds, TIME_OF_DAY) if kinds[at] == DATE]
        pairs += [(day, at) for day in _places(kinds, DATE) if kinds[at] == TIME_OF_DAY]
        pair = next(((d, c) for d, c in pairs if len(pairs) == 1 or c == d + 1), None)
        parts = [*pair] if pair and belong(*pair, lambda day, _: _are_days(read(day))) else [at]
        moments, words = read(parts[-1]), _places(kinds, WORDS) if kinds[at] != DURATION else []
        if halves := [half for half in words if belong(parts[-1], half, holds_halves)]:
            half = parts[-1] + 1 if parts[-1] + 1 in halves else halves[0]
            with naming(names[half]):
                moments, parts = _in_halves(moments, trimmed(batch[half], _NO_HALF)), [*parts, half]
        if kinds[parts[0]] == DATE and pa.types.is_time(moments.type):
            moments = self._on_days(read(parts[0]), moments, names[parts[0]])
        if len(parts) > 1:
            self._findings.note("joining", f"Joining {' and '.join(repr(names[p]) for p in parts)}")
        return moments, parts

    def _on_days(self, days: pa.Array, clocks: pa.Array, name: str) -> pa.Array:
        """A day may be written only on its first row, as in merged cells."""
        days = days.cast(pa.timestamp("us", getattr(days.type, "tz", None)), safe=False)
        last = days[:1] if self.last is None else self.last.cast(days.type)
        filled = pc.floor_temporal(pc.fill_null_forward(pa.concat_arrays([last, days])), unit="day")
        moments = pc.add(filled[1:], _since_midnight(clocks))
        latest = pc.fill_null_forward(pa.concat_arrays([last, moments]))
        if days.null_count and pc.and_(days.is_null(), moments.is_valid()).true_count:
            self._findings.note("days", f"Where {name!r} is empty, the day above is taken")
            is_back = pc.less(pc.subtract(moments, latest[:-1]).view(pa.int64()), -_HOUR)
            cause = "has no day beside it, and the clock has gone back. Write that row's day"
            with naming(name):
                BadCell.at_first(pc.and_(days.is_null(), is_back), clocks.cast(pa.string()), cause)
        self.last = latest[-1:]
        return moments


def _places(kinds: Kinds, wanted: str) -> list[int]:
    return [at for at, kind in enumerate(kinds) if kind == wanted]


def _are_days(moments: pa.Array) -> bool:
    is_dated = not pa.types.is_time(moments.type)
    return is_dated and bool(pc.floor_temporal(moments, unit="day").equals(moments))


def _halves(words: pa.Array) -> pa.Array:
    """0 for AM and 1 for PM."""
    return pc.divide(pc.index_in(pc.ascii_lower(pc.utf8_trim_whitespace(words)), _HALVES), 2)


def _lack_halves(moments: pa.Array, words: pa.Array) -> bool:
    """Whether most words are AM or PM. Beside days or 13:00, those name shifts."""
    words = words.drop_null()
    are_halves = 2 * _halves(words).null_count < len(words) and not _are_days(moments)
    return are_halves and (pc.max(pc.hour(moments)).as_py() or 0) <= 12


def _mend_order(moments: pa.Array, words: pa.Array) -> bool:
    """Whether the time goes back less often with these as its AM and PM. A feature's would not."""
    both = moments, _shifted(moments, _halves(words))
    before, after = (pc.pairwise_diff(times.drop_null()).view(pa.int64()) for times in both)
    return bool(pc.less(after, 0).true_count < pc.less(before, 0).true_count)


def _in_halves(moments: pa.Array, words: pa.Array) -> pa.Array:
    """On a 24-hour clock. A time that lacks its AM or PM is unknown."""
    half, hours = _halves(words), pc.hour(moments)
    remedy = "If this column is no part of the time, name it with --categories"
    BadCell.at_first_lost(words, half, f"is neither AM nor PM. {remedy}")
    is_absurd = pc.and_(pc.equal(half, 0), pc.greater(hours, 12))
    BadCell.at_first(is_absurd, words, f"follows an hour past 12. {remedy}")
    return _shifted(moments, half)


def _shifted(moments: pa.Array, half: pa.Array) -> pa.Array:
    steps = pc.subtract(half, pc.greater_equal(pc.hour(moments), 12).cast(pa.int64()))
    shifts = pc.multiply(steps, 12 * _HOUR).view(MICROS)
    if pa.types.is_time(moments.type):
        return pc.add(_since_midnight(moments), shifts).view(OF_DAY)
    return pc.add(moments, shifts)


def _since_midnight(clocks: pa.Array) -> pa.Array:
    return clocks.cast(OF_DAY, safe=False).view(MICROS)
