"""A log's time column in seconds: its unit, its midnights, and whether it runs forwards."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from streamlwr.numeric.jit import Floats, Ints

from .findings import BACKWARDS, Findings
from .options import SECONDS_IN
from .wrong_dates import WrongDates

COUNTS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
EARLIEST, LATEST = 0.3e9, 4.2e9  # About 1979 and 2103, in seconds since 1970
SPREADSHEET_DAYS = 29_000, 74_000  # The same years, as a spreadsheet counts them
DOTNET_TICKS = 6.24e17, 6.64e17  # And as .NET does. As nanoseconds, these are about 1990.
CHANCE_HOURS = 5
NAMED_ROWS = 5
DAY, HOUR = 86400.0, 3600.0
_UNIT_IN_NAME = re.compile(r"(?i)(?<![a-z])(ns|[uµμ]s|ms)(?![a-z])|(nano|micro|milli)s")
_NOT_SINCE_1970 = re.compile(r"(?i)uptime|elapsed|runtime|ticks")


class Clock:
    def __init__(self, findings: Findings, unit: str | None, needs_unit: bool) -> None:
        self._findings, self._unit, self._needs_unit = findings, unit, needs_unit
        self._last, self._forward, self._backward = np.nan, 0, 0
        self._last_of_day, self._days, self._are_days = np.nan, 0, False
        self._fits_twelve_hours, self._falls_to_one = True, False
        self._rows, self._untimed, self._first_untimed = 0, 0, list[int]()
        # Keys and tags take turns, and their clocks differ, so a shorter leap is not worth a word.
        self._wrong_dates, self._first = WrongDates(least_leap=DAY), np.nan
        self._wrong, self._first_wrong = 0, list[str]()

    @property
    def is_fine(self) -> bool:
        """Whether it counts in parts of a second."""
        return SECONDS_IN[self._unit or "s"] < 1

    def seconds(self, values: Floats, name: str, kind: pa.DataType) -> Floats:
        """`values` are a column of that kind as numbers: seconds, unless they are bare."""
        is_known = np.isfinite(values)
        self._rows += len(values)
        if name and not is_known.all():
            self._count_untimed(self._rows - len(values) + 1 + np.flatnonzero(~is_known), name)
        if not is_known.any():
            return values
        if pa.types.is_time(kind):
            remedy = "If a column holds the days, name that with --time"
            self._findings.note("clock", f"{name!r} has no date, so days are counted. {remedy}")
            values = values.copy()
            values[is_known] = self._unwound(values[is_known])
        elif not pa.types.is_temporal(kind):
            if self._unit is None and values[is_known].any():  # Zero is the same in any unit.
                self._unit = self._find_unit(values[is_known], name)
            seconds = SECONDS_IN[self._unit or "s"]
            values = values * seconds if seconds >= 1 else values / round(1 / seconds)
        known = values[is_known]
        rows = self._rows - len(values) + 1 + np.flatnonzero(is_known)
        self._count_wrong(known, rows, name, pa.types.is_temporal(kind))
        if self._are_days or np.isnan(self._last):
            self._are_days = pa.types.is_temporal(kind) and not (known % DAY).any()
        times, self._last = np.concatenate(([self._last], known)), known[-1]
        if self._fits_twelve_hours and pa.types.is_temporal(kind):
            hours = times % DAY // HOUR
            self._fits_twelve_hours = not ((hours < 1) | (hours > 12)).any()
            self._falls_to_one |= bool(((hours[:-1] == 12) & (hours[1:] == 1)).any())
        steps = known - times[:-1]
        self._forward += int(np.count_nonzero(steps > 0))
        self._backward += int(np.count_nonzero(steps < 0))
        return values

    def check_days(self, name: str | None) -> None:
        """For a log that has one row for each moment."""
        if self._are_days and self._rows > 2 * (1 + self._forward + self._backward + self._untimed):
            doubt = f"{name!r} has whole days, which repeat. If a column holds their clock"
            self._findings.note("days alone", f"{doubt}, name both with --time")

    def check_order(self) -> None:
        if self._backward > 3 * self._forward + 10:
            cause = "the log has its newest rows first, so it was played backwards"
            self._findings.update(BACKWARDS, f"{cause}. Sort it by time")
        if self._fits_twelve_hours and self._falls_to_one:
            self._findings.problems.append(
                "the time goes from 12 o'clock to 1 and never past 12, but was read on a 24-hour "
                "clock. If it lacks AM and PM, write those in its cells or in the next column"
            )

    def _count_untimed(self, rows: Any, name: str) -> None:
        self._untimed += len(rows)
        self._first_untimed = [*self._first_untimed, *rows[:NAMED_ROWS]][:NAMED_ROWS]
        count = "1 row has" if self._untimed == 1 else f"{self._untimed:,} rows have"
        some = ", ".join(map(str, self._first_untimed)) + ", ..." * (self._untimed > NAMED_ROWS)
        self._findings.update("untimed", f"{count} no time in {name!r}: row {some}")

    def _count_wrong(self, times: Floats, rows: Ints, name: str, are_dates: bool) -> None:
        self._first, before = times[0] if np.isnan(self._first) else self._first, self._wrong
        for row, time, present in self._wrong_dates.found(times, rows):
            # A row from within the log's own period may only be late. That never began in 1970.
            first = max(self._first, EARLIEST) if present > EARLIEST else self._first
            if not first - DAY <= time <= present:
                self._wrong += 1
                if self._wrong <= NAMED_ROWS:
                    self._first_wrong.append(f"{row} ({_day(time, are_dates)})")
        if self._wrong > before:
            count = "1 row has" if self._wrong == 1 else f"{self._wrong:,} rows have"
            some = ", ".join(self._first_wrong) + ", ..." * (self._wrong > NAMED_ROWS)
            cause = f"a wrong date in {name!r}, far from those of the rows around"
            self._findings.update("wrong dates", f"{count} {cause}: row {some}")

    def _unwound(self, times_of_day: Floats) -> Floats:
        steps = np.diff(times_of_day, prepend=self._last_of_day)
        steps[times_of_day > DAY] = 0  # These are hours that have elapsed.
        days = self._days + np.cumsum(_midnights(np.nan_to_num(steps)))
        self._last_of_day, self._days = times_of_day[-1], days[-1]
        return np.asarray(times_of_day + DAY * days)

    def _find_unit(self, values: Floats, name: str) -> str:
        """A count since 1970 is known by its size. Any other number is in no known unit."""
        typical = float(np.median(values[values != 0]))
        unit = next((u for u in COUNTS if EARLIEST < typical * SECONDS_IN[u] < LATEST), None)
        is_ticks = DOTNET_TICKS[0] < typical < DOTNET_TICKS[1]
        if unit and not is_ticks and not _belies(name, unit, values):
            if unit != "s":
                self._findings.note("unit", f"Reading {name!r} as {COUNTS[unit]} since 1970")
            return unit
        if self._needs_unit:
            is_day = SPREADSHEET_DAYS[0] < typical < SPREADSHEET_DAYS[1]
            raise ValueError(
                f"the time {name!r} is a bare number, such as {values[-1]:.15g}, and a duration is "
                f"to meet it. Give its unit with --time-unit {'|'.join(SECONDS_IN)}"
                f"{' (d for the dates of a spreadsheet)' * is_day}"
                f"{' (ticks for the 100 ns of .NET)' * is_ticks}, or give --time-format"
            )
        return "s"


class DaysSoFar:
    """Carries a time that is only a clock on from the day on which an earlier run ended."""

    def __init__(self, state: pa.Table | None) -> None:
        self._last = np.nan if state is None else state["t"][0].as_py()
        self.days: float | None = None  # To add, once there has been a time

    def state(self) -> dict[str, pa.Table]:
        return {} if np.isnan(self._last) else {"clock": pa.table({"t": [self._last]})}

    def added(self, rows: pa.Table) -> pa.Table:
        if not is_clock_only(rows):
            return rows
        t = rows["t"].to_numpy()
        if not len(known := t[np.isfinite(t)]):
            return rows
        if self.days is None:
            self.days = float(np.fmax(_midnights(known[0] - self._last), 0))
        self._last = known[-1] + DAY * self.days
        return rows.set_column(rows.column_names.index("t"), "t", pa.array(t + DAY * self.days))


def could_be_dates(column: Any) -> bool:
    """Whether numbers only rise, and are as large as a spreadsheet's dates or any other count."""
    if not pa.types.is_integer(column.type) and not pa.types.is_floating(column.type):
        return False
    values = column.drop_null().to_numpy()
    is_rising = len(values) > 2 and values[0] < values[-1] and (values[:-1] <= values[1:]).all()
    return bool(is_rising and values[0] > SPREADSHEET_DAYS[0])


