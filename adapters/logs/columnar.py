"""Arrow and Parquet: their batches, and their columns as plain numbers, text and times."""

import contextlib
import re
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamlwr.inputs.frames import numbers_of, plain

from . import cells
from .findings import BadCell, Findings
from .ipc import read_stream
from .names import fold, listed
from .text import TextReader

NEEDED, POSSIBLE = "needed", "possible"
_TEXTS = (pa.string(), pa.large_string(), pa.string_view())
_PANDAS_INDEX = re.compile(rb'"index_columns": \["([ -!#-~]*)"')


def read_parquet(
    path: Path, rows: int, columnar: "Columnar", findings: Findings
) -> Iterator[pa.Table]:
    try:
        parquet = pq.ParquetFile(
            path, pre_buffer=False, buffer_size=2**20, page_checksum_verification=True
        )
    except pa.ArrowInvalid as error:
        raise ValueError(
            f"{path} is Parquet without a sound footer, so no row of it can be read. "
            "It was cut short, or its writer was never closed"
        ) from error
    with parquet:
        schema, done, total = parquet.schema_arrow, 0, parquet.metadata.num_rows
        wanted = {name for name, is_used in zip(schema.names, columnar.uses(schema)) if is_used}
        yield columnar.checked(pa.Table.from_batches([], schema))
        names = None if len(wanted) == len(schema) else list(wanted)
        for batch in parquet.iter_batches(rows, columns=names):
            done += len(batch)
            batch.validate()
            if names is not None:
                found, blank = dict(zip(batch.schema.names, batch.columns)), pa.nulls(len(batch))
                columns = [found.get(name, blank) for name in schema.names]
                batch = pa.table(columns, names=schema.names, metadata=schema.metadata)
            findings.share_done = done / max(total, 1)
            yield columnar.checked(batch)
        if done != total:
            raise ValueError(f"{path} is damaged: it gave {done} of its {total} rows")


def read_arrow(path: Path, _: int, columnar: "Columnar", findings: Findings) -> Iterator[pa.Table]:
    with open(path, "rb") as file:
        size, is_file_format = path.stat().st_size, file.read(6) == b"ARROW1"
        try:
            reader = pa.ipc.open_file(file) if is_file_format else None
        except (pa.ArrowInvalid, OSError):
            cause = "it was cut short, or its writer was never closed"
            findings.problems.append(f"{path} has no footer: {cause}")
            reader = None
        if reader is None:  # After its first bytes, the file format is a stream.
            file.seek(0)
            file.seek(max(file.read(72).find(b"\xff" * 4), 0))
            for table in read_stream(file, str(path), findings.problems, columnar.checked):
                findings.share_done = file.tell() / size
                yield table
            return
        yield columnar.checked(pa.Table.from_batches([], reader.schema))
        for index in range(reader.num_record_batches):
            findings.share_done = (index + 1) / reader.num_record_batches
            yield columnar.checked(reader.get_batch(index))


READERS = {"arrow": read_arrow, "parquet": read_parquet}


def widest(kind: pa.DataType, others: set[pa.DataType]) -> pa.DataType:
    """The type that holds a column of this kind, and as many of the others as one can."""
    for other in others:
        other = _decoded(pa.nulls(0, other)).type
        if pa.types.is_date(kind) and pa.types.is_timestamp(other):
            kind = other
        with contextlib.suppress(pa.ArrowException):
            schemas = [pa.schema({"": kind}), pa.schema({"": other})]
            kind = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    return kind


