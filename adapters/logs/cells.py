"""Telling what a cell or a column of text holds: numbers, times or words."""

import functools
from collections import Counter
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from . import layouts, numerals

MISSING = (
    *("", "na", "n/a", "nan", "-nan", "null", "none", "-", "--", "\\n"),
    *("nat", "<na>", "(null)", "undefined", "unavailable"),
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
    if layouts.is_clock(cell) and not layouts.is_shift(cell):
        return DURATION if "day" in cell.lower() else TIME_OF_DAY
    return NUMBER if numerals.looks_like_one(cell) else WORDS


def has_number(row: list[str]) -> bool:
    return any(kind(cell) == NUMBER for cell in reversed(row))  # Times come first, and cost more.


def samples(column: pa.Array) -> list[str]:
    """Some of its values, evenly spread."""
    values = column.drop_null() if column.null_count else column
    return list(values[:: len(values) // SAMPLED_CELLS + 1].to_pylist())


def kind_of(*sampled: Iterable[str]) -> str:
    """By most cells of any sample, so that a frequent error code never makes numbers into text."""
    counts = [Counter(filter(None, map(kind, cells))) for cells in sampled]
    for wanted in (DATE, NUMBER, DURATION, TIME_OF_DAY):
        if any(2 * count[wanted] >= max(count.total(), 1) for count in counts):
            return wanted
    return WORDS


def kind_of_type(kind: pa.DataType) -> str:
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return DATE
    return TIME_OF_DAY if pa.types.is_time(kind) else DURATION if pa.types.is_duration(kind) else ""


def as_text(column: Any) -> Any:
    """Even a cast that changes nothing takes as long as a live row's arithmetic."""
    return column if pa.types.is_string(column.type) else column.cast(pa.string())


def trimmed(column: pa.Array, missing: pa.Array) -> pa.Array:
    """As text, with null for each of the words in `missing`, which are in lower case."""
    column = pc.utf8_trim_whitespace(as_text(column))
    found = pc.is_in(pc.utf8_lower(column), missing)
    return pc.if_else(found, pa.NULL.cast(pa.string()), column) if found.true_count else column
