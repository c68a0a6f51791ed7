"""The layouts of a written time, and cutting one into its parts.

A time is a day, a clock, or both. Whatever follows the clock is its suffix: AM or PM, a zone, and
the end of a period. The patterns are for text in lower case, in Python and in Arrow.
"""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

ZONES = {  # Hours east of UTC
    **{"": 0, "z": 0, "utc": 0, "gmt": 0, "wet": 0},
    **{"west": 1, "cet": 1, "mez": 1, "cest": 2, "mesz": 2, "eet": 2, "eest": 3},
    **{"edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7, "pdt": -7},
}
SHARED_ZONES: dict[str, dict[str, float]] = {  # Abbreviations that several places use
    "cst": {"America/Chicago": -6, "Asia/Shanghai": 8},
    "pst": {"America/Los_Angeles": -8, "Asia/Manila": 8},
    "bst": {"Europe/London": 1, "Asia/Dhaka": 6},
    "ist": {"Asia/Kolkata": 5.5, "Europe/Dublin": 1, "Asia/Jerusalem": 2},
}

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
MONTH = f"(?:{_MONTHS})(?:uary|ruary|ch|il|e|y|ust|t|t?ember|ober)?"
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_GAP = "(?:[-/_ ]|[.,年月] ?)"
_DAY_OR_MONTH = rf"(?:(?:[12]\d|3[01]|0?[1-9])(?:st|nd|rd|th)?|{MONTH})"
_DAY = (
    rf"(?P<day>\d{{4}}{_GAP}{_DAY_OR_MONTH}{_GAP}\d\d?"  # 2023-05-14
    rf"|(?:\d\d|{_DAY_OR_MONTH}){_GAP}{_DAY_OR_MONTH}{_GAP}(?:\d\d)?\d\d)[.日]?"  # 14.05.23
)
_HOUR, _MINUTE = r"(?P<hour>[01]?\d|2[0-4])", r"(?P<minute>[0-5]\d)"
_SECOND, _FRACTION = r"(?P<second>[0-5]\d|60)", r"(?P<fraction>\d{1,6})\d*"
_AFTER_HOUR = rf"{_MINUTE}(?:[:.]{_SECOND}(?:[.,:]{_FRACTION})?)?(?P<suffix>|[^\d.:].*?)"
_UNTIL = "(?:/| ?[-–]+ ?| to )"
_DATED_END = rf"(?:{_UNTIL}(?:p[\dt]|\d+[-/.]\w+[-/.]\d).*)?"  # No suffix, as each row's differs

*DATES, PACKED, CLOCK = LAYOUTS = [
    re.compile(f"^{pattern}$", re.ASCII)
    for pattern in (
        # sun, 14 may 2023 8:00:00.25 pm +0200
        f"{WEEKDAY}{_DAY}(?:(?:,? +| - | at |[t_,-]){_HOUR}[:.h]{_AFTER_HOUR})?{_DATED_END}",
        # 2023-05-14_20-00-00, or an hour alone
        rf"{_DAY}[t _]{_HOUR}(?:[-_]{_MINUTE}(?:[-_]{_SECOND})?)?(?P<suffix>\D*)",
        # 14may2023:20:00
        rf"(?P<day>\d\d?[-/]?{MONTH}[-/]?\d\d(?:\d\d)?)(?::{_HOUR}:{_AFTER_HOUR})?",
        # sun may 14 20:00:00 2023
        rf"{WEEKDAY}(?P<day>{MONTH} +\d\d?) {_HOUR}:{_AFTER_HOUR}(?P<year> \d{{4}})",
        # 202305142000, or 2023-05
        r"(?P<day>(?:19|20)\d\d(?:-\d\d$|(?:0[1-9]|1[0-2])[0-3]\d))"
        r"(?:[t _:-]?(?P<hour>[01]\d|2[0-4])"
        rf"(?::?{_MINUTE}(?::?{_SECOND}(?:\.?{_FRACTION})?)?)?(?P<suffix>.*))?",
        # 20:00, or 2 days 20:00:00
        rf"(?:(?P<days>\d{{1,5}}) days?,? )?(?P<hour>\d{{1,5}})[:.h]{_AFTER_HOUR}{_DATED_END}",
    )
]
SUFFIX = re.compile(
    r"(?:\s?(?P<half>[ap])(?:\.?\s?m\.?)?)?"
    rf" ?(?P<zone>(?P<name>{'|'.join([*ZONES, *SHARED_ZONES])})"
    r"(?:(?P<sign>[-+])(?P<hours>0?[0-9]|1[0-4]):?(?P<minutes>00|30|45)?(?: \(.*\))?)?)(?: utc)?"
    rf"(?:{_UNTIL}(?P<end_hour>[0-9]{{1,2}})[:.][:0-9]+(?:\W?(?P<end_half>[ap])\.?m)?.*)?"
)
# The end of 08:00-09:00 could be a zone. It is one only after seconds, a T or a name such as UTC.
BARE_PERIOD = re.compile(r"(?i)(^\d+[:.]\d\d(?:\W?[ap]\.?m\.?)? ?| \d\d?:\d\d)-(\d\d?:\d\d)$")


def match(text: str, layouts: Iterable[re.Pattern[str]] = LAYOUTS) -> re.Match[str] | None:
    """With the first layout that fits."""
    text = BARE_PERIOD.sub(r"\1 to \2", text.lower())
    matches = filter(None, (layout.match(text) for layout in layouts))
    return next((found for found in matches if SUFFIX.fullmatch(found["suffix"] or "")), None)


def parts_of(text: str, layouts: Iterable[re.Pattern[str]] = LAYOUTS) -> dict[str, str]:
    """Its own and its suffix's, by name. There are none if it is no time."""
    found = match(text, layouts)
    suffix = found and SUFFIX.fullmatch(found["suffix"] or "")
    return found.groupdict("") | suffix.groupdict("") if found and suffix else {}


def is_date(text: str) -> bool:
    """Digits alone could as well be a number, and a month a label."""
    return bool(match(text, [*DATES, PACKED] if text[8:9] in ("T", "_", " ", ":") else DATES))


def is_clock(text: str) -> bool:
    """Not a number such as 1.5, nor minutes and seconds such as 59:30.25."""
    has_hour = re.match(r"[^:]*\d:\d\d(?!\.)|([012]\dh\d\d|[012]?\d(\.\d\d){2})\b", text)
    return bool(has_hour and match(text, [CLOCK]))


def is_shift(clock: str) -> bool:
    """Hours such as 06:00-14:00 name a part of the day. On a 12-hour clock, 12 to 1 is one hour."""
    parts = parts_of(clock, [CLOCK])
    return bool(parts["end_hour"]) and (int(parts["end_hour"]) - int(parts["hour"])) % 12 > 1


def cut(column: pa.Array, layouts: list[re.Pattern[str]]) -> dict[str, pa.Array]:
    """By the layout of its first value. A value that does not fit has null for every part."""
    first = next((cell.as_py() for cell in column.drop_null()), "")
    found = match(first, layouts)
    if found and len(column) == 1:  # Arrow would compile the pattern for each row of a feed.
        return {name: pa.array([part], pa.string()) for name, part in found.groupdict("").items()}
    # The shorter pattern is four times as fast, and strptime checks the month.
    pattern = (found.re if found else layouts[0]).pattern.replace(MONTH, "[a-z]+")
    fields = pc.extract_regex(pc.ascii_lower(column), pattern)
    parts = dict(zip(fields.type.names, fields.flatten()))
    if pc.match_substring(parts["suffix"], "-").true_count and not parts_of(first).get("zone"):
        is_bare = pc.match_substring_regex(column, BARE_PERIOD.pattern)
        ends = pc.replace_substring(parts["suffix"], "-", " to ")
        parts["suffix"] = pc.if_else(is_bare, ends, parts["suffix"])
    return parts
