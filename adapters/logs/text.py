"""Reading a block's text as numbers, times and categories, whatever format it came in."""

import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import cells, layouts, numerals, time_columns, time_parts, times
from .block import JSON, TYPED, Block
from .cells import DATE, NUMBER, READINGS, TIME_OF_DAY, TIMES, UNKNOWN_TIME, WORDS, Content
from .findings import Ambiguous, BadCell, Findings
from .names import Roles, fold, is_unnamed, listed
from .options import TextOptions

LONG_COUNT = 10**11  # A float would print this with an exponent, and round a longer one.
STRAY_NUMBERS = 10  # So many running, in a live column of words, show that it never was one.
_STRING, _TEXT = pa.string(), Content("text")  # Whatever it looks like


@dataclass(eq=False)
class _Column:
    name: str
    key: str  # The name, folded
    values: pa.Array
    content: Content


class TextReader:
    """Columns that are neither in use nor the time are left as they are."""

    def __init__(
        self, options: TextOptions, roles: Roles, known: Sequence[str], findings: Findings
    ) -> None:
        """`known` are a model's features, which stay features."""
        self.options, self.roles, self.findings = options, roles, findings
        self.look_ahead: Callable[[], Iterable[Block]] = tuple  # The whole log, if it can be had
        self.prepare: Callable[[Block], Block] = lambda block: block  # Before its text is read
        self.delimiter = TYPED  # Of the latest block
        self._time, self._known = roles.time and fold(roles.time), {*map(fold, known)}
        self._contents = {fold(roles.key): _TEXT} if roles.key else {}  # By folded name
        self._orders: dict[str, str | None] = {}  # Of dates, as the log has shown them
        self._are_days: dict[str, bool] = {}  # Of dates that a clock could be added to
        self._are_halves: dict[str, bool] = {}  # Of words that follow a time
        self._strays: Counter[str] = Counter()
        self._has_rows = False
        self._no_text = pa.array(["", *options.missing_words()])
        self._no_reading = pa.concat_arrays([self._no_text, pa.array(cells.MISSING)])
        self.begin_file()

    @property
    def date_order(self) -> Any:
        """The order that the log's own dates have settled, if any."""
        return next(iter(self._orders.values()), None)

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
        settled, n, self.delimiter = dict(self._contents), len(block.lines), block.delimiter
        try:
            table = self._table(block.cells) if n else pa.table(block.cells)
        except BadCell as bad:
            line, row = f"line {block.lines[bad.row]}", f"row {self._rows + bad.row + 1}"
            where = f"{file}, {line if self._is_live else row}, column {bad.column!r}"
            is_lasting = self._strays[bad.column] >= STRAY_NUMBERS or (
                isinstance(bad, Ambiguous) and not self._has_rows
            )
            if not self._is_live or is_lasting:  # Every line would be bad.
                raise ValueError(f"{where}: {bad}") from None
            if n > 1:
                yield from self.tables(file, block.part(slice(n // 2)))
                yield from self.tables(file, block.part(slice(n // 2, n)))
            else:
                self._contents = settled
                self.findings.bad_line(where, str(bad))
            return
        self._rows += n
        self._has_rows |= n > 0
        yield table

    def _table(self, batch: pa.RecordBatch) -> pa.Table:
        named = self.roles.named(batch.schema.names)
        columns = self._columns(batch, named)
        time, halves = self._find_time(batch.schema, columns)
        is_timed = self._has_rows or bool(time) or any(c.content.kind == DATE for c in columns)
        numeric = []
        for column in columns:
            is_time, (kind, note, _) = column in time + halves, column.content
            is_feature = self.roles.features is None and not is_unnamed(column.name)
            if column.values.type != _STRING or not (is_time or is_feature or column.key in named):
                continue
            if self.delimiter == TYPED and not is_time and kind != UNKNOWN_TIME:
                note = "stays text" if kind in READINGS else note
            elif kind != NUMBER:
                column.values = self._read(column, is_timed)
            elif is_time and (counts := self._long_counts(column.values)):
                column.values = counts
            else:
                numeric.append(column)
            if note:
                self.findings.note(f"column {column.name}", f"The column {column.name!r} {note}")
        if numeric:
            self._read_numbers(numeric)
        parts = [words for at, words in itertools.pairwise(columns) if self._add_half(at, words)]
        if halves:
            day, clock = halves
            self.findings.note("halves", f"Joining {day.name!r} and {clock.name!r}")
            time[0].values = self._joiner.joined(day.values, clock.values, day.name)
        if parts := parts + halves:  # The time is whole. Its other parts go, unless they are named.
            columns = [c for c in columns if c not in parts or c in time or c.key in named]
        arrays, names = [c.values for c in columns], [c.name for c in columns]
        return pa.Table.from_arrays(arrays, names, metadata=batch.schema.metadata)

    def _columns(self, batch: pa.RecordBatch, named: set[str]) -> list[_Column]:
        names, columns = batch.schema.names, list[_Column]()
        self._contents |= {fold(name): _TEXT for name in listed(self.options.categories, names)}
        for name, key, values in zip(names, map(fold, names), batch.columns):
            if values.type == _STRING or (key == self._time and pa.types.is_integer(values.type)):
                follows_date = bool(columns) and columns[-1].content == Content(DATE)
                content = self._contents.get(key) or self._settle(key, values, follows_date, named)
                values = values.cast(_STRING) if content.kind in TIMES else values  # 20230514
            else:
                content = Content(time_columns.kind_of_type(values.type))
            columns.append(_Column(name, key, values, content))
        return columns

    def _settle(self, key: str, values: pa.Array, follows_date: bool, named: set[str]) -> Content:
        """What a column holds, for good once it has had a value that tells."""
        text = cells.trimmed(values.cast(_STRING), self._no_reading)
        found = cells.content_of(text, self._is_live, follows_date)
        if self._time in (key, None) and text.null_count < len(text):
            found = self._as_time(cells.samples(text)[0], found, key == self._time)
        if key != self._time and (key in named or key in self._known):
            if found.kind == UNKNOWN_TIME or (self.delimiter == TYPED and found.kind in TIMES):
                found = _TEXT
            if self._is_live and key == fold(self.roles.target or "") and found.kind != NUMBER:
                found = Content(NUMBER)
        return self._contents.setdefault(key, found) if found.kind else found

    def _as_time(self, values: list[str], found: Content, is_named: bool) -> Content:
        """With the user's word on the time. If none is named, a format is for any that it fits."""
        if format := self.options.time_format:
            read = times.by_format(pa.array(values), format)
            if is_named or 2 * read.null_count < len(read):
                kind = time_columns.kind_of_type(read.type)
                lacks_year = kind == DATE and not re.search("%[YyGFcx]", format)
                note = "has no year, so it is put in 1900, and goes back at New Year"
                return Content(kind, note if lacks_year else "", format)
        if not is_named or found.kind in TIMES or self.options.time_unit:
            return found
        if all(map(layouts.is_clock, values)):  # Shifts
            return Content(TIME_OF_DAY)
        is_count = found.kind == NUMBER and not all(map(layouts.PACKED.match, values))
        return found if is_count else Content(DATE)

    def _find_time(self, schema: pa.Schema, columns: list[_Column]) -> tuple[list[_Column], ...]:
        """The time, if there is one, and its day and clock, if they are apart."""
        if self._is_live and self.delimiter == JSON and self._time not in (None, *self._contents):
            raise BadCell(0, "it has no time", str(self.roles.time))  # The first row settles roles.
        places = time_columns.find(schema, [c.content.kind for c in columns], self._time)
        time, halves = ([columns[at] for at in part] for part in places)
        if halves and (day := halves[0]).key not in self._are_days:
            dates = self._read(day) if day.values.type == _STRING else day.values
            self._are_days[day.key] = time_parts.are_days(dates)
        return time, halves if halves and self._are_days[halves[0].key] else []

    def _add_half(self, time: _Column, words: _Column) -> bool:
        """Move a time to the half of the day that the next column names, if it does."""
        if words.content.kind != WORDS or time.content.kind not in (DATE, TIME_OF_DAY):
            return False
        if time.values.type == _STRING or self._are_halves.get(words.key) is False:
            return False
        text = cells.trimmed(words.values, self._no_reading)
        if words.key not in self._are_halves:
            self._are_halves[words.key] = time_parts.are_halves(text, time.values)
        if self._are_halves[words.key]:
            self.findings.note(f"half {words.key}", f"Joining {time.name!r} and {words.name!r}")
            try:
                time.values = time_parts.in_halves(time.values, text)
            except BadCell as bad:
                raise BadCell(bad.row, str(bad), words.name) from None
        return self._are_halves[words.key]

    def _read(self, column: _Column, is_timed: bool = True) -> pa.Array:
        """Times and words."""
        kind, text = column.content.kind, cells.trimmed(column.values, self._no_reading)
        try:
            if kind in TIMES:
                return self._moments(column.key, text, column.content)
            if kind == UNKNOWN_TIME and not is_timed:
                cause = "looks like a time, in a spelling that is not known. Give --time-format"
                if format := self.options.time_format:
                    cause = f"does not fit --time-format {format}. Correct that"
                Ambiguous.at_first(text.is_valid(), text, f"{cause}; or, for text, --categories")
            if kind == WORDS:
                self._check_words(column.name, text)
        except BadCell as bad:
            bad.column = column.name
            raise
        return cells.trimmed(column.values, self._no_text) if kind else pa.nulls(len(text))

    def _moments(self, key: str, column: pa.Array, content: Content) -> pa.Array:
        if content.format:
            moments = times.by_format(column, content.format)
            BadCell.at_first_lost(column, moments, f"does not fit --time-format {content.format}")
            return moments
        if content.kind != DATE:
            spans = times.to_durations(column)
            return spans if content.kind == cells.DURATION else spans.view(pa.time64("us"))
        with contextlib.suppress(Ambiguous):
            return times.to_dates(column, self._orders.get(key, self.options.date_order))
        ahead = (
            later
            for block in self.look_ahead()
            for name, later in zip(block.cells.schema.names, block.cells.columns)
            if fold(name) == key and later.type == _STRING
        )
        order = next(filter(None, map(times.date_order, itertools.chain([column], ahead))), None)
        dates, self._orders[key] = times.to_dates(column, order), order
        return dates

    def _read_numbers(self, columns: list[_Column]) -> None:
        """The columns are read as one array, since a call costs more than a row."""
        n, text = len(columns[0].values), pa.concat_arrays([c.values for c in columns])
        try:
            mark = None if self.options.missing else self._mark
            if not mark or (numbers := numerals.plain(text, mark)) is None:
                text = cells.trimmed(text, self._no_reading)
                self._mark = self._mark or numerals.decimal_mark(text, self.delimiter)
                numbers = numerals.read(text, self._mark or ".")
            if codes := self.options.missing and self.options.missing_codes(self._mark or "."):
                values = numbers.to_numpy(zero_copy_only=False)
                numbers = pa.array(values, mask=np.isin(values, codes) | np.isnan(values))
            if self._is_live:
                BadCell.at_first(pc.is_inf(numbers), text, "is infinite")
        except BadCell as bad:
            raise BadCell(bad.row % n, str(bad), columns[bad.row // n].name) from None
        for at, column in enumerate(columns):
            column.values = numbers.slice(at * n, n)

    def _check_words(self, name: str, column: pa.Array) -> None:
        """Numbers would each become a category."""
        if cells.content_of(column).kind == NUMBER:
            self._strays[name] += len(column) == 1
            is_number = pc.match_substring_regex(column, r"(?i)\d|^(true|false|.?inf)")
            cause = "is a number, after rows that held only words"
            remedy = "Name those with --missing, or use --categories"
            BadCell.at_first(is_number, column, f"{cause}. {remedy}")
        self._strays[name] = 0

    def _long_counts(self, values: pa.Array) -> pa.Array | None:
        with contextlib.suppress(pa.ArrowInvalid):
            whole = cells.trimmed(values, self._no_reading).cast(pa.int64())
            return whole if (pc.max(whole).as_py() or 0) >= LONG_COUNT else None
        return None
