"""A run's predictions under the log's own names, and the writers of each format."""

import functools
import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from .columns import ByColumn, table_of, taken

ANSWERS = ("prediction", "lower", "upper", "surprise", "left_out")
ALARM = "alarm"  # A monitor's further answer
PLANT_ANSWERS = ("score", ALARM)
_FORMULA = r"^(\s*[-=+@＝＋－＠]|[\t\r])"


def named(
    results: Mapping[str | None, ByColumn],
    time: str | None,
    key: str | None,
    answers: Sequence[str] = ANSWERS,
) -> ByColumn:
    """The output for each target's results: a row for each row of the log."""
    first = next(iter(results.values()))
    columns = {name: first[ours] for name, ours in ((time, "time"), (key, "key")) if name}
    for target, own in results.items():
        if target is not None:
            columns[target] = own["y"]
        for ours in answers:
            name = f"{target}_{ours}" if len(results) > 1 else ours
            while name in columns or name in results:  # The log's own column keeps its name.
                name += "_"
            values = own[ours] if len(own["y"]) else own["y"]
            columns[name] = values == 1 if ours in ("left_out", ALARM) else values
    return taken(columns, np.flatnonzero(first["shown"])) if "shown" in first else columns


class Writer(Protocol):
    def write(self, columns: ByColumn) -> None: ...
    def close(self) -> None: ...


class ArrowWriter:
    """Opens one of pyarrow's writers once the schema is known."""

    def __init__(self, opener: Callable[[Any, pa.Schema], Any], file: Any) -> None:
        self._opener, self._file = opener, file
        self._writer: Any = None

    def write(self, columns: ByColumn) -> None:
        table = table_of(columns)
        if self._writer is None:
            self._writer, self._schema = self._opener(self._file, table.schema), table.schema
        # An earlier run may have read the time or the key as another type.
        self._writer.write_table(
            table if table.schema == self._schema else table.cast(self._schema)
        )

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()


class JsonLinesWriter:
    def __init__(self, file: Any) -> None:
        self._file = file

    def write(self, columns: ByColumn) -> None:
        rows = (dict(zip(columns, row)) for row in zip(*map(_json_values, columns.values())))
        self._file.write("".join(json.dumps(row) + "\n" for row in rows).encode())

    def close(self) -> None:
        pass


class CsvWriter:
    def __init__(self, file: Any) -> None:
        self._file, self._needs_header = file, not (file.seekable() and file.tell())

    def write(self, columns: ByColumn) -> None:
        table = table_of({name: _defused(column) for name, column in columns.items()})
        if self._needs_header:
            table = table.rename_columns(_defused(pa.array(columns)).to_pylist())
        options = pyarrow.csv.WriteOptions(include_header=self._needs_header)
        pyarrow.csv.write_csv(table, sink := pa.BufferOutputStream(), options)
        self._file.write(sink.getvalue())
        self._needs_header = False

    def close(self) -> None:
        pass


Opener = Callable[[Any], Writer]
# By a file's suffix. Text can be read, and added to, before it is finished.
TEXT_WRITERS: dict[str, Opener] = {".csv": CsvWriter, ".jsonl": JsonLinesWriter}
WRITERS: dict[str, Opener] = {
    ".arrow": functools.partial(ArrowWriter, pa.ipc.new_file),
    ".parquet": functools.partial(ArrowWriter, pyarrow.parquet.ParquetWriter),
    **TEXT_WRITERS,
}
PIPE_WRITERS: dict[str, Opener] = {
    "jsonl": JsonLinesWriter,
    "csv": CsvWriter,
    "arrow": functools.partial(ArrowWriter, pa.ipc.new_stream),
}


def _json_values(column: Any) -> list[Any]:
    if isinstance(column, np.ndarray):
        return [value if math.isfinite(value) else None for value in column.tolist()]
    kind = column.type
    if pa.types.is_floating(kind):
        return _json_values(column.to_numpy(zero_copy_only=False))
    if pa.types.is_timestamp(kind):
        moments = (
            column.cast(pa.timestamp("us", kind.tz), safe=False) if kind.unit == "ns" else column
        )
        return [moment and moment.isoformat() for moment in moments.to_pylist()]
    is_plain = pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_string(kind)
    return list((column if is_plain else column.cast(pa.string())).to_pylist())


def _defused(column: Any) -> Any:
    """An apostrophe in front makes a spreadsheet show text that it would otherwise run."""
    if isinstance(column, np.ndarray) or pa.types.is_primitive(kind := column.type):
        return column
    if pa.types.is_decimal(kind):
        return column
    return pc.replace_substring_regex(column.cast(pa.string()), _FORMULA, r"'\1")
