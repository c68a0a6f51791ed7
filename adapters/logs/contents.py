"""What a column of text holds, as its first values show."""

import re
from typing import NamedTuple

import pyarrow as pa

from . import cells, numerals, times
from .cells import DATE, NUMBER, TIME_OF_DAY, TIMES, WORDS
from .options import TextOptions

TEXT = "text"  # Whatever it looks like
UNKNOWN_TIME = "time in an unknown spelling"
# What sensors and historians send for a number. These do not show that a column is text.
_ERROR_WORD = re.compile(
    r"(?i)([\w/]+[ _])?(err(or)?|fail(ed|ure)?|fault|bad|invalid|init|(over|under)(.?range|flow)?"
    r"|no.?data|unavailable|unknown|undefined|offline|time.?out|not.?connected)(?![a-z]).*"
    r"|[-#?*]+|#.*[!?]"
)
_IF_TEXT = "If it is text, name it with --categories"


class Content(NamedTuple):
    kind: str | None  # None until a value has told
    pattern: str = (
        ""  # For cells that have more than a value, such as a unit. Its group is the value.
    )
    format: str | None = None  # The user's, for times
    note: str = ""  # Follows the column's name, if the column is used
    is_text: bool = True  # Or it has its type already


def content_of(column: pa.Array, is_live: bool = False, follows_date: bool = False) -> Content:
    """Going by the cells alone, which are trimmed."""
    values, distinct = cells.samples(column)
    telling = [cell for cell in distinct if not _ERROR_WORD.fullmatch(cell)]
    kind = cells.kind_of(values, distinct)
    if not (telling if is_live else values):
        return Content(None, note=f"has {values[0]!r:.80}, taken as unknown" if values else "")
    if kind == DATE and all(map(times.is_time_of_day, values)):  # As 10.10.10 is both
        is_date = not follows_date and all(map(times.is_date, values))
        return Content(DATE if is_date else TIME_OF_DAY)
    if kind == DATE and times.are_periods(column):
        note = "is read as periods. If its times end in a zone, give --time-format with %z"
        return Content(DATE, f"(.*){times.END_OR_ZONE}", note=note)
    if kind == WORDS and all(map(times.resembles_a_date, values)):
        return Content(UNKNOWN_TIME if 2 * column.null_count < len(column) else WORDS)
    if kind not in TIMES and (unit := numerals.unit_of(telling)):
        note = f"is read as numbers, without {''.join(unit)!r}. {_IF_TEXT}"
        before, after = map(re.escape, unit)
        return Content(NUMBER, rf"^{before} ?(.*[\d.,])\pZ*{after}$", note=note)
    return Content(kind)


def as_time(column: pa.Array, found: Content, options: TextOptions, is_named: bool) -> Content:
    """With the user's word on the time. A format is for any column that fits, if none is named."""
    values, _ = cells.samples(column)
    if format := options.time_format:
        read = times.by_format(pa.array(values), format)
        if is_named or 2 * read.null_count < len(read):
            return Content(DATE if pa.types.is_timestamp(read.type) else TIME_OF_DAY, format=format)
    if not is_named or found.kind in TIMES or options.time_unit:
        return found
    # Elsewhere, shifts and months are labels, and the digits of a date are a number.
    if all(map(times.is_time_of_day, values)):
        return Content(TIME_OF_DAY)
    return (
        found if found.kind == NUMBER and not all(map(times.is_any_date, values)) else Content(DATE)
    )


def as_spare(found: Content, has_time: bool) -> Content:
    """For a column of Arrow data that is not the time."""
    is_like_time = found.kind in TIMES or (found.kind == UNKNOWN_TIME and has_time)
    is_kept = found.is_text and is_like_time
    return Content(TEXT, note="stays text, unless --time names it") if is_kept else found


def as_typed(column: pa.Array, found: Content, is_feature: bool) -> Content:
    """In Arrow data a string is text, unless it spells a reading that its writer could not read."""
    if found.kind == WORDS or (is_feature and found.kind in (*TIMES, UNKNOWN_TIME)):
        return Content(TEXT)
    if found != Content(NUMBER):
        return found
    numbers = (cell for cell in cells.samples(column)[1] if cells.kind(cell) == NUMBER)
    if all(numerals.PLAIN.fullmatch(cell) or cell.isalpha() for cell in numbers):
        return Content(TEXT, note="stays text, since its numbers are stored as strings")
    return Content(NUMBER, note=f"is read as numbers. {_IF_TEXT}")
