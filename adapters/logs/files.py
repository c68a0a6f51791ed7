"""Finding a log's files, and telling their formats."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from .findings import Findings
from .ipc import zero_tail

# A folder is read for the first of these groups that it has: the later ones may be its notes.
SUFFIXES = (
    {".arrow", ".arrows", ".feather", ".ipc", ".parquet", ".pq", ".csv", ".tsv", ".log"}
    | {".jsonl", ".ndjson"},
    {".xlsx", ".xlsm", ".xls", ".ods"},
    {".txt", ".dat", ".json"},
)
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".lz4": "lz4", ".zst": "zstd"}
FIRST_BYTES = {
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"FEA1": "feather",
    b"PAR1": "parquet",
    b"PK\x03\x04": "excel",
    b"\xd0\xcf\x11\xe0": "excel",
}
CHUNK_BYTES = 2**20


def natural_order(path: Path) -> list[Any]:
    """So that log-9 comes before log-10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(path)))]


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in COMPRESSIONS


def is_named_like_a_log(path: Path, suffixes: set[str] = SUFFIXES[0]) -> bool:
    return (path.with_suffix("") if is_compressed(path) else path).suffix.lower() in suffixes


def files_of(path: Path, findings: Findings | None = None) -> list[Path]:
    """A file, or the logs of a folder and of its partitions, such as year=2024."""
    if not path.exists():
        raise FileNotFoundError(f"there is no file or folder {path}")
    if not path.is_dir():
        if not path.is_file():
            raise ValueError(f"{path} is not a regular file. To read a pipe, give - as the log")
        return [path]
    entries = list(_entries(path))
    groups = ([e for e in entries if is_named_like_a_log(e, s) and e.is_file()] for s in SUFFIXES)
    files = next(filter(None, groups), [])
    if files and findings and (others := sorted(entry.name for entry in {*entries} - {*files})):
        findings.note(f"others {path}", f"Not read from {path}: {', '.join(others):.300}")
    return sorted(files, key=natural_order)


def _entries(folder: Path) -> Iterator[Path]:
    for entry in folder.iterdir():
        if "=" in entry.name and entry.is_dir() and not entry.is_symlink():
            yield from _entries(entry)
        elif not entry.name.startswith((".", "~")):
            yield entry


def shows_format(start: bytes) -> bool:
    """Whether enough of a file or pipe has come to tell its format."""
    return not any(len(first) > len(start) and first.startswith(start) for first in FIRST_BYTES)


def format_of(start: bytes) -> str:
    return next((kind for first, kind in FIRST_BYTES.items() if start.startswith(first)), "text")


def format_of_file(path: Path) -> str:
    start = start_of(path)
    if format_of(start) == "text" and start[2:4] == b"\0\0":  # An old stream starts with a length.
        with contextlib.suppress(pa.ArrowException, OSError), pa.OSFile(str(path)) as file:
            pa.ipc.open_stream(file)
            return "arrow"
    return format_of(start)


def start_of(path: Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(max(map(len, FIRST_BYTES)))


def text_chunks(path: Path, findings: Findings) -> Iterator[bytes]:
    if (size := _sound_size(path)) < path.stat().st_size:
        cause = "its writer did not finish, so rows may be lost"
        findings.problems.append(f"{path} ends in zeros: {cause}")
    with open(path, "rb") as file:
        codec = COMPRESSIONS.get(path.suffix.lower())
        stream = pa.input_stream(file, compression=codec) if codec else file
        while data := stream.read(CHUNK_BYTES if codec else min(CHUNK_BYTES, size - file.tell())):
            findings.share_done = file.tell() / size
            yield data


def _sound_size(path: Path) -> int:
    """A power cut can leave zeros for a file's end. The line that runs into them is not whole."""
    with open(path, "rb") as file:
        zeros_from, size = zero_tail(file)
        if size - zeros_from < 4 or is_compressed(path):  # A wide encoding ends in up to three.
            return size
        start = file.seek(max(zeros_from - CHUNK_BYTES, 0))
        last = file.read(zeros_from - start)
        return start + max(last.rfind(b"\n"), last.rfind(b"\r")) + 1
