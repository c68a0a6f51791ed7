"""Saving a replay's progress, so that it can go on exactly where it was stopped.

The checkpoint holds the models. The results so far are appended to a second file beside it, of
which the checkpoint vouches for a prefix.
"""

import hashlib
import os
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamlwr.models.local import BayesianLWR
from streamlwr.saving import container

from ..logs.roles import RowReader
from .fleet import Fleet
from .prequential import Schedule, table_from_bytes, table_to_bytes
from .runners import FleetRunner, SingleRunner

KIND = "checkpoint"
INTERVAL = 5.0  # Seconds


def journal_path(path: container.StrPath) -> Path:
    return Path(f"{os.fspath(path)}.rows")


def _digest_files(paths: Iterable[Path]) -> list[str]:
    digests = []
    for path in paths:
        with open(path, "rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests


def _digest_contents(contents: container.Contents) -> str:
    digest = hashlib.sha256(repr(contents.header).encode())
    for _, array in contents.arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()


class Checkpoint:
    def __init__(
        self, path: container.StrPath, identity: dict[str, Any], runner: SingleRunner | FleetRunner
    ) -> None:
        self.path, self.identity, self.runner = Path(path), identity, runner
        self.rows, self._size, self._crc = 0, 0, 0
        if self.path.exists():
            self._restore()
        elif journal_path(path).exists() and journal_path(path).stat().st_size:
            raise ValueError(f"{journal_path(path)} is in the way: delete it, or use another path")
        else:
            self.save()
        with open(journal_path(path), "ab") as journal:
            journal.truncate(self._size)
        self._due = time.monotonic() + INTERVAL

    def earlier_results(self) -> Iterator[pa.Table]:
        return map(table_from_bytes, self._entries())

    def record(self, results: Iterable[pa.Table]) -> None:
        """Note the results of everything that the runner has played since the last call."""
        with open(journal_path(self.path), "ab") as journal:
            for table in results:
                data = table_to_bytes(table)
                self._size += journal.write(len(data).to_bytes(8, "little") + data)
                self.rows, self._crc = self.rows + len(table), zlib.crc32(data, self._crc)
        if time.monotonic() >= self._due:
            self.save()

    def save(self) -> None:
        began = time.monotonic()
        if self._size:
            with open(journal_path(self.path), "ab") as journal:
                os.fsync(journal.fileno())

        def arrays() -> Iterator[tuple[str, container.Nested]]:
            for _, model, progress in self.runner.pack():
                yield "model", container.Nested(model or b"")
                yield "progress", container.Nested(progress or b"")

        header = {
            "kind": KIND,
            "identity": self.identity,
            "keys": self.runner.played_keys(),
            "counts": [self.rows, self._size, self._crc, self.runner.distrusted],
        }
        container.write(self.path, container.Contents(header, arrays()), tag="next")
        ended = time.monotonic()
        self._due = ended + max(INTERVAL, 4 * (ended - began))  # Saving never takes over the run.

    def _restore(self) -> None:
        header, arrays = container.read(self.path, KIND)
        if changed := [k for k, v in self.identity.items() if header["identity"].get(k) != v]:
            raise ValueError(
                f"the checkpoint {self.path} is from a run with a different "
                f"{' and '.join(changed)}. To start afresh, delete it and {journal_path(self.path)}"
            )
        self.rows, self._size, expected, self.runner.distrusted = header["counts"]
        for data in self._entries():
            self._crc = zlib.crc32(data, self._crc)
        if self._crc != expected:
            raise ValueError(
                f"{journal_path(self.path)}, which holds the results of the checkpoint, is missing "
                "or damaged. To start afresh, delete both"
            )
        parts = (data.tobytes() for _, data in arrays)
        for key in header["keys"]:
            self.runner.restore(key, next(parts), next(parts))

    def _entries(self) -> Iterator[bytes]:
        if journal_path(self.path).exists():
            with open(journal_path(self.path), "rb") as journal:
                while journal.tell() < self._size and (length := journal.read(8)):
                    yield journal.read(min(int.from_bytes(length, "little"), self._size))


def identity_of(
    reader: RowReader, model: BayesianLWR | Fleet, schedule: Schedule
) -> dict[str, Any]:
    """All that the results depend on, by the names that a refusal would give."""
    if not reader.log.files:
        raise ValueError("a checkpoint needs logs that are files, since it must read them again")
    target, features, time, key = reader.roles
    start = model.contents()
    return {
        "log": _digest_files(reader.log.files),
        "target": target,
        "list of features": features and sorted(features),
        "time": time,
        "key": key,
        "delay": list(schedule),
        "way of reading text": repr(reader.log.text.options),
        "starting model, parameter or confidence level": _digest_contents(start),
    }
