"""Dates, times of day and durations in text.

Arrow's strptime reads a day by a table of formats. The clock and the zone are added to it here,
since strptime refuses parts of a second, 24:00 and 0:30 AM, and passes over a zone's name.
"""

import contextlib
import datetime as dt
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .findings import Ambiguous, BadCell

# A dash stands for any separator.
DAYS = ("%Y-%m-%d", "%d-%b-%Y", "%b-%d-%Y", "%Y-%b-%d", "%d-%b-%y", "%b-%d-%y", "%Y%m%d", "%Y-%m")
ORDERED_DAYS = {
    "dmy": ("%d-%m-%Y", "%d-%m-%y"),
    "mdy": ("%m-%d-%Y", "%m-%d-%y"),
    "ymd": ("%y-%m-%d", "%y-%b-%d"),
}
ZONES = {
    **dict.fromkeys(("", "z", "utc", "gmt", "wet"), 0),
    **{"west": 1, "bst": 1, "cet": 1, "mez": 1, "cest": 2, "mesz": 2, "eet": 2, "eest": 3},
    **{"edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8},
}

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
MONTH = f"(?:{_MONTHS})(?:uary|ruary|ch|il|e|y|ust|t|t?ember|ober)?"
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_GAP, _PART = "(?:[-/_ ]|[.,年月] ?)", rf"(?:(?:[12]\d|3[01]|0?[1-9])(?:st|nd|rd|th)?|{MONTH})"
_DAY = rf"(?P<day>\d{{4}}{_GAP}{_PART}{_GAP}\d\d?|(?:\d\d|{_PART}){_GAP}{_PART}{_GAP}(?:\d\d)?\d\d)"
_HOUR, _HALF = r"(?P<hour>[01]?\d|2[0-4])", "(?:[ \xa0\u202f]?(?P<half>[ap])\\.?m\\.?)?"
_MINUTE, _SECOND = r"(?P<minute>[0-5]\d)", r"(?P<second>[0-5]\d|60)"
_FRACTION = r"(?P<fraction>\d{1,6})\d*"
_REST = f"{_MINUTE}(?:[:.]{_SECOND}(?:[.,:]{_FRACTION})?)?{_HALF}"
_ZONE = f" ?(?P<zone>(?:{'|'.join(ZONES)})(?:[-+](?:0?[0-9]|1[0-4]):?(?:00|30|45)?)?)(?: utc)?"
_END = r"(?P<end_hour>\d\d?)[:.]\d\d(?:[:\d]*\W?(?P<end_half>[ap])\.?m)?"
_UNTIL = rf"(?:(?:/| ?[-–]+ ?| to )(?:p[\dt]|\d+[-/.]\w+[-/.]\d|{_END}).*)?"  # Of a period

# Each cuts a value into its parts, in Python and in Arrow. A column takes the first that fits.
*DATES, PACKED, CLOCK = (
    re.compile(f"^{pattern}$", re.IGNORECASE | re.ASCII)
    for pattern in (
        # Sun, 14 May 2023 8:00:00.25 PM +0200
        f"{WEEKDAY}{_DAY}[.日]?(?:(?:,? +| - | at |[t_,-]){_HOUR}[:.h]{_REST}{_ZONE})?{_UNTIL}",
        # 2023-05-14_20-00-00, or an hour alone
        f"{_DAY}[t _]{_HOUR}(?:[-_]{_MINUTE}(?:[-_]{_SECOND})?)?{_HALF}",
        # 14MAY2023:20:00
        rf"(?P<day>\d\d?[-/]?{MONTH}[-/]?\d\d(?:\d\d)?)(?::{_HOUR}:{_REST}{_ZONE})?",
        # Sun May 14 20:00:00 2023
        rf"{WEEKDAY}(?P<day>{MONTH} +\d\d?) {_HOUR}:{_REST}{_ZONE}(?P<year> \d{{4}})",
        # 202305142000, or 2023-05
        r"(?P<day>(?:19|20)\d\d(?:-\d\d$|(?:0[1-9]|1[0-2])[0-3]\d))(?:[t _-]?"
        rf"(?P<hour>[01]\d|2[0-4])(?::?{_MINUTE}(?::?{_SECOND}(?:\.?{_FRACTION})?)?)?{_ZONE})?",
        # 20:00, or 2 days 20:00:00
        rf"(?:(?P<days>\d{{1,5}}) days?,? )?(?P<hour>\d{{1,5}})[:.]{_REST}{_UNTIL}{_ZONE}",
    )
)
# 2023-05-14 08:00-09:00, which is a period, since a zone would follow seconds
BARE_PERIOD = re.compile(r" \d\d?:\d\d-\d\d?:\d\d$")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+(Z|[-+]\d\d:?\d\d)?)?")
_DAY_PARTS = re.compile(r"\d+|(?<![a-z])[a-z]{3}")
_YEAR_1000, _YEAR_1900 = (pa.scalar(dt.datetime(year, 1, 1)) for year in (1000, 1900))
_REMEDY = "If it means no reading, name it with --missing; or give --time-format"


