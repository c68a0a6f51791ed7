"""Arrays and tables as typed Arrow columns.

An Arrow file has one schema, whereas parts differ from model to model. So each row of the file
holds one array, or one field of a part, as a list in the column for its type.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

VALUES = {
    "floats": pa.float64(),
    "integers": pa.int64(),
    "text": pa.large_string(),
    "bytes": pa.large_binary(),
}
SCHEMA = pa.schema(
    {name: pa.string() for name in ("within", "part", "field", "type")}
    | {"shape": pa.list_(pa.int64())}
    | {name: pa.large_list(kind) for name, kind in VALUES.items()}
)
# These rows stand before a part's fields, and hold their number.
RECORDS, TABLE = "records", "table"


class Row(NamedTuple):
    part: str
    field: str | None
    type: str
    shape: tuple[int, ...]
    column: str  # One of VALUES
    values: Any  # Flat, from NumPy or Arrow


def rows_of(name: str, part: np.ndarray | pa.Table, field: str | None = None) -> list[Row]:
    """The rows of the file that hold a part."""
    if isinstance(part, pa.Table):
        schema = pa.array([part.schema.serialize().to_pybytes()], VALUES["bytes"])
        rows = [Row(name, None, TABLE, part.shape, "bytes", schema)]
        for title, column in zip(part.column_names, part.columns):
            rows.append(Row(name, title, str(column.type), (len(part),), *_widened(column)))
        return rows
    if (fields := part.dtype.names) is not None:
        rows = [Row(name, field, RECORDS, part.shape, "integers", np.array([len(fields)]))]
        for title in fields:
            rows += rows_of(name, part[title], title)
        return rows
    kind, column = _storage(part.dtype)
    values = pa.array([part.tobytes()], VALUES[column]) if column == "bytes" else part.ravel()
    return [Row(name, field, kind, part.shape, column, values)]


def batch_of(rows: list[Row]) -> pa.RecordBatch:
    parts, fields, kinds, shapes, columns, values = zip(*rows)
    labels = [pa.array(words, pa.string()) for words in ([""] * len(rows), parts, fields, kinds)]
    lists = [pa.array(shapes, SCHEMA.field("shape").type)]
    lengths, places = np.array([len(each) for each in values]), np.array(columns)
    for name, kind in VALUES.items():
        here, offsets = places == name, np.zeros(len(rows) + 1, np.int64)
        np.cumsum(lengths * here, out=offsets[1:])
        joined = _joined(list(itertools.compress(values, here.tolist())), kind)
        lists.append(pa.LargeListArray.from_arrays(pa.array(offsets), joined))
    return pa.RecordBatch.from_arrays(labels + lists, schema=SCHEMA)


def parts_of(batch: pa.RecordBatch) -> Iterator[tuple[str, str, Any]]:
    """The name, type and value of each part. A type that is not an array's gives its text."""
    batch.validate(full=True)
    labels = (batch[name].to_pylist() for name in ("part", "field", "type"))
    sizes, ends = batch["shape"].values.to_numpy().tolist(), batch["shape"].offsets.to_numpy()
    shapes = (tuple(sizes[a:b]) for a, b in itertools.pairwise(ends.tolist()))
    rows = enumerate(zip(*labels, shapes))
    lists = {name: batch[name] for name in VALUES}
    numbers = {
        name: (_to_numpy(lists[name].values), lists[name].offsets.to_numpy().tolist())
        for name in ("floats", "integers")
    }

    def read(at: int, kind: str, shape: tuple[int, ...]) -> Any:
        if kind == TABLE:
            schema = pa.ipc.read_schema(lists["bytes"][at][0].as_buffer())
            columns = [
                _narrowed(lists[_column_for(field.type)][place].values, field.type)
                for field, (place, _) in zip(schema, rows)
            ]
            return pa.Table.from_arrays(columns, schema=schema)
        if kind == RECORDS:
            fields = {
                field: read(place, inner, size)
                for place, (_, field, inner, size) in itertools.islice(rows, flat(at)[0])
            }
            described = tuple((k, v.dtype, v.shape[len(shape) :]) for k, v in fields.items())
            records = np.empty(shape, _record_type(described))
            for field, values in fields.items():
                records[field] = values
            return records
        if kind == "uint8":
            return np.frombuffer(lists["bytes"][at][0].as_buffer(), np.uint8).reshape(shape)
        if kind not in _COLUMNS:
            return lists["text"][at][0].as_py()
        return flat(at, _COLUMNS[kind]).astype(kind, copy=False).reshape(shape)

    def flat(at: int, column: str = "integers") -> Any:
        values, offsets = numbers[column]
        return values[offsets[at] : offsets[at + 1]]

    for at, (name, _, kind, shape) in rows:
        yield name, kind, read(at, kind, shape)


def text_row(name: str, kind: str, text: str) -> Row:
    return Row(name, None, kind, (), "text", pa.array([text], VALUES["text"]))


_COLUMNS = {f"float{bits}": "floats" for bits in (16, 32, 64)} | {
    name: "integers"
    for name in ("bool", "int8", "int16", "int32", "int64", "uint16", "uint32", "uint64")
}


@functools.cache
def _storage(dtype: np.dtype) -> tuple[str, str]:
    if dtype.name != "uint8" and dtype.name not in _COLUMNS:
        raise TypeError(f"cannot save an array of {dtype}: use numbers, or a pyarrow Table")
    return dtype.name, _COLUMNS.get(dtype.name, "bytes")


@functools.lru_cache
def _record_type(fields: tuple[Any, ...]) -> np.dtype:
    return np.dtype(list(fields))


def _joined(pieces: list[Any], kind: pa.DataType) -> pa.Array:
    """NumPy's NaN stands for what is unknown, which Arrow calls null."""
    runs = []
    for from_numpy, run in itertools.groupby(pieces, lambda piece: isinstance(piece, np.ndarray)):
        if from_numpy:
            values = np.concatenate(list(run), dtype=str(kind), casting="unsafe")
            runs.append(pa.array(values, from_pandas=True))
        else:
            runs += run
    return runs[0] if len(runs) == 1 else pa.concat_arrays([pa.nulls(0, kind), *runs])


def _to_numpy(values: pa.Array) -> np.ndarray:
    if values.null_count and values.type == VALUES["integers"]:  # Or all would become floats
        values = values.fill_null(0)
    return np.asarray(values.to_numpy(zero_copy_only=False))


def _column_for(kind: pa.DataType) -> str:
    types = pa.types
    kind = kind.value_type if types.is_dictionary(kind) else kind
    if types.is_floating(kind):
        return "floats"
    if types.is_integer(kind) or types.is_boolean(kind) or types.is_temporal(kind):
        return "integers"
    return "bytes" if "binary" in str(kind) else "text"


def _widened(column: pa.ChunkedArray) -> tuple[str, pa.Array]:
    name, values = _column_for(column.type), column.combine_chunks()
    values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    if pa.types.is_temporal(values.type):
        values = values.view(f"int{values.type.bit_width}")
    return name, values.cast(VALUES[name], safe=False)


def _narrowed(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_null(kind):
        return pa.nulls(len(values))
    if pa.types.is_dictionary(kind):
        return _narrowed(values, kind.value_type).dictionary_encode().cast(kind)
    if pa.types.is_temporal(kind):
        return values.cast(f"int{kind.bit_width}").view(kind)
    return values.cast(kind, safe=False)
