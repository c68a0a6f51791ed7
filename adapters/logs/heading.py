"""Finding a text file's header, under any titles and above any rows of units."""

import contextlib
import csv
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from . import cells
from .cells import DATE, NUMBER, READINGS, TIME_OF_DAY, TIMES, WORDS
from .names import Roles, fold, is_listed
from .options import TextOptions

DELIMITERS = ",;\t| "
HEAD_LINES, LONG_HEAD_LINES = 200, 5000
MAX_UNIT_ROWS = 3
SAMPLED_ROWS = 5
COMMENT = re.compile(r"(?i)[#;%!]|//|/\*|<!--|([*']|--|rem) ")

Rows = dict[int, list[str]]  # By line


class Heading(NamedTuple):
    delimiter: str
    lines: int  # Down to and including the header and its units
    names: list[str]  # Empty where a column has none
    above: list[list[str]]  # The header's cells as they are written, and its rows of units
    is_wanted: bool  # Whether it has a name that the user gave
    readings: int  # Rows below it, among the lines seen
    has_labels: bool  # Whether those start with a word, and not with a time or a number
    is_dated: bool  # Whether they start with their time
    missing: list[str]  # The user's words for no reading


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
    lines: list[str], options: TextOptions, roles: Roles, wanted: set[str], depth: int = HEAD_LINES
) -> Heading | None:
    """Among the first lines or, if they have no wanted name, among many more."""
    head, given = lines[:depth], options.delimiter
    marks = given or [mark for mark in DELIMITERS if mark == "," or mark in "".join(head)]
    if options.names:
        return _given(head, marks, options)
    candidates = (c for mark in marks for c in _candidates(head, mark, wanted, bool(given)))
    if not (best := max(candidates, key=lambda candidate: candidate[0], default=None)):
        return None
    (found, *_), mark, line, names, width, rows = best
    if wanted and not found and len(lines) > depth == HEAD_LINES:
        return find_heading(lines, options, roles, wanted, LONG_HEAD_LINES)
    below = {at: row for at, row in rows.items() if at > line}
    units = _unit_rows(below, missing := options.missing_words())
    readings = [row for at, row in below.items() if at not in units and _has_reading(row)]
    full = [row for row in readings if len(row) == width and not COMMENT.match(row[0])]
    if len(names) + 1 == width and full and _have_row_names(full, lines[line], mark):
        names = ["", *names]
    start = cells.kind_of(row[0] for row in full[: cells.SAMPLED_CELLS])
    is_dated = start in TIMES and not is_listed(names[0], [*options.categories, roles.key or ""])
    for name, cell in zip(names[1:], full[-1][1:] if is_dated and roles.time else ()):
        is_dated &= fold(name) != fold(roles.time or "") or cells.kind(cell) == TIME_OF_DAY
    last, facts = max(units, default=line), (found > 0, len(readings), start == WORDS, is_dated)
    above = [names_of(rows[line], mark), *units.values()]
    return Heading(mark, last, _completed(names, above[1:]), above, *facts, missing)


def _given(lines: list[str], marks: Iterable[str], options: TextOptions) -> Heading | None:
    """With the user's names. The readings start at the first row that fits them."""
    names = [*options.names]

    def merit(mark: str) -> int:
        rows = _rows(lines, mark).values()
        return sum(cells.kind(cell) == NUMBER for row in rows for cell in row)

    mark = max(marks, key=merit)
    rows = {
        at: row
        for at, row in _rows(lines, mark).items()
        if len(row) >= len(names) and not any(row[len(names) :])
        if _has_reading(row) and not COMMENT.match(row[0])
    }
    if not rows:
        return None
    start = cells.kind_of(row[0] for row in rows.values())
    is_dated = start in TIMES and not is_listed(names[0], options.categories)
    facts = True, len(rows), start == WORDS, is_dated, options.missing_words()
    return Heading(mark, min(rows) - 1, names, [names], *facts)


