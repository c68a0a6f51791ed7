"""A log as typed tables, a batch at a time, whatever its source and format."""

import bisect
import contextlib
import dataclasses
import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from . import files
from .columnar import Columnar, checked, read_arrow, read_parquet
from .delimited import Block
from .findings import Findings
from .follow import SHORTEST_SIGN, Follower
from .heading import wanted_names
from .ipc import read_stream
from .lines import LineParser
from .names import Roles, fold
from .options import TextOptions
from .partitions import Partitions
from .pipe import STOP, Pipe
from .text import TextReader
from .totals import without_totals
from .workbook import sheet_as_text

BATCH_ROWS = 8192
PIPE = "standard input"

Source = Any  # A path or "-"; a list of paths; or a data frame or Arrow reader


class Log:
    """Files in order, standard input, or Arrow data in memory. Columns not in use come as nulls."""

    def __init__(
        self,
        source: Source,
        roles: Roles,
        options: TextOptions,
        known: Sequence[str] = (),
        follow: bool = False,
        on_idle: Callable[[], None] | None = None,
    ) -> None:
        """The arguments are those of `RowReader`."""
        if isinstance(source, pa.RecordBatchFileReader):
            source = source.read_all()
        elif hasattr(source, "__arrow_c_stream__") and not isinstance(source, pa.RecordBatchReader):
            source = pa.table(source)  # A pandas or polars frame too
        in_memory = isinstance(source, pa.Table | pa.RecordBatchReader)
        given = (
            [] if in_memory else [source] if isinstance(source, str | os.PathLike) else [*source]
        )
        self._is_pipe = "-" in given
        if not in_memory and (not given or (self._is_pipe and len(given) > 1)):
            raise ValueError("give one or more logs, or - alone for standard input")
        self._source, self._paths = source, [Path(path) for path in given if path != "-"]
        self._follows = follow and bool(self._paths)
        self.is_live = self._is_pipe or self._follows or isinstance(source, pa.RecordBatchReader)
        self.is_wanted = True  # Reading ends once it is not
        self.on_idle = on_idle
        self.format = "arrow"  # Or "csv" or "jsonl": of the latest table
        self.fraction = 0.0  # Read so far
        self.findings = Findings(self.is_live)
        self.problems = self.findings.problems
        self.folders = [path for path in self._paths if path.is_dir()]
        self.files: list[Path] = []
        for path in self._paths:
            if not (found := files.files_of(path, self.findings)) and not follow:
                suffixes = ", ".join(sorted(set().union(*files.SUFFIXES)))
                raise ValueError(f"the folder {path} holds no logs ({suffixes})")
            self.files += found
        self._formats = {file: files.format_of_file(file) for file in self.files}
        self.text = TextReader(options, roles, self.findings)
        self.text.look_ahead = self._all_blocks
        self._columnar = Columnar(self.text, set(map(fold, known)))
        self._partitions = Partitions(self.files, self.folders, roles, options, self.findings)
        self._wanted = wanted_names(
            [roles.target, roles.time, roles.key, *(roles.features or known)]
        )
        self._starts, self._names = [0], ["the log"]

    @property
    def passed_over(self) -> int:
        """How many bad lines of a live feed there have been."""
        return self.findings.passed_over

    @property
    def has_text(self) -> bool:
        return self.format != "arrow" or not {*self._formats.values()} <= {"arrow", "parquet"}

    def locate(self, row: int) -> str:
        """In words, for a row numbered from 0 through the whole log."""
        at = bisect.bisect_right(self._starts, row) - 1
        return f"{self._names[at]}, row {row - self._starts[at] + 1}"

    def types_of(self, column: str) -> set[pa.DataType]:
        """What a column is in each of the Arrow and Parquet files."""
        types = set()
        for path, format in self._formats.items() if len(self.files) > 1 else ():
            if format in ("arrow", "parquet"):
                with contextlib.suppress(ValueError, OSError, pa.ArrowException):  # Said in turn
                    schema = next(self._typed_batches(path, format, []))[0].schema
                    types |= {field.type for field in schema if fold(field.name) == fold(column)}
        return types

    def tables(self) -> Iterator[tuple[str, pa.Table]]:
        """Each with the name of its file. A file with no rows may give one empty table."""
        rows = 0
        for name, table in self._tables():
            if name != self._names[-1]:
                self._starts.append(rows)
                self._names.append(name)
            yield name, table
            rows += len(table)
            if not self.is_wanted or (self._follows and STOP.is_set()):
                return

    def _tables(self) -> Iterator[tuple[str, pa.Table]]:
        if self._follows:
            yield from self._follow()
        elif self._is_pipe:
            with Pipe(self._keep_waiting) as pipe:
                try:
                    yield from ((PIPE, table) for table in _readable(PIPE, self._read_pipe(pipe)))
                finally:
                    if pipe.failure:
                        raise pipe.failure
        elif not self.files:
            batches = self._source if self.is_live else [self._source]
            tables = self._typed("the log", (checked(b, self._columnar.used) for b in batches))
            yield from (("the log", table) for table in _readable("the log", tables))
        else:
            for index, path in enumerate(self.files):
                if not path.stat().st_size:
                    if len(self.files) == 1:
                        raise ValueError(f"{path} is empty")
                    self.problems.append(f"{path} is empty")
                    continue
                for table in self._read_file(path, self._formats[path], self.problems, index):
                    yield str(path), table

    def _read_file(
        self, path: Path, format: str, problems: list[str], index: int = 0
    ) -> Iterator[pa.Table]:
        def tracked(pieces: Iterator[tuple[Any, float]]) -> Iterator[Any]:
            for piece, done in pieces:
                self.fraction = (index + min(done, 1.0)) / max(len(self.files), 1)
                yield piece

        name = str(path)
        if format in ("arrow", "parquet"):
            self.format = "arrow"
            tables = self._typed(name, tracked(self._typed_batches(path, format, problems)))
        else:
            self.text.begin_file("." if format == "excel" else None)
            blocks = tracked(self._blocks(path, format, self.findings))
            tables = _even(without_totals(name, blocks, self.text), self.is_live)
        return (self._partitions.added(path, table) for table in _readable(name, tables))

    def _typed_batches(
        self, path: Path, format: str, problems: list[str]
    ) -> Iterator[tuple[pa.Table, float]]:
        if format == "parquet":
            return read_parquet(path, BATCH_ROWS, self._columnar.used)
        return read_arrow(path, problems, self._columnar.used)

    def _typed(self, name: str, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
        return (self._columnar.as_told(name, table) for table in _even(batches, self.is_live))

    def _blocks(self, path: Path, format: str, findings: Findings) -> Iterator[tuple[Block, float]]:
        options, chunks = self.text.options, files.text_chunks(path, findings.problems)
        if format == "excel":
            options = dataclasses.replace(options, delimiter="\t", encoding="utf-8")
            chunks = sheet_as_text(path, self._wanted, findings)
        parser, done = LineParser(str(path), options, self._wanted, findings), None
        for data, done in chunks:
            for block in parser.feed(data):
                self.format = parser.format if findings is self.findings else self.format
                yield block, done
        for block in parser.feed(b"", is_last=True) if done is not None else ():
            self.format = parser.format if findings is self.findings else self.format
            yield block, 1.0

    def _all_blocks(self) -> Iterator[Block]:
        for path, format in self._formats.items():
            if format in ("text", "excel"):
                quiet = Findings(self.is_live, is_quiet=True)
                with contextlib.suppress(FileNotFoundError):
                    yield from (block for block, _ in self._blocks(path, format, quiet))

    def _keep_waiting(self) -> bool:
        if self.on_idle:
            self.on_idle()
        return self.is_wanted and not STOP.is_set()

    def _new_parser(self, name: str) -> LineParser:
        return LineParser(name, self.text.options, self._wanted, self.findings)

    def _live_tables(self, name: str, parser: LineParser, block: Block) -> Iterator[pa.Table]:
        self.format = parser.format
        return _even(self.text.tables(name, block), is_live=True)

    def _read_pipe(self, pipe: Pipe) -> Iterator[pa.Table]:
        data = pipe.take()
        while len(data) < SHORTEST_SIGN and not data.endswith(b"\n") and (more := pipe.take()):
            data += more
        if not data:
            raise ValueError(f"{PIPE} is empty")
        if (format := files.format_of(data)) != "text":
            if format != "arrow" or data.startswith(b"ARROW1"):
                raise ValueError(
                    f"{PIPE} takes JSON Lines, CSV or an Arrow stream. Give this file by name"
                )
            pipe.put_back(data)
            stream = read_stream(
                io.BufferedReader(pipe),
                PIPE,
                self.problems,
                lambda b: checked(b, self._columnar.used),
            )
            yield from self._typed(PIPE, stream)
            return
        parser, is_last = self._new_parser(PIPE), False
        while not is_last:
            if (is_last := not data) and (pipe.was_stopped or pipe.failure):
                parser.drop_half_a_line()
            for block in parser.feed(data, is_last):
                yield from self._live_tables(PIPE, parser, block)
            data = pipe.take()

    def _follow(self) -> Iterator[tuple[str, pa.Table]]:
        def read_whole(path: Path) -> Iterator[pa.Table]:
            return self._read_file(path, files.format_of_file(path), [])

        follower = Follower(self._paths, self.findings, self._new_parser, read_whole)
        for path, parser, piece in follower.pieces(self._keep_waiting):
            if parser is None:
                yield str(path), piece
            else:
                for table in self._live_tables(str(path), parser, piece):
                    yield str(path), self._partitions.added(path, table)


def _readable(name: str, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    try:
        yield from tables
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise ValueError(f"cannot read {name}: {error}") from error


def _even(tables: Iterable[pa.Table], is_live: bool) -> Iterator[pa.Table]:
    """Cut large batches and, unless someone is waiting for them, join small ones."""
    waiting: list[pa.Table] = []
    rows = 0
    for table in tables:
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
    table = pa.concat_tables(tables) if len(tables) > 1 else tables[0]
    step = max(min(BATCH_ROWS, 4_000_000 // (table.num_columns + 1) ** 2), 256)  # About a second
    if len(table) <= step:
        yield table
    else:
        yield from (table.slice(start, step) for start in range(0, len(table), step))