def is_date(text: str) -> bool:
    """Digits alone could as well be a number, and a month a label."""
    is_packed = text[8:9] in ("T", "_", " ") and PACKED.match(text)
    return bool(is_packed) or any(pattern.match(text) for pattern in DATES)


def is_clock(text: str) -> bool:
    """Not a number such as 1.5, nor minutes and seconds such as 59:30.25."""
    return bool(re.match(r"[^:]*\d:\d\d(?!\.)|[012]?\d(\.\d\d){2}\b", text) and CLOCK.match(text))


def date_order(column: pa.Array) -> str | None:
    """The order that a day past the twelfth shows, if there is one."""
    pattern = r"^\D*(?P<a>\d\d?)[-/._ ] ?(?P<b>\d\d?)[-/._ ] ?(?P<c>\d{1,4})"
    fields = pc.extract_regex(column, pattern).drop_null().flatten()
    a, b, c = (np.unique(field.cast(pa.int64())) for field in fields)
    # 24-01-13 may start with its year, unless that part changes more often than the last does.
    if a.max(initial=0) > 12 and b.max() <= 12 and (c.max() > 31 or len(a) > len(c)):
        return "dmy"
    return "mdy" if b.max(initial=0) > 12 and a.max() <= 12 else None


def to_dates(column: pa.Array, order: str | None) -> pa.Array:
    """As timestamps in microseconds. Those with a zone become UTC, and a period its start."""
    first = next((cell.as_py() for cell in column.drop_null()), "")
    pattern = next((pattern for pattern in (*DATES, PACKED) if pattern.match(first)), DATES[0])
    if (iso := _ISO.fullmatch(first)) and not BARE_PERIOD.search(first):
        with contextlib.suppress(pa.ArrowInvalid):
            return column.cast(pa.timestamp("us", iso[1] and "UTC")).view(pa.timestamp("us"))
    parts = _cut(column, pattern)
    if "zone" in parts and pc.starts_with(parts["zone"], "-").true_count:
        parts["zone"] = _without_ends(parts["zone"], column)
    days = pc.binary_join_element_wise(parts["day"], parts.get("year", ""), "")
    dates = pc.add(_midnights(days, (*ORDERED_DAYS.get(order or "", ()), *DAYS)), _clocks(parts))
    if not order and dates.null_count > column.null_count:
        needs_order = pc.match_substring_regex(days, r"^(\d\d?[-/._ ]+){2}\d")
        cause = "is ambiguous: its order cannot be told. Give --date-order dmy, mdy or ymd"
        Ambiguous.at_first(needs_order, column, cause)
    in_order = f" in the order {order}" if order else ""
    BadCell.at_first_lost(column, dates, f"is not a date{in_order}. {_REMEDY}")
    return dates


def to_durations(column: pa.Array) -> pa.Array:
    """The time since a midnight or a start, which may be more than a day."""
    spans = _clocks(_cut(column, CLOCK))
    BadCell.at_first_lost(column, spans, f"is not a time of day. {_REMEDY}")
    return spans


