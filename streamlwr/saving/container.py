"""A versioned, checksummed Arrow file of named parts and one JSON header."""

import contextlib
import hashlib
import io
import itertools
import json
import mmap
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from . import columns, format1

VERSION = 3
_MAGIC, _MARK, _BLANK = b"ARROW1", b"streamlwr-sha256:", b"0" * 64
_BATCH_BYTES = 2**22
_NESTED = "nested"  # The type of a row whose text is how many batches follow for that part

StrPath = str | os.PathLike[str]


class Nested(NamedTuple):
    """A whole file from `to_bytes`, as a part of another. Its columns join those of the outer file.

    >>> inner = to_bytes(Contents({"kind": "model"}, [("mean", np.ones(2))]))
    >>> outer = to_bytes(Contents({"kind": "fleet"}, [("north", Nested(inner))]))
    >>> dict(from_bytes(outer, "fleet").arrays)["north"].tobytes() == inner
    True
    """

    data: bytes  # Empty for nothing

    def tobytes(self) -> bytes:
        return self.data


class Contents(NamedTuple):
    """What a file holds.

    Attributes
    ----------
    header
        Anything that JSON can hold, with a "kind". One from an older format has its "format".
    arrays
        Pairs of a name and a NumPy array (of numbers or records), a pyarrow Table or a `Nested`.
        Names may repeat, and the order is kept.
    """

    header: dict[str, Any]
    arrays: Iterable[tuple[str, Any]]


