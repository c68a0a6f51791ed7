"""Finding a text file's header, under any titles and above any rows of units."""

import contextlib
import csv
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from . import cells
from .names import fold

DELIMITERS = ",;\t| "
MAX_UNIT_ROWS = 3
SAMPLED_ROWS = 5


class Heading(NamedTuple):
    delimiter: str
    lines: int  # Down to and including the header and its units
    names: list[str]  # Empty where a column has none
    units: list[list[str]]  # [row, column]
    is_wanted: bool  # Whether it has a name that the user gave
    readings: int  # Rows below it, among the lines seen
    leads_with_words: bool  # Whether those start with a label, and not a time or a number

    @property
    def columns(self) -> tuple[str, ...]:
        """With those that have no name called as pandas calls them."""
        taken = {*self.names}
        spares = ((f"Unnamed: {at}", name) for at, name in enumerate(self.names))
        return tuple(name or spare + ".0" * (spare in taken) for spare, name in spares)


def split(lines: Iterable[str], delimiter: str) -> Any:
    """A reader of rows."""
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def names_of(header: list[str], delimiter: str) -> list[str]:
    if delimiter == " " and header[0] == "#":
        header = header[1:]
    return [*(name.lstrip("#").strip() for name in header[:1]), *map(str.strip, header[1:])]


def find_heading(
    lines: list[str], delimiter: str | None, wanted: set[str], missing: set[str]
) -> Heading | None:
    """The header is the first line with a wanted name or, failing that, of the usual width."""
    text = "".join(lines)
    marks = delimiter or [mark for mark in DELIMITERS if mark == "," or mark in text]
    candidates = []
    for mark in marks:
        reader, rows = split(lines, mark), []
        with contextlib.suppress(csv.Error):
            for row in reader:
                if any(map(str.strip, row)):
                    rows.append((reader.line_num, row))
        readings = [row for _, row in rows if cells.has_number(row)] or [row for _, row in rows]
        for width, _ in Counter(map(len, reversed(readings))).most_common(1):
            for at, (line, row) in enumerate(rows):
                names = names_of(row, mark)
                if mark == " " and not delimiter and not 1 < len(names) in (width, width - 1):
                    continue  # Any title has spaces.
                found = wanted.intersection(map(fold, names))
                fits = len(names) == width and 2 * sum(map(bool, names)) >= width
                is_table = fits and width > 1 and (mark != " " or bool(found))
                score = len(found), is_table, mark != " ", fits * width, -line
                candidates.append((score, mark, at, width, rows))
    if not candidates:
        return None
    score, mark, at, width, rows = max(candidates, key=lambda candidate: candidate[0])
    names = names_of(rows[at][1], mark)
    below = [[cell.strip() for cell in row] for _, row in rows[at + 1 :]]
    full = [row for row in below if len(row) == width]
    if len(names) + 1 == width and full and _have_row_names(full, lines[rows[at][0] :], mark):
        names = ["", *names]
    units = _unit_rows(below, missing)
    below = [
        row for row in below[len(units) :] if any(cells.kind(c) in cells.READINGS for c in row)
    ]
    leads = [row[0] for row in below if len(row) == width][: cells.SAMPLED_CELLS]
    has_words = cells.kind_of([leads, list({*leads})]) == cells.WORDS
    return Heading(
        mark, rows[at + len(units)][0], names, units, score[0] > 0, len(below), has_words
    )


def _have_row_names(rows: list[list[str]], lines: list[str], delimiter: str) -> bool:
    """Whether rows with one cell more than the header start with it, as R writes them.

    It could also be a decimal comma or a value too many, so there must be some sign.
    """
    firsts = [row[0] for row in rows]
    if not any(row[-1] for row in rows):
        return False
    if delimiter == " " and [*map(cells.kind, rows[0][:2])] == [cells.DATE, cells.TIME_OF_DAY]:
        return True
    is_counted = firsts == [str(number + 1) for number in range(len(rows))]
    if is_counted and (delimiter != "," or cells.kind(rows[0][1]) != cells.NUMBER):
        return True
    return (
        lines[0].startswith('"')
        and len(set(firsts)) == len(firsts)
        and (cells.kind(firsts[0]) != cells.DATE)
    )


def _unit_rows(rows: list[list[str]], missing: set[str]) -> list[list[str]]:
    """The first rows, if they have words where the others have numbers, and are no readings."""
    rows = rows[: MAX_UNIT_ROWS + SAMPLED_ROWS]
    kinds = [[None if c.lower() in missing else cells.kind(c) for c in row] for row in rows]
    numeric = {at for row in kinds for at, kind in enumerate(row) if kind == cells.NUMBER}
    is_dated = any(cells.DATE in row for row in kinds)
    count, words = 0, set[str]()
    for row, found in zip(rows[:MAX_UNIT_ROWS], kinds):
        over_numbers = {row[at] for at, k in enumerate(found) if k == cells.WORDS and at in numeric}
        if (cells.DATE if is_dated else cells.NUMBER) in found or not over_numbers:
            break
        count, words = count + 1, words | over_numbers
    # With no date to go by, one bare word across the board may be an error code, to be reported.
    if is_dated or len(words) > 1 or any(word.startswith(("[", "(", "°")) for word in words):
        return rows[:count]
    return []