class Columnar:
    """Does for typed columns what a `TextReader` does for cells."""

    def __init__(self, text: TextReader, known: set[str]) -> None:
        """`known` are a model's features, which stay features."""
        self._text, self._roles, self._known = text, text.roles, known
        self._are_times: dict[str, bool] = {}  # Of the string columns that nobody named
        self._codes = text.options.missing_codes()
        self._words = [*text.options.missing, *listed(text.options.missing)]

    def uses(self, schema: pa.Schema) -> list[str | None]:
        """For each column: NEEDED, or POSSIBLE if it could be the time, or None."""
        if self._roles.features is None:
            return [NEEDED] * len(schema)
        named = self._roles.named(schema.names)
        named |= {name[: dot.start()] for name in named for dot in re.finditer(r"\.", name)}
        texts = _TEXTS if self._seeks_time_in_text(schema) else ()
        return [
            NEEDED
            if fold(name) in named
            else POSSIBLE
            if pa.types.is_temporal(kind) or kind in texts
            else None
            for name, kind in zip(schema.names, schema.types)
        ]

    def checked(self, batch: Any) -> pa.Table:
        """With the columns in use validated and the others null, so that those stop nothing."""
        batch.validate()  # Its lengths, since even making a table of it trusts them
        table, columns = pa.table(batch), []
        for column, use in zip(table.columns, self.uses(table.schema)):
            try:
                if use:
                    column.validate(full=True)
            except pa.ArrowInvalid:
                if use == NEEDED:
                    raise
                use = None
            columns.append(column if use else pa.nulls(len(table)))
        return pa.table(columns, names=table.column_names, metadata=table.schema.metadata)

    def as_told(self, file: str, table: pa.Table) -> pa.Table:
        """Apply the user's word on categories, missing values and the time."""
        index = _PANDAS_INDEX.search((table.schema.metadata or {}).get(b"pandas", b""))
        while any(pa.types.is_struct(kind) for kind in table.schema.types):
            table = table.flatten()
        names, time = table.column_names, self._roles.time and fold(self._roles.time)
        taken = self._roles.named(names) | self._known
        texts = {fold(name) for name in listed(self._text.options.categories, names)}
        seeks_time, columns = self._seeks_time_in_text(table.schema), []
        for name, column in zip(names, table.columns):
            column = _decoded(column)
            if self._words:
                column = self._without_missing(name, column)
            is_text = column.type == pa.string()
            if fold(name) in texts:
                column = column.cast(pa.string())
            elif fold(name) == time and (is_text or pa.types.is_integer(column.type)):
                column = self._as_time(file, name, column, is_named=True)
            elif seeks_time and is_text and fold(name) not in taken:
                column = self._as_time(file, name, column, is_named=False)
            columns.append(column)
        return pa.table(columns, names=names, metadata={"index": index[1]} if index else None)

    def _seeks_time_in_text(self, schema: pa.Schema) -> bool:
        """Whether strings may hold the time or a half of it, as a CSV file's do in pandas."""
        if self._roles.time is None:
            return not any(map(pa.types.is_timestamp, schema.types))
        return any(fold(f.name) == fold(self._roles.time) and f.type in _TEXTS for f in schema)

    def _as_time(self, file: str, name: str, column: pa.Array, is_named: bool) -> pa.Array:
        if not is_named and not self._are_times.get(name, True):
            return column
        try:
            moments = self._text.as_time(name, column)
        except BadCell as bad:
            if is_named or name in self._are_times:
                raise ValueError(f"{file}, column {name!r}: {bad}") from None
            self._text.findings.note(f"dates {name}", f"Keeping {name!r} as text, as {bad}")
            moments = None
        if not is_named and column.null_count < len(column):
            self._are_times[name] = moments is not None
            if moments is not None:
                self._text.findings.note(f"dates {name}", f"Reading the text of {name!r} as times")
        return column if moments is None else moments

    def _without_missing(self, name: str, column: pa.Array) -> pa.Array:
        kind = column.type
        if kind == pa.string():
            words = pa.array([word.lower() for word in self._words], pa.string())
            found = cells.without(pc.utf8_trim_whitespace(column), words).is_null()
        elif pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind):
            # A code was rounded to the column's precision when it was stored.
            with np.errstate(over="ignore"):
                codes = np.array(
                    self._codes, f"f{kind.byte_width}" if pa.types.is_floating(kind) else "f8"
                )
            found = pa.array(np.isin(numbers_of(column, name), codes))
        else:
            return column
        return column.take(pa.array(np.arange(len(column)), mask=np.asarray(found)))


def _decoded(column: Any) -> pa.Array:
    if pa.types.is_run_end_encoded(column.type):
        return _decoded(pc.run_end_decode(column))
    column = plain(column)
    if not isinstance(kind := column.type, pa.BaseExtensionType):
        return column
    if kind == pa.uuid():
        values = column.storage.to_pylist()
        return pa.array([value and str(uuid.UUID(bytes=value)) for value in values], pa.string())
    return column.storage.cast(pa.bool_()) if kind == pa.bool8() else _decoded(column.storage)
