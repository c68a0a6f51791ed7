"""Finding a text file's header, under any titles and above any rows of units."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from . import cells
from .cells import DATE, NUMBER, READINGS, WORDS
from .names import fold
from .options import TextOptions

DELIMITERS = ",;\t| "
HEAD_LINES, LONG_HEAD_LINES = 200, 5000
MAX_UNIT_ROWS = 3
SAMPLED_ROWS = 5
COMMENT = re.compile(r"(?i)[#;%!]|//|/\*|<!--|([*']|--|rem) ")

Rows = list[list[str]]


class Heading(NamedTuple):
    delimiter: str
    lines: int  # Down to and including the header and its units
    names: list[str]  # Empty where a column has none
    units: Rows
    is_wanted: bool  # Whether it has a name that the user gave
    readings: int  # Rows below it, among the lines seen
    has_labels: bool  # Whether those start with a word, and not with a time or a number

    @property
    def columns(self) -> list[str]:
        """With those that have no name called as pandas calls them."""
        taken = {*self.names}
        spares = ((f"Unnamed: {at}", name) for at, name in enumerate(self.names))
        return [name or spare + ".0" * (spare in taken) for spare, name in spares]


def evened(lines: list[str], delimiter: str) -> list[str]:
    """A space stands for any run of spaces and tabs."""
    return [" ".join(line.split()) + "\n" for line in lines] if delimiter == " " else lines


def split(lines: Iterable[str], delimiter: str) -> Any:
    """A reader of rows."""
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def names_of(header: list[str], delimiter: str) -> list[str]:
    """Without the mark that makes it a comment to other programs."""
    first, *others = map(str.strip, header)
    first = re.sub(r"^(#+|//|%$) *", "", first).strip('"')
    return others if delimiter == " " and others and header[0] and not first else [first, *others]


def find_heading(lines: list[str], options: TextOptions, wanted: set[str]) -> Heading | None:
    """Among the first lines or, if they have no wanted name, among many more."""
    heading = _heading(lines[:HEAD_LINES], options, wanted)
    if heading and wanted and not heading.is_wanted and len(lines) > HEAD_LINES:
        return _heading(lines[:LONG_HEAD_LINES], options, wanted)
    return heading


def _heading(lines: list[str], options: TextOptions, wanted: set[str]) -> Heading | None:
    """The header is the first line with most wanted names or, failing that, of the usual width."""
    text, delimiter = "".join(lines), options.delimiter
    marks = delimiter or [mark for mark in DELIMITERS if mark == "," or mark in text]
    candidates = (c for mark in marks for c in _candidates(lines, mark, wanted, bool(delimiter)))
    if not (best := max(candidates, key=lambda candidate: candidate[0], default=None)):
        return None
    (found, *_), mark, line, width, rows = best
    names = names_of(rows[line], mark)
    below = {at: row for at, row in rows.items() if at > line}
    units = _unit_rows([*below.values()], options.missing_words())
    readings = [*below.values()][len(units) :]
    readings = [row for row in readings if any(cells.kind(c) in READINGS for c in reversed(row))]
    full = [row for row in readings if len(row) == width]
    if len(names) + 1 == width and full and _have_row_names(full, lines[line:], mark):
        names = ["", *names]
    starts = [row[0] for row in full if not COMMENT.match(row[0])][: cells.SAMPLED_CELLS]
    last, has_labels = [line, *below][len(units)], cells.kind_of(starts) == WORDS
    return Heading(mark, last, names, units, found > 0, len(readings), has_labels)


def _candidates(lines: list[str], mark: str, wanted: set[str], is_given: bool) -> Iterator[Any]:
    """For each row that could be the header: its merit, the mark, its line, the width, all rows."""
    reader, rows = split(evened(lines, mark), mark), {}
    with contextlib.suppress(csv.Error):
        for row in reader:
            if any(row := [cell.strip() for cell in row]):
                rows[reader.line_num] = row
    readings = [*filter(cells.has_number, rows.values())] or [*rows.values()]
    for width, _ in Counter(map(len, reversed(readings))).most_common(1):
        for line, row in rows.items():
            names = names_of(row, mark)
            is_title = mark == " " and (len(names) < 2 or len(names) not in (width, width - 1))
            if is_given or not is_title:
                found = len(wanted.intersection(map(fold, names)))
                fits = len(names) == width and 2 * sum(map(bool, names)) >= width
                is_table = fits and width > 1 and (mark != " " or found > 0)
                yield (found, is_table, mark != " ", fits * width, -line), mark, line, width, rows


def _have_row_names(rows: Rows, lines: list[str], delimiter: str) -> bool:
    """Whether the cell that rows have too many is their first, and so is no decimal comma."""
    firsts, (first, second) = [row[0] for row in rows], map(cells.kind, rows[0][:2])
    is_split_stamp = delimiter == " " and (first, second) == (DATE, cells.TIME_OF_DAY)
    is_counted = delimiter != "," and firsts == [str(number + 1) for number in range(len(rows))]
    is_quoted = lines[0].startswith('"') and len({*firsts}) == len(firsts) and first != DATE
    return any(row[-1] for row in rows) and (is_split_stamp or is_counted or is_quoted)


def _unit_rows(rows: Rows, missing: list[str]) -> Rows:
    """The first rows, if they have words where the others have numbers, and are no readings."""
    rows = rows[: MAX_UNIT_ROWS + SAMPLED_ROWS]
    kinds = [[None if c.lower() in missing else cells.kind(c) for c in row] for row in rows]
    numeric = {at for row in kinds for at, kind in enumerate(row) if kind == NUMBER}
    is_dated = any(DATE in row for row in kinds)
    count, words = 0, set[str]()
    for row, found in zip(rows[:MAX_UNIT_ROWS], kinds):
        over_numbers = {row[at] for at, k in enumerate(found) if k == WORDS and at in numeric}
        if (DATE if is_dated else NUMBER) in found or not over_numbers:
            break
        count, words = count + 1, words | over_numbers
    # With no date to go by, one bare word across the board may be an error code, to be reported.
    is_sure = is_dated or len(words) > 1 or any(word.startswith(("[", "(", "°")) for word in words)
    return rows[:count] if is_sure else []
