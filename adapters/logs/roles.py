"""Giving a log's columns their roles: target, time, key and features."""

import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamlwr.inputs.frames import numbers_of

from . import cells
from .clock import Clock
from .names import Columns, fold, listed
from .sources import Log, Source
from .text import TextOptions, TextReader

FEATURE = "x:"  # In a table of rows, the prefix that keeps features apart from our own columns
_CODE = r"[-+]?(\d+\.?\d*([eE][-+]?\d+)?|inf)"
logger = logging.getLogger("streamlwr")


class Roles(NamedTuple):
    """Column names. `features` is None for every column that has no other role."""

    target: str | None
    features: Sequence[str] | None
    time: str | None
    key: str | None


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
    ) -> None:
        """`known` are the features that a model already has, whose spelling is kept.

        `meets_duration` says that a duration, such as a delay, will be compared with the time. A
        time that is a bare number must then have a known unit.
        """
        if isinstance(roles.features, str):
            roles = roles._replace(features=[roles.features])
        named = [name for name in (roles.target, roles.time, roles.key) if name]
        named += [*(roles.features or ()), *listed(roles.features or ())]
        all_used = roles.features is None
        reader = TextReader(text or TextOptions(), named, roles.time, roles.key, all_used)
        self._clock = Clock(reader.problems, reader.options.time_unit, meets_duration)
        self.log, self.roles = Log(source, reader), roles
        self.text_features: dict[str, bool] = {}  # Whether each feature seen so far is text
        self._spelling = {fold(name): name for name in known}
        self._types: dict[str, pa.DataType] = {}

    def originals(self) -> Iterator[tuple[pa.Table, dict[str, Any]]]:
        """Each table of rows, with its features as the log has them."""
        start, settled, empty = 0, False, None
        for name, table in self.log.tables():
            if not len(table):
                empty = name, table
                continue
            table = self._as_told(name, table)
            if not settled:
                self._settle(name, table)
            settled = True
            try:
                yield self._rows(name, table, start)
            except (TypeError, pa.ArrowException) as error:
                raise ValueError(f"{name}: {error}") from None
            start += len(table)
        self._clock.check_order()
        if not settled:
            if empty:
                self._settle(*empty)
            raise ValueError("; ".join(["the log has no rows", *self.log.problems]))

    @property
    def is_dated(self) -> bool:
        """Whether the time is a date, and not a count of seconds."""
        kind = self._types.get("time", pa.null())
        return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))

    def __iter__(self) -> Iterator[pa.Table]:
        return (rows for rows, _ in self.originals())

    def _as_told(self, file: str, table: pa.Table) -> pa.Table:
        """Apply the user's word on categories, missing values and the time, in any format."""
        options = self.log.text.options
        categories = Columns(table.column_names, file).find_all(options.categories)
        codes = [float(word) for word in listed(options.missing) if re.fullmatch(_CODE, word)]
        for at, (name, column) in enumerate(zip(table.column_names, table.columns)):
            kind = column.type
            if codes and (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
                column = pc.if_else(np.isin(numbers_of(column, name), codes), None, column)
            if name in categories:
                column = column.cast(pa.string())
            elif pa.types.is_string(kind) and fold(name) == fold(self.roles.time or ""):
                try:
                    if options.time_format:
                        column = pc.strptime(column, options.time_format, "us")
                    else:
                        column = cells.to_dates(name, column.combine_chunks(), options.date_order)
                except cells.BadCell as bad:
                    raise ValueError(f"{file}, column {name!r}: {bad}") from None
            table = table.set_column(at, name, column)
        return table

    def _settle(self, name: str, table: pa.Table) -> None:
        """Take the first file's spelling of the names, and its timestamps if it has just one."""
        target, features, time, key = self.roles
        target, time, key = (_find(table, wanted, name) for wanted in (target, time, key))
        if features is not None:
            features = Columns(table.column_names, name).find_all(features)
            if target in features:
                raise ValueError(f"{target!r} is the target, so it cannot be a feature too")
        if target is not None and target in (time, key):
            raise ValueError(f"{target!r} is the target, so it cannot be the time or the key too")
        stamps = [field.name for field in table.schema if pa.types.is_timestamp(field.type)]
        if time is None and len(stamps) == 1 and stamps[0] not in (target, key):
            time = stamps[0]
            logger.info("Using %r as the time: it is the only timestamp column.", time)
        elif time is None and len(stamps) > 1:
            logger.info("Using no time, as several columns are timestamps. Name one with --time.")
        self.roles = Roles(target, features, time, key)

    def _rows(self, name: str, table: pa.Table, start: int) -> tuple[pa.Table, dict[str, Any]]:
        target, time, key = (
            _find(table, wanted, name)
            for wanted in (self.roles.target, self.roles.time, self.roles.key)
        )
        columns: dict[str, Any] = {"row": np.arange(start, start + len(table))}
        for ours, theirs, role in (("y", target, "target"), ("t", time, "time")):
            column = pa.nulls(len(table)) if theirs is None else table[theirs]
            columns[ours] = numbers_of(column, f"the {role} {theirs!r}")
        is_bare = time is not None and not pa.types.is_temporal(table[time].type)
        columns["t"] = self._clock.seconds(columns["t"], time, is_bare)
        for ours, theirs in (("time", time), ("key", key)):
            if theirs is not None:
                columns[ours] = self._as_before(ours, theirs, table[theirs])
        features = {}
        others = [column for column in table.column_names if column not in (target, time, key)]
        for wanted in others if self.roles.features is None else self.roles.features:
            found = _find(table, wanted, name)
            spelling = self._spelling.get(fold(wanted), wanted)
            feature = wanted if spelling in table.column_names else spelling
            self._spelling.setdefault(fold(wanted), wanted)
            features[feature] = table[found]
            columns[FEATURE + feature] = self._feature(feature, table[found])
        return pa.table(columns), features

    def _feature(self, name: str, column: Any) -> Any:
        if column.null_count == len(column):
            return pa.nulls(len(column))
        is_text = pa.types.is_string(column.type)
        if self.text_features.setdefault(name, is_text) != is_text:
            raise TypeError(f"the column {name!r} holds both text and numbers: see --categories")
        return column if is_text else numbers_of(column, f"the column {name!r}")

    def _as_before(self, role: str, name: str, column: Any) -> Any:
        """Output has one type for a column, whatever the files have."""
        kind = column.type
        if pa.types.is_null(kind):
            kind = pa.string() if role == "key" else pa.timestamp("us")
        elif pa.types.is_timestamp(kind) and kind.unit != "ns" and len(self.log.files) > 1:
            kind = pa.timestamp("us", kind.tz)
        elif self.log.text.files and role == "key":  # As the text files will have it
            kind = pa.string()
        elif self.log.text.files and pa.types.is_integer(kind) and not self._clock.is_fine:
            kind = pa.float64()
        kind = self._types.setdefault(role, kind)
        try:
            return column.cast(kind)
        except pa.ArrowException as error:
            cause = f"the {role} {name!r} is {column.type} here, but was {kind} before: {error}"
            raise TypeError(cause) from None


def _find(table: pa.Table, wanted: str | None, file: str) -> str | None:
    if wanted is None:
        return None
    names = table.column_names
    found = [n for n in names if n == wanted] or [n for n in names if fold(n) == fold(wanted)]
    if len(found) != 1:
        how_many = "several columns named" if found else "no column"
        raise ValueError(f"{file} has {how_many} {wanted!r}. Its columns are: {', '.join(names)}")
    return str(found[0])


def iter_arrow(
    source: Source,
    target: str,
    features: Sequence[str] | None = None,
    time: str | None = None,
    text: TextOptions | None = None,
) -> Iterator[tuple[Any, ...]]:
    """A log as a River stream: (x, y), or (x, y, {"t": t}) if it has a time.

    A log with exactly one timestamp column has that as its time. Rows without a target are skipped.
    """
    reader = RowReader(source, Roles(target, features, time, None), text)
    for rows, originals in reader.originals():
        columns = [_to_python(column) for column in originals.values()]
        times = None
        if reader.roles.time:
            seconds = pa.array(rows["t"].to_numpy(), from_pandas=True)
            times = _to_python(rows["time"] if reader.is_dated else seconds)
        for at, (y, *values) in enumerate(zip(rows["y"].to_pylist(), *columns)):
            if y == y:
                x = dict(zip(originals, values))
                yield (x, y) if times is None else (x, y, {"t": times[at]})
    for problem in reader.log.problems:
        warnings.warn(problem, stacklevel=2)


def _to_python(column: Any) -> list[Any]:
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    elif pa.types.is_decimal(column.type):  # River's arithmetic mixes features with floats.
        column = pa.array(numbers_of(column, "a decimal"), from_pandas=True)
    return list(column.to_pylist())
