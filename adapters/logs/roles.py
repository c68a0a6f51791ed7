"""Giving a log's columns their roles: target, time, key and features."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamlwr.inputs.frames import numbers_of, plain

from .block import Block
from .cells import DATE, kind_of_type
from .clock import Clock, could_be_dates, within_a_day
from .columnar import widest
from .names import Columns, Roles, fold, is_unnamed, listed
from .options import TextOptions
from .sources import Log, Source
from .spelling import Spelling
from .time_columns import place_of_time
from .time_parts import parts_of_a_date

__all__ = ["FEATURE", "Roles", "RowReader"]

FEATURE = "x:"  # In a table of rows, the prefix that keeps features apart from our own columns
_STRING, _FLOAT = pa.string(), pa.float64()


class RowReader:
    """Reads a log as tables with the columns row, y, t, time, key, and one for each feature.

    `t` is in seconds, and `time` is as the log has it. Features are floats or strings.
    """

    def __init__(
        self,
        source: Source,
        roles: Roles,
        text: TextOptions | None,
        known: Sequence[str] = (),
        *,
        meets_duration: bool = False,
        follow: bool = False,
        on_idle: Callable[[], None] | None = None,
        prepare: Callable[[Block], Block] = lambda block: block,
        is_quiet: bool = False,
        may_be_empty: bool = False,
    ) -> None:
        """`known` are the features that a model already has, whose spelling is kept.

        `meets_duration` says that a duration, such as a delay, will be compared with the time. A
        time that is a bare number must then have a known unit. With `follow`, files and folders
        are read as they grow, until `log.is_wanted` is False or `pipe.STOP` is set. `on_idle` is
        called several times a second, from the reading thread, while a live log has nothing new.
        `prepare` may change each block before its text is read. A quiet reader gives no notes.
        """
        if isinstance(roles.features, str):
            roles = roles._replace(features=[roles.features])
        options = text or TextOptions()
        self.log, self.roles = Log(source, roles, options, known, follow, on_idle, is_quiet), roles
        self.file = ""  # Of the latest table
        self.text_features: dict[str, bool] = {}  # Whether each feature seen so far is text
        self._note, self._prepare = self.log.findings.note, prepare
        self._may_be_empty = may_be_empty
        self._tables = self.log.tables()
        self._optional: Collection[str] | None = None  # Until the roles are settled
        self._clock = Clock(self.log.findings, options.time_unit, meets_duration)
        self._spelling = {fold(name): name for name in known}
        self._types: dict[str, pa.DataType] = {}
        self._names: list[str] = []  # Of the latest table, to which the places below belong
        self._role_places: list[int | None] = []
        self._feature_places: dict[str, int] = {}
        self._seen: dict[str, str] = {}  # The names of all tables so far, by their folded form
        self._first_cells: pa.RecordBatch | None = None
        self.log.text.prepare = self._untyped

    @functools.cached_property
    def first(self) -> tuple[str, pa.Table]:
        """The first file that has rows, and its first table; or else the last that has a header."""
        found = None
        for found in self._tables:
            if len(found[1]):
                break
        if found is None:
            raise self._no_rows()
        return found

    def settle(self, roles: Roles, optional: Collection[str] = (), finds_time: bool = True) -> None:
        """Take the first file's spelling of the names, and its timestamps if it has just one.

        Reading does this by itself, unless it has been done. The log may lack the columns whose
        folded names are `optional`.
        """
        (file, table), self._optional = self.first, optional
        names = table.column_names
        columns = Columns(names, file)
        target, features, time, key = roles
        target, time, key = (self._find(columns, name) or name for name in (target, time, key))
        for name in listed(self.log.text.options.categories, names):
            self._find(columns, name)
        if features is not None:
            found = (self._find(columns, name) or name for name in listed(features, names))
            features = list(dict.fromkeys(found))
            if target in features:
                raise ValueError(f"{target!r} is the target, so it cannot be a feature too")
        if target is not None and target in (time, key):
            raise ValueError(f"{target!r} is the target, so it cannot be the time or the key too")
        if time is None and finds_time:
            time = self._lone_time(table, (target, key))
        self.roles = Roles(target, features, time, key)

    def originals(self) -> Iterator[tuple[pa.Table, dict[str, Any]]]:
        """Each table of rows, with its features as the log has them."""
        if self._optional is None:
            self.settle(self.roles)
        start, has_targets = 0, False
        for name, table in itertools.chain([self.first], self._tables):
            if not len(table):
                continue
            try:
                self.file, rows = name, self._rows(name, table, start)
            except (TypeError, pa.ArrowException) as error:
                raise ValueError(f"{name}: {error}") from None
            has_targets = has_targets or bool(np.isfinite(rows[0]["y"].to_numpy()).any())
            yield rows
            start += len(table)
        self._clock.check_order()
        if self.roles.key is None:
            self._clock.check_days(self.roles.time)
        if not start and not self._may_be_empty:
            raise self._no_rows()
        self._check_all_were_seen()
        cause = ". Formulas have none until a spreadsheet saves them" * self.log.has_workbook
        if not has_targets and self.roles.target and fold(self.roles.target) in self._seen:
            self._note("no targets", f"The target {self.roles.target!r} has no values{cause}")
        if empty := [name for name in self._feature_places if name not in self.text_features]:
            self._note("no values", f"There are no values of {', '.join(empty):.300}{cause}")

    def _no_rows(self) -> ValueError:
        return ValueError("; ".join(["the log has no rows", *self.log.problems]))

    @property
    def is_dated(self) -> bool:
        """Whether the time is a date, and not a count of seconds."""
        kind = self._types.get("time", pa.null())
        return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))

    @property
    def time_spelling(self) -> Spelling | None:
        """Once there have been rows with a time."""
        if self._first_cells is None or self.roles.time is None:
            return None
        return Spelling.of(self._first_cells, self.roles.time, self.log.text.options)

    def _untyped(self, block: Block) -> Block:
        block = self._prepare(block)
        if self._first_cells is None and len(block.lines):
            self._first_cells = block.cells
        return block

    def __iter__(self) -> Iterator[pa.Table]:
        return (rows for rows, _ in self.originals())

    def _find(self, columns: Columns, wanted: str | None) -> str | None:
        """A field of JSON Lines may be absent from any line, so it is missed only at the end."""
        if wanted is None:
            return None
        may_lack = self.log.format == "jsonl" or fold(wanted) in (self._optional or ())
        return None if may_lack and wanted not in columns else columns.find(wanted)

    def _check_all_were_seen(self) -> None:
        target, features, time, key = self.roles
        columns = Columns([*self._seen.values()], "the log")
        named = filter(None, (target, time, key, *(features or ())))
        for wanted in (name for name in named if fold(name) not in (self._optional or ())):
            try:
                columns.find(wanted)
            except ValueError as error:
                if not self.log.is_live:
                    raise
                self.log.problems.append(str(error))

    def _lone_time(self, table: pa.Table, taken: tuple[str | None, ...]) -> str | None:
        schema = table.schema
        is_spare = (f.name in taken or pa.types.is_date(f.type) for f in schema)
        kinds = [None if spare else kind_of_type(k) for k, spare in zip(schema.types, is_spare)]
        if (at := place_of_time(schema, kinds, None)) is not None:
            self._note("time", f"Using {schema[at].name!r} as the time. Name another with --time")
            return str(schema[at].name)
        if DATE in kinds:
            self._note("time", "Several columns are timestamps. Name the time with --time")
        if parts := ",".join(parts_of_a_date(table)):
            self._note("time", f"If {parts} hold the date, give --time {parts} and any clock's")
        for name, column in zip(schema.names, table.columns):
            if name not in taken and could_be_dates(column):
                self._note("time", f"{name!r} rises as dates do. If it is the time, give --time")
        return None

    def _place(self, file: str, table: pa.Table) -> None:
        """Find the roles among a table's columns."""
        names = self._names = table.column_names
        columns, places = Columns(names, file), {name: at for at, name in enumerate(names)}
        self._seen |= {fold(name): name for name in names}
        target, features, time, key = self.roles
        taken = [self._find(columns, name) for name in (target, time, key)]
        self._role_places = [None if name is None else places[name] for name in taken]
        if features is None:
            features = [f.name for f in table.schema if f.name not in taken and self._is_feature(f)]
        self._feature_places = {}
        for wanted in features:
            if (found := self._find(columns, wanted)) is not None:
                spelling = self._spelling.setdefault(fold(wanted), wanted)
                self._feature_places[wanted if spelling in places else spelling] = places[found]

    def _is_feature(self, field: pa.Field) -> bool:
        """Whether a column that nobody named is one."""
        name, kind = field.name, field.type
        if is_unnamed(name):
            self._note(f"unnamed {name}", f"Leaving out a column that has no name, {name!r}")
        elif pa.types.is_nested(kind) or "binary" in str(kind) or pa.types.is_interval(kind):
            self._note(f"odd {name}", f"Leaving out {name!r}, which holds {kind}")
        else:
            return True
        return False

    def _rows(self, file: str, table: pa.Table, start: int) -> tuple[pa.Table, dict[str, Any]]:
        if table.column_names != self._names:
            self._place(file, table)
        n, roles, arrays = len(table), self.roles, table.columns
        y, time, key = (
            pa.nulls(n) if at is None else plain(arrays[at]) for at in self._role_places
        )
        columns: dict[str, Any] = {"row": np.arange(start, start + n)}
        columns["y"] = numbers_of(y, f"the target {roles.target!r}")
        seconds = numbers_of(time, f"the time {roles.time!r}")
        columns["t"] = self._clock.seconds(seconds, roles.time or "", time.type)
        if roles.time is not None:
            if pa.types.is_time(time.type):
                time = within_a_day(time)
            elif pa.types.is_duration(time.type) and self.log.has_text:  # Or it prints as ticks.
                time = pa.array(seconds, from_pandas=True)
            columns["time"] = self._as_before("time", roles.time, time)
        if roles.key is not None:
            columns["key"] = self._as_before("key", roles.key, key)
        features = {name: arrays[at] for name, at in self._feature_places.items()}
        for name, column in features.items():
            columns[FEATURE + name] = self._feature(name, column)
        arrays = [
            pa.array(c, from_pandas=False) if isinstance(c, np.ndarray) else c
            for c in columns.values()
        ]
        return pa.Table.from_arrays(arrays, list(columns)), features

    def _feature(self, name: str, column: Any) -> Any:
        kind, unknown = column.type, column.null_count
        if unknown == len(column):
            return pa.nulls(unknown)
        is_text = kind == _STRING
        if self.text_features.setdefault(name, is_text) != is_text:
            raise TypeError(f"the column {name!r} holds both text and numbers: see --categories")
        if is_text or (kind == _FLOAT and not unknown):
            return column
        return numbers_of(column, f"the column {name!r}")

    def _as_before(self, role: str, name: str, column: Any) -> Any:
        """Output has one type for a column, whatever the files have."""
        if role not in self._types:
            self._types[role] = self._lasting_type(role, name, column.type)
        kind = self._types[role]
        try:
            return column if column.type == kind else column.cast(kind)
        except pa.ArrowException as error:
            cause = f"the {role} {name!r} is {column.type} here, but was {kind} before: {error}"
            raise TypeError(cause) from None

    def _lasting_type(self, role: str, name: str, kind: pa.DataType) -> pa.DataType:
        kind = widest(kind, self.log.types_of(name))
        if self.log.has_text and role == "key":  # As the text files will have it
            return _STRING
        if pa.types.is_null(kind):
            return _STRING if role == "key" else pa.timestamp("us")
        if pa.types.is_timestamp(kind) and kind.unit != "ns" and len(self.log.files) > 1:
            return pa.timestamp("us", kind.tz)
        if self.log.has_text and pa.types.is_integer(kind) and not self._clock.is_fine:
            return _FLOAT
        return kind
