"""Giving text cells their types. What a column holds is settled once, for all of a log's files."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import cells, times
from .cells import DATE, NUMBER, TIME_OF_DAY, WORDS
from .delimited import Block
from .findings import Ambiguous, BadCell, Findings
from .names import Roles, fold, is_unnamed, listed
from .options import TextOptions

TEXT = "text"  # Whatever it looks like
LONG_COUNT = (
    10**11
)  # A float would print a count like this with an exponent, and round a longer one.


class TextReader:
    def __init__(self, options: TextOptions, roles: Roles, findings: Findings) -> None:
        self.options, self.roles, self.findings = options, roles, findings
        self.look_ahead: Callable[[], Iterable[Block]] = tuple  # The whole log, if it can be had
        self._target, self._time = fold(roles.target or ""), roles.time and fold(roles.time)
        self._kinds = {fold(roles.key): TEXT} if roles.key else {}
        self._orders: dict[str, str | None] = {}
        self._has_rows = False
        words = options.missing_words()
        self._no_text = pa.array(["", *(word.lower() for word in words)])
        self._no_reading = pa.concat_arrays([self._no_text, pa.array(cells.MISSING)])
        self._names: tuple[str, ...] = ()
        self.begin_file()

    @property
    def date_order(self) -> Any:
        """The order that the log's own dates have settled, if any."""
        return next((order for order in self._orders.values() if order in ("dmy", "mdy")), None)

    def begin_file(self) -> None:
        self._rows = 0
        self._mark: str | None = self.options.decimal

    def tables(self, file: str, block: Block) -> Iterator[pa.Table]:
        """The block with its types. Of a live feed's, all but the bad lines."""
        kinds = dict(self._kinds)
        try:
            table = self._table(block)
        except BadCell as bad:
            if not self.findings.is_live:
                where = f"{file}, row {self._rows + bad.row + 1}, column {bad.column!r}"
                raise ValueError(f"{where}: {bad}") from None
            where = f"{file}, line {block.lines[bad.row]}, column {bad.column!r}"
            if isinstance(bad, Ambiguous) and not self._has_rows:  # Every line would be bad.
                raise ValueError(f"{where}: {bad}") from None
            if half := len(block.rows) // 2:
                yield from self.tables(file, block.part(slice(half)))
                yield from self.tables(file, block.part(slice(half, None)))
            else:
                self._kinds = kinds
                self.findings.bad_line(where, str(bad))
            return
        self._rows += len(table)
        self._has_rows |= bool(len(table))
        yield table

    def as_time(self, name: str, column: pa.Array) -> pa.Array | None:
        """Times from another format's strings or digits, if that is what they are."""
        strings = cells.without(pc.utf8_trim_whitespace(column.cast(pa.string())), self._no_reading)
        if strings.null_count == len(strings):
            return (
                pa.nulls(len(strings))
                if self._kinds.get(fold(name)) in (DATE, TIME_OF_DAY)
                else None
            )
        if fold(name) not in self._kinds:
            self._kinds[fold(name)] = self._kind_of(fold(name), strings, None)
        if self._kinds[fold(name)] in (DATE, TIME_OF_DAY):
            return self._moments(name, strings)
        is_count = self._kinds[fold(name)] == NUMBER and fold(name) == self._time
        return self._counts(name, strings) if is_count and column.type == pa.string() else None

    def _table(self, block: Block) -> pa.Table:
        """Cells are handled as one array where they can be: a call costs more than a row."""
        names, n = block.names, len(block.rows)
        if not n:
            return pa.table([pa.nulls(0)] * len(names), names=list(names))
        if names != self._names:
            self._plan(names)
        raw = pa.array(itertools.chain.from_iterable(block.rows), pa.string(), size=n * len(names))
        if n > 1:
            raw = raw.take(np.arange(len(raw)).reshape(n, -1).T.ravel())
        raw = pc.utf8_trim_whitespace(raw)
        known = cells.without(raw, self._no_reading)
        strings = [known.slice(at * n, n) for at in range(len(names))]
        kinds: list[str | None] = []
        for name, column in zip(self._folded, strings):
            if name not in self._kinds and column.null_count < n:
                self._kinds[name] = self._kind_of(name, column, kinds[-1] if kinds else None)
            kinds.append(self._kinds.get(name))
        if (
            self.findings.is_live
            and self._time
            and not block.delimiter
            and self._time not in self._kinds
        ):
            raise BadCell(str(self.roles.time), 0, "it has no time")

        columns, numeric = [pa.nulls(n)] * len(names), []
        for at in self._used(kinds):
            name = names[at]
            if kinds[at] in (DATE, TIME_OF_DAY):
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
        named, takes_all = self.roles.named(names), self.roles.features is None
        self._in_use = [
            at
            for at, name in enumerate(names)
            if fold(name) in named or (takes_all and not is_unnamed(name))
        ]

    def _used(self, kinds: list[str | None]) -> list[int]:
        """The columns in use, with any that will be the time or a half of it."""
        dates, clocks = (
            [at for at, k in enumerate(kinds) if k == kind] for kind in (DATE, TIME_OF_DAY)
        )
        dates = [at for at in dates if is_unnamed(self._names[at])][:1] or dates
        if self._time:
            halves = dates + clocks if len(dates) == len(clocks) == 1 else []
            is_halved = any(self._folded[at] == self._time for at in halves)
            return sorted({*self._in_use, *(halves if is_halved else ())})
        lone = dates + (clocks if len(clocks) == 1 else []) if len(dates) == 1 else []
        return sorted({*self._in_use, *lone})

    def _kind_of(self, name: str, column: pa.Array, kind_before: str | None) -> str:
        sampled, format = cells.samples(column), self.options.time_format
        if format and self._time in (name, None):
            read = times.by_format(pa.array(sampled[0]), format)
            if self._time or 2 * read.null_count < len(read):
                self._orders[name] = format
                return DATE if pa.types.is_timestamp(read.type) else TIME_OF_DAY
        kind = cells.kind_of(sampled)
        if kind == DATE and all(map(times.is_time_of_day, sampled[0])):  # As 10.10.10 is both
            is_no_date = any(cells.kind(cell) != DATE for cell in sampled[0])
            return TIME_OF_DAY if kind_before == DATE or is_no_date else DATE
        if name == self._time and not self.options.time_unit:
            is_packed = all(times.is_date(cell, as_the_time=True) for cell in sampled[0])
            return DATE if kind == WORDS or is_packed else kind
        return NUMBER if name == self._target and self.findings.is_live else kind

    def _moments(self, name: str, column: pa.Array) -> pa.Array:
        order = self._orders.get(fold(name), self.options.date_order)
        if order and order == self.options.time_format:
            read = times.by_format(column, order)
            if read.null_count > column.null_count:
                row = cells.first(pc.and_not(read.is_null(), column.is_null()))
                raise BadCell(
                    name, row, f"{column[row].as_py()!r:.80} does not fit --time-format {order}"
                )
            return read
        if self._kinds[fold(name)] == TIME_OF_DAY:
            return times.to_times_of_day(name, column)
        try:
            return times.to_dates(name, column, order)
        except Ambiguous:
            ahead = (
                pa.array([row[at] for row in block.rows], pa.string())
                for block in self.look_ahead()
                for at, found in enumerate(block.names)
                if fold(found) == fold(name)
            )
            order = next(
                filter(None, map(times.date_order, itertools.chain([column], ahead))), None
            )
            dates = times.to_dates(name, column, order)
            self._orders[fold(name)] = order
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
        if column.null_count < len(column) and cells.kind_of(cells.samples(column)) == NUMBER:
            values = column.to_pylist()
            row = next(at for at, cell in enumerate(values) if cell and cells.kind(cell) == NUMBER)
            cause = f"{values[row]!r:.80} is a number, after rows that held only words"
            raise BadCell(name, row, f"{cause}. Name those with --missing, or use --categories")
