"""Putting together a time that is written in several columns: day, clock, and AM or PM."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .findings import BadCell, Findings
from .times import MICROS

_HALVES = pa.array(["am", "a.m.", "pm", "p.m."])
_HOUR = 3600 * 10**6  # Microseconds


def halves(words: pa.Array) -> pa.Array:
    """0 for AM and 1 for PM."""
    return pc.divide(pc.index_in(pc.ascii_lower(words), _HALVES), 2)


def in_halves(times: pa.Array, words: pa.Array) -> pa.Array:
    """On a 24-hour clock. A time that lacks its AM or PM is unknown."""
    half, hours = halves(words), pc.hour(times)
    remedy = "If this column is no part of the time, name it with --categories"
    BadCell.at_first_lost(words, half, f"is neither AM nor PM. {remedy}")
    is_absurd = pc.and_(pc.equal(half, 0), pc.greater(hours, 12))
    BadCell.at_first(is_absurd, words, f"follows an hour past 12. {remedy}")
    steps = pc.subtract(half, pc.greater_equal(hours, 12).cast(pa.int64()))
    shifts = pc.multiply(steps, 12 * _HOUR).view(MICROS)
    if pa.types.is_time(times.type):
        return pc.add(_since_midnight(times), shifts).view(pa.time64("us"))
    return pc.add(times, shifts)


class Joiner:
    """Adds clocks to days. A day may be written only on its first row, as in merged cells."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._last: tuple[pa.Array, pa.Array] | None = None  # The latest day and clock

    def joined(self, days: pa.Array, clocks: pa.Array, name: str) -> pa.Array:
        days = days.cast(pa.timestamp("us", getattr(days.type, "tz", None)), safe=False)
        since = _since_midnight(clocks)
        if days.null_count:
            days = self._filled(days, since, name)
        if len(known := since.drop_null()):
            self._last = days[-1:], known[-1:]
        return pc.add(pc.floor_temporal(days, unit="day"), since)

    def _filled(self, days: pa.Array, since: pa.Array, name: str) -> pa.Array:
        """A day holds until the clock goes back by more than summer time does."""
        day, clock = self._last or (days[:1], since[:1])
        all_days = pa.concat_arrays([day.cast(days.type), days])
        clocks = pc.fill_null_forward(pa.concat_arrays([clock, since]).view(pa.int64()))
        is_new = np.array(all_days.is_valid())
        is_new[1:] |= np.diff(clocks.to_numpy(zero_copy_only=False)) < -_HOUR
        filled = all_days.take(np.maximum.accumulate(is_new * np.arange(len(is_new)))[1:])
        if pc.and_(days.is_null(), pc.add(filled, since).is_valid()).true_count:
            self._findings.note("days", f"Where {name!r} is empty, the day above is taken")
        return filled


def _since_midnight(clocks: pa.Array) -> pa.Array:
    return clocks.cast(pa.time64("us"), safe=False).view(MICROS)
