"""Lines of CSV and its kin as rows of cells, without the rows that are not readings.

A pattern passes the usual lines, which Arrow splits. Each other line is judged by its cells.
"""

import csv
import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from . import cells, layouts
from .block import MAX_COLUMNS, Block
from .findings import SKIPPED, Findings
from .heading import Heading, evened, split
from .judging import Row, judge
from .totals import QUARTILE, SUMMARY

FEW_ROWS = 5  # Python gets through fewer before Arrow has started.
MAX_CELL_LINES = 1000
_OTHER_HEADER = (
    "other columns start here. Split the log before that line. If both parts are readings, give "
    "both files, in order: their columns may differ"
)
_SKIP = ". If it is no reading, give a word of it to --skip"
_DOUBTFUL = (
    "starts with a word, between readings. If it is a reading, name the word with --missing. If "
    "other columns start here, split the log before that line. If neither, see --skip"
)


class Delimited:
    """Takes the lines below one file's heading as they come."""

    def __init__(self, file: str, heading: Heading, skip: str, findings: Findings):
        if len(heading.names) > MAX_COLUMNS:
            raise ValueError(f"{file} has more than {MAX_COLUMNS:,} columns, the limit")
        if units := ", ".join(cell for row in heading.above[1:] for cell in row if cell):
            findings.note("units", f"Skipping the units in {file}: {units:.300}")
        self._file, self._heading, self._skip, self._findings = file, heading, skip, findings
        self._held: list[str] = []  # From a quote that is still open
        self._done = heading.lines  # Lines before those
        self._gap = 0  # The latest empty line, or the last of a footer that follows it
        self._summary = -1  # The latest line that was left out as one
        self._has_begun = False  # Whether there has been a reading
        self._end: tuple[int, str] | None = None  # A line that no reading may follow, and why

    def take(self, lines: list[str], is_last: bool) -> Iterator[Block]:
        """There is a block even without rows, to show the names."""
        self._held += lines
        readings, numbers = self._readings(is_last)
        self._has_begun |= bool(readings)
        self._check_end(numbers.max(initial=0))
        yield Block(_cells(readings, self._heading), numbers, self._heading.delimiter)

    def _readings(self, is_last: bool) -> tuple[list[str], Any]:
        """Those that are whole, as regular CSV, and the numbers of their lines."""
        heading, first, stop = self._heading, self._done + 1, 0
        lines, width = evened(self._held, heading.delimiter), len(heading.names)
        is_kept = _are_usual(lines, heading)
        for at in np.flatnonzero(~is_kept).tolist():
            if at < stop:
                continue
            row, stop = _record(lines, at, heading)
            if row is None or (is_last and stop > len(lines)):
                cause = f"a stray quote takes in the rows after it: {lines[at].strip()!r:.80}"
                self._findings.bad_line(f"{self._file}, line {first + at}", cause)
                stop = at + 1
            elif stop > len(lines):
                is_kept = is_kept[:at]
                break
            else:
                is_kept[at:stop] = False
                self._has_begun = self._has_begun or bool(is_kept[:at].any())
                if self._is_reading(first + at, row, has_end=self._held[at].endswith("\n")):
                    quoted = ['"' + cell.replace('"', '""') + '"' for cell in row] + ['""'] * width
                    is_kept[at], lines[at] = True, heading.delimiter.join(quoted[:width]) + "\n"
        self._held, self._done = self._held[len(is_kept) :], self._done + len(is_kept)
        return [*itertools.compress(lines, is_kept.tolist())], first + np.flatnonzero(is_kept)

    def _is_reading(self, line: int, row: list[str], has_end: bool) -> bool:
        """Judge a row that is not usual. One that is no reading is reported."""
        heading, findings = self._heading, self._findings
        is_apart = line == self._gap + 1 and not findings.is_live  # A feed has no footer.
        is_quartile = line == self._summary + 1 and QUARTILE.fullmatch(row[0] if row else "")
        verdict = Row.MESSAGE if is_quartile else judge(row, heading, is_apart)
        if verdict == Row.READING:
            if not heading.has_labels and cells.kind(row[0]) == cells.WORDS:
                doubt = f"Taking {row[0]!r:.80} at {self._file}, line {line} for a reading"
                findings.note("word", f"{doubt}. If it is none, see --skip")
            return True
        if verdict == Row.EMPTY or is_apart:
            self._gap = line
        if is_quartile or (row and SUMMARY.match(row[0])):
            self._summary = line
        where, text = f"{self._file}, line {line}", heading.delimiter.join(row).strip("\0")
        if verdict == Row.EMPTY:
            return False
        if self._skip and re.search(self._skip, text):
            findings.left_out(self._file, SKIPPED, f"{text!r:.80}")
        elif verdict == Row.FILLER:
            findings.note("filler", f"Skipping comments, rules and repeated headers, as at {where}")
        elif not has_end and (verdict == Row.RAGGED or row[0][:1].isdigit()):
            findings.cut_short(self._file)
        elif verdict == Row.RAGGED:
            self._check_end(line)
            cause = f"{len(row)} values under a header of {len(heading.names)}"
            findings.bad_line(
                where, f"{cause}, split at {heading.delimiter!r}: {text!r:.80}{_SKIP}"
            )
        else:
            findings.no_reading(self._file, line, text)
            if verdict == Row.OTHER_HEADER:
                self._end = self._end or (line, _OTHER_HEADER)
            elif verdict == Row.DOUBTFUL and self._has_begun and not findings.is_live:
                self._end = self._end or (line, f"{text!r:.80} {_DOUBTFUL}")
        return False

    def _check_end(self, reading: int) -> None:
        if self._end and self._end[0] < reading:
            raise ValueError(f"{self._file}, line {self._end[0]}: {self._end[1]}")


