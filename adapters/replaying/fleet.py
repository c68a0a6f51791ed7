"""One model for each key."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

from streamlwr.saving import container

from .keys import spelled
from .models import Model, model_from_bytes, model_to_bytes
from .shelf import Key as Key
from .shelf import Shelf

KIND = "fleet"


class Fleet(Mapping[Key, Model]):
    """A mapping from keys to models. Each new key starts as a copy of the model `template`.

    Keys are text, so 7, "7" and "7.0" are one key. Looking one up gives a copy of its model. Models
    that do not fit in about 4 GB of memory wait in a temporary file.

    >>> from streamlwr import BayesianLWR
    >>> from streamlwr.adapters import replay
    >>> import pyarrow as pa
    >>> fleet = Fleet(BayesianLWR())
    >>> _ = replay(pa.table({"pump": [7, 8, 7], "y": [1.0, 5.0, 1.0]}), fleet, "y", key="pump")
    >>> list(fleet), fleet[7].n_learned
    (['7', '8'], 2)
    """

    def __init__(self, template: Model) -> None:
        self.shelf = Shelf(model_from_bytes(model_to_bytes(template), template))

    @property
    def template(self) -> Model:
        """What each new key starts as."""
        return self.shelf.template

    def __getitem__(self, key: Any) -> Model:
        if key not in self:
            raise KeyError(key)
        return self.shelf.copy_of(self._spelled(key))

    def __contains__(self, key: object) -> bool:
        return self._spelled(key) in self.shelf.numbers

    def _spelled(self, key: object) -> Key:
        return spelled(None if key is None else str(key), self.shelf.numbers)

    def __iter__(self) -> Iterator[Key]:
        return iter(self.shelf.numbers.copy())

    def __len__(self) -> int:
        return len(self.shelf.numbers)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy needs a file of its own."""
        header, arrays = self.contents()
        return self.from_contents, (container.Contents(header, list(arrays)), self.template)

    def save(self, path: container.StrPath) -> None:
        """Write every model to one Arrow file at `path`, atomically.

        >>> from streamlwr import BayesianLWR
        >>> Fleet(BayesianLWR()).save("pumps.arrow")
        """
        container.write(path, self.contents())

    @classmethod
    def load(cls, path: container.StrPath) -> Self:
        """Returns the fleet that was saved at `path`. To resume its job too, `replay` the path.

        >>> from streamlwr import BayesianLWR
        >>> Fleet(BayesianLWR(degree=2)).save("pumps.arrow")
        >>> Fleet.load("pumps.arrow").template.degree
        2
        """
        return cls.from_contents(container.read(path, KIND))

    @classmethod
    def from_contents(cls, contents: container.Contents, like: Model | None = None) -> Self:
        """Returns the fleet that gave these `contents`. A custom prior is that of the model `like`.

        >>> from streamlwr import BayesianLWR
        >>> Fleet.from_contents(Fleet(BayesianLWR(degree=2)).contents()).template.degree
        2
        """
        parts = (part.tobytes() for _, part in contents.arrays)
        fleet = cls(model_from_bytes(next(parts), like))
        for key in contents.header["keys"]:
            fleet.store(key, next(parts))
        return fleet

    def __deepcopy__(self, memo: Any) -> "Fleet":
        """A fleet with a file of its own, made without unpacking a model."""
        other = Fleet(self.template)
        self.shelf.copy_into(other.shelf)
        return other

    def take_over(self, other: "Fleet") -> None:
        """Take a copy of each model of the fleet `other`, in place of any with the same key.

        >>> from streamlwr import BayesianLWR
        >>> fleet, other = Fleet(BayesianLWR()), Fleet(BayesianLWR())
        >>> other.store("north", model_to_bytes(BayesianLWR()))
        >>> fleet.take_over(other)
        >>> list(fleet)
        ['north']
        """
        for key in other:
            self.store(key, other.shelf.packed(key))

    def contents(self) -> container.Contents:
        """Returns the header and parts that `save` writes. Each model is read as it is asked for.

        >>> from streamlwr import BayesianLWR
        >>> Fleet(BayesianLWR()).contents().header
        {'kind': 'fleet', 'keys': []}
        """
        numbers = self.shelf.numbers.copy()

        def arrays() -> Iterator[tuple[str, container.Nested]]:
            yield "template", container.Nested(model_to_bytes(self.template))
            for key, number in numbers.items():
                yield f"model {number}", container.Nested(self.shelf.packed(key))

        return container.Contents({"kind": KIND, "keys": list(numbers)}, arrays())

    def packed(self, key: Key) -> bytes | None:
        """Returns the bytes of the file that the model of `key` would save, or None if it has none.

        >>> from streamlwr import BayesianLWR
        >>> print(Fleet(BayesianLWR()).packed("north"))
        None
        """
        return self.shelf.packed(key) if key in self.shelf.numbers else None

    def store(self, key: Key, packed: bytes) -> None:
        """Give `key` the model whose saved file has the bytes `packed`.

        >>> from pathlib import Path
        >>> from streamlwr import BayesianLWR
        >>> BayesianLWR(degree=2).save("north.arrow")
        >>> fleet = Fleet(BayesianLWR())
        >>> fleet.store("north", Path("north.arrow").read_bytes())
        >>> fleet["north"].degree
        2
        """
        self.shelf.store(key, packed)
