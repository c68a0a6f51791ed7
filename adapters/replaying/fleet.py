"""One model for each key, kept on disk so that a fleet may be larger than memory."""

import sqlite3
import threading
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, Self

from streamlwr.models.local import BayesianLWR
from streamlwr.saving import container

from .prequential import model_from_bytes, model_to_bytes

KIND = "fleet"
Key = str | None


class Fleet(Mapping[Key, BayesianLWR]):
    """Models by key. Each new key starts as a copy of `template`.

    Keys are text, so 7 and "7" are one key. Looking one up gives a copy of its model.
    """

    def __init__(self, template: BayesianLWR) -> None:
        self.template = model_from_bytes(model_to_bytes(template), template.prior)
        self._numbers: dict[Key, int] = {}
        # With no name, SQLite uses a temporary file that goes with the process, even if killed.
        self._shelf = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._shelf.execute("CREATE TABLE models (number INTEGER PRIMARY KEY, model BLOB)")
        self._lock = threading.Lock()
        weakref.finalize(self, self._shelf.close)

    def __getitem__(self, key: Any) -> BayesianLWR:
        if (data := self.packed(key if key is None else str(key))) is None:
            raise KeyError(key)
        return model_from_bytes(data, self.template.prior)

    def __contains__(self, key: object) -> bool:
        return (key if key is None else str(key)) in self._numbers

    def __iter__(self) -> Iterator[Key]:
        return iter(self._numbers.copy())

    def __len__(self) -> int:
        return len(self._numbers)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy needs a file of its own."""
        header, arrays = self.contents()
        return self.unpack, (container.Contents(header, list(arrays)),)

    def save(self, path: container.StrPath) -> None:
        """Write every model to one Arrow file, atomically."""
        container.write(path, self.contents())

    @classmethod
    def load(cls, path: container.StrPath) -> Self:
        return cls.unpack(container.read(path, KIND))

    @classmethod
    def unpack(cls, contents: container.Contents) -> Self:
        header, parts = contents.header, iter(contents.arrays)
        fleet = cls(model_from_bytes(next(parts)[1].tobytes()))
        for key, (_, data) in zip(header["keys"], parts, strict=True):
            fleet.store(key, data.tobytes())
        return fleet

    def contents(self) -> container.Contents:
        numbers = self._numbers.copy()

        def arrays() -> Iterator[tuple[str, container.Nested]]:
            yield "template", container.Nested(model_to_bytes(self.template))
            for number in numbers.values():
                yield f"model {number}", container.Nested(self._read(number))

        return container.Contents({"kind": KIND, "keys": list(numbers)}, arrays())

    def packed(self, key: Key) -> bytes | None:
        number = self._numbers.get(key)
        return None if number is None else self._read(number)

    def store(self, key: Key, packed: bytes) -> None:
        with self._lock:
            number = self._numbers.get(key, len(self._numbers))
            try:
                self._shelf.execute("REPLACE INTO models VALUES (?, ?)", (number, packed))
            except (sqlite3.OperationalError, sqlite3.DataError) as error:
                raise OSError(f"cannot keep a model in the temporary folder: {error}") from error
            self._numbers[key] = number

    def _read(self, number: int) -> bytes:
        with self._lock:
            found = self._shelf.execute("SELECT model FROM models WHERE number = ?", (number,))
            return bytes(found.fetchall()[0][0])
