"""The events of a run's monitors: gathering them, naming their causes, and writing them out."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from streamlwr.models.monitor import LEAST_LABELS, Event, Monitor, Spell
from streamlwr.saving.container import StrPath, atomically

from .fleet import Fleet, Key
from .formats import WRITERS
from .models import Model
from .paths import replacing
from .silences import Silences, in_words

Listed = list[dict[str, Any]]
TOGETHER_ROWS = 16  # Events begin together within this many rows, and twice their delays.
_TIMES = ("start_time", "raised_time", "end_time", "last_time")


class Findings(NamedTuple):
    """One monitor's."""

    events: list[Event]
    spells: list[Spell]
    features: tuple[Any, ...]
    is_watching: bool
    overrun: int


class EventLog:
    """What each target's monitors have found, in this run and the earlier ones."""

    def __init__(self, targets: Sequence[str | None], time_kind: pa.DataType | None) -> None:
        self.found: dict[str | None, dict[Key, Findings]] = {target: {} for target in targets}
        self.silences = {target: Silences() for target in targets}
        self.time_kind = time_kind  # A timestamp or a float; None without a time

    def update(self, held: Sequence[Model | Fleet], keys: Iterable[Key] | None = None) -> None:
        """From each target's monitor or fleet: for these keys, or else for all."""
        for found, own in zip(self.found.values(), held):
            for key in (own if keys is None else keys) if isinstance(own, Fleet) else [None]:
                monitor = own[key] if isinstance(own, Fleet) else own
                assert isinstance(monitor, Monitor)
                is_watching = monitor.watching_from is not None
                listed = monitor.events, monitor.unfamiliar, monitor.features
                found[key] = Findings(*listed, is_watching, monitor.n_overrun)

    def events(self) -> Listed:
        """In the order in which they were raised."""
        listed = [
            self._listed(target, key, event) | {"cause": self._cause(target, key, event)}
            for target, by_key in self.found.items()
            for key, found in by_key.items()
            for event in found.events
        ]
        return sorted(listed, key=lambda event: event["raised_row"])

    def unfamiliar(self) -> Listed:
        listed = [
            self._listed(target, key, spell)
            for target, by_key in self.found.items()
            for key, found in by_key.items()
            for spell in found.spells
        ]
        return sorted(listed, key=lambda spell: spell["start_row"])

    def of(self, target: str | None) -> dict[str, Any]:
        """The fields of that target's `Summary`."""
        return {
            "events": [event for event in self.events() if event["target"] == target],
            "unfamiliar": [spell for spell in self.unfamiliar() if spell["target"] == target],
            "watching": sum(found.is_watching for found in self.found[target].values()),
            "silent": self.silences[target].listed(),
        }

    def problems(self) -> list[str]:
        every = [found for by_key in self.found.values() for found in by_key.values()]

        def among(count: int) -> str:
            return f" for {count:,} of {len(every):,} monitors" if len(every) > 1 else ""

        problems = [
            f"{target} {in_words(silent)}"
            for target, own in self.silences.items()
            if (silent := own.listed())
        ]
        if waiting := sum(not found.is_watching for found in every):
            problems.append(
                f"nothing has been watched yet{among(waiting)}: the normal period lasts to "
                f"--normal-until, and for at least {LEAST_LABELS} labels"
            )
        if overruns := [found.overrun for found in every if found.overrun]:
            problems.append(
                f"too few labels came before --normal-until{among(len(overruns))}, so up to "
                f"{max(overruns):,} later ones were taken as normal too"
            )
        return problems

    def write(self, path: StrPath, failures: list[str]) -> None:
        """Replace the file with all the events, in the format of its suffix."""
        kinds = defaultdict(pa.int64, dict.fromkeys(("target", "key", "cause"), pa.string()))
        kinds |= dict.fromkeys(("size", "usual_error"), pa.float64())
        kinds |= dict.fromkeys(_TIMES, pa.string() if self._is_dated else pa.float64())
        schema = pa.schema([(n, kinds[n]) for n in ("target", "key", *Event._fields, "cause")])
        table = pa.Table.from_pylist(self.events(), schema)
        columns = {name: table[name].combine_chunks() for name in table.column_names}
        for name in columns.keys() & _TIMES if self._is_dated else ():
            columns[name] = columns[name].cast(self.time_kind)
        with replacing(path, failures) as to, atomically(to) as file:
            writer = WRITERS[Path(path).suffix.lower()](file)
            writer.write(columns)
            writer.close()

    @property
    def _is_dated(self) -> bool:
        return self.time_kind is not None and pa.types.is_timestamp(self.time_kind)

    def _cause(self, target: str | None, key: Key, event: Event) -> str | None:
        """The sensor whose bias best explains an event; None unless watched ones predict it.

        Among sensors with a precision matrix P, a bias δ on sensor j moves sensor i's error by
        δ P[i, j] / √P[i, i] of its usual ones. That is largest for i = j: the likeliest cause.
        """
        inputs = [other for other in self.found if other in self.found[target][key].features]
        rivals = [
            (abs(rival.size) / rival.usual_error, other)
            for other in (target, *inputs)
            if key in self.found[other]
            for rival in self.found[other][key].events
            if (rival is event if other == target else _begin_together(event, rival))
        ]
        return max(rivals, key=lambda rival: rival[0])[1] if inputs else None

    def _listed(self, target: str | None, key: Key, found: Event | Spell) -> dict[str, Any]:
        own: dict[str, Any] = {"target": target, "key": key} | found._asdict()
        return own | {name: self._time(own[name]) for name in _TIMES if name in own}

    def _time(self, seconds: float | None) -> str | float | None:
        if seconds is None or self.time_kind is None:
            return None
        if not self._is_dated:
            return seconds
        epoch = dt.datetime(1970, 1, 1, tzinfo=dt.UTC if self.time_kind.tz else None)
        return (epoch + dt.timedelta(seconds=seconds)).isoformat()


def check_events_path(path: StrPath | None, template: Model) -> None:
    if path and not isinstance(template, Monitor):
        raise ValueError("only a Monitor has events to write")
    if path and Path(path).suffix.lower() not in WRITERS:
        raise ValueError(f"--events must end in {', '.join(WRITERS)}: not {path}")


def _begin_together(one: Event, other: Event) -> bool:
    delays = sum(event.raised_row - event.start_row for event in (one, other))
    return abs(one.start_row - other.start_row) <= TOGETHER_ROWS + 2 * delays
