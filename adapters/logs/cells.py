"""Telling what text holds: numbers, times or words."""

import functools
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from . import layouts, numerals

MISSING = (
    *("", "na", "n/a", "nan", "-nan", "null", "none", "-", "--", "\\n"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),  # A spreadsheet's
)
NUMBER, WORDS, UNKNOWN_TIME = "number", "words", "time in an unknown spelling"
TIMES = DATE, TIME_OF_DAY, DURATION = "date", "time of day", "duration"
READINGS = (NUMBER, *TIMES)
SAMPLED_CELLS = 32
LONGEST_READING = 100  # Characters
# What sensors and historians send for a number. These do not show that a column is text.
_ERROR_WORD = re.compile(
    r"(?i)([\w/]+[ _])?(err(or)?|fail(ed|ure)?|fault|bad|invalid|init|(over|under)(.?range|flow)?"
    r"|no.?data|unavailable|unknown|undefined|offline|time.?out|not.?connected)(?![a-z]).*"
    r"|[-#?*]+|#.*[!?]"
)
_LIKE_A_TIME = re.compile(
    r"(?i)(?=.*((?<!\d)\d\d?[:h时][0-5]\d(?!\d)|-\d\dT\d\d|\d ?[ap]m\b))"  # A clock, and some day
    rf".*((?<!\d)(19|20)\d\d(?!\d)|\d/\d+/\d|\b{layouts.MONTH}\b|^\d\d?[-./]\d\d?\.? )"
    r"|(\w+,? )?\d\d?\W+(de )?[^\W\d]{3,}\W+(de )?(19|20)\d\d$"  # A month in another language
    rf"|\d\d?\W+{layouts.MONTH}$|\d{{4}}-?W\d\d-?\d$"  # A day without its year, or by its week
    r"|\d+[-/.]\d\d?[-/.]\d+(Z|[ T+]\d)"  # A day, and some clock
)
_LIKE_A_VALUE = re.compile(rf"(?i)(\W*|{layouts.MONTH}\W+)\d")
_PERIOD = re.compile(r"(?i)(\d\d?):[\d: apm]+(?:[-–/]|to) ?(\d\d?):")


class Content(NamedTuple):
    """What a column holds."""

    kind: str | None  # None until a value has told
    note: str = ""  # Follows the column's name, if the column is used
    format: str | None = None  # The user's, for times


def kind(cell: str) -> str | None:
    """What a cell holds, taken alone. None if it is missing."""
    cell = cell.strip()
    return _kind(cell) if len(cell) <= LONGEST_READING else WORDS


@functools.lru_cache(4096)
def _kind(cell: str) -> str | None:
    if cell.lower() in MISSING:
        return None
    if layouts.is_date(cell):
        return DATE
    if layouts.is_clock(cell) and not _is_shift(cell):
        return DURATION if "day" in cell.lower() else TIME_OF_DAY
    return NUMBER if numerals.looks_like_one(cell) else WORDS


def _is_shift(cell: str) -> bool:
    """Hours such as 06:00-14:00 name a part of the day. On a 12-hour clock, 12 to 1 is one hour."""
    period = _PERIOD.match(cell)
    return period is not None and (int(period[2]) - int(period[1])) % 12 > 1


def has_number(row: list[str]) -> bool:
    return any(kind(cell) == NUMBER for cell in reversed(row))  # Times come first, and cost more.


def samples(column: pa.Array) -> tuple[list[str], list[str]]:
    """Some of its rows and some of its distinct values, evenly spread."""
    values = column.drop_null() if column.null_count else column
    if len(values) <= SAMPLED_CELLS:
        return (cells := values.to_pylist()), list(dict.fromkeys(cells))
    rows, distinct = (v[:: len(v) // SAMPLED_CELLS + 1] for v in (values, pc.unique(values)))
    return rows.to_pylist(), distinct.to_pylist()


def kind_of(*sampled: Iterable[str]) -> str:
    """By most cells of any sample, so that a frequent error code never makes numbers into text."""
    counts = [Counter(filter(None, map(kind, cells))) for cells in sampled]
    for wanted in (DATE, NUMBER, DURATION, TIME_OF_DAY):
        if any(2 * count[wanted] >= max(count.total(), 1) for count in counts):
            return wanted
    return WORDS


def content_of(column: pa.Array, is_live: bool = False, follows_date: bool = False) -> Content:
    """Going by the cells alone, which are trimmed."""
    values, distinct = samples(column)
    found = kind_of(values, distinct)
    if not values or (is_live and all(map(_ERROR_WORD.fullmatch, distinct))):
        return Content(None, f"has {values[0]!r:.80}, taken as unknown" if values else "")
    if found == DATE and all(map(layouts.is_clock, values)):
        is_date = not follows_date and {*map(kind, values)} == {DATE}  # As 10.10.10 is both
        return Content(DATE if is_date else TIME_OF_DAY)
    if found == DATE and layouts.BARE_PERIOD.search(values[0]):
        return Content(DATE, "is read as periods. If it has zones, give --time-format with %z")
    if found == WORDS:
        starts = [cell[:LONGEST_READING] for cell in values]
        note = f"is read as categories, though it has values such as {values[0]!r:.80}"
        if all(map(_LIKE_A_TIME.match, starts)) and 2 * column.null_count < len(column):
            return Content(UNKNOWN_TIME, note)
        return Content(WORDS, note if all(map(_LIKE_A_VALUE.match, starts)) else "")
    return Content(found)


def trimmed(column: pa.Array, missing: pa.Array) -> pa.Array:
    """With null for each of the words in `missing`, which are in lower case."""
    column = pc.utf8_trim_whitespace(column)
    found = pc.is_in(pc.utf8_lower(column), missing)
    return pc.if_else(found, pa.NULL.cast(pa.string()), column) if found.true_count else column
