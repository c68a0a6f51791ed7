"""Arrow and Parquet: their batches, and their columns as plain numbers, text and times."""

import contextlib
import functools
import json
import re
import uuid
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.feather
import pyarrow.parquet as pq

from streamlwr.inputs.frames import numbers_of, plain

from .block import TYPED, Block
from .findings import Findings
from .ipc import read_stream
from .names import Roles, fold, listed
from .options import TextOptions

_TEXTS = (pa.string(), pa.large_string(), pa.string_view())
_PERIODS = {"Y-DEC": "Y", "Q-DEC": "3M", "M": "M", "D": "D", "h": "h", "min": "m", "s": "s"}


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
        wanted = columnar.needed(schema) | {f.name for f in schema if _could_be_the_time(f.type)}
        yield columnar.checked(pa.Table.from_batches([], schema))
        names = None if len(wanted) == len(schema) or columnar.renames else list(wanted)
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
            file.seek(max(file.read(72).find(b"\xff" * 4), 0) if is_file_format else 0)
            for table in read_stream(file, str(path), findings.problems, columnar.checked):
                findings.share_done = file.tell() / size
                yield table
            return
        yield columnar.checked(pa.Table.from_batches([], reader.schema))
        for index in range(reader.num_record_batches):
            findings.share_done = (index + 1) / reader.num_record_batches
            yield columnar.checked(reader.get_batch(index))


def read_feather(path: Path, _: int, columnar: "Columnar", __: Findings) -> Iterator[pa.Table]:
    """Version 1, which is read whole. Version 2 is an Arrow file."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        table = pyarrow.feather.read_table(path)
    yield columnar.checked(table)


READERS = {"arrow": read_arrow, "feather": read_feather, "parquet": read_parquet}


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
    """Decodes the columns that are of use. The others become null, so that they stop nothing."""

    def __init__(self, roles: Roles, options: TextOptions) -> None:
        self._roles, self._categories, self._names = roles, options.categories, options.names
        self._codes = options.missing_codes()
        self._words = [word.lower() for word in (*options.missing, *listed(options.missing))]

    @property
    def renames(self) -> bool:
        return bool(self._names)

    def needed(self, schema: pa.Schema) -> set[str]:
        """The columns that are named, or that hold a field that is."""
        named = self._roles.named(schema.names) | {*map(fold, listed(self._roles.time or ""))}
        named |= {name[: dot.start()] for name in named for dot in re.finditer(r"\.", name)}
        return {
            name for name in schema.names if self._roles.features is None or fold(name) in named
        }

    def checked(self, batch: Any) -> pa.Table:
        batch.validate()  # Its lengths, since even making a table of it trusts them
        table = pa.table(batch)
        if self._names:
            if len(self._names) != table.num_columns:
                raise ValueError(
                    f"--names has {len(self._names)} names for {table.num_columns} columns"
                )
            table = table.rename_columns(self._names)
        needed = self.needed(table.schema)
        columns = [pa.nulls(len(table))] * table.num_columns
        for at, (name, column) in enumerate(zip(table.column_names, table.columns)):
            if name in needed or _could_be_the_time(column.type):
                with contextlib.suppress(*[] if name in needed else [pa.ArrowInvalid]):
                    column.validate(full=True)
                    columns[at] = column
        return pa.table(columns, names=table.column_names, metadata=table.schema.metadata)

    def block(self, table: pa.Table) -> Block:
        """In plain columns, with the user's word on categories and missing values."""
        index, periods = _from_pandas((table.schema.metadata or {}).get(b"pandas", b"{}"))
        while any(pa.types.is_struct(kind) for kind in table.schema.types):
            table = table.flatten()
        names, columns = table.column_names, []
        texts = {fold(name) for name in listed(self._categories, names)}
        time = fold(self._roles.time or index)
        for name, column in zip(names, map(_decoded, table.columns)):
            if periods and fold(name) == time:
                column = _starts_of_periods(column, periods.get(name, ""))
            column = self._without_missing(name, column) if self._words else column
            columns.append(column.cast(pa.string()) if fold(name) in texts else column)
        batch = pa.record_batch(columns, names=names, metadata={"index": index} if index else None)
        return Block(batch, range(1, len(batch) + 1), TYPED)

    def _without_missing(self, name: str, column: pa.Array) -> pa.Array:
        kind = column.type
        if kind == pa.string():
            found = pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(column)), pa.array(self._words))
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


@functools.lru_cache(16)
def _from_pandas(metadata: bytes) -> tuple[str, dict[str, str]]:
    """The name of a frame's index, if it is a column; and the length of each column of periods."""
    with contextlib.suppress(ValueError, LookupError, TypeError):  # Anyone may have written it.
        pandas = json.loads(metadata)
        index = next(iter(pandas["index_columns"]), "")
        kinds = {column["field_name"]: column["numpy_type"] for column in pandas["columns"]}
        found = {name: re.match(r"period\[\d*([\w-]+)", kind) for name, kind in kinds.items()}
        return index if isinstance(index, str) else "", {n: m[1] for n, m in found.items() if m}
    return "", {}


def _could_be_the_time(kind: pa.DataType) -> bool:
    return pa.types.is_temporal(kind) or kind in _TEXTS


def _starts_of_periods(column: pa.Array, length: str) -> pa.Array:
    """pandas counts them from 1970. Any other column is left as it is."""
    if length not in _PERIODS or column.type != pa.int64():
        return column
    starts = column.fill_null(0).to_numpy().astype(f"M8[{_PERIODS[length]}]").astype("M8[us]")
    return pa.array(starts, mask=np.asarray(column.is_null()))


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
