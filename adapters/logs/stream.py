"""A log as a stream for any River model."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from streamlwr.inputs.frames import numbers_of, plain
from streamlwr.inputs.schema import Code

from .clock import within_a_day
from .names import is_listed
from .options import TextOptions
from .roles import Roles, RowReader
from .sources import Source


class Row(dict[str, Any]):
    """Features that also answer to the name of the time, which is none of them.

    River's `moment="when"` reads `x["when"]`, while its models go through the items.
    """

    def __init__(self, features: dict[str, Any], time: str, moment: Any) -> None:
        super().__init__(features)
        self._time, self._moment = time, moment

    def __missing__(self, name: str) -> Any:
        if name != self._time:
            raise KeyError(name)
        return self._moment


def iter_arrow(
    source: Source,
    target: str,
    features: Sequence[str] | None = None,
    time: str | None = None,
    text: TextOptions | None = None,
) -> Iterator[tuple[Any, ...]]:
    """Read a log as a stream for any River model.

    Parameters
    ----------
    source
        A file, a folder, a list of them, a data frame or an Arrow reader.
    target
        The column to predict. Rows without it are skipped.
    features
        By default, all columns but the target and the time. Unknown values are left out of x.
    time
        The column of times; by default, a lone timestamp. River's `moment=` finds it by its name.
    text
        What the log cannot tell.

    Yields
    ------
    Each row as `(x, y)`, or as `(x, y, {"t": t})` if `time` is named.

    Examples
    --------
    >>> log = pa.table({"load": [2.0, None], "speed": [5.0, 6.0], "y": [1.0, 3.0]})
    >>> list(iter_arrow(log, "y"))
    [({'load': 2.0, 'speed': 5.0}, 1.0), ({'speed': 6.0}, 3.0)]
    """
    reader = RowReader(source, Roles(target, features, time, None), text)
    for rows, originals in reader.originals():
        columns = [_to_python(column) for column in originals.values()]
        for feature, column in zip(originals, columns):
            if text and is_listed(feature, text.categories):
                column[:] = [None if cell is None else Code(cell) for cell in column]
        name, times = time or reader.roles.time, []
        if name:
            seconds = pa.array(rows["t"].to_numpy(), from_pandas=True)
            times = _to_python(rows["time"] if reader.is_dated else seconds)
        for at, (y, *values) in enumerate(zip(rows["y"].to_pylist(), *columns)):
            if y == y:
                x = {k: v for k, v in zip(originals, values) if v is not None and v == v}
                x = Row(x, name, times[at]) if name else x
                yield (x, y) if time is None else (x, y, {"t": times[at]})
    for problem in reader.log.problems:
        warnings.warn(problem, stacklevel=2)


def _to_python(column: Any) -> list[Any]:
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    elif pa.types.is_time(column.type):
        column = within_a_day(plain(column))
    elif pa.types.is_decimal(column.type):  # River's arithmetic mixes features with floats.
        column = pa.array(numbers_of(column, "a decimal"), from_pandas=True)
    return list(column.to_pylist())
