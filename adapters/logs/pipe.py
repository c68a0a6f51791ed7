"""Standard input, read without ever waiting so long that a stop or a timer is missed."""

import io
import queue
import sys
import threading
from collections.abc import Callable
from typing import Any

from .files import CHUNK_BYTES

IDLE_SECONDS = 0.1
QUEUED_CHUNKS = 16
STOP = threading.Event()  # While this is set, by a signal's handler, live logs come to an end.


class Pipe(io.RawIOBase):
    """A thread does the waiting, since Windows cannot wait on a pipe with a time limit."""

    def __init__(self, keep_waiting: Callable[[], bool]) -> None:
        """`keep_waiting` is asked whenever nothing has come for a moment."""
        self.was_cut = False  # Whether it was ended here, and not by its writer
        self.failure: Exception | None = None  # Kept, as pyarrow would take it for damage
        self._keep_waiting, self._has_ended, self._unread = keep_waiting, False, b""
        self._chunks: queue.Queue[bytes | OSError] = queue.Queue(QUEUED_CHUNKS)
        # Unbuffered, since a buffer's lock in this thread would hang the exit.
        source = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
        threading.Thread(target=self._fill, args=(source,), daemon=True).start()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.take()
        size = min(len(buffer), len(data))
        buffer[:size], self._unread = data[:size], data[size:]
        return size

    def put_back(self, data: bytes) -> None:
        self._unread = data + self._unread

    def take(self) -> bytes:
        """All that has come, waiting for some if none has. Empty at the end."""
        data, self._unread = self._unread, b""
        while (
            not self._has_ended and len(data) < CHUNK_BYTES and not (data and self._chunks.empty())
        ):
            try:
                data += self._next()
            except Exception as error:
                self.failure, self._has_ended, self.was_cut = error, True, True
        return data

    def _next(self) -> bytes:
        try:
            chunk = self._chunks.get(timeout=IDLE_SECONDS)
        except queue.Empty:
            self._has_ended = self.was_cut = not self._keep_waiting()
            return b""
        if isinstance(chunk, OSError):
            raise chunk
        self._has_ended, self.was_cut = not chunk, STOP.is_set()
        return chunk

    def _fill(self, source: Any) -> None:
        try:
            while not STOP.is_set() and not self.closed and (data := source.read(2**16)):
                self._chunks.put(data)
            self._chunks.put(b"")
        except OSError as error:
            self._chunks.put(error)
