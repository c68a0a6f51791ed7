"""Dates, times of day and durations in text.

Values that differ only in their digits are read together. A pattern shows where the first of them
has its day, its clock and its zone. Arrow's strptime reads the day by a table of formats, and the
clock is added up here, since strptime knows neither fractions nor 24:00.
"""

import contextlib
import datetime as dt
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .findings import Ambiguous, BadCell

# Formats of a day's numbers and month, once they are joined by dashes
DAYS = ("%Y-%m-%d", "%Y%m%d", "%d-%b-%Y", "%b-%d-%Y", "%Y-%b-%d", "%d-%b-%y", "%b-%d-%y")
MONTHS = ("%Y-%m", "%b-%Y")
ORDERED_DAYS = {
    "dmy": ("%d-%m-%Y", "%d-%m-%y"),
    "mdy": ("%m-%d-%Y", "%m-%d-%y"),
    "ymd": ("%y-%m-%d", "%y-%b-%d"),
}
ZONES = {
    **dict.fromkeys(("", "Z", "UTC", "GMT", "WET"), 0),
    **{"WEST": 1, "BST": 1, "CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2, "EET": 2, "EEST": 3},
    **{"EDT": -4, "EST": -5, "CDT": -5, "CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8},
}
SECOND, DAY = 10**6, 86400 * 10**6  # In microseconds
LONGEST_SHIFT = 12  # Hours

_NAMES = "january february march april may june july august september october november december"
_MONTH = "(?:sept|" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _NAMES.split()) + ")"
_NUMBER, _GAP = r"(?:3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?", r"(?:[-/_ ]|[.,年月] ?)"
_DAY = (
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(?P<day>{_MONTH} +{_NUMBER}"
    rf"|\d{{4}}{_GAP}(?:{_NUMBER}|{_MONTH}){_GAP}{_NUMBER}[.日]?"
    rf"|(?:\d\d|{_NUMBER}|{_MONTH}){_GAP}(?:{_NUMBER}|{_MONTH}){_GAP}\d\d(?:\d\d)?"
    rf"|{_NUMBER}{_MONTH}\d\d(?:\d\d)?)"
)
_SECONDS = r"(?P<second>\d\d?)(?:[.,:](?P<fraction>\d{1,6})\d*)?"
_CLOCK = rf"(?P<hour>\d\d?)(?P<mark>[:.h_-])(?P<minute>\d\d?)(?:(?P=mark){_SECONDS})?"
_HALF = r"(?:[ \xa0\u202f]?(?P<half>[ap])\.?m\.?)?"
_OFFSET = r"(?P<sign>[-+])(?P<offset>0?\d|1[0-4])(?::?(?P<offset_minutes>00|30|45))?"
_ZONE = rf" ?(?P<zone>{'|'.join(ZONES)})(?:{_OFFSET}(?: [a-z]+| ?[(\[].*)?)?"
_UNTIL = r"(?:/| ?[-–]+ ?| to )(?:P[\dT].*|\d+[-/.]\w+[-/.]\d.*|\d\d?[:.]\d\d.*)"
_DATES = (
    # Without seconds or a T, 08:00-09:00 is a period and has no zone.
    rf"{_DAY} +(?P<hour>\d\d?):(?P<minute>\d\d) ?-(?P<until>\d\d?):\d\d",
    rf"{_DAY}(?:(?:,? +| - | at |[T_:,-]){_CLOCK}{_HALF}{_ZONE})?(?P<year> \d{{4}})?(?:{_UNTIL})?",
    r"(?P<day>(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d)(?:[T _-]?(?P<hour>[01]\d|2[0-4])"
    rf"(?::?(?P<minute>[0-5]\d)(?::?(?P<second>\d\d)\.?(?P<fraction>\d{{0,6}})\d*)?)?{_ZONE})?",
    rf"(?P<day>\d{{4}}-\d\d|{_MONTH}{_GAP}\d{{4}})",
)
_TIME_OF_DAY = (
    r"(?:(?P<days>-?\d{1,5}) days?,? \+?)?(?P<hour>\d{1,5}(?=:)|[012]?\d(?=(\.[0-5]\d){2}\b))"
    rf"(?P<mark>[:.])(?P<minute>[0-5]\d)(?:(?P=mark){_SECONDS})?{_HALF}(?:{_UNTIL}|{_ZONE})",
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+|(?:T| \d\d:\d\d:)[\d:.]+(Z|[-+]\d\d:?\d\d))?")
_DAY_PARTS = re.compile("|".join([r"\d+", *(name[:3] for name in _NAMES.split())]))
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_YEAR_1000, _YEAR_1900 = (pa.scalar(dt.datetime(year, 1, 1)) for year in (1000, 1900))
# Older versions of pyarrow read 30 February as a day in March.
_ROLLS_OVER = pc.strptime("2023-02-30", "%Y-%m-%d", "s", error_is_null=True).is_valid


def is_date(text: str, as_the_time: bool = False) -> bool:
    """Months and bare digits are dates only as the time. Elsewhere they are labels and numbers."""
    found = _match(text, _DATES)
    if not found or as_the_time:
        return bool(found)
    if found["day"].isdigit():
        return text[8:9] in ("T", "_", " ")
    return len(_DAY_PARTS.findall(text.lower())) > 2


def is_time_of_day(text: str) -> bool:
    return bool(_match(text, _TIME_OF_DAY))


def resembles_a_date(text: str) -> bool:
    has_clock = re.search(r"(?<!\d)\d\d?:[0-5]\d(?!\d)|-\d\dT\d\d", text)
    return bool(has_clock and re.search(rf"(?i)\b(19|20)\d\d\b|\d/\d+/\d|\b{_MONTH}\b", text))


def date_order(column: pa.Array) -> str | None:
    """The order that a day past the twelfth shows, if there is one."""
    pattern = r"^\D*(?P<a>\d\d?)[-/. ] ?(?P<b>\d\d?)[-/. ] ?(?P<c>\d{1,4})"
    fields = pc.extract_regex(column, pattern).drop_null().flatten()
    a, b, c = (np.unique(field.cast(pa.int64())) for field in fields)
    # 24-01-13 may start with its year, unless that part changes more often than the last does.
    if a.max(initial=0) > 12 and b.max() <= 12 and (c.max() > 31 or len(a) > len(c)):
        return "dmy"
    return "mdy" if b.max(initial=0) > 12 and a.max() <= 12 else None


def to_dates(name: str, column: pa.Array, order: str | None) -> pa.Array:
    """As timestamps in microseconds. Those with a zone become UTC, and a period its start."""
    if iso := _ISO.fullmatch(column[0].as_py() or ""):
        with contextlib.suppress(pa.ArrowInvalid):
            return column.cast(pa.timestamp("us", iso[1] and "UTC")).view(pa.timestamp("us"))
    formats = ORDERED_DAYS.get(order or "", ()) + DAYS + MONTHS
    micros = _read(column, _DATES, lambda alike: alike.dates(formats))
    if (row := _first_unread(column, micros)) is None:
        return micros.view(pa.timestamp("us"))
    text = column[row].as_py()
    if not order and is_date(text) and re.match(r"[A-Za-z.,]* ?\d\d?[-/._ ]+\d\d?[-/._ ]", text):
        cause = f"{text!r} is ambiguous: its order cannot be told"
        raise Ambiguous(name, row, f"{cause}. Give --date-order dmy, mdy or ymd")
    if _match(text, _DATES[:1]):
        cause = f"{text!r} is not a date and a period of up to {LONGEST_SHIFT} hours"
        raise Ambiguous(name, row, f"{cause}. If it ends in a zone, give --time-format with %z")
    raise _is_not(name, row, text, f"a date in the order {order}" if order else "a date")


def to_durations(name: str, column: pa.Array) -> pa.Array:
    """The time since a midnight or a start, which may be more than a day."""
    micros = _read(column, _TIME_OF_DAY, _Alike.durations)
    if (row := _first_unread(column, micros)) is not None:
        raise _is_not(name, row, column[row].as_py(), "a time of day")
    return micros.view(pa.duration("us"))


def to_formatted(name: str, column: pa.Array, format: str) -> pa.Array:
    moments = by_format(column, format)
    if (row := _first_unread(column, moments)) is not None:
        raise BadCell(name, row, f"{column[row].as_py()!r:.80} does not fit --time-format {format}")
    return moments


def by_format(column: pa.Array, format: str) -> pa.Array:
    """In the user's format: dates, or times of day if it has none. Null where it does not fit."""
    if "%f" in format:  # Which only Python's strptime has
        texts = column.fill_null("").to_pylist()
        moments = pa.array([_with_fraction(text, format) for text in texts], pa.timestamp("us"))
    else:
        moments = _strptime(column, format).view(pa.timestamp("us"))
    if re.search("%[YymbBhdejFDcxs]", format):
        return moments
    return pc.subtract(moments, _YEAR_1900).view(pa.time64("us"))  # Where strptime puts a lone time


class _Alike:
    """Values with each part where the first has it. Gives microseconds, and which are real."""

    def __init__(self, texts: pa.Array, first: re.Match[str]) -> None:
        self._texts, self._first, self._parts = texts, first, first.groupdict("")

    def dates(self, formats: tuple[str, ...]) -> tuple[Any, Any]:
        days = pc.binary_join_element_wise(self._text("day"), self._text("year"), "")
        days = days.dictionary_encode()  # A log has few, so each is read once.
        spelled = ["-".join(_DAY_PARTS.findall(day.lower())) for day in days.dictionary.to_pylist()]
        midnights = _by_first_format(pa.array(spelled), formats)[days.indices.to_numpy()]
        clock, is_real = self._clock()
        is_real &= (clock <= DAY) & ~np.isnat(midnights)
        if "until" in self._parts:  # Most hours of a log in a western zone fail this.
            until = self._number("until")
            is_real &= (until > 12) | ((until - self._number("hour")) % 24 <= LONGEST_SHIFT)
        return midnights.view(np.int64) + clock - self._zone(), is_real

    def durations(self) -> tuple[Any, Any]:
        clock, is_real = self._clock()
        return DAY * self._number("days") + clock - self._zone(), is_real

    def _clock(self) -> tuple[Any, Any]:
        hour, minute, second = map(self._number, ("hour", "minute", "second"))
        is_real = (minute < 60) & (second <= 60)
        if half := self._parts.get("half"):
            hour, is_real = hour % 12 + 12 * (half in "pP"), is_real & (hour <= 12)
        fraction = self._number("fraction") * 10 ** (6 - len(self._parts.get("fraction", "")))
        return (3600 * hour + 60 * minute + second) * SECOND + fraction, is_real

    def _zone(self) -> Any:
        minutes = 60 * self._number("offset") + self._number("offset_minutes")
        minutes *= -1 if self._parts.get("sign") == "-" else 1
        return (60 * ZONES[self._parts.get("zone", "").upper()] + minutes) * 60 * SECOND

    def _number(self, part: str) -> Any:
        return self._text(part).cast(pa.int64()).to_numpy() if self._parts.get(part) else 0

    def _text(self, part: str) -> Any:
        is_there = self._parts.get(part)
        return pc.utf8_slice_codeunits(self._texts, *self._first.span(part)) if is_there else ""


def _read(
    column: pa.Array, patterns: tuple[str, ...], read: Callable[[_Alike], tuple[Any, Any]]
) -> pa.Array:
    """Microseconds. Null where a value is no time, and perhaps after it."""
    known, offsets, data = pa.concat_arrays([column]).buffers()
    zeroed = pa.py_buffer(data.to_pybytes().translate(_DIGITS_AS_ZEROS))
    shapes = pa.Array.from_buffers(pa.string(), len(column), [known, offsets, zeroed])
    encoded = shapes.dictionary_encode()
    codes = encoded.indices.to_numpy(zero_copy_only=False)
    micros, is_real = np.zeros(len(column), np.int64), np.zeros(len(column), bool)
    for code in range(len(encoded.dictionary)):
        rows = np.flatnonzero(codes == code)
        if not (first := _match(column[rows[0]].as_py(), patterns)):
            break
        micros[rows], is_real[rows] = read(_Alike(column.take(rows), first))
    return pa.array(micros, mask=~is_real)


def _match(text: str, patterns: tuple[str, ...]) -> re.Match[str] | None:
    matches = (re.fullmatch(pattern, text, re.IGNORECASE | re.ASCII) for pattern in patterns)
    return next(filter(None, matches), None)


def _by_first_format(days: pa.Array, formats: tuple[str, ...]) -> Any:
    moments = pa.nulls(len(days), pa.timestamp("us"))
    for format in formats:
        if moments.null_count:
            read = _strptime(days, format)  # Which takes 24 for a year of four digits
            moments = pc.coalesce(moments, pc.if_else(pc.greater(read, _YEAR_1000), read, None))
    return moments.to_numpy(zero_copy_only=False)


def _strptime(texts: pa.Array, format: str) -> pa.Array:
    moments = pc.strptime(texts, format, "us", error_is_null=True)
    if _ROLLS_OVER and "%d" in format and "%z" not in format:
        day_as_second = format.replace("%S", "%M").replace("%d", "%S")
        days = pc.second(pc.strptime(texts, day_as_second, "us", error_is_null=True))
        return pc.if_else(pc.equal(days, pc.day(moments)), moments, None)
    return moments


def _with_fraction(text: str, format: str) -> dt.datetime | None:
    try:
        return dt.datetime.strptime(text, format)
    except (ValueError, re.error):
        return None


def _first_unread(column: pa.Array, read: pa.Array) -> int | None:
    if read.null_count == column.null_count:
        return None
    return int(pc.index(pc.and_not(read.is_null(), column.is_null()), True).as_py())


def _is_not(name: str, row: int, text: str, what: str) -> BadCell:
    remedy = "If it means no reading, name it with --missing; or give --time-format"
    return BadCell(name, row, f"{text!r:.80} is not {what}. {remedy}")
