"""A monitor's state as a file's header and parts. docs/file-format.md lists them."""

import dataclasses
import datetime as dt
from array import array
from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ...bayes.priors import Prior
from ...numeric.checks import require
from ...numeric.jit import Records
from ..local import BayesianLWR
from .clock import SPACINGS, Clock
from .detector import LEAST_ROWS, Detector, new_detector
from .events import Event, Spell
from .innovations import REACH
from .lessons import Course, Marks
from .normal import NormalPeriod, Progress
from .novelty import Novelty
from .reference import ANSWER
from .stream import Stream
from .watch import Bearings, Watch

if TYPE_CHECKING:
    from ...saving.container import Contents

Numbers = TypeVar("Numbers", Progress, Bearings, Novelty, Marks)
Parts = Mapping[str, Any]
CLOCK = np.dtype([("labels", "i8"), ("is_timed", "i8"), ("times", "f8", SPACINGS + 1)])


def pack(kind: str, stream: Stream) -> "Contents":
    from ...saving.container import Contents

    clock, phase, until = stream.clock, stream.phase, stream.normal_until
    header: dict[str, Any] = {
        "kind": kind,
        "normal_until": until.isoformat() if isinstance(until, dt.date) else until and int(until),
        "rows_per_false_event": float(stream.rows_per_false_event),
    }
    parts = [("clock", np.array([(clock.labels, clock.is_timed, clock.times)], CLOCK))]
    earlier = phase.earlier if isinstance(phase, NormalPeriod) else phase.course.earlier
    models = {"model": stream.model} | ({"earlier": earlier} if earlier else {})
    if isinstance(phase, NormalPeriod):
        parts += (
            ("normal", _record(phase.progress)),
            ("answers", np.array(phase.answers).view(ANSWER)),
        )
    else:
        header |= {"events": phase.events, "unfamiliar": list(phase.spells)}
        parts += ("bearings", _record(phase.bearings)), ("novelty", _record(phase.novelty))
        parts.append(("marks", _record(phase.course.marks)))
        parts += ((f"detector/{n}", part) for n, part in phase.detector.copy()._asdict().items())
    for name, each in models.items():
        header[name], own = each.contents()
        parts += ((f"{name}/{inner}", part) for inner, part in own)
    return Contents(header, parts)


def unpack(contents: "Contents", prior: Prior | None) -> Stream:
    """The inverse of `pack`."""
    header, parts = contents.header, dict(contents.arrays)

    def model_in(name: str) -> BayesianLWR:
        own = [(n.partition("/")[2], p) for n, p in parts.items() if n.startswith(f"{name}/")]
        return BayesianLWR.from_contents(type(contents)(header[name], own), prior)

    require(parts["clock"].dtype == CLOCK and len(parts["clock"]) == 1, "clock")
    labels, is_timed, times = parts["clock"].item()
    until = header["normal_until"]
    until = dt.datetime.fromisoformat(until) if isinstance(until, str) else until
    stream = Stream(model_in("model"), until, header["rows_per_false_event"])
    stream.clock = Clock(labels, bool(is_timed), deque(times.tolist(), SPACINGS + 1))
    earlier = model_in("earlier") if "earlier" in header else None
    if "events" not in header:
        require(parts["answers"].dtype == ANSWER, "answers")
        answers = array("d", parts["answers"].tobytes())
        stream.phase = NormalPeriod(_numbers(Progress, parts["normal"]), answers, earlier)
        return stream
    found = [Event(*e) for e in header["events"]], [Spell(*s) for s in header["unfamiliar"]]
    numbers = _numbers(Bearings, parts["bearings"]), _numbers(Novelty, parts["novelty"])
    course = Course(_numbers(Marks, parts["marks"]), earlier)
    stream.phase = Watch(*numbers, course, _detector(parts), *found)
    return stream


def _record(numbers: Progress | Bearings | Novelty | Marks) -> Records:
    kinds = [(f.name, "i8" if f.type is int else "f8") for f in dataclasses.fields(numbers)]
    return np.array([dataclasses.astuple(numbers)], kinds)


def _numbers(kind: type[Numbers], record: Records) -> Numbers:
    return kind(**{name: record[name].item() for name in record.dtype.names})


def _detector(parts: Parts) -> Detector:
    """Compiled code trusts its shapes and indices."""
    detector = new_detector()
    for name, part in detector._asdict().items():
        saved = parts[f"detector/{name}"]
        require(saved.dtype == part.dtype and saved.shape == part.shape, f"detector/{name}")
        part[:] = saved
    (count, done), ages = detector.state[["count", "done"]].item(), detector.hypotheses["age"]
    require(0 <= done <= count < done + LEAST_ROWS + 1, "detector/state")
    require(0 <= ages.min() <= ages.max() <= REACH, "detector/hypotheses")
    require((detector.latest["gap"] >= 0).all(), "detector/latest")
    return detector