def is_clock_only(rows: pa.Table) -> bool:
    return "time" in rows.column_names and bool(pa.types.is_time(rows["time"].type))


def within_a_day(times_of_day: pa.Array) -> pa.Array:
    micros = times_of_day.cast(pa.time64("us"), safe=False).view(pa.int64())
    wrapped = micros.fill_null(0).to_numpy() % int(DAY * 10**6)
    return pa.array(wrapped, mask=np.asarray(micros.is_null())).view(pa.time64("us"))


def _day(time: float, is_date: bool) -> str:
    if is_date and abs(time) < 2**62:  # NumPy's dates, unlike Python's, go past the year 9999.
        return str(np.datetime64(int(time // DAY), "D"))
    return f"{time:.15g} s"


def _midnights(steps: Any) -> Any:
    """A clock that goes back by more than summer time does has passed one."""
    return np.ceil((-HOUR - steps) / DAY)


def _belies(name: str, unit: str, values: Floats) -> bool:
    """Whether something says that numbers of the right size are still no count since 1970.

    Ten minutes of uptime in microseconds have the size of seconds, and so has 2305142000.
    """
    if unit == "s" and _UNIT_IN_NAME.search(name):
        return True
    if _NOT_SINCE_1970.search(name):
        return True
    month, hour, minute = values // 10**6 % 100, values // 100 % 100, values % 100
    could_be_packed = ((month >= 1) & (month <= 12) & (hour <= 24) & (minute < 60)).all()
    # A count passes for one by chance only while it has hardly moved.
    return bool(unit == "s" and could_be_packed and len(np.unique(hour)) > CHANCE_HOURS)
