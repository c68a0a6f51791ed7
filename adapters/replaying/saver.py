"""Saving a run's models and job, at its end and as it goes."""

import copy
import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from streamlwr.saving import container

from .lengths import Length, is_time, size_of
from .paths import replacing
from .saved import Saved


class Saver:
    """`standing()` gives the run as it stands. `every` is 0 to save only at the end."""

    def __init__(self, path: container.StrPath, every: Length, standing: Callable[[], Saved]):
        self._path, self._every, self._standing = path, every, standing
        self._tag = "next" if every else None  # A kill then leaves one partial file at most.
        self._pool, self._writing = ThreadPoolExecutor(1), list[Future[None]]()
        self._rows, self._time = 0, time.monotonic()  # At the last save

    def save_if_due(self, rows: int) -> None:
        """Only the copy is made here. Another thread writes it, so that answers do not wait."""
        passed = time.monotonic() - self._time if is_time(self._every) else rows - self._rows
        is_busy = any(not write.done() for write in self._writing)
        if not self._every or rows == self._rows or passed < size_of(self._every) or is_busy:
            return
        self._wait()
        saved = self._standing()
        saved.models, saved.progress = copy.deepcopy(saved.models), [*map(dict, saved.progress)]
        self._writing.append(self._pool.submit(self._write, saved))
        self._rows, self._time = rows, time.monotonic()

    def save(self, failures: list[str]) -> None:
        self._wait()
        with replacing(self._path, failures) as spare:
            container.write(spare, self._standing().contents(), self._tag)

    def _write(self, saved: Saved) -> None:
        try:
            container.write(self._path, saved.contents(), self._tag)
        except OSError as error:
            self._rows = -1  # So that it is tried again, even if no row comes.
            message = "Could not save to %s, and will try again: %s."
            logging.getLogger("streamlwr").warning(message, self._path, error)

    def _wait(self) -> None:
        while self._writing:
            self._writing.pop().result()
