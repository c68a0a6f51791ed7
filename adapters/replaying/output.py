"""Where a run's predictions go: standard output, or a file."""

import contextlib
import errno
import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from streamlwr.saving.container import StrPath, atomically

from ..joins.bundles import Bundles
from ..logs.sources import Log
from .columns import ByColumn, table_of
from .formats import PIPE_WRITERS, TEXT_WRITERS, WRITERS, Opener, Writer
from .journal import Journal, journal_path
from .paths import replacing

Mark = dict[str, Any]  # How far an output file had come when the model was saved


class Output:
    """Takes tables of predictions. Closing it completes the output, and `abandon` does not."""

    def __init__(self, file: Any, opener: Opener) -> None:
        self._file, self._opener = file, opener
        self._writer: Writer | None = None

    def write(self, columns: ByColumn) -> None:
        self._writer = self._writer or self._opener(self._file)
        self._writer.write(columns)
        self._file.flush()

    def mark(self) -> Mark | None:
        """Put all on disk, for a later run to go on from here. None if it cannot."""
        return None

    def close(self) -> None:
        if self._writer:
            self._writer.close()
            self._file.flush()

    def abandon(self) -> None:
        """A pipe gets no end marker, as it is not whole."""


class WholeFile(Output):
    """Appears only once it is complete."""

    def __init__(self, path: StrPath, tag: str | None, failures: list[str]) -> None:
        self._stack = contextlib.ExitStack()
        spare = self._stack.enter_context(replacing(path, failures))
        super().__init__(self._stack.enter_context(atomically(spare, tag)), WRITERS[_suffix(path)])

    def close(self) -> None:
        if not self._writer:
            return self.abandon()
        with self._stack:
            super().close()

    def abandon(self) -> None:
        with contextlib.suppress(OSError), self._stack:
            super().close()
            raise InterruptedError  # On which the partial file is removed


class GrowingFile(Output):
    """Text that is written in place, so that it can be read while the run goes on."""

    def __init__(self, path: StrPath, mark: Mark | None) -> None:
        self._path, self._size = Path(path), 0
        if mark and self._path.exists() and self._path.stat().st_size >= mark["size"]:
            self._size = mark["size"]
        super().__init__(None, TEXT_WRITERS[_suffix(path)])

    def write(self, columns: ByColumn) -> None:
        if self._file is None:  # Not before, so that a run which cannot start changes nothing.
            self._file = open(self._path, "ab")  # noqa: SIM115
            self._file.seek(self._file.truncate(self._size))
        super().write(columns)

    def mark(self) -> Mark:
        if self._file is not None and not self._file.closed:
            os.fsync(self._file.fileno())
            self._size = os.fstat(self._file.fileno()).st_size
        return {"path": os.path.realpath(self._path), "size": self._size}

    def close(self) -> None:
        if self._file is not None:
            with self._file:
                self.mark()

    abandon = close


class JournalledFile(Output):
    """A format that cannot be added to. A journal can, and the file is made from it at the end."""

    def __init__(self, path: StrPath, mark: Mark | None, failures: list[str]) -> None:
        self._path, self._failures, journal = path, failures, journal_path(path)
        if mark and journal.exists():
            self._journal = Journal(journal, mark["size"], mark["crc"])
        else:
            self._journal = Journal(journal)
        self._bundles = Bundles(self._journal.append)  # A live row would cost a schema of its own.

    def write(self, columns: ByColumn) -> None:
        self._bundles.add(table_of(columns))

    def mark(self) -> Mark:
        self._bundles.flush()
        size, crc = self._journal.sync()
        return {"path": os.path.realpath(self._path), "size": size, "crc": crc}

    def close(self) -> None:
        self._bundles.flush()
        with closing(WholeFile(self._path, "resumable", self._failures), False) as whole:
            for table in self._journal.tables():
                whole.write(dict(zip(table.column_names, table.columns)))


def check_output(out: StrPath | None, format: str | None) -> None:
    if out and out != "-" and _suffix(out) not in WRITERS:
        raise ValueError(f"the output must end in {', '.join(WRITERS)} or be -, unlike {out}")
    if format is not None and (out != "-" or format not in PIPE_WRITERS):
        raise ValueError(f"--format is for --out -, and must be one of {', '.join(PIPE_WRITERS)}")


def to_pipe(log: Log, format: str | None) -> Output:
    """In the format that came in, unless one is named."""
    return Output(_Pipe(log), PIPE_WRITERS.get(format or log.format, PIPE_WRITERS["arrow"]))


def to_lasting_file(path: StrPath, mark: Mark | None, failures: list[str]) -> Output:
    """A file that outlasts a kill, and goes on from the mark if that is its own."""
    mark = mark if mark and mark["path"] == os.path.realpath(path) else None
    return GrowingFile(path, mark) if is_text(path) else JournalledFile(path, mark, failures)


def is_text(path: StrPath) -> bool:
    return _suffix(path) in TEXT_WRITERS


@contextlib.contextmanager
def closing(output: Output, even_on_failure: bool) -> Iterator[Output]:
    try:
        yield output
    except BaseException:
        with contextlib.suppress(OSError):
            output.close() if even_on_failure else output.abandon()
        raise
    output.close()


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
        except OSError as error:
            if not isinstance(error, BrokenPipeError) and error.errno != errno.EINVAL:  # Windows
                raise
            if not self.log.is_live:
                raise BrokenPipeError from None
            disconnect(sys.stdout)  # What is still to be written goes nowhere.
            self.log.is_wanted = False
            self.log.problems.append("standard output was closed, so the replay ended there")
        return len(data)


def disconnect(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_RDWR), stream.fileno())


def _suffix(path: StrPath) -> str:
    return Path(path).suffix.lower()
