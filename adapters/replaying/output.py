"""Writing a replay's predictions, and keeping every output off the inputs."""

import contextlib
import io
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from streamlwr.saving.container import StrPath, atomically

from ..logs.files import is_named_like_a_log
from ..logs.roles import RowReader
from ..logs.sources import Log

WRITERS: dict[str, Callable[[Any, pa.Schema], Any]] = {
    ".arrow": pa.ipc.new_file,
    ".parquet": pyarrow.parquet.ParquetWriter,
    ".csv": pyarrow.csv.CSVWriter,
}
_FORMULA = r"^(\s*[-=+@＝＋－＠]|[\t\r])"


@contextlib.contextmanager
def open_output(
    out: StrPath, reader: RowReader, tag: str | None
) -> Iterator[Callable[[pa.Table], None]]:
    """A function to call with each table of results. A file appears only if all goes well."""
    suffix = Path(out).suffix.lower()
    if out != "-" and suffix not in WRITERS:
        raise ValueError(f"the output must end in {', '.join(WRITERS)} or be -, unlike {out}")
    with contextlib.ExitStack() as stack:
        file = _Pipe(reader.log) if out == "-" else stack.enter_context(atomically(out, tag))
        writer = None

        def write(results: pa.Table) -> None:
            nonlocal writer
            table = _named(results, reader)
            table = _defused(table) if suffix == ".csv" else table
            if writer is None:
                writer = WRITERS.get(suffix, pa.ipc.new_stream)(file, table.schema)
            writer.write_table(table)
            file.flush()

        try:
            yield write
        except BaseException:
            if writer is not None and out != "-":  # A pipe gets no end marker, as it is not whole.
                with contextlib.suppress(OSError):
                    writer.close()
            raise
        if writer is not None:
            writer.close()
            file.flush()


class _Pipe(io.RawIOBase):
    """Standard output. If its reader leaves, a live log ends there and the other files are kept."""

    def __init__(self, log: Log) -> None:
        self.log = log

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        try:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            if not self.log.is_live:
                raise
            disconnect(sys.stdout)  # What is still to be written goes nowhere.
            self.log.is_wanted = False
            self.log.problems.append("standard output was closed, so the replay ended there")
        return len(data)


def disconnect(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_RDWR), stream.fileno())


def _named(results: pa.Table, reader: RowReader) -> pa.Table:
    roles, columns = reader.roles, {}
    for name, ours in ((roles.time, "time"), (roles.key, "key")):
        if name is not None:
            columns[name] = results[ours]
    if roles.target is not None:
        columns[roles.target] = pa.array(results["y"].to_numpy(), from_pandas=True)
    for ours in ("prediction", "lower", "upper", "surprise"):
        name = ours
        while name in columns:  # The log's own column keeps its name.
            name += "_"
        columns[name] = pa.array(results[ours].to_numpy(), from_pandas=True)
    return pa.table(columns)


def _defused(table: pa.Table) -> pa.Table:
    """An apostrophe in front makes a spreadsheet show text that it would otherwise run."""

    def defuse(text: Any) -> Any:
        is_text = pa.types.is_string(text.type)
        return pc.replace_substring_regex(text, _FORMULA, r"'\1") if is_text else text

    names = defuse(pa.array(table.column_names)).to_pylist()
    return pa.table([defuse(column) for column in table.columns], names=names)


def same_file(a: StrPath, b: StrPath) -> bool:
    if os.path.exists(a) and os.path.exists(b):
        return os.path.samefile(a, b)
    return os.path.realpath(a) == os.path.realpath(b)


def check_paths(log: Log, *wanted: StrPath | None) -> None:
    outputs = [path for path in wanted if path]
    for at, path in enumerate(outputs):
        if any(same_file(path, file) for file in log.files):
            raise ValueError(f"{path} is one of the logs to be read, so it cannot be written")
        if is_named_like_a_log(Path(path)) and any(
            same_file(Path(path).parent, f) for f in log.folders
        ):
            raise ValueError(f"{path} would be read as a log next time: put it in another folder")
        if any(same_file(path, other) for other in outputs[:at]):
            raise ValueError(f"{path} is named for two different outputs")
        if Path(path).is_dir() or not Path(path).resolve().parent.is_dir():
            raise ValueError(f"cannot write {path}: it is a folder, or its folder does not exist")
