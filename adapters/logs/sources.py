"""Finding a log's files and reading them, whatever their format, a batch at a time."""

import bisect
import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from streamlwr.inputs.frames import plain

from .ipc import read_stream
from .text import TextReader

SUFFIXES = {".arrow", ".arrows", ".feather", ".ipc", ".parquet", ".pq", ".csv", ".tsv", ".log"}
BATCH_ROWS = 8192

Source = Any  # A path or "-"; a list of paths; or a data frame or Arrow reader


class Log:
    """Files in order, standard input, or Arrow data in memory."""

    def __init__(self, source: Source, text: TextReader) -> None:
        if isinstance(source, pa.RecordBatchFileReader):
            source = source.read_all()
        elif hasattr(source, "__arrow_c_stream__") and not isinstance(source, pa.RecordBatchReader):
            source = pa.table(source)  # A pandas or polars frame too
        self.text, self.problems = text, text.problems
        self.is_wanted = True  # Reading ends once it is not
        self.fraction = 0.0  # Read so far
        self.is_live = isinstance(source, pa.RecordBatchReader)
        self.files: list[Path] = []
        self.folders: list[Path] = []
        self._source, self._starts, self._names = source, [0], ["the log"]
        if not isinstance(source, pa.Table | pa.RecordBatchReader):
            paths = [source] if isinstance(source, str | os.PathLike) else list(source)
            self.is_live = "-" in paths
            if not paths or (self.is_live and len(paths) > 1):
                raise ValueError("give one or more logs, or - alone for standard input")
            self.files = [] if self.is_live else [f for path in paths for f in files_of(Path(path))]
            self.folders = [Path(path) for path in paths if Path(path).is_dir()]
            text.files = [file for file in self.files if _format(file) == "text"]

    def locate(self, row: int) -> str:
        """In words, for a row numbered from 0 through the whole log."""
        at = bisect.bisect_right(self._starts, row) - 1
        return f"{self._names[at]}, row {row - self._starts[at] + 1}"

    def tables(self) -> Iterator[tuple[str, pa.Table]]:
        """Each with the name of its file. A file with no rows gives one empty table."""
        rows = 0
        for name, batches in self._parts():
            self._starts.append(rows)
            self._names.append(name)
            try:
                for table in _even(batches, self.is_live):
                    yield name, table
                    rows += len(table)
                    if not self.is_wanted:
                        return
            except (pa.ArrowException, OSError) as error:
                raise ValueError(f"cannot read {name}: {error}") from error

    def _parts(self) -> Iterator[tuple[str, Iterator[Any]]]:
        if isinstance(self._source, pa.RecordBatchReader):
            yield "the log", iter(self._source)
        elif self.is_live:
            yield "standard input", read_stream(sys.stdin.buffer, "standard input", self.problems)
        elif not self.files:
            yield "the log", iter([self._source])
        for index, file in enumerate(self.files):
            yield str(file), self._read(file, index)

    def _read(self, path: Path, index: int) -> Iterator[Any]:
        with open(path, "rb") as file:
            size, kind = os.fstat(file.fileno()).st_size, _format(path)
            if not size and len(self.files) == 1:
                raise ValueError(f"{path} is empty")
            if not size:
                self.problems.append(f"{path} is empty")
                return
            if kind == "parquet":
                batches = _read_parquet(path)
            elif kind == "text":
                batches = self.text.read(path)
            else:
                batches = _read_arrow(path, file, self.problems)
            for batch, done in batches:
                self.fraction = (index + min(done, 1.0)) / len(self.files)
                yield batch


def natural_order(path: Path) -> list[Any]:
    """So that log-9 comes before log-10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", path.name))]


def is_named_like_a_log(path: Path) -> bool:
    return Path(path.name.lower().removesuffix(".gz")).suffix in SUFFIXES


def files_of(path: Path) -> Sequence[Path]:
    if not path.exists():
        raise FileNotFoundError(f"there is no file or folder {path}")
    if not path.is_dir():
        if not path.is_file():
            raise ValueError(f"{path} is not a regular file. To read a pipe, give - as the log")
        return [path]
    entries = [entry for entry in path.iterdir() if not entry.name.startswith((".", "~"))]
    files = [entry for entry in entries if entry.is_file() and is_named_like_a_log(entry)]
    if files and (others := sorted(entry.name for entry in entries if entry not in files)):
        logging.getLogger("streamlwr").info("Not read from %s: %s.", path, ", ".join(others)[:300])
    if not files:
        raise ValueError(f"the folder {path} holds no logs ({', '.join(sorted(SUFFIXES))})")
    return sorted(files, key=natural_order)


def _format(path: Path) -> str:
    with open(path, "rb") as file:
        start = file.read(6)
    if start == b"ARROW1" or start[:4] == b"\xff" * 4:
        return "arrow"
    return "parquet" if start[:4] == b"PAR1" else "text"


def _read_parquet(path: Path) -> Iterator[tuple[Any, float]]:
    try:
        parquet = pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20)
    except pa.ArrowInvalid as error:
        raise ValueError(
            f"{path} is Parquet without a sound footer, so no row of it can be read. "
            "It was cut short, or its writer was never closed"
        ) from error
    with parquet:
        done = 0
        yield parquet.schema_arrow.empty_table(), 0.0
        for batch in parquet.iter_batches(BATCH_ROWS):
            done += len(batch)
            yield batch, done / parquet.metadata.num_rows


def _read_arrow(path: Path, file: Any, problems: list[str]) -> Iterator[tuple[Any, float]]:
    size, is_file_format = path.stat().st_size, file.read(6) == b"ARROW1"
    try:
        reader = pa.ipc.open_file(file) if is_file_format else None
    except (pa.ArrowInvalid, OSError):
        problems.append(f"{path} has no footer: it was cut short, or its writer was never closed")
        reader = None
    if reader is None:  # After its first bytes, the file format is a stream.
        file.seek(0)
        file.seek(max(file.read(72).find(b"\xff" * 4), 0))
        for batch in read_stream(file, str(path), problems):
            yield batch, file.tell() / size
        return
    yield reader.schema.empty_table(), 0.0
    for index in range(reader.num_record_batches):
        yield reader.get_batch(index), (index + 1) / reader.num_record_batches


def _even(batches: Iterator[Any], is_live: bool) -> Iterator[pa.Table]:
    """Cut large batches and, unless someone is waiting for them, join small ones."""
    waiting: list[pa.Table] = []
    rows = 0
    for batch in batches:
        batch.validate(full=True)
        table = pa.table(batch)
        if waiting and waiting[0].schema != table.schema:
            yield from _joined(waiting) if rows else ()
            waiting, rows = [], 0
        waiting.append(table)
        rows += len(table)
        if rows >= (1 if is_live else BATCH_ROWS // 2):
            yield from _joined(waiting)
            waiting, rows = [], 0
    if waiting:
        yield from _joined(waiting)


def _joined(tables: list[pa.Table]) -> Iterator[pa.Table]:
    table = pa.concat_tables(tables)
    step = max(min(BATCH_ROWS, 4_000_000 // (table.num_columns + 1) ** 2), 256)  # About a second
    for start in range(0, max(len(table), 1), step):
        part = table.slice(start, step)
        yield pa.table([plain(column) for column in part.columns], names=part.column_names)
