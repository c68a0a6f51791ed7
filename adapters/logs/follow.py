"""Reading files and folders as they grow.

No file is held open between looks, since on Windows that would keep its writer from rotating it.
So a file is known by its number in the file system, and by the bytes that were read from it.
"""

import contextlib
import functools
import itertools
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow as pa

from .files import CHUNK_BYTES, files_of, format_of_file, is_compressed, shows_format, start_of
from .findings import Findings
from .formats import Formats

LOOK_SECONDS = 0.02
LOOKING_SHARE = 0.1  # Of the time, at most, however many files there are
PRINT_BYTES = 512
SETTLED_SECONDS = 5  # A file that cannot be read is taken to be half written for this long.

Piece = tuple[Path, pa.Table]


class _Tail:
    """A text file, as far as it has been read."""

    def __init__(self, path: Path, formats: Formats) -> None:
        self.path, self.seen = path, path.stat()
        self._formats, self.parser = formats, formats.new_parser(str(path))
        self.offset, self.has_rows = 0, False
        self._first = self._last = b""

    def is_in(self, path: Path) -> bool:
        """Whether that file begins with what was read."""
        with contextlib.suppress(OSError), open(path, "rb") as file:
            first = file.read(len(self._first))
            file.seek(self.offset - len(self._last))
            return (first, file.read(len(self._last))) == (self._first, self._last)
        return False

    def read(self) -> Iterator[Piece] | None:
        """The next chunk's rows, or None at the file's end."""
        with open(self.path, "rb") as file:
            file.seek(self.offset - len(self._last))
            if not os.path.samestat(os.fstat(file.fileno()), self.seen) or (
                file.read(len(self._last)) != self._last
            ):
                return None  # It was rotated just now.
            data = file.read(CHUNK_BYTES)
        if not data:
            return None
        self.offset += len(data)
        self._first = (self._first + data[:PRINT_BYTES])[:PRINT_BYTES]
        self._last = (self._last + data[-PRINT_BYTES:])[-PRINT_BYTES:]
        return self.rows(data)

    def rows(self, data: bytes, is_last: bool = False) -> Iterator[Piece]:
        for table in self._formats.of_blocks(str(self.path), self.parser.feed(data, is_last)):
            self.has_rows |= len(table) > 0
            yield self.path, table


class _Whole:
    """A file that is read again when it changes, from the row after those that were given."""

    def __init__(self) -> None:
        self.stamp, self.rows, self.first_row, self.error = (0, 0), 0, "", ""


