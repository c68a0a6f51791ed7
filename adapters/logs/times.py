"""Dates, times of day and durations, from text.

Arrow's strptime reads a day by a table of formats. The clock and the zone are added to it here,
since strptime refuses parts of a second, 24:00 and 0:30 AM, and passes over a zone's name.
"""

import contextlib
import datetime as dt
import functools
import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import layouts
from .findings import Ambiguous, BadCell, Lasting

# A dash stands for any separator.
DAYS = ("%Y-%m-%d", "%d-%b-%Y", "%b-%d-%Y", "%Y-%b-%d", "%d-%b-%y", "%b-%d-%y", "%Y%m%d", "%Y-%m")
ORDERED_DAYS = {
    "dmy": ("%d-%m-%Y", "%d-%m-%y"),
    "mdy": ("%m-%d-%Y", "%m-%d-%y"),
    "ymd": ("%y-%m-%d", "%y-%b-%d"),
}
MICROS, STAMP, OF_DAY = pa.duration("us"), pa.timestamp("us"), pa.time64("us")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+(Z|[-+]\d\d:?\d\d)?)?")
_NEEDS_ORDER = r"^\D*(?P<a>\d\d?)[-/._ ] ?(?P<b>\d\d?)[-/._ ] ?(?P<c>\d{1,4})"
_DAY_PARTS = re.compile(r"\d+|(?<![a-z])[a-z]{3}")
_YEAR_1000, _YEAR_1900 = (pa.scalar(dt.datetime(year, 1, 1)) for year in (1000, 1900))
_SECONDS_IN = {"days": 86400, "minute": 60, "second": 1}
_REMEDY = (
    "Give --time-format. If it means no time, name it with --missing; if the row is no reading, "
    "with --skip; if the column is text, use --categories"
)


def date_order(column: pa.Array) -> str | None:
    """The order that a day past the twelfth shows, if there is one."""
    fields = pc.extract_regex(column, _NEEDS_ORDER).drop_null().flatten()
    a, b, c = (np.unique(field.cast(pa.int64())) for field in fields)
    # 24-01-13 may start with its year, unless that part changes more often than the last does.
    if a.max(initial=0) > 12 and b.max() <= 12 and (c.max() > 31 or len(a) > len(c)):
        return "dmy"
    return "mdy" if b.max(initial=0) > 12 and a.max() <= 12 else None


def to_dates(column: pa.Array, order: str | None, zone: str | None) -> pa.Array:
    """As timestamps in microseconds. Those with a zone become UTC, and a period its start."""
    first = next((cell.as_py() for cell in column.drop_null()), "")
    if (iso := _ISO.fullmatch(first)) and not layouts.BARE_PERIOD.search(first):
        with contextlib.suppress(pa.ArrowInvalid):
            return column.cast(pa.timestamp("us", iso[1] and "UTC")).view(STAMP)
    parts = layouts.cut(column, [*layouts.DATES, layouts.PACKED])
    days = pc.binary_join_element_wise(parts["day"], parts.get("year", ""), "")
    midnights = _midnights(days, (*ORDERED_DAYS.get(order or "", ()), *DAYS))
    if not order and midnights.null_count > days.null_count:
        cause = "is ambiguous: its order cannot be told. Give --date-order dmy, mdy or ymd"
        Ambiguous.at_first(pc.match_substring_regex(days, _NEEDS_ORDER), column, cause)
    dates, in_order = (
        pc.add(midnights, _clocks(parts, zone)),
        f" in the order {order}" if order else "",
    )
    BadCell.at_first_lost(column, dates, f"is not a date{in_order}. {_REMEDY}")
    return dates


def to_durations(column: pa.Array, zone: str | None) -> pa.Array:
    """The time since a midnight or a start, which may be more than a day."""
    spans = _clocks(layouts.cut(column, [layouts.CLOCK]), zone)
    BadCell.at_first_lost(column, spans, f"is not a time of day. {_REMEDY}")
    return spans


def by_format(column: pa.Array, format: str) -> pa.Array:
    """In the user's format: dates, or times of day if it has none. Null where it does not fit."""

    def read(text: str | None) -> dt.datetime | None:
        for spelled, days in ((format, 0), (format.replace("%H", "24"), 1)):
            with contextlib.suppress(ValueError, OverflowError, re.error):
                # Arrow's strptime lacks %f and weeks.
                return dt.datetime.strptime(text or "", spelled) + dt.timedelta(days)
        return None

    format = format.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S")
    moments = pa.array(map(read, column.to_pylist()), STAMP)
    if re.search("%[YyGmbBdjcx]", format):
        return moments
    return pc.subtract(moments, _YEAR_1900).view(OF_DAY)  # Where strptime puts a lone time


