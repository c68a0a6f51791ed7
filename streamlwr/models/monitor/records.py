"""What both kinds of monitor write to a file, and how they read it back."""

import dataclasses
import datetime as dt
from collections import deque
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from ...numeric.checks import require
from ...numeric.jit import Records
from ...numeric.timeline import TIMELINE
from ...saving.values import decode, encode
from .charts import Charts
from .clock import SPACINGS, Clock
from .events import Event, Journal, Spell
from .period import Until

Numbers = TypeVar("Numbers")
Parts = Mapping[str, Any]
_LABELS = [("labels", "i8"), ("is_timed", "i8"), ("times", "f8", SPACINGS + 1)]
CLOCK = np.dtype([*_LABELS, *TIMELINE.descr, ("step", "f8")])


def header_of(until: Until, rows: float, journal: Journal | None) -> dict[str, Any]:
    header: dict[str, Any] = {
        "normal_until": until.isoformat() if isinstance(until, dt.date) else until and int(until),
        "rows_per_false_event": float(rows),
    }
    if journal:
        counts = dict(vars(journal))
        header["events"] = [encode([*event]) for event in counts.pop("events")]
        header["unfamiliar"] = [[*spell] for spell in counts.pop("spells")]
        header["journal"] = {name: encode(count) for name, count in counts.items()}
    return header


def until_in(header: Mapping[str, Any]) -> Until:
    until = header["normal_until"]
    return dt.datetime.fromisoformat(until) if isinstance(until, str) else until


def journal_in(header: Mapping[str, Any]) -> Journal:
    return Journal(
        events=[Event(*decode(event)) for event in header["events"]],
        spells=[Spell(*spell) for spell in header["unfamiliar"]],
        **{name: decode(count) for name, count in header["journal"].items()},
    )


def clock_record(clock: Clock) -> Records:
    return np.array([tuple(getattr(clock, name) for name in CLOCK.names or ())], CLOCK)


def clock_in(parts: Parts) -> Clock:
    is_known = parts["clock"].dtype in (CLOCK, np.dtype(_LABELS))
    require(is_known and len(parts["clock"]) == 1, "clock")
    labels, is_timed, times, *timeline = parts["clock"].item()
    clock = Clock(labels, bool(is_timed), deque(times.tolist(), SPACINGS + 1), *timeline)
    if not timeline:  # An older file has none.
        clock.latest, clock.step = clock.times[-1], clock.usual_spacing()
    return clock


def record_of(numbers: Any) -> Records:
    """Of a dataclass that holds only numbers."""
    kinds = [(f.name, "i8" if f.type is int else "f8") for f in dataclasses.fields(numbers)]
    return np.array([dataclasses.astuple(numbers)], kinds)


def numbers_in(kind: type[Numbers], record: Records) -> Numbers:
    names = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: record[name].item() for name in names & {*record.dtype.names}})


def parts_of(name: str, arrays: Any) -> dict[str, Any]:
    """Of a named tuple of arrays."""
    return {f"{name}/{field}": array.copy() for field, array in arrays._asdict().items()}


def read_into(arrays: Any, name: str, parts: Parts) -> None:
    """Fill a named tuple of arrays. Compiled code trusts their types and shapes."""
    for field, array in arrays._asdict().items():
        saved = parts[f"{name}/{field}"]
        require(saved.dtype == array.dtype and saved.shape == array.shape, f"{name}/{field}")
        array[:] = saved


def charts_in(parts: Parts, channels: int) -> Charts:
    read_into(charts := Charts.idle(channels), "charts", parts)
    return charts