class Follower:
    def __init__(self, paths: list[Path], formats: Formats, findings: Findings) -> None:
        self._paths, self._formats, self._findings = paths, formats, findings
        self._tails: dict[Path, _Tail] = {}
        self._wholes: dict[Path, _Whole] = {}
        self._rotated: dict[Path, _Tail] = {}  # The last to have left each name
        self._at_start = set(self._listed())

    def tables(self, keep_waiting: Callable[[], bool]) -> Iterator[Piece]:
        while True:
            began, is_idle = time.monotonic(), True
            for piece in self._look():
                is_idle = False
                yield piece
            if is_idle:
                pause = max(LOOK_SECONDS, (time.monotonic() - began) / LOOKING_SHARE)
                if not keep_waiting():
                    break
                time.sleep(min(pause, 1))
        self._findings.problems += filter(None, (whole.error for whole in self._wholes.values()))

    def _listed(self) -> list[Path]:
        files = []
        for path in self._paths:
            with contextlib.suppress(FileNotFoundError):  # Between a rotation and the new file
                files += files_of(path, self._findings)
        return files

    def _look(self) -> Iterator[Piece]:
        """What is new: in the text files that are known first, so that rows keep their order."""
        listed, contents = self._listed(), functools.cache(_contents)
        tails, self._tails = list(self._tails.values()), {}
        for tail in tails:
            if self._locate(tail, contents):
                self._tails[tail.path] = tail
            else:
                yield from tail.rows(b"", is_last=True)
        for tail in self._tails.values():
            yield from self._if_readable(tail.path, self._drain(tail))
        for path in listed:
            if path not in self._tails:
                yield from self._if_readable(path, self._other(path))

    def _locate(self, tail: _Tail, contents: Callable[[Path], dict[Path, os.stat_result]]) -> bool:
        """Find where a file is now, if it was renamed, replaced, or copied and emptied."""
        now = _stat(tail.path)
        is_same = now and os.path.samestat(now, tail.seen)
        if now and is_same and (_stamp(now) == _stamp(tail.seen) or tail.is_in(tail.path)):
            tail.seen = now
            return True
        self._rotated[tail.path] = tail
        siblings = contents(tail.path.parent)
        renamed = [path for path, stat in siblings.items() if os.path.samestat(stat, tail.seen)]
        copies = [p for p, stat in siblings.items() if stat.st_mtime_ns >= tail.seen.st_mtime_ns]
        for path in (*renamed, tail.path, *copies):
            if path in siblings and path not in self._tails and tail.offset and tail.is_in(path):
                tail.path, tail.seen = path, siblings[path]
                return True
        if tail.seen.st_size > tail.offset:
            self._findings.problems.append(f"{tail.path} went away before all of it was read")
        return False

    def _drain(self, tail: _Tail) -> Iterator[Piece]:
        while tail.offset < tail.seen.st_size and (pieces := tail.read()):
            yield from pieces

    def _if_readable(self, path: Path, pieces: Iterator[Piece]) -> Iterator[Piece]:
        """A file may be moved or locked at any moment. The next look tries again."""
        try:
            with contextlib.suppress(FileNotFoundError):
                yield from pieces
        except PermissionError:
            self._findings.note(f"locked {path}", f"Waiting until {path} may be read")

    def _other(self, path: Path) -> Iterator[Piece]:
        """A file that is new, or is not plain text."""
        stat = path.stat()
        if is_compressed(path) and path not in self._at_start:
            self._findings.note("archives", f"Not reading new archives, such as {path}")
        elif path in self._wholes or is_compressed(path) or format_of_file(path) != "text":
            yield from self._reread(path, stat, self._wholes.setdefault(path, _Whole()))
        elif shows_format(start_of(path)):
            is_new = path not in self._at_start
            self._at_start.discard(path)
            earlier = list(itertools.islice(reversed(self._tails.values()), None if is_new else 1))
            if is_new and any(tail.has_rows and tail.is_in(path) for tail in earlier):
                return  # A copy, which is followed if its original is emptied
            for tail in reversed(earlier):  # Its writer has moved on, so its last line is whole.
                if tail.parser.half_line and tail.seen.st_mtime_ns <= stat.st_mtime_ns:
                    yield from tail.rows(b"", is_last=True)
            tail = self._tails[path] = _Tail(path, self._formats)
            if before := self._rotated.pop(path, None) or (earlier[0] if earlier else None):
                tail.parser.heading = before.parser.heading
            yield from self._drain(tail)

    def _reread(self, path: Path, stat: os.stat_result, whole: _Whole) -> Iterator[Piece]:
        if whole.stamp == _stamp(stat):
            if whole.error and time.time() - stat.st_mtime > SETTLED_SECONDS:
                self._findings.note(whole.error, f"Waiting for a change, as {whole.error}")
            return
        whole.stamp, whole.error, rows = _stamp(stat), "", 0
        try:
            tables = self._formats.of_file(path, format_of_file(path), Findings())
            for table in filter(len, tables):
                if not rows:  # A file that starts otherwise is another.
                    first_row = str([column.to_string() for column in table[:1].columns])
                    whole.rows *= first_row == whole.first_row
                    whole.first_row = first_row
                rows += len(table)
                if rows > whole.rows:
                    new, whole.rows = table.slice(max(len(table) - rows + whole.rows, 0)), rows
                    yield path, new
        except ValueError as error:
            whole.error = str(error)


def _contents(folder: Path) -> dict[Path, os.stat_result]:
    try:
        return {path: stat for path in folder.iterdir() if (stat := _stat(path))}
    except OSError:
        return {}


def _stamp(stat: os.stat_result) -> tuple[int, int]:
    return stat.st_size, stat.st_mtime_ns


def _stat(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None