def _clocks(parts: dict[str, pa.Array], zone: str | None) -> pa.Array:
    """The time since midnight, in UTC. Null where the parts make none."""
    # A log has few hours and suffixes, so each pair is read once.
    hours = pc.binary_join_element_wise(parts["hour"], parts["suffix"], ":").dictionary_encode()
    starts = []
    for at, hour in enumerate(hours.dictionary.to_pylist()):
        try:
            starts.append(_start_of_hour(hour, zone))
        except ValueError as error:
            raise Lasting(pc.index(hours.indices, at).as_py(), str(error)) from None
    seconds = sum(_SECONDS_IN[name] * _whole(parts[name]) for name in _SECONDS_IN if name in parts)
    micros = 10**6 * seconds
    if "fraction" in parts:
        micros += _whole(pc.ascii_rpad(parts["fraction"], 6, "0"))
    return pc.add(pa.array(starts, pa.int64()).take(hours.indices), pa.array(micros)).view(MICROS)


def _whole(digits: pa.Array) -> np.ndarray:
    numbers = pc.ascii_lpad(digits, 1, "0").cast(pa.int64())
    return np.asarray(numbers.fill_null(0) if numbers.null_count else numbers)


@functools.lru_cache(1024)
def _start_of_hour(hour_and_suffix: str, zone: str | None) -> int | None:
    """In microseconds since midnight, in UTC."""
    digits, _, rest = hour_and_suffix.partition(":")
    if not (suffix := layouts.SUFFIX.fullmatch(rest)):
        return None
    hour, half = int(digits or 0), suffix["half"]
    if not half and suffix["end_half"] and hour <= 12:  # 8:00-9:00 PM, but 11:00-1:00 PM
        passes_twelve = hour % 12 > int(suffix["end_hour"]) % 12
        half = "p" if (suffix["end_half"] == "p") != passes_twelve else "a"
    if half:
        if hour > (23 if half == "p" else 12):
            return None
        hour = hour % 12 + 12 * (half == "p")
    offset = 60 * int(suffix["hours"] or 0) + int(suffix["minutes"] or 0)
    if not suffix["sign"]:
        offset = round(60 * _hours_east(suffix["name"], zone))
    return (60 * hour - (-offset if suffix["sign"] == "-" else offset)) * 60 * 10**6


def _hours_east(abbreviation: str, zone: str | None) -> float:
    """Of the meanings that it has, the one that the user's zone has in winter or in summer."""
    if abbreviation in layouts.ZONES:
        return layouts.ZONES[abbreviation]
    meanings = layouts.SHARED_ZONES[abbreviation]
    seasons = pa.array([dt.datetime(2024, month, 1) for month in (1, 7)], pa.timestamp("s", zone))
    offsets = [moment.utcoffset() for moment in seasons.to_pylist()]
    for hours in meanings.values():
        if dt.timedelta(hours=hours) in offsets:
            return hours
    cause = f"is not a time of {zone}" if zone else "has several meanings"
    raise ValueError(f"{abbreviation.upper()} {cause}. Give --time-zone {' or '.join(meanings)}")


def _midnights(days: pa.Array, formats: Iterable[str]) -> pa.Array:
    """Each by the first format that fits it."""
    coded = days.dictionary_encode()  # A log has few, so each is read once.
    dashed = ["-".join(_DAY_PARTS.findall(day)) for day in coded.dictionary.to_pylist()]
    texts, moments = pa.array(dashed, pa.string()), pa.nulls(len(dashed), STAMP)
    for format in formats:
        if moments.null_count:
            moments = pc.coalesce(moments, _strictly(texts, format))
    return moments.take(coded.indices)


def _strictly(days: pa.Array, format: str) -> pa.Array:
    """strptime takes 24 for a year of four digits, and in pyarrow 25 30 February is in March."""
    read = pc.strptime(days, format, "us", error_is_null=True)
    written = pc.second(pc.strptime(days, format.replace("%d", "%S"), "us", error_is_null=True))
    is_real = pc.and_(pc.less_equal(written, pc.day(read)), pc.greater(read, _YEAR_1000))
    return pc.if_else(is_real, read, pa.nulls(len(read), read.type))
