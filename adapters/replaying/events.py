"""The events of a run's monitors: gathering them, naming their causes, and writing them out."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import pyarrow as pa

from streamlwr.models.monitor import LEAST_LABELS, Event, Monitor, PlantMonitor, Spell, Watcher
from streamlwr.saving.container import StrPath, atomically

from ..logs.names import fold
from .fleet import Fleet, Key
from .formats import ALARM, ANSWERS, PLANT_ANSWERS, WRITERS
from .job import Job
from .models import Model
from .paths import replacing
from .silences import Silences, in_words

Listed = list[dict[str, Any]]
TOGETHER_ROWS = 16  # Events begin together within this many rows, and twice their delays.
_TIMES = ("start_time", "raised_time", "end_time", "last_time")
ABSENT = "the log has no values of these --inputs"
STOPPED = "these sensors have stopped coming, so they are not watched"
UNUSED = "these columns hold text or had too few normal values, so they are not watched"


class Findings(NamedTuple):
    """One monitor's."""

    events: list[Event]
    spells: list[Spell]
    features: tuple[Any, ...]
    is_watching: bool
    overrun: int
    left_out: dict[str, list[Any]]  # A plant's columns, by what is wrong with them


class EventLog:
    """What each target's monitors have found, in this run and the earlier ones.

    A plant has the one target None.
    """

    def __init__(
        self, targets: Sequence[str | None], time_kind: pa.DataType | None, is_plant: bool
    ) -> None:
        self.found: dict[str | None, dict[Key, Findings]] = {target: {} for target in targets}
        self.silences = {target: Silences() for target in targets if not is_plant}
        self.answers = PLANT_ANSWERS if is_plant else (*ANSWERS, ALARM)  # For the output
        self.time_kind = time_kind  # A timestamp or a float; None without a time

    def update(self, held: Sequence[Model | Fleet], keys: Iterable[Key] | None = None) -> None:
        """From each target's monitor or fleet: for these keys, or else for all."""
        for found, own in zip(self.found.values(), held):
            for key in (own if keys is None else keys) if isinstance(own, Fleet) else [None]:
                monitor = own[key] if isinstance(own, Fleet) else own
                assert isinstance(monitor, Monitor | PlantMonitor)
                is_watching = monitor.watching_from is not None
                listed = monitor.events, monitor.unfamiliar, monitor.features
                found[key] = Findings(*listed, is_watching, monitor.n_overrun, _left_out(monitor))

    def events(self) -> Listed:
        """In the order in which they were raised."""
        listed = [
            self._listed(target, key, event) | {"cause": next(iter(causes), None), "causes": causes}
            for target, by_key in self.found.items()
            for key, found in by_key.items()
            for event in found.events
            for causes in [self._causes(target, key, event)]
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
            "silent": self.silences[target].listed() if self.silences else self._silent(),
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
        for what in (ABSENT, STOPPED, UNUSED):
            if names := dict.fromkeys(str(n) for own in every for n in own.left_out.get(what, ())):
                problems.append(f"{what}: {', '.join(names):.2000}")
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
        words = "target", "key", "cause", "kind", "causes"
        kinds = defaultdict(pa.int64, dict.fromkeys(words, pa.string()))
        kinds |= dict.fromkeys(("size", "usual_error"), pa.float64())
        kinds |= dict.fromkeys(_TIMES, pa.string() if self._is_dated else pa.float64())
        names = *words[:2], *(name for name in Event._fields if name not in words), *words[2:]
        rows = [event | {"causes": ", ".join(event["causes"]) or None} for event in self.events()]
        table = pa.Table.from_pylist(rows, pa.schema([(name, kinds[name]) for name in names]))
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

    def _silent(self) -> Listed:
        each = ((key, own.left_out.get(STOPPED, ())) for key, own in self.found[None].items())
        return [{"key": key, "sensor": name} for key, names in each for name in names]

    def _causes(self, target: str | None, key: Key, event: Event) -> list[Any]:
        """The sensors that best explain an event. A target has none unless watched ones predict it.

        Among sensors with a precision matrix P, an error δ of sensor j moves sensor i's by
        δ P[i, j] / √P[i, i] of its usual ones. That is largest for i = j: the likeliest cause.
        """
        inputs = [other for other in self.found if other in self.found[target][key].features]
        rivals = [
            (rival.kind == "stuck", abs(rival.size) / rival.usual_error, other)
            for other in (target, *inputs)
            if inputs and key in self.found[other]
            for rival in self.found[other][key].events
            if (rival is event if other == target else _begin_together(event, rival))
        ]
        ranked = (rival[2] for rival in sorted(rivals, reverse=True))
        return list(event.causes or dict.fromkeys(ranked))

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
    if path and not isinstance(template, Watcher):
        raise ValueError("only a Monitor or a PlantMonitor has events to write")
    if path and Path(path).suffix.lower() not in WRITERS:
        raise ValueError(f"--events must end in {', '.join(WRITERS)}: not {path}")


def check_targets(job: Job, template: Model, learns: bool) -> None:
    if not isinstance(template, PlantMonitor):
        if learns and not job.target:
            raise ValueError("name the target column, with --target")
    elif not learns:
        raise ValueError("a plant's monitor predicts no target: go on with `streamlwr monitor`")
    elif flags := [n for n in ("target", "labels", "delay", "horizon") if getattr(job, n)]:
        raise ValueError(f"a whole plant has no target and no labels, so leave out --{flags[0]}")
    elif job.long and not job.every:
        raise ValueError("a whole plant's --long log needs --every, to put its tags on one grid")


def among_sensors(held: Model | Fleet, job: Job) -> Model | Fleet:
    """For one of several targets. A monitor must know which of its features are targets too."""
    if isinstance(held, Fleet):
        return Fleet(cast(Model, among_sensors(held.template, job)))
    shared = tuple(t for t in job.target or () if fold(t) in map(fold, job.features or ()))
    if isinstance(held, Monitor) and shared and held.sensors is None:
        return Monitor(held.model, held.normal_until, held.rows_per_false_event, shared)
    return held


def _left_out(monitor: Watcher) -> dict[str, list[Any]]:
    if not isinstance(monitor, PlantMonitor):
        return {}
    used = {*monitor.inputs, *(monitor.sensors or monitor.features)}
    return {
        ABSENT: [name for name in monitor.inputs if name not in monitor.features],
        STOPPED: monitor.silent,
        UNUSED: [name for name in monitor.features if name not in used],
    }


def _begin_together(one: Event, other: Event) -> bool:
    delays = sum(event.raised_row - event.start_row for event in (one, other))
    return abs(one.start_row - other.start_row) <= TOGETHER_ROWS + 2 * delays
