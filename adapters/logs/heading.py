"""Finding a text file's header, under any titles and above any rows of units."""

import contextlib
import csv
import itertools
import re
import statistics
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from . import cells
from .cells import DATE, NUMBER, READINGS, TIMES, WORDS
from .names import Roles, fold, listed
from .options import TextOptions

DELIMITERS = ",;\t| "
HEAD_LINES, LONG_HEAD_LINES = 200, 5000
MAX_UNIT_ROWS = 3
MAX_LIMIT_ROWS = 5  # A setpoint, and two limits on either side
SAMPLED_ROWS = 5
COMMENT = re.compile(r"(?i)[#;%!]|//|/\*|<!--|([*']|--|rem) ")
_SINCE_1970 = re.compile(r"1\d{9}")

Rows = dict[int, list[str]]  # By line


class Heading(NamedTuple):
    delimiter: str
    lines: int  # Down to and including the header and its units
    names: list[str]  # Empty where a column has none
    units: list[list[str]]
    is_wanted: bool  # Whether it has a name that the user gave
    readings: int  # Rows below it, among the lines seen
    has_labels: bool  # Whether those start with a word, and not with a time or a number
    last_limit: int  # The line of the last undated row above the readings, or 0
    missing: list[str]  # The user's words for no reading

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


def find_heading(
    lines: list[str], options: TextOptions, roles: Roles, wanted: set[str]
) -> Heading | None:
    """Among the first lines or, if they have no wanted name, among many more."""
    heading = _heading(lines[:HEAD_LINES], options, roles, wanted)
    if heading and wanted and not heading.is_wanted and len(lines) > HEAD_LINES:
        return _heading(lines[:LONG_HEAD_LINES], options, roles, wanted)
    return heading


class _Candidate(NamedTuple):
    merit: tuple[int, ...]
    is_wanted: bool
    delimiter: str
    line: int
    width: int  # Of most rows
    rows: Rows


def _heading(
    lines: list[str], options: TextOptions, roles: Roles, wanted: set[str]
) -> Heading | None:
    text, given, missing = "".join(lines), options.delimiter, options.missing_words()
    marks = given or [mark for mark in DELIMITERS if mark == "," or mark in text]
    candidates = (c for mark in marks for c in _candidates(lines, mark, wanted, bool(given)))
    if not (best := max(candidates, key=lambda candidate: candidate.merit, default=None)):
        return None
    _, is_wanted, mark, line, width, rows = best
    names, below = names_of(rows[line], mark), {at: row for at, row in rows.items() if at > line}
    units = _unit_rows(below, missing)
    last = max(units, default=line)
    readings = {at: row for at, row in below.items() if at > last and _has_reading(row)}
    last_limit = _last_limit(readings, names, options, roles)
    full = [row for at, row in readings.items() if at > last_limit and len(row) == width]
    if len(names) + 1 == width and full and _have_row_names(full, lines[line:], mark):
        names = ["", *names]
    starts = [row[0] for row in full if not COMMENT.match(row[0])][: cells.SAMPLED_CELLS]
    has_labels = cells.kind_of(starts) == WORDS
    unit_rows, count = [*units.values()], len(readings)
    return Heading(mark, last, names, unit_rows, is_wanted, count, has_labels, last_limit, missing)


def _candidates(
    lines: list[str], mark: str, wanted: set[str], is_given: bool
) -> Iterator[_Candidate]:
    """The header is the first line with most wanted names or, failing that, of the usual width.

    Any title splits at spaces, so a space is the delimiter only if nothing else is as good.
    """
    reader, rows, is_space = split(evened(lines, mark), mark), {}, mark == " "
    with contextlib.suppress(csv.Error):
        for row in reader:
            if any(row := [cell.strip() for cell in row]):
                rows[reader.line_num] = row
    readings = [*filter(cells.has_number, rows.values())] or [*rows.values()]
    width = statistics.mode(map(len, reversed(readings))) if readings else 0
    for line, row in rows.items():
        names = names_of(row, mark)
        if is_space and not is_given and (len(names) < 2 or len(names) not in (width, width - 1)):
            continue
        found = len(wanted.intersection(map(fold, names)))
        fits = len(names) == width and 2 * sum(map(bool, names)) >= width
        is_table = fits and width > 1 and (found > 0 or not is_space)
        merit = found, is_table, not is_space, fits * width, -line
        yield _Candidate(merit, found > 0, mark, line, width, rows)


def _has_reading(row: list[str]) -> bool:
    return any(cells.kind(cell) in READINGS for cell in reversed(row))


def _have_row_names(rows: list[list[str]], lines: list[str], delimiter: str) -> bool:
    """Whether the cell that rows have too many is their first, and so is no decimal comma."""
    firsts, (first, second) = [row[0] for row in rows], map(cells.kind, rows[0][:2])
    is_split_stamp = delimiter == " " and (first, second) == (DATE, cells.TIME_OF_DAY)
    is_counted = delimiter != "," and firsts == [str(number + 1) for number in range(len(rows))]
    is_quoted = lines[0].startswith('"') and len({*firsts}) == len(firsts) and first != DATE
    return any(row[-1] for row in rows) and (is_split_stamp or is_counted or is_quoted)


def _unit_rows(below: Rows, missing: list[str]) -> Rows:
    """The first rows, if they have words where the others have numbers, and are no readings."""
    rows = [*below.items()][: MAX_UNIT_ROWS + SAMPLED_ROWS]
    kinds = [[None if c.lower() in missing else cells.kind(c) for c in row] for _, row in rows]
    numeric = {at for row in kinds for at, kind in enumerate(row) if kind == NUMBER}
    is_dated = any(DATE in row for row in kinds)
    units, words = {}, set[str]()
    for (line, row), found in zip(rows[:MAX_UNIT_ROWS], kinds):
        over_numbers = {row[at] for at, k in enumerate(found) if k == WORDS and at in numeric}
        if (DATE if is_dated else NUMBER) in found or not over_numbers:
            break
        units[line], words = row, words | over_numbers
    # With no date to go by, one bare word across the board may be an error code, to be reported.
    is_sure = is_dated or len(words) > 1 or any(word.startswith(("[", "(", "°")) for word in words)
    return units if is_sure else {}


def _last_limit(readings: Rows, names: list[str], options: TextOptions, roles: Roles) -> int:
    """A few rows that have no time and start with no digit, if the next all start with a date."""
    if fold(names[0]) in map(fold, filter(None, (roles.key, *listed(options.categories, names)))):
        return 0
    unset = {"nan", "na", "null", "none", *options.missing_words()}  # Until a logger's clock is set
    named = [at for at, name in enumerate(names) if roles.time and fold(name) == fold(roles.time)]

    def is_undated(row: list[str]) -> bool:
        has_digit = any(re.search(r"\d", row[at]) for at in (0, *named) if at < len(row))
        has_time = any(cells.kind(cell) in TIMES or _SINCE_1970.match(cell) for cell in row)
        return not (has_digit or has_time or row[0].lower() in unset)

    rows = [*readings.values()][: MAX_LIMIT_ROWS + SAMPLED_ROWS]
    count = len([*itertools.takewhile(is_undated, rows[:MAX_LIMIT_ROWS])])
    are_limits = count and {cells.kind(row[0]) for row in rows[count:]} == {DATE}
    return [*readings][count - 1] if are_limits else 0
