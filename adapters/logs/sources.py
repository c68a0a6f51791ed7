"""A log as typed tables, a batch at a time, whatever its source and format."""

import bisect
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from . import files
from .block import JSON, TYPED, Block
from .columnar import READERS
from .findings import Findings
from .follow import Follower
from .formats import MEMORY, PIPE, Formats
from .names import Roles, fold
from .options import TextOptions
from .partitions import Partitions
from .pipe import STOP, Pipe
from .text import TextReader

Source = Any  # A path or "-"; a list of paths; or a data frame or Arrow reader


class Log:
    """Files in order, standard input, or Arrow data in memory."""

    def __init__(
        self,
        source: Source,
        roles: Roles,
        options: TextOptions,
        known: Sequence[str] = (),
        follow: bool = False,
        on_idle: Callable[[], None] | None = None,
        is_quiet: bool = False,
    ) -> None:
        """The arguments are those of `RowReader`."""
        if isinstance(source, pa.RecordBatchFileReader):
            source = source.read_all()
        elif hasattr(source, "__arrow_c_stream__") and not isinstance(source, pa.RecordBatchReader):
            source = _as_table(source)
        in_memory = isinstance(source, pa.Table | pa.RecordBatchReader)
        if not in_memory and not isinstance(source, Iterable | os.PathLike):
            kinds = "a path, a list of paths, a frame that is in memory or an Arrow reader"
            raise TypeError(f"a log must be {kinds}, not {type(source).__name__}")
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
        self.fraction = 0.0  # Read so far
        self.file_number = 0  # Of the latest table, among finished files
        self.findings = Findings(self.is_live, is_quiet)
        self.problems = self.findings.problems
        self.folders = [path for path in self._paths if path.is_dir()]
        self.files: list[Path] = []
        for path in self._paths:
            if not (found := files.files_of(path, self.findings)) and not follow:
                suffixes = ", ".join(sorted(set().union(*files.SUFFIXES)))
                raise ValueError(f"the folder {path} holds no logs ({suffixes})")
            self.files += found
        self._kinds = {file: files.format_of_file(file) for file in self.files}
        self.text = TextReader(options, roles, known, self.findings)
        self._formats = Formats(self.text, known)
        self.text.look_ahead = self._look_ahead
        self._partitions = Partitions(self.files, self.folders, roles, options, self.findings)
        self._starts, self._names = [0], [MEMORY]

    @property
    def again(self) -> Source:
        """A finished log, for another reading."""
        return self._paths or self._source

    @property
    def format(self) -> str:
        """Of the latest table: "arrow", "csv" or "jsonl"."""
        return {TYPED: "arrow", JSON: "jsonl"}.get(self.text.delimiter, "csv")

    @property
    def passed_over(self) -> int:
        """How many bad lines of a live feed there have been."""
        return self.findings.passed_over

    @property
    def has_text(self) -> bool:
        return self.format != "arrow" or not {*self._kinds.values()} <= {*READERS}

    @property
    def has_workbook(self) -> bool:
        return "excel" in self._kinds.values()

    def locate(self, row: int) -> str:
        """In words, for a row numbered from 0 through the whole log."""
        at = bisect.bisect_right(self._starts, row) - 1
        return f"{self._names[at]}, row {row - self._starts[at] + 1}"

    def types_of(self, column: str) -> set[pa.DataType]:
        """What a column is in each of the Arrow and Parquet files."""
        kinds = self._kinds if len(self.files) > 1 else {}
        schemas = (self._formats.schema_of(path, kind) for path, kind in kinds.items())
        return {field.type for s in schemas for field in s if fold(field.name) == fold(column)}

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
        if self._is_pipe:
            with Pipe(self._keep_waiting) as pipe:
                try:
                    yield from ((PIPE, table) for table in self._formats.of_pipe(pipe))
                finally:
                    if pipe.failure:
                        raise pipe.failure
        elif self._paths:
            follower = self._follows and Follower(self._paths, self._formats, self.findings)
            for path, table in (
                follower.tables(self._keep_waiting) if follower else self._finished()
            ):
                yield str(path), self._partitions.added(path, table)
        else:
            batches = self._source if self.is_live else [self._source]
            yield from ((MEMORY, table) for table in self._formats.of_memory(batches))

    def _finished(self) -> Iterator[tuple[Path, pa.Table]]:
        for index, path in enumerate(self.files):
            if not path.stat().st_size:
                if len(self.files) == 1:
                    raise ValueError(f"{path} is empty")
                self.problems.append(f"{path} is empty")
                continue
            self.file_number, self.findings.share_done = index, 0.0
            for table in self._formats.of_file(path, self._kinds[path], self.findings):
                self.fraction = (index + min(self.findings.share_done, 1.0)) / len(self.files)
                yield path, table

    def _look_ahead(self) -> Iterator[Block]:
        if isinstance(self._source, pa.Table):
            yield from self._formats.blocks_in_memory([self._source])
        for path, kind in self._kinds.items():
            if path.exists():
                yield from self._formats.blocks(path, kind, Findings(self.is_live, is_quiet=True))

    def _keep_waiting(self) -> bool:
        if self.on_idle:
            self.on_idle()
        return self.is_wanted and not STOP.is_set()


def _as_table(frame: Any) -> pa.Table:
    try:
        return pa.table(frame)
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        cause = (
            "a column or the index of the frame mixes types, as a row of totals makes it do; or it "
            "has one that Arrow lacks, such as Polars' Int128"
        )
        raise ValueError(f"{cause}: {'. '.join(map(str, error.args))}") from None