@contextlib.contextmanager
def atomically(path: StrPath, tag: str | None = None) -> Iterator[BinaryIO]:
    """A file that replaces `path` only once it is whole and on disk.

    With a fixed tag, a later attempt reuses the partial file that a killed one left.
    """
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is not a regular file")
    partial = target.with_name(f".{target.name}.{tag or secrets.token_hex(4)}.partial")
    try:
        partial.unlink(missing_ok=True)
        with open(partial, "x+b") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        if error.errno and not error.filename:  # A full disk names no file.
            error.filename = os.fspath(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write(path: StrPath, contents: Contents, tag: str | None = None) -> None:
    """Write `contents` to `path`, a part at a time. `tag` is that of `atomically`."""
    with atomically(path, tag) as file:
        _write_blank(file, _batches(contents))
        file.flush()
        with mmap.mmap(file.fileno(), 0) as data:
            _sign(data)
            data.flush()


def to_bytes(contents: Contents) -> bytes:
    """The bytes of the file that `write` would make."""
    return _signed(_batches(contents))


def read(path: StrPath, *kinds: str) -> Contents:
    """As `from_bytes`, for the file at `path`, which is mapped and not loaded."""
    with open(path, "rb") as file:
        empty = os.fstat(file.fileno()).st_size == 0
        data = b"" if empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return from_bytes(data, *kinds, name=str(path))


def from_bytes(data: Any, *kinds: str, name: str = "the data") -> Contents:
    """Check and open a file of any released format.

    Parameters
    ----------
    data
        The file's bytes.
    kinds
        What it may hold. Anything else is a `ValueError`, as is damage.
    name
        What errors call it.

    Returns
    -------
    Its contents. The parts are made as they are asked for, once, and may be read-only.

    >>> data = to_bytes(Contents({"kind": "notes"}, [("labels", pa.table({"y": [1.5, None]}))]))
    >>> dict(from_bytes(data, "notes").arrays)["labels"].to_pydict()
    {'y': [1.5, None]}
    """
    first, last = _places(data)
    if data[:6] != _MAGIC or first < len(_MARK):
        raise ValueError(f"{name} is not a file that streamlwr saved, or it is cut or damaged")
    if not data[first : first + 64] == data[last : last + 64] == _digest(data):
        raise ValueError(f"{name} is cut short or damaged: its checksum does not match")
    reader = pa.ipc.open_file(pa.py_buffer(data))
    if (version := _version(reader)) > VERSION:
        raise ValueError(
            f"{name} has format {version}, from a newer streamlwr than this one, which reads up "
            f"to {VERSION}. Upgrade streamlwr"
        )
    contents = _contents(reader)
    if (kind := contents.header["kind"]) not in kinds:
        raise ValueError(f"{name} holds a {kind}, not a {' or '.join(kinds)}")
    return contents


def as_array(data: bytes) -> np.ndarray:
    """A part that holds bytes as they are. For a file from `to_bytes`, use `Nested`."""
    return np.frombuffer(data, np.uint8)


def _version(reader: Any) -> int:
    return int(reader.schema.metadata[b"format"])


def _contents(reader: Any) -> Contents:
    version = _version(reader)
    origin = {"format": version} if version < VERSION else {}
    if version == 1:
        old = format1.arrays_in(reader)
        header = json.loads(next(old)[1].tobytes()) | origin
        return Contents(header, ((name, _nested_if_file(array)) for name, array in old))
    parts = _parts(map(reader.get_batch, range(reader.num_record_batches)))
    return Contents(json.loads(next(parts)[1]) | origin, parts)


def _nested_if_file(array: np.ndarray) -> np.ndarray | Nested:
    """Format 1 kept a file within a file as its bytes."""
    is_file = array.dtype == np.uint8 and array[:6].tobytes() == _MAGIC
    return Nested(array.tobytes()) if is_file else array


def _parts(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[str, Any]]:
    for batch in batches:
        for name, kind, part in columns.parts_of(batch):
            if kind == _NESTED:
                inner = [
                    _placed(each, each["within"][0].as_py()[len(name) + 1 :])
                    for each in itertools.islice(batches, int(part))
                ]
                part = Nested(_signed(inner) if inner else b"")
            yield name, part


def _batches(contents: Contents) -> Iterator[pa.RecordBatch]:
    rows, size = [columns.text_row("header", "json", json.dumps(contents.header))], 0
    for name, part in contents.arrays:
        inner = []
        if isinstance(part, Nested):
            inner = _batches_in(part.data) if part.data else []
            rows.append(columns.text_row(name, _NESTED, str(len(inner))))
        else:
            rows += columns.rows_of(name, part)
            size += part.nbytes
        if inner or size > _BATCH_BYTES:
            yield columns.batch_of(rows)
            yield from (_placed(each, f"{name}/{each['within'][0].as_py()}") for each in inner)
            rows, size = [], 0
    if rows:
        yield columns.batch_of(rows)


def _batches_in(data: bytes) -> list[pa.RecordBatch]:
    reader = pa.ipc.open_file(data)
    if _version(reader) < VERSION:  # Its header says so, and it is migrated when it is opened.
        return list(_batches(_contents(reader)))
    return [reader.get_batch(index) for index in range(reader.num_record_batches)]


def _placed(batch: pa.RecordBatch, within: str) -> pa.RecordBatch:
    return batch.set_column(0, "within", pa.repeat(pa.scalar(within, pa.string()), len(batch)))


def _write_blank(file: BinaryIO, batches: Iterable[pa.RecordBatch]) -> None:
    schema = columns.SCHEMA.with_metadata({"format": str(VERSION), "checksum": _MARK + _BLANK})
    with pa.ipc.new_file(
        file, schema, options=pa.ipc.IpcWriteOptions(compression="zstd")
    ) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _signed(batches: Iterable[pa.RecordBatch]) -> bytes:
    _write_blank(file := io.BytesIO(), batches)
    _sign(data := bytearray(file.getbuffer()))
    return bytes(data)


def _places(data: Any) -> tuple[int, int]:
    """Arrow writes the schema, and so the checksum, at both ends of a file."""
    return data.find(_MARK) + len(_MARK), data.rfind(_MARK) + len(_MARK)


def _digest(data: Any) -> bytes:
    """Of the whole file with its checksums blank, so nothing unchecked is ever parsed."""
    (first, last), digest = _places(data), hashlib.sha256()
    with memoryview(data) as view:
        for start, stop in ((0, first), (first + 64, last), (last + 64, len(view))):
            digest.update(view[start:stop])
            digest.update(_BLANK if stop < len(view) else b"")
    return digest.hexdigest().encode()


def _sign(data: Any) -> None:
    digest = _digest(data)
    for place in _places(data):
        data[place : place + 64] = digest
