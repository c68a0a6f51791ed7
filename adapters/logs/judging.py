"""Judging whether a row below a header is a reading, and if not, what it is."""

import enum
import re

from . import cells
from .cells import DATE, WORDS
from .heading import COMMENT, Heading, names_of
from .names import fold
from .totals import SUMMARY

_NO_LABEL = re.compile(r"// |//[^/]*$|/\*|<!--|; ")  # Unlike "# 2 pump" and "% open"
_NO_COMMENT = re.compile(r"##+$|![A-Z]+$")  # Among numbers, these are errors, as !OVER is.
_RULE = re.compile(r"[-=_+:|,;\s]+")
_REMARKS = re.compile(r"(?i)((comment|remark|note|event|marker)s?)?")


class Row(enum.Enum):
    READING = enum.auto()
    EMPTY = enum.auto()
    FILLER = enum.auto()  # A comment, a rule, or the header or its units again
    OTHER_HEADER = enum.auto()
    DOUBTFUL = enum.auto()  # The header of a second table, or a reading with a word for its date
    MESSAGE = enum.auto()  # Or a footer, or a total
    RAGGED = enum.auto()  # A reading with too few values, or too many


def judge(row: list[str], heading: Heading, is_apart: bool) -> Row:
    """By the first rule that applies. A row is apart if no reading follows the last empty line."""
    if not (filled := [text for cell in row if (text := cell.strip(" \t\0\x1a"))]):
        return Row.EMPTY
    # A row may have empty cells too many, or lack its remarks.
    extra, lacking, first = row[len(heading.names) :], heading.names[len(row) :], row[0].strip()
    fits = not any(map(str.strip, extra)) and all(map(_REMARKS.fullmatch, lacking))
    if fits and first[:1].isdigit() and all(first != start for start, *_ in heading.above):
        return Row.READING
    words, has_number = _folded(names_of(filled, " ")), cells.has_number(filled)
    if words in map(_folded, heading.above) or _RULE.fullmatch(
        heading.delimiter.join(row).strip("\0")
    ):
        return Row.FILLER
    is_word = cells.kind(first) == WORDS and first.lower() not in heading.missing
    is_odd, is_comment = is_word and not heading.has_labels, is_word and COMMENT.match(first)
    old, new = {*_folded(heading.names)}, {*words}
    if not has_number and (old <= new if is_comment else len(old & new) > 1):
        return Row.OTHER_HEADER
    # Where readings start with a label, most marks could be a part of it.
    could_be_reading = fits and has_number and any(map(str.isdigit, "".join(filled)))
    is_cell = could_be_reading and (not is_odd or _NO_COMMENT.match(first))
    if _NO_LABEL.match(first) or (is_comment and not is_cell):
        return Row.FILLER
    if not fits:
        return Row.MESSAGE if is_odd or not has_number else Row.RAGGED
    if not is_odd or SUMMARY.match(first):
        return Row.MESSAGE if is_odd else Row.READING
    is_undated = not any(map(str.isdigit, first)) and DATE not in map(cells.kind, filled)
    if is_undated and is_apart and (has_number or len(filled) == len(heading.names)):
        return Row.DOUBTFUL
    if not has_number and (len(filled) == 1 or len({*filled}) > 1):  # But not ERR throughout
        return Row.MESSAGE
    return Row.DOUBTFUL if is_undated and heading.is_dated else Row.READING


def _folded(names: list[str]) -> list[str]:
    return [fold(name) for name in names if name]