def _rows(lines: list[str], mark: str) -> Rows:
    reader, rows = split(evened(lines, mark), mark), {}
    with contextlib.suppress(csv.Error):
        for row in reader:
            if any(row := [cell.strip() for cell in row]):
                rows[reader.line_num] = row
    return rows


def _candidates(
    lines: list[str], mark: str, wanted: set[str], is_given: bool
) -> Iterator[tuple[tuple[int, ...], str, int, list[str], int, Rows]]:
    """For each line that could be the header: its merit, mark, number and names; width; rows.

    The best is the first with most wanted names or, failing that, of the usual width. Any title
    splits at spaces, so a space is the delimiter only if nothing else is as good.
    """
    rows, is_space = _rows(lines, mark), mark == " "
    readings = [*filter(cells.has_number, rows.values())] or [*rows.values()]
    width = statistics.mode(map(len, reversed(readings))) if readings else 0
    full = [line for line, row in rows.items() if len(row) == width and cells.has_number(row)]
    usual = full[len(full) // 2] if is_space and full else 0
    for line, row in rows.items():
        names = names_of(row, mark)
        if line < usual and 2 * len(row) >= width and not cells.has_number(row):
            names = _spaced_names(names, lines[line - 1], lines[usual - 1], rows[usual])
        if is_space and not is_given and (len(names) < 2 or abs(len(names) - width) > 1):
            continue
        found = len(wanted.intersection(map(fold, names)))
        fits = len(names) == width and 2 * sum(map(bool, names)) >= width
        is_table = fits and width > 1 and (found > 0 or not is_space)
        yield (found, is_table, not is_space, fits * width, -line), mark, line, names, width, rows


def _spaced_names(words: list[str], header: str, line: str, row: list[str]) -> list[str]:
    """For this reading. A name may hold spaces, and a day's clock may have no name of its own."""
    kinds = [*map(cells.kind, row)]
    clocks = [at for at in range(1, len(row)) if kinds[at - 1 : at + 1] == [DATE, TIME_OF_DAY]]
    aligned, wide = (names_of(re.split(r"\s\s+|\t", text.strip()), " ") for text in (header, line))
    starts = [word.start() for word in re.finditer(r"\S+", header)]
    if clocks and len(starts) >= len(words) >= len(row):
        at = clocks[0]
        is_past = starts[at - len(words)] >= line.find(row[at]) + len(row[at])
        is_paired = len(aligned) == len(wide) == len(row) - len(clocks)
        clocks = clocks if is_past or (is_paired and " " not in aligned[at - 1]) else []
    names = aligned if len(words) > len(aligned) == len(row) - len(clocks) else [*words]
    row_names = max(len(row) - len(names) - len(clocks), 0)
    for at in clocks:
        names.insert(at - row_names, "")
    return names


def _completed(names: list[str], units: list[list[str]]) -> list[str]:
    """A header of two rows leaves names empty or repeats them. An index, in front, has none."""
    counts, lower = Counter(names), dict(enumerate(units[0] if units else ()))
    return [
        f"{name} {lower.get(at, '')}".strip() if (counts[name] > 1 if name else at) else name
        for at, name in enumerate(names)
    ]


def _has_reading(row: list[str]) -> bool:
    return any(cells.kind(cell) in READINGS for cell in reversed(row))


def _have_row_names(rows: list[list[str]], first_line: str, delimiter: str) -> bool:
    """Whether the cell that rows have too many is their first, and so is no decimal comma."""
    firsts, first = [row[0] for row in rows], cells.kind(rows[0][0])
    start = 0 if delimiter == " " and firsts[0] == "0" else 1  # As pandas prints, or as R writes
    is_counted = delimiter != "," and firsts == [*map(str, range(start, start + len(rows)))]
    is_quoted = first_line.startswith('"') and len({*firsts}) == len(firsts) and first != DATE
    return any(row[-1] for row in rows) and (is_counted or is_quoted)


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
