"""From data frames, arrays and Arrow columns to a batch."""

import contextlib
from collections.abc import Collection, Hashable, Iterable, Mapping, Set
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..numeric.jit import Floats
from .batch import BadRow, Batch, Text
from .schema import to_number

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_ARRAYS = np.ndarray, list, tuple


def plain(column: Any) -> pa.Array:
    """One array, without the dictionary and view encodings that much of pyarrow mishandles."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
        chunks = [plain(chunk.dictionary).take(chunk.indices) for chunk in chunks]
        return pa.concat_arrays(chunks) if chunks else plain(pa.array([], kind.value_type))
    if pa.types.is_string_view(kind) or pa.types.is_large_string(kind):
        column = column.cast(pa.string())
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def numbers_of(column: Any, what: str) -> Floats:
    """`features.to_number` for an Arrow column."""
    if pa.types.is_float64(column.type):  # Even a cast that changes nothing slows a live row.
        return np.asarray(column.to_numpy(zero_copy_only=False))
    array = plain(column)
    kind, types = array.type, pa.types
    if types.is_date(kind):
        return numbers_of(array.cast(pa.timestamp("ms")), what)
    if types.is_timestamp(kind) or types.is_duration(kind) or types.is_time(kind):
        ticks, rate = array.view(f"int{kind.bit_width}"), _TICKS_PER_SECOND[kind.unit]
        if rate > 10**6:  # As Python's datetimes, which stop at microseconds
            ticks, rate = pc.divide(ticks, 1000), 10**6
        return numbers_of(ticks, what) / rate
    if types.is_decimal(kind):  # Through text, since the direct cast can be off in the last digit
        array = array.cast(pa.string())
    elif not (types.is_integer(kind) or types.is_floating(kind) or kind in (pa.bool_(), pa.null())):
        raise TypeError(f"{what} must hold numbers, not {kind}")
    return np.asarray(array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def feature_of(column: Any, name: Hashable) -> Floats | Text:
    array = plain(column)
    if not pa.types.is_string(array.type):
        return numbers_of(array, f"feature {name!r}")
    encoded = array.dictionary_encode()
    codes = encoded.indices.fill_null(-1).to_numpy().astype(np.int64)
    return Text(codes, encoded.dictionary.to_pylist())


def batch_of(X: Any, y: Any, w: Any, t: Any, learned: Collection[Hashable] = ()) -> Batch:
    """`X` is a frame; or an array, whose columns 0, 1, 2 ... must have the features `learned`."""
    columns: Iterable[tuple[Hashable, Any]]
    if isinstance(X, Mapping) or (isinstance(X, list) and X and isinstance(X[0], Mapping)):
        raise TypeError("X must be a frame or an array, not dicts: try pandas.DataFrame(X)")
    if isinstance(X, _ARRAYS):
        X = np.array(X, object) if isinstance(X, list | tuple) else X
        if X.ndim != 2:
            raise ValueError(
                f"X must have rows and columns, and not the shape {X.shape}. "
                "For a lone feature, use X.reshape(-1, 1)"
            )
        if lacking := [name for name in learned if name not in range(X.shape[1])]:
            raise ValueError(
                f"the model has learned the feature {lacking[0]!r}, and this array has only the "
                f"columns 0 to {X.shape[1] - 1}. For features with names, use a frame"
            )
        columns = enumerate((X if np.ma.isMaskedArray(X) else np.asarray(X)).T)
    else:
        X = nw.from_native(X, eager_only=True)
        columns = ((column.name, column) for column in X.iter_columns())
    features = {
        name: feature_of(_to_arrow(column, f"feature {name!r}"), name) for name, column in columns
    }
    n = len(X)
    return Batch(
        features,
        targets=_per_row(y, n, "the target y"),
        weights=_per_row(1.0 if w is None else w, n, "the weight w"),
        times=_per_row(t, n, "t"),
    )


def series_like(X: Any, values: Floats) -> Any:
    """A series in the frame's own backend, with a pandas frame's index; or an array."""
    if isinstance(X, _ARRAYS):
        return values
    frame = nw.from_native(X, eager_only=True)
    series = nw.new_series("prediction", values, backend=frame.implementation).to_native()
    if (index := nw.maybe_get_index(frame)) is not None:
        series.index = index
    return series


def frame_like(X: Any, **columns: Floats) -> Any:
    """The same, for a frame. An array's columns are the fields of a record array."""
    if isinstance(X, _ARRAYS):
        return np.rec.fromarrays(list(columns.values()), names=list(columns))  # type: ignore[call-overload]
    frame = nw.from_native(X, eager_only=True)
    native = nw.from_dict(columns, backend=frame.implementation).to_native()
    if (index := nw.maybe_get_index(frame)) is not None:
        native.index = index
    return native


def _per_row(values: Any, n: int, what: str) -> Floats:
    if isinstance(values, str) or not hasattr(values, "__len__"):
        return np.full(n, to_number(values, what))
    if isinstance(values, Mapping | Set) or len(getattr(values, "shape", "1")) != 1:
        raise TypeError(f"{what} must be one value for each row, not a {type(values).__name__}")
    if len(values) != n:
        raise ValueError(f"{what} has {len(values)} values for {n} rows")
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        values = _to_arrow(nw.from_native(values, series_only=True, pass_through=True), what)
    return numbers_of(values, what)


def _to_arrow(values: Any, what: str) -> Any:
    if isinstance(values, nw.Series) and not values.implementation.is_pandas():
        if values.dtype in (nw.Int128, nw.UInt128):  # Polars has them, and Arrow does not.
            return values.cast(nw.Float64).to_arrow()
        try:
            return values.to_arrow()
        except pa.ArrowInvalid:
            raise TypeError(f"{what} must hold numbers, not {values.dtype}") from None
    if isinstance(values, nw.Series):
        native = values.to_native()
        values = native.sparse.to_dense() if hasattr(native, "sparse") else native
    if not isinstance(values, list | tuple):  # pyarrow would read a list by its first item's type.
        with contextlib.suppress(pa.ArrowException, TypeError, OverflowError):
            return pa.array(values, from_pandas=True)
    numbers = []
    for row, value in enumerate(values):
        try:
            numbers.append(to_number(value, what))
        except (TypeError, ValueError) as error:
            raise BadRow(row, str(error)) from None
    return pa.array(numbers, pa.float64())
