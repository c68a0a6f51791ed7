"""Giving text cells their types. What a column holds is settled once, for all of a log's files."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import cells, times
from .block import Block
from .cells import DATE, DURATION, NUMBER, TIME_OF_DAY, TIMES, WORDS
from .findings import Ambiguous, BadCell, Findings
from .halves import halves
from .names import Roles, fold, is_unnamed, listed
from .options import TextOptions

TEXT = "text"  # Whatever it looks like
LONG_COUNT = 10**11  # A float would print this with an exponent, and round a longer one.
STRAY_NUMBERS = 10  # So many running, in a live column of words, show that it never was one.


class TextReader:
    def __init__(self, options: TextOptions, roles: Roles, findings: Findings) -> None:
        self.options, self.roles, self.findings = options, roles, findings
        self.look_ahead: Callable[[], Iterable[Block]] = tuple  # The whole log, if it can be had
        self.format = "arrow"  # Of the latest rows. For text it is "csv" or "jsonl".
        self._target, self._time = fold(roles.target or ""), roles.time and fold(roles.time)
        self._kinds = {fold(roles.key): TEXT} if roles.key else {}
        self._orders: dict[str, str | None] = {}  # Of dates, as the log has shown them
        self._formatted: set[str] = set()  # The columns that --time-format is for
        self._strays: Counter[str] = Counter()
        self._has_rows = False
        self._no_text = pa.array(["", *(word.lower() for word in options.missing_words())])
        self._no_reading = pa.concat_arrays([self._no_text, pa.array(cells.MISSING)])
        self._names: tuple[str, ...] = ()
        self.begin_file()

    @property
    def date_order(self) -> Any:
        """The order that the log's own dates have settled, if any."""
        return next(iter(self._orders.values()), None)

    def begin_file(self) -> None:
        self._rows = 0
        self._mark: str | None = self.options.decimal

    def tables(self, file: str, block: Block) -> Iterator[pa.Table]:
        """The block with its types. Of a live feed's, all but the bad lines."""
        kinds, n = dict(self._kinds), len(block.lines)
        self.format = "csv" if block.delimiter else "jsonl"
        try:
            table = self._table(block)
        except BadCell as bad:
            is_live = self.findings.is_live
            place = f"line {block.lines[bad.row]}" if is_live else f"row {self._rows + bad.row + 1}"
            where = f"{file}, {place}, column {bad.column!r}"
            is_lasting = self._strays[bad.column] >= STRAY_NUMBERS or (
                isinstance(bad, Ambiguous) and not self._has_rows
            )
            if not is_live or is_lasting:  # Every line would be bad.
                raise ValueError(f"{where}: {bad}") from None
            if n > 1:
                yield from self.tables(file, block.part(0, n // 2))
                yield from self.tables(file, block.part(n // 2, n))
            else:
                self._kinds = kinds
                self.findings.bad_line(where, str(bad))
            return
        self._rows += n
        self._has_rows |= n > 0
        yield table

    def as_time(self, name: str, column: pa.Array) -> pa.Array | None:
        """Times from another format's strings or digits, if that is what they are."""
        strings = cells.without(pc.utf8_trim_whitespace(column.cast(pa.string())), self._no_reading)
        kind = self._settled(fold(name), strings)
        if kind in TIMES:
            return self._moments(name, strings)
        is_count = kind == NUMBER and fold(name) == self._time and column.type == pa.string()
        return self._counts(name, strings) if is_count else None

    def _table(self, block: Block) -> pa.Table:
        names, n = block.names, len(block.lines)
        columns = [pa.nulls(n)] * len(names)
        if not n:
            return pa.table(columns, names=list(names))
        if names != self._names:
            self._plan(names)
        raw = pc.utf8_trim_whitespace(block.cells)
        known = cells.without(raw, self._no_reading)
        strings = [known.slice(at * n, n) for at in range(len(names))]
        kinds: list[str | None] = []
        for name, column in zip(self._folded, strings):
            kinds.append(self._settled(name, column, follows_date=kinds[-1:] == [DATE]))
        lacks_time = self._time and self.format == "jsonl" and self._time not in self._kinds
        if lacks_time and self.findings.is_live:  # Since the first line's fields settle the roles
            raise BadCell(str(self.roles.time), 0, "it has no time")

        numeric = []
        for at in self._used(kinds):
            name = names[at]
            if kinds[at] in TIMES:
                columns[at] = self._moments(name, strings[at])
            elif kinds[at] == NUMBER and self._folded[at] == self._time:
                columns[at] = self._counts(name, strings[at], block.delimiter)
            elif kinds[at] == NUMBER:
                numeric.append(at)
            elif kinds[at]:
                if kinds[at] == WORDS:
                    self._check_words(name, strings[at])
                columns[at] = cells.without(raw.slice(at * n, n), self._no_text)
        if numeric:
            joined = pa.concat_arrays([strings[at] for at in numeric])
            numbers = self._numbers([names[at] for at in numeric], joined, block.delimiter)
            for place, at in enumerate(numeric):
                columns[at] = numbers.slice(place * n, n)
        return pa.Table.from_arrays(columns, list(names))

    def _plan(self, names: tuple[str, ...]) -> None:
        self._names, self._folded = names, [fold(name) for name in names]
        self._kinds |= {fold(name): TEXT for name in listed(self.options.categories, names)}
        self._time_at = self._folded.index(self._time) if self._time in self._folded else None
        named, takes_all = self.roles.named(names), self.roles.features is None
        self._in_use = [
            at
            for at, name in enumerate(names)
            if fold(name) in named or (takes_all and not is_unnamed(name))
        ]

    def _used(self, kinds: list[str | None]) -> list[int]:
        """The columns in use, with any that will be the time or a half of it."""
        days, clocks, spans = ([at for at, k in enumerate(kinds) if k == kind] for kind in TIMES)
        index = [at for at in (*days, *spans) if is_unnamed(self._names[at])][:1]
        found = [self._time_at] if self._time else index or (days if len(days) == 1 else [])
        pair = halves(days, clocks, found[0]) if found else ()
        of_time = pair if {*pair} & {*found} else found
        return sorted({*self._in_use, *(at for at in of_time if at is not None)})

    def _settled(self, name: str, column: pa.Array, follows_date: bool = False) -> str | None:
        """What a column holds, once it has had a value that tells."""
        is_new = name not in self._kinds and column.null_count < len(column)
        if is_new and (kind := self._kind_of(name, column, follows_date)):
            self._kinds[name] = kind
        return self._kinds.get(name)

    def _kind_of(self, name: str, column: pa.Array, follows_date: bool) -> str | None:
        sampled, format = cells.samples(column), self.options.time_format
        kind, values = cells.kind_of(sampled), sampled[0]
        if format and self._time in (name, None):
            read = times.by_format(pa.array(values), format)
            if self._time or 2 * read.null_count < len(read):
                self._formatted.add(name)
                return DATE if pa.types.is_timestamp(read.type) else TIME_OF_DAY
        if kind == DATE and all(map(times.is_time_of_day, values)):  # As 10.10.10 is both
            is_no_date = any(cells.kind(cell) != DATE for cell in values)
            return TIME_OF_DAY if follows_date or is_no_date else DATE
        if name == self._time and not self.options.time_unit:
            is_packed = all(times.is_date(cell, as_the_time=True) for cell in values)
            return DATE if kind == WORDS or is_packed else kind
        if not self.findings.is_live:
            return kind
        if name == self._target:
            return NUMBER
        if all(map(cells.ERROR_WORD.fullmatch, sampled[1])):
            self.findings.note(f"errors {name}", f"Taking {values[0]!r:.80} in {name!r} as unknown")
            return None
        return kind

    def _moments(self, name: str, column: pa.Array) -> pa.Array:
        key = fold(name)
        if key in self._formatted:
            return times.to_formatted(name, column, str(self.options.time_format))
        if self._kinds[key] != DATE:
            spans = times.to_durations(name, column)
            return spans if self._kinds[key] == DURATION else spans.view(pa.time64("us"))
        try:
            return times.to_dates(name, column, self._orders.get(key, self.options.date_order))
        except Ambiguous:
            ahead = (
                block.column(at)
                for block in self.look_ahead()
                for at, found in enumerate(block.names)
                if fold(found) == key
            )
            orders = map(times.date_order, itertools.chain([column], ahead))
            if not (order := next(filter(None, orders), None)):
                raise
        dates, self._orders[key] = times.to_dates(name, column, order), order
        return dates

    def _counts(self, name: str, column: pa.Array, delimiter: str = "") -> pa.Array:
        with contextlib.suppress(pa.ArrowInvalid):
            if (pc.max(whole := column.cast(pa.int64())).as_py() or 0) >= LONG_COUNT:
                return whole
        return self._numbers([name], column, delimiter)

    def _numbers(self, names: list[str], joined: pa.Array, delimiter: str) -> Any:
        """`joined` has the columns of these names, one after another."""
        try:
            self._mark = self._mark or cells.decimal_mark(joined, delimiter)
            numbers = cells.to_numbers(joined, self._mark or ".")
            if codes := self.options.missing and self.options.missing_codes(self._mark or "."):
                values = numbers.to_numpy(zero_copy_only=False)
                numbers = pa.array(values, mask=np.isin(values, codes) | np.isnan(values))
            if self.findings.is_live and (row := cells.first(pc.is_inf(numbers))) >= 0:
                raise BadCell("", row, f"{joined[row].as_py()!r:.80} is infinite")
        except BadCell as bad:
            at, row = divmod(bad.row, len(joined) // len(names))
            raise BadCell(names[at], row, str(bad)) from None
        return numbers

    def _check_words(self, name: str, column: pa.Array) -> None:
        """Numbers and times would each become a category."""
        sampled = cells.samples(column)
        if cells.kind_of(sampled) == NUMBER:
            self._strays[name] += len(column) == 1
            value = next(cell for cell in sampled[0] + sampled[1] if cells.kind(cell) == NUMBER)
            cause = f"{value!r:.80} is a number, after rows that held only words"
            remedy = "Name those with --missing, or use --categories"
            raise BadCell(name, column.index(value).as_py(), f"{cause}. {remedy}")
        self._strays[name] = 0
        values, is_filled = sampled[0], 2 * column.null_count < len(column)
        if is_filled and not self._has_rows and all(map(times.resembles_a_date, values)):
            cause = f"{values[0]!r:.80} looks like a time, in a spelling that is not known"
            remedy = "Give --time-format; or, if the column is text, --categories"
            raise Ambiguous(name, column.index(values[0]).as_py(), f"{cause}. {remedy}")
