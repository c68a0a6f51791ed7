"""Telling what a column of text holds, and converting it. Nothing ambiguous is guessed."""

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = ("", "na", "n/a", "nan", "-nan", "null", "none", "#n/a", "-", "--", "\\n")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_SPACES = " \u00a0\u2009\u202f'’"
_LIKE_NUMBER = (
    rf"(?i)^([-+−(]?[$€£]? ?[-+]?(\d[\d.,{_SPACES}]*|[.,]\d+)(e[-+]?\d+)? ?[%$€£)-]?"
    r"|[-+]?inf(inity)?|true|false)$"
)
_MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]*"
_TIME = (
    r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,6})\d*)?)?"
    r"\s*(?P<half>[ap]m)? ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?"
)
_DATE = (
    rf"(?i)^(?:[a-z]{{3,9}},? )??(?P<a>\d{{4}}|\d\d?|{_MONTH})\.?[-/. ] ?(?P<b>\d\d?|{_MONTH})"
    rf"[.,]?[-/. ] ?(?P<c>\d{{4}}|\d\d?)(?:(?:,? +|T){_TIME})?$"
)
_VERSION = r"^\d\d?\D\d\d?\D\d$"  # Like a date, but without a year
# The first that matches counts.
_KINDS = {"text": _VERSION, "date": _DATE, "number": _LIKE_NUMBER, "time of day": f"(?i)^{_TIME}$"}


class BadCell(ValueError):
    def __init__(self, column: str, row: int, cause: str) -> None:
        super().__init__(cause)
        self.column, self.row = column, row


def without_missing(column: Any, extra: Sequence[str]) -> pa.Array:
    column = column.combine_chunks()
    words = pa.array([*MISSING, *(word.lower() for word in extra)])
    return pc.if_else(pc.is_in(pc.utf8_lower(column), words), None, column)


def kind_of(column: pa.Array) -> str:
    """By most rows or most distinct values, so that error codes never make numbers into text."""
    values = column.drop_null()
    distinct = pc.unique(values)

    def most(pattern: str) -> bool:
        counts = (
            (pc.match_substring_regex(v, pattern).true_count, len(v)) for v in (distinct, values)
        )
        return any(2 * count >= max(total, 1) for count, total in counts)

    return next((kind for kind, pattern in _KINDS.items() if most(pattern)), "words")


def kinds_by_place(cells: pa.Array) -> dict[int, str]:
    """The kind of each cell that is not missing, taken alone."""
    matches = [pc.match_substring_regex(cells, pattern).to_pylist() for pattern in _KINDS.values()]
    return {
        at: next(itertools.compress(_KINDS, found), "words")
        for at, found in enumerate(zip(*matches))
        if cells[at].is_valid
    }


def check_still_text(name: str, column: pa.Array) -> None:
    if kind_of(column) == "number":
        row = _first(pc.match_substring_regex(column, _LIKE_NUMBER))
        cause = f"{column[row].as_py()!r:.80} is a number, after rows that held only words"
        raise BadCell(name, row, f"{cause}. Name those with --missing, or use --categories")


def decimal_mark(columns: dict[str, pa.Array], delimiter: str) -> str | None:
    """The mark that more of the values call for; None while they read the same either way."""
    votes, doubtful = {".": 0, ",": 0}, None
    for name, column in columns.items():
        fits = {mark: pc.match_substring_regex(column, _number(mark)) for mark in votes}
        votes["."] += pc.and_not(fits["."], fits[","]).true_count
        votes[","] += pc.and_not(fits[","], fits["."]).true_count
        # 1.234 is taken at its word, except in the semicolon files of decimal-comma countries.
        marked = pc.match_substring_regex(column, "[.,]" if delimiter == ";" else ",")
        if (row := _first(pc.and_(marked, pc.and_(*fits.values())))) >= 0:
            doubtful = doubtful or (name, row, column[row].as_py())
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    if doubtful:
        name, row, value = doubtful
        cause = f"{value!r} is ambiguous: its mark could be decimal, or could group thousands"
        raise BadCell(name, row, f"{cause}. Give --decimal . or --decimal ,")
    return None


def to_numbers(name: str, column: pa.Array, mark: str) -> pa.Array:
    if mark == ".":
        with contextlib.suppress(pa.ArrowInvalid):
            return column.cast(pa.float64())
    text = pc.utf8_lower(column)
    for old, new in (("^true$", "1"), ("^false$", "0"), ("^−", "-")):
        text = pc.replace_substring_regex(text, old, new)
    if (row := _first(pc.invert(pc.match_substring_regex(text, _number(mark))))) >= 0:
        raise BadCell(
            name,
            row,
            f"{column[row].as_py()!r:.80} is not a number, with {mark!r} as the decimal mark. If "
            "it means no reading, name it with --missing; if the column is text, with --categories",
        )
    text = pc.replace_substring_regex(text, f"[{_grouping(mark)}]", "")
    return pc.replace_substring(text, mark, ".").cast(pa.float64())


