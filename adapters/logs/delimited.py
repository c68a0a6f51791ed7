"""Lines of CSV and its kin as rows of cells, without the rows that are not readings."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from . import cells
from .findings import Findings
from .heading import SAMPLED_ROWS, Heading, find_heading, names_of, split
from .names import fold
from .options import TextOptions

HEAD_LINES = 200
MAX_COLUMNS = 20_000
MAX_CELL_LINES = 1000
_NUMBER_STARTS = frozenset("0123456789-+.")
SUMMARY = re.compile(
    r"((grand|sub|daily|monthly)[- ]?)?(totals?|sum|summe|gesamt|somme|suma|totaal|totale|合计"
    r"|mean|average|avg|mittelwert|moyenne|median|min(imum)?|max(imum)?|count|st(d|dev|d dev))\b",
    re.IGNORECASE,
)
_SHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/A")


class Block(NamedTuple):
    """Rows of text cells, each as long as `names`."""

    names: tuple[str, ...]
    rows: list[list[str]]
    lines: Sequence[int]  # Where each row starts in its file, counted from 1
    delimiter: str = ""

    def part(self, rows: slice) -> "Block":
        return self._replace(rows=self.rows[rows], lines=self.lines[rows])


class Delimited:
    """Takes one file's lines as they come."""

    def __init__(self, file: str, options: TextOptions, wanted: set[str], findings: Findings):
        self.heading: Heading | None = None
        self.inherited: Heading | None = None  # For a rotated file, which may have none
        self._file, self._wanted, self._findings = file, wanted, findings
        self._delimiter = options.delimiter
        self._missing = {word.lower() for word in options.missing_words()}
        self._held: list[str] = []  # Lines that cannot be judged until more have come
        self._done = 0  # Lines before those
        self._lead: str | None = None  # What the first cells of readings hold
        self._labels: set[str] = set()  # Words that have started readings
        self._last_line = 0  # Of the latest reading
        self._gap_line = 0  # Of the first empty row after a reading
        self._left_out, self._first_left_out = 0, ""

    def take(self, lines: list[str], is_last: bool) -> Iterator[Block]:
        self._held += lines
        if self.heading is None:
            self._find_heading(is_last)
        if self.heading is not None:
            yield from self._blocks(self.heading, is_last)
        if is_last and self._left_out:
            count = "1 line that is" if self._left_out == 1 else f"{self._left_out} lines that are"
            self._findings.problems.append(
                f"left out of {self._file}: {count} no reading, from {self._first_left_out}"
            )

    def held_lines(self) -> list[str]:
        return self._held

    def _find_heading(self, is_last: bool) -> None:
        lines = self._held[:HEAD_LINES]
        is_all = is_last or len(lines) == HEAD_LINES
        if not is_all and not self._findings.is_live:
            return
        heading = find_heading(lines, self._delimiter, self._wanted, self._missing)
        if heading is None:
            if is_all and not self._findings.is_live:
                raise ValueError(f"{self._file} has no header row")
            return
        if self.inherited and not heading.is_wanted and cells.has_number(heading.names):
            heading = self.inherited._replace(lines=0)
        elif not is_all and heading.readings < (
            1 if heading.is_wanted or not self._wanted else SAMPLED_ROWS
        ):
            return
        if len(heading.names) > MAX_COLUMNS:
            raise ValueError(f"{self._file} has more than {MAX_COLUMNS:,} columns, the limit")
        if units := ", ".join(cell for row in heading.units for cell in row if cell):
            self._findings.note("units", f"Skipping the units in {self._file}: {units:.300}")
        self.heading, self._done = heading, heading.lines
        del self._held[: heading.lines]

    def _blocks(self, heading: Heading, is_last: bool) -> Iterator[Block]:
        """There is one even without rows, to show the names."""
        rows: list[list[str]] = []
        lines: list[int] = []
        width, labels, header_start = len(heading.names), self._labels, heading.names[0]
        is_cut = is_last and bool(self._held) and not self._held[-1].endswith("\n")
        cut_line = self._done + len(self._held) if is_cut else 0
        for line, row in self._records(heading, is_last):
            is_usual = (
                len(row) == width
                and (row[0][:1] in _NUMBER_STARTS or row[0] in labels)
                and row[0] != header_start
            )
            if not is_usual:
                if lines:
                    self._saw(lines[-1], rows[-1])
                if changed := self._new_header(row, heading):
                    yield _block(heading, rows, lines)
                    self.heading = heading = heading._replace(names=changed)
                    rows, lines, width, header_start = [], [], len(changed), changed[0]
                    self._lead = None
                    continue
                if not self._is_reading(line, row, heading, line == cut_line):
                    continue
                row = (row + [""] * width)[:width] if len(row) != width else row
            rows.append(row)
            lines.append(line)
        if lines:
            self._saw(lines[-1], rows[-1])
        yield _block(heading, rows, lines)

    def _records(self, heading: Heading, is_last: bool) -> Iterator[tuple[int, list[str]]]:
        """Each with its line. One whose quote is still open waits for more lines."""
        lines, start = self._held, 0
        if not any('"' in line for line in lines):
            yield from enumerate(split(lines, heading.delimiter), self._done + 1)
            start = len(lines)
        while start < len(lines):
            # An open quote takes in the empty line that is added.
            reader, first = split([*lines[start:], "\n"], heading.delimiter), start
            try:
                for row in reader:
                    stop = first + reader.line_num
                    if stop > start + 1 and _swallows_rows(row, stop - start, heading):
                        raise csv.Error
                    if stop > len(lines):
                        if is_last and start < len(lines):
                            raise csv.Error
                        break
                    yield self._done + start + 1, row
                    start = stop
                break
            except csv.Error:
                cause = f"a stray quote takes in the rows after it: {lines[start].strip()!r:.80}"
                self._findings.bad_line(f"{self._file}, line {self._done + start + 1}", cause)
                start += 1
        self._held, self._done = lines[start:], self._done + start

    def _saw(self, line: int, reading: list[str]) -> None:
        self._last_line = line
        if self._lead not in cells.READINGS:
            self._lead = cells.kind(reading[0]) or self._lead

    def _new_header(self, row: list[str], heading: Heading) -> list[str] | None:
        """A logger that restarts may write its columns in another order, or more of them."""
        if len(row) < 2 or cells.has_number(row):
            return None
        names = names_of(row, heading.delimiter)
        old, new = ([fold(name) for name in some if name] for some in (heading.names, names))
        needed = {*old} if row[0].startswith("#") else self._wanted & {*old}
        is_header = needed <= {*new} and len({*old} & {*new}) >= max(2, len(new) / 2)
        return names if is_header and old != new else None

    def _is_reading(self, line: int, row: list[str], heading: Heading, is_cut: bool) -> bool:
        """Judge a row that is ragged, or starts as no reading has. Any other is reported."""
        filled = [text for cell in row if (text := cell.strip(" \t\0\x1a\ufeff"))]
        if not filled:
            self._gap_line = self._gap_line or (line if self._last_line else 0)
            return False
        names, where = heading.names, f"{self._file}, line {line}"
        fits = not any(map(str.strip, row[len(names) :])) and not any(names[len(row) :])
        has_number, label = cells.has_number(filled), filled[0]
        if any(_repeats(filled, above) for above in (names, *heading.units)):
            self._findings.note("headers", f"Skipping repeated headers, as at {where}")
            return False
        if row[0].startswith("#") and not _SHEET_ERROR.fullmatch(label):
            is_struck = cells.kind(label.lstrip("#")) == cells.DATE or self._lead in cells.READINGS
            if is_struck or not fits or not has_number:
                self._findings.note("comments", f"Skipping comments, as at {where}")
                return False
        is_word = cells.kind(label) == cells.WORDS and label.lower() not in self._missing
        text = heading.delimiter.join(row).strip("\0")
        if is_cut and not fits and not is_word:
            self._findings.problems.append(
                f"the last line of {self._file} is cut short, and was left out"
            )
        elif (not fits and not has_number) or (
            is_word
            and self._lead in cells.READINGS
            and (
                not fits
                or SUMMARY.match(label)
                or (row[0] and (not has_number or self._gap_line > self._last_line))
            )
        ):
            self._left_out += not self._findings.is_live
            self._first_left_out = self._first_left_out or f"line {line}, {text!r:.80}"
            if self._findings.is_live:
                self._findings.bad_line(where, f"{text!r:.80} is no reading")
        elif not fits:
            self._findings.bad_line(
                where,
                f"{len(row)} values under a header of {len(names)}, "
                f"split at {heading.delimiter!r}: {text!r:.80}",
            )
        else:
            if is_word and row[0] and has_number and len(self._labels) < MAX_COLUMNS:
                self._labels.add(row[0])
            return True
        return False


def _block(heading: Heading, rows: list[list[str]], lines: list[int]) -> Block:
    taken = {*heading.names}
    spares = ((f"Unnamed: {at}", name) for at, name in enumerate(heading.names))
    names = tuple(name or spare + ".0" * (spare in taken) for spare, name in spares)
    return Block(names, rows, lines, heading.delimiter)


def _repeats(filled: list[str], above: list[str]) -> bool:
    names = [name for name in above if name]
    filled = filled[1:] if filled[0] == "#" else [filled[0].lstrip("#").strip('"'), *filled[1:]]
    return len(filled) == len(names) and all(fold(a) == fold(b) for a, b in zip(filled, names))


def _swallows_rows(row: list[str], lines: int, heading: Heading) -> bool:
    """Whether a quoted cell holds a line that is a whole reading, and so is not a long note."""
    inner = (line.split(heading.delimiter) for cell in row for line in cell.split("\n")[1:])
    return lines > MAX_CELL_LINES or any(
        len(parts) == len(heading.names)
        and 2 * sum(cells.kind(part) in cells.READINGS for part in parts) >= len(parts)
        for parts in inner
    )
