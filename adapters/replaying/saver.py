"""Saving a run, as it goes and at its end. Both --save and --checkpoint are written so."""

import copy
import dataclasses
import logging
import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from streamlwr.saving import container

from .lengths import Length, is_time, size_of
from .paths import replacing
from .saved import Saved

PAUSES = 4  # A timed save waits this many times as long as the last one held the run up.
TAG = "next"  # Of the partial file that a kill may leave, and that the next save removes


class Saver:
    """`standing()` gives the run as it stands. `every` is 0 to save only at the end."""

    def __init__(self, path: container.StrPath, every: Length, standing: Callable[[], Saved]):
        self._path, self._every, self._standing = path, every, standing
        self._pool, self._writing = ThreadPoolExecutor(1), list[Future[None]]()
        self._rows, self._due = 0, time.monotonic() + size_of(every)

    def save_if_due(self, rows: int) -> None:
        """Only the copy is made here. Another thread writes it, so that answers do not wait."""
        began, size = time.monotonic(), size_of(self._every)
        is_due = began >= self._due if is_time(self._every) else 0 < size <= rows - self._rows
        if not is_due or rows == self._rows or any(not write.done() for write in self._writing):
            return
        self.wait()
        saved = self._standing()
        models, progress = copy.deepcopy(saved.models), [*map(dict, saved.progress)]
        copied = dataclasses.replace(saved, models=models, progress=progress)
        self._rows, ended = rows, time.monotonic()
        self._due = ended + max(size, PAUSES * (ended - began))
        self._writing.append(self._pool.submit(self._write, copied))

    def save(self, failures: list[str]) -> None:
        self.wait()
        target = Path(os.path.realpath(self._path))
        target.with_name(f".{target.name}.{TAG}.partial").unlink(missing_ok=True)
        with replacing(self._path, failures) as spare:
            container.write(spare, self._standing().contents(), TAG)

    def wait(self) -> None:
        while self._writing:
            self._writing.pop().result()

    def _write(self, saved: Saved) -> None:
        try:
            container.write(self._path, saved.contents(), TAG)
        except OSError as error:
            self._rows = -1  # So that it is tried again, even if no row comes.
            message = "Could not save to %s, and will try again: %s."
            logging.getLogger("streamlwr").warning(message, self._path, error.strerror or error)
