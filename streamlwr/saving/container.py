"""A versioned, checksummed Arrow file of named arrays and one JSON header."""

import ast
import contextlib
import functools
import hashlib
import io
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

VERSION = 1
_MARK, _BLANK = b"streamlwr-sha256:", b"0" * 64
_SCHEMA = pa.schema(
    {
        "name": pa.string(),
        "dtype": pa.string(),
        "shape": pa.list_(pa.int64()),
        "data": pa.large_binary(),
    }
)
_BATCH_BYTES = 2**22

StrPath = str | os.PathLike[str]


class Contents(NamedTuple):
    header: dict[str, Any]
    arrays: Iterable[tuple[str, np.ndarray]]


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
    finally:
        partial.unlink(missing_ok=True)


def write(path: StrPath, contents: Contents, tag: str | None = None) -> None:
    with atomically(path, tag) as file:
        _write_blank(file, contents)
        file.flush()
        with mmap.mmap(file.fileno(), 0) as data:
            _sign(data)
            data.flush()


def to_bytes(contents: Contents) -> bytes:
    _write_blank(file := io.BytesIO(), contents)
    _sign(data := bytearray(file.getbuffer()))
    return bytes(data)


def read(path: StrPath, *kinds: str) -> Contents:
    with open(path, "rb") as file:
        empty = os.fstat(file.fileno()).st_size == 0
        data = b"" if empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return from_bytes(data, *kinds, name=str(path))


def from_bytes(data: Any, *kinds: str, name: str = "the data") -> Contents:
    """The arrays are read-only views, made as they are asked for."""
    first, last = _places(data)
    if data[:6] != b"ARROW1" or first < len(_MARK):
        raise ValueError(f"{name} is not a file that streamlwr saved, or it is cut or damaged")
    if not data[first : first + 64] == data[last : last + 64] == _digest(data):
        raise ValueError(f"{name} is cut short or damaged: its checksum does not match")
    reader = pa.ipc.open_file(pa.py_buffer(data))
    if (version := int(reader.schema.metadata[b"format"])) > VERSION:
        raise ValueError(
            f"{name} has format {version}, from a newer streamlwr than this one, which reads up "
            f"to {VERSION}. Upgrade streamlwr"
        )
    parts = _parts(reader)
    header = json.loads(next(parts)[1].tobytes())
    if header["kind"] not in kinds:
        raise ValueError(f"{name} holds a {header['kind']}, not a {' or '.join(kinds)}")
    return Contents(header, parts)


def as_array(data: bytes) -> np.ndarray:
    return np.frombuffer(data, np.uint8)


def _write_blank(file: BinaryIO, contents: Contents) -> None:
    schema = _SCHEMA.with_metadata({"format": str(VERSION), "checksum": _MARK + _BLANK})
    with pa.ipc.new_file(file, schema) as writer:
        rows, size = [_row("header", as_array(json.dumps(contents.header).encode()))], 0
        for name, array in contents.arrays:
            if size > _BATCH_BYTES:
                writer.write_batch(pa.record_batch(list(zip(*rows)), schema=schema))
                rows, size = [], 0
            rows.append(_row(name, array))
            size += array.nbytes
        writer.write_batch(pa.record_batch(list(zip(*rows)), schema=schema))


def _row(name: str, array: np.ndarray) -> tuple[str, str, tuple[int, ...], bytes]:
    return name, repr(np.lib.format.dtype_to_descr(array.dtype)), array.shape, array.tobytes()


def _parts(reader: Any) -> Iterator[tuple[str, np.ndarray]]:
    for index in range(reader.num_record_batches):
        batch = reader.get_batch(index)
        batch.validate(full=True)
        described = (batch[column].to_pylist() for column in ("name", "dtype", "shape"))
        for name, dtype, shape, data in zip(*described, batch["data"]):
            yield name, np.frombuffer(data.as_buffer(), _dtype(dtype)).reshape(shape)


@functools.lru_cache
def _dtype(description: str) -> np.dtype:
    dtype: np.dtype = np.dtype(ast.literal_eval(description))
    return dtype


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