def _are_usual(lines: list[str], heading: Heading) -> Any:
    """Which lines are whole rows, plainly quoted, whose readings start as a number or date does."""
    if len(lines) < FEW_ROWS:
        return np.zeros(len(lines), bool)
    mark, text = f"\\x{ord(heading.delimiter):02x}", pa.array(lines, pa.string())
    labels = f'("?[\\pL\\d][^{mark}]*)?{mark}(.*{mark})?' if heading.has_labels else ""
    start = f'(?i)^{labels} *"?([-+.]*|{layouts.WEEKDAY}({layouts.MONTH} +)?)[0-9]'
    is_usual, bare = pc.match_substring_regex(text, start), text
    if "%" in (whole := "".join(lines)):
        is_usual = pc.and_not(is_usual, pc.match_substring_regex(text, f'^"?{QUARTILE.pattern}'))
    if '"' in whole:
        cell, bare = f'([^"{mark}]*|"[^"]*")', pc.replace_substring_regex(text, '"[^"]*"', "")
        is_usual = pc.and_(is_usual, pc.match_substring_regex(text, f"^{cell}({mark}{cell})*\n$"))
    for row in heading.above:
        if re.search("[0-9]", "".join(row)):  # Or it is unusual already
            is_repeat = pc.match_substring_regex(text, f'^"?{re.escape(row[0][:100])}"?{mark}')
            is_usual = pc.and_not(is_usual, is_repeat)
    marks = pc.count_substring(bare, heading.delimiter).to_numpy()
    return is_usual.to_numpy(zero_copy_only=False) & (marks == len(heading.names) - 1)


def _cells(lines: list[str], heading: Heading) -> pa.RecordBatch:
    """Columns that have no name are called as pandas calls them."""
    data, taken = "".join(lines).encode(), {*heading.names}
    spares = ((f"Unnamed: {at}", name) for at, name in enumerate(heading.names))
    names = [name or spare + ".0" * (spare in taken) for spare, name in spares]
    if len(lines) < FEW_ROWS:
        rows, n = [*split(lines, heading.delimiter)], len(lines)
        flat = pa.array([row[at] or None for at in range(len(names)) for row in rows], pa.string())
        return pa.record_batch([flat.slice(at * n, n) for at in range(len(names))], names)
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        pyarrow.csv.ParseOptions(delimiter=heading.delimiter, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            default_column_type=pa.string(), null_values=[""], strings_can_be_null=True
        ),
    )
    return table.combine_chunks().to_batches()[0]


def _record(lines: list[str], at: int, heading: Heading) -> tuple[list[str] | None, int]:
    """The row that starts at a line, and where it stops: past the end, if a quote is still open.

    None if a quoted cell is too long or holds a whole reading, and so is no note of several lines.
    """
    ahead = (lines[n] for n in range(at, min(at + MAX_CELL_LINES, len(lines))))
    reader = split(itertools.chain(ahead, ["\n"]), heading.delimiter)
    try:
        row = next(reader)
    except csv.Error:
        return None, at
    inner = (line.split(heading.delimiter) for cell in row for line in cell.split("\n")[1:])
    is_stray = reader.line_num > MAX_CELL_LINES or any(
        len(parts) == len(heading.names)
        and 2 * sum(cells.kind(part) in cells.READINGS for part in parts) >= len(parts)
        for parts in inner
    )
    return None if is_stray else row, at + reader.line_num
