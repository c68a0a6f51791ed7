"""Reading a block's text as numbers, times and categories, whatever format it came in.

A column is read if it is in use or is a part of the time. In a typed format, only the time is.
"""

import contextlib
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import cells, numerals, times
from .block import TYPED, Block
from .cells import DATE, DURATION, NUMBER, READINGS, TIMES, WORDS
from .contents import Content, Contents
from .findings import SKIPPED, Ambiguous, BadCell, Findings, Lasting, naming
from .names import Roles, fold
from .options import TextOptions
from .time_columns import Joiner, place_of_time
from .time_parts import with_parts_joined

LONG_COUNT = 10**11  # A float would print this with an exponent, and round a longer one.
STRAY_NUMBERS = 10  # So many running, in a live column of words, show that it never was one.


class TextReader:
    def __init__(
        self, options: TextOptions, roles: Roles, known: Sequence[str], findings: Findings
    ) -> None:
        """`known` are a model's features."""
        self.options, self.roles, self.findings = options, roles, findings
        self.look_ahead: Callable[[], Iterable[Block]] = tuple  # The whole log, if it can be had
        self.prepare: Callable[[Block], Block] = lambda block: block  # Before its text is read
        self.delimiter = TYPED  # Of the latest block
        self.date_orders: dict[str, Any] = {}  # That the dates of each column have shown
        self._contents = Contents(options, roles, known, findings)
        self._no_text = pa.array(["", *options.missing_words()])
        self._joiner, self._strays = Joiner(findings), Counter[str]()
        self.begin_file()

    def begin_file(self) -> None:
        self._rows, self._joiner.last = 0, None
        self._mark: str | None = self.options.decimal

    def tables(self, file: str, block: Block) -> Iterator[pa.Table]:
        """The block with its types. Of a live feed's, all but the bad lines."""
        block = self.prepare(self._with_named_time(self._unskipped(file, block)))
        settled = dict(self._contents.settled)
        n, self.delimiter = len(block.lines), block.delimiter
        is_fed = self.findings.is_live and self.delimiter != TYPED
        try:
            table = self._table(block, is_fed) if n else pa.table(block.cells)
        except BadCell as bad:
            line, row = f"line {block.lines[bad.row]}", f"row {self._rows + bad.row + 1}"
            where = f"{file}, {line if is_fed else row}, column {bad.column!r}"
            is_lasting = isinstance(bad, Lasting) or (isinstance(bad, Ambiguous) and not self._rows)
            if is_lasting or not is_fed:
                raise ValueError(f"{where}: {bad}") from None
            if n > 1:
                yield from self.tables(file, block.part(slice(n // 2)))
                yield from self.tables(file, block.part(slice(n // 2, n)))
            else:
                self._contents.settled = settled  # A bad line settles nothing.
                self.findings.bad_line(where, str(bad))
        else:
            self._rows += n
            yield table

    def _unskipped(self, file: str, block: Block) -> Block:
        if not (pattern := self.options.skip and self.options.skip_pattern()):
            return block
        is_out = np.zeros(len(block.lines), bool)
        for texts in (column for column in block.cells.columns if column.type == pa.string()):
            is_out |= np.asarray(pc.match_substring_regex(texts, pattern).fill_null(False))
        self.findings.rows_left_out(file, SKIPPED, block.cells.filter(is_out))
        lines = [*itertools.compress(block.lines, ~is_out)]
        return block._replace(cells=block.cells.filter(~is_out), lines=lines)

    def _with_named_time(self, block: Block) -> Block:
        if "," not in (time := self.roles.time or ""):
            return block
        kept = self.roles._replace(target=None, time=None).named(block.cells.schema.names)
        joined = with_parts_joined(block.cells, time, kept, self.options, self._contents.no_reading)
        return block._replace(cells=joined)

    def _table(self, block: Block, is_fed: bool) -> pa.Table:
        contents, schema = self._contents.of(block), block.cells.schema
        names, kinds = schema.names, [content.kind for content in contents]
        time = place_of_time(schema, kinds, self.roles.time)
        columns, numeric = self._with_whole_time(block.cells, contents, time), []
        for at, values in columns.items():
            if not contents[at].is_used or values.type != pa.string():
                continue
            if block.delimiter == TYPED and at != time:
                if kinds[at] in READINGS:
                    self.findings.note(f"text {at}", f"The column {names[at]!r} stays text")
            elif kinds[at] != NUMBER:
                columns[at] = self._read(names[at], contents[at], values)
            else:
                numeric.append(at)
        texts = [columns[at] for at in numeric]
        for at, numbers in zip(
            numeric, self._numbers(texts, [names[at] for at in numeric], is_fed)
        ):
            columns[at] = (at == time and self._long_counts(columns[at])) or numbers
        kept = [names[at] for at in columns]
        return pa.Table.from_arrays([*columns.values()], kept, metadata=schema.metadata)

    def _with_whole_time(
        self, batch: pa.RecordBatch, contents: list[Content], time: int | None
    ) -> dict[int, pa.Array]:
        """The columns by place. The time's other parts stay only if the user names them."""
        names, kinds = batch.schema.names, [content.kind for content in contents]
        columns = dict(enumerate(batch.columns))
        if time is not None and kinds[time] in TIMES:
            read = functools.cache(lambda at: self._read(names[at], contents[at], batch[at]))
            columns[time], parts = self._joiner.joined(time, batch, kinds, read)
            for at in {*parts} - {time}:
                if fold(names[at]) == fold(self.roles.target or "") != "":
                    cause = "is a part of the time. Do the header's names stand over their columns?"
                    raise Lasting(0, f"the target {cause}", names[at])
                if fold(names[at]) not in self.roles.named(names):
                    del columns[at]
        return columns

    def _trimmed(self, values: pa.Array) -> pa.Array:
        return cells.trimmed(values, self._contents.no_reading)

    def _read(self, name: str, content: Content, values: pa.Array) -> pa.Array:
        """Times and words."""
        kind, format = content.kind, content.format
        with naming(name):
            if kind not in TIMES:
                words = cells.trimmed(values, self._no_text) if kind else pa.nulls(len(values))
                return self._checked(name, words) if kind == WORDS else words
            if pa.types.is_temporal(values.type):
                return values
            text = self._trimmed(values)
            if format:
                moments = times.by_format(text, format)
                BadCell.at_first_lost(text, moments, f"does not fit --time-format {format}")
                return moments
            if kind == DATE:
                return self._dates(fold(name), text)
            spans = times.to_durations(text, self.options.time_zone)
            return spans if kind == DURATION else spans.view(times.OF_DAY)

    def _dates(self, name: str, text: pa.Array) -> pa.Array:
        """If they need an order, the whole log is searched for it."""
        zone = self.options.time_zone
        with contextlib.suppress(Ambiguous):
            return times.to_dates(text, self.date_orders.get(name) or self.options.date_order, zone)
        ahead = (
            later
            for block in map(self._with_named_time, self.look_ahead())
            for other, later in zip(block.cells.schema.names, block.cells.columns)
            if fold(other) == name and later.type == pa.string()
        )
        order = next(filter(None, map(times.date_order, itertools.chain([text], ahead))), None)
        dates, self.date_orders[name] = times.to_dates(text, order, zone), order
        return dates

    def _numbers(self, columns: list[pa.Array], names: list[str], is_fed: bool) -> list[pa.Array]:
        """The columns are read as one array, since a call costs more than a row."""
        if not columns:
            return []
        n, text = len(columns[0]), pa.concat_arrays(columns)
        try:
            mark = None if self.options.missing else self._mark
            if not mark or (numbers := numerals.plain(text, mark)) is None:
                text = self._trimmed(text)
                self._mark = self._mark or numerals.decimal_mark(text, self.delimiter)
                numbers = numerals.read(text, self._mark or ".")
            if codes := self.options.missing and self.options.missing_codes(self._mark or "."):
                found = numbers.to_numpy(zero_copy_only=False)
                numbers = pa.array(found, mask=np.isin(found, codes) | np.isnan(found))
            if is_fed:
                BadCell.at_first(pc.is_inf(numbers), text, "is infinite")
        except BadCell as bad:
            raise BadCell(bad.row % n, str(bad), names[bad.row // n]) from None
        return [numbers.slice(start, n) for start in range(0, len(numbers), n)]

    def _long_counts(self, values: pa.Array) -> pa.Array | None:
        with contextlib.suppress(pa.ArrowInvalid):
            whole = self._trimmed(values).cast(pa.int64())
            return whole if (pc.max(whole).as_py() or 0) >= LONG_COUNT else None
        return None

    def _checked(self, name: str, words: pa.Array) -> pa.Array:
        """Numbers would each become a category."""
        sampled = cells.samples(words), cells.samples(pc.unique(words))
        if any(map(cells.has_number, sampled)) and cells.kind_of(*sampled) == NUMBER:
            self._strays[name] += len(words) == 1
            is_number = pc.match_substring_regex(words, r"(?i)\d|^(true|false|.?inf)")
            cause = "is a number, after rows that held only words"
            error = Lasting if self._strays[name] >= STRAY_NUMBERS else BadCell
            remedy = "Name those with --missing, or use --categories"
            error.at_first(is_number, words, f"{cause}. {remedy}")
        self._strays[name] = 0
        return words
