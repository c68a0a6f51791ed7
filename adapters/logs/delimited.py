"""Lines of CSV and its kin as rows of cells, without the rows that are not readings."""

import csv
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from . import cells, times
from .block import MAX_COLUMNS, Block
from .findings import Findings
from .heading import COMMENT, COMMENT_OR_LABEL, Heading, evened, find_heading, names_of, split
from .names import fold
from .options import TextOptions

HEAD_LINES, LONG_HEAD_LINES = 200, 5000
FEW_ROWS, BULK_LINES = 5, 100
MAX_CELL_LINES = 1000
SUMMARY = re.compile(
    r"((grand|sub|daily|monthly)[- ]?)?(totals?|sum|summe|gesamt|somme|suma|totaal|totale|合计"
    r"|mean|average|avg|mittelwert|moyenne|median|min(imum)?|max(imum)?|count|st(d|dev|d dev))\b",
    re.IGNORECASE,
)
_USUAL_LEAD = re.compile(rf"(?i)^([-+.]*|({times.WEEKDAY})?({times.MONTH} +)?)[0-9]")
_REMARKS = re.compile(r"(?i)((comment|remark|note|event|marker)s?)?")


class Delimited:
    """Takes one file's lines as they come."""

    def __init__(self, file: str, options: TextOptions, wanted: set[str], findings: Findings):
        self.heading: Heading | None = None
        self.inherited: Heading | None = None  # For a rotated file, which may have none
        self.held: list[str] = []  # Lines that cannot be judged until more have come
        self._done = 0  # Lines before those
        self._file, self._wanted, self._findings = file, wanted, findings
        self._delimiter = options.delimiter
        self._missing = {word.lower() for word in options.missing_words()}
        self._gap = 0  # The latest empty line, or the last of a footer that follows it

    def take(self, lines: list[str], is_last: bool) -> Iterator[Block]:
        """Under a header there is a block even without rows, to show the names."""
        self.held += lines
        if heading := self.heading or self._find_heading(is_last):
            block = self._in_bulk(heading)
            yield from [block] if block else self._row_by_row(heading, is_last)

    def _find_heading(self, is_last: bool) -> Heading | None:
        """A live feed cannot wait for a long look, so it takes the first with readings under it."""
        lines, is_live = self.held[:HEAD_LINES], self._findings.is_live
        is_all = is_last or len(lines) == HEAD_LINES
        if not is_all and not is_live:
            return None
        heading = find_heading(lines, self._delimiter, self._wanted, self._missing)
        if heading and self._wanted and not heading.is_wanted and self.held[HEAD_LINES:]:
            lines = self.held[:LONG_HEAD_LINES]
            heading = find_heading(lines, self._delimiter, self._wanted, self._missing)
        if heading is None:
            if is_live:
                return None
            raise ValueError(f"{self._file} has no header row")
        enough = 1 if heading.is_wanted or not self._wanted else FEW_ROWS
        if self.inherited and not heading.is_wanted and cells.has_number(heading.names):
            heading = self.inherited._replace(lines=0)
        elif not is_all and heading.readings < enough:
            return None
        if len(heading.names) > MAX_COLUMNS:
            raise ValueError(f"{self._file} has more than {MAX_COLUMNS:,} columns, the limit")
        if units := ", ".join(cell for row in heading.units for cell in row if cell):
            self._findings.note("units", f"Skipping the units in {self._file}: {units:.300}")
        self.heading, self._done, self.held = heading, heading.lines, self.held[heading.lines :]
        return heading

    def _in_bulk(self, heading: Heading) -> Block | None:
        """The lines as Arrow splits them, if there are many and each is a usual row."""
        mark, n = heading.delimiter, len(self.held)
        if n < BULK_LINES or not mark.isascii() or not self.held[-1].endswith("\n"):
            return None
        text = "".join(evened(self.held, mark))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(text.encode()),
                pyarrow.csv.ReadOptions(use_threads=False, column_names=heading.columns),
                pyarrow.csv.ParseOptions(delimiter=mark, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    default_column_type=pa.string(), null_values=[""], strings_can_be_null=True
                ),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != n or (mark != " " and ' "' in text):  # Arrow would keep such a quote.
            return None
        [batch] = table.combine_chunks().to_batches()
        leads = batch[heading.lead]
        if (
            "\n" in (batch.columns[-1][-1].as_py() or "")  # A quote is open.
            or pc.match_substring_regex(leads, _USUAL_LEAD.pattern).true_count < n
            or pc.is_in(leads, pa.array(_headers_lead(heading), pa.string())).true_count
            or (heading.lead and pc.match_substring_regex(batch[0], COMMENT.pattern).true_count)
        ):
            return None
        self.held, self._done = [], self._done + n
        return Block(batch, range(self._done - n + 1, self._done + 1), mark)

    def _row_by_row(self, heading: Heading, is_last: bool) -> Iterator[Block]:
        is_cut = is_last and self.held and not self.held[-1].endswith("\n")
        cut_line = self._done + len(self.held) if is_cut else 0
        rows: dict[int, list[str]] = {}
        above = _headers_lead(heading)
        for line, row in self._records(heading, is_last):
            width = len(heading.names)
            fits = len(row) == width or _fits(row, heading.names)
            whole = row if len(row) == width else (row + [""] * width)[:width]
            lead = whole[heading.lead]
            if fits and _USUAL_LEAD.match(lead) and lead not in above and not COMMENT.match(row[0]):
                rows[line] = whole
            elif new := self._new_heading(line, row, heading):
                yield Block.of(heading.columns, zip(*rows.values()), [*rows], heading.delimiter)
                self._findings.note("header", f"A new header starts at {self._file}, line {line}")
                self.heading, heading, rows = new, new, {}
            elif self._is_reading(line, row, heading, fits, line == cut_line):
                rows[line] = whole
        yield Block.of(heading.columns, zip(*rows.values()), [*rows], heading.delimiter)

    def _records(self, heading: Heading, is_last: bool) -> Iterator[tuple[int, list[str]]]:
        """Each with its line. One whose quote is still open waits for more lines."""
        lines, done, start = self.held, self._done, 0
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
                    yield done + start + 1, row
                    start = stop
                break
            except csv.Error:
                cause = f"a stray quote takes in the rows after it: {lines[start].strip()!r:.80}"
                self._findings.bad_line(f"{self._file}, line {done + start + 1}", cause)
                start += 1
        self.held, self._done = lines[start:], done + start

    def _new_heading(self, line: int, row: list[str], heading: Heading) -> Heading | None:
        """A logger that restarts may write its columns in another order, or more of them.

        Another table, after an empty line, must not pass for more of this one.
        """
        if len(row) < 2 or cells.has_number(row):
            return None
        names = names_of(row, heading.delimiter)
        old, new = ([fold(name) for name in some if name] for some in (heading.names, names))
        needed = {*old} if row[0].startswith("#") else self._wanted & {*old}
        is_akin = needed <= {*new} and len({*old} & {*new}) >= max(2, len(new) / 2)
        is_other = line == self._gap + 1 and len({*new}) == len(heading.names)
        is_other &= not self._findings.is_live and {*map(cells.kind, row)} == {cells.WORDS}
        if old == new or not (is_akin or is_other):
            return None
        lead, self._gap = heading.names[heading.lead], self._gap if is_akin else line
        return heading._replace(names=names, lead=names.index(lead) if lead in names else 0)

    def _is_reading(
        self, line: int, row: list[str], heading: Heading, fits: bool, is_cut: bool
    ) -> bool:
        """Judge a row that is not usual. One that is no reading is reported."""
        filled = [text for cell in row if (text := cell.strip(" \t\0\x1a\ufeff"))]
        if not filled:
            self._gap = line
            return False
        label, has_number = filled[0], cells.has_number(filled)
        where, text = f"{self._file}, line {line}", heading.delimiter.join(row).strip("\0")
        is_word = cells.kind(label) == cells.WORDS and label.lower() not in self._missing
        is_misplaced = is_word and not any(heading.names[: heading.lead])
        is_label = not is_word or (heading.lead and fits and has_number)
        is_comment = COMMENT.match(row[0]) or (COMMENT_OR_LABEL.match(row[0]) and not is_label)
        is_set_apart = line == self._gap + 1 and not any(map(str.isdigit, label))
        has_values = has_number or (len(filled) > 1 and len({*filled}) == 1)  # Or ERR throughout
        is_footer = SUMMARY.match(label) or (row[0] and (is_set_apart or not has_values))
        if any(_repeats(filled, above) for above in (heading.names, *heading.units)):
            self._findings.note("headers", f"Skipping repeated headers, as at {where}")
        elif is_comment or not text.strip("-=_+: " + heading.delimiter):
            self._findings.note("comments", f"Skipping comments and rules, as at {where}")
        elif is_cut and not fits and not is_word:
            self._findings.cut_short(self._file)
        elif (is_misplaced and (is_footer or not fits)) or not (fits or has_number):
            self._gap += is_set_apart
            self._findings.no_reading(self._file, line, text)
        elif not fits:
            cause = f"{len(row)} values under a header of {len(heading.names)}"
            self._findings.bad_line(where, f"{cause}, split at {heading.delimiter!r}: {text!r:.80}")
        else:
            return True
        return False


def _fits(row: list[str], names: list[str]) -> bool:
    """Whether a ragged row has only empty cells too many, or lacks only remarks."""
    extra, lacking = row[len(names) :], names[len(row) :]
    return not any(map(str.strip, extra)) and all(map(_REMARKS.fullmatch, lacking))


def _headers_lead(heading: Heading) -> list[str]:
    """What a repeated header or row of units has in the lead column."""
    return [row[heading.lead] for row in (heading.names, *heading.units) if row[heading.lead :]]


def _repeats(filled: list[str], above: list[str]) -> bool:
    return [*map(fold, filter(None, names_of(filled, " ")))] == [*map(fold, filter(None, above))]


def _swallows_rows(row: list[str], lines: int, heading: Heading) -> bool:
    """Whether a quoted cell holds a line that is a whole reading, and so is not a long note."""
    inner = (line.split(heading.delimiter) for cell in row for line in cell.split("\n")[1:])
    return lines > MAX_CELL_LINES or any(
        len(parts) == len(heading.names)
        and 2 * sum(cells.kind(part) in cells.READINGS for part in parts) >= len(parts)
        for parts in inner
    )
