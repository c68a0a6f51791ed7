"""Rows by column, outside Arrow: a call into it costs more than a lone live row's arithmetic."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from streamlwr.numeric.jit import Ints

from ..logs.cells import as_text

# Numbers and booleans are NumPy arrays. Anything else, and the time and the key, are Arrow arrays.
ByColumn = dict[str, Any]
_IN_NUMPY = pa.float64(), pa.int64(), pa.bool_()


def columns_of(table: pa.Table) -> ByColumn:
    columns = {}
    for name, column in zip(table.column_names, table.columns):
        array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        is_plain = name not in ("time", "key") and array.type in _IN_NUMPY
        columns[name] = array.to_numpy(zero_copy_only=False) if is_plain else array
    return columns


def table_of(columns: ByColumn) -> pa.Table:
    """With null for NaN."""
    return pa.table({name: _in_arrow(column) for name, column in columns.items()})


def taken(columns: ByColumn, rows: np.ndarray | slice) -> ByColumn:
    """`rows` are a slice, or their numbers."""
    if isinstance(rows, slice):
        return {name: column[rows] for name, column in columns.items()}
    return {name: column.take(rows) for name, column in columns.items()}


def appended(first: ByColumn, second: ByColumn) -> ByColumn:
    """A feature that one of them lacks is unknown there."""
    both, sizes = ByColumn(), (len(first["row"]), len(second["row"]))
    for name in first | second:
        parts: list[Any] = [first.get(name), second.get(name)]
        if all(isinstance(part, np.ndarray) for part in parts):
            both[name] = np.concatenate(parts)
        else:
            arrays = [pa.nulls(n) if p is None else _in_arrow(p) for p, n in zip(parts, sizes)]
            tables = [pa.table({name: array}) for array in arrays]
            both |= columns_of(pa.concat_tables(tables, promote_options="default"))
    return both


def places_by_key(keys: pa.Array) -> dict[str | None, Ints]:
    """The numbers of each key's rows, with the keys as text and in the order in which they come."""
    if len(keys := as_text(keys)) == 1:  # Someone is waiting for a live row's answer.
        return {keys[0].as_py(): np.zeros(1, np.int64)}
    coded = keys.dictionary_encode("encode")
    codes = coded.indices.to_numpy()
    order, edges = np.argsort(codes, kind="stable"), np.bincount(codes).cumsum().tolist()
    places = (order[start:stop] for start, stop in pairwise([0, *edges]))
    return dict(zip(coded.dictionary.to_pylist(), places))


def mask_of(columns: ByColumn, name: str) -> np.ndarray:
    """A column of booleans that holds for every row unless a join has added it."""
    return np.asarray(columns[name]) if name in columns else np.ones(len(columns["row"]), bool)


def _in_arrow(column: Any) -> pa.Array:
    return pa.array(column, from_pandas=True) if isinstance(column, np.ndarray) else column
