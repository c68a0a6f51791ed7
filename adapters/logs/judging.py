"""Judging whether a row below a header is a reading, and if not, what it is."""

import enum
import re

from . import cells
from .heading import COMMENT, Heading, names_of
from .names import fold
from .totals import SUMMARY

_NO_LABEL = re.compile(r"// |//[^/]*$|/\*|<!--|; ")  # Unlike "# 2 pump" and "% open"
_RULE = re.compile(r"[-=_+:|,;\s]+")
_REMARKS = re.compile(r"(?i)((comment|remark|note|event|marker)s?)?")


class Row(enum.Enum):
    READING = enum.auto()
    EMPTY = enum.auto()
    SAME_HEADER = enum.auto()  # Or its units
    OTHER_HEADER = enum.auto()
    COMMENT = enum.auto()  # Or a rule
    MESSAGE = enum.auto()  # Or a footer
    RAGGED = enum.auto()  # A reading with too few values, or too many


def judge(row: list[str], heading: Heading, follows_gap: bool) -> Row:
    """By the first rule that applies. A gap is an empty line, with any footer below it."""
    if not (filled := [text for cell in row if (text := cell.strip(" \t\0\x1a"))]):
        return Row.EMPTY
    fits, above = _fits(row, heading.names), (heading.names, *heading.units)
    if fits and row[0][:1].isdigit() and all(row[0] != first for first, *_ in above):
        return Row.READING
    names, has_number = _folded(names_of(filled, " ")), cells.has_number(filled)
    is_apart = follows_gap and not any(map(str.isdigit, row[0]))
    if names in map(_folded, above):
        return Row.SAME_HEADER
    if not has_number and _is_header(names, heading, bool(COMMENT.match(row[0])), is_apart):
        return Row.OTHER_HEADER
    if _is_comment(row, heading, could_be_reading=fits and has_number):
        return Row.COMMENT
    starts_oddly = not heading.has_labels and _is_word(row[0], heading)
    if not fits:
        return Row.MESSAGE if starts_oddly or not has_number else Row.RAGGED
    has_values = has_number or (len(filled) > 1 and len({*filled}) == 1)  # Or ERR throughout
    if starts_oddly and (is_apart or SUMMARY.match(row[0]) or not has_values):
        return Row.MESSAGE
    return Row.READING


def _fits(row: list[str], names: list[str]) -> bool:
    """Whether a ragged row has only empty cells too many, or lacks only remarks."""
    extra, lacking = row[len(names) :], names[len(row) :]
    return not any(map(str.strip, extra)) and all(map(_REMARKS.fullmatch, lacking))


def _folded(names: list[str]) -> list[str]:
    return [fold(name) for name in names if name]


def _is_word(cell: str, heading: Heading) -> bool:
    return cells.kind(cell) == cells.WORDS and cell.strip().lower() not in heading.missing


def _is_header(names: list[str], heading: Heading, is_comment: bool, is_apart: bool) -> bool:
    """Whether words are these columns in another order or number, or those of a second table."""
    old, new = {*_folded(heading.names)}, {*names}
    if is_comment:
        return old <= new
    is_table = is_apart and len(new) == len(heading.names) > 1
    return len(old & new) > 1 or (is_table and {*map(cells.kind, names)} == {cells.WORDS})


def _is_comment(row: list[str], heading: Heading, could_be_reading: bool) -> bool:
    """Where readings start with a label, most marks could be a part of it."""
    if _NO_LABEL.match(row[0]) or _RULE.fullmatch(heading.delimiter.join(row).strip("\0")):
        return True
    is_label = heading.has_labels and could_be_reading
    return bool(COMMENT.match(row[0])) and _is_word(row[0], heading) and not is_label
