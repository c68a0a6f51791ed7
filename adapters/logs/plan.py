"""Settling what is done with each column of a log, so that its blocks only follow a plan.

A column holds what the user says, or else what its first values show. It is read if it is in use
or is a part of the time. In a typed format, only the time is read.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from . import cells, contents, time_columns
from .block import JSON, TYPED, Block
from .cells import DATE, NUMBER, READINGS, TIMES
from .contents import TEXT, UNKNOWN_TIME, Column, Content
from .findings import Ambiguous, BadCell, Findings, naming
from .names import Roles, fold, is_unnamed, listed
from .options import TextOptions
from .time_columns import TimeColumns

Settled = Mapping[tuple[str, pa.DataType], Content]  # By a column's folded name and its type


class Plan(NamedTuple):
    source: tuple[pa.Schema, str]  # The schema and delimiter of the blocks that it is for
    settled: Settled  # With the columns of earlier plans
    unsettled: list[Column]
    read: list[Column]
    time: TimeColumns | None
    kept: list[Column]

    def fits(self, block: Block) -> bool:
        batch = block.cells
        are_empty = (batch[column.at].null_count == len(batch) for column in self.unsettled)
        return self.source == (batch.schema, block.delimiter) and all(are_empty)


class Planner:
    def __init__(
        self, options: TextOptions, roles: Roles, known: Sequence[str], findings: Findings
    ) -> None:
        """`known` are a model's features, which stay features."""
        self._options, self._roles, self._findings = options, roles, findings
        self._time, self._known = roles.time and fold(roles.time), {*map(fold, known)}
        self.no_reading = pa.array([*cells.MISSING, *options.missing_words()])

    def plan(self, block: Block, earlier: Settled) -> Plan:
        schema, named = block.cells.schema, self._roles.named(block.cells.schema.names)
        columns, settled = self._columns(block, named, earlier)
        time = time_columns.find(schema, columns, self._time)
        parts = {*filter(None, time or ())}
        used = [c for c in columns if c in parts or self._is_used(c.name, named)]
        if not (earlier or time or any(c.content.kind == DATE for c in columns)):
            self._refuse_unknown_times(used)
        texts = [c for c in used if c.content.first.type == pa.string()]
        read = [c for c in texts if c in parts] if block.delimiter == TYPED else texts
        self._note(texts, {*read}, time)
        spent = parts - {time.whole} if time else parts
        kept = [c for c in columns if c not in spent or fold(c.name) in named]
        unsettled = [c for c in columns if c.content.kind is None]
        return Plan((schema, block.delimiter), settled, unsettled, read, time, kept)

    def _is_used(self, name: str, named: set[str]) -> bool:
        return fold(name) in named or (self._roles.features is None and not is_unnamed(name))

    def _columns(
        self, block: Block, named: set[str], earlier: Settled
    ) -> tuple[list[Column], Settled]:
        names, columns, settled = block.cells.schema.names, list[Column](), dict(earlier)
        texts = {fold(n) for n in (*listed(self._options.categories, names), self._roles.key) if n}
        for at, (name, values) in enumerate(zip(names, block.cells.columns)):
            key = fold(name)
            if key in texts and values.type == pa.string():
                content = Content(TEXT, first=values)
            elif (key, values.type) in settled:
                content = self._renewed(settled[key, values.type], values)
            else:
                follows_date = at > 0 and columns[-1].content.kind == DATE
                content = self._content(block, key, values, key in named, follows_date)
            if content.kind:
                settled[key, values.type] = content
            columns.append(Column(at, name, content))
        has_time = any(key == self._time for key, _ in settled)
        if self._time and not has_time and block.delimiter == JSON and self._findings.is_live:
            raise BadCell(0, "it has no time", str(self._roles.time))  # The first row sets roles.
        return columns, settled

    def _renewed(self, content: Content, values: pa.Array) -> Content:
        """A later file may put the clock of its dates in a column of its own."""
        if content.kind != DATE or self._findings.is_live or values.null_count == len(values):
            return content
        is_text = content.first.type == pa.string()
        return replace(content, first=self._text_of(values) if is_text else values)

    def _text_of(self, values: pa.Array) -> pa.Array:
        return cells.trimmed(values.cast(pa.string()), self.no_reading)

    def _content(
        self, block: Block, key: str, values: pa.Array, is_named: bool, follows_date: bool
    ) -> Content:
        is_time, is_typed = key == self._time, block.delimiter == TYPED
        if values.type != pa.string() and not (is_time and pa.types.is_integer(values.type)):
            return Content(contents.kind_of_type(values.type), first=values)
        text = self._text_of(values)
        is_live = self._findings.is_live and not is_typed
        if is_live and key == fold(self._roles.target or ""):
            return Content(NUMBER, first=text)
        found = contents.of_cells(text, is_live, follows_date)
        if self._time in (key, None):
            found = contents.as_time(text, found, self._options, is_time)
        is_taken = not is_time and (is_named or key in self._known)
        if is_taken and (found.kind == UNKNOWN_TIME or (is_typed and found.kind in TIMES)):
            found = Content(TEXT)
        # Whole numbers are text only if they spell a date, as 20230514 does.
        found.first = text if values.type == pa.string() or found.kind in TIMES else values
        return found

    def _refuse_unknown_times(self, columns: list[Column]) -> None:
        cause = "looks like a time, in a spelling that is not known. Give --time-format"
        if format := self._options.time_format:
            cause = f"does not fit --time-format {format}. Correct that"
        for _, name, content in columns:
            if content.kind == UNKNOWN_TIME:
                text, remedy = content.first, "or, for text, --categories"
                with naming(name):
                    Ambiguous.at_first(text.is_valid(), text, f"{cause}; {remedy}")

    def _note(self, texts: list[Column], read: set[Column], time: TimeColumns | None) -> None:
        for column in texts:
            is_unread = column.content.kind in READINGS and column not in read
            if note := "stays text" if is_unread else column.content.note:
                self._findings.note(f"column {column.name}", f"The column {column.name!r} {note}")
        if time and (time.day or time.half):
            names = " and ".join(repr(c.name) for c in (time.day, time.clock, time.half) if c)
            self._findings.note("joining", f"Joining {names}")
