"""What `Monitor` and `PlantMonitor` have in common."""

import copy
import datetime as dt
import inspect
import numbers
import os
import threading
from collections.abc import Hashable, Iterable
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

from ...bayes.priors import Prior
from ..locks import new_lock
from . import records
from .events import Event, Journal, Spell
from .period import Until

if TYPE_CHECKING:
    from ...saving.container import Contents


class Watcher:
    """Its `_stream` takes the rows, and has the parameters, `events` and, later, a `journal`."""

    KIND: str  # In a saved file
    _files: ModuleType  # Has `pack` and `unpack`, for what only this kind's stream holds
    _stream: Any

    def __init__(self, normal_until: Until, rows_per_false_event: float) -> None:
        self.normal_until, self.rows_per_false_event = normal_until, rows_per_false_event
        is_count = isinstance(normal_until, numbers.Integral) and int(normal_until) > 0
        if not (is_count or normal_until is None or isinstance(normal_until, dt.date)):
            raise ValueError(
                f"normal_until must be a positive number of rows or a datetime: {normal_until!r}"
            )
        if not (
            isinstance(rows_per_false_event, numbers.Real) and 10 <= rows_per_false_event <= 1e12
        ):
            raise ValueError(
                f"rows_per_false_event must be from 10 to 1e12, not {rows_per_false_event!r}"
            )
        self._lock: threading.Lock = new_lock()

    @property
    def _journal(self) -> Journal:
        journal: Journal = self._stream.journal or Journal(0)
        return journal

    @property
    def alarm(self) -> bool:
        """Whether an event is open."""
        return self._journal.alarm

    @property
    def events(self) -> list[Event]:
        """Every event so far, in order. Only the last can be open."""
        with self._lock:
            return list(self._stream.events)

    @property
    def unfamiliar(self) -> list[Spell]:
        """The stretches whose inputs were new to the model, and were learned and not watched."""
        return list(self._journal.spells)

    @property
    def watching_from(self) -> int | None:
        """The first row after the normal period, or None while that lasts."""
        return self._journal.first_row if self._stream.journal else None

    @property
    def n_overrun(self) -> int:
        """How many rows past `normal_until` were taken as normal, for want of enough before."""
        return self._journal.overrun

    @property
    def n_turns(self) -> int:
        """How often an event has been raised or has ended."""
        return self._journal.turns

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the monitor, with its model and events, to an Arrow file at `path`, atomically.

        >>> from streamlwr import Monitor
        >>> Monitor().save("pump.arrow")
        """
        from ...saving import container

        container.write(path, self.contents())

    @classmethod
    def load(cls, path: str | os.PathLike[str], prior: Prior | None = None) -> Self:
        """Returns the monitor saved at `path`, which continues as the original would.

        Code is never saved, so hand over its model's `prior` if that is a class of your own.

        >>> from streamlwr import Monitor
        >>> Monitor(normal_until=500).save("pump.arrow")
        >>> Monitor.load("pump.arrow").normal_until
        500
        """
        from ...saving import container

        return cls.from_contents(container.read(path, cls.KIND), prior)

    def contents(self) -> "Contents":
        """Returns what `save` writes, for a file that holds more than this monitor.

        >>> from streamlwr import Monitor
        >>> Monitor().contents().header["kind"]
        'Monitor'
        """
        from ...saving.container import Contents

        with self._lock:
            header, parts = self._files.pack(own := self._stream)
            shared = records.header_of(own.normal_until, own.rows_per_false_event, own.journal)
            clock = "clock", records.clock_record(own.clock)
            return Contents({"kind": self.KIND} | shared | header, [clock, *parts.items()])

    @classmethod
    def from_contents(cls, contents: "Contents", prior: Prior | None = None) -> Self:
        """Returns the monitor that gave these `contents`, with `prior` as in `load`.

        Header entries and parts that others added are ignored.

        >>> from streamlwr import Monitor
        >>> Monitor.from_contents(Monitor(normal_until=500).contents()).normal_until
        500
        """
        stream = cls._files.unpack(contents, prior)
        monitor = cls(**{name: getattr(stream, name) for name in inspect.signature(cls).parameters})
        monitor._stream = stream
        return monitor

    def take_over(self, other: Self) -> None:
        """Forget what this monitor has learned, and go on from a copy of what `other` has.

        >>> from streamlwr import Monitor
        >>> taught, monitor = Monitor(), Monitor()
        >>> taught.learn_one({"load": 1.0}, 3.0)
        >>> monitor.take_over(taught)
        >>> monitor.n_learned
        1
        """
        vars(self).update(vars(copy.deepcopy(other)))

    def __setattr__(self, name: str, value: Any) -> None:
        if "_stream" in vars(self) and name in inspect.signature(type(self)).parameters:
            raise AttributeError(f"{name} cannot change: use clone({{{name!r}: ...}})")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return copy.deepcopy({n: value for n, value in vars(self).items() if n != "_lock"})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=new_lock())


def names_in(names: Iterable[Hashable], parameter: str) -> tuple[Hashable, ...]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise TypeError(f"{parameter} must be a list of names, not {names!r:.60}")
    return tuple(names)
