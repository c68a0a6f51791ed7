"""A run's predictions as a table with the log's own names, and the writers of each format."""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

ANSWERS = ("prediction", "lower", "upper", "surprise", "left_out")
_FORMULA = r"^(\s*[-=+@＝＋－＠]|[\t\r])"


def named(results: Mapping[str | None, pa.Table], time: str | None, key: str | None) -> pa.Table:
    """The output for each target's results: a row for each row of the log."""
    first = next(iter(results.values()))
    columns = {name: first[ours] for name, ours in ((time, "time"), (key, "key")) if name}
    for target, own in results.items():
        if target is not None:
            columns[target] = pa.array(own["y"].to_numpy(), from_pandas=True)
        for ours in ANSWERS:
            name, values = f"{target}_{ours}" if len(results) > 1 else ours, own[ours].to_numpy()
            while name in columns or name in results:  # The log's own column keeps its name.
                name += "_"
            columns[name] = pa.array(
                values == 1 if ours == "left_out" else values, from_pandas=True
            )
    table = pa.table(columns)
    return table.filter(first["shown"]) if "shown" in first.column_names else table


class CsvWriter:
    def __init__(self, file: Any, schema: pa.Schema, goes_on: bool = False) -> None:
        self._file, self._needs_header = file, not goes_on

    def write_table(self, table: pa.Table) -> None:
        options = pyarrow.csv.WriteOptions(include_header=self._needs_header)
        pyarrow.csv.write_csv(_defused(table), sink := pa.BufferOutputStream(), options)
        self._file.write(sink.getvalue())
        self._needs_header = False

    def close(self) -> None:
        pass


class JsonLinesWriter:
    def __init__(self, file: Any, schema: pa.Schema, goes_on: bool = False) -> None:
        self._file = file

    def write_table(self, table: pa.Table) -> None:
        names, rows = table.column_names, zip(*map(_json_values, table.columns))
        self._file.write("".join(json.dumps(dict(zip(names, row))) + "\n" for row in rows).encode())

    def close(self) -> None:
        pass


# By a file's suffix. Text can be read, and added to, before it is finished.
TEXT_WRITERS: dict[str, Callable[..., Any]] = {".csv": CsvWriter, ".jsonl": JsonLinesWriter}
WRITERS = {".arrow": pa.ipc.new_file, ".parquet": pyarrow.parquet.ParquetWriter} | TEXT_WRITERS
PIPE_WRITERS = {"arrow": pa.ipc.new_stream, "csv": CsvWriter, "jsonl": JsonLinesWriter}


def _json_values(column: Any) -> list[Any]:
    kind = column.type
    if pa.types.is_floating(kind):
        return [v if v is None or math.isfinite(v) else None for v in column.to_pylist()]
    if pa.types.is_timestamp(kind):
        moments = column.cast(pa.timestamp("us", kind.tz), safe=False).to_pylist()
        return [moment and moment.isoformat() for moment in moments]
    is_plain = pa.types.is_integer(kind) or pa.types.is_boolean(kind)
    return list((column if is_plain else column.cast(pa.string())).to_pylist())


def _defused(table: pa.Table) -> pa.Table:
    """An apostrophe in front makes a spreadsheet show text that it would otherwise run."""

    def defuse(column: Any) -> Any:
        if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type):
            return column
        return pc.replace_substring_regex(column.cast(pa.string()), _FORMULA, r"'\1")

    names = defuse(pa.array(table.column_names)).to_pylist()
    return pa.table([defuse(column) for column in table.columns], names=names)
