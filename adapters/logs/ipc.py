"""Reading Arrow streams as crashes and appends leave them."""

import io
import os
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

END_MARKER = b"\xff\xff\xff\xff\x00\x00\x00\x00"


class _Watched(io.RawIOBase):
    """Remembers the last bytes read, since pyarrow does not say how a stream ended."""

    def __init__(self, file: Any) -> None:
        self.file, self.last = file, b""

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        data: bytes = self.file.read(size)
        self.last = (self.last + data[-8:])[-8:]
        return data


def read_stream(
    file: Any, name: str, problems: list[str], checked: Callable[[Any], pa.Table]
) -> Iterator[pa.Table]:
    """The whole batches of every stream in a file, one after another. Losses go to `problems`."""
    watched, rows, opened = _Watched(file), 0, False
    end = END_MARKER if file.peek(1)[:1] == END_MARKER[:1] else END_MARKER[4:]  # Before Arrow 0.15
    zeros_from, size = zero_tail(file) if file.seekable() else (0, 0)
    while True:
        try:
            reader = pa.ipc.open_stream(watched)
            opened = True
            yield checked(pa.Table.from_batches([], reader.schema))
            for batch in reader:
                # Zeros that run on past a batch were never data, so neither are those within it.
                if zeros_from + 8 < size and zeros_from + 8 < file.tell() < size:
                    break
                yield checked(batch)
                rows += len(batch)
        except (pa.ArrowException, OSError, MemoryError) as error:
            if not opened:
                raise ValueError(f"{name} is not an Arrow stream, or is empty: {error}") from error
            problems.append(f"{name} is cut short or damaged after {rows} rows; the rest is lost")
            return
        if not watched.last.endswith(end):
            how = "ends in zeros" if size - zeros_from > 16 else "has no end marker"
            problems.append(
                f"{name} {how} after {rows} rows: its writer did not finish, so rows may be lost"
            )
            return
        if not file.peek(1) or (size and file.tell() >= zeros_from):
            return


def zero_tail(file: Any) -> tuple[int, int]:
    """Where the zeros at the end of a file begin, and its size."""
    here, size = file.tell(), file.seek(0, os.SEEK_END)
    end = size
    while end:
        start = file.seek(max(end - 2**16, 0))
        end = start + len(file.read(end - start).rstrip(b"\0"))
        if end > start:
            break
    file.seek(here)
    return end, size
