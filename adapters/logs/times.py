"""Dates and times of day in text.

One value is matched against the tables below, which gives a format. Arrow's strptime then reads
all the values that are spelled like it, and the first of the rest gives the next format.
"""

import calendar
import contextlib
import datetime as dt
import functools
import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .findings import Ambiguous, BadCell

# Letters are strptime's. A space is any separator, and @ is where a time of day may stand.
DATES = ("Y m d@", "d b Y@", "b d Y@", "Y b d@", "d b y@", "b d y@", "dbY@", "dby@", "b d@ Y")
ORDERED_DATES = {
    "dmy": ("d m Y@", "d m y@"),
    "mdy": ("m d Y@", "m d y@"),
    "ymd": ("y m d@", "y b d@"),
}
ONLY_AS_THE_TIME = ("Ymd@", "Y-m", "b Y", "Y-j@")  # Elsewhere these are numbers or labels.
ZONES = {
    **dict.fromkeys(("", "Z", "UTC", "GMT", "WET"), 0),
    **{"WEST": 1, "BST": 1, "CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2, "EET": 2, "EEST": 3},
    **{"EDT": -4, "EST": -5, "CDT": -5, "CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8},
}
HOUR, DAY = 3600 * 10**6, 86400 * 10**6  # In microseconds

_MONTHS = "january february march april may june july august september october november december"
_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS.split())
_PARTS = {
    "Y": r"(?P<Y>[1-9]\d{3})",
    "y": r"(?P<y>\d\d)",
    "m": r"(?P<m>1[0-2]|0?[1-9])",
    "b": rf"(?P<b>{_MONTH})t?",
    "d": r"(?P<d>3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?",
    "j": r"(?P<j>\d{3})",
    " ": r"(?:[-/_ ]|[.,年月] ?)",
    "-": "-",
}
_PACKED_DATE = r"(?P<Y>(?:19|20)\d\d)(?P<m>0[1-9]|1[0-2])(?P<d>[0-3]\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?"
_ZONE = (
    rf"(?:\s?(?P<p>[ap]m))? ?(?P<zone>{'|'.join(ZONES)})"
    r"(?:(?P<sign>[-+])(?P<hours>0?\d|1[0-4])(?::?(?P<minutes>00|30|45))?(?: UTC|\[[\w/+-]+\])?)?"
)
_SECONDS = r"(?P<S>[0-5]\d|60)(?:[.,:](?P<f>\d+))?"
_CLOCK = (
    r"(?P<H>[01]?\d|2[0-3]|24(?!\D\d?[1-9]))(?P<between>[:.h_-])(?P<M>[0-5]\d)"
    rf"(?:(?P=between){_SECONDS})?"
)
_PACKED_CLOCK = r"(?P<H>[01]\d|2[0-4])(?::?(?P<M>[0-5]\d)(?::?(?P<S>[0-5]\d)\.?(?P<f>\d+)?)?)?"
_PERIOD_END = r"(?:(?:/|--| [-–] | to )(?P<end>P[\dT].*|\d.*\d[-:./]\d.*))?"
_TIME_OF_DAY = re.compile(
    rf"(?P<H>\d{{1,5}}(?=:)|(?:[01]?\d|2[0-4])(?=\.\d\d\.\d\d\b))[:.](?P<M>[0-5]\d)"
    rf"(?:[:.]{_SECONDS})?"
    # With no date, 08:00-09:00 is a period and not a zone.
    rf"(?:(?!-){_ZONE})?(?:(?:/| ?[-–] ?| to )(?P<end>\d\d?[:.]\d\d.*))?",
    re.IGNORECASE,
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+(Z|[-+]\d\d:?\d\d)?)?")
_YEAR_1000 = calendar.timegm((1000, 1, 1, 0, 0, 0)) * 10**6
_YEAR_1900 = calendar.timegm((1900, 1, 1, 0, 0, 0)) * 10**6  # Where strptime puts a lone time
# Older versions of pyarrow read 30 February as a day in March.
_ROLLS_OVER = pc.strptime("2023-02-30", "%Y-%m-%d", "s", error_is_null=True).is_valid


class _Spelling(NamedTuple):
    format: str  # Of what is left of a value once the cuts are out
    shift: int  # Microseconds to add, for a zone, 24:00 or a leap second
    cuts: list[tuple[str, int, int]]  # What strptime cannot read: its name, start and stop


@functools.cache
def _pattern(layout: str) -> re.Pattern[str]:
    if layout == "Ymd@":
        body = rf"{_PACKED_DATE}(?:[T _-]?{_PACKED_CLOCK}{_ZONE})?"
    else:
        parts = _PARTS | {"@": rf"日?(?:(?:,? +| - | at |[T_:-]){_CLOCK}{_ZONE})?"}
        body = "".join(parts[letter] for letter in layout)
    return re.compile(_WEEKDAY + body + _PERIOD_END, re.IGNORECASE)


def _match(text: str, layouts: tuple[str, ...]) -> re.Match[str] | None:
    return next(filter(None, (_pattern(layout).fullmatch(text) for layout in layouts)), None)


def is_date(text: str, as_the_time: bool = False) -> bool:
    layouts: tuple[str, ...] = sum(ORDERED_DATES.values(), DATES)
    if as_the_time or text[8:9] in ("T", "_", " "):  # As 20230514T2000, which is no number
        layouts += ONLY_AS_THE_TIME
    return _match(text, layouts) is not None


def is_time_of_day(text: str) -> bool:
    return _TIME_OF_DAY.fullmatch(text) is not None


def date_order(column: pa.Array) -> str | None:
    """The order that a day past the twelfth shows, if there is one."""
    pattern = r"^\D*(?P<a>\d\d?)[-/. ] ?(?P<b>\d\d?)[-/. ] ?(?P<c>\d{1,4})"
    fields = pc.extract_regex(column, pattern).drop_null()
    a, b, c = (np.unique(pc.struct_field(fields, name).cast(pa.int64())) for name in "abc")
    # 24-01-13 may start with its year, unless that part changes more often than the last does.
    if a.max(initial=0) > 12 and b.max() <= 12 and (c.max() > 31 or len(a) > len(c)):
        return "dmy"
    return "mdy" if b.max(initial=0) > 12 and a.max() <= 12 else None


def to_dates(name: str, column: pa.Array, order: str | None) -> pa.Array:
    """As timestamps in microseconds. Those with a zone become UTC, and a period its start."""
    iso = _ISO.fullmatch(column[0].as_py() or "")
    if iso and not (iso[1] and pc.ends_with(column, iso[1]).false_count):  # Arrow takes any offset.
        with contextlib.suppress(pa.ArrowInvalid):
            moments = column.cast(pa.timestamp("us", iso[1] and "UTC"))
            return moments.view(pa.timestamp("us"))
    layouts = ORDERED_DATES.get(order or "", ()) + DATES + ONLY_AS_THE_TIME

    def match(text: str, row: int) -> re.Match[str] | None:
        found = _match(text, layouts)
        if not found and not order and is_date(text):
            cause = f"{text!r} is ambiguous: its order cannot be told"
            raise Ambiguous(name, row, f"{cause}. Give --date-order dmy, mdy or ymd")
        return found

    what = f"a date in the order {order}" if order else "a date"
    return _read(name, column, match, what).view(pa.timestamp("us"))


def to_times_of_day(name: str, column: pa.Array) -> pa.Array:
    """These may lie outside a day: 24:00, or hours that have elapsed."""
    since_1900 = _read(name, column, lambda text, _: _TIME_OF_DAY.fullmatch(text), "a time of day")
    return pc.subtract(since_1900, _YEAR_1900).view(pa.time64("us"))


def within_a_day(times_of_day: pa.Array) -> pa.Array:
    micros = times_of_day.cast(pa.time64("us"), safe=False).view(pa.int64())
    unknown = micros.is_null().to_numpy(zero_copy_only=False)
    return pa.array(micros.fill_null(0).to_numpy() % DAY, mask=unknown).view(pa.time64("us"))


def by_format(column: pa.Array, format: str) -> pa.Array:
    """In the user's format: dates, or times of day if it has none. Null where it does not fit."""
    if "%f" in format:  # Which only Python's strptime has
        moments = pa.array(
            [_with_fraction(text or "", format) for text in column.to_pylist()], pa.timestamp("us")
        )
    else:
        moments = _strptime(column, format)
    if re.search("%[YymbBhdejFDcxs]", format):
        return moments.view(pa.timestamp("us"))
    return pc.subtract(moments.view(pa.int64()), _YEAR_1900).view(pa.time64("us"))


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


def _read(name: str, column: pa.Array, match: Any, what: str) -> pa.Array:
    """Microseconds since 1970, one spelling at a time."""
    lengths = pc.utf8_length(column).to_numpy(zero_copy_only=False)
    micros, left = np.zeros(len(column), np.int64), lengths >= 0
    unknown = ~left
    while left.any():
        row = int(left.argmax())
        text = column[row].as_py()
        if found := match(text, row):
            alike = np.flatnonzero(left & (lengths == len(text)))
            micros[alike], fits = _apply(_spelling(found), column.take(alike))
            left[alike] = ~fits
        if left[row]:
            remedy = "If it means no reading, name it with --missing; or give --time-format"
            raise BadCell(name, row, f"{text!r:.80} is not {what}. {remedy}")
    return pa.array(micros, mask=unknown)


def _spelling(found: re.Match[str]) -> _Spelling:
    parts = {name: text for name, text in found.groupdict().items() if text}
    offset = 60 * int(parts.get("hours", 0)) + int(parts.get("minutes", 0))
    offset *= -1 if parts.get("sign") == "-" else 1
    shift = -(60 * ZONES[parts.get("zone", "").upper()] + offset) * 60 * 10**6
    directives = {name: "%" + name for name in parts if len(name) == 1 and name != "f"}
    cuts: dict[str, str] = {name: "" for name in ("f", "end") if name in parts}
    if "p" in parts:
        directives["H"] = "%I"
    elif found.re is _TIME_OF_DAY:
        cuts["H"] = ""
    elif parts.get("H") == "24":
        directives["H"], shift = "24", shift + DAY
    if parts.get("S") == "60":
        directives["S"], shift = "60", shift + 60 * 10**6
    format, last_first = found.string, sorted(directives | cuts, key=found.start, reverse=True)
    for name in last_first:
        format = format[: found.start(name)] + (directives | cuts)[name] + format[found.end(name) :]
    return _Spelling(format, shift, [(n, *found.span(n)) for n in last_first if n in cuts])


def _apply(spelling: _Spelling, texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Microseconds, and whether each value fits."""
    extra, fits = np.full(len(texts), spelling.shift), np.ones(len(texts), bool)
    for name, start, stop in spelling.cuts:
        if name != "end":
            kept = min(stop - start, 6)
            digits = pc.utf8_slice_codeunits(texts, start, start + kept)
            are_digits = pc.ascii_is_decimal(digits)
            if are_digits.false_count:
                fits &= are_digits.to_numpy(zero_copy_only=False)
                digits = pc.if_else(are_digits, digits, "0")
            extra += digits.cast(pa.int64()).to_numpy() * (
                HOUR if name == "H" else 10 ** (6 - kept)
            )
        texts = pc.utf8_replace_slice(texts, start, stop, "")
    moments = _strptime(texts, spelling.format)
    micros = moments.to_numpy(zero_copy_only=False).view(np.int64)
    # Null is the least integer, and strptime takes 24 for a year of four digits.
    return micros + extra, fits & (micros >= _YEAR_1000)