def are_long_counts(column: pa.Array) -> bool:
    """Whole numbers with digits that a float would round, or print with an exponent."""
    whole, long = (pc.match_substring_regex(column, p) for p in (r"^[1-8]?\d{1,18}$", r"\d{12}"))
    return bool(pc.all(whole).as_py() and pc.any(long).as_py())


def first_undecided_date(column: pa.Array) -> int | None:
    """The first row that starts with two small numbers, and so needs an order."""
    row = _first(pc.match_substring_regex(column, r"^\D*\b\d{1,2}[-/. ] ?\d{1,2}[-/. ] ?\d+"))
    return row if row >= 0 else None


def date_order(column: Any) -> str | None:
    fields = pc.extract_regex(column, r"^\D*(?P<a>\d\d?)[-/. ] ?(?P<b>\d\d?)[-/. ] ?(?P<c>\d+)")
    a, b, c = (np.unique(_whole(pc.struct_field(fields.drop_null(), name))) for name in "abc")
    # 24-01-13 may start with its year, unless that part changes more often than the last does.
    if a.max(initial=0) > 12 and (c.max() > 31 or len(a) > len(c)):
        return "dmy"
    return "mdy" if b.max(initial=0) > 12 else None


def to_dates(name: str, column: pa.Array, order: str | None) -> pa.Array:
    """As timestamps in microseconds. Those with a zone become UTC."""
    with contextlib.suppress(pa.ArrowInvalid):
        return column.cast(pa.timestamp("us"))
    if order is None and (undecided := first_undecided_date(column)) is not None:
        cause = f"{column[undecided].as_py()!r} is ambiguous: its order cannot be told"
        raise BadCell(name, undecided, f"{cause}. Give --date-order dmy, mdy or ymd")
    parts = pc.extract_regex(column, _DATE)
    text = {field.name: part.fill_null("") for field, part in zip(parts.type, parts.flatten())}
    (a, a_named), (b, b_named), (c, _) = (_date_part(text[part]) for part in "abc")
    year_first = (a > 31) | (order == "ymd") & (c <= 31)
    month_first = ~year_first & (a_named | ~b_named & (order == "mdy"))
    year, month = np.where(year_first, a, c), np.where(month_first, a, b)
    day = np.where(year_first, c, np.where(month_first, b, a))
    year += np.where(year < 69, 2000, np.where(year < 100, 1900, 0))
    hour, minute, second = (_whole(text[part]) for part in ("hour", "minute", "second"))
    half = pc.utf8_lower(text["half"]).to_numpy(zero_copy_only=False)
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "pm"))

    months = (12 * (year - 1970) + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1)
    real = (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    real &= (hour <= 24) & (minute < 60) & (second <= 60)
    missing = column.is_null().to_numpy(zero_copy_only=False)
    if (row := _first(pa.array(~real & ~missing))) >= 0:
        reading = f" in the order {order}" if order else ""
        raise BadCell(name, row, f"{column[row].as_py()!r:.80} is not a date{reading}")
    zone = _whole(pc.utf8_rpad(pc.replace_substring_regex(text["zone"], r"\D", ""), 4, "0"))
    sign = 1 - 2 * pc.starts_with(text["zone"], "-").to_numpy(zero_copy_only=False)
    seconds = 60 * (60 * hour + minute - sign * (zone // 100 * 60 + zone % 100)) + second
    micros = 10**6 * seconds + _whole(pc.utf8_rpad(text["fraction"], 6, "0"))
    return pa.array(days.astype("M8[us]") + micros, mask=missing)


def _grouping(mark: str) -> str:
    return _SPACES + ("," if mark == "." else ".")


def _number(mark: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_grouping(mark)}]\d{{3}})+)"
    return rf"(?i)^[-+]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|inf|infinity)$"


def _first(flags: pa.Array) -> int:
    return int(pc.index(flags, True).as_py())


def _whole(digits: pa.Array) -> np.ndarray:
    return np.asarray(pc.utf8_lpad(digits, 1, "0").cast(pa.int64()).to_numpy())


def _date_part(part: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Its number, and whether it was a month's name."""
    month = pc.index_in(pc.utf8_lower(pc.utf8_slice_codeunits(part, 0, 3)), pa.array(MONTHS))
    month = month.fill_null(-1).to_numpy() + 1
    return _whole(pc.if_else(pc.utf8_is_digit(part), part, "")) + month, month > 0
