"""A file that tables are appended to, of which some other file vouches for a prefix."""

import os
import zlib
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from .paths import naming


class Journal:
    """Opens at the `size` and `crc` that `sync` gave, and drops whatever came after."""

    def __init__(self, path: Path, size: int = 0, crc: int = 0) -> None:
        self.path, self._size, self._crc = path, size, 0
        for data in self._entries():
            self._crc = zlib.crc32(data, self._crc)
        if self._crc != crc:
            raise ValueError(f"{path}, which holds the results so far, is missing or damaged")
        with open(path, "ab") as file:
            file.truncate(size)

    def tables(self) -> Iterator[pa.Table]:
        return (pa.ipc.open_stream(data).read_all() for data in self._entries())

    def append(self, table: pa.Table) -> None:
        data = table_to_bytes(table)
        with naming(self.path), open(self.path, "ab") as file:
            self._size += file.write(len(data).to_bytes(8, "little") + data)
        self._crc = zlib.crc32(data, self._crc)

    def sync(self) -> tuple[int, int]:
        """Put all on disk, and give its size and checksum."""
        with naming(self.path), open(self.path, "ab") as file:
            os.fsync(file.fileno())
        return self._size, self._crc

    def _entries(self) -> Iterator[bytes]:
        size = self._size
        if self.path.exists():
            with open(self.path, "rb") as file:
                while file.tell() < size and (length := file.read(8)):
                    yield file.read(min(int.from_bytes(length, "little"), size))


def journal_path(path: str | os.PathLike[str]) -> Path:
    return Path(f"{os.fspath(path)}.rows")


def table_to_bytes(table: pa.Table) -> bytes:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())
