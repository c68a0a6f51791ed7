"""Reading a block's text as numbers, times and categories, whatever format it came in."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import cells, numerals, time_parts, times
from .block import TYPED, Block
from .cells import DATE, DURATION, NUMBER, TIMES, WORDS
from .contents import Column, Content
from .findings import Ambiguous, BadCell, Findings, Lasting, naming
from .names import Roles, fold
from .options import TextOptions
from .plan import Plan, Planner
from .time_columns import TimeColumns

LONG_COUNT = 10**11  # A float would print this with an exponent, and round a longer one.
STRAY_NUMBERS = 10  # So many running, in a live column of words, show that it never was one.


class TextReader:
    """Follows a plan, which is made anew only when the columns change."""

    def __init__(
        self, options: TextOptions, roles: Roles, known: Sequence[str], findings: Findings
    ) -> None:
        """`known` are a model's features."""
        self.options, self.roles, self.findings = options, roles, findings
        self.look_ahead: Callable[[], Iterable[Block]] = tuple  # The whole log, if it can be had
        self.prepare: Callable[[Block], Block] = lambda block: block  # Before its text is read
        self.delimiter = TYPED  # Of the latest block
        self._planner = Planner(options, roles, known, findings)
        self._plan: Plan | None = None
        self._no_text = pa.array(["", *options.missing_words()])
        self.begin_file()

    @property
    def date_order(self) -> Any:
        """The order that the log's own dates have settled, if any."""
        contents = self._plan.settled.values() if self._plan else ()
        return next((content.order for content in contents if content.order), None)

    @property
    def _is_live(self) -> bool:
        return self.findings.is_live and self.delimiter != TYPED

    def begin_file(self) -> None:
        self._rows = 0
        self._mark: str | None = self.options.decimal
        self._joiner = time_parts.Joiner(self.findings)

    def tables(self, file: str, block: Block) -> Iterator[pa.Table]:
        """The block with its types. Of a live feed's, all but the bad lines."""
        block = self.prepare(block)
        plan, n, self.delimiter = self._plan, len(block.lines), block.delimiter
        try:
            table = self._table(block) if n else pa.table(block.cells)
        except BadCell as bad:
            line, row = f"line {block.lines[bad.row]}", f"row {self._rows + bad.row + 1}"
            where = f"{file}, {line if self._is_live else row}, column {bad.column!r}"
            is_lasting = isinstance(bad, Lasting) or (isinstance(bad, Ambiguous) and not self._rows)
            if is_lasting or not self._is_live:
                raise ValueError(f"{where}: {bad}") from None
            if n > 1:
                yield from self.tables(file, block.part(slice(n // 2)))
                yield from self.tables(file, block.part(slice(n // 2, n)))
            else:
                self._plan = plan  # A bad line settles nothing.
                self.findings.bad_line(where, str(bad))
        else:
            self._rows += n
            yield table

    def _table(self, block: Block) -> pa.Table:
        if not self._plan or not self._plan.fits(block):
            self._plan = self._planner.plan(block, self._plan.settled if self._plan else {})
        plan, values = self._plan, block.cells.columns
        for column in plan.read:
            if column.content.kind != NUMBER:
                with naming(column.name):
                    values[column.at] = self._read(column, values[column.at])
        numeric = [column for column in plan.read if column.content.kind == NUMBER]
        for column, numbers in zip(numeric, self._numbers(numeric, values)):
            is_time = plan.time and column == plan.time.whole
            values[column.at] = (is_time and self._long_counts(values[column.at])) or numbers
        if plan.time:
            values[plan.time.whole.at] = self._whole_time(plan.time, values)
        arrays, names = [values[c.at] for c in plan.kept], [c.name for c in plan.kept]
        return pa.Table.from_arrays(arrays, names, metadata=block.cells.schema.metadata)

    def _trimmed(self, values: pa.Array) -> pa.Array:
        return cells.trimmed(values, self._planner.no_reading)

    def _read(self, column: Column, values: pa.Array) -> pa.Array:
        """Times and words."""
        kind, format = column.content.kind, column.content.format
        if kind not in TIMES:
            words = cells.trimmed(values, self._no_text) if kind else pa.nulls(len(values))
            return _checked(words, column.content) if kind == WORDS else words
        text = self._trimmed(values.cast(pa.string()))
        if format:
            moments = times.by_format(text, format)
            BadCell.at_first_lost(text, moments, f"does not fit --time-format {format}")
            return moments
        if kind == DATE:
            return self._dates(column, text)
        spans = times.to_durations(text)
        return spans if kind == DURATION else spans.view(pa.time64("us"))

    def _dates(self, column: Column, text: pa.Array) -> pa.Array:
        """If they need an order, the whole log is searched for it."""
        with contextlib.suppress(Ambiguous):
            return times.to_dates(text, column.content.order or self.options.date_order)
        ahead = (
            later
            for block in self.look_ahead()
            for name, later in zip(block.cells.schema.names, block.cells.columns)
            if fold(name) == fold(column.name) and later.type == pa.string()
        )
        order = next(filter(None, map(times.date_order, itertools.chain([text], ahead))), None)
        dates, column.content.order = times.to_dates(text, order), order
        return dates

    def _whole_time(self, time: TimeColumns, values: list[pa.Array]) -> pa.Array:
        clocks = values[time.clock.at]
        if time.half:
            with naming(time.half.name):
                words = self._trimmed(values[time.half.at])
                clocks = values[time.clock.at] = time_parts.in_halves(clocks, words)
        if time.day:
            return self._joiner.joined(values[time.day.at], clocks, time.day.name)
        return clocks

    def _numbers(self, columns: list[Column], values: list[pa.Array]) -> list[pa.Array]:
        """The columns are read as one array, since a call costs more than a row."""
        if not columns:
            return []
        n, text = len(values[0]), pa.concat_arrays([values[column.at] for column in columns])
        try:
            mark = None if self.options.missing else self._mark
            if not mark or (numbers := numerals.plain(text, mark)) is None:
                text = self._trimmed(text)
                self._mark = self._mark or numerals.decimal_mark(text, self.delimiter)
                numbers = numerals.read(text, self._mark or ".")
            if codes := self.options.missing and self.options.missing_codes(self._mark or "."):
                found = numbers.to_numpy(zero_copy_only=False)
                numbers = pa.array(found, mask=np.isin(found, codes) | np.isnan(found))
            if self._is_live:
                BadCell.at_first(pc.is_inf(numbers), text, "is infinite")
        except BadCell as bad:
            raise BadCell(bad.row % n, str(bad), columns[bad.row // n].name) from None
        return [numbers.slice(start, n) for start in range(0, len(numbers), n)]

    def _long_counts(self, values: pa.Array) -> pa.Array | None:
        with contextlib.suppress(pa.ArrowInvalid):
            whole = self._trimmed(values).cast(pa.int64())
            return whole if (pc.max(whole).as_py() or 0) >= LONG_COUNT else None
        return None


def _checked(words: pa.Array, content: Content) -> pa.Array:
    """Numbers would each become a category."""
    sampled = cells.samples(words)
    if any(map(cells.has_number, sampled)) and cells.kind_of(*sampled) == NUMBER:
        content.strays += len(words) == 1
        is_number = pc.match_substring_regex(words, r"(?i)\d|^(true|false|.?inf)")
        cause = "is a number, after rows that held only words"
        remedy = "Name those with --missing, or use --categories"
        error = Lasting if content.strays >= STRAY_NUMBERS else BadCell
        error.at_first(is_number, words, f"{cause}. {remedy}")
    content.strays = 0
    return words