def by_format(column: pa.Array, format: str) -> pa.Array:
    """In the user's format: dates, or times of day if it has none. Null where it does not fit."""

    def read(text: str | None) -> dt.datetime | None:
        with contextlib.suppress(ValueError, re.error):
            return dt.datetime.strptime(text or "", format)  # Arrow's lacks %f and weeks.
        return None

    format = format.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S")
    moments = pa.array(map(read, column.to_pylist()), pa.timestamp("us"))
    if re.search("%[YyGmbBdjcx]", format):
        return moments
    return pc.subtract(moments, _YEAR_1900).view(pa.time64("us"))  # Where strptime puts a lone time


def _cut(column: pa.Array, pattern: re.Pattern[str]) -> dict[str, pa.Array]:
    text = pc.ascii_lower(column)
    if len(text) == 1 and (match := pattern.match(text[0].as_py() or "")):  # Arrow compiles anew.
        return {name: pa.array([part], pa.string()) for name, part in match.groupdict("").items()}
    # The shorter pattern is four times as fast, and strptime checks the month.
    found = pc.extract_regex(text, pattern.pattern.replace(MONTH, "[a-z]+"))
    return dict(zip(found.type.names, found.flatten()))


def _without_ends(zones: pa.Array, column: pa.Array) -> pa.Array:
    """The end of a period is no zone, unless the column starts with one that plainly is."""
    found = pc.if_else(pc.match_substring_regex(column, BARE_PERIOD.pattern), "", zones)
    return zones if found.drop_null()[0].as_py() else found


def _midnights(days: pa.Array, formats: Iterable[str]) -> pa.Array:
    """Each by the first format that fits it."""
    coded = days.dictionary_encode()  # A log has few, so each is read once.
    dashed = ["-".join(_DAY_PARTS.findall(day)) for day in coded.dictionary.to_pylist()]
    texts, moments = pa.array(dashed, pa.string()), pa.nulls(len(dashed), pa.timestamp("us"))
    for format in formats:
        if moments.null_count:
            read, day_as_second = (
                pc.strptime(texts, each, "us", error_is_null=True)
                for each in (format, format.replace("%d", "%S"))
            )
            # It takes 24 for a year of four digits, and pyarrow 25 reads 30 February as in March.
            is_same_day = pc.less_equal(pc.second(day_as_second), pc.day(read))
            is_real = pc.and_(is_same_day, pc.greater(read, _YEAR_1000))
            moments = pc.coalesce(moments, pc.if_else(is_real, read, None))
    return moments.take(coded.indices)


def _clocks(parts: dict[str, pa.Array]) -> pa.Array:
    """The time since midnight, in UTC."""

    def each(name: str, read: Any = lambda text: int(text or 0)) -> Any:
        if name not in parts:
            return 0
        coded = parts[name].dictionary_encode("encode")
        values = [read(text or "") for text in coded.dictionary.to_pylist()]
        return np.array(values, np.int64)[coded.indices.to_numpy()]

    hours, half = each("hour"), each("half", " ap".find)
    if np.any(end_half := each("end_half", " ap".find)):  # 8:00-9:00 PM, but 11:00-1:00 PM
        implied = np.where(hours % 12 > each("end_hour") % 12, 3 - end_half, end_half)
        half = np.where((half == 0) & (end_half > 0) & (hours <= 12), implied, half)
    is_absurd = np.choose(half, [False, hours > 12, hours > 23])  # 13:30 AM
    hours = np.where(half, hours % 12 + 12 * (half - 1), hours) + 24 * each("days")
    seconds = 60 * (60 * hours + each("minute") - each("zone", _minutes_east)) + each("second")
    micros = 10**6 * seconds + each("fraction", lambda digits: int(digits.ljust(6, "0")))
    return pa.array(micros, pa.duration("us"), is_absurd | np.asarray(parts["hour"].is_null()))


def _minutes_east(zone: str) -> int:
    name, sign, hours, minutes = re.findall(r"([a-z]*)([-+]?)(\d?\d??):?(\d\d)?$", zone)[0]
    return 60 * ZONES[name] + int(f"{sign}1") * (60 * int(hours or 0) + int(minutes or 0))
