"""Telling what text cells hold, and reading numbers. Nothing ambiguous is guessed."""

import contextlib
import functools
import re
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from . import times
from .findings import BadCell

MISSING = ("", "na", "n/a", "nan", "-nan", "null", "none", "#n/a", "-", "--", "\\n")
NUMBER, WORDS = "number", "words"
TIMES = DATE, TIME_OF_DAY, DURATION = "date", "time of day", "duration"
READINGS = (NUMBER, *TIMES)
# What sensors and historians send for a number. These do not show that a column is text.
ERROR_WORD = re.compile(
    r"(?i)([\w/]+[ _])?(err(or)?|fail(ed|ure)?|fault|bad|invalid|init|(over|under)(.?range|flow)?"
    r"|no.?data|unavailable|unknown|undefined|offline|time.?out|not.?connected)(?![a-z]).*"
    r"|[-#?*]+|#.*[!?]"
)
SAMPLED_CELLS = 32
_LONGEST_READING = 100
_SPACES = " \u00a0\u2009\u202f'’"
_PLAIN_NUMBER = re.compile(r"(?i)[-+]?(\d+([.,]\d*)?(e[-+]?\d+)?|inf(inity)?)|true|false")
_LIKE_NUMBER = re.compile(
    rf"(?i)[-+−(]?[$€£]? ?[-+]?(\d[\d.,{_SPACES}]*|[.,]\d+)(e[-+]?\d+)? ?[%$€£)-]?"
)
_VERSION = re.compile(r"\d+(\.\d+)*\.\d\d?(\.\d+)+|\d+(\.\d+)+\.\d\d?")  # Or an address


def kind(cell: str) -> str | None:
    """What a cell holds, taken alone. None if it is missing."""
    cell = cell.strip()
    return _kind(cell) if len(cell) <= _LONGEST_READING else WORDS


@functools.lru_cache(4096)
def _kind(cell: str) -> str | None:
    if _PLAIN_NUMBER.fullmatch(cell):
        return NUMBER
    if cell.lower() in MISSING:
        return None
    if not any(map(str.isdigit, cell)):
        return WORDS
    if times.is_date(cell):
        return DATE
    if times.is_time_of_day(cell):
        return DURATION if "day" in cell.lower() else TIME_OF_DAY
    return NUMBER if _LIKE_NUMBER.fullmatch(cell) and not _VERSION.fullmatch(cell) else WORDS


def has_number(row: list[str]) -> bool:
    return any(kind(cell) == NUMBER for cell in row)


def samples(column: pa.Array) -> list[list[str]]:
    """Some of its rows and some of its distinct values, evenly spread."""
    values = column.drop_null() if column.null_count else column
    if len(values) <= SAMPLED_CELLS:
        return [cells := values.to_pylist(), list(set(cells))]
    return [v[:: len(v) // SAMPLED_CELLS + 1].to_pylist() for v in (values, pc.unique(values))]


def kind_of(sampled: list[list[str]]) -> str:
    """By most rows or most distinct values, so that error codes never make numbers into text."""
    counts = [Counter(map(kind, cells)) for cells in sampled]
    for wanted in (DATE, NUMBER, DURATION, TIME_OF_DAY):
        if any(2 * count[wanted] >= max(count.total() - count[None], 1) for count in counts):
            return wanted
    return WORDS


def without(column: pa.Array, words: pa.Array) -> pa.Array:
    """With null for each of some words, which are in lower case."""
    found = pc.is_in(pc.utf8_lower(column), words)
    return pc.if_else(found, pa.NULL.cast(pa.string()), column) if found.true_count else column


def decimal_mark(column: pa.Array, delimiter: str) -> str | None:
    """The mark that more of the values call for; None while they read the same either way."""
    # 1.234 is taken at its word, except in the semicolon files of decimal-comma countries.
    doubted = "[.,]" if delimiter == ";" else ","
    if not pc.match_substring_regex(column, "[.,]").true_count:
        return None
    point, comma = (pc.match_substring_regex(column, _number(mark)) for mark in ".,")
    votes = {".": pc.and_not(point, comma).true_count, ",": pc.and_not(comma, point).true_count}
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    if (row := first(pc.and_(pc.match_substring_regex(column, doubted), point))) >= 0:
        cause = "is ambiguous: its mark could be decimal, or could group thousands"
        raise BadCell("", row, f"{column[row].as_py()!r} {cause}. Give --decimal . or --decimal ,")
    return None


def to_numbers(column: pa.Array, mark: str) -> pa.Array:
    with contextlib.suppress(pa.ArrowInvalid):
        if mark == ".":
            return column.cast(pa.float64())
        if not pc.match_substring(column, ".").true_count:
            return pc.replace_substring(column, ",", ".").cast(pa.float64())
    text = pc.utf8_lower(column)
    for old, new in (("^true$", "1"), ("^false$", "0"), ("^−", "-")):
        text = pc.replace_substring_regex(text, old, new)
    with contextlib.suppress(pa.ArrowInvalid):
        if mark == ".":
            return text.cast(pa.float64())
    if (row := first(pc.invert(pc.match_substring_regex(text, _number(mark))))) >= 0:
        raise BadCell(
            "",
            row,
            f"{column[row].as_py()!r:.80} is not a number, with {mark!r} as the decimal mark. If "
            "it means no reading, name it with --missing; if the column is text, with --categories",
        )
    text = pc.replace_substring_regex(text, f"[{_grouping(mark)}]", "")
    return pc.replace_substring(text, mark, ".").cast(pa.float64())


def first(flags: pa.Array) -> int:
    """The place of the first that is true, or -1."""
    return int(pc.index(flags, True).as_py()) if flags.true_count else -1


def _grouping(mark: str) -> str:
    return _SPACES + ("," if mark == "." else ".")


def _number(mark: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_grouping(mark)}]\d{{3}})+)"
    return rf"(?i)^[-+]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|inf|infinity)$"
