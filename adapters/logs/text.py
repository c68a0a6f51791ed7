"""Reading a block's text as numbers, times and categories, whatever format it came in."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import cells, numerals, time_columns, times
from .block import JSON, TYPED, Block
from .cells import DATE, NUMBER, TIME_OF_DAY, TIMES, UNKNOWN_TIME, WORDS, Content
from .findings import Ambiguous, BadCell, Findings
from .names import Roles, fold, is_unnamed, listed
from .options import TextOptions

LONG_COUNT = 10**11  # A float would print this with an exponent, and round a longer one.
STRAY_NUMBERS = 10  # So many running, in a live column of words, show that it never was one.
_STRING, _TEXT = pa.string(), Content("text")  # Whatever it looks like


class TextReader:
    """Columns that are neither in use nor the time are left as they are."""

    def __init__(
        self, options: TextOptions, roles: Roles, known: Sequence[str], findings: Findings
    ) -> None:
        """`known` are a model's features, which stay features."""
        self.options, self.roles, self.findings = options, roles, findings
        self.look_ahead: Callable[[], Iterable[Block]] = tuple  # The whole log, if it can be had
        self.delimiter = TYPED  # Of the latest block
        self._time, self._known = roles.time and fold(roles.time), {*map(fold, known)}
        self._contents = {fold(roles.key): _TEXT} if roles.key else {}  # By folded name
        self._orders: dict[str, str | None] = {}  # Of dates, as the log has shown them
        self._are_days: dict[str, bool] = {}  # Of dates that a clock could be added to
        self._strays: Counter[str] = Counter()
        self._has_rows = False
        self._no_text = pa.array(["", *(word.lower() for word in options.missing_words())])
        self._no_reading = pa.concat_arrays([self._no_text, pa.array(cells.MISSING)])
        self._names: list[str] = []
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

    def tables(self, file: str, block: Block) -> Iterator[pa.Table]:
        """The block with its types. Of a live feed's, all but the bad lines."""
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
        names, columns = batch.schema.names, batch.columns
        if names != self._names:
            self._plan(names)
        held: list[Content] = []
        for key, column in zip(self._keys, columns):
            held.append(self._content(key, column, follows_date=held[-1:] == [Content(DATE)]))
        timing, halves = self._find_time(batch, held)
        is_timed = bool(timing) or self._has_rows or any(c.kind == DATE for c in held)
        numeric = []
        for at in sorted({*self._in_use, *timing}):
            name, content = names[at], held[at]
            if self.delimiter == TYPED and at not in timing and content.kind != UNKNOWN_TIME:
                is_doubtful = columns[at].type == _STRING and content.kind in cells.READINGS
                content = Content(None, "stays text" if is_doubtful else content.note)
            else:
                columns[at] = self._read(at, columns[at], content, is_timed)
            if content.note:
                self.findings.note(f"column {name}", f"The column {name!r} {content.note}")
            if content.kind == NUMBER and columns[at].type == _STRING:
                numeric.append(at)
        for at, numbers in zip(numeric, self._numbers(numeric, columns)):
            columns[at] = numbers
        if halves:
            names, columns = self._joined(columns, *halves)
        return pa.Table.from_arrays(columns, names, metadata=batch.schema.metadata)

    def _plan(self, names: list[str]) -> None:
        self._names, self._keys = names, [fold(name) for name in names]
        self._contents |= {fold(name): _TEXT for name in listed(self.options.categories, names)}
        self._named, takes_all = self.roles.named(names), self.roles.features is None
        self._in_use = [
            at
            for at, name in enumerate(names)
            if fold(name) in self._named or (takes_all and not is_unnamed(name))
        ]

    def _content(self, key: str, column: pa.Array, follows_date: bool) -> Content:
        """What a column holds, once it has had a value that tells."""
        could_be_digits = key == self._time and pa.types.is_integer(column.type)  # Of a date
        if column.type != _STRING and not could_be_digits:
            return Content(time_columns.kind_of_type(column.type))
        if key in self._contents:
            return self._contents[key]
        column = cells.trimmed(column.cast(_STRING), self._no_reading)
        found = cells.content_of(column, self._is_live, follows_date)
        if self._time in (key, None) and column.null_count < len(column):
            found = self._as_time(cells.samples(column)[0], found, key == self._time)
        if key != self._time and (key in self._named or key in self._known):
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
                return Content(time_columns.kind_of_type(read.type), format=format)
        if not is_named or found.kind in TIMES or self.options.time_unit:
            return found
        if all(map(times.is_clock, values)):  # Shifts
            return Content(TIME_OF_DAY)
        is_count = found.kind == NUMBER and not all(map(times.PACKED.match, values))
        return found if is_count else Content(DATE)

    def _find_time(self, batch: pa.RecordBatch, held: list[Content]) -> tuple[set[int], list[int]]:
        """The places of all that make up the time, and those of its day and clock, if apart."""
        if self._is_live and self.delimiter == JSON and self._time not in (None, *self._contents):
            raise BadCell(0, "it has no time", str(self.roles.time))  # The first row settles roles.
        time, halves = time_columns.find(batch.schema, [c.kind for c in held], self._time)
        for day in halves[:1]:
            if (key := self._keys[day]) not in self._are_days:
                self._are_days[key] = time_columns.are_days(self._read(day, batch[day], held[day]))
            halves = halves if self._are_days[key] else []
        return {*time, *halves}, halves

    def _read(self, at: int, column: pa.Array, content: Content, is_timed: bool = True) -> pa.Array:
        """Times and words. Numbers are left, to be read together."""
        name, key, kind = self._names[at], self._keys[at], content.kind
        is_text = column.type == _STRING or (kind in TIMES and pa.types.is_integer(column.type))
        if not is_text or (kind == NUMBER and key != self._time):
            return column
        text = cells.trimmed(column.cast(_STRING), self._no_reading)
        try:
            if kind in cells.READINGS:
                return _long_counts(text) if kind == NUMBER else self._moments(key, text, content)
            if kind == UNKNOWN_TIME and not is_timed:
                cause = "looks like a time, in a spelling that is not known. Give --time-format"
                Ambiguous.at_first(text.is_valid(), text, f"{cause}; or, for text, --categories")
            if kind == WORDS:
                self._check_words(name, text)
        except BadCell as bad:
            bad.column = name
            raise
        return cells.trimmed(column, self._no_text) if kind else pa.nulls(len(column))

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

    def _numbers(self, places: list[int], columns: list[pa.Array]) -> Iterator[pa.Array]:
        """The columns are read as one array, since a call costs more than a row."""
        n, text = len(columns[0]), pa.concat_arrays([columns[at] for at in places])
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
            raise BadCell(bad.row % n, str(bad), self._names[places[bad.row // n]]) from None
        yield from (numbers.slice(start, n) for start in range(0, len(numbers), n))

    def _check_words(self, name: str, column: pa.Array) -> None:
        """Numbers would each become a category."""
        if cells.content_of(column).kind == NUMBER:
            self._strays[name] += len(column) == 1
            is_number = pc.match_substring_regex(column, r"(?i)\d|^(true|false|.?inf)")
            cause = "is a number, after rows that held only words"
            remedy = "Name those with --missing, or use --categories"
            BadCell.at_first(is_number, column, f"{cause}. {remedy}")
        self._strays[name] = 0

    def _joined(self, columns: list[Any], day: int, clock: int) -> tuple[list[str], list[Any]]:
        """The time takes the place of the half that was named. The other goes, unless in use."""
        self.findings.note("halves", f"Joining {self._names[day]!r} and {self._names[clock]!r}")
        whole, other = (clock, day) if self._keys[clock] == self._time else (day, clock)
        names, columns[whole] = [*self._names], time_columns.joined(columns[day], columns[clock])
        if self._keys[other] not in self._named:
            del names[other], columns[other]
        return names, columns


def _long_counts(column: pa.Array) -> pa.Array:
    with contextlib.suppress(pa.ArrowInvalid):
        if (pc.max(whole := column.cast(pa.int64())).as_py() or 0) >= LONG_COUNT:
            return whole
    return column
