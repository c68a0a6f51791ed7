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
from .columnar import READERS, Columnar
from .findings import Findings
from .ipc import read_stream
from .lines import LineParser
from .names import fold, listed
from .pipe import Pipe
from .text import TextReader
from .totals import Totals
from .workbook import sheet_as_text

BATCH_ROWS = 8192
PIPE, MEMORY = "standard input", "the log"


class Formats:
    def __init__(self, text: TextReader, known: Sequence[str]) -> None:
        self._text, self._findings, roles = text, text.findings, text.roles
        self._columnar = Columnar(roles, text.options)
        self._totals = Totals(roles.key, text.findings)
        given = [n for n in (roles.target, roles.time, roles.key, *(roles.features or known)) if n]
        self._wanted = {fold(name) for name in (*given, *listed(given))}  # However commas are meant

    def of_memory(self, batches: Iterable[Any]) -> Iterator[pa.Table]:
        tables = self.of_blocks(MEMORY, self.blocks_in_memory(batches))
        return (_readable if self._findings.is_live else self._whole)(MEMORY, tables)

    def of_file(self, path: Path, format: str, findings: Findings) -> Iterator[pa.Table]:
        """`findings` take the damage that is found in an Arrow file."""
        self._text.begin_file()
        blocks = self.blocks(path, format, findings if format in READERS else self._findings)
        return self._whole(str(path), self.of_blocks(str(path), blocks))

    def of_pipe(self, pipe: Pipe) -> Iterator[pa.Table]:
        return _readable(PIPE, self._piped(pipe))

    def of_blocks(self, name: str, blocks: Iterable[Block]) -> Iterator[pa.Table]:
        return (table for block in blocks for table in self._even(self._text.tables(name, block)))

    def new_parser(self, name: str) -> LineParser:
        return LineParser(name, self._text.options, self._text.roles, self._wanted, self._findings)

    def schema_of(self, path: Path, format: str) -> pa.Schema:
        """Empty for text, and for a file whose damage will be reported in its turn."""
        with contextlib.suppress(ValueError, OSError, pa.ArrowException):
            if format in READERS:
                return next(READERS[format](path, 1, self._columnar, Findings())).schema
        return pa.schema([])

    def blocks(self, path: Path, format: str, findings: Findings) -> Iterator[Block]:
        if format in READERS:
            return self._typed(READERS[format](path, BATCH_ROWS, self._columnar, findings))
        options, chunks = self._text.options, files.text_chunks(path, findings)
        if format == "excel":
            options = dataclasses.replace(options, delimiter="\t", encoding="utf-8")
            chunks = sheet_as_text(path, self._wanted, options.decimal or ".", findings)
        return LineParser(str(path), options, self._text.roles, self._wanted, findings).read(chunks)

    def blocks_in_memory(self, batches: Iterable[Any]) -> Iterator[Block]:
        return self._typed(map(self._columnar.checked, batches))

    def _whole(self, name: str, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        return _readable(name, self._even(self._totals.left_out(name, tables)))

    def _typed(self, batches: Iterable[pa.Table]) -> Iterator[Block]:
        return map(self._columnar.block, self._even(batches))

    def _piped(self, pipe: Pipe) -> Iterator[pa.Table]:
        data = pipe.take()
        while not files.shows_format(data) and (more := pipe.take()):
            data += more
        if not data:
            raise ValueError(f"{PIPE} is empty")
        pipe.put_back(data)
        if (format := files.format_of(data)) == "text":
            blocks = self.new_parser(PIPE).read(iter(pipe.take, b""), is_cut=lambda: pipe.was_cut)
        elif format == "arrow" and not data.startswith(b"ARROW1"):
            stream, check = io.BufferedReader(pipe), self._columnar.checked
            blocks = self._typed(read_stream(stream, PIPE, self._findings.problems, check))
        else:
            raise ValueError(f"{PIPE} takes JSON Lines, CSV or an Arrow stream. Name this file")
        yield from self.of_blocks(PIPE, blocks)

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
