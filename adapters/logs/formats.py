"""One file, pipe or Arrow source as typed tables of an even size, whatever its format."""

import contextlib
import dataclasses
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from . import files
from .block import Block
from .columnar import Batches, Columnar, read_arrow, read_parquet
from .findings import Findings
from .heading import wanted_names
from .ipc import read_stream
from .lines import LineParser
from .names import fold
from .pipe import Pipe
from .text import TextReader
from .totals import without_totals
from .workbook import sheet_as_text

BATCH_ROWS = 8192
PIPE, MEMORY = "standard input", "the log"


class Formats:
    """Columns that are not in use come as nulls."""

    def __init__(self, text: TextReader, known: Sequence[str]) -> None:
        self.latest = "arrow"  # Or "csv" or "jsonl"
        self.share_done = 0.0  # Of the file that is being read
        self._text, self._findings, roles = text, text.findings, text.roles
        self._columnar = Columnar(text, set(map(fold, known)))
        names = roles.target, roles.time, roles.key, *(roles.features or known)
        self._wanted = wanted_names(names)

    def of_memory(self, batches: Iterable[Any]) -> Iterator[pa.Table]:
        return _readable(MEMORY, self._typed(MEMORY, map(self._columnar.checked, batches)))

    def of_file(self, path: Path, format: str, problems: list[str]) -> Iterator[pa.Table]:
        name = str(path)
        if format in files.TYPED:
            return _readable(
                name, self._typed(name, self._tracked(self._batches(path, format, problems)))
            )
        self._text.begin_file()
        parser, chunks = self._open_text(path, format, self._findings)
        blocks = self._parsed(parser, self._tracked(chunks))
        return _readable(name, self._even(without_totals(name, blocks, self._text)))

    def of_pipe(self, pipe: Pipe) -> Iterator[pa.Table]:
        return _readable(PIPE, self._piped(pipe))

    def of_block(self, name: str, parser: LineParser, block: Block) -> Iterator[pa.Table]:
        self.latest = parser.format
        return self._even(self._text.tables(name, block))

    def new_parser(self, name: str) -> LineParser:
        return LineParser(name, self._text.options, self._wanted, self._findings)

    def schema_of(self, path: Path, format: str) -> pa.Schema:
        """Empty for text, and for a file whose damage will be reported in its turn."""
        with contextlib.suppress(ValueError, OSError, pa.ArrowException):
            if format in files.TYPED:
                return next(self._batches(path, format, []))[0].schema
        return pa.schema([])

    def preview(self, path: Path, format: str) -> Iterator[Block]:
        """A file's text cells, with nothing reported."""
        if format not in files.TYPED and path.exists():
            quiet = Findings(self._findings.is_live, is_quiet=True)
            parser, chunks = self._open_text(path, format, quiet)
            yield from parser.read(data for data, _ in chunks)

    def _open_text(
        self, path: Path, format: str, findings: Findings
    ) -> tuple[LineParser, Iterator[tuple[bytes, float]]]:
        options, chunks = self._text.options, files.text_chunks(path, findings.problems)
        if format == "excel":
            options = dataclasses.replace(options, delimiter="\t", encoding="utf-8")
            chunks = sheet_as_text(path, self._wanted, options.decimal or ".", findings)
        return LineParser(str(path), options, self._wanted, findings), chunks

    def _parsed(self, parser: LineParser, chunks: Iterator[bytes]) -> Iterator[Block]:
        for block in parser.read(chunks):
            self.latest = parser.format
            yield block

    def _batches(self, path: Path, format: str, problems: list[str]) -> Batches:
        if format == "parquet":
            return read_parquet(path, BATCH_ROWS, self._columnar)
        return read_arrow(path, problems, self._columnar)

    def _tracked(self, pieces: Iterator[tuple[Any, float]]) -> Iterator[Any]:
        for piece, self.share_done in pieces:
            yield piece

    def _typed(self, name: str, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
        self.latest = "arrow"
        return (self._columnar.as_told(name, table) for table in self._even(batches))

    def _piped(self, pipe: Pipe) -> Iterator[pa.Table]:
        data = pipe.take()
        while not files.shows_format(data) and (more := pipe.take()):
            data += more
        if not data:
            raise ValueError(f"{PIPE} is empty")
        pipe.put_back(data)
        if (format := files.format_of(data)) == "text":
            parser = self.new_parser(PIPE)
            for block in parser.read(iter(pipe.take, b""), is_cut=lambda: pipe.was_cut):
                yield from self.of_block(PIPE, parser, block)
        elif format == "arrow" and not data.startswith(b"ARROW1"):
            stream, problems = io.BufferedReader(pipe), self._findings.problems
            yield from self._typed(
                PIPE, read_stream(stream, PIPE, problems, self._columnar.checked)
            )
        else:
            raise ValueError(
                f"{PIPE} takes JSON Lines, CSV or an Arrow stream. Give this file by name"
            )

    def _even(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """Cut large batches and, unless someone is waiting for them, join small ones."""
        waiting: list[pa.Table] = []
        rows = 0
        for table in tables:
            if waiting and waiting[0].schema != table.schema:
                yield from _joined(waiting) if rows else ()
                waiting, rows = [], 0
            waiting.append(table)
            rows += len(table)
            if rows >= (1 if self._findings.is_live else BATCH_ROWS // 2):
                yield from _joined(waiting)
                waiting, rows = [], 0
        if waiting:
            yield from _joined(waiting)


def _readable(name: str, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    try:
        yield from tables
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise ValueError(f"cannot read {name}: {error}") from error


def _joined(tables: list[pa.Table]) -> Iterator[pa.Table]:
    table = pa.concat_tables(tables) if len(tables) > 1 else tables[0]
    step = max(min(BATCH_ROWS, 4_000_000 // (table.num_columns + 1) ** 2), 256)  # About a second
    if len(table) <= step:
        yield table
    else:
        yield from (table.slice(start, step) for start in range(0, len(table), step))
