"""Telling what a cell of text holds: a number, a time or words."""

import functools
from collections import Counter
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from . import layouts, numerals

MISSING = (
    *("", "na", "n/a", "nan", "-nan", "null", "none", "-", "--", "\\n"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),  # A spreadsheet's
)
NUMBER, WORDS = "number", "words"
TIMES = DATE, TIME_OF_DAY, DURATION = "date", "time of day", "duration"
READINGS = (NUMBER, *TIMES)
SAMPLED_CELLS = 32
LONGEST_READING = 100  # Characters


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


def _is_shift(clock: str) -> bool:
    """Hours such as 06:00-14:00 name a part of the day. On a 12-hour clock, 12 to 1 is one hour."""
    parts = layouts.parts_of(clock, [layouts.CLOCK])
    return bool(parts["end_hour"]) and (int(parts["end_hour"]) - int(parts["hour"])) % 12 > 1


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


def trimmed(column: pa.Array, missing: pa.Array) -> pa.Array:
    """With null for each of the words in `missing`, which are in lower case."""
    column = pc.utf8_trim_whitespace(column)
    found = pc.is_in(pc.utf8_lower(column), missing)
    return pc.if_else(found, pa.NULL.cast(pa.string()), column) if found.true_count else column
