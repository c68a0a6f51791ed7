"""Arrow and Parquet: their batches, and their columns as plain numbers, text and times."""

import re
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamlwr.inputs.frames import numbers_of, plain

from . import cells
from .findings import BadCell
from .ipc import read_stream
from .names import fold, listed
from .text import TextReader

_PANDAS_INDEX = re.compile(rb'"index_columns": \["([ -!#-~]*)"')

Batches = Iterator[tuple[pa.Table, float]]  # Each with the share of its file that is done
Used = Callable[[pa.Schema], list[bool]]


def read_parquet(path: Path, rows: int, used: Used) -> Batches:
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
        schema, done = parquet.schema_arrow, 0
        wanted = {name for name, is_used in zip(schema.names, used(schema)) if is_used}
        yield checked(empty(schema), used), 0.0
        names = None if len(wanted) == len(schema) else list(wanted)
        for batch in parquet.iter_batches(rows, columns=names):
            done += len(batch)
            if names is not None:
                found, blank = dict(zip(batch.schema.names, batch.columns)), pa.nulls(len(batch))
                columns = [found.get(name, blank) for name in schema.names]
                batch = pa.table(columns, names=schema.names, metadata=schema.metadata)
            yield checked(batch, used), done / max(parquet.metadata.num_rows, 1)
        if done != parquet.metadata.num_rows:
            raise ValueError(
                f"{path} is damaged: it gave {done} of its {parquet.metadata.num_rows} rows"
            )


def read_arrow(path: Path, problems: list[str], used: Used) -> Batches:
    with open(path, "rb") as file:
        size, is_file_format = path.stat().st_size, file.read(6) == b"ARROW1"
        try:
            reader = pa.ipc.open_file(file) if is_file_format else None
        except (pa.ArrowInvalid, OSError):
            problems.append(
                f"{path} has no footer: it was cut short, or its writer was never closed"
            )
            reader = None
        if reader is None:  # After its first bytes, the file format is a stream.
            file.seek(0)
            file.seek(max(file.read(72).find(b"\xff" * 4), 0))
            for table in read_stream(file, str(path), problems, lambda batch: checked(batch, used)):
                yield table, file.tell() / size
            return
        yield checked(empty(reader.schema), used), 0.0
        for index in range(reader.num_record_batches):
            yield checked(reader.get_batch(index), used), (index + 1) / reader.num_record_batches


def empty(schema: pa.Schema) -> pa.Table:
    return pa.Table.from_batches([], schema)


def checked(batch: Any, used: Used) -> pa.Table:
    """With the columns in use validated, and the others null, so that an odd one stops nothing."""
    table = pa.table(batch)
    if not all(flags := used(table.schema)):
        blank = pa.nulls(len(table))
        columns = [column if flag else blank for column, flag in zip(table.columns, flags)]
        table = pa.table(columns, names=table.column_names, metadata=table.schema.metadata)
    table.validate(full=True)
    return table


class Columnar:
    """Does for typed columns what a `TextReader` does for cells."""

    def __init__(self, text: TextReader, known: set[str]) -> None:
        """`known` are a model's features, which stay features."""
        self._text, self._roles, self._known = text, text.roles, known
        self._codes, self._words = text.options.missing_codes(), text.options.missing_words()
        self._words = [*self._words, *listed(text.options.missing)]

    def used(self, schema: pa.Schema) -> list[bool]:
        """For each column, whether it is named, holds a field that is, or could be the time."""
        if self._roles.features is None:
            return [True] * len(schema)
        named = self._roles.named(schema.names)
        named |= {name[: dot.start()] for name in named for dot in re.finditer(r"\.", name)}
        return [fold(field.name) in named or pa.types.is_temporal(field.type) for field in schema]

    def as_told(self, file: str, table: pa.Table) -> pa.Table:
        """Apply the user's word on categories, missing values and the time."""
        index = _PANDAS_INDEX.search((table.schema.metadata or {}).get(b"pandas", b""))
        while any(pa.types.is_struct(kind) for kind in table.schema.types):
            table = table.flatten()
        names, time = table.column_names, fold(self._roles.time or "")
        named = self._roles.named(names)
        texts = {fold(name) for name in listed(self._text.options.categories, names)}
        lacks_time = not time and not any(map(pa.types.is_timestamp, table.schema.types))
        columns = []
        for name, column in zip(names, table.columns):
            column = _decoded(column)
            if self._text.options.missing:
                column = self._without_missing(name, column)
            is_text, is_free = column.type == pa.string(), fold(name) not in named | self._known
            try:
                if fold(name) in texts:
                    column = column.cast(pa.string())
                elif (
                    time and fold(name) == time and (is_text or pa.types.is_integer(column.type))
                ) or (lacks_time and is_text and is_free):
                    column = self._as_time(name, column, is_needed=not is_free)
            except BadCell as bad:
                raise ValueError(f"{file}, column {name!r}: {bad}") from None
            columns.append(column)
        return pa.table(columns, names=names, metadata={"index": index[1]} if index else None)

    def _as_time(self, name: str, column: pa.Array, is_needed: bool) -> pa.Array:
        moments = self._text.as_time(name, column)
        if moments is not None and not is_needed:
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
