"""Dates, times of day and durations in text.

Arrow's strptime reads a day by a table of formats. The clock and the zone are added to it here,
since strptime knows neither fractions of a second nor 24:00.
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
DAYS = ("%Y-%m-%d", "%d-%b-%Y", "%b-%d-%Y", "%Y-%b-%d", "%d-%b-%y", "%b-%d-%y")
ORDERED_DAYS = {
    "dmy": ("%d-%m-%Y", "%d-%m-%y"),
    "mdy": ("%m-%d-%Y", "%m-%d-%y"),
    "ymd": ("%y-%m-%d", "%y-%b-%d"),
}
MONTHS = ("%Y-%m", "%b-%Y")
ZONES = {
    **dict.fromkeys(("", "Z", "UTC", "GMT", "WET"), 0),
    **{"WEST": 1, "BST": 1, "CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2, "EET": 2, "EEST": 3},
    **{"EDT": -4, "EST": -5, "CDT": -5, "CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8},
}
SECOND, DAY = 10**6, 86400 * 10**6  # In microseconds
LONGEST_SHIFT = 12  # Hours
END_OR_ZONE = r"-\d\d?:\d\d$"  # As in 2023-05-14 08:00-09:00

_NAMES = "january february march april may june july august september october november december"
MONTH = "(?:sept|" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _NAMES.split()) + ")"
WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_FIELDS = {
    "%Y": r"\d{4}",
    "%y": r"(?:\d\d(?!:)|(?<! )\d\d)",  # Not the hour of 05-14 20:00
    "%m": r"(?:1[0-2]|0?[1-9])",
    "%b": MONTH,
    "%d": r"(?:3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?",
    "-": r"(?:[-/_ ]|[.,年月] ?)",
}


def _any_of(formats: Iterable[str]) -> str:
    return re.sub("%.|-", lambda field: _FIELDS[field[0]], "|".join(formats))


_DAY = (
    f"(?:{WEEKDAY})?(?P<day>"
    + _any_of(sum(ORDERED_DAYS.values(), (*DAYS, "%d%b%Y", "%d%b%y")))
    + f"|(?P<yearless>{_any_of(['%b +%d'])}))[.日]?"  # Its year may follow the clock.
)
_SECONDS = r"(?:(?P=mark)(?P<second>\d\d?)(?:[.,:](?P<fraction>\d{1,6})\d*)?)?"
_HALF = r"(?:[ \xa0\u202f]?(?P<half>[ap])\.?m\.?)?"
_OFFSET = r"(?P<sign>[-+])(?P<offset>0?\d|1[0-4])(?::?(?P<offset_minutes>00|30|45))?"
_ZONE = rf" ?(?P<zone>{'|'.join(ZONES)})(?:{_OFFSET}(?: [a-z]+| ?[(\[].*)?)?"
_UNTIL = r"(?:/| ?[-–]+ ?| to )(?:P[\dT].*|\d+[-/.]\w+[-/.]\d.*|\d\d?[:.]\d\d.*)"
_MINUTES = rf"(?P<mark>[:.h_-])(?P<minute>\d\d?){_SECONDS}"
_CLOCK = rf"(?P<hour>\d\d?)(?:{_MINUTES}|(?<=[T ]\d\d)|(?<= \d)){_HALF}{_ZONE}"
_STAMP, _PACKED, _MONTH_ALONE, _TIME_OF_DAY = (
    re.compile(pattern, re.IGNORECASE | re.ASCII)
    for pattern in (
        rf"{_DAY}(?:(?:,? +| - | at |[T_:,-]){_CLOCK})?(?P<year> \d{{4}})?(?:{_UNTIL})?",
        r"(?P<day>(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d)(?:[T _-]?(?P<hour>[01]\d|2[0-4])"
        rf"(?::?(?P<minute>[0-5]\d)(?::?(?P<second>\d\d)\.?(?P<fraction>\d{{0,6}})\d*)?)?{_ZONE})?",
        rf"(?P<day>\d{{4}}-\d\d|{_any_of(['%b-%Y'])})",
        r"(?:(?P<days>-?\d{1,5}) days?,? \+?)?(?P<hour>\d{1,5}(?=:)|[012]?\d(?=(\.[0-5]\d){2}\b))"
        rf"(?P<mark>[:.])(?P<minute>[0-5]\d){_SECONDS}{_HALF}(?:{_UNTIL}|{_ZONE})",
    )
)
_DATES = (_STAMP, _PACKED, _MONTH_ALONE)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+(Z|[-+]\d\d:?\d\d)?)?")
_BOUND = r"(\d\d?)(:\d\d)(?::00)?(?: ?[ap]m)?"
_PERIOD = re.compile(rf"(?i){_BOUND} ?(?:[-–/]|to) ?{_BOUND}$")
_LIKE_A_DATE = re.compile(
    r"(?i)(?=.*((?<!\d)\d\d?[:h时][0-5]\d(?!\d)|-\d\dT\d\d|\d ?[ap]m\b))"  # A clock, and some day
    rf".*(\b(19|20)\d\d(\b|年)|\d/\d+/\d|\b{MONTH}\b|^\d\d?[-./]\d\d?\.? )"
    r"|(\w+,? )?\d\d?\W+(de )?[^\W\d]{3,}\W+(de )?(19|20)\d\d$"  # A month in another language
)
_DAY_PARTS = re.compile("|".join([r"\d+", *(name[:3] for name in _NAMES.split())]))
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_YEAR_1000, _YEAR_1900 = (pa.scalar(dt.datetime(year, 1, 1)) for year in (1000, 1900))
_REMEDY = "If it means no reading, name it with --missing; or give --time-format"


def is_any_date(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _DATES)


def is_date(text: str) -> bool:
    """Of those, the ones that cannot be a label or a number, as months and bare digits can."""
    if text[8:9] in ("T", "_", " ") and _PACKED.fullmatch(text):
        return True
    found = _STAMP.fullmatch(text)
    return found is not None and bool(found["year"] or not found["yearless"])


def is_time_of_day(text: str) -> bool:
    return bool(_TIME_OF_DAY.fullmatch(text))


def resembles_a_date(text: str) -> bool:
    return bool(_LIKE_A_DATE.match(text))


def is_shift(text: str) -> bool:
    """A period of hours, such as 06:00-14:00, names a part of the day and not a moment.

    On a 12-hour clock, the hour from 12 to 1 looks like 13.
    """
    period = _PERIOD.fullmatch(text)
    return period is not None and (int(period[3]) - int(period[1])) % 24 not in (0, 1, 13)


def are_periods(dates: pa.Array) -> bool:
    """Whether `END_OR_ZONE` is the end of a period, which moves with the clock as no zone does."""
    doubtful = dates.filter(pc.match_substring_regex(dates, rf" \d\d?:\d\d{END_OR_ZONE}"))
    periods = {period for date in doubtful.to_pylist() for period in _PERIOD.findall(date)}
    are_short = all((int(end) - int(start)) % 24 <= LONGEST_SHIFT for start, _, end, _ in periods)
    ends = {(int(hour), minute) for *_, hour, minute in periods}
    return bool(ends) and (max(ends) > (12, ":00") or (are_short and len(ends) == len(periods)))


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
    if iso := _ISO.fullmatch(column[0].as_py() or ""):
        with contextlib.suppress(pa.ArrowInvalid):
            return column.cast(pa.timestamp("us", iso[1] and "UTC")).view(pa.timestamp("us"))
    micros = _read(column, _DATES, (*ORDERED_DAYS.get(order or "", ()), *DAYS, "%Y%m%d", *MONTHS))
    if not order and micros.null_count > column.null_count:
        needs_order = pc.match_substring_regex(column, r"^[A-Za-z.,]* ?(\d\d?[-/._ ]+){2}\d")
        cause = "is ambiguous: its order cannot be told. Give --date-order dmy, mdy or ymd"
        Ambiguous.at_first(needs_order, column, cause)
    in_order = f" in the order {order}" if order else ""
    BadCell.at_first_lost(column, micros, f"is not a date{in_order}. {_REMEDY}")
    return micros.view(pa.timestamp("us"))


def to_durations(column: pa.Array) -> pa.Array:
    """The time since a midnight or a start, which may be more than a day."""
    micros = _read(column, [_TIME_OF_DAY], ())
    BadCell.at_first_lost(column, micros, f"is not a time of day. {_REMEDY}")
    return micros.view(pa.duration("us"))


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


def _read(
    column: pa.Array, patterns: Iterable[re.Pattern[str]], formats: Iterable[str]
) -> pa.Array:
    """Microseconds. Null where a value is no time, and perhaps after it.

    Values that differ only in their digits have their parts in the same places, so a pattern is
    matched with the first of them alone.
    """
    known, offsets, data = pa.concat_arrays([column]).buffers()
    zeroed = pa.py_buffer(data.to_pybytes().translate(_DIGITS_AS_ZEROS))
    shapes = pa.Array.from_buffers(pa.string(), len(column), [known, offsets, zeroed])
    coded = shapes.dictionary_encode()
    codes = coded.indices.to_numpy(zero_copy_only=False)
    micros, is_real = np.zeros(len(column), np.int64), np.zeros(len(column), bool)
    for code in range(len(coded.dictionary)):
        alike = column.take(rows := np.flatnonzero(codes == code))
        matches = (pattern.fullmatch(alike[0].as_py()) for pattern in patterns)
        if not (first := next(filter(None, matches), None)):
            break
        micros[rows], is_real[rows] = _sum_of_parts(alike, first, formats)
    return pa.array(micros, mask=~is_real)


def _sum_of_parts(alike: pa.Array, first: re.Match[str], formats: Iterable[str]) -> tuple[Any, Any]:
    """Microseconds, and which of them are real."""
    parts = {name: text for name, text in first.groupdict().items() if text}

    def text(part: str) -> Any:
        return pc.utf8_slice_codeunits(alike, *first.span(part)) if part in parts else ""

    def number(part: str) -> Any:
        return text(part).cast(pa.int64()).to_numpy() if part in parts else 0

    hour, minute, second = map(number, ("hour", "minute", "second"))
    is_real = (minute < 60) & (second <= 60)
    if half := parts.get("half"):
        hour, is_real = hour % 12 + 12 * (half in "pP"), is_real & (hour <= 12)
    fraction = number("fraction") * 10 ** (6 - len(parts.get("fraction", "")))
    clock = (3600 * hour + 60 * minute + second) * SECOND + fraction
    offset = int(parts.get("sign", "") + "1") * (60 * number("offset") + number("offset_minutes"))
    zone = (60 * ZONES[parts.get("zone", "").upper()] + offset) * 60 * SECOND
    if "day" not in parts:
        return DAY * number("days") + clock - zone, is_real
    midnights = _midnights(pc.binary_join_element_wise(text("day"), text("year"), ""), formats)
    return midnights.view(np.int64) + clock - zone, is_real & (clock <= DAY) & ~np.isnat(midnights)


def _midnights(days: pa.Array, formats: Iterable[str]) -> Any:
    """Each by the first format that fits it."""
    coded = days.dictionary_encode()  # A log has few, so each is read once.
    dashed = pa.array("-".join(_DAY_PARTS.findall(d.lower())) for d in coded.dictionary.to_pylist())
    moments = pa.nulls(len(dashed), pa.timestamp("us"))
    for format in formats:
        if moments.null_count:
            read = _strptime(dashed, format)  # Which takes 24 for a year of four digits
            moments = pc.coalesce(moments, pc.if_else(pc.greater(read, _YEAR_1000), read, None))
    return moments.take(coded.indices).to_numpy(zero_copy_only=False)


def _strptime(texts: pa.Array, format: str) -> pa.Array:
    moments = pc.strptime(texts, format, "us", error_is_null=True)
    if "%d" not in format or "%z" in format:
        return moments
    # pyarrow 25 reads 30 February as a day in March.
    day_as_second = format.replace("%S", "%M").replace("%d", "%S")
    days = pc.second(pc.strptime(texts, day_as_second, "us", error_is_null=True))
    return pc.if_else(pc.equal(days, pc.day(moments)), moments, None)


def _with_fraction(text: str, format: str) -> dt.datetime | None:
    try:
        return dt.datetime.strptime(text, format)
    except (ValueError, re.error):
        return None
