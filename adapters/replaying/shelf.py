"""Where a fleet keeps its models: in memory while they fit, and otherwise packed on disk."""

import contextlib
import copy
import sqlite3
import threading
import weakref
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator

from .models import Model, model_from_bytes, model_to_bytes

OPEN_BYTES = 4 * 2**30  # Of models that are kept unpacked
Key = str | None


class Shelf:
    """A key that has been neither stored nor lent has the template. Threads may share a shelf."""

    def __init__(self, template: Model) -> None:
        self.template = template
        self.numbers: dict[Key, int] = {}  # In the order in which the keys came
        self.share = 1.0  # Of OPEN_BYTES
        self._open: dict[Key, Model] = {}
        self._idle: OrderedDict[Key, None] = OrderedDict()  # Those that may go, the stalest first
        self._reserved: set[Key] = set()
        self._sizes: dict[Key, int] = {}
        self._size = 0
        self._changed: set[Key] = set()  # Since they were last packed
        self._lent = Counter[Key]()
        self._lock = threading.RLock()
        # With no name, SQLite uses a temporary file that goes with the process, even if killed.
        self._file = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._file.execute("CREATE TABLE models (number INTEGER PRIMARY KEY, model BLOB)")
        weakref.finalize(self, self._file.close)

    def add(self, key: Key) -> None:
        with self._lock:
            self.numbers.setdefault(key, len(self.numbers))

    def reserve(self, keys: Iterable[Key]) -> set[Key]:
        """Returns those that are in memory, where they now stay until they have been lent.

        Keys tend to take turns, so the stalest model is often the very next one to be wanted.
        """
        with self._lock:
            self._idle.update((key, None) for key in self._reserved if key not in self._lent)
            self._reserved = {key for key in keys if key in self._open}
            for key in self._reserved:
                self._idle.pop(key, None)
            return set(self._reserved)

    def copy_of(self, key: Key) -> Model:
        with self._lock:
            model = self._open.get(key)
            data = self._read(key) if model is None else None
        if data:
            return model_from_bytes(data, self.template)
        return copy.deepcopy(self.template if model is None else model)

    def packed(self, key: Key) -> bytes:
        with self._lock:
            data = self._pack(key) if key in self._changed else self._read(key)
        return data or model_to_bytes(self.template)

    def store(self, key: Key, packed: bytes) -> None:
        with self._lock:
            self._write(key, packed)
            self._close(key)

    @contextlib.contextmanager
    def lending(self, key: Key) -> Iterator[Model]:
        """The key's own model, to be trained in place. Give `resize` its size meanwhile."""
        with self._lock:
            self._lent[key] += 1
            self._idle.pop(key, None)
            self._reserved.discard(key)
            model = self._open.get(key)
        try:
            if model is None:
                model = self._open_as(key, self.copy_of(key))
            yield model
        finally:
            with self._lock:
                self._lent -= Counter([key])
                if key in self._open:
                    self._changed.add(key)
                    if key not in self._lent and key not in self._reserved:
                        self._idle[key] = None
                self._make_room()

    def resize(self, key: Key, size: int) -> None:
        with self._lock:
            if key in self._open:
                self._size += size - self._sizes.get(key, 0)
                self._sizes[key] = size

    def copy_into(self, other: "Shelf") -> None:
        """Replace all that an unused shelf holds, without unpacking a model."""
        with self._lock:
            for key in list(self._changed):
                self._pack(key)
            self._file.backup(other._file)
            other.numbers = self.numbers.copy()

    def _open_as(self, key: Key, model: Model) -> Model:
        with self._lock:
            return self._open.setdefault(key, model)

    def _make_room(self) -> None:
        while self._size > self.share * OPEN_BYTES and self._idle:
            if (key := next(iter(self._idle))) in self._changed:
                self._pack(key)
            self._close(key)

    def _close(self, key: Key) -> None:
        self._open.pop(key, None)
        self._idle.pop(key, None)
        self._reserved.discard(key)
        self._changed.discard(key)
        self._size -= self._sizes.pop(key, 0)

    def _pack(self, key: Key) -> bytes:
        self._write(key, data := model_to_bytes(self._open[key]))
        self._changed.remove(key)
        return data

    def _write(self, key: Key, packed: bytes) -> None:
        number = self.numbers.get(key, len(self.numbers))
        try:
            self._file.execute("REPLACE INTO models VALUES (?, ?)", (number, packed))
        except (sqlite3.OperationalError, sqlite3.DataError) as error:
            raise OSError(f"cannot keep a model in the temporary folder: {error}") from error
        self.numbers[key] = number

    def _read(self, key: Key) -> bytes | None:
        query = "SELECT model FROM models WHERE number = ?"
        found = self._file.execute(query, (self.numbers[key],)).fetchall()
        return bytes(found[0][0]) if found else None
